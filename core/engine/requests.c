/* What commands ask of a pipeline, running or not. */
#include "config/fingerprint.h"
#include "engine/session.h"

#include <poll.h>
#include <stdlib.h>

tu_status pipeline_flush(pipeline *p, int asker, tu_error *err)
{
    pipeline_lock(p);
    uint64_t request = ++p->flushes_asked;
    bool is_abandoned = false;
    pipeline_wake(p);
    while (p->flushes_done < request && !p->stopping && !pipeline_is_paused(p) &&
           !(is_abandoned = socket_is_closed(asker, 0)))
        pipeline_wait(p, 200);
    bool done = p->flushes_done >= request;
    pipeline_unlock(p);
    if (is_abandoned)
        return tu_error_set(err, TU_E_CANCELLED, "the client has closed its connection");
    if (!done && !p->stopping) {
        tu_error_fill(err, TU_E_BUSY, "the pipeline is paused");
        return tu_error_hint(err, "Run `trueup resume` first.");
    }
    if (!done)
        return tu_error_set(err, TU_E_CANCELLED, "the pipeline stopped before it had caught up");
    return pipeline_judge_parked(p, err);
}

static tu_status check_tables(pipeline *p, const json_t *tables, tu_error *err)
{
    size_t i;
    const json_t *name;
    if (!p->source_ops->begin_snapshot) {
        tu_error_fill(err, TU_E_INVALID, "the source \"%s\" does not support snapshots",
                      p->config->source.name);
        return tu_error_hint(err,
                             "To read all of it again, drop the targets and run `trueup drop`.");
    }
    if (!json_is_true(tables) && !json_array_size(tables))
        return tu_error_set(err, TU_E_INVALID,
                            "name the tables to re-snapshot, or ask for all of them");
    json_array_foreach (tables, i, name) {
        const char *text = json_is_string(name) ? json_string_value(name) : "";
        const table *t = table_find(p, text);
        if (!t || (t->phase == TABLE_LEFT && !t->declined)) {
            tu_error_fill(err, TU_E_INVALID, "the pipeline has no table %s", text);
            return tu_error_hint(err, "Write schema.table, as `trueup status` shows it.");
        }
    }
    return TU_OK;
}

void pipeline_apply_resync(pipeline *p, const json_t *tables)
{
    size_t i;
    const json_t *name;
    if (json_is_true(tables))
        state_header_set(&p->state, "resync_all", json_true());
    json_array_foreach (tables, i, name) {
        table *t = table_find_live(p, json_string_value(name));
        t = t ? t : table_add(p, json_string_value(name));
        t->replace = true;
        t->declined = false;
        lineage_accept(p, t->name);
        table_enter(p, t, TABLE_WAITING);
    }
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
    return config_load(p->config->file, &(tu_report){sizeof(tu_report), log_mistake});
}

static const char *first_doubted(pipeline *p, const json_t *tables)
{
    const char *found = NULL;
    pipeline_lock(p);
    for (size_t i = 0; i < json_array_size(tables) && !found; i++) {
        const char *name = json_string_value(json_array_get(tables, i));
        found = name && lineage_has_doubts(p, name) ? name : NULL;
    }
    pipeline_unlock(p);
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
    pipeline_lock(p);
    const config *known = p->reloaded ? p->reloaded : p->config;
    bool is_current = !written->mistakes &&
                      config_restrictions_digest(written) == config_restrictions_digest(known);
    pipeline_unlock(p);
    config_free(written);
    if (is_current)
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID,
                  "%s has changed since the pipeline read it, so %s might be replicated without "
                  "the restrictions that the file gives it",
                  p->config->file, name);
    return tu_error_hint(err,
                         "Reload the pipeline with SIGHUP, or restart it, and then try again.");
}

tu_status pipeline_resync(pipeline *p, const json_t *tables, tu_error *err)
{
    TU_TRY(check_restrictions(p, tables, err));
    pipeline_lock(p);
    while (!p->in_session && !p->stopping && p->trouble.status == TU_OK)
        pipeline_wait(p, 50);
    tu_status st = p->in_session
                       ? check_tables(p, tables, err)
                       : tu_error_set(err, TU_E_RETRY, "the pipeline is not ready: %s",
                                      p->stopping ? "it is stopping" : p->trouble.message);
    if (st == TU_OK) {
        /* Saved now, so that it outlives a crash, and kept for the next plan in case it is not. */
        pipeline_apply_resync(p, tables);
        if (json_is_array(p->resyncs) && json_is_array(tables))
            json_array_extend(p->resyncs, (json_t *)tables);
        else if (!json_is_true(p->resyncs)) {
            json_decref(p->resyncs);
            p->resyncs = json_deep_copy(tables);
        }
        pipeline_wake(p);
        while (p->in_session && p->trouble.status == TU_OK && state_is_dirty(&p->state))
            pipeline_wait(p, 20);
    }
    pipeline_unlock(p);
    return st;
}

tu_status pipeline_resync_stopped(pipeline *p, const json_t *tables, tu_error *err)
{
    TU_TRY(pipeline_open(p, err));
    TU_TRY(pipeline_claim(p, NULL, err));
    TU_TRY(pipeline_load(p, err));
    state_begin_run(&p->state);
    /* A table that has not been seen yet may be named too, to let it replace rows in the sink. */
    if (check_tables(p, tables, err) != TU_OK) {
        TU_TRY(survey_tables(p, SURVEY_RUNNING, NULL, err));
        TU_TRY(check_tables(p, tables, err));
    }
    pipeline_apply_resync(p, tables);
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
    const char *why_not = why_not_reloaded(p->config, newer);
    if (why_not) {
        log_message(TU_LOG_ERROR, "%s %s; the pipeline continues with its old configuration",
                    p->config->file, why_not);
        config_free(newer);
        return;
    }
    log_message(TU_LOG_INFO, "reloading the table settings from %s; other keys need a restart",
                p->config->file);
    pipeline_lock(p);
    if (p->reloaded)
        config_free(p->reloaded);
    p->reloaded = newer;
    pipeline_wake(p);
    pipeline_unlock(p);
}

tu_status pipeline_query(pipeline *p, const char *sql, bool pretty, tu_buffer *out, tu_error *err)
{
    handle *sink = NULL;
    if (!p->sink_ops->query)
        return tu_error_set(err, TU_E_INVALID, "the sink \"%s\" runs no SQL", p->config->sink.name);
    TU_TRY(handle_open(p, &p->config->sink, &p->stopping, &sink, err));
    tu_status st = p->sink_ops->query(sink->self, sql, pretty, out, err);
    handle_close(&sink);
    return st;
}
