/* What commands ask of a pipeline, running or not. */
#include "catalog/lineage.h"
#include "config/fingerprint.h"
#include "pipeline/internal.h"
#include "runtime/files.h"

#include <stdlib.h>

enum { TICK_MS = 20, LOOK_AT_CLIENT_MS = 200 };

void pipeline_stop(pipeline *p)
{
    engine_lock(p->cx);
    run_dispatch(p->cx, RUN_STOP_ASKED);
    engine_unlock(p->cx);
}

tu_status pipeline_flush(pipeline *p, int asker, tu_error *err)
{
    engine_lock(p->cx);
    flush_requests *flushes = capture_flushes(p->capture);
    uint64_t request = ++flushes->asked;
    bool is_abandoned = false;
    p->flush_asked_at = tu_clock_ms();
    engine_wake(p->cx);
    while (flushes->done < request && !p->cx->stopping && !capture_is_paused(p->capture) &&
           !is_abandoned) {
        engine_wait(p->cx, LOOK_AT_CLIENT_MS);
        engine_unlock(p->cx);
        is_abandoned = socket_is_closed(asker, 0);
        engine_lock(p->cx);
    }
    bool is_done = flushes->done >= request;
    engine_unlock(p->cx);
    if (is_done)
        return pipeline_check_parked(p, err);
    if (is_abandoned)
        return tu_error_set(err, TU_E_CANCELLED, "the client has closed its connection");
    if (p->cx->stopping)
        return tu_error_set(err, TU_E_CANCELLED, "the pipeline stopped before it had caught up");
    tu_error_fill(err, E_NOT_NOW, "the pipeline is paused");
    return tu_error_hint(err, "Run `trueup resume` first.");
}

tu_status pipeline_pause(pipeline *p, int64_t milliseconds, tu_error *err)
{
    log_message(TU_LOG_WARNING, "paused; the source retains its log until %s`trueup resume`",
                milliseconds ? "the pause expires, or until " : "");
    pause_begin(p->capture, milliseconds);
    engine_lock(p->cx);
    while (capture_is_paused(p->capture) && !p->cx->stopping && !run_trouble(p->cx) &&
           !(run_in_session(p->cx) && pause_is_reached(p->capture) &&
             !destination_chunks_in_hand(p->destination)))
        engine_wait(p->cx, TICK_MS);
    tu_status st = TU_OK;
    if (run_trouble(p->cx))
        st = tu_error_set(
            err, TU_E_RETRY,
            "the pipeline is paused, but has not written all the changes that it has read: %s",
            run_trouble(p->cx)->message);
    engine_unlock(p->cx);
    return st;
}

tu_status pipeline_resume(pipeline *p, tu_error *err)
{
    engine_lock(p->cx);
    if (capture_is_paused(p->capture))
        log_message(TU_LOG_INFO, "resumed");
    engine_unlock(p->cx);
    tu_status st = pause_end(p->capture, err);
    return st == TU_OK
               ? st
               : tu_error_wrap(err, "the pipeline has resumed, but a restart will pause it again");
}

bool pipeline_set_verifying(pipeline *p, bool is_verifying)
{
    engine_lock(p->cx);
    bool was = p->is_verifying;
    p->is_verifying = is_verifying;
    engine_unlock(p->cx);
    return was;
}

bool pipeline_is_verifying(const pipeline *p)
{
    return p->is_verifying;
}

static LOCKED tu_status check_tables(pipeline *p, const json_t *tables, tu_error *err)
{
    size_t i;
    const json_t *name;
    if (!p->cx->source_ops->begin_snapshot) {
        tu_error_fill(err, TU_E_INVALID, "the source \"%s\" does not support snapshots",
                      p->cx->config->source.name);
        return tu_error_hint(err,
                             "To read all of it again, drop the targets and run `trueup drop`.");
    }
    if (!json_is_true(tables) && !json_array_size(tables))
        return tu_error_set(err, TU_E_INVALID,
                            "name the tables to re-snapshot, or ask for all of them");
    json_array_foreach (tables, i, name) {
        const char *text = json_is_string(name) ? json_string_value(name) : "";
        const table *t = catalog_find_table(p->catalog, text);
        if (!t || (t->state.phase == TABLE_REMOVED && !t->state.is_declined)) {
            tu_error_fill(err, TU_E_INVALID, "the pipeline has no table %s", text);
            return tu_error_hint(err, "Write schema.table, as `trueup status` shows it.");
        }
    }
    return TU_OK;
}

void pipeline_plan_resync(pipeline *p, const json_t *tables)
{
    if (json_is_array(p->resyncs) && json_is_array(tables)) {
        json_array_extend(p->resyncs, (json_t *)tables);
    } else if (!json_is_true(p->resyncs)) {
        json_decref(p->resyncs);
        p->resyncs = json_deep_copy(tables);
    }
    engine_wake(p->cx);
}

static void log_mistake(tu_report *report, tu_finding finding, const char *message,
                        const char *remedy, const char *sql)
{
    (void)report;
    (void)finding;
    (void)sql;
    log_message(TU_LOG_ERROR, "%s. %s", message, remedy ? remedy : "");
}

static config *read_file_again(const pipeline *p)
{
    return config_load(p->cx->config->file, &(tu_report){sizeof(tu_report), log_mistake});
}

static const char *first_doubted(pipeline *p, const json_t *tables)
{
    const char *found = NULL;
    engine_lock(p->cx);
    for (size_t i = 0; i < json_array_size(tables) && !found; i++) {
        const char *name = json_string_value(json_array_get(tables, i));
        found = name && lineage_has_doubts(p->catalog, name) ? name : NULL;
    }
    engine_unlock(p->cx);
    return found;
}

/* To name a table that is in doubt lets it through. The user may have restricted it in the file
 * just before, and this process would not know. */
static tu_status check_restrictions(pipeline *p, const json_t *tables, tu_error *err)
{
    const char *name = first_doubted(p, tables);
    if (!name)
        return TU_OK;
    config *written = read_file_again(p);
    engine_lock(p->cx);
    const config *known = p->reloaded ? p->reloaded : p->cx->config;
    bool is_current = !written->mistakes &&
                      config_restrictions_digest(written) == config_restrictions_digest(known);
    engine_unlock(p->cx);
    config_free(written);
    if (is_current)
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID,
                  "%s has changed since the pipeline read it, so %s might be replicated without "
                  "the restrictions that the file gives it",
                  p->cx->config->file, name);
    return tu_error_hint(err,
                         "Reload the pipeline with SIGHUP, or restart it, and then try again.");
}

tu_status pipeline_resync(pipeline *p, const json_t *tables, tu_error *err)
{
    TU_TRY(check_restrictions(p, tables, err));
    engine_lock(p->cx);
    while (!run_in_session(p->cx) && !p->cx->stopping && !run_trouble(p->cx))
        engine_wait(p->cx, TICK_MS);
    tu_status st =
        run_in_session(p->cx)
            ? check_tables(p, tables, err)
            : tu_error_set(err, TU_E_RETRY, "the pipeline is not ready: %s",
                           p->cx->stopping ? "it is stopping" : run_trouble(p->cx)->message);
    if (st == TU_OK) {
        /* Saved now, so that it outlives a crash, and kept for the next plan in case it is not. */
        catalog_ask_for_resync(p->catalog, tables);
        pipeline_plan_resync(p, tables);
        while (run_in_session(p->cx) && !run_trouble(p->cx) && state_is_dirty(p->cx->state))
            engine_wait(p->cx, TICK_MS);
    }
    engine_unlock(p->cx);
    return st;
}

static tu_status ask_for_resync(pipeline *p, const json_t *tables, tu_error *err)
{
    engine_lock(p->cx);
    tu_status st = check_tables(p, tables, err);
    if (st == TU_OK)
        catalog_ask_for_resync(p->catalog, tables);
    engine_unlock(p->cx);
    return st;
}

tu_status pipeline_resync_stopped(pipeline *p, const json_t *tables, tu_error *err)
{
    TU_TRY(pipeline_open(p, err));
    TU_TRY(pipeline_claim(p, NULL, err));
    TU_TRY(pipeline_load(p, err));
    state_begin_run(p->cx->state);
    /* A table that has not been seen yet may be named too, to let it replace rows in the sink. */
    if (ask_for_resync(p, tables, err) != TU_OK) {
        TU_TRY(catalog_poll(p->catalog, p->source, POLL_RUNNING, NULL, err));
        TU_TRY(ask_for_resync(p, tables, err));
    }
    return sink_save_state(p->sink, err);
}

/* NULL if a running pipeline can take `newer` over. */
static const char *why_not_reloaded(const config *c, const config *newer)
{
    if (newer->mistakes)
        return "has errors";
    if (strcmp(newer->name, c->name) != 0 || strcmp(newer->sink.name, c->sink.name) != 0)
        return "now describes a different pipeline";
    /* A table that the file includes together with its mask must not join without it. */
    return config_transforms_digest(newer) != config_transforms_digest(c)
               ? "has different transforms, which need a restart"
               : NULL;
}

void pipeline_reload(pipeline *p)
{
    config *newer = read_file_again(p);
    const char *why_not = why_not_reloaded(p->cx->config, newer);
    if (why_not) {
        log_message(TU_LOG_ERROR, "%s %s; the pipeline continues with its old configuration",
                    p->cx->config->file, why_not);
        config_free(newer);
        return;
    }
    log_message(TU_LOG_INFO, "reloading the table settings from %s; other keys need a restart",
                p->cx->config->file);
    engine_lock(p->cx);
    if (p->reloaded)
        config_free(p->reloaded);
    p->reloaded = newer;
    engine_wake(p->cx);
    engine_unlock(p->cx);
}

tu_status pipeline_query(pipeline *p, const char *sql, bool pretty, tu_buffer *out, tu_error *err)
{
    handle *sink = NULL;
    if (!p->cx->sink_ops->query)
        return tu_error_set(err, TU_E_INVALID, "the sink \"%s\" runs no SQL",
                            p->cx->config->sink.name);
    TU_TRY(handle_open(p->cx, &p->cx->config->sink, &p->cx->stopping, &sink, err));
    tu_status st = p->cx->sink_ops->query(sink->self, sql, pretty, out, err);
    handle_close(&sink);
    return st;
}
