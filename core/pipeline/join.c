/* Tables that start or come back while the others stream: new ones, those that need another
 * snapshot, and those that were blocked or parked. The streams stand still only while a snapshot is
 * set up. What cannot be done here is left to a new plan. */
#include "pipeline/internal.h"
#include "run/yield.h"

#include <stdlib.h>

enum {
    /* The catalog is not polled while a snapshot is waited for, so the wait starts short, and
     * grows. It stays shorter while another snapshot must be looked after. */
    FIRST_PATIENCE_MS = 15000,
    BESIDE_PATIENCE_MS = 2000,
    DRAIN_MS = 10000, /* how long the sink may take for the queued changes */
    AGAIN_MS = 5000,
    SOON_MS = 500,
    PREPARE_AGAIN_MS = 10000,
    SMALL_TABLE_ROWS = 50000 /* a table below this does not wait for another snapshot to end */
};

bool table_is_due(const session *s, const table *t)
{
    const flush_requests *flushes = capture_flushes(s->pipeline->capture);
    bool is_awaited = flushes->asked > flushes->done && !t->state.starts_over;
    if (t->state.phase == TABLE_SNAPSHOTTING)
        return !t->loader && !table_is_loaded(t);
    return t->state.phase == TABLE_WAITING && (is_awaited || tu_wall_micros() >= table_next_try(t));
}

void join_retry_parked(session *s)
{
    int64_t now = tu_wall_micros();
    table *t;
    for (size_t i = 0; (t = catalog_table_at(s->pipeline->catalog, i)); i++) {
        if (t->state.phase != TABLE_PARKED || t->parked_for != PARKED_REFUSED ||
            now < table_next_try(t))
            continue;
        log_message(TU_LOG_INFO, "table %s is tried again", t->name);
        t->resnapshots++;
        t->resnapshot_at = now;
        table_dispatch(t, EVENT_RESET, NULL);
    }
}

bool table_awaits_prepare(const table *t)
{
    return t->state.phase == TABLE_PARKED && t->parked_for == PARKED_UNPREPARED && t->is_listed &&
           t->projected_schema && table_next_try(t) != INT64_MAX;
}

static LOCKED bool is_idle(const table *t)
{
    return !t->writers && !t->chunks_in_hand && !t->is_aside;
}

/* The place for another snapshot, or -1. */
static int free_place(const session *s)
{
    return !s->snapshots[0] ? 0 : !s->snapshots[1] ? 1 : -1;
}

static LOCKED bool may_be_loaded(const session *s, const table *t)
{
    return free_place(s) == 0 || (free_place(s) == 1 && t->row_estimate < SMALL_TABLE_ROWS);
}

static LOCKED bool is_ready(const session *s, const table *t)
{
    if (!is_idle(t) || tu_clock_ms() < t->retries.due_at)
        return false;
    return table_awaits_prepare(t) || (!t->needs_plan && table_is_due(s, t) && may_be_loaded(s, t));
}

static LOCKED bool may_resume(const table *t)
{
    return t->state.phase == TABLE_BLOCKED && t->retries.may_resume && !t->needs_plan && is_idle(t);
}

static LOCKED bool any_table(const pipeline *p, bool (*is)(const table *t))
{
    const table *t;
    for (size_t i = 0; (t = catalog_table_at(p->catalog, i)); i++)
        if (is(t))
            return true;
    return false;
}

static LOCKED bool has_tables_to_load(const session *s)
{
    const pipeline *p = s->pipeline;
    const table *t;
    for (size_t i = 0; (t = catalog_table_at(p->catalog, i)); i++)
        if (is_ready(s, t))
            return true;
    return catalog_has_announced(p->catalog) || json_is_array(p->resyncs);
}

static LOCKED bool has_streams_to_move(const pipeline *p)
{
    const stream *s;
    for (size_t i = 0; (s = capture_stream_at(p->capture, i)); i++)
        if (destination_skip_to(p->destination, s))
            return true;
    return any_table(p, may_resume);
}

bool join_is_due(const session *s)
{
    const pipeline *p = s->pipeline;
    return source_follows_tables(p->cx) && !json_is_true(p->resyncs) &&
           !capture_is_paused(p->capture) && !barriers_have(p->capture, BARRIER_SNAPSHOT) &&
           !destination_is_down(p->destination) && !destination_awaits_snapshots(p->destination) &&
           ((tu_clock_ms() >= s->load_at && has_tables_to_load(s)) ||
            (tu_clock_ms() >= s->move_at && has_streams_to_move(p)));
}

/* Stops the streams at their next commit, waits until the sink has all that they have read, and
 * keeps them there until let_go. */
static tu_status hold_streams(session *s, tu_error *err)
{
    const context *cx = s->pipeline->cx;
    TU_TRY(barrier_await_halt(s->next_snapshot, paced(DRAIN_MS), err));
    engine_lock(cx);
    bool is_pinned = barrier_pin(s->next_snapshot);
    engine_unlock(cx);
    return is_pinned ? TU_OK : tu_error_set(err, TU_E_RETRY, "the session is ending");
}

static void let_go(session *s, bool has_held)
{
    const pipeline *p = s->pipeline;
    engine_lock(p->cx);
    if (has_held)
        capture_restart(p->capture);
    barrier_lift(s->next_snapshot);
    engine_unlock(p->cx);
}

static bool place_barrier(session *s)
{
    engine_lock(s->pipeline->cx);
    bool is_placed = barrier_place(s->next_snapshot);
    engine_unlock(s->pipeline->cx);
    return is_placed;
}

static tu_status move_streams(session *s, tu_error *err)
{
    pipeline *p = s->pipeline;
    table *t;
    s->move_at = tu_clock_ms() + paced(SOON_MS);
    if (!place_barrier(s))
        return TU_OK;
    bool has_held = hold_streams(s, err) == TU_OK;
    tu_status st = has_held ? tables_resume_behind(p, may_resume, err) : TU_OK;
    let_go(s, has_held);
    engine_lock(p->cx);
    for (size_t i = 0; !has_held && (t = catalog_table_at(p->catalog, i)); i++)
        t->needs_plan |= may_resume(t);
    engine_unlock(p->cx);
    s->move_at = tu_clock_ms() + paced(has_held ? SOON_MS : AGAIN_MS);
    return st;
}

/* A request counts as served once it is saved. */
static tu_status take_resyncs(pipeline *p, tu_error *err)
{
    engine_lock(p->cx);
    size_t count = json_array_size(p->resyncs);
    if (count)
        catalog_ask_for_resync(p->catalog, p->resyncs);
    engine_unlock(p->cx);
    if (count)
        TU_TRY(sink_save_state(p->sink, err));
    engine_lock(p->cx);
    while (count--)
        json_array_remove(p->resyncs, 0);
    if (json_is_array(p->resyncs) && !json_array_size(p->resyncs)) {
        json_decref(p->resyncs);
        p->resyncs = NULL;
    }
    engine_unlock(p->cx);
    return TU_OK;
}

/* A write for its last snapshot may still land in a sink with `take_over`, and only a plan ends
 * that. The changes of a table that another pipeline fills are read only after its snapshot. */
static LOCKED bool needs_plan(const table *t)
{
    return !t->is_listed || table_has_ddl_due(t) || t->origin ||
           (t->snapshot_version && t->cx->sink_ops->take_over);
}

static LOCKED void choose_tables(const session *s)
{
    table *t;
    for (size_t i = 0; (t = catalog_table_at(s->pipeline->catalog, i)); i++) {
        t->is_chosen = is_ready(s, t);
        if (t->is_chosen && t->state.phase == TABLE_SNAPSHOTTING && !table_may_resume(t))
            table_dispatch(t, EVENT_RESET, NULL);
        if (t->is_chosen && t->state.phase == TABLE_PARKED)
            t->retries.due_at = tu_clock_ms() + paced(PREPARE_AGAIN_MS);
    }
}

/* After the source has been asked about the chosen tables. */
static LOCKED void narrow_choice(const session *s)
{
    table *t;
    for (size_t i = 0; (t = catalog_table_at(s->pipeline->catalog, i)); i++) {
        if (!t->is_chosen)
            continue;
        bool waits = t->state.phase == TABLE_WAITING;
        t->needs_plan |= waits ? needs_plan(t) : t->state.phase == TABLE_SNAPSHOTTING && t->origin;
        t->is_chosen = (waits || t->state.phase == TABLE_SNAPSHOTTING) && !t->needs_plan &&
                       may_be_loaded(s, t);
    }
}

static LOCKED bool is_chosen(const table *t)
{
    return t->is_chosen;
}

static LOCKED bool is_to_start(const table *t)
{
    return t->is_chosen && t->state.phase == TABLE_WAITING;
}

static LOCKED bool is_to_load(const table *t)
{
    return t->is_chosen && t->state.phase == TABLE_SNAPSHOTTING;
}

/* Those that have not started are tried again, or else left to a plan. */
static LOCKED void put_off(const pipeline *p, bool leaves_to_plan)
{
    table *t;
    for (size_t i = 0; (t = catalog_table_at(p->catalog, i)); i++)
        if (is_to_start(t)) {
            t->is_chosen = false;
            t->needs_plan |= leaves_to_plan;
            t->retries.due_at = tu_clock_ms() + paced(SOON_MS);
        }
}

tu_status session_take_snapshot(session *s, handle *source, char **name, tu_error *err)
{
    pipeline *p = s->pipeline;
    if (!place_barrier(s))
        return TU_OK;
    p->snapshot_patience = TU_MAX(2 * p->snapshot_patience, paced(FIRST_PATIENCE_MS));
    int64_t patience =
        s->snapshots[0] || s->snapshots[1] ? BESIDE_PATIENCE_MS : p->snapshot_patience;
    tu_status st = barrier_take_snapshot(s->next_snapshot, source, setup_snapshot_flags(p->catalog),
                                         patience, name, err);
    p->snapshot_patience = st == TU_OK ? 0 : TU_MIN(p->snapshot_patience, INT32_MAX);
    if (st == TU_OK)
        return TU_OK;
    let_go(s, false);
    s->load_at = s->replan_at = tu_clock_ms() + paced(AGAIN_MS);
    if (st == TU_E_RETRY)
        log_error(TU_LOG_WARNING, "the snapshot must wait", err);
    return st == TU_E_RETRY ? TU_OK : st;
}

/* The changes of a table that waits are dropped, so no stream may pass its snapshot before it
 * flows. Nor may the queue still hold any of its earlier ones then. */
static tu_status start_chosen(session *s, planning *pl, tu_error *err)
{
    pipeline *p = s->pipeline;
    engine_lock(p->cx);
    bool starts = any_table(p, is_to_start);
    engine_unlock(p->cx);
    bool has_held = starts && hold_streams(s, err) == TU_OK;
    engine_lock(p->cx);
    if (!has_held)
        put_off(p, true);
    catalog_drop_orphan_chunks(p->catalog);
    engine_unlock(p->cx);
    tu_status st = has_held ? start_check_snapshot(pl, err) : TU_OK;
    if (st == TU_OK)
        st = start_tables(pl, err);
    targets_end_survey(p->sink);
    let_go(s, has_held);
    if (st == TU_OK)
        st = sink_save_state(p->sink, err);
    engine_lock(p->cx);
    put_off(p, st == TU_OK);
    engine_unlock(p->cx);
    return st;
}

static tu_status load_chosen(session *s, tu_error *err)
{
    pipeline *p = s->pipeline;
    int place = free_place(s);
    if (place)
        TU_TRY(handle_open(p->cx, &p->cx->config->source, &p->cx->stopping, &s->beside, err));
    planning pl = {
        p, p->cx, {.cx = p->cx, .cancel = &p->cx->stopping}, place ? s->beside : p->source};
    TU_TRY(session_take_snapshot(s, pl.source, &pl.snapshot, err));
    if (!pl.snapshot)
        return TU_OK;
    tu_status st = start_chosen(s, &pl, err);
    worker_close(&pl.worker);
    engine_lock(p->cx);
    bool loads = st == TU_OK && any_table(p, is_to_load);
    engine_unlock(p->cx);
    if (loads) {
        s->snapshots[place] =
            snapshot_start(p->capture, p->catalog, p->destination, pl.source, pl.snapshot);
        return TU_OK;
    }
    free(pl.snapshot);
    if (st == TU_E_RETRY && yield_confirm(pl.source, err))
        st = err->status;
    yield_end_snapshot(pl.source);
    if (st != TU_E_SNAPSHOT_LOST)
        return st;
    log_error(TU_LOG_WARNING, "will try again", err);
    s->load_at = tu_clock_ms() + paced(SOON_MS);
    return TU_OK;
}

static tu_status load_tables(session *s, tu_error *err)
{
    pipeline *p = s->pipeline;
    TU_TRY(take_resyncs(p, err));
    engine_lock(p->cx);
    choose_tables(s);
    engine_unlock(p->cx);
    TU_TRY(catalog_poll(p->catalog, p->source, POLL_JOINING, NULL, err));
    TU_TRY(setup_prepare(p->catalog, p->source, SETUP_CHOSEN, err));
    engine_lock(p->cx);
    narrow_choice(s);
    bool loads = any_table(p, is_chosen);
    engine_unlock(p->cx);
    return loads ? load_chosen(s, err) : TU_OK;
}

tu_status join_tables(session *s, tu_error *err)
{
    pipeline *p = s->pipeline;
    engine_lock(p->cx);
    bool moves = tu_clock_ms() >= s->move_at && has_streams_to_move(p);
    engine_unlock(p->cx);
    return moves ? move_streams(s, err) : load_tables(s, err);
}
