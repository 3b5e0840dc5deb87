/* Stream Load: the frontend names a backend, which takes the rows as one transaction. */
#include "sink/doris/sink.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdlib.h>

enum { PUBLISH_PAUSE_MS = 250, PUBLISH_POLLS = 40, REDIRECT = 307 };

typedef struct exchange {
    tu_arena *arena;
    http_request request;
    http_client *client;
    long status;
    tu_buffer text;
    json_t *reply;
} exchange;

void peer_forget(peer *p)
{
    http_free(p->client);
    free((char *)p->server.url);
}

static void peer_connect(const sink *s, peer *p, const char *url)
{
    if (tu_text_equal(p->server.url, url))
        return;
    peer_forget(p);
    p->server = s->config->server;
    p->server.url = tu_strdup(url);
    p->client = http_new(s->w.host, &p->server);
}

/* Connects to the server that the frontend has redirected to. The address holds the password, so
 * only its scheme, host and port are taken, or ever shown. */
static tu_status follow(sink *s, peer *p, tu_error *err)
{
    static const CURLUPart dropped[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_PATH,
                                        CURLUPART_QUERY, CURLUPART_FRAGMENT};
    CURLU *parts = curl_url();
    char *url = NULL;
    const char *location = http_header(s->frontend, "Location");
    /* Doris does not escape the password. */
    const char *start = location ? strstr(location, "://") : NULL,
               *at = start ? strrchr(start, '@') : NULL;
    char *bare =
        !start ? NULL
               : tu_format("%.*s://%s", (int)(start - location), location, at ? at + 1 : start + 3);
    bool good = bare && curl_url_set(parts, CURLUPART_URL, bare, 0) == CURLUE_OK;
    for (size_t i = 0; i < TU_COUNT(dropped); i++)
        curl_url_set(parts, dropped[i], NULL, 0);
    good = good && curl_url_get(parts, CURLUPART_URL, &url, 0) == CURLUE_OK &&
           http_check_url(url, err) == TU_OK;
    bool is_weaker = good && http_is_secure(s->config->server.url) && !http_is_secure(url);
    if (good && !is_weaker)
        peer_connect(s, p, url);
    else
        tu_error_fill(err, TU_E_FAILED, "the frontend redirects to %s",
                      good ? "a server without HTTPS" : "an address that cannot be read");
    curl_free(url);
    curl_url_cleanup(parts);
    free(bare);
    return good && !is_weaker
               ? TU_OK
               : tu_error_hint(err, p == &s->master ? "Point \"url\" at the master frontend."
                                                    : "Set \"backend_url\".");
}

/* A backend may answer before it has the whole body, and close. */
static tu_status send_to(exchange *x, http_client *client, tu_error *err)
{
    x->client = client;
    x->text.size = 0;
    json_decref(x->reply);
    tu_status st = http_call(client, &x->request, &x->status, &x->text, err);
    x->reply = json_loadb(tu_buffer_text(&x->text), x->text.size, 0, NULL);
    return st == TU_E_RETRY && (json_object_get(x->reply, "Status") || x->status == REDIRECT)
               ? TU_OK
               : st;
}

static tu_status send_load(sink *s, exchange *x, tu_error *err)
{
    if (s->config->backend_url) {
        peer_connect(s, &s->backend, s->config->backend_url);
    } else {
        TU_TRY(send_to(x, s->frontend, err));
        if (x->status != REDIRECT)
            return TU_OK;
        TU_TRY(follow(s, &s->backend, err));
    }
    TU_TRY(s->w.host->confirm(s->w.host, err));
    tu_status st = send_to(x, s->backend.client, err);
    if (st == TU_E_RETRY && !s->config->backend_url)
        tu_error_advise(err, "If backends cannot be reached by the addresses that the frontend "
                             "has, set \"backend_url\".");
    return st;
}

static const char *text_of(const exchange *x, const char *name)
{
    return json_string_value(json_object_get(x->reply, name));
}

static uint64_t number_of(const exchange *x, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(x->reply, name));
}

/* A reason goes on to quote the row and its value, so only the words in front of them are kept, and
 * the column's name. */
static const char *without_values(tu_arena *arena, const char *text)
{
    static const char *const quoting[] = {"src line", "src value", "input str:", "first 32 bytes",
                                          "value=",   "value(",    "\n"};
    char *reason = tu_arena_strdup(arena, text), *end;
    for (size_t i = 0; i < TU_COUNT(quoting); i++)
        if ((end = strcasestr(reason, quoting[i])))
            *end = '\0';
    if ((end = strstr(reason, ") value is")))
        end += strlen(") value is incorrect"), *end = '\0';
    for (size_t size = strlen(reason); size && strchr(" .;,:", reason[size - 1]);)
        reason[--size] = '\0';
    return reason;
}

/* The page is fetched from the backend that took the load, because the host in its URL may be
 * unreachable. */
static const char *reason_on_page(const exchange *x)
{
    const char *url = text_of(x, "ErrorURL"), *path = url ? strstr(url, "/api/") : NULL,
               *start = NULL;
    tu_buffer page = {0};
    long status = 0;
    if (path &&
        http_call(x->client, &(http_request){path}, &status, &page, &(tu_error){0}) == TU_OK &&
        status == 200)
        start = strstr(tu_buffer_text(&page), "Reason: ");
    const char *reason = without_values(x->arena, start ? start + strlen("Reason: ") : "");
    tu_buffer_free(&page);
    return reason;
}

static const char *rejection(const exchange *x)
{
    const char *first = text_of(x, "FirstErrorMsg");
    const char *reason = first && *first ? without_values(x->arena, first) : reason_on_page(x);
    return *reason ? reason : "the page with its reasons cannot be read";
}

static tu_status refuse_rows(const load *l, const exchange *x, tu_error *err)
{
    const char *reason = rejection(x);
    uint64_t count = number_of(x, "NumberFilteredRows");
    tu_error_fill(err, TU_E_TABLE, "Doris has rejected %s of %" PRIu64 " rows for `%s`: %s",
                  count ? tu_arena_format(x->arena, "%" PRIu64, count) : "some", l->rows, l->table,
                  reason);
    if (strstr(reason, "too long than vec schema") || strstr(reason, "string length limit"))
        return tu_error_hint(err, "Raise string_type_length_soft_limit_bytes on every backend, or "
                                  "list the column under \"exclude_columns\".");
    return tu_error_hint(err, "Give the column a type that holds the value; a VARCHAR counts "
                              "bytes. \"max_filter_ratio\" lets such rows be left out.");
}

/* A load that may leave rows out can do so, and then fail for another cause. One that Doris has
 * ended early may not have counted them. */
static bool has_failed_for_rows(const load *l, const exchange *x, const char *message)
{
    return text_of(x, "ErrorURL") &&
           (number_of(x, "NumberFilteredRows") > l->may_filter || cause_of(message) == CAUSE_TABLE);
}

static tu_status check_reply(sink *s, load *l, const exchange *x, tu_error *err)
{
    const char *status = text_of(x, "Status"), *message = text_of(x, "Message");
    message = message ? message : status;
    if (!status)
        return refusal(s, text_of(x, "data") ? text_of(x, "data") : text_of(x, "msg"),
                       number_of(x, "code") == 401 ? 401 : x->status, err);
    if (strcmp(status, "Label Already Exists") == 0)
        return tu_text_equal(text_of(x, "ExistingJobStatus"), "FINISHED")
                   ? TU_OK
                   : tu_error_set(err, TU_E_RETRY,
                                  "an earlier attempt of the load %s is still running", l->label);
    if (strcmp(status, "Success") != 0 && strcmp(status, "Publish Timeout") != 0)
        return has_failed_for_rows(l, x, message) ? refuse_rows(l, x, err)
                                                  : refusal(s, message, x->status, err);
    l->filtered = number_of(x, "NumberFilteredRows");
    if (l->filtered)
        tu_log(s->w.host, TU_LOG_WARNING,
               "Doris has left out %" PRIu64 " of %" PRIu64 " rows for `%s`: %s", l->filtered,
               l->rows, l->table, rejection(x));
    if (*status == 'S' && number_of(x, "NumberLoadedRows") + l->filtered != l->rows)
        return tu_error_set(err, TU_E_TABLE,
                            "Doris has loaded %" PRIu64 " of %" PRIu64 " rows into `%s`",
                            number_of(x, "NumberLoadedRows"), l->rows, l->table);
    return TU_OK;
}

/* Before release 4, a frontend that is not the master redirects to it. */
static tu_status ask_master(sink *s, exchange *x, tu_error *err)
{
    TU_TRY(send_to(x, s->frontend, err));
    if (x->status != REDIRECT)
        return TU_OK;
    TU_TRY(follow(s, &s->master, err));
    tu_status st = send_to(x, s->master.client, err);
    if (st == TU_E_RETRY)
        tu_error_advise(err, "If the master frontend cannot be reached by the address that the "
                             "others have, point \"url\" at it.");
    return st;
}

/* What is committed but not yet published would be missing from the next read, and would not be
 * emptied by the next TRUNCATE. */
static tu_status await_visible(sink *s, const load *l, exchange *x, tu_error *err)
{
    x->request = (http_request){tu_arena_format(x->arena, "/api/%s/get_load_state?label=%s",
                                                s->config->database, l->label)};
    for (int i = 0; i < PUBLISH_POLLS; i++) {
        TU_TRY(ask_master(s, x, err));
        const char *state = text_of(x, "data");
        if (!json_is_integer(json_object_get(x->reply, "code")) || number_of(x, "code") != 0)
            return refusal(s, state, x->status, err);
        if (!tu_text_equal(state, "COMMITTED"))
            return TU_OK;
        TU_TRY(tu_sleep(s->w.host, PUBLISH_PAUSE_MS, err));
    }
    return tu_error_set(err, TU_E_RETRY, "the load %s is committed, but not yet visible", l->label);
}

tu_status load_run(sink *s, load *l, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    const char *group = s->config->compute_group;
    /* Half a row more, so that no rounding decides. */
    double ratio = l->may_filter ? TU_MIN(((double)l->may_filter + 0.5) / (double)l->rows, 1) : 0;
    const char *const headers[] = {
        "Expect: 100-continue", "format: json", "read_json_by_line: true", "timezone: +00:00",
        tu_arena_format(arena, "label: %s", l->label),
        tu_arena_format(arena, "columns: %s", l->columns),
        tu_arena_format(arena, "strict_mode: %s", l->is_strict ? "true" : "false"),
        tu_arena_format(arena, "max_filter_ratio: %.12g", ratio),
        group ? tu_arena_format(arena, "compute_group: %s", group) : NULL,
        /* Some frontends know it only by its former name. */
        group ? tu_arena_format(arena, "cloud_cluster: %s", group) : NULL, NULL};
    exchange x = {arena,
                  {tu_arena_format(arena, "/api/%s/%s/_stream_load", s->config->database, l->table),
                   "text/plain", l->body, "PUT", headers}};
    tu_status st = send_load(s, &x, err);
    s->cause = CAUSE_NONE;
    if (st == TU_OK)
        st = check_reply(s, l, &x, err);
    if (st == TU_OK && !tu_text_equal(text_of(&x, "Status"), "Success"))
        st = await_visible(s, l, &x, err);
    json_decref(x.reply);
    tu_buffer_free(&x.text);
    tu_arena_free(arena);
    return st;
}
