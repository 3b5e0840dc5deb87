/* An open plugin, with the tu_host that is lent to it. One thread at a time uses a handle. */
#ifndef RUN_HANDLE_H
#define RUN_HANDLE_H

#include "run/context.h"

typedef struct handle {
    tu_host host;
    context *cx;
    const plugin *plugin;
    const atomic_bool *cancel; /* once it is set, the plugin's waits end */
    void *self;
    struct yield_watcher *watcher; /* of the snapshot that a source holds, or NULL; yield.c */
    bool is_surveying;             /* see targets_survey */
} handle;

/* It does nothing if `*h` is open already. */
UNLOCKED tu_status handle_open(context *cx, const plugin_use *use, const atomic_bool *cancel,
                               handle **h, tu_error *err);
UNLOCKED void handle_close(handle **h);
/* Runs the parser plugin of a dialect. */
UNLOCKED tu_status handle_parse(context *cx, const atomic_bool *cancel, const char *dialect,
                                const char *sql, size_t size, tu_parser_output *result,
                                tu_error *err);

#endif
