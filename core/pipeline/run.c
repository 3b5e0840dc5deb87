/* The loop of sessions. */
#include "pipeline/internal.h"
#include "run/journal.h"

#include <stdlib.h>

/* A session that has run for so long counts as a success, however it has ended. */
enum { STABLE_MS = 5000 };

void pipeline_advise(const pipeline *p, tu_error *err)
{
    if (err->status != TU_E_POSITION_LOST || !p->cx->source_ops->begin_snapshot)
        return;
    engine_lock(p->cx);
    run_verdict verdict = run_verdict_for(p->cx, err->status);
    engine_unlock(p->cx);
    if (verdict == VERDICT_RESNAPSHOT_ALL) {
        tu_error_advise(
            err, "Because of \"on_position_lost\", `trueup run` will re-snapshot every table.");
        return;
    }
    char *command = resync_command(p->cx, NULL), *earlier = tu_strdup(err->hint);
    tu_error_advise(err, "%s%sTo re-snapshot every table, run `%s`.", earlier, *earlier ? " " : "",
                    command);
    free(command);
    free(earlier);
}

static tu_status check_phase(const pipeline *p, table_phase phase, const char *word, tu_error *err)
{
    tu_buffer names = {0};
    tu_status st = TU_OK;
    const table *t;
    engine_lock(p->cx);
    for (size_t i = 0; (t = catalog_table_at(p->catalog, i)); i++)
        if (t->state.phase == phase)
            tu_buffer_printf(&names, "%s%s", names.size ? ", " : "", t->name);
    engine_unlock(p->cx);
    if (names.size) {
        tu_error_fill(err, TU_E_TABLE, "these tables are %s, and so not up to date: %s", word,
                      tu_buffer_text(&names));
        st = tu_error_hint(err, "`trueup status` shows the cause and the fix.");
    }
    tu_buffer_free(&names);
    return st;
}

tu_status pipeline_check_parked(const pipeline *p, tu_error *err)
{
    TU_TRY(check_phase(p, TABLE_PARKED, "parked", err));
    return check_phase(p, TABLE_BLOCKED, "blocked", err);
}

/* A plan reads the state only once it has claimed the source. While the source is away, the status
 * shows what the sink holds all the same. */
static void load_for_status(pipeline *p)
{
    tu_error err = {0};
    if (handle_open(p->cx, &p->cx->config->sink, &p->cx->stopping, &p->sink, &err) != TU_OK ||
        pipeline_load(p, &err) != TU_OK)
        log_error(TU_LOG_DEBUG, "cannot read the state for the status", &err);
}

/* Whether another session follows one that has failed. If not, `err` says why. */
static bool recover(pipeline *p, retry *attempts, tu_error *err)
{
    context *cx = p->cx;
    engine_lock(cx);
    run_verdict verdict = run_verdict_for(cx, err->status);
    if (verdict == VERDICT_RESNAPSHOT_ALL) {
        tu_error_advise(err, "Every table will get a new snapshot.");
        run_dispatch(cx, RUN_POSITION_LOST);
    }
    bool knows_nothing = !run_get_state(cx)->has_claimed && !catalog_is_loaded(p->catalog) &&
                         !capture_flushes(p->capture)->last;
    engine_unlock(cx);
    if (verdict == VERDICT_EXIT)
        return false;
    if (knows_nothing)
        load_for_status(p);
    return retry_wait(cx, attempts, &cx->stopping, err);
}

static tu_status run_sessions(pipeline *p, tu_error *err)
{
    retry attempts = {0};
    while (!p->cx->stopping) {
        session_outcome outcome = {0};
        int64_t began = tu_clock_ms();
        tu_status st = session_run(p, &outcome, err);
        if (st == TU_OK && outcome.is_done)
            break;
        if (st == TU_OK || (outcome.has_run && tu_clock_ms() - began > paced(STABLE_MS)))
            attempts = (retry){0};
        err->status = st;
        if (st != TU_OK && !recover(p, &attempts, err))
            return tu_error_status(err);
    }
    return TU_OK;
}

static tu_status begin_run(pipeline *p, tu_error *err)
{
    bool ends_by_itself = p->cx->until_caught_up || p->cx->config->start == START_SNAPSHOT_ONLY;
    pause_recall(p->capture);
    engine_lock(p->cx);
    flush_requests *flushes = capture_flushes(p->capture);
    flushes->last = ends_by_itself ? ++flushes->asked : 0;
    bool is_paused = capture_is_paused(p->capture);
    bool would_wait_for_ever =
        ends_by_itself && is_paused && pause_ends_at(p->capture) == INT64_MAX;
    engine_unlock(p->cx);
    if (would_wait_for_ever) {
        tu_error_fill(err, TU_E_FAILED, "the pipeline is paused");
        return tu_error_hint(err,
                             "`trueup resume` ends the pause, even while the pipeline is stopped.");
    }
    if (is_paused)
        log_message(TU_LOG_WARNING,
                    "still paused; the source retains its log until `trueup resume`");
    journal_open(p->cx);
    return TU_OK;
}

bool pipeline_has_caught_up(const pipeline *p)
{
    engine_lock(p->cx);
    flush_requests flushes = *capture_flushes(p->capture);
    engine_unlock(p->cx);
    return flushes.last && flushes.done >= flushes.last;
}

tu_status pipeline_run(pipeline *p, tu_error *err)
{
    context *cx = p->cx;
    const config *c = cx->config;
    thread *watcher = NULL;
    tu_status st = begin_run(p, err);
    if (st == TU_OK && c->max_retained_log && cx->source_ops->measure && config_follows_log(c))
        watcher = thread_start("retention", retention_main, p);
    if (st == TU_OK)
        st = run_sessions(p, err);
    engine_lock(cx);
    run_dispatch(cx, RUN_FINISHED);
    bool ends_by_itself = capture_flushes(p->capture)->last;
    engine_unlock(cx);
    thread_join(watcher);
    if (st != TU_OK && st != TU_E_CANCELLED) {
        pipeline_advise(p, err);
        return st;
    }
    if (!ends_by_itself)
        return TU_OK;
    if (!pipeline_has_caught_up(p))
        return tu_error_set(err, TU_E_FAILED, "stopped before it had caught up");
    return pipeline_check_parked(p, err);
}
