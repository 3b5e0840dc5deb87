/* One table of options drives parsing, help, redaction and the reference page. */
#ifndef TRUEUP_OPTION_H
#define TRUEUP_OPTION_H

#include <trueup/base.h>

typedef enum tu_node_kind { TU_NODE_NULL, TU_NODE_TEXT, TU_NODE_LIST, TU_NODE_MAP } tu_node_kind;

/* A piece of the configuration file, with variables already replaced. */
typedef struct tu_node {
    tu_node_kind kind;
    const char *key;  /* in a map */
    const char *text; /* TU_NODE_TEXT */
    size_t count;
    const struct tu_node **items;
    unsigned line, column; /* of the key in a map, else of the value */
} tu_node;

typedef enum tu_option_type {
    TU_OPT_STRING = 1, /* const char *, NULL if not given */
    TU_OPT_PATH,       /* the same; a relative path starts at the file's folder */
    TU_OPT_URL,        /* the same; a password inside it counts as a secret */
    TU_OPT_BOOL,       /* bool */
    TU_OPT_INT,        /* int64_t */
    TU_OPT_SIZE,       /* int64_t bytes: 512KiB, 1GB */
    TU_OPT_DURATION,   /* int64_t milliseconds: 200ms, 1h */
    TU_OPT_CHOICE,     /* int, the index in `choices` */
    TU_OPT_LIST,       /* const tu_node *, a list of text; one text counts as a list of one */
    TU_OPT_MAP,        /* const tu_node *, a map of text */
    TU_OPT_NODE,       /* const tu_node *, anything */
    TU_OPT_PATHS       /* a list of paths, in which "-" is left as it is */
} tu_option_type;

enum {
    TU_OPT_REQUIRED = 1 << 0,
    /* Kept out of all output; NAME_file reads it from a file. Of a map, only the values whose names
     * sound like secrets are kept out. */
    TU_OPT_SECRET = 1 << 1,
    /* For a source or a sink: the option decides which values the sink holds, so tables are
     * re-snapshotted when it changes. Every option of a transform is treated so. */
    TU_OPT_SHAPES_ROWS = 1 << 2
};

/* A table ends with an entry whose name is NULL. */
typedef struct tu_option {
    const char *name;
    tu_option_type type;
    uint32_t flags;
    size_t offset;              /* in the configuration struct */
    const char *fallback;       /* the default, spelled as in the file */
    int64_t min, max;           /* numbers; a max of 0 means no upper limit */
    const char *const *choices; /* ends with NULL */
    const char *help;
} tu_option;

TU_EXPORT tu_status tu_size_parse(const char *text, int64_t *bytes, tu_error *err);
TU_EXPORT tu_status tu_duration_parse(const char *text, int64_t *milliseconds, tu_error *err);

#endif
