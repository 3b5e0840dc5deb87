/* A parser reads the DDL of one dialect, whose name it bears. Sources reach it by the host. */
#ifndef TRUEUP_PARSER_H
#define TRUEUP_PARSER_H

#include <trueup/plugin.h>

struct tu_parser_output {
    size_t size;
    const char *default_space; /* for names that have none */
    /* The present shape of a table, or NULL. It is lent until the next `change`. */
    const tu_schema *(*lookup)(const tu_parser_output *output, const char *qualified);
    tu_status (*change)(const tu_parser_output *output, const tu_change *change, tu_error *err);
};

typedef struct tu_parser_ops {
    size_t size;
    /* Reports what each statement does to tables, in order. An error names line and column. */
    tu_status (*parse)(void *handle, const char *sql, size_t size, const tu_parser_output *output,
                       tu_error *err);
} tu_parser_ops;

#endif
