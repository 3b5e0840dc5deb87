/* Named connections to the source, which may work in the background. */
#ifndef RUNNER_SESSIONS_H
#define RUNNER_SESSIONS_H

#include <stdbool.h>

typedef struct session_client {
    void *(*connect)(const char *name);
    void (*close)(void *connection);
    /* On any thread. Gives NULL, or an error's text for the caller to free. */
    char *(*execute)(void *connection, const char *sql);
} session_client;

void sessions_use(const session_client *chosen);
void *session_connection(const char *name);
/* These two are a side's `begin` and `join`. */
void session_begin(const char *name, const char *sql, bool repeat);
void session_join(const char *name);
void sessions_close(void);

#endif
