/* The supervisor: starts a session's threads, watches the source, answers flushes, and decides when
 * the session is over. */
#include "pipeline/internal.h"
#include "run/journal.h"
#include "run/yield.h"
#include "snapshot/snapshot.h"

#include <malloc.h>
#include <stdlib.h>

enum {
    TICK_MS = 50,
    POLL_MS = 5000,         /* how often the source's catalog is read */
    SAMPLE_MS = 1000,       /* how often the source is asked for its head, to know the lag */
    LAST_COMMIT_MS = 10000, /* how long the destination may take to finish */
    REPLAN_MS = 500,        /* the least time between two plans */
    /* The catalog is not polled while a snapshot is waited for, so the wait starts short, and
       grows. */
    FIRST_PATIENCE_MS = 15000,
    /* What one poll finds may hide more: a name that it frees, or a change that it raced with. */
    FLUSH_POLLS = 3
};

typedef struct session {
    pipeline *pipeline;
    snapshot *snapshot;
    barrier *flush_barrier;
    barrier *next_snapshot; /* keeps the streams from passing the next plan's snapshot */
    int64_t poll_at, sample_at, replan_at;
    uint64_t flush;  /* the request that is being served, or 0 */
    int flush_polls; /* how many more it may take */
} session;

static tu_status poll_catalog(session *s, tu_error *err)
{
    pipeline *p = s->pipeline;
    int64_t began = tu_clock_ms();
    if (p->cx->config->start != START_SNAPSHOT_ONLY) {
        TU_TRY(catalog_poll(p->catalog, p->source, POLL_RUNNING, NULL, err));
        engine_lock(p->cx);
        bool prepares = setup_is_due(p->catalog);
        engine_unlock(p->cx);
        /* A table that has lost its key must not go on refusing the application's writes, whatever
         * it waits for. */
        if (prepares)
            TU_TRY(setup_prepare(p->catalog, p->source, err));
        /* Each session's threads leave free memory in glibc's arenas, which it would keep for ever.
         */
        malloc_trim(0);
    }
    /* A large catalog is asked less often. */
    s->poll_at = tu_clock_ms() + TU_MAX(paced(POLL_MS), 50 * (tu_clock_ms() - began));
    return TU_OK;
}

static tu_status begin_flush(session *s, uint64_t request, tu_error *err)
{
    pipeline *p = s->pipeline;
    json_t *heads = json_array();
    int64_t asked_at = tu_wall_micros();
    tu_status st = TU_OK;
    stream *at;
    engine_lock(p->cx);
    bool needs_heads = capture_is_reading(p->capture) && request != p->flush_polled;
    engine_unlock(p->cx);
    for (size_t i = 0; needs_heads && st == TU_OK && (at = stream_at(p, i)); i++) {
        char *head = NULL;
        st = p->cx->source_ops->locate(p->source->self, stream_name(at), TU_PLACE_HEAD, &head, err);
        json_array_append_new(heads, head ? json_string_nocheck(head) : json_null());
        free(head);
    }
    engine_lock(p->cx);
    if (st == TU_OK) {
        barrier_place(s->flush_barrier);
        s->flush = request;
        s->flush_polls = FLUSH_POLLS;
    }
    for (size_t i = 0; st == TU_OK && i < json_array_size(heads); i++) {
        const char *head = json_string_value(json_array_get(heads, i));
        barrier_raise(s->flush_barrier, capture_stream_at(p->capture, i), head);
        lag_add_head(capture_stream_at(p->capture, i), head, asked_at);
    }
    engine_unlock(p->cx);
    json_decref(heads);
    return st;
}

static LOCKED bool is_flushed(const session *s)
{
    const pipeline *p = s->pipeline;
    const table *t;
    if (!barrier_is_reached(s->flush_barrier))
        return false;
    for (size_t i = 0; (t = catalog_table_at(p->catalog, i)); i++)
        if (phase_awaits_snapshot(t->state.phase))
            return false;
    return !p->resyncs && !p->reloaded && !catalog_has_drift(p->catalog) &&
           !state_is_dirty(p->cx->state);
}

/* Once the streams have arrived, a catalog poll looks for what they have not told. */
static tu_status poll_for_flush(session *s, tu_error *err)
{
    pipeline *p = s->pipeline;
    const table *t;
    /* A source of records may be silent, and then no commit shows that the sink was restored. */
    if (!p->cx->source_ops->begin_snapshot)
        TU_TRY(sink_check_state(p->sink, err));
    TU_TRY(poll_catalog(s, err));
    engine_lock(p->cx);
    bool is_clean = is_flushed(s),
         has_polled = p->cx->source_ops->tables && capture_is_reading(p->capture);
    for (size_t i = 0; has_polled && (t = catalog_table_at(p->catalog, i)); i++)
        is_clean &= t->is_quiet_since_poll || t->state.phase == TABLE_REMOVED;
    s->flush_polls = is_clean ? 0 : s->flush_polls - 1;
    engine_unlock(p->cx);
    return TU_OK;
}

static tu_status serve_flush(session *s, tu_error *err)
{
    pipeline *p = s->pipeline;
    engine_lock(p->cx);
    bool polls = s->flush_polls && is_flushed(s);
    engine_unlock(p->cx);
    if (polls)
        TU_TRY(poll_for_flush(s, err));

    engine_lock(p->cx);
    flush_requests *flushes = capture_flushes(p->capture);
    if (!s->flush_polls && is_flushed(s)) {
        flushes->done = s->flush;
        s->flush = 0;
        barrier_lift(s->flush_barrier);
    }
    uint64_t request = !s->flush && flushes->asked > flushes->done ? flushes->asked : 0;
    engine_unlock(p->cx);
    return request ? begin_flush(s, request, err) : TU_OK;
}

static void finish_snapshot(session *s)
{
    if (!s->snapshot)
        return;
    int64_t wait = snapshot_finish(s->snapshot, &s->pipeline->snapshot_backoff);
    s->snapshot = NULL;
    s->replan_at = TU_MAX(s->replan_at, tu_clock_ms() + wait);
}

/* A table that waits, or whose snapshot has grown old, needs a new one, hence a new session, but
 * not at the price of the snapshots that are under way. */
static LOCKED bool wants_new_plan(const session *s)
{
    const pipeline *p = s->pipeline;
    bool is_wanted = p->resyncs, is_busy = s->snapshot;
    const table *t;
    /* A verification keeps its session, unless it waits for streams that wait for the next. */
    if (capture_is_paused(p->capture) || (barriers_have(p->capture, BARRIER_SNAPSHOT) &&
                                          !destination_awaits_snapshots(p->destination)))
        return false;
    if (json_is_true(p->resyncs) || (p->reloaded && !s->snapshot))
        return true;
    for (size_t i = 0; !is_busy && (t = catalog_table_at(p->catalog, i)); i++) {
        is_wanted |= t->state.phase == TABLE_WAITING || t->state.phase == TABLE_SNAPSHOTTING;
        is_busy |= table_is_loaded(t);
    }
    return is_wanted && !is_busy && !destination_is_down(p->destination) &&
           tu_clock_ms() >= s->replan_at;
}

/* Gets the next plan's snapshot while the streams still run. `*is_ready` is false if it must wait.
 */
static tu_status prepare_new_plan(session *s, bool *is_ready, tu_error *err)
{
    pipeline *p = s->pipeline;
    char *name = NULL;
    engine_lock(p->cx);
    *is_ready = !capture_is_reading(p->capture) || !run_takes_snapshots(p->cx) || p->reloaded ||
                json_is_true(p->resyncs) ||
                (barriers_have(p->capture, BARRIER_SNAPSHOT) &&
                 destination_awaits_snapshots(p->destination));
    engine_unlock(p->cx);
    if (*is_ready)
        return TU_OK;
    TU_TRY(poll_catalog(s, err));
    TU_TRY(setup_prepare(p->catalog, p->source, err));
    engine_lock(p->cx);
    bool is_placed = barrier_place(s->next_snapshot);
    engine_unlock(p->cx);
    if (!is_placed)
        return TU_OK;
    p->snapshot_patience = TU_MAX(2 * p->snapshot_patience, paced(FIRST_PATIENCE_MS));
    tu_status st =
        barrier_take_snapshot(s->next_snapshot, p->source, setup_snapshot_flags(p->catalog),
                              p->snapshot_patience, &name, err);
    free(name);
    /* The changes of a table that waits are dropped, so no stream may pass its snapshot before the
     * session ends. */
    *is_ready = st == TU_OK;
    engine_lock(p->cx);
    if (!*is_ready)
        barrier_lift(s->next_snapshot);
    engine_unlock(p->cx);
    p->snapshot_patience = *is_ready ? 0 : TU_MIN(p->snapshot_patience, INT32_MAX);
    s->replan_at = tu_clock_ms() + paced(POLL_MS);
    if (st == TU_E_RETRY)
        log_error(TU_LOG_WARNING, "the snapshot must wait", err);
    return st == TU_E_RETRY ? TU_OK : st;
}

static tu_status supervise(session *s, bool *is_done, tu_error *err)
{
    pipeline *p = s->pipeline;
    context *cx = p->cx;
    for (bool is_over = cx->ending, polls = true; !is_over;) {
        if (s->snapshot && snapshot_is_done(s->snapshot))
            finish_snapshot(s);
        if (s->snapshot)
            TU_TRY(snapshot_tend(s->snapshot, err));
        if (tu_clock_ms() >= s->sample_at) {
            TU_TRY(lag_sample_heads(p->capture, p->source, err));
            s->sample_at = tu_clock_ms() + SAMPLE_MS;
        }
        if (polls)
            TU_TRY(poll_catalog(s, err));
        journal_save(cx);
        TU_TRY(serve_flush(s, err));

        engine_lock(cx);
        const flush_requests *flushes = capture_flushes(p->capture);
        *is_done = cx->stopping || (flushes->last && flushes->done >= flushes->last);
        is_over = *is_done || cx->ending;
        if (barriers_expire(p->capture))
            log_message(
                TU_LOG_WARNING,
                "a verification has blocked replication for \"max_hold\"; replication resumes");
        bool replans = !is_over && wants_new_plan(s);
        if (!is_over && !replans)
            engine_wait(cx, TICK_MS);
        polls = catalog_poll_is_due(p->catalog) || tu_clock_ms() >= s->poll_at;
        engine_unlock(cx);
        if (replans)
            TU_TRY(prepare_new_plan(s, &is_over, err));
    }
    return TU_OK;
}

static void wind_down(session *s)
{
    pipeline *p = s->pipeline;
    int64_t deadline = tu_clock_ms() + LAST_COMMIT_MS;
    engine_lock(p->cx);
    run_dispatch(p->cx, RUN_SESSION_CLOSING);
    engine_unlock(p->cx);
    finish_snapshot(s);
    engine_lock(p->cx);
    while (!destination_has_stopped(p->destination) && tu_clock_ms() < deadline)
        engine_wait(p->cx, TICK_MS);
    if (!destination_has_stopped(p->destination))
        run_dispatch(p->cx, RUN_DRAIN_TIMED_OUT);
    engine_unlock(p->cx);
    destination_join(p->destination);
    capture_join(p->capture);
}

/* Takes `snapshot_name` over. A failure goes to run_fail. */
static void run_threads(pipeline *p, char *snapshot_name, bool *is_done)
{
    context *cx = p->cx;
    tu_error err = {0};
    session s = {p, .flush_barrier = barrier_new(p->capture, BARRIER_FLUSH, &cx->stopping),
                 .next_snapshot = barrier_new(p->capture, BARRIER_SNAPSHOT, &cx->stopping),
                 .replan_at = tu_clock_ms() + paced(REPLAN_MS)};
    engine_lock(cx);
    run_dispatch(cx, RUN_PLAN_MADE);
    run_set_trouble(cx, NULL);
    engine_unlock(cx);
    destination_start(p->destination);
    thread *confirmer =
        cx->sink_ops->check_replicas ? thread_start("durability", durability_main, p->side) : NULL;
    capture_start(p->capture, destination_open_intake, p->destination);
    if (snapshot_name)
        s.snapshot =
            snapshot_start(p->capture, p->catalog, p->destination, p->source, snapshot_name);
    if (supervise(&s, is_done, &err) != TU_OK)
        run_fail(cx, &err);
    wind_down(&s);
    thread_join(confirmer);

    engine_lock(cx);
    if (cx->source_ops->locate_table && barrier_is_reached(s.flush_barrier))
        p->flush_polled = s.flush;
    barriers_end_session(p->capture);
    barrier_free(s.flush_barrier);
    barrier_free(s.next_snapshot);
    destination_discard(p->destination);
    engine_unlock(cx);
}

tu_status session_run(pipeline *p, session_outcome *outcome, tu_error *err)
{
    context *cx = p->cx;
    char *snapshot_name = NULL;
    tu_error other;
    engine_lock(cx);
    run_dispatch(cx, RUN_SESSION_BEGUN);
    engine_unlock(cx);
    /* A thread that outlives sessions may have failed since the last. */
    tu_status st = cx->ending ? TU_E_CANCELLED : pipeline_open(p, err);
    if (st == TU_OK)
        st = session_plan(p, &snapshot_name, err);
    if (st == TU_E_RETRY && yield_confirm(p->source, err))
        st = err->status;
    outcome->has_run = st == TU_OK;
    if (st == TU_OK)
        run_threads(p, snapshot_name, &outcome->is_done);
    else
        free(snapshot_name);

    engine_lock(cx);
    bool was_skipped = st == TU_E_CANCELLED && cx->ending;
    tu_status failure = run_end_session(cx, err);
    engine_unlock(cx);
    st = failure != TU_OK || was_skipped ? failure : st;
    journal_save(cx);
    /* To a process that was replaced, the other's progress looks like a lost position. And a
     * restore that takes a shared target away looks like a fault of that table. */
    bool may_be_misled = st == TU_E_POSITION_LOST || (cx->is_shared && is_table_fault(st));
    if (may_be_misled && sink_check_state(p->sink, &other) == TU_E_BUSY)
        st = (*err = other).status;
    /* Whatever the handle holds, its claim included, may be stale after a failure. */
    if (st != TU_OK)
        handle_close(&p->source);
    return st;
}
