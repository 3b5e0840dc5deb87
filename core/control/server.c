#include "control/control.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_REQUEST_BYTES = 4 << 20, MAX_CONNECTIONS = 64 };

struct control_server {
    pipeline *pipeline;
    struct MHD_Daemon *daemon;
    atomic_int busy;
};

typedef struct request {
    tu_buffer body;
    bool too_large;
} request;

static void add_json(tu_buffer *out, json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(15));
    tu_buffer_printf(out, "%s\n", text ? text : "{}");
    free(text);
    json_decref(json);
}

static tu_status serve_status(pipeline *p, const json_t *body, tu_buffer *out, tu_error *err)
{
    (void)body;
    (void)err;
    add_json(out, pipeline_status(p, true, true));
    return TU_OK;
}

static tu_status serve_flush(pipeline *p, const json_t *body, tu_buffer *out, tu_error *err)
{
    (void)body;
    tu_buffer_add_text(out, "{}\n");
    return pipeline_flush(p, err);
}

static tu_status serve_resync(pipeline *p, const json_t *body, tu_buffer *out, tu_error *err)
{
    tu_buffer_add_text(out, "{}\n");
    return pipeline_resync(
        p, json_get_bool(body, "all") ? json_true() : json_object_get(body, "tables"), err);
}

static tu_status serve_query(pipeline *p, const json_t *body, tu_buffer *out, tu_error *err)
{
    const char *sql = json_get_text(body, "sql");
    if (!sql)
        return tu_error_set(err, TU_E_INVALID, "the request needs \"sql\"");
    return pipeline_query(p, sql, json_get_bool(body, "pretty"), out, err);
}

static const struct route {
    const char *method, *path, *content_type;
    tu_status (*serve)(pipeline *p, const json_t *body, tu_buffer *out, tu_error *err);
} routes[] = {
    {"GET", "/api/status", "application/json", serve_status},
    {"POST", "/api/flush", "application/json", serve_flush},
    {"POST", "/api/resync", "application/json", serve_resync},
    {"POST", "/api/query", "text/plain; charset=utf-8", serve_query},
};

/* Gives the HTTP status. */
static unsigned dispatch(pipeline *p, const struct route *route, const char *method, request *r,
                         tu_buffer *out, tu_error *err)
{
    if (!route || strcmp(route->method, method) != 0) {
        tu_error_fill(err, TU_E_INVALID, "no such route for this method");
        return route ? MHD_HTTP_METHOD_NOT_ALLOWED : MHD_HTTP_NOT_FOUND;
    }
    if (r->too_large) {
        tu_error_fill(err, TU_E_INVALID, "a request may have %d bytes", MAX_REQUEST_BYTES);
        return 413;
    }
    json_t *body = r->body.size ? json_loadb(r->body.data, r->body.size, 0, NULL) : json_object();
    tu_status st = json_is_object(body)
                       ? route->serve(p, body, out, err)
                       : tu_error_set(err, TU_E_INVALID, "the request is not a JSON object");
    json_decref(body);
    if (st == TU_OK)
        return MHD_HTTP_OK;
    return st == TU_E_INVALID ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_INTERNAL_SERVER_ERROR;
}

static enum MHD_Result answer(pipeline *p, struct MHD_Connection *connection, const char *path,
                              const char *method, request *r)
{
    const struct route *route = NULL;
    tu_buffer out = {0};
    tu_error err = {0};
    for (size_t i = 0; i < TU_COUNT(routes); i++)
        route = strcmp(routes[i].path, path) == 0 ? &routes[i] : route;
    unsigned code = dispatch(p, route, method, r, &out, &err);
    if (code != MHD_HTTP_OK) {
        out.size = 0;
        add_json(&out, json_pack("{s:o,s:o}", "error", json_printable(err.message), "remedy",
                                 json_printable(err.hint)));
    }
    size_t size = out.size;
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, tu_buffer_take(&out), MHD_RESPMEM_MUST_FREE);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            route && code == MHD_HTTP_OK ? route->content_type
                                                         : "application/json");
    enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **place)
{
    control_server *server = context;
    request *r = *place;
    (void)version;
    if (!r) {
        server->busy++;
        *place = tu_alloc(sizeof *r);
    } else if (*size) {
        r->too_large |= r->body.size + *size > MAX_REQUEST_BYTES;
        tu_buffer_add(&r->body, data, r->too_large ? 0 : *size);
        *size = 0;
    } else {
        return answer(server->pipeline, connection, path, method, r);
    }
    return MHD_YES;
}

static void on_done(void *context, struct MHD_Connection *connection, void **place,
                    enum MHD_RequestTerminationCode how)
{
    request *r = *place;
    (void)connection;
    (void)how;
    if (r) {
        ((control_server *)context)->busy--;
        tu_buffer_free(&r->body);
    }
    free(r);
}

tu_status control_serve(pipeline *p, control_server **server, tu_error *err)
{
    control_server *s = tu_alloc(sizeof *s);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    s->pipeline = p;
    if (fd >= 0 && control_attach(p->config, fd, true) && listen(fd, MAX_CONNECTIONS) == 0)
        s->daemon = MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL,
            NULL, on_request, s, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_NOTIFY_COMPLETED, on_done,
            s, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS, MHD_OPTION_END);
    if (!s->daemon) {
        tu_error_fill(err, TU_E_FAILED, "cannot open the control socket in %s: %s",
                      p->config->state_dir, strerror(errno));
        if (fd >= 0)
            close(fd);
        free(s);
        return tu_error_hint(err, "Set \"state_dir\" to a folder on a local file system.");
    }
    *server = s;
    return TU_OK;
}

void control_stop(control_server *server)
{
    /* A command that is being answered gets a moment to hear the answer. */
    for (int i = 0; i < 100 && server->busy; i++)
        usleep(10000);
    char *path = tu_format("%s/control.sock", server->pipeline->config->state_dir);
    unlink(path);
    free(path);
    MHD_stop_daemon(server->daemon);
    free(server);
}
