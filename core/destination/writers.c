/* The threads that write tables side by side, each at its own pace. They commit rows without the
 * state, which is right only for a sink in which the highest version of a key wins. */
#include "destination/internal.h"

#include <stdlib.h>

enum {
    IDLE_MS = 1000,
    /* A writer takes another's table only when that one has been at one write for so long. */
    TAKE_OVER_MS = 500
};

/* Some queued lanes of one target. */
typedef struct job {
    backlog *backlog;
    lane_run lanes;
    uint64_t doubts; /* the destination's, when the job was taken */
    bool flows;
} job;

bool destination_has_writers(const destination *d)
{
    const context *cx = d->cx;
    uint32_t traits = cx->traits.flags;
    return (traits & TU_SINK_VERSIONED) && (traits & TU_SINK_PARALLEL) &&
           !(traits & TU_SINK_ATOMIC) && !sink_logs_changes(traits) && cx->source_ops->tables &&
           !cx->is_shared;
}

/* When the backlog has work for some writer: 0 for now, and INT64_MAX if that is not known. */
static LOCKED int64_t ready_at(const destination *d, const backlog *b)
{
    const table *t = b->target->table;
    if (!b->queued || !b->queued->epoch->is_dispatched || b->is_in_hand || d->writers_are_closing)
        return INT64_MAX;
    if (!table_flows(t))
        return 0;
    /* While a swap's outcome is unknown, the shadow's name may belong to the replaced table. */
    if (d->needs_probe || d->failing_since || t == d->held || t->state.phase == TABLE_SWAPPING ||
        t->refusal || exact_columns_are_due(t) || (b->attempts.since && d->cx->ending))
        return INT64_MAX;
    return b->attempts.due_at;
}

bool writers_are_busy(const destination *d)
{
    for (size_t i = 0; i < d->active_count && !d->writes_in_hand; i++)
        if (ready_at(d, d->active[i]) <= tu_clock_ms())
            return true;
    return d->writes_in_hand;
}

/* NULL if there is none; `*wait_ms` is then lowered to when there may be. */
static LOCKED backlog *find_work(writer *self, int64_t *wait_ms)
{
    const destination *d = self->destination;
    int64_t now = tu_clock_ms();
    for (size_t i = 0; i < d->active_count; i++) {
        backlog *b = d->active[self->turn++ % d->active_count];
        int64_t at = ready_at(d, b);
        if (b->writer != self && at != INT64_MAX)
            at = TU_MAX(at,
                        (b->writer->working_since ? b->writer->working_since : now) + TAKE_OVER_MS);
        if (at <= now)
            return b;
        *wait_ms = TU_MIN(*wait_ms, at - now);
    }
    return NULL;
}

static LOCKED job take_job(writer *self, backlog *b)
{
    destination *d = self->destination;
    job j = {b, {b->queued, 0, b->counts.numbered}, d->doubts, table_flows(b->target->table)};
    size_t bytes = 0;
    for (const lane *l = j.lanes.first; l && l->epoch->is_dispatched;
         l = l->next, j.lanes.count++) {
        bytes += l->bytes;
        if (j.lanes.count && bytes > epoch_budget(d->cx->config))
            break;
    }
    b->is_in_hand = true;
    b->target->table->writers++;
    d->writes_in_hand++;
    self->working_since = tu_clock_ms();
    return j;
}

/* `*is_refused` tells the sink's refusal of the rows from a failure to open their target. */
static tu_status run_job(destination *d, worker *w, const job *j, bool *is_refused, tu_error *err)
{
    if (!j->flows)
        return lanes_write(d, w, j->lanes, err);
    TU_TRY(worker_open_sink(w, &w->sink, err));
    TU_TRY(target_open(w->sink, j->backlog->target, err));
    /* A replay must know a target that has just been created for the pipeline's own. */
    TU_TRY(sink_save_state(w->sink, err));
    tu_status st = sink_begin(w->sink, err);
    if (st == TU_OK)
        st = lanes_write(d, w, j->lanes, err);
    if (st == TU_OK)
        crash_point("before_commit");
    st = sink_end_rows(w->sink, st, err);
    *is_refused = is_table_fault(st) || st == E_ALTER_FIRST;
    return st;
}

/* False if the session must end, for the reason in `err`. */
static LOCKED bool end_job(writer *self, const job *j, tu_status st, bool is_refused, tu_error *err)
{
    destination *d = self->destination;
    backlog *b = j->backlog;
    tally *counts = &d->cx->tally;
    counts->commits += st == TU_OK && j->flows;
    counts->commit_ms += st == TU_OK ? (uint64_t)(tu_clock_ms() - self->working_since) : 0;
    b->is_in_hand = false;
    b->target->table->writers--;
    d->writes_in_hand--;
    self->working_since = 0;
    /* Each waiting thread looks at all tables, so it is woken only if it may have something to do.
     */
    const table *t = b->target->table;
    if (st != TU_OK || !d->writes_in_hand || d->lagging_count ||
        t->state.phase != TABLE_STREAMING || t->refusal || exact_columns_are_due(t))
        engine_wake(d->cx);
    /* Another writer may have left this one's tables alone, or be waiting for this table. */
    if (b->writer != self)
        condition_broadcast(d->has_work);
    if (st == TU_OK) {
        for (size_t i = 0; i < j->lanes.count && j->doubts == d->doubts; i++)
            backlog_note_written(d, b);
        b->was_rechecked = false;
        backlog_note_success(d, b);
        return true;
    }
    if (is_refused)
        return backlog_blame(b, st, err);
    if (is_table_fault(st))
        return table_on_fault(b->target->table, st, err) == TU_OK;
    return st == TU_E_RETRY && backlog_note_failure(d, b, err);
}

static void *writer_main(void *argument)
{
    writer *self = argument;
    destination *d = self->destination;
    worker w = {.cx = d->cx, .cancel = &d->cx->abandoned};
    engine_lock(d->cx);
    while (!d->writers_are_closing) {
        int64_t wait_ms = IDLE_MS;
        backlog *b = find_work(self, &wait_ms);
        if (!b) {
            condition_wait(d->has_work, d->cx->lock, wait_ms);
            continue;
        }
        job j = take_job(self, b);
        tu_error err = {0};
        bool is_refused = false;
        engine_unlock(d->cx);
        tu_status st = run_job(d, &w, &j, &is_refused, &err);
        engine_lock(d->cx);
        if (!end_job(self, &j, st, is_refused, &err)) {
            d->writers_are_closing = true;
            run_note_failure(d->cx, &err);
        }
    }
    engine_unlock(d->cx);
    worker_close(&w);
    return NULL;
}

void writers_start(destination *d)
{
    size_t count = destination_has_writers(d) ? (size_t)d->cx->config->parallelism : 0;
    engine_lock(d->cx);
    d->writers = tu_alloc(count * sizeof *d->writers);
    d->writer_count = count;
    d->writers_are_closing = false;
    engine_unlock(d->cx);
    for (size_t i = 0; i < count; i++) {
        d->writers[i].destination = d;
        d->writers[i].runner = thread_start("writer", writer_main, &d->writers[i]);
    }
}

void writers_stop(destination *d)
{
    engine_lock(d->cx);
    d->writers_are_closing = true;
    condition_broadcast(d->has_work);
    engine_unlock(d->cx);
    for (size_t i = 0; i < d->writer_count; i++)
        thread_join(d->writers[i].runner);
}
