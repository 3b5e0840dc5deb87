/* A real MySQL or MariaDB on loopback, with TLS. MySQL is in the folder that TRUEUP_TEST_MYSQLBIN
 * names, and MariaDB is the system's. */
#ifndef SUPPORT_MYSQL_H
#define SUPPORT_MYSQL_H

#include <mysql.h>

#include "support/process.h"

typedef struct mysql_server {
    const char *name;
    bool is_mariadb;
    int id, port;
    process process;
} mysql_server;

/* Makes a data folder anew. Skips the program if there is no server to be had. */
void mysql_server_create(mysql_server *server);
/* `settings` are lines for its option file. */
void mysql_server_start(mysql_server *server, const char *settings);
/* SIGTERM shuts it down, and SIGKILL is a crash. */
void mysql_server_stop(mysql_server *server, int signal);
/* As root. A query may have several statements. */
MYSQL *mysql_server_connect(const mysql_server *server, const char *database);

#endif
