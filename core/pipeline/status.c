/* The document of `trueup status --json`. docs/commands.md describes its members. */
#include "catalog/verified.h"
#include "pipeline/internal.h"

#include <stdlib.h>

static LOCKED const char *state_name(const pipeline *p, const table *t, bool all_wait)
{
    if (all_wait || table_awaits_snapshot(t))
        return "copying";
    if (t->state.phase == TABLE_PARKED)
        return "parked";
    if (t->state.phase == TABLE_BLOCKED)
        return "blocked";
    return p->cx->config->start == START_SNAPSHOT_ONLY ? "copied" : "streaming";
}

static LOCKED json_t *table_status(const pipeline *p, const table *t, bool all_wait)
{
    json_t *json = json_object();
    char *name = t->projected_schema ? table_target_name(t, t->projected_schema) : NULL;
    bool waits = all_wait || t->state.phase == TABLE_WAITING;
    json_set_text(json, "table", t->name);
    json_object_set_new(json, "target", json_text(name));
    json_set_text(json, "state", state_name(p, t, all_wait));
    json_set_int(json, "rows_copied", waits ? 0 : t->snapshot_rows);
    if (waits || table_awaits_snapshot(t)) {
        json_set_int(json, "row_estimate", t->row_estimate);
        json_set_int(json, "chunks_done", waits ? 0 : t->chunks_done);
        json_set_int(json, "chunks", waits ? 0 : t->chunk_count);
    }
    json_set_int(json, "changes", t->changes);
    json_set_int(json, "unfit_values", t->unfit_values);
    json_set_int(json, "preserved_values",
                 t->options->on_unfit == TU_UNFIT_PRESERVE ? t->unfit_values : 0);
    if (table_has_recent_resnapshots(t))
        json_set_int(json, "resnapshots", (uint64_t)t->resnapshots);
    int64_t next_try = table_next_try(t);
    if (next_try > tu_wall_micros() && next_try != INT64_MAX && !all_wait)
        json_object_set_new(json, "next_try", json_time(next_try));
    if ((t->state.phase == TABLE_PARKED || t->state.phase == TABLE_BLOCKED) && !all_wait) {
        json_object_set_new(json, "since", json_time(t->parked_since));
        json_object_set_new(json, "reason", json_printable(t->parked_reason));
        json_object_set_new(json, "remedy", json_printable(t->parked_hint));
    }
    if (t->state.phase == TABLE_PARKED && !all_wait) {
        char *command = resync_command(p->cx, t->name);
        json_set_text(json, "command", command);
        free(command);
    }
    free(name);
    return json;
}

static void add_problem(pipeline *p, json_t *status, const char *side, tu_error *err)
{
    pipeline_advise(p, err);
    json_array_append_new(json_object_get(status, "problems"),
                          json_pack("{s:s,s:o,s:o,s:b}", "where", side, "message",
                                    json_printable(err->message), "remedy",
                                    json_printable(err->hint), "lasting",
                                    err->status == TU_E_POSITION_LOST));
}

/* No time can be named for a sink that is still owed a table's snapshot. */
static LOCKED bool awaits_snapshot(const pipeline *p, const stream *s)
{
    const table *t;
    for (size_t i = 0; (t = catalog_table_at(p->catalog, i)); i++)
        if (table_awaits_snapshot(t) && table_stream(t) == s)
            return true;
    return !stream_checkpoint(s) || state_header_flag(p->cx->state, "resync_all");
}

/* The age of what the sink is known to hold. A time that lies ahead comes from another clock. */
static LOCKED json_t *lag_seconds(const pipeline *p, const stream *s)
{
    int64_t until = awaits_snapshot(p, s) ? 0 : destination_complete_until(p->destination, s);
    int64_t milliseconds = (tu_wall_micros() - until) / 1000;
    return until > 0 && milliseconds >= 0 ? json_real((double)milliseconds / 1000) : json_null();
}

static json_t *known_or_null(int64_t number)
{
    return number < 0 ? json_null() : json_integer(number);
}

void status_measure(pipeline *p, handle **source, const atomic_bool *cancel, json_t *status)
{
    if (!p->cx->source_ops->measure || !config_follows_log(p->cx->config))
        return;
    tu_error err = {0};
    size_t i;
    json_t *item;
    tu_status st = handle_open(p->cx, &p->cx->config->source, cancel, source, &err);
    json_array_foreach (json_object_get(status, "streams"), i, item) {
        tu_lag lag = {sizeof lag, -1, -1};
        if (st == TU_OK)
            st = p->cx->source_ops->measure((*source)->self, json_get_text(item, "name"),
                                            json_get_text(item, "position"), &lag, &err);
        json_object_set_new(item, "lag_bytes", known_or_null(lag.behind_bytes));
        json_object_set_new(item, "retained_bytes", known_or_null(lag.retained_bytes));
        tu_error excess;
        if (retention_check(p->cx->config, &lag, &excess) != TU_OK)
            add_problem(p, status, "source", &excess);
    }
    if (st != TU_OK)
        add_problem(p, status, "source", &err);
}

void status_take_figures(json_t *status, const json_t *measured)
{
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(status, "streams"), i, item) {
        const json_t *other = json_array_get(json_object_get(measured, "streams"), i);
        const json_t *behind = json_object_get(other, "lag_bytes");
        if (!behind || !tu_text_equal(json_get_text(item, "name"), json_get_text(other, "name")))
            continue;
        json_object_set_new(item, "lag_bytes", json_deep_copy(behind));
        json_object_set_new(item, "retained_bytes",
                            json_deep_copy(json_object_get(other, "retained_bytes")));
    }
    json_array_foreach (json_object_get(measured, "problems"), i, item)
        json_array_append_new(json_object_get(status, "problems"), json_deep_copy(item));
}

/* The figures at the top are those of the stream that is worst off, which may be an unknown one. */
static void add_worst(json_t *status, const char *member)
{
    json_t *worst = json_null(), *item;
    size_t i;
    json_array_foreach (json_object_get(status, "streams"), i, item) {
        json_t *value = json_object_get(item, member);
        if (!json_is_number(value)) {
            worst = json_null();
            break;
        }
        if (json_number_value(value) >= json_number_value(worst))
            worst = value;
    }
    json_object_set(status, member, worst);
}

void status_conclude(json_t *status)
{
    add_worst(status, "lag_bytes");
    add_worst(status, "lag_seconds");
    add_worst(status, "retained_bytes");
}

static LOCKED json_t *outline(const pipeline *p)
{
    json_t *streams = json_array();
    bool all_wait = state_header_flag(p->cx->state, "resync_all");
    for (size_t i = 0; i < TU_MAX(capture_stream_count(p->capture), 1); i++) {
        const stream *s = capture_stream_at(p->capture, i);
        json_array_append_new(
            streams, json_pack("{s:s,s:o,s:o}", "name", s ? stream_name(s) : "main", "position",
                               json_text(all_wait || !s ? NULL : stream_checkpoint(s)),
                               "lag_seconds", s ? lag_seconds(p, s) : json_null()));
    }
    return json_pack("{s:o,s:[]}", "streams", streams, "problems");
}

json_t *status_outline(pipeline *p)
{
    engine_lock(p->cx);
    json_t *status = outline(p);
    engine_unlock(p->cx);
    return status;
}

const char *pipeline_unreadiness(const pipeline *p)
{
    tu_error why;
    return p->cx->stopping                      ? "stopping"
           : run_trouble(p->cx)                 ? "retrying"
           : pipeline_find_stall(p, &why)       ? "stalled"
           : !run_get_state(p->cx)->has_planned ? "starting"
                                                : NULL;
}

/* Whether a process with another state_dir runs the pipeline, or null if that cannot be told.
 * `source` may be NULL. */
static json_t *runs_elsewhere(pipeline *p, handle *source)
{
    json_t *home = state_header_get(p->cx->state, "home"), *own = pipeline_home(p);
    bool ran_here_last = home ? json_equal(home, own) : p->lock_file >= 0, claimed = false;
    /* A state that is kept in state_dir would not show that another process has taken over. */
    bool is_certain = home && ran_here_last && p->cx->sink_ops->load_state;
    tu_error ignored;
    json_decref(home);
    json_decref(own);
    if (is_certain)
        return json_false();
    bool has_answer = source && p->cx->source_ops->is_claimed &&
                      p->cx->source_ops->is_claimed(source->self, &claimed, &ignored) == TU_OK;
    if (claimed)
        return json_true();
    engine_lock(p->cx);
    bool is_loaded = catalog_is_loaded(p->catalog);
    engine_unlock(p->cx);
    /* A process that waits for its sink lets go of its claim between two attempts. */
    return ran_here_last || (has_answer && is_loaded) ? json_false() : json_null();
}

/* Without a process to ask, the source's word that nothing follows the checkpoint is the best
 * evidence there is. */
static LOCKED void note_caught_up(const pipeline *p, json_t *status)
{
    const target *tg;
    const stream *s;
    for (size_t i = 0; (tg = catalog_target_at(p->catalog, i)); i++)
        if (!target_has_no_ddl_due(tg))
            return;
    for (size_t i = 0; (s = capture_stream_at(p->capture, i)); i++) {
        json_t *item = json_array_get(json_object_get(status, "streams"), i);
        const json_t *behind = json_object_get(item, "lag_bytes");
        if (json_is_integer(behind) && !json_integer_value(behind) && !awaits_snapshot(p, s))
            json_object_set_new(item, "lag_seconds", json_real(0));
    }
}

static void describe_stopped(pipeline *p, handle *source, json_t *status)
{
    json_t *running = runs_elsewhere(p, source);
    json_object_set_new(status, "running", running);
    json_set_bool(status, "elsewhere", json_is_true(running));
    /* Only that process knows these. */
    if (!json_is_false(running))
        json_object_set_new(status, "ready", json_null());
    engine_lock(p->cx);
    note_caught_up(p, status);
    engine_unlock(p->cx);
}

static LOCKED void describe_engine(const pipeline *p, bool running, json_t *status)
{
    bool all_wait = state_header_flag(p->cx->state, "resync_all");
    const table *t;
    json_set_bool(status, "tables_known", catalog_is_loaded(p->catalog));
    for (size_t i = 0; (t = catalog_table_at(p->catalog, i)); i++)
        if (t->state.phase != TABLE_REMOVED)
            json_array_append_new(json_object_get(status, "tables"), table_status(p, t, all_wait));
    json_object_update_new(status, outline(p));
    json_set_bool(status, "ready", running && !pipeline_unreadiness(p));
    json_set_bool(status, "paused", capture_is_paused(p->capture));
    if (capture_is_paused(p->capture) && pause_ends_at(p->capture) != INT64_MAX)
        json_object_set_new(status, "paused_until",
                            json_time(TU_MIN(pause_ends_at(p->capture), INT64_MAX / 1000) * 1000));
    json_set_bool(status, "verifying", p->is_verifying);
    verified_describe(p->catalog, status);
    json_object_set_new(status, "counters", json_deep_copy(p->cx->tally.counters));
}

static json_t *describe(pipeline *p, bool running)
{
    json_t *status = json_pack("{s:s,s:b,s:b,s:[]}", "name", p->cx->config->name, "running",
                               running, "elsewhere", false, "tables");
    tu_error problem = {0}, shortfall;
    engine_lock(p->cx);
    describe_engine(p, running, status);
    const char *side = pipeline_find_stall(p, &problem);
    if (run_trouble(p->cx)) {
        side = running ? "pipeline" : "sink";
        problem = *run_trouble(p->cx);
    }
    bool is_short = durability_describe(p->side, &shortfall);
    engine_unlock(p->cx);
    if (side)
        add_problem(p, status, side, &problem);
    if (is_short)
        add_problem(p, status, "sink", &shortfall);
    if (running)
        json_set_bool(status, "under_replicated", is_short);
    return status;
}

/* What the source knows is shown even if the sink is down. */
static void load_stopped(pipeline *p)
{
    tu_error err = {0};
    bool is_loaded = pipeline_open(p, &err) == TU_OK && pipeline_load(p, &err) == TU_OK;
    engine_lock(p->cx);
    run_set_trouble(p->cx, is_loaded ? NULL : &err);
    engine_unlock(p->cx);
    pause_recall(p->capture);
}

json_t *pipeline_status(pipeline *p, bool running, bool ask_source)
{
    handle *source = NULL;
    if (!running)
        load_stopped(p);
    /* The source may take long, so it is asked first: all else is then as of the answer. */
    json_t *measured = ask_source ? status_outline(p) : NULL;
    if (measured)
        status_measure(p, &source, &p->cx->stopping, measured);
    json_t *status = describe(p, running);
    status_take_figures(status, measured);
    if (!running)
        describe_stopped(p, source ? source : p->source, status);
    handle_close(&source);
    json_decref(measured);
    status_conclude(status);
    return status;
}
