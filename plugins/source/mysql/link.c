#include "source/mysql/link.h"

#include "common/bytes/text.h"

#include <errmsg.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { TICK_MS = 100, PING_AFTER_MS = 60000, MAX_PACKET = 1 << 30 };
enum { MYSQL_IDLE_TOO_LONG = 4031, MYSQL_NEEDS_TLS = 3159, MYSQL_OFFLINE = 3032 };

/* The client library passes its wait hook only the socket. A _Thread_local in a plugin can crash
 * LeakSanitizer. */
static pthread_key_t in_use;

static void start_library(void)
{
    mysql_library_init(0, NULL, NULL);
    pthread_key_create(&in_use, NULL);
}

static void use(my_link *l)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    pthread_setspecific(in_use, l);
}

bool link_has_outlived(my_link *observer, const my_link *l)
{
    tu_error ignored;
    return link_open(observer, &ignored) == TU_OK &&
           strcmp(observer->server.name, l->server.name) == 0 &&
           link_one(observer, &ignored, "SHOW GLOBAL STATUS LIKE 'Uptime'") == TU_OK &&
           (int64_t)link_number(observer, 1) + 1 >= (tu_clock_ms() - l->opened_at) / 1000;
}

/* An abandoned connection is killed on the server too, because it may hold a table's lock. */
static bool waits_on(my_link *l, struct pollfd *socket)
{
    my_link observer = {l->host, l->address, .is_observer = true};
    unsigned long id = mysql_thread_id(l->conn);
    tu_error ignored;
    bool is_listed =
        link_has_outlived(&observer, l) &&
        link_one(&observer, &ignored,
                 "SELECT COMMAND <> 'Sleep' AND COALESCE(STATE, '') NOT IN ('Sending "
                 "to client', 'Writing to net', 'Receiving from client', 'Reading from "
                 "net') FROM information_schema.PROCESSLIST WHERE ID = %lu AND "
                 "CONCAT(USER, '@') = LEFT(USER(), CHAR_LENGTH(USER) + 1)",
                 id) == TU_OK;
    bool waits = (is_listed && link_number(&observer, 0)) || poll(socket, 1, TICK_MS) > 0;
    if (is_listed && !waits)
        link_run(&observer, &ignored, "KILL %lu", id);
    link_close(&observer);
    use(l);
    return waits;
}

static int wait_for(my_socket socket, my_bool reads, int unused)
{
    (void)unused;
    my_link *l = pthread_getspecific(in_use);
    struct pollfd one = {socket, reads ? POLLIN : POLLOUT};
    int64_t patience = l->is_open ? l->address->timeout : l->address->connect_timeout;
    for (int64_t silent = 0; !l->gave_up; silent += TICK_MS) {
        if (l->on_wait ? !l->on_wait(l->context) : l->host->cancelled(l->host))
            l->gave_up = TU_E_CANCELLED;
        else if (poll(&one, 1, TICK_MS) > 0)
            return 1;
        else if (silent < patience)
            continue;
        else if (l->is_open && !l->on_wait && !l->is_observer && waits_on(l, &one))
            silent = 0;
        else
            l->gave_up = TU_E_RETRY;
    }
    return 0;
}

static bool is_among(unsigned code, const unsigned *codes)
{
    while (*codes && *codes != code)
        codes++;
    return *codes;
}

static bool ends_connection(unsigned code)
{
    static const unsigned codes[] = {
        ER_SERVER_SHUTDOWN,         ER_CONNECTION_KILLED,  ER_NET_READ_ERROR,
        ER_NET_READ_INTERRUPTED,    ER_NET_ERROR_ON_WRITE, ER_NET_WRITE_INTERRUPTED,
        ER_NEW_ABORTING_CONNECTION, MYSQL_IDLE_TOO_LONG,   0};
    return (code >= CR_MIN_ERROR && code <= CR_MAX_ERROR) || is_among(code, codes);
}

static bool is_transient(unsigned code)
{
    static const unsigned codes[] = {ER_CON_COUNT_ERROR,    ER_TOO_MANY_USER_CONNECTIONS,
                                     ER_USER_LIMIT_REACHED, ER_LOCK_WAIT_TIMEOUT,
                                     ER_LOCK_DEADLOCK,      ER_QUERY_INTERRUPTED,
                                     ER_OUT_OF_RESOURCES,   ER_RECORD_FILE_FULL,
                                     ER_DISK_FULL,          ER_CANT_CREATE_THREAD,
                                     MYSQL_OFFLINE,         0};
    return ends_connection(code) || is_among(code, codes);
}

static tu_status fail(my_link *l, tu_error *err)
{
    l->code = mysql_errno(l->conn);
    if (l->gave_up == TU_E_CANCELLED)
        tu_error_fill(err, TU_E_CANCELLED, "cancelled");
    else if (l->gave_up)
        tu_error_fill(err, TU_E_RETRY, "the server does not answer");
    else
        tu_error_fill(err, is_transient(l->code) ? TU_E_RETRY : TU_E_FAILED, "%s (error %u)",
                      mysql_error(l->conn), l->code);
    if (l->gave_up || ends_connection(l->code))
        link_close(l);
    return tu_error_status(err);
}

static void set_options(my_link *l, my_bool verifies)
{
    const address *a = l->address;
    /* The library turns these into milliseconds in an int. */
    unsigned seconds = (unsigned)TU_MIN((a->connect_timeout + 999) / 1000, INT32_MAX / 1000),
             no = 0;
    unsigned protocol = a->socket ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
    size_t largest = MAX_PACKET;
    bool encrypts = a->tls != TLS_DISABLED && !(a->socket && a->tls == TLS_AUTO);
    mysql_optionsv(l->conn, MYSQL_OPT_PROTOCOL, &protocol);
    /* Without timeouts the library blocks, and never calls the hook. */
    mysql_optionsv(l->conn, MYSQL_OPT_CONNECT_TIMEOUT, &seconds);
    mysql_optionsv(l->conn, MYSQL_OPT_READ_TIMEOUT, &seconds);
    mysql_optionsv(l->conn, MYSQL_OPT_WRITE_TIMEOUT, &seconds);
    mysql_optionsv(l->conn, MARIADB_OPT_IO_WAIT, wait_for);
    mysql_optionsv(l->conn, MYSQL_OPT_LOCAL_INFILE, &no);
    mysql_optionsv(l->conn, MYSQL_OPT_MAX_ALLOWED_PACKET, &largest);
    mysql_optionsv(l->conn, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    mysql_optionsv(l->conn, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "trueup");
    if (encrypts)
        mysql_ssl_set(l->conn, a->key_file, a->cert_file, a->ca_file, NULL, NULL);
    /* The library refuses a server without TLS, before any login, only if it is to verify. */
    mysql_optionsv(l->conn, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verifies);
}

static bool is_refused_for(const my_link *l, const char *words)
{
    return mysql_errno(l->conn) == CR_SSL_CONNECTION_ERROR && !l->gave_up &&
           strcasestr(mysql_error(l->conn), words);
}

static tu_status refused(my_link *l, tu_error *err)
{
    bool distrusts = is_refused_for(l, "certificate") || is_refused_for(l, "does not support") ||
                     is_refused_for(l, "mismatch") || is_refused_for(l, "no such file");
    fail(l, err);
    if (distrusts || l->code == CR_AUTH_PLUGIN_CANNOT_LOAD)
        err->status = TU_E_FAILED;
    if (distrusts || l->code == MYSQL_NEEDS_TLS)
        return tu_error_hint(err, "Give the server's CA certificate as \"ca_file\", or set `tls: "
                                  "required` to encrypt without verifying.");
    if (l->code == ER_ACCESS_DENIED_ERROR)
        return tu_error_hint(err, "Check the user in \"url\", \"password\", and the hosts from "
                                  "which that user may connect.");
    return tu_error_status(err);
}

static bool attempt(my_link *l, const url_parts *url, bool verifies)
{
    const address *a = l->address;
    use(l);
    mysql_close(l->conn);
    l->conn = mysql_init(NULL);
    if (!l->conn)
        abort();
    set_options(l, (my_bool)verifies);
    return mysql_real_connect(l->conn, a->socket ? "localhost" : url->host, url->user,
                              a->password ? a->password : url->password, NULL, url->port, a->socket,
                              0);
}

static tu_status log_in(my_link *l, const url_parts *url, tu_error *err)
{
    const address *a = l->address;
    bool is_local = a->socket || strcmp(url->host, "localhost") == 0 ||
                    strcmp(url->host, "127.0.0.1") == 0 || strcmp(url->host, "::1") == 0;
    bool must_verify = a->tls == TLS_VERIFY || (a->ca_file && !a->socket);
    bool verifies = must_verify || (a->tls == TLS_AUTO && !is_local);
    bool is_in = attempt(l, url, verifies);
    l->is_trusted = is_local || (is_in && verifies);
    if (!is_in && verifies && !must_verify && is_refused_for(l, "does not support"))
        is_in = attempt(l, url, false);
    if (!is_in)
        return refused(l, err);
    if ((must_verify || a->tls == TLS_REQUIRED) && !mysql_get_ssl_cipher(l->conn)) {
        tu_error_fill(err, TU_E_FAILED, "the server offers no TLS");
        return tu_error_hint(err, "Give it a certificate, or set `tls: disabled`.");
    }
    int socket = mysql_get_socket(l->conn);
    fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) | O_NONBLOCK);
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return TU_OK;
}

/* Overrides the server's defaults. A snapshot may be idle, and a reader blocked, for days. */
static tu_status set_session(my_link *l, tu_error *err)
{
    server_info *server = &l->server;
    server->is_mariadb = strstr(mysql_get_server_info(l->conn), "MariaDB") != NULL;
    server->version = mysql_get_server_version(l->conn);
    if (server->version < (server->is_mariadb ? 100502 : 80000))
        return tu_error_set(
            err, TU_E_FAILED,
            "its version is %s, and MySQL 8.0 or MariaDB 10.5 is the oldest that is supported",
            mysql_get_server_info(l->conn));
    TU_TRY(link_run(l, err,
                    "SET NAMES utf8mb4, sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00', "
                    "autocommit = 1, wait_timeout = 604800, net_write_timeout = 604800, "
                    "sql_select_limit = 18446744073709551615, sql_big_selects = 1, "
                    "sql_auto_is_null = 0, sql_quote_show_create = 1, %s",
                    server->is_mariadb
                        ? "max_statement_time = 0, idle_transaction_timeout = 0, "
                          "idle_readonly_transaction_timeout = 0"
                        : "max_execution_time = 0, information_schema_stats_expiry = 0 /*!80030 , "
                          "show_gipk_in_create_table_and_information_schema = 1 */"));
    TU_TRY(link_run(l, err, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"));
    TU_TRY(link_one(l, err, "SELECT @@%s, @@lower_case_table_names",
                    server->is_mariadb ? "global.server_id" : "server_uuid"));
    snprintf(server->name, sizeof server->name, "%s", link_text(l, 0));
    server->name_case = (name_case)link_number(l, 1);
    server->logs_cascades = !server->is_mariadb && server->version >= 90600;
    if (server->logs_cascades) {
        /* The variable is deprecated, so a later version may lack it. */
        TU_TRY(link_run(l, err, "SHOW GLOBAL VARIABLES LIKE 'innodb_native_foreign_keys'"));
        server->logs_cascades = !link_next(l) || strcmp(link_text(l, 1), "OFF") == 0;
    }
    return TU_OK;
}

tu_status link_open(my_link *l, tu_error *err)
{
    if (l->conn && tu_clock_ms() - l->used_at > PING_AFTER_MS && link_run(l, err, "DO 0") != TU_OK)
        link_close(l);
    if (l->conn)
        return TU_OK;
    tu_arena *arena = tu_arena_new();
    url_parts url;
    l->gave_up = TU_OK;
    l->opened_at = tu_clock_ms();
    tu_status st = url_parse(arena, l->address->url, &url, err);
    if (st == TU_OK && (log_in(l, &url, err) != TU_OK || set_session(l, err) != TU_OK)) {
        st = tu_error_wrap(err, "cannot connect to %s:%u", url.host, url.port);
        link_close(l);
    }
    l->is_open = st == TU_OK;
    tu_arena_free(arena);
    return st;
}

static void forget_result(my_link *l)
{
    use(l);
    mysql_free_result(l->result);
    l->result = NULL;
    l->row = NULL;
}

void link_close(my_link *l)
{
    l->gave_up = l->gave_up ? l->gave_up : TU_E_CANCELLED;
    forget_result(l);
    mysql_close(l->conn);
    l->conn = NULL;
    l->is_open = false;
}

tu_status link_send(my_link *l, const char *sql, size_t size, tu_error *err)
{
    forget_result(l);
    l->code = 0;
    l->used_at = tu_clock_ms();
    if (!l->conn)
        return tu_error_set(err, TU_E_RETRY, "the connection is lost");
    return mysql_send_query(l->conn, sql, size) ? fail(l, err) : TU_OK;
}

tu_status link_receive(my_link *l, bool streams, tu_error *err)
{
    use(l);
    if (mysql_read_query_result(l->conn))
        return fail(l, err);
    l->result = streams ? mysql_use_result(l->conn) : mysql_store_result(l->conn);
    return !l->result && mysql_field_count(l->conn) ? fail(l, err) : TU_OK;
}

tu_status link_finish(my_link *l, tu_error *err)
{
    while (l->row)
        link_next(l);
    return mysql_errno(l->conn) ? fail(l, err) : TU_OK;
}

/* Frees `sql`. */
static tu_status run(my_link *l, tu_buffer *sql, tu_error *err)
{
    tu_status st = link_send(l, sql->data, sql->size, err);
    tu_buffer_free(sql);
    return st == TU_OK ? link_receive(l, false, err) : st;
}

tu_status link_run(my_link *l, tu_error *err, const char *format, ...)
{
    tu_buffer sql = {0};
    ADD_FORMATTED(&sql, format);
    return run(l, &sql, err);
}

tu_status link_one(my_link *l, tu_error *err, const char *format, ...)
{
    tu_buffer sql = {0};
    ADD_FORMATTED(&sql, format);
    TU_TRY(run(l, &sql, err));
    return link_next(l) ? TU_OK : tu_error_set(err, TU_E_FAILED, "the server's answer has no row");
}

bool link_next(my_link *l)
{
    use(l);
    l->row = l->result ? mysql_fetch_row(l->result) : NULL;
    return l->row;
}

const char *link_text(const my_link *l, size_t field)
{
    return l->row && field < mysql_num_fields(l->result) && l->row[field] ? l->row[field] : "";
}

uint64_t link_number(const my_link *l, size_t field)
{
    return strtoull(link_text(l, field), NULL, 10);
}

tu_status link_command(my_link *l, int command, const tu_buffer *body, tu_error *err)
{
    forget_result(l);
    return l->conn->methods->db_command(l->conn, (enum enum_server_command)command, body->data,
                                        body->size, true, NULL)
               ? fail(l, err)
               : TU_OK;
}

tu_status link_packet(my_link *l, cursor *packet, tu_error *err)
{
    use(l);
    unsigned long size = mysql_net_read_packet(l->conn);
    if (size == (unsigned long)packet_error)
        return fail(l, err);
    *packet = cursor_over(l->conn->net.read_pos, size);
    return TU_OK;
}

const char *quoted_name(tu_arena *arena, const char *name)
{
    return sql_quoted(arena, &sql_mysql_name, name);
}

const char *quoted_table(tu_arena *arena, const tu_schema *table)
{
    return tu_arena_format(arena, "%s.%s", quoted_name(arena, table->space),
                           quoted_name(arena, table->name));
}

const char *quoted_text(tu_arena *arena, const char *text)
{
    return sql_quoted(arena, &sql_mysql_string, text);
}
