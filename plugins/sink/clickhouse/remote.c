/* ClickHouse over HTTP. An insert is gathered and sent as whole requests: one that trickles in
 * would run into the server's receive timeout whenever the source is slow. A large one waits in a
 * file, because each request makes a part, and small parts cost merges. */
#include "sink/clickhouse/transport.h"

#include <stdlib.h>

enum { SMALLEST_REQUEST = 256 * 1024, ID_WAITS = 40, ID_WAIT_MS = 50 };

typedef struct remote {
    transport public;
    const tu_host *host;
    http_client *http;
    http_body body;
    size_t request_bytes; /* the most before compression */
    bool met;
    tu_buffer settings; /* as a query string: those that this server knows */
    tu_buffer insert;   /* the query string of the insert that is open */
} remote;

/* Where the exception starts that a server has appended to a reply of status 200, or NULL. */
static const char *late_exception(const remote *r, const tu_buffer *reply)
{
    const char *tag = http_header(r->http, "X-ClickHouse-Exception-Tag");
    if (!tag || !reply->size)
        return NULL;
    char *frame = tu_format("__exception__\r\n%s\r\n", tag);
    const char *start = memmem(reply->data, reply->size, frame, strlen(frame));
    free(frame);
    return start;
}

/* An older server appends the bare text, as the last line. */
static const char *bare_exception(const tu_buffer *reply)
{
    size_t size = TU_MIN(reply->size, 4096);
    const char *tail = reply->data + (reply->size - size), *end = reply->data + reply->size;
    const char *start = size ? memmem(tail, size, "Code: ", strlen("Code: ")) : NULL;
    return start && memmem(start, (size_t)(end - start), "DB::Exception", strlen("DB::Exception"))
               ? start
               : NULL;
}

static tu_status judge(remote *r, tu_status sent, long status, bool is_insert, tu_buffer *reply,
                       tu_error *err)
{
    const char *text = tu_buffer_text(reply), *exception = late_exception(r, reply);
    bool refused = status != 200 || http_header(r->http, "X-ClickHouse-Exception-Code");
    if (!exception && (refused || is_insert || sent != TU_OK))
        exception = strncmp(text, "Code: ", strlen("Code: ")) == 0 ? text : bare_exception(reply);
    if (exception && sent != TU_E_CANCELLED)
        return transport_fail(&r->public, exception, reply->size - (size_t)(exception - text), err);
    if (sent != TU_OK)
        return sent;
    if (!refused && (!is_insert || (!reply->size && http_header(r->http, "X-ClickHouse-Summary"))))
        return TU_OK;
    /* Not ClickHouse's words, so a proxy's, or another server's. */
    bool passing = status == 200 || status == 408 || status == 429 || status >= 500;
    tu_error_fill(err, passing ? TU_E_RETRY : TU_E_FAILED,
                  "the reply, of status %ld, is not ClickHouse's: %.*s", status,
                  (int)TU_MIN(strcspn(text, "\r\n"), 200), text);
    return tu_error_hint(err,
                         "Check \"url\": ClickHouse's HTTP ports are 8123 and, with TLS, 8443.");
}

/* Sends the body, and leaves it empty. */
static tu_status post(remote *r, const char *query, bool is_insert, tu_buffer *out, tu_error *err)
{
    tu_buffer reply = {0};
    tu_status st;
    http_body_end(&r->body);
    for (int waits = 0;; waits++) {
        long status = 0;
        r->public.code = 0;
        reply.size = 0;
        st = http_post(r->http, query, &r->body, &status, &reply, err);
        st = judge(r, st, status, is_insert, &reply, err);
        /* An id stays taken for a moment after its reply. */
        if (r->public.code != CH_QUERY_IS_RUNNING || waits == ID_WAITS)
            break;
        tu_error cancelled;
        tu_sleep(r->host, ID_WAIT_MS, &cancelled);
    }
    if (r->public.code == CH_MEMORY_LIMIT && is_insert)
        r->request_bytes = TU_MAX(r->body.plain_size / 2, SMALLEST_REQUEST);
    r->host->count(r->host, "clickhouse_bytes_sent",
                   (int64_t)(r->body.spooled + r->body.bytes.size));
    http_body_reset(&r->body);
    if (st == TU_OK && out)
        tu_buffer_add(out, reply.data, reply.size);
    tu_buffer_free(&reply);
    return st;
}

/* A setting that the server does not know would fail every request. */
static tu_status meet(remote *r, tu_error *err)
{
    static const char sql[] =
        "SELECT concat(' ', name, '=', value, ' ') FROM system.settings FORMAT TabSeparatedRaw";
    tu_buffer known = {0};
    if (r->met)
        return TU_OK;
    http_body_add(&r->body, sql, strlen(sql));
    tu_status st = post(r, "wait_end_of_query=1", false, &known, err);
    if (st == TU_OK && !strstr(tu_buffer_text(&known), " max_query_size=")) {
        tu_error_fill(err, TU_E_FAILED, "the server at \"url\" does not answer as ClickHouse does");
        st = tu_error_hint(err, "ClickHouse's HTTP ports are 8123 and, with TLS, 8443.");
    }
    r->met = st == TU_OK;
    r->settings.size = 0;
    for (const setting *s = transport_settings; s->name; s++) {
        char *word = tu_format(" %s=", s->name);
        if (strstr(tu_buffer_text(&known), word))
            http_add_parameter(&r->settings, s->name, s->value);
        free(word);
    }
    /* On ClickHouse Cloud, the next request may reach another node. */
    if (strstr(tu_buffer_text(&known), " cloud_mode=1 "))
        http_add_parameter(&r->settings, "select_sequential_consistency", "1");
    tu_buffer_free(&known);
    return st;
}

static void add_parameters(const remote *r, const statement *s, tu_buffer *query)
{
    query->size = 0;
    tu_buffer_add(query, r->settings.data, r->settings.size);
    /* The server keeps the whole answer until then, so that a failure shows in the status. */
    http_add_parameter(query, "wait_end_of_query", s->drain ? "0" : "1");
    if (s->database)
        http_add_parameter(query, "database", s->database);
    if (s->id)
        http_add_parameter(query, "query_id", s->id);
}

static tu_status remote_query(transport *t, const statement *s, tu_buffer *out, tu_error *err)
{
    remote *r = (remote *)t;
    tu_buffer query = {0};
    TU_TRY(meet(r, err));
    add_parameters(r, s, &query);
    http_add_parameter(&query, "default_format", s->format);
    http_body_add(&r->body, s->sql, strlen(s->sql));
    http_set_drain(r->http, s->drain);
    tu_status st = post(r, tu_buffer_text(&query), false, out, err);
    http_set_drain(r->http, NULL);
    tu_buffer_free(&query);
    return st;
}

static tu_status remote_begin(transport *t, const statement *s, tu_error *err)
{
    remote *r = (remote *)t;
    TU_TRY(meet(r, err));
    char *sql = tu_format("%s FORMAT %s", s->sql, s->format);
    add_parameters(r, s, &r->insert);
    http_add_parameter(&r->insert, "query", sql);
    free(sql);
    return TU_OK;
}

static tu_status remote_end(transport *t, tu_error *err)
{
    remote *r = (remote *)t;
    return r->body.plain_size ? post(r, tu_buffer_text(&r->insert), true, NULL, err) : TU_OK;
}

static tu_status remote_add(transport *t, const tu_buffer *block, tu_error *err)
{
    remote *r = (remote *)t;
    http_body_add(&r->body, block->data, block->size);
    bool is_full = r->body.plain_size >= r->request_bytes ||
                   (r->body.bytes.size >= r->host->memory_budget &&
                    !http_body_spool(&r->body, r->host->state_dir) &&
                    r->body.bytes.size >= 4 * r->host->memory_budget);
    return is_full ? remote_end(t, err) : TU_OK;
}

static void remote_cancel(transport *t)
{
    http_body_reset(&((remote *)t)->body);
}

static void remote_close(transport *t)
{
    remote *r = (remote *)t;
    http_free(r->http);
    http_body_free(&r->body);
    tu_buffer_free(&r->settings);
    tu_buffer_free(&r->insert);
    free(r);
}

transport *remote_new(const tu_host *host, const http_server *server)
{
    remote *r = tu_alloc(sizeof *r);
    r->public = (transport){remote_query,  remote_begin, remote_add, remote_end,
                            remote_cancel, remote_close, 0};
    r->host = host;
    r->http = http_new(host, server);
    r->body.encoding = (http_encoding)server->encoding;
    r->request_bytes = 32 * host->memory_budget;
    return &r->public;
}
