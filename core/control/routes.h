/* What the control API does. docs/control.md lists the routes. */
#ifndef CONTROL_ROUTES_H
#define CONTROL_ROUTES_H

#include "engine/pipeline.h"

typedef struct route_call {
    pipeline *pipeline;
    const json_t *body;
    int socket;
    tu_buffer answer;
} route_call;

typedef struct route {
    const char *method, *path, *content_type;
    tu_status (*serve)(route_call *call, tu_error *err);
    bool is_private; /* only on the Unix socket */
} route;

/* NULL if there is none. */
const route *route_find(const char *path, bool on_socket);
/* Takes `json` over. */
void route_answer(tu_buffer *out, json_t *json);

#endif
