/* Statements, through the frontend's HTTP interface. */
#include "sink/doris/sink.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { BUSY_PAUSE_MS = 50, BUSY_STEPS = 10, BUSY_PATIENCE_MS = 30000 };
enum { LAG_PAUSE_MS = 200, LAG_TRIES = 5 };

/* The frontend has two threads for the statements of all its clients, and no queue. So the handles
 * of this process take turns. */
static pthread_mutex_t frontend_lock = PTHREAD_MUTEX_INITIALIZER;

static tu_status lock_frontend(const tu_host *host, bool changes, tu_error *err)
{
    for (;;) {
        /* This may send a statement of its own. */
        if (changes)
            TU_TRY(host->confirm(host, err));
        if (pthread_mutex_timedlock(&frontend_lock, &(struct timespec){time(NULL) + 1}) == 0)
            return TU_OK;
        TU_TRY(tu_sleep(host, 1, err));
    }
}

static tu_status take_answer(sink *s, const json_t *reply, long status, cells *out, tu_error *err)
{
    const json_t *code = json_object_get(reply, "code"), *data = json_object_get(reply, "data");
    const json_t *rows = json_object_get(data, "data");
    if (!json_is_integer(code))
        return refusal(s, NULL, status, err);
    if (status != 200 || json_integer_value(code) != 0)
        return refusal(
            s, json_string_value(json_is_string(data) ? data : json_object_get(reply, "msg")),
            json_integer_value(code) == 401 ? 401 : status, err);
    for (size_t i = 0; i < json_array_size(rows); i++)
        TU_TRY(cells_take_json(out, json_array_get(rows, i), err));
    return TU_OK;
}

static tu_status send_once(sink *s, const http_body *body, bool changes, cells *out, tu_error *err)
{
    tu_buffer text = {0};
    long status = 0;
    tu_status st = lock_frontend(s->w.host, changes, err);
    s->cause = CAUSE_NONE;
    TU_TRY(st);
    st = http_call(s->frontend, &(http_request){s->query_path, "application/json", body}, &status,
                   &text, err);
    pthread_mutex_unlock(&frontend_lock);
    json_t *reply = json_loadb(tu_buffer_text(&text), text.size, JSON_ALLOW_NUL, NULL);
    tu_buffer_free(&text);
    if (st == TU_OK)
        st = take_answer(s, reply, status, out, err);
    json_decref(reply);
    return st;
}

static tu_status submit(sink *s, const char *sql, bool changes, cells *out, tu_error *err)
{
    tu_buffer request = {0};
    tu_buffer_printf(&request, "{\"limit\":%zu,\"stmt\":", doris.most_rows);
    tu_buffer_add_json(&request, sql, strlen(sql));
    tu_buffer_add_char(&request, '}');
    http_body body = http_body_of(tu_buffer_text(&request));
    int64_t end = tu_clock_ms() + BUSY_PATIENCE_MS;
    tu_status st = send_once(s, &body, changes, out, err);
    for (int64_t step = 1; st == TU_E_RETRY && s->cause == CAUSE_BUSY && tu_clock_ms() < end;
         step++) {
        st = tu_sleep(s->w.host, BUSY_PAUSE_MS * TU_MIN(step, BUSY_STEPS), err);
        if (st == TU_OK)
            st = send_once(s, &body, changes, out, err);
    }
    tu_buffer_free(&request);
    return st;
}

tu_status sink_select(warehouse *w, const char *sql, cells *out, tu_error *err)
{
    return submit((sink *)w, sql, false, out, err);
}

tu_status sink_run(warehouse *w, const char *sql, tu_error *err)
{
    return submit((sink *)w, sql, true, NULL, err);
}

tu_status database_find(sink *s, bool *exists, tu_error *err)
{
    char *sql = tu_format("SHOW TABLES FROM %s", s->w.space);
    tu_status st = sink_select(&s->w, sql, NULL, err);
    free(sql);
    *exists = st == TU_OK;
    return s->cause == CAUSE_MISSING ? TU_OK : st;
}

/* A load is committed at the master, so any other frontend learns of it only later. */
tu_status frontend_sync(sink *s, tu_error *err)
{
    tu_status st = sink_select(&s->w, "SYNC", NULL, err);
    return st == TU_E_TABLE ? err->status = TU_E_RETRY : st;
}

/* A balancer may send SYNC to one frontend, and the next statement to another. */
bool frontend_may_lag(sink *s, int *tries)
{
    if (++*tries == LAG_TRIES)
        return false;
    /* The next statement notices if the host has cancelled the call. */
    tu_sleep(s->w.host, LAG_PAUSE_MS, &(tu_error){0});
    return true;
}

tu_status layout_await(sink *s, const tu_target *target, const layout **found, tu_error *err)
{
    tu_status st;
    int tries = 0;
    do
        st = layout_of(&s->w, target, found, err);
    while (st == TU_E_TABLE && frontend_may_lag(s, &tries));
    return st;
}
