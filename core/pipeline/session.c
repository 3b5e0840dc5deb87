/* The supervisor: starts a session's threads, watches the source, and decides when the session
 * is over. */
#include "pipeline/internal.h"
#include "run/journal.h"
#include "run/yield.h"

#include <malloc.h>
#include <stdlib.h>

enum {
    TICK_MS = 50,
    POLL_MS = 5000,         /* how often the source's catalog is read */
    SAMPLE_MS = 1000,       /* how often the source is asked for its head, to know the lag */
    LAST_COMMIT_MS = 10000, /* how long the destination may take to finish */
    REPLAN_MS = 500,        /* the least time between two plans */
    TABLES_PER_MS = 500     /* that the supervisor may look at, for one that needs it */
};

tu_status session_poll_catalog(session *s, tu_error *err)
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
            TU_TRY(setup_prepare(p->catalog, p->source, SETUP_LISTED, err));
        /* Each session's threads leave free memory in glibc's arenas, which it would keep for ever.
         */
        malloc_trim(0);
    }
    /* A large catalog is asked less often. */
    s->poll_at = tu_clock_ms() + TU_MAX(paced(POLL_MS), 50 * (tu_clock_ms() - began));
    return TU_OK;
}

static void finish_snapshot(session *s, size_t place)
{
    if (s->snapshots[place])
        snapshot_finish(s->snapshots[place]);
    s->snapshots[place] = NULL;
    if (place)
        handle_close(&s->beside);
}

static tu_status tend_snapshots(session *s, tu_error *err)
{
    for (size_t i = 0; i < TU_COUNT(s->snapshots); i++) {
        if (s->snapshots[i] && snapshot_is_done(s->snapshots[i]))
            finish_snapshot(s, i);
        if (s->snapshots[i])
            TU_TRY(snapshot_tend(s->snapshots[i], err));
    }
    return TU_OK;
}

/* A table that cannot join this session needs a new one, but not at the price of the snapshots that
 * are under way. */
static LOCKED bool wants_new_plan(const session *s)
{
    const pipeline *p = s->pipeline;
    bool joins = source_follows_tables(p->cx) && !destination_awaits_snapshots(p->destination);
    bool is_wanted = p->resyncs && !joins, is_busy = s->snapshots[0] || s->snapshots[1];
    const table *t;
    /* A verification keeps its session, unless it waits for streams that wait for the next. */
    if (capture_is_paused(p->capture) || (barriers_have(p->capture, BARRIER_SNAPSHOT) &&
                                          !destination_awaits_snapshots(p->destination)))
        return false;
    if (json_is_true(p->resyncs) || (p->reloaded && !is_busy))
        return true;
    for (size_t i = 0; !is_busy && (t = catalog_table_at(p->catalog, i)); i++) {
        is_wanted |= (t->needs_plan || !joins) && (table_is_due(s, t) || t->retries.may_resume);
        is_busy |= table_is_loaded(t) || (t->spools && t->state.phase == TABLE_STREAMING);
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
    TU_TRY(session_poll_catalog(s, err));
    TU_TRY(setup_prepare(p->catalog, p->source, SETUP_LISTED, err));
    /* The changes of a table that waits are dropped, so no stream may pass its snapshot before the
     * session ends. */
    tu_status st = session_take_snapshot(s, p->source, &name, err);
    *is_ready = st == TU_OK && name;
    free(name);
    return st;
}

typedef enum next_step { NEXT_WAIT, NEXT_PLAN, NEXT_JOIN } next_step;

static LOCKED next_step look_at_tables(session *s)
{
    if (tu_clock_ms() < s->look_at)
        return NEXT_WAIT;
    s->look_at = tu_clock_ms() + (int64_t)catalog_table_count(s->pipeline->catalog) / TABLES_PER_MS;
    join_retry_parked(s);
    return wants_new_plan(s) ? NEXT_PLAN : join_is_due(s) ? NEXT_JOIN : NEXT_WAIT;
}

static tu_status sample(session *s, tu_error *err)
{
    if (tu_clock_ms() < s->sample_at)
        return TU_OK;
    TU_TRY(lag_sample_heads(s->pipeline->capture, s->pipeline->source, err));
    s->sample_at = tu_clock_ms() + SAMPLE_MS;
    return tables_bound_blocked(s->pipeline, err);
}

static tu_status supervise(session *s, bool *is_done, tu_error *err)
{
    pipeline *p = s->pipeline;
    context *cx = p->cx;
    /* The plan has just read the catalog, and a flush reads it before it ends. */
    bool polls = !cx->until_caught_up;
    s->poll_at = tu_clock_ms() + TU_MAX(paced(POLL_MS), p->plan_ms);
    for (bool is_over = cx->ending; !is_over;) {
        TU_TRY(tend_snapshots(s, err));
        TU_TRY(sample(s, err));
        if (polls)
            TU_TRY(session_poll_catalog(s, err));
        journal_save(cx);
        TU_TRY(flush_serve(s, err));

        engine_lock(cx);
        const flush_requests *flushes = capture_flushes(p->capture);
        *is_done = cx->stopping || (flushes->last && flushes->done >= flushes->last);
        is_over = *is_done || cx->ending;
        if (barriers_expire(p->capture))
            log_message(
                TU_LOG_WARNING,
                "a verification has blocked replication for \"max_hold\"; replication resumes");
        next_step next = is_over ? NEXT_WAIT : look_at_tables(s);
        if (!is_over && next == NEXT_WAIT)
            engine_wait(cx, TICK_MS);
        polls = catalog_poll_is_due(p->catalog) || tu_clock_ms() >= s->poll_at;
        engine_unlock(cx);
        if (next == NEXT_PLAN)
            TU_TRY(prepare_new_plan(s, &is_over, err));
        else if (next == NEXT_JOIN)
            TU_TRY(join_tables(s, err));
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
    for (size_t i = 0; i < TU_COUNT(s->snapshots); i++)
        finish_snapshot(s, i);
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
        s.snapshots[0] =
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
    int64_t began = tu_clock_ms();
    if (st == TU_OK)
        st = session_plan(p, &snapshot_name, err);
    p->plan_ms = tu_clock_ms() - began;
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
