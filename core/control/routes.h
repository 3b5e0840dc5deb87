/* What the control API does. docs/control.md lists the routes. */
#ifndef CONTROL_ROUTES_H
#define CONTROL_ROUTES_H

#include "monitor/monitor.h"

typedef struct route_call {
    pipeline *pipeline;
    monitor *monitor;
    const json_t *body;
    int socket;
    bool is_guest; /* see guest.h */
    tu_buffer answer;
    unsigned code; /* of the answer; it starts as 200 */
    char *policy;  /* a Content-Security-Policy, or NULL; the server frees it */
} route_call;

typedef enum route_kind {
    ROUTE_AUTHORIZED, /* not for guests */
    ROUTE_OPEN,       /* also for guests, who get no text that may hold a row's values */
    ROUTE_PRIVATE,    /* only on the Unix socket */
    ROUTE_PROBE,      /* `public_probes` lets it be called without the token */
    ROUTE_PAGE        /* static, and also the body of a 401, to ask for the token */
} route_kind;

typedef struct route {
    const char *method, *path, *content_type;
    tu_status (*serve)(route_call *call, tu_error *err);
    route_kind kind;
} route;

/* NULL if there is none. */
const route *route_find(const char *path, bool on_socket);
/* Takes ownership of `json`. */
void route_answer(tu_buffer *out, json_t *json);

#endif
