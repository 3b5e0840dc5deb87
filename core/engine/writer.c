/* The thread that commits epochs, one after the other. */
#include "engine/checkpoints.h"
#include "engine/moves.h"
#include "engine/preserve.h"
#include "engine/session.h"
#include "engine/shape.h"
#include "runtime/faults.h"
#include "util/text.h"

#include <stdlib.h>

/* What one lane leaves behind if its epoch is committed. */
typedef struct outcome {
    bool written;
    bool rechecked; /* its target was looked at again, after the sink had refused its rows */
    numbering numbering;
    uint64_t unfit;
} outcome;

typedef struct writing {
    worker *worker;
    epoch *epoch;
    size_t truncated; /* how many of its events have been looked at for truncations */
    bool evolved;     /* the others are written down */
    bool numbered;    /* its rows have their real versions */
    outcome *outcomes;
} writing;

enum {
    RECHECK_MS = 1000,    /* while there is nothing to write, one target is held against the sink */
    GATHER_STATE_MS = 500 /* while tables are copied, the state alone is saved no more often */
};

tu_record stream_record(pipeline *p, const stream *s, const char *position, int64_t time)
{
    json_t *json = json_object(), *changes = json_object();
    pipeline_lock(p);
    for (size_t i = 0; i < p->output_count; i++) {
        const output *o = p->outputs[i];
        if (o->table && o->changes_pending && stream_find(p, o->table->stream) == s)
            json_set_int(changes, o->name, o->changes_pending);
    }
    pipeline_unlock(p);
    json_set_text(json, "position", position);
    json_set_int(json, "time", (uint64_t)time);
    json_object_set_new(json, "changes", changes);
    tu_record record = {tu_format("stream/%s", s->name), json_dumps(json, JSON_COMPACT), 0};
    json_decref(json);
    return record;
}

static table_phase phase_of(pipeline *p, const table *t)
{
    pipeline_lock(p);
    table_phase phase = t->phase;
    pipeline_unlock(p);
    return phase;
}

static output *output_at(pipeline *p, const table *t, size_t index)
{
    pipeline_lock(p);
    output *o = index < t->output_count ? t->outputs[index] : NULL;
    pipeline_unlock(p);
    return o;
}

static tu_status truncate_table(worker *w, const event *e, bool keeps, tu_error *err)
{
    pipeline *p = w->pipeline;
    table *t = e->table;
    uint64_t floor;
    output *o;
    TU_TRY(verdict_on_kind(p->config, DDL_TRUNCATE, "it was truncated", err));
    if (keeps && phase_of(p, t) != TABLE_COPYING) {
        log_message(TU_LOG_INFO, "table %s was truncated; its target keeps the rows", t->name);
        pipeline_lock(p);
        t->keeps_rows = true;
        table_save(p, t);
        pipeline_unlock(p);
        return TU_OK;
    }
    if (phase_of(p, t) == TABLE_COPYING)
        return tu_error_set(err, TU_E_RECOPY, "it was truncated during its snapshot");
    if (p->shared)
        return shared_truncate(w->sink, t->schema, e->floor, err);
    for (size_t i = 0; table_flows(p, t) && (o = output_at(p, t, i)); i++) {
        /* The stream has named it, for rows that come after this. */
        if (!o->saved && !p->source_ops->tables)
            continue;
        TU_TRY(output_open(w->sink, o, err));
        TU_TRY(versions_take(w->sink, 1, &floor, err));
        crash_point("before_truncate");
        TU_TRY(
            output_apply(w->sink, o, (tu_change){.kind = TU_CHANGE_TRUNCATE, .floor = floor}, err));
        crash_point("after_truncate");
    }
    return TU_OK;
}

static tu_status take_truncation(worker *w, const event *e, tu_error *err)
{
    pipeline *p = w->pipeline;
    bool keeps =
        p->config->policies[DDL_TRUNCATE] == POLICY_KEEP || (p->traits.flags & TU_SINK_APPENDS);
    if (!table_flows(p, e->table))
        return TU_OK;
    tu_status st = truncate_table(w, e, keeps, err);
    TU_TRY(table_absorb(p, e->table, st, err));
    journal_add_outcome(p, e->table, "it was truncated", keeps, st == TU_OK ? NULL : err->message);
    return TU_OK;
}

/* The new shapes, what is due to the sink and the position after the change are saved as one, so
 * a change is never met twice, nor a row read in the wrong shape. */
static tu_status evolve(writing *job, tu_error *err)
{
    pipeline *p = job->worker->pipeline;
    const epoch *e = job->epoch;
    tu_status st = TU_OK;
    crash_point("before_change");
    pipeline_hold(p);
    for (size_t i = 0; i < e->event_count; i++) {
        const event *change = &e->events[i];
        /* A transform has failed. The position goes on all the same, so its table cannot. */
        if (change->kind != TU_CHANGE_TRUNCATE && table_evolve(job->worker, change, err) != TU_OK)
            st = table_absorb(p, change->table, TU_E_TABLE, err);
    }
    tu_record record =
        stream_record(p, e->altering, e->positions[e->altering - p->streams], e->complete_before);
    state_put(&p->state, record.key, record.value);
    pipeline_release(p);
    free((char *)record.key);
    free((char *)record.value);
    job->evolved = true;
    return st;
}

static tu_status open_lane(worker *w, const lane *l, tu_error *err)
{
    output *o = l->output;
    /* A table that may exist is made sure of in the shape that is saved, and only then altered. */
    if (o->saved)
        TU_TRY(output_open(w->sink, o, err));
    if (l->batches.count)
        TU_TRY(drift_admit(w->pipeline, o, &l->batches, err));
    if (o->wanted)
        TU_TRY(outputs_settle(w->sink, err));
    if (preserve_is_due(w->pipeline, o->table))
        TU_TRY(preserve_settle(w->sink, o->table, err));
    return table_flows(w->pipeline, o->table) ? output_open(w->sink, o, err) : TU_OK;
}

/* A sink that cannot be inspected may be a log, in which an epoch that is given up half way
 * would show twice. So what its rows need is found out before any is written. */
static tu_status prepare_lane(worker *w, const lane *l, tu_error *err)
{
    pipeline *p = w->pipeline;
    output *o = l->output;
    TU_TRY(open_lane(w, l, err));
    if (p->sink_ops->inspect || !table_flows(p, o->table) || (o->given->flags & TU_SCHEMA_DRIFTS))
        return TU_OK;
    tu_status st = preserve_foresee(p, o, &l->batches, err);
    return st == TU_E_UNABLE ? open_lane(w, l, err) : st;
}

/* All that must be done, and saved, before the rows are written. */
static tu_status prepare(writing *job, tu_error *err)
{
    worker *w = job->worker;
    pipeline *p = w->pipeline;
    epoch *e = job->epoch;
    for (; job->truncated < e->event_count; job->truncated++) {
        const event *change = &e->events[job->truncated];
        if (change->kind == TU_CHANGE_TRUNCATE)
            TU_TRY(take_truncation(w, change, err));
    }
    if (e->altering && !job->evolved)
        TU_TRY(evolve(job, err));
    if (e->altering)
        TU_TRY(outputs_settle(w->sink, err));
    for (size_t i = 0; i < e->lane_count; i++) {
        output *o = e->lanes[i].output;
        if (table_flows(p, o->table))
            TU_TRY(table_absorb(p, o->table, prepare_lane(w, &e->lanes[i], err), err));
    }
    if (!job->numbered && !p->shared) {
        uint64_t base;
        TU_TRY(versions_take(w->sink, e->versions, &base, err));
        for (size_t i = 0; i < e->lane_count; i++)
            for (size_t b = 0; b < e->lanes[i].batches.count; b++) {
                tu_batch *batch = e->lanes[i].batches.items[b];
                for (size_t row = 0; row < batch->rows; row++)
                    batch->versions[row] += base;
            }
        job->numbered = true;
    }
    return e->lane_count ? sink_save_state(w->sink, err) : TU_OK;
}

static tu_status deliver_lane(writing *job, const lane *l, outcome *result, tu_error *err)
{
    batch_list rows = {0};
    tu_batch *deletes;
    output *o = l->output;
    pipeline_lock(job->worker->pipeline);
    o->target.has_all_rows = o->table->copied && !o->table->keeps_rows && !o->is_origin;
    pipeline_unlock(job->worker->pipeline);
    TU_TRY(moves_find_deletes(job->worker, job->epoch, l->output, &deletes, err));
    for (size_t i = 0; i < l->batches.count; i++)
        TU_PUSH(rows.items, rows.count, l->batches.items[i]);
    if (deletes)
        TU_PUSH(rows.items, rows.count, deletes);
    tu_status st = rows.count ? worker_deliver(job->worker, l->output, &rows, &result->numbering,
                                               &result->unfit, err)
                              : TU_OK;
    tu_batch_free(deletes);
    free(rows.items);
    return st;
}

static tu_status write_lanes(writing *job, tu_error *err)
{
    pipeline *p = job->worker->pipeline;
    for (size_t i = 0; i < job->epoch->lane_count; i++) {
        const lane *l = &job->epoch->lanes[i];
        output *o = l->output;
        outcome *result = &job->outcomes[i];
        free(result->numbering.removals.items);
        *result = (outcome){.rechecked = result->rechecked,
                            .numbering = {.next = IDENTITY_FIRST_CHANGE + o->changes}};
        result->numbering.defer = phase_of(p, o->table) == TABLE_COPYING;
        result->written = table_flows(p, o->table);
        if (result->written)
            TU_TRY(deliver_lane(job, l, result, err));
        if (result->numbering.defer)
            TU_TRY(finish_defer(p, o, &result->numbering.removals, err));
        o->changes_pending = result->numbering.next - IDENTITY_FIRST_CHANGE;
    }
    return TU_OK;
}

static tu_status write_and_commit(writing *job, tu_error *err)
{
    worker *w = job->worker;
    pipeline *p = w->pipeline;
    tu_status st = sink_begin(w->sink, err);
    if (st == TU_OK)
        st = write_lanes(job, err);

    tu_record *records = tu_alloc(p->stream_count * sizeof *records);
    size_t count = 0;
    for (size_t i = 0; i < p->stream_count && st == TU_OK; i++)
        if (job->epoch->positions[i])
            records[count++] = stream_record(p, &p->streams[i], job->epoch->positions[i],
                                             job->epoch->complete_after);
    if (st == TU_OK && job->epoch->lane_count)
        crash_point("before_commit");
    st = checkpoints_end_epoch(w->sink, st, records, count, job->epoch->checkpoints, err);
    for (size_t i = 0; i < count; i++) {
        free((char *)records[i].key);
        free((char *)records[i].value);
    }
    free(records);
    return st;
}

/* Takes the table at fault out of the epoch, or has its target altered. False if the fault is none
 * of a table's. */
static bool blame(const writing *job, tu_status st, tu_error *err)
{
    pipeline *p = job->worker->pipeline;
    if (st != TU_E_TABLE && st != TU_E_RECOPY && st != TU_E_UNABLE)
        return false;
    for (size_t i = 0; i < job->epoch->lane_count; i++) {
        output *o = job->epoch->lanes[i].output;
        outcome *result = &job->outcomes[i];
        if (err->subject != &o->target || !result->written)
            continue;
        if (st == TU_E_UNABLE)
            return preserve_is_due(p, o->table) || !table_flows(p, o->table);
        /* Someone may have altered the sink's table. */
        if (st != TU_E_TABLE || result->rechecked || phase_of(p, o->table) != TABLE_STREAMING)
            return table_absorb(p, o->table, st, err) == TU_OK;
        pipeline_lock(p);
        o->open = false;
        pipeline_unlock(p);
        return result->rechecked = true;
    }
    err->status = TU_E_FAILED;
    return false;
}

static void settle_lane(pipeline *p, const lane *l, const outcome *result)
{
    output *o = l->output;
    o->changes = o->changes_pending;
    if (!result->written)
        return;
    pipeline_lock(p);
    for (size_t i = 0; i < l->batches.count; i++)
        o->table->changes += tally_changes(&p->tally, o->table->name, l->batches.items[i]);
    o->table->unfit_values += result->unfit;
    if (result->unfit)
        table_save(p, o->table);
    pipeline_unlock(p);
    if (result->numbering.defer)
        o->deferred_count += result->numbering.removals.count;
}

static tu_status commit_epoch(writing *job, tu_error *err)
{
    pipeline *p = job->worker->pipeline;
    const epoch *e = job->epoch;
    int64_t began = tu_clock_ms();
    tu_status st;
    do {
        TU_TRY(prepare(job, err));
        st = write_and_commit(job, err);
    } while (blame(job, st, err));
    if (st != TU_OK)
        return tu_error_status(err);
    if (e->lane_count)
        crash_point("after_commit");

    for (size_t i = 0; i < e->lane_count; i++)
        settle_lane(p, &e->lanes[i], &job->outcomes[i]);

    /* Only now may the source be told. */
    pipeline_lock(p);
    p->tally.commits += e->lane_count > 0;
    p->tally.commit_ms += e->lane_count ? (uint64_t)(tu_clock_ms() - began) : 0;
    for (size_t i = 0; i < p->stream_count; i++)
        if (e->positions[i])
            text_replace(&p->streams[i].saved, e->positions[i]);
    pipeline_unlock(p);
    return TU_OK;
}

/* A table whose copy has ended, or waits for an ALTER. */
static table *copied_table(pipeline *p)
{
    for (size_t i = 0; i < p->table_count; i++) {
        table *t = p->tables[i];
        if (table_is_copied(t) ||
            (t->phase == TABLE_COPYING && !t->copiers && preserve_is_due(p, t)))
            return t;
    }
    return NULL;
}

static void end_writing(writing *job)
{
    for (size_t i = 0; job->epoch && i < job->epoch->lane_count; i++)
        free(job->outcomes[i].numbering.removals.items);
    free(job->outcomes);
    *job = (writing){.worker = job->worker};
}

/* Does the next piece of work. An epoch that fails stays in `job`, to be tried again. */
static tu_status step(writing *job, int64_t *saved_at, bool *idle, tu_error *err)
{
    worker *w = job->worker;
    pipeline *p = w->pipeline;
    int64_t wait_ms = 0;
    pipeline_lock(p);
    table *copied = job->epoch ? NULL : copied_table(p);
    if (!job->epoch && !copied && (job->epoch = queue_next(p, &wait_ms)))
        job->outcomes = tu_alloc(job->epoch->lane_count * sizeof *job->outcomes);
    *idle = !job->epoch && !copied && !state_is_dirty(&p->state);
    bool gathers = !job->epoch && !copied && !*idle && !p->ending && p->chunks_in_hand &&
                   tu_clock_ms() - *saved_at < GATHER_STATE_MS;
    if ((*idle || gathers) && !p->ending)
        pipeline_wait(p, wait_ms);
    pipeline_unlock(p);
    if (gathers)
        return TU_OK;

    TU_TRY(worker_open_sink(w, &w->sink, err));
    if (copied && preserve_is_due(p, copied))
        return table_absorb(p, copied, preserve_settle(w->sink, copied, err), err);
    if (copied)
        return table_absorb(p, copied, finish_copy(w, copied, err), err);
    TU_TRY(job->epoch ? commit_epoch(job, err) : sink_save_state(w->sink, err));
    *saved_at = *idle ? *saved_at : tu_clock_ms();
    if (!job->epoch)
        return TU_OK;
    end_writing(job);
    pipeline_lock(p);
    queue_remove_first(p);
    pipeline_wake(p);
    pipeline_unlock(p);
    return TU_OK;
}

static void set_stalled(pipeline *p, int64_t since)
{
    pipeline_lock(p);
    p->stalled_since = since;
    p->working_since = since ? p->working_since : tu_clock_ms();
    pipeline_unlock(p);
}

/* Finds a target that was dropped or altered while its table is quiet. */
static tu_status recheck(worker *w, size_t turn, tu_error *err)
{
    pipeline *p = w->pipeline;
    if (!p->source_ops->begin_snapshot)
        return sink_confirm(w->sink, err);
    pipeline_lock(p);
    output *o = p->output_count ? p->outputs[turn % p->output_count] : NULL;
    bool due = o && o->saved && o->table && o->table->phase == TABLE_STREAMING &&
               o->copy_version == o->table->copy_version;
    pipeline_unlock(p);
    return due ? table_absorb(p, o->table, output_recheck(w->sink, o, err), err) : TU_OK;
}

static bool a_stream_is_live(const pipeline *p)
{
    for (size_t i = 0; i < p->stream_count; i++)
        if (p->streams[i].live)
            return true;
    return false;
}

/* The streams now stop, and a source may have something to remember as they do. */
static void take_leave(worker *w, bool saves)
{
    pipeline *p = w->pipeline;
    tu_error err = {0};
    pipeline_lock(p);
    p->stalled_since = p->working_since = 0;
    p->writer_done = true;
    pipeline_wake(p);
    while (a_stream_is_live(p) && !p->abandoned)
        pipeline_wait(p, 50);
    pipeline_unlock(p);
    if (saves && w->sink && sink_save_state(w->sink, &err) != TU_OK)
        log_error(TU_LOG_DEBUG, "could not save the final checkpoint", &err);
}

void *writer_main(void *argument)
{
    pipeline *p = argument;
    worker w = {.pipeline = p, .cancel = &p->abandoned};
    writing job = {.worker = &w};
    retry attempts = {0};
    int64_t recheck_at = tu_clock_ms() + RECHECK_MS, saved_at = 0;
    size_t turn = 0;
    set_stalled(p, 0);
    bool idle = false;
    for (bool ending = false; !(idle && ending) && !p->abandoned;) {
        tu_error err = {0};
        ending = p->ending;
        tu_status st = step(&job, &saved_at, &idle, &err);
        if (st == TU_OK && idle && !ending && tu_clock_ms() >= recheck_at) {
            st = recheck(&w, turn++, &err);
            /* Only an answer shows that a sink which has failed is back. */
            recheck_at = st == TU_OK ? tu_clock_ms() + RECHECK_MS : 0;
        }
        if (st == TU_OK) {
            set_stalled(p, 0);
            retry_reset(p, &attempts);
        } else if (retry_again(p, &attempts, &p->ending, &err)) {
            set_stalled(p, attempts.since);
        } else {
            pipeline_fail(p, &err);
            break;
        }
    }
    end_writing(&job);
    take_leave(&w, idle && !p->abandoned);
    worker_close(&w);
    pipeline_lock(p);
    p->writer_gone = true;
    pipeline_wake(p);
    pipeline_unlock(p);
    return NULL;
}
