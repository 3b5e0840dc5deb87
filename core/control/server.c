/* HTTP on the Unix socket and on the TCP listener, and access control for both. */
#include "control/clients.h"
#include "control/control.h"
#include "control/guest.h"
#include "control/routes.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum { SOCKET_REQUEST_BYTES = 4 << 20, TCP_REQUEST_BYTES = 256 << 10, IDLE_SECONDS = 20 };

typedef struct listener {
    control_server *server;
    struct MHD_Daemon *daemon;
    bool is_socket;
    clients clients;
} listener;

struct control_server {
    pipeline *pipeline;
    monitor *monitor;
    listener socket, tcp;
    tu_buffer certificate, key;
    atomic_int busy;
};

typedef struct request {
    tu_buffer body;
    size_t limit;
    bool is_guest;
} request;

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* Compares in constant time. */
static bool has_valid_token(struct MHD_Connection *connection, const char *token)
{
    static const char scheme[] = "Bearer ";
    const char *given = header(connection, "Authorization");
    if (!given || strncasecmp(given, scheme, strlen(scheme)) != 0)
        return false;
    given += strlen(scheme);
    size_t size = strlen(given);
    unsigned differences = size != strlen(token);
    for (size_t i = 0; token[i]; i++)
        differences |= (uint8_t)token[i] ^ (uint8_t)given[i < size ? i : size];
    return !differences;
}

/* Guards against DNS rebinding: a page whose host name was pointed at loopback counts as the same
 * origin, but still sends that name as Host. */
static bool names_loopback(const char *host)
{
    size_t size = *host == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":");
    return *host == '[' || strspn(host, "0123456789.") == size ||
           (size == strlen("localhost") && strncasecmp(host, "localhost", size) == 0);
}

static bool is_cross_origin(struct MHD_Connection *connection)
{
    const char *origin = header(connection, "Origin"), *host = header(connection, "Host");
    const char *site = header(connection, "Sec-Fetch-Site"),
               *place = origin ? strstr(origin, "://") : NULL;
    return (origin && (!place || !host || strcasecmp(place + strlen("://"), host) != 0)) ||
           (site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0);
}

/* The HTTP status with which the request is refused on its headers alone, or 0. */
static unsigned check_request_headers(const listener *l, struct MHD_Connection *connection,
                                      const route *found, const char *method, const request *r,
                                      tu_error *err)
{
    const control_config *c = &pipeline_config(l->server->pipeline)->control;
    const char *token = l->is_socket ? NULL : c->token;
    bool is_probe = found && found->kind == ROUTE_PROBE;
    const char *host = header(connection, "Host"), *length = header(connection, "Content-Length");
    if (token && !(is_probe && c->public_probes) && !has_valid_token(connection, token)) {
        tu_error_fill(err, TU_E_INVALID, "the request needs `Authorization: Bearer TOKEN`");
        if (is_probe)
            tu_error_advise(err, "For a probe that cannot send it, set \"public_probes\".");
        return MHD_HTTP_UNAUTHORIZED;
    }
    if ((strcmp(method, "GET") != 0 && is_cross_origin(connection)) ||
        (!l->is_socket && !token && host && !names_loopback(host))) {
        tu_error_fill(err, TU_E_INVALID, "cross-origin requests are not allowed");
        return MHD_HTTP_FORBIDDEN;
    }
    if (!found || strcmp(found->method, method) != 0) {
        tu_error_fill(err, TU_E_INVALID, "no such route for this method");
        return found ? MHD_HTTP_METHOD_NOT_ALLOWED : MHD_HTTP_NOT_FOUND;
    }
    if (r->is_guest && found->kind == ROUTE_AUTHORIZED) {
        tu_error_fill(err, TU_E_INVALID,
                      "only the user who runs the pipeline, or root, may do this");
        tu_error_advise(err, "To let other users in, set \"token\" under \"control\".");
        return MHD_HTTP_FORBIDDEN;
    }
    tu_error_fill(err, TU_E_INVALID, "a request may have at most %zu bytes", r->limit);
    return length && strtoull(length, NULL, 10) > r->limit ? 413 : 0;
}

/* Sends the answer in `call`, or `failure` if that is not NULL, and frees what `call` holds. */
static enum MHD_Result respond(struct MHD_Connection *connection, const route *found,
                               route_call *call, const tu_error *failure)
{
    tu_buffer *out = &call->answer;
    bool is_json = failure || !found || strstr(found->content_type, "json");
    if (failure) {
        out->size = 0;
        route_answer(out, json_pack("{s:o,s:o}", "error", json_printable(failure->message),
                                    "remedy", json_printable(failure->hint)));
    } else if (is_json && !out->size) {
        route_answer(out, NULL);
    }
    size_t size = out->size;
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, tu_buffer_take(out), MHD_RESPMEM_MUST_FREE);
    MHD_add_response_header(response, "Content-Type",
                            is_json ? "application/json" : found->content_type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (call->policy)
        MHD_add_response_header(response, "Content-Security-Policy", call->policy);
    if (call->code == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (call->code == MHD_HTTP_METHOD_NOT_ALLOWED && found)
        MHD_add_response_header(response, "Allow", found->method);
    enum MHD_Result result = MHD_queue_response(connection, call->code, response);
    MHD_destroy_response(response);
    free(call->policy);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, const route *found, unsigned code,
                              tu_error *err)
{
    route_call call = {.code = code};
    /* A browser cannot send the token before it has the page that asks for it. */
    bool asks = code == MHD_HTTP_UNAUTHORIZED && found && found->kind == ROUTE_PAGE &&
                found->serve(&call, err) == TU_OK;
    return respond(connection, found, &call, asks ? NULL : err);
}

static unsigned failure_code(tu_status st)
{
    if (st == E_NOT_NOW)
        return MHD_HTTP_CONFLICT;
    switch (st) {
    case TU_E_INVALID:
        return MHD_HTTP_BAD_REQUEST;
    case TU_E_BUSY:
    case TU_E_TABLE:
        return MHD_HTTP_CONFLICT;
    case TU_E_RETRY:
    case TU_E_CANCELLED:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

static enum MHD_Result serve(const listener *l, struct MHD_Connection *connection,
                             const route *found, const request *r)
{
    tu_error err = {0};
    client *own =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!client_begin_work(own, found->kind == ROUTE_PROBE)) {
        tu_error_fill(&err, TU_E_RETRY, "%d requests are being served already", MAX_WORKING);
        return refuse(connection, found, MHD_HTTP_SERVICE_UNAVAILABLE, &err);
    }
    json_t *body = r->body.size ? json_loadb(r->body.data, r->body.size, 0, NULL) : json_object();
    route_call call = {l->server->pipeline,   l->server->monitor, body,
                       socket_of(connection), r->is_guest,        .code = MHD_HTTP_OK};
    tu_status st = json_is_object(body)
                       ? found->serve(&call, &err)
                       : tu_error_set(&err, TU_E_INVALID, "the request is not a JSON object");
    json_decref(body);
    client_end_work(own);
    /* Reset the idle timer, because the time spent serving the request is not the client's
     * fault. */
    if (!l->is_socket) {
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT,
                                  (unsigned)IDLE_SECONDS);
    }
    if (st != TU_OK)
        call.code = failure_code(st);
    return respond(connection, found, &call, st == TU_OK ? NULL : &err);
}

static enum MHD_Result on_request(void *closure, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **place)
{
    const listener *l = closure;
    const route *found = route_find(path, l->is_socket);
    request *r = *place;
    (void)version;
    if (!r) {
        tu_error err = {0};
        l->server->busy++;
        *place = r = tu_alloc(sizeof *r);
        r->limit = l->is_socket ? SOCKET_REQUEST_BYTES : TCP_REQUEST_BYTES;
        r->is_guest = !l->is_socket && !pipeline_config(l->server->pipeline)->control.token &&
                      found && (found->kind == ROUTE_AUTHORIZED || found->kind == ROUTE_OPEN) &&
                      guest_is_peer(socket_of(connection));
        unsigned code = check_request_headers(
            l, connection, found, strcmp(method, "HEAD") == 0 ? "GET" : method, r, &err);
        return code ? refuse(connection, found, code, &err) : MHD_YES;
    }
    /* Drop the connection if a body without Content-Length exceeds the limit. */
    if (!found || r->body.size + *size > r->limit)
        return MHD_NO;
    if (!*size)
        return serve(l, connection, found, r);
    tu_buffer_add(&r->body, data, *size);
    *size = 0;
    return MHD_YES;
}

static void on_done(void *closure, struct MHD_Connection *connection, void **place,
                    enum MHD_RequestTerminationCode how)
{
    request *r = *place;
    (void)connection;
    (void)how;
    if (r) {
        ((control_server *)closure)->busy--;
        tu_buffer_free(&r->body);
    }
    free(r);
}

static void on_connection(void *closure, struct MHD_Connection *connection, void **place,
                          enum MHD_ConnectionNotificationCode what)
{
    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *place = client_new(closure, socket_of(connection));
    else
        client_free(*place);
}

/* Takes ownership of the bound socket. */
static bool start(listener *l, int fd)
{
    control_server *s = l->server;
    bool secure = !l->is_socket && s->certificate.size;
    struct MHD_OptionItem tls[] = {
        {secure ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
         (void *)tu_buffer_text(&s->certificate)},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)tu_buffer_text(&s->key)},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL}};
    clients_init(&l->clients);
    if (listen(fd, SOMAXCONN) == 0)
        l->daemon = MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                (secure ? MHD_USE_TLS : 0),
            0, NULL, NULL, on_request, l, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_NOTIFY_COMPLETED,
            on_done, s, MHD_OPTION_NOTIFY_CONNECTION, on_connection, &l->clients,
            MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
            l->is_socket ? 0U : (unsigned)IDLE_SECONDS, MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
    return l->daemon;
}

static tu_status open_socket(control_server *s, tu_error *err)
{
    const config *c = pipeline_config(s->pipeline);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && control_attach(c, fd, true) && start(&s->socket, fd))
        return TU_OK;
    tu_error_fill(err, TU_E_FAILED, "cannot open the control socket in %s: %s", c->state_dir,
                  strerror(errno));
    if (fd >= 0)
        close(fd);
    return tu_error_hint(err, "Set \"state_dir\" to a folder on a local file system.");
}

static tu_status open_tcp(control_server *s, tu_error *err)
{
    const control_config *c = &pipeline_config(s->pipeline)->control;
    if (c->cert_file && !tu_buffer_add_file(&s->certificate, c->cert_file))
        return tu_error_set(err, TU_E_INVALID, "cannot read %s: %s", c->cert_file, strerror(errno));
    if (c->key_file && !tu_buffer_add_file(&s->key, c->key_file))
        return tu_error_set(err, TU_E_INVALID, "cannot read %s: %s", c->key_file, strerror(errno));
    int fd = socket(c->address.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (const struct sockaddr *)&c->address, sizeof c->address) != 0) {
        tu_error_fill(err, TU_E_FAILED, "cannot listen on %s: %s", c->listen, strerror(errno));
        if (fd >= 0)
            close(fd);
        return tu_error_hint(err, "Choose another \"listen\" under \"control\".");
    }
    if ((c->cert_file && !s->certificate.size) || !start(&s->tcp, fd)) {
        tu_error_fill(err, TU_E_INVALID, "cannot serve on %s", c->listen);
        return tu_error_hint(err, "%s",
                             c->cert_file ? "\"cert_file\" and \"key_file\" must be a pair, in PEM."
                                          : "");
    }
    if (!c->is_loopback && !c->cert_file)
        log_message(
            TU_LOG_WARNING,
            "the control API on %s has no TLS, so its token crosses the network unencrypted",
            c->listen);
    return TU_OK;
}

tu_status control_serve(pipeline *p, control_server **server, tu_error *err)
{
    control_server *s = tu_alloc(sizeof *s);
    *s = (control_server){.pipeline = p, .socket = {s, NULL, true}, .tcp = {s, NULL, false}};
    s->monitor = monitor_new(p);
    /* The Unix socket is opened last, so a client that finds it can rely on the TCP listener
     * too. */
    if ((pipeline_config(p)->control.listen && open_tcp(s, err) != TU_OK) ||
        open_socket(s, err) != TU_OK) {
        control_stop(s);
        return tu_error_status(err);
    }
    if (pipeline_config(p)->control.listen)
        monitor_start(s->monitor);
    *server = s;
    return TU_OK;
}

void control_stop(control_server *server)
{
    /* Give requests in progress up to a second to send their replies. */
    for (int i = 0; i < 100 && server->busy; i++)
        usleep(10000);
    char *path = tu_format("%s/control.sock", pipeline_config(server->pipeline)->state_dir);
    unlink(path);
    free(path);
    if (server->socket.daemon)
        MHD_stop_daemon(server->socket.daemon);
    if (server->tcp.daemon)
        MHD_stop_daemon(server->tcp.daemon);
    monitor_free(server->monitor);
    tu_buffer_free(&server->certificate);
    tu_buffer_free(&server->key);
    free(server);
}
