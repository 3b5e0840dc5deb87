/* A table is compared under one unbroken snapshot. If that snapshot yields to DDL, or DDL changes
 * the table, then the table starts over at a new point in time, after a wait that grows. The tables
 * that were finished keep their results. */
#include "run/yield.h"
#include "verify/verification.h"

#include <stdlib.h>
#include <time.h>

/* Yields are not counted: the DDL that caused one has made progress. */
enum { MOST_FAILED_ROUNDS = 3, LOOK_MS = 50 };

typedef struct subject_list {
    subject **items;
    size_t count;
} subject_list;

bool round_is_interrupted(verification *v, tu_status st)
{
    return st == TU_E_RECOPY || st == TU_E_SNAPSHOT_LOST ||
           (st == TU_E_RETRY && yield_confirm(v->source, NULL));
}

static tu_status run_round(verification *v, tu_error *err)
{
    v->repairs = v->request->repair && !v->request->dry_run && !v->request->counts;
    tu_status st = point_reach(v, err);
    if (st == TU_OK)
        subjects_compare(v);
    if (st == TU_OK && v->request->repair && !v->cancel)
        subjects_repair(v);
    destination_distrust_sink(pipeline_destination(v->pipeline), false);
    if (st == TU_OK && !v->cancel)
        subjects_read_back(v);
    return st;
}

/* Moves the results of a later round into the places of the subjects that were interrupted. */
static void take_results(verification *v, const subject_list *all)
{
    for (size_t i = 0; i < all->count; i++) {
        subject *s = all->items[i];
        const subject *again = s->interrupted ? subject_find(v, s) : NULL;
        s->interrupted = again && again->interrupted;
        if (!again)
            continue;
        json_t *first = s->report;
        s->report = json_deep_copy(again->report);
        s->decided = again->decided;
        json_set_text(s->report, "position", v->position);
        report_list(s->report, "notes", "it started over at a later point in time, because of DDL");
        if (json_object_get(first, "repaired") && !json_object_get(s->report, "repaired")) {
            json_object_set(s->report, "repaired", json_object_get(first, "repaired"));
            if (tu_text_equal(json_get_text(s->report, "status"), "pass"))
                report_status(s, "repaired", NULL);
        }
        json_decref(first);
    }
}

static json_t *interrupted_tables(const subject_list *all)
{
    json_t *names = json_array();
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i]->interrupted)
            json_array_append_new(names, json_text(all->items[i]->table_name));
    return names;
}

/* Lets go of the source and the sink, and waits. */
static void rest(verification *v, int64_t milliseconds, const tu_error *cause)
{
    log_message(TU_LOG_WARNING, "the verification's unfinished tables start over in %d s: %s",
                (int)(milliseconds / 1000), cause->message);
    point_release(v);
    pool_close(v);
    point_leave(v);
    subjects_free(v);
    pool_open(v);
    for (int64_t end = tu_clock_ms() + milliseconds; !v->cancel && tu_clock_ms() < end;)
        thread_sleep(LOOK_MS);
}

/* The run's own notes, and its list of skipped tables, are those of its first round. */
static tu_status run_later_round(verification *v, const json_t *tables, tu_error *err)
{
    json_t *report = v->report;
    v->report = json_object();
    v->tables = tables;
    tu_status st = run_round(v, err);
    v->tables = v->request->tables;
    json_decref(v->report);
    v->report = report;
    return st;
}

static void finish_interrupted(verification *v, int64_t backoff)
{
    subject_list all = {v->subjects, v->count};
    json_t *tables = interrupted_tables(&all);
    char *position = tu_strdup(v->position);
    v->subjects = NULL;
    v->count = 0;
    for (int failed = 0; json_array_size(tables) && !v->cancel;) {
        tu_error cause, err = {0};
        if (!yield_confirm(v->source, &cause)) {
            if (++failed > MOST_FAILED_ROUNDS)
                break;
            tu_error_fill(&cause, TU_E_RETRY, "a table was altered, or the snapshot was lost");
        }
        rest(v, backoff = yield_backoff(backoff), &cause);
        tu_status st = run_later_round(v, tables, &err);
        if (st == TU_OK)
            take_results(v, &all);
        for (size_t i = 0; st != TU_OK && i < all.count; i++)
            if (all.items[i]->interrupted) {
                report_status(all.items[i], "error", &err);
                all.items[i]->interrupted = round_is_interrupted(v, st);
            }
        json_decref(tables);
        tables = interrupted_tables(&all);
    }
    json_decref(tables);
    subjects_free(v);
    v->subjects = all.items;
    v->count = all.count;
    free(v->position);
    v->position = position;
}

tu_status rounds_run(verification *v, tu_error *err)
{
    int64_t backoff = 0;
    tu_error cause;
    tu_status st;
    while ((st = run_round(v, err)) != TU_OK && !v->cancel && yield_confirm(v->source, &cause)) {
        json_object_del(v->report, "notes");
        rest(v, backoff = yield_backoff(backoff), &cause);
    }
    if (st == TU_OK)
        finish_interrupted(v, backoff);
    return st;
}
