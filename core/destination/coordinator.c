/* The thread that decides what happens next in the sink. It alone hands epochs to the writers, runs
 * DDL, ends snapshots and saves checkpoints. */
#include "destination/internal.h"

#include <stdlib.h>

enum {
    TICK_MS = 200,
    CHECKPOINT_MS = 1000, /* the least time between two checkpoints that nothing waits for */
    RECHECK_MS = 1000, /* while there is nothing to write, one target is compared with the sink */
    GATHER_STATE_MS = 500 /* while snapshots are loaded, the state alone is saved no more often */
};

typedef enum task_kind {
    TASK_WAIT,
    TASK_PROBE, /* is the sink up, or has only one table failed? */
    TASK_EXACT_COLUMNS,
    TASK_END_SNAPSHOT,
    TASK_DISPATCH,
    TASK_COMMIT_EPOCH,
    TASK_CHECKPOINT,
    TASK_SPOOL,
    TASK_RECHECK,
    TASK_FINISH
} task_kind;

typedef struct task {
    task_kind kind;
    table *table;
    target *target;
    epoch *epoch;
    lane *lane;
} task;

typedef struct coordinator {
    destination *destination;
    worker worker;
    retry attempts;
    bool is_inside_epoch; /* TASK_COMMIT_EPOCH has failed, and nothing else may come first */
    int64_t recheck_at;
    size_t rechecks;
} coordinator;

static LOCKED task find_table_task(const destination *d)
{
    table *t;
    for (size_t i = 0; (t = catalog_table_at(d->catalog, i)); i++) {
        /* Without writers, the next epoch alters the target of a table that streams. */
        if ((d->writer_count || t->state.phase != TABLE_STREAMING) && exact_columns_are_due(t)) {
            if (!t->writers)
                return (task){TASK_EXACT_COLUMNS, t};
        } else if (table_is_loaded(t)) {
            return (task){TASK_END_SNAPSHOT, t};
        }
    }
    return (task){TASK_WAIT};
}

/* `is_awaited` says that an epoch can go on only after the checkpoint. */
static LOCKED bool checkpoint_is_due(const destination *d, bool is_awaited, int64_t *wait_ms)
{
    int64_t now = tu_clock_ms(), interval = paced(CHECKPOINT_MS);
    bool is_urgent = is_awaited || d->cx->ending || barriers_await_sink(d->capture) ||
                     d->bytes >= epoch_budget(d->cx->config);
    int64_t due_at = INT64_MAX;
    if (checkpoint_can_move(d) || (d->written_since && d->lagging_count))
        due_at = is_urgent && (checkpoint_can_move(d) || !d->writes_in_hand)
                     ? now
                     : d->saved_at + interval;
    else if (d->written_since)
        due_at = TU_MAX(d->written_since, d->saved_at) + interval;
    if (state_is_dirty(d->cx->state))
        due_at = TU_MIN(due_at,
                        d->chunks_in_hand && !d->cx->ending ? d->saved_at + GATHER_STATE_MS : now);
    *wait_ms = TU_MIN(*wait_ms, due_at - now);
    return due_at <= now;
}

/* Finds a target that was dropped or altered while its table is quiet. */
static LOCKED task recheck_task(coordinator *c)
{
    const destination *d = c->destination;
    target *tg = catalog_target_at(d->catalog, c->rechecks++);
    if (!tg)
        tg = catalog_target_at(d->catalog, (c->rechecks = 1) - 1);
    bool is_due =
        tg && tg->table && tg->table->state.phase == TABLE_STREAMING && target_is_started(tg);
    return (task){TASK_RECHECK, .target = is_due ? tg : NULL};
}

static LOCKED task choose_task(coordinator *c, int64_t *wait_ms)
{
    destination *d = c->destination;
    bool is_ending = d->cx->ending;
    if (d->owes_checkpoint && !c->is_inside_epoch)
        return (task){TASK_CHECKPOINT};
    if (d->needs_probe)
        return (task){TASK_PROBE};
    task next = c->is_inside_epoch ? (task){TASK_WAIT} : find_table_task(d);
    if (next.kind != TASK_WAIT)
        return next;
    epoch *e = queue_next(d, wait_ms);
    if (e && (!e->is_one_piece || e == d->first))
        return (task){e->is_one_piece ? TASK_COMMIT_EPOCH : TASK_DISPATCH, .epoch = e};
    if (checkpoint_is_due(d, e, wait_ms))
        return (task){TASK_CHECKPOINT};
    if (is_ending)
        return (task){writers_are_busy(d) ? TASK_WAIT : TASK_FINISH};
    lane *l = spool_choose(d);
    if (l) {
        l->backlog->is_in_hand = true;
        return (task){TASK_SPOOL, .lane = l};
    }
    /* After a failure, only an answer shows that the sink is back. */
    if (c->attempts.since)
        return (task){d->first == d->undispatched ? TASK_RECHECK : TASK_PROBE};
    bool is_idle = d->first == d->undispatched && !state_is_dirty(d->cx->state);
    return is_idle && tu_clock_ms() >= c->recheck_at ? recheck_task(c) : (task){TASK_WAIT};
}

/* Its last rows must be safe first, if they have removals that wait for this. */
static tu_status end_snapshot(coordinator *c, table *t, tu_error *err)
{
    destination *d = c->destination;
    worker *w = &c->worker;
    engine_lock(d->cx);
    d->held = t;
    while (t->writers && !d->cx->abandoned)
        engine_wait(d->cx, TICK_MS);
    bool has_removals = false;
    for (size_t i = 0; i < t->target_count; i++)
        for (const lane *l = backlog_of(d, t->targets[i])->first; l; l = l->next)
            has_removals |= l->phase == LANE_WRITTEN && l->removals.size;
    bool is_due = !t->writers && table_is_loaded(t) && !exact_columns_are_due(t);
    engine_unlock(d->cx);

    tu_status st = TU_OK;
    if (is_due && has_removals)
        st = checkpoint_commit(d, w, sink_begin(w->sink, err), err);
    if (is_due && st == TU_OK)
        st = table_on_error(t, destination_end_snapshot(d, w, t, err), err);
    return st;
}

static tu_status recheck(coordinator *c, target *tg, tu_error *err)
{
    handle *sink = c->worker.sink;
    c->recheck_at = tu_clock_ms() + RECHECK_MS;
    if (c->attempts.since)
        TU_TRY(sink_check_state(sink, err));
    else if (!sink->cx->source_ops->begin_snapshot)
        TU_TRY(sink_confirm(sink, err));
    if (!sink->cx->source_ops->begin_snapshot || !tg)
        return TU_OK;
    return table_on_error(tg->table, target_recheck(sink, tg, err), err);
}

static tu_status run_task(coordinator *c, const task *next, tu_error *err)
{
    destination *d = c->destination;
    worker *w = &c->worker;
    TU_TRY(worker_open_sink(w, &w->sink, err));
    switch (next->kind) {
    case TASK_PROBE:
        return sink_check_state(w->sink, err);
    case TASK_EXACT_COLUMNS:
        return table_on_error(next->table, exact_columns_add(w->sink, next->table, err), err);
    case TASK_END_SNAPSHOT:
        return end_snapshot(c, next->table, err);
    case TASK_DISPATCH:
        return epoch_dispatch(d, w, next->epoch, err);
    case TASK_COMMIT_EPOCH:
        return epoch_commit(d, w, next->epoch, err);
    case TASK_CHECKPOINT:
        TU_TRY(checkpoint_commit(d, w, sink_begin(w->sink, err), err));
        spool_tidy(d);
        return TU_OK;
    case TASK_SPOOL:
        spool_put(d, next->lane);
        return TU_OK;
    default:
        return recheck(c, next->target, err);
    }
}

static LOCKED void note_outcome(coordinator *c, const task *done, tu_status st)
{
    destination *d = c->destination;
    c->is_inside_epoch = st != TU_OK && (c->is_inside_epoch || done->kind == TASK_COMMIT_EPOCH);
    if (done->lane)
        done->lane->backlog->is_in_hand = false;
    d->held = NULL;
    if (st != TU_OK) {
        backlogs_doubt(d);
        d->failing_since = d->failing_since ? d->failing_since : tu_clock_ms();
    } else if (done->kind != TASK_DISPATCH && done->kind != TASK_SPOOL) {
        /* Those two may succeed without a word from the sink. */
        d->needs_probe &= done->kind != TASK_PROBE;
        d->failing_since = 0;
        if (!d->lagging_count)
            retry_reset(d->cx, &c->attempts);
        c->attempts = (retry){0};
    }
    capture_note_failing(d->capture, destination_is_failing(d));
    if (d->first != d->undispatched)
        condition_broadcast(d->has_work);
}

/* False if it has had to give up. */
static bool coordinate(coordinator *c)
{
    destination *d = c->destination;
    context *cx = d->cx;
    while (!cx->abandoned) {
        int64_t wait_ms = TICK_MS;
        tu_error err = {0};
        engine_lock(cx);
        task next = choose_task(c, &wait_ms);
        d->working_since = next.kind == TASK_WAIT ? 0
                           : d->failing_since     ? d->working_since
                                                  : tu_clock_ms();
        if (next.kind == TASK_WAIT)
            engine_wait(cx, wait_ms);
        engine_unlock(cx);
        if (next.kind == TASK_FINISH)
            return true;
        if (next.kind == TASK_WAIT)
            continue;
        tu_status st = run_task(c, &next, &err);
        engine_lock(cx);
        note_outcome(c, &next, st);
        engine_unlock(cx);
        if (st != TU_OK && !retry_again(cx, &c->attempts, &cx->ending, &err)) {
            run_fail(cx, &err);
            break;
        }
    }
    return false;
}

static LOCKED bool a_stream_is_connected(const destination *d)
{
    const stream *s;
    for (size_t i = 0; (s = capture_stream_at(d->capture, i)); i++)
        if (stream_is_connected(s))
            return true;
    return false;
}

static void *coordinator_main(void *argument)
{
    destination *d = argument;
    context *cx = d->cx;
    coordinator c = {
        d, {.cx = cx, .cancel = &cx->abandoned}, .recheck_at = tu_clock_ms() + RECHECK_MS};
    tu_error err = {0};
    bool is_clean = coordinate(&c);
    writers_stop(d);

    /* The streams now stop, and a source may have something to remember as they do. */
    engine_lock(cx);
    d->failing_since = d->working_since = 0;
    d->has_finished = true;
    engine_wake(cx);
    while (a_stream_is_connected(d) && !cx->abandoned)
        engine_wait(cx, TICK_MS);
    engine_unlock(cx);
    if (is_clean && !cx->abandoned && c.worker.sink &&
        sink_save_state(c.worker.sink, &err) != TU_OK)
        log_error(TU_LOG_DEBUG, "could not save the final checkpoint", &err);
    worker_close(&c.worker);
    engine_lock(cx);
    d->has_stopped = true;
    engine_wake(cx);
    engine_unlock(cx);
    return NULL;
}

void destination_start(destination *d)
{
    engine_lock(d->cx);
    d->has_finished = d->has_stopped = d->needs_probe = d->owes_checkpoint = false;
    d->saved_at = d->written_since = 0;
    d->rows_cut_at = tu_clock_ms();
    engine_unlock(d->cx);
    writers_start(d);
    d->coordinator = thread_start("coordinator", coordinator_main, d);
}

void destination_join(destination *d)
{
    thread_join(d->coordinator);
    scratch_clear(d->spool);
    scratch_clear(d->removals);
}
