/* One connection. Every wait can be cancelled, and lasts only while the server is still working. */
#ifndef MYSQL_LINK_H
#define MYSQL_LINK_H

#include "common/sql/quote.h"
#include "source/mysql/position.h"
#include "source/mysql/url.h"

#include <mysql.h>
#include <mysqld_error.h>
#include <trueup/plugin.h>

typedef enum tls_mode { TLS_AUTO, TLS_VERIFY, TLS_REQUIRED, TLS_DISABLED } tls_mode;

typedef struct address {
    const char *url, *password, *socket;
    int tls; /* a tls_mode */
    const char *ca_file, *cert_file, *key_file;
    int64_t connect_timeout, timeout;
} address;

/* The values of lower_case_table_names, which is for the names of databases too. */
typedef enum name_case { NAMES_EXACT, NAMES_STORED_LOWER, NAMES_COMPARED_LOWER } name_case;

typedef struct server_info {
    bool is_mariadb;
    name_case name_case;
    bool logs_cascades; /* foreign keys' effects on child tables are in row events */
    unsigned long version;
    char name[SERVER_NAME_MAX]; /* its UUID, or MariaDB's server_id */
} server_info;

/* It starts as {host, address}. */
typedef struct my_link {
    const tu_host *host;
    const address *address;
    /* If set, it is called whenever no data has arrived, and false ends the wait. The host is then
     * not asked about cancellation, and a timeout is always an error. */
    bool (*on_wait)(void *context);
    void *context;

    MYSQL *conn;
    server_info server;
    bool is_trusted; /* the server is on this machine, or its certificate was verified */
    unsigned code;   /* of the last error */
    MYSQL_RES *result;
    MYSQL_ROW row;

    tu_status gave_up;
    bool is_open, is_observer;
    int64_t opened_at, used_at;
} my_link;

/* Does nothing for a link that is alive. No other call connects. */
tu_status link_open(my_link *l, tu_error *err);
void link_close(my_link *l);
/* Opens `observer`, and tells whether it reaches the server of `l` without a restart in between.
 * Otherwise a connection id may belong to another session. */
bool link_has_outlived(my_link *observer, const my_link *l);

/* Runs a statement. Its rows stay until the next one. */
tu_status link_run(my_link *l, tu_error *err, const char *format, ...) TU_PRINTF(3, 4);
/* The same, and steps to the first row, which must be there. */
tu_status link_one(my_link *l, tu_error *err, const char *format, ...) TU_PRINTF(3, 4);
bool link_next(my_link *l);
/* NULL is "" and 0. */
const char *link_text(const my_link *l, size_t field);
uint64_t link_number(const my_link *l, size_t field);

/* link_run in two halves. With `streams`, rows come as they are taken, and link_finish follows. */
tu_status link_send(my_link *l, const char *sql, size_t size, tu_error *err);
tu_status link_receive(my_link *l, bool streams, tu_error *err);
tu_status link_finish(my_link *l, tu_error *err);

/* A command of the protocol, whose answer is read packet by packet. */
tu_status link_command(my_link *l, int command, const tu_buffer *body, tu_error *err);
tu_status link_packet(my_link *l, cursor *packet, tu_error *err);

const char *quoted_name(tu_arena *arena, const char *name);
const char *quoted_table(tu_arena *arena, const tu_schema *table);
const char *quoted_text(tu_arena *arena, const char *text);

#endif
