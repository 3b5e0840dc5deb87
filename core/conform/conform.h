/* `trueup conform`: checks one plugin against the contract of its kind. */
#ifndef CONFORM_CONFORM_H
#define CONFORM_CONFORM_H

#include "config/config.h"

typedef struct conform_request {
    const config *config;
    const plugin_use *use;
    const tu_buffer *ddl; /* a parser's script, or the tables that a transform gets; may be NULL */
    const char *dialect;  /* of `ddl`, for a transform */
    const char *only;     /* a part of the titles of the checks to run; NULL for all */
    int64_t listen_ms;    /* how long a check waits for a source's changes */
} conform_request;

typedef enum conform_result {
    CONFORM_FAIL,
    CONFORM_PASS,
    CONFORM_SKIP,
    CONFORM_RESULTS
} conform_result;

/* `reason` and `printed`, which is the end of what a failed check wrote to stderr, may be empty. */
typedef void conform_listener(void *self, const char *title, conform_result result,
                              const char *reason, char *printed);

/* Forks, so the process must have no other thread. A failed check is reported to the listener, and
 * does not make this call fail. */
tu_status conform_run(const conform_request *request, conform_listener *listener, void *self,
                      tu_error *err);

#endif
