/* The open connections of one listener. A client that sends or reads slowly, or not at all,
 * occupies a thread, so the connection that has waited longest is closed to make room. */
#ifndef CONTROL_CLIENTS_H
#define CONTROL_CLIENTS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

enum {
    MAX_WAITING = 128, /* connections that are waiting for the client */
    MAX_WORKING = 64,  /* requests that are being served, apart from probes */
    /* The remainder is for probes, and for evicted connections that have not closed yet. */
    MAX_CONNECTIONS = 256
};

typedef struct client client;

typedef struct clients {
    pthread_mutex_t lock;
    TAILQ_HEAD(, client) waiting; /* the longest wait first */
    size_t waiting_count, working_count;
} clients;

void clients_init(clients *all);
/* `fd` must stay open until client_free. */
client *client_new(clients *all, int fd);
void client_free(client *c);

/* A connection is never evicted between client_begin_work and client_end_work. client_begin_work
 * returns false if too many requests are being served and this one is not a probe; do not call
 * client_end_work then. */
bool client_begin_work(client *c, bool is_probe);
void client_end_work(client *c);

#endif
