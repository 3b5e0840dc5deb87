/* Requests to BigQuery, and what each reason for a refusal means. */
#include "sink/bigquery/sink.h"

#include <stdlib.h>

enum { TRIES = 5, FIRST_PAUSE_MS = 100, QUOTA_INTERVALS = 5 };

#define ROWS_TYPE "application/octet-stream"

#define FEWER_PARTITIONS                                                                           \
    "A job may write 4,000 partitions, and a table may have 10,000. Give \"partition_by\" a "      \
    "longer unit, such as month(COLUMN), and run `trueup resync`."

/* The first match counts. Any other error may be transient and not the table's, so it is
 * retried. */
static const struct {
    const char *reason, *phrase; /* NULL fits all */
    tu_status status;
    const char *hint;
} reasons[] = {
    {NULL, "concurrent update", TU_E_RETRY},
    {NULL, "Too many DML statements", TU_E_RETRY},
    {NULL, "rows in the streaming buffer", TU_E_RETRY},
    {NULL, "Too many partitions", TU_E_TABLE, FEWER_PARTITIONS},
    {"invalidQuery", "without a filter over column", TU_E_TABLE,
     "A row's partition cannot be derived from its key. Run ALTER TABLE with SET OPTIONS "
     "(require_partition_filter = false) on that table."},
    {"quotaExceeded", NULL, TU_E_RETRY,
     "Daily quotas are replenished gradually. A longer \"flush_interval\" uses less of them."},
    {"blocked", NULL, TU_E_RETRY,
     "Google lifts such a block after a while. If it lasts, ask Google's support."},
    {"accessDenied", NULL, TU_E_FAILED,
     "Give the account roles/bigquery.dataEditor and roles/bigquery.jobUser, and on a table with "
     "row access policies, a policy with FILTER USING (TRUE)."},
    {"accessNotConfigured", NULL, TU_E_FAILED, "Enable the BigQuery API in that project."},
    {"billingNotEnabled", NULL, TU_E_FAILED,
     "The sandbox has no DML. Enable billing for the project."},
    {"bytesBilledLimitExceeded", NULL, TU_E_FAILED,
     "Raise \"maximum_bytes_billed\"; the pipeline then resumes at its checkpoint. BigQuery "
     "compares the limit with an estimate, which for a clustered table can be far above the bill."},
    {"notFound", "Not found: Table", TU_E_TABLE},
    {"resourcesExceeded", "project or organization", TU_E_RETRY},
    {"resourcesExceeded", NULL, TU_E_TABLE},
    {"billingTierLimitExceeded", NULL, TU_E_TABLE},
    {"responseTooLarge", NULL, TU_E_TABLE},
    {"invalid", NULL, TU_E_TABLE},
    {"invalidQuery", NULL, TU_E_TABLE},
    {"duplicate", NULL, TU_E_TABLE},
};

bool api_failed_with(const sink *s, const char *reason)
{
    return strcmp(s->reason, reason) == 0;
}

static bool takes_minutes(const sink *s)
{
    return api_failed_with(s, "quotaExceeded") || api_failed_with(s, "blocked");
}

bool api_fault_passes(const sink *s, const tu_error *err)
{
    return err->status == TU_E_RETRY && !takes_minutes(s) && !api_failed_with(s, "notFound");
}

tu_status api_back_off(const sink *s, unsigned failures, tu_error *err)
{
    int64_t pause = (int64_t)FIRST_PAUSE_MS << failures;
    return tu_sleep(s->w.host, pause + tu_wall_micros() % pause, err);
}

/* The message about a row that cannot be loaded goes on to quote it. */
static int quotable(const char *message)
{
    const char *value = strstr(message, "Value:");
    if (!strstr(message, "while reading data"))
        return (int)strlen(message);
    return (int)TU_MIN(strcspn(message, "'\""), value ? (size_t)(value - message) : SIZE_MAX);
}

tu_status api_refusal(sink *s, const json_t *error, long status, tu_error *err)
{
    const char *message = text_at(error, "message"), *hint = NULL;
    tu_status st = TU_E_RETRY;
    snprintf(s->reason, sizeof s->reason, "%s", text_at(error, "reason"));
    for (size_t i = 0; i < TU_COUNT(reasons); i++)
        if ((!reasons[i].reason || api_failed_with(s, reasons[i].reason)) &&
            (!reasons[i].phrase || strstr(message, reasons[i].phrase))) {
            st = reasons[i].status;
            hint = reasons[i].hint;
            break;
        }
    if (status == 401) {
        st = TU_E_FAILED;
        hint = "BigQuery refuses a new token. Check that the account is enabled, and that its "
               "credentials are meant for this \"url\".";
    }
    if (st == TU_E_RETRY && takes_minutes(s))
        s->quota_until = tu_clock_ms() + QUOTA_INTERVALS * s->config->flush_interval;
    if (*s->reason)
        tu_error_fill(err, st, "BigQuery: %s: %.*s", s->reason, quotable(message), message);
    else
        tu_error_fill(err, st, "BigQuery has answered with HTTP status %ld", status);
    return tu_error_hint(err, "%s", hint ? hint : "");
}

/* A token that is refused is renewed once. The request may bring one header. */
static tu_status send_once(sink *s, http_request request, json_t **reply, tu_error *err)
{
    const char *headers[4] = {request.headers ? *request.headers : NULL};
    size_t own = request.headers != NULL;
    tu_buffer text = {0};
    long status = 401;
    tu_status st = TU_OK;
    *s->reason = '\0';
    for (int i = 0; i < 2 && st == TU_OK && status == 401; i++) {
        text.size = 0;
        if ((st = login(s, i > 0, err)) != TU_OK)
            break;
        headers[own] = s->token;
        headers[own + 1] = s->quota_project;
        request.headers = headers;
        st = http_call(s->http, &request, &status, &text, err);
    }
    json_decref(*reply);
    *reply = json_loadb(tu_buffer_text(&text), text.size, JSON_ALLOW_NUL, NULL);
    if (st == TU_OK && status / 100 != 2)
        st = api_refusal(
            s, json_array_get(json_object_get(json_object_get(*reply, "error"), "errors"), 0),
            status, err);
    else if (st == TU_OK && text.size && !json_is_object(*reply))
        st = tu_error_set(err, TU_E_RETRY, "the answer of %s is not BigQuery's",
                          s->config->server.url);
    tu_buffer_free(&text);
    return st;
}

static bool tries_again(const sink *s, tu_status *st, unsigned failures, tu_error *err)
{
    if (*st == TU_OK || !api_fault_passes(s, err) || failures + 1 == TRIES)
        return false;
    tu_log(s->w.host, TU_LOG_DEBUG, "%s; retrying", err->message);
    return (*st = api_back_off(s, failures, err)) == TU_OK;
}

tu_status api_call(sink *s, const char *method, json_t *body, json_t **reply, tu_error *err,
                   const char *path, ...)
{
    tu_buffer url = {0};
    char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    http_body sent = http_body_of(text ? text : "");
    json_t *answer = NULL;
    tu_buffer_printf(&url, "/bigquery/v2/projects/%s/", s->project);
    ADD_FORMATTED(&url, path);
    http_request request = {tu_buffer_text(&url), text ? "application/json" : NULL,
                            text ? &sent : NULL, method};
    const char *const condition[] = {s->condition, NULL};
    request.headers = s->condition ? condition : NULL;
    tu_status st;
    unsigned failures = 0;
    do
        st = send_once(s, request, &answer, err);
    while (tries_again(s, &st, failures++, err));
    if (reply)
        *reply = answer;
    else
        json_decref(answer);
    json_decref(body);
    free(text);
    tu_buffer_free(&url);
    return st;
}

tu_status api_list(sink *s, const char *path, const char *member, item_taker *out, tu_error *err)
{
    tu_buffer query = {0};
    tu_status st;
    do {
        json_t *page;
        st = api_call(s, NULL, NULL, &page, err, "%s%s", path, tu_buffer_text(&query));
        const json_t *items = json_object_get(page, member);
        for (size_t i = 0; i < json_array_size(items); i++)
            out->take(out, json_array_get(items, i));
        query.size = 0;
        /* A list of rows has its own name for it. */
        const char *next = text_at(page, strcmp(member, "rows") ? "nextPageToken" : "pageToken");
        if (*next)
            http_add_parameter(&query, "pageToken", next);
        json_decref(page);
    } while (query.size);
    tu_buffer_free(&query);
    return st;
}

/* Only the query of the session's address is taken, so the token goes to no other host. */
static tu_status upload_once(sink *s, const char *resource, const http_body *rows, json_t **reply,
                             tu_error *err)
{
    static const char form[] = "/upload/bigquery/v2/projects/%s/jobs%s";
    http_body first = http_body_of(resource);
    char *path = tu_format(form, s->project, "?uploadType=resumable");
    tu_status st = send_once(
        s,
        (http_request){path, "application/json", &first,
                       .headers = (const char *const[]){"X-Upload-Content-Type: " ROWS_TYPE, NULL}},
        reply, err);
    free(path);
    TU_TRY(st);
    const char *session = http_header(s->http, "Location");
    if (!session || !strchr(session, '?'))
        return tu_error_set(err, TU_E_RETRY, "BigQuery returned no upload URL");
    path = tu_format(form, s->project, strchr(session, '?'));
    st = send_once(s, (http_request){path, ROWS_TYPE, rows, "PUT"}, reply, err);
    free(path);
    return st;
}

tu_status api_upload(sink *s, const json_t *resource, const http_body *rows, json_t **reply,
                     tu_error *err)
{
    char *text = json_dumps(resource, JSON_COMPACT);
    tu_status st;
    unsigned failures = 0;
    *reply = NULL;
    do
        st = upload_once(s, text, rows, reply, err);
    while (tries_again(s, &st, failures++, err));
    free(text);
    return st;
}
