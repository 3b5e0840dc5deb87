/* The control API: HTTP on a Unix socket in state_dir, and on TCP if that is configured. */
#ifndef CONTROL_CONTROL_H
#define CONTROL_CONTROL_H

#include "pipeline/pipeline.h"

#include <sys/un.h>

typedef struct control_server control_server;

/* The caller holds the pipeline's lock file, so an existing socket is stale and is replaced. */
tu_status control_serve(pipeline *p, control_server **server, tu_error *err);
void control_stop(control_server *server);

/* A connected socket, or -1 if no pipeline listens. */
int control_connect(const config *c);
/* Sends one request, a POST if there is a `body`. */
void control_send(int fd, const char *route, const json_t *body);
/* Waits for the reply to control_send's request, and closes `fd`. */
tu_status control_receive(int fd, tu_buffer *reply, tu_error *err);

/* Binds or connects `fd` to the pipeline's socket. On failure errno says why. */
bool control_attach(const config *c, int fd, bool listen);

#endif
