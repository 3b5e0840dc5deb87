/* Jobs, and queries that only read. BigQuery runs a job of one id once, so a request whose reply is
 * lost is sent again under the same id, and only a job that has failed gets the next. */
#include "sink/bigquery/sink.h"

#include <inttypes.h>
#include <stdlib.h>

enum { ATTEMPTS = 6, FIRST_POLL_MS = 20, LONGEST_POLL_MS = 2000, WAIT_MS = 10000 };

/* The no-op query that fences a job by taking its id. */
#define FENCE_QUERY "SELECT 'forestalled'"

static json_t *query_request(const sink *s, const char *sql)
{
    json_t *query = json_pack("{so sb}", "query", json_string_nocheck(sql), "useLegacySql", false);
    if (s->config->maximum_bytes_billed)
        json_object_set_new(query, "maximumBytesBilled",
                            json_sprintf("%" PRId64, s->config->maximum_bytes_billed));
    return query;
}

json_t *query_configuration(const sink *s, const char *sql)
{
    return json_pack("{so}", "query", query_request(s, sql));
}

void job_clear(job *j)
{
    json_decref(j->configuration);
    json_decref(j->seen);
    j->configuration = j->seen = NULL;
}

static tu_status job_poll(sink *s, job *j, tu_error *err)
{
    json_decref(j->seen);
    tu_status st = api_call(s, NULL, NULL, &j->seen, err, "jobs/%s_%u?location=%s", j->stem,
                            j->attempt, s->location);
    return st == TU_E_TABLE ? err->status = TU_E_RETRY : st;
}

tu_status job_start(sink *s, job *j, const http_body *rows, tu_error *err)
{
    TU_TRY(dataset_find(s, &(bool){0}, err));
    json_t *resource = json_pack("{s{ss so ss} sO}", "jobReference", "projectId", s->project,
                                 "jobId", json_sprintf("%s_%u", j->stem, j->attempt), "location",
                                 s->location, "configuration", j->configuration);
    json_decref(j->seen);
    tu_status st = rows ? api_upload(s, resource, rows, &j->seen, err)
                        : api_call(s, NULL, json_incref(resource), &j->seen, err, "jobs");
    json_decref(resource);
    return st != TU_OK && api_failed_with(s, "duplicate") ? job_poll(s, j, err) : st;
}

static tu_status job_await(sink *s, job *j, tu_error *err)
{
    for (int64_t pause = FIRST_POLL_MS;
         strcmp(text_at(json_object_get(j->seen, "status"), "state"), "DONE") != 0; pause *= 2) {
        pause = TU_MIN(pause, LONGEST_POLL_MS);
        TU_TRY(tu_sleep(s->w.host, pause, err));
        TU_TRY(job_poll(s, j, err));
    }
    return TU_OK;
}

static const json_t *job_error(const job *j)
{
    return json_object_get(json_object_get(j->seen, "status"), "errorResult");
}

static bool is_fenced(const job *j)
{
    const json_t *query = json_object_get(json_object_get(j->seen, "configuration"), "query");
    return strcmp(text_at(query, "query"), FENCE_QUERY) == 0;
}

static void count_bytes(const sink *s, const json_t *statistics)
{
    s->w.host->count(s->w.host, "bytes_billed",
                     strtoll(text_at(statistics, "totalBytesBilled"), NULL, 10));
}

tu_status job_finish(sink *s, job *j, tu_error *err)
{
    for (;;) {
        TU_TRY(job_await(s, j, err));
        if (is_fenced(j))
            return tu_error_set(err, TU_E_RETRY, "another process has cancelled the job %s",
                                j->stem);
        count_bytes(s, json_object_get(json_object_get(j->seen, "statistics"), "query"));
        if (!job_error(j))
            return TU_OK;
        tu_status st = api_refusal(s, job_error(j), 400, err);
        if (!api_fault_passes(s, err) || j->attempt + 1 == ATTEMPTS ||
            (json_object_get(j->configuration, "load") && !j->rows))
            return st;
        TU_TRY(api_back_off(s, j->attempt++, err));
        TU_TRY(job_start(s, j, j->rows, err));
    }
}

tu_status job_fence(sink *s, const char *stem, tu_error *err)
{
    job j = {stem, 0, query_configuration(s, FENCE_QUERY)};
    tu_status st = TU_OK;
    for (bool failed = true; failed && st == TU_OK; j.attempt++) {
        if ((st = job_start(s, &j, NULL, err)) == TU_OK)
            st = job_await(s, &j, err);
        failed = job_error(&j) && !is_fenced(&j);
    }
    job_clear(&j);
    return st;
}

static tu_status next_page(sink *s, const json_t *reference, json_t **page, tu_error *err)
{
    tu_buffer query = {0};
    http_add_parameter(&query, "location",
                       *text_at(reference, "location") ? text_at(reference, "location")
                                                       : s->location);
    if (*text_at(*page, "pageToken"))
        http_add_parameter(&query, "pageToken", text_at(*page, "pageToken"));
    json_decref(*page);
    tu_status st = api_call(s, NULL, NULL, page, err, "queries/%s?%s&timeoutMs=%" PRId64,
                            text_at(reference, "jobId"), tu_buffer_text(&query),
                            TU_MIN(WAIT_MS, s->config->server.timeout / 2));
    tu_buffer_free(&query);
    return st;
}

static tu_status take_pages(sink *s, json_t **page, cells *out, tu_error *err)
{
    json_t *reference = json_incref(json_object_get(*page, "jobReference"));
    tu_status st = TU_OK;
    uint64_t count = 0;
    bool was_slow = !json_is_true(json_object_get(*page, "jobComplete"));
    count_bytes(s, *page);
    while (st == TU_OK) {
        const json_t *rows = json_object_get(*page, "rows");
        for (size_t i = 0; i < json_array_size(rows) && st == TU_OK; i++, count++)
            st = cells_take_json(out, json_object_get(json_array_get(rows, i), "f"), err);
        if (st != TU_OK ||
            (json_is_true(json_object_get(*page, "jobComplete")) && !*text_at(*page, "pageToken")))
            break;
        st = next_page(s, reference, page, err);
    }
    /* The answer to DML has no rows, whatever it counts. */
    if (st == TU_OK && !json_object_get(*page, "numDmlAffectedRows") &&
        count != strtoull(text_at(*page, "totalRows"), NULL, 10))
        st = tu_error_set(err, TU_E_RETRY, "BigQuery's response was truncated");
    json_decref(*page);
    *page = NULL;
    /* Only the job tells what it has cost. */
    if (st == TU_OK && was_slow &&
        (st = api_call(s, NULL, NULL, page, err, "jobs/%s?location=%s", text_at(reference, "jobId"),
                       s->location)) == TU_OK)
        count_bytes(s, json_object_get(json_object_get(*page, "statistics"), "query"));
    json_decref(reference);
    return st;
}

tu_status sink_select(warehouse *w, const char *sql, cells *out, tu_error *err)
{
    sink *s = (sink *)w;
    json_t *page = NULL;
    TU_TRY(dataset_find(s, &(bool){0}, err));
    json_t *request = query_request(s, sql);
    json_object_update_new(request,
                           json_pack("{ss sI ss}", "location", s->location, "timeoutMs",
                                     (json_int_t)TU_MIN(WAIT_MS, s->config->server.timeout / 2),
                                     "kind", "bigquery#queryRequest"));
    /* BigQuery refuses any query whose default dataset does not exist yet. */
    if (s->runs_users_query)
        json_object_set_new(
            request, "defaultDataset",
            json_pack("{ss ss}", "projectId", s->project, "datasetId", s->config->dataset));
    tu_status st = api_call(s, NULL, request, &page, err, "queries");
    if (st == TU_OK)
        st = take_pages(s, &page, out, err);
    json_decref(page);
    return st;
}

tu_status sink_query(void *handle, const char *sql, bool pretty, tu_buffer *out, tu_error *err)
{
    sink *s = handle;
    s->runs_users_query = true;
    tu_status st = warehouse_query(handle, sql, pretty, out, err);
    s->runs_users_query = false;
    return st;
}
