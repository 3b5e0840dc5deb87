/* A real PostgreSQL on loopback, with TLS, from the folder that TRUEUP_TEST_PGBIN names or else
 * the system's newest. */
#ifndef SUPPORT_POSTGRES_H
#define SUPPORT_POSTGRES_H

#include <libpq-fe.h>

#include "support/process.h"

/* Every role but postgres must log in with a password. */
#define POSTGRES_PASSWORD "source-secret-9c2e"

/* Makes the data folder, and gives the port. Skips the program if there is no server to be had. */
int postgres_create(void);
/* `setting` is NAME=VALUE, or NULL. */
void postgres_start(const char *setting);
/* SIGINT shuts it down, and SIGQUIT is a crash. */
void postgres_stop(int signal);
const char *postgres_program(const char *name);
/* As the superuser. */
PGconn *postgres_connect(const char *database, bool to_standby);
/* Gives its port. `settings` are lines for its configuration. It reads by the slot "standby". */
int postgres_start_standby(const char *settings);
void postgres_stop_standby(void);

/* The same for a further server. */
typedef struct postgres_server {
    const char *name;
    int port;
    process process;
} postgres_server;

void server_create(postgres_server *server);
void server_start(postgres_server *server, const char *setting);
void server_stop(postgres_server *server, int signal);
PGconn *server_connect(int port, const char *database);

#endif
