/* The start of a session. Each step can be cut short by a crash and done again. */
#include "catalog/verified.h"
#include "model/sink_schema.h"
#include "pipeline/internal.h"
#include "run/yield.h"
#include "sink/echo.h"
#include "util/text.h"

#include <stdlib.h>

/* No table streams during a plan, so one that has such tables waits this long for a snapshot, and
 * then leaves it to the session. */
enum { SNAPSHOT_PATIENCE_MS = 1000 };

typedef struct plan {
    pipeline *pipeline;
    context *cx;
    worker worker;
    char *identity;
    char *snapshot;
    bool is_first;       /* of this process */
    bool starts_streams; /* they get new positions */
    bool resumes;        /* a table is loaded on under a later snapshot than it began with */
} plan;

/* Turns the mistakes that only the source's catalog shows into one error. */
typedef struct mistakes {
    tu_report public;
    tu_error first;
} mistakes;

static void note_mistake(tu_report *report, tu_finding finding, const char *message,
                         const char *remedy, const char *sql)
{
    mistakes *m = (mistakes *)report;
    tu_error err;
    (void)sql;
    tu_error_fill(&err, TU_E_INVALID, "%s", message);
    tu_error_advise(&err, "%s", remedy ? remedy : "");
    if (finding == TU_FINDING_PROBLEM && m->first.status == TU_OK)
        m->first = err;
    else
        log_error(finding == TU_FINDING_PROBLEM ? TU_LOG_ERROR : TU_LOG_WARNING, NULL, &err);
}

static tu_status check_identity(plan *pl, tu_error *err)
{
    json_t *known = state_header_get(pl->cx->state, "source");
    bool differs = known && !tu_text_equal(json_string_value(known), pl->identity);
    if (differs)
        tu_error_fill(err, TU_E_POSITION_LOST,
                      "the state in the sink belongs to the source %s, but this is %s",
                      json_string_value(known), pl->identity);
    json_decref(known);
    engine_lock(pl->cx);
    run_dispatch(pl->cx, differs ? RUN_SOURCE_IS_OTHER : RUN_SOURCE_IS_SAME);
    engine_unlock(pl->cx);
    return differs ? TU_E_POSITION_LOST : TU_OK;
}

/* The targets that this process has filled are known for its own, even to a state that was emptied.
 */
static LOCKED void note_own_tables(const plan *pl)
{
    pipeline *p = pl->pipeline;
    const table *t;
    if (p->own_tables || pl->is_first)
        return;
    p->own_tables = json_array();
    for (size_t i = 0; (t = catalog_table_at(p->catalog, i)); i++)
        if (table_flows(t) && !t->state.keeps_rows)
            json_array_append_new(p->own_tables, json_text(t->name));
}

static tu_status load_state(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    context *cx = pl->cx;
    uint64_t unused;
    engine_lock(cx);
    if (p->reloaded)
        config_reload(cx->config, p->reloaded);
    p->reloaded = NULL;
    note_own_tables(pl);
    engine_unlock(cx);
    TU_TRY(pipeline_learn_name_rules(p, err));
    TU_TRY(pipeline_load(p, err));
    TU_TRY(dropped_review(p, err));
    engine_lock(cx);
    if (state_is_of_later_run(cx->state, state_newest_saved(cx->state))) {
        run_dispatch(cx, RUN_STATE_IS_NEWER);
        verified_clear(p->catalog);
    }
    engine_unlock(cx);
    for (bool has_rewound = true; has_rewound;) {
        state_begin_run(cx->state);
        TU_TRY(durability_review(p->sink, p->source, &has_rewound, err));
        if (has_rewound)
            TU_TRY(pipeline_load(p, err));
    }
    state_header_set(cx->state, "home", pipeline_home(p));
    return versions_take(p->sink, 1, &unused, err);
}

/* Does what earlier sessions have left undone, and what users have asked for since. */
static tu_status catch_up_on_work(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    engine_lock(pl->cx);
    catalog_ask_for_resync(p->catalog, p->resyncs);
    json_decref(p->resyncs);
    p->resyncs = NULL;
    catalog_drop_orphan_chunks(p->catalog);
    verified_save(p->catalog);
    engine_unlock(pl->cx);
    TU_TRY(targets_apply_ddl(p->sink, err));
    /* A verification that died may have left something. */
    if (pl->is_first && pl->cx->sink_ops->thaw)
        TU_TRY(pl->cx->sink_ops->thaw(p->sink->self, err));
    return pl->is_first ? targets_upgrade(p->sink, err) : TU_OK;
}

static tu_status review(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    if (!state_header_flag(pl->cx->state, "resync_all"))
        TU_TRY(check_identity(pl, err));
    engine_lock(pl->cx);
    review_checkpoints(p, &pl->starts_streams);
    engine_unlock(pl->cx);
    TU_TRY(review_streams(p, err));
    engine_lock(pl->cx);
    review_tables(p, pl->starts_streams);
    engine_unlock(pl->cx);
    return TU_OK;
}

static tu_status predict_targets(plan *pl, tu_report *report, tu_error *err)
{
    bool resyncs_all = state_header_flag(pl->cx->state, "resync_all");
    table *t;
    for (size_t i = 0; (t = table_at(pl->pipeline, i)); i++) {
        if (!t->projected_schema || !phase_is_active(t->state.phase))
            continue;
        engine_lock(pl->cx);
        if (resyncs_all)
            table_dispatch(t, EVENT_REPLACE_ALLOWED, NULL);
        engine_unlock(pl->cx);
        tu_status st = table_predict_targets(&pl->worker, t, err);
        if (st == TU_E_TABLE && run_is_first(pl->cx))
            tu_report_add(report, TU_FINDING_PROBLEM, err->hint, NULL, "%s", err->message);
        else
            TU_TRY(table_on_error(t, st, err));
    }
    return TU_OK;
}

static tu_status discover_tables(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    mistakes m = {.public = {sizeof(tu_report), note_mistake}};
    table *t;
    TU_TRY(catalog_poll(p->catalog, p->source, POLL_PLAN, pl->is_first ? &m.public : NULL, err));
    if (m.first.status == TU_OK) {
        for (size_t i = 0; (t = table_at(p, i)); i++)
            TU_TRY(review_configuration(&pl->worker, t, err));
        TU_TRY(targets_apply_ddl(p->sink, err));
        TU_TRY(predict_targets(pl, &m.public, err));
    }
    *err = m.first;
    return m.first.status;
}

static tu_status first_position(plan *pl, const stream *s, stream_plan how, char **position,
                                tu_error *err)
{
    const tu_source_ops *ops = pl->cx->source_ops;
    void *source = pl->pipeline->source->self;
    if (how == STREAM_START_AT) {
        tu_lag lag = {sizeof lag, -1, -1};
        *position = tu_strdup(pl->cx->config->start_position);
        return ops->measure ? ops->measure(source, stream_name(s), *position, &lag, err) : TU_OK;
    }
    if (ops->establish)
        return ops->establish(source, stream_name(s), TU_ESTABLISH_ANEW, position, err);
    *position = tu_strdup("");
    return TU_OK;
}

static tu_status start_streams(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    context *cx = pl->cx;
    stream *s;
    /* Said first, so that the next run takes what it finds on the source for the pipeline's. */
    if (!(setup_flags(cx) & TU_SETUP_PAST))
        state_header_set(cx->state, "establishing", json_true());
    TU_TRY(sink_save_state(p->sink, err));
    for (size_t i = 0; (s = stream_at(p, i)); i++) {
        char *position = NULL;
        int64_t began = tu_wall_micros();
        engine_lock(cx);
        stream_plan how = review_stream(p, s);
        engine_unlock(cx);
        tu_status st = how == STREAM_RESUME ? TU_OK : first_position(pl, s, how, &position, err);
        engine_lock(cx);
        if (position && cx->source_ops->establish && how != STREAM_START_AT)
            lag_rewind(s, began);
        stream_set_position(s, position ? position : stream_checkpoint(s), true);
        engine_unlock(cx);
        free(position);
        TU_TRY(st);
    }
    crash_point("after_establish");
    return TU_OK;
}

typedef struct chunk_list {
    tu_texts public;
    table *table;
} chunk_list;

static void add_chunk(tu_texts *texts, const char *token)
{
    table *t = ((chunk_list *)texts)->table;
    engine_lock(t->cx);
    TU_PUSH(t->chunks, t->chunk_count, ((chunk){.token = tu_strdup(token), .is_unread = true}));
    engine_unlock(t->cx);
}

/* The position of the plan's snapshot in the table's stream. The caller frees it. */
static tu_status locate_snapshot(const plan *pl, const table *t, char **position, tu_error *err)
{
    engine_lock(pl->cx);
    const char *name = stream_name(table_stream(t));
    engine_unlock(pl->cx);
    return pl->cx->source_ops->locate(pl->pipeline->source->self, name, TU_PLACE_SNAPSHOT, position,
                                      err);
}

static tu_status split_table(const plan *pl, table *t, tu_error *err)
{
    const context *cx = pl->cx;
    void *source = pl->pipeline->source->self;
    chunk_list chunks = {{sizeof(tu_texts), add_chunk}, t};
    tu_source_table wanted = {sizeof wanted, t->projected_schema, t->descriptor};
    if (config_follows_log(cx->config) && cx->source_ops->locate_table)
        TU_TRY(cx->source_ops->locate_table(source, &wanted, &t->snapshot_position, err));
    else if (config_follows_log(cx->config))
        TU_TRY(locate_snapshot(pl, t, &t->snapshot_position, err));
    wanted.after = t->snapshot_position;
    uint64_t rows = (uint64_t)cx->config->split_rows;
    if (cx->traits.most_chunks)
        rows = TU_MAX(rows, t->row_estimate / cx->traits.most_chunks);
    return cx->source_ops->split(source, &wanted, rows, &chunks.public, err);
}

/* Changes nothing in the sink. A target that only some rows lead to is opened when one does. */
static tu_status examine_table(plan *pl, table *t, tu_error *err)
{
    engine_lock(pl->cx);
    table_forget_chunks(t);
    text_replace(&t->snapshot_position, NULL);
    text_replace(&t->resumed_at, NULL);
    t->chunks_done = t->snapshot_rows = t->unfit_values = 0;
    t->has_snapshot = pl->snapshot != NULL;
    engine_unlock(pl->cx);

    TU_TRY(table_predict_targets(&pl->worker, t, err));
    if (t->has_snapshot)
        TU_TRY(split_table(pl, t, err));
    for (size_t i = 0; i < t->target_count; i++) {
        if (!t->targets[i]->is_predicted)
            continue;
        TU_TRY(target_examine(pl->pipeline->sink, t->targets[i], err));
        engine_lock(pl->cx);
        echo_skip_snapshot(t->targets[i]);
        target_announce(t->targets[i]);
        engine_unlock(pl->cx);
        state_renew(pl->cx->state, "target/", t->targets[i]->name);
    }
    /* The last plan's records must not come to describe the tables that this one makes. */
    state_renew(pl->cx->state, "table/", t->name);
    return TU_OK;
}

static tu_status start_table(plan *pl, table *t, uint64_t version, tu_error *err)
{
    handle *sink = pl->pipeline->sink;
    uint64_t previous = t->snapshot_version;
    t->snapshot_version = version;
    for (size_t i = 0; i < t->target_count; i++) {
        tu_status st = t->targets[i]->is_predicted ? target_open(sink, t->targets[i], err) : TU_OK;
        if (st != TU_OK) {
            t->snapshot_version = previous;
            return st;
        }
    }
    engine_lock(pl->cx);
    t->parked_since = 0;
    table_note_configuration(t);
    table_dispatch(t, t->has_snapshot ? EVENT_SNAPSHOT_STARTED : EVENT_FOLLOWED, NULL);
    engine_unlock(pl->cx);
    return TU_OK;
}

static tu_status resume_table(plan *pl, table *t, tu_error *err)
{
    pipeline *p = pl->pipeline;
    for (size_t i = 0; i < t->target_count && phase_flows(t->state.phase); i++) {
        target *tg = t->targets[i];
        if (!tg->is_predicted)
            continue;
        engine_lock(pl->cx);
        tu_status st = review_target(tg, err);
        engine_unlock(pl->cx);
        TU_TRY(st);
        /* No table streams during a plan, so a later one leaves this to the destination. */
        if (!pl->is_first && t->state.phase == TABLE_STREAMING)
            continue;
        st = target_open(p->sink, tg, err);
        if (t->state.phase != TABLE_STREAMING || !echo_may_follow(tg, st))
            TU_TRY(st);
    }
    for (size_t i = 0; i < t->chunk_count; i++)
        t->chunks[i].is_unread = false;
    pl->resumes |= t->state.phase == TABLE_SNAPSHOTTING;
    return TU_OK;
}

static bool is_resumed(const table *t)
{
    return phase_flows(t->state.phase);
}

static tu_status resume_tables(plan *pl, tu_error *err)
{
    table *t;
    for (size_t i = 0; (t = table_at(pl->pipeline, i)); i++)
        if (t->state.phase == TABLE_SWAPPING)
            TU_TRY(table_on_error(
                t, destination_end_snapshot(pl->pipeline->destination, &pl->worker, t, err), err));
    if (pl->is_first)
        TU_TRY(targets_survey(pl->pipeline->sink, is_resumed, err));
    for (size_t i = 0; (t = table_at(pl->pipeline, i)); i++) {
        if (is_resumed(t))
            TU_TRY(table_on_error(t, resume_table(pl, t, err), err));
        engine_lock(pl->cx);
        for (size_t j = 0; t->state.phase == TABLE_WAITING && j < t->target_count; j++) {
            target_dispatch(t->targets[j], TARGET_CLOSED);
            t->targets[j]->is_examined = false;
        }
        engine_unlock(pl->cx);
    }
    targets_end_survey(pl->pipeline->sink);
    return TU_OK;
}

/* The last session may have left a snapshot. It is good only if no stream has passed it. */
static tu_status check_snapshot(plan *pl, tu_error *err)
{
    const tu_source_ops *ops = pl->cx->source_ops;
    bool is_passed = false;
    const stream *s;
    for (size_t i = 0; config_follows_log(pl->cx->config) && (s = stream_at(pl->pipeline, i));
         i++) {
        char *place = NULL;
        TU_TRY(ops->locate(pl->pipeline->source->self, stream_name(s), TU_PLACE_SNAPSHOT, &place,
                           err));
        engine_lock(pl->cx);
        is_passed |= ops->compare(stream_position(s), place) > 0;
        engine_unlock(pl->cx);
        free(place);
    }
    return is_passed ? tu_error_set(err, TU_E_SNAPSHOT_LOST,
                                    "the stream is already past the snapshot's position")
                     : TU_OK;
}

/* It leaves `pl->snapshot` NULL if no table needs one, or if those that do must go on waiting. */
static tu_status take_snapshot(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    context *cx = pl->cx;
    engine_lock(cx);
    bool resumes = catalog_count_in(p->catalog, TABLE_SNAPSHOTTING);
    bool is_needed =
        run_takes_snapshots(cx) && (resumes || catalog_count_in(p->catalog, TABLE_WAITING));
    bool others_wait = !pl->starts_streams && !resumes &&
                       catalog_count_in(p->catalog, TABLE_STREAMING) &&
                       cx->config->start != START_SNAPSHOT_ONLY;
    engine_unlock(cx);
    if (!is_needed && cx->source_ops->end_snapshot)
        yield_end_snapshot(p->source);
    if (!is_needed)
        return TU_OK;
    /* No stream is being read, so the barrier need not be placed. */
    barrier *b = barrier_new(p->capture, BARRIER_SNAPSHOT, &cx->stopping);
    tu_status st =
        barrier_take_snapshot(b, p->source, setup_snapshot_flags(p->catalog),
                              others_wait ? SNAPSHOT_PATIENCE_MS : INT64_MAX, &pl->snapshot, err);
    engine_lock(cx);
    barrier_free(b);
    engine_unlock(cx);
    if (st != TU_OK)
        return st == TU_E_RETRY && others_wait ? TU_OK : st;
    return check_snapshot(pl, err);
}

static tu_status note_resumed_snapshots(const plan *pl, tu_error *err)
{
    bool matters = pl->snapshot && sink_logs_changes(pl->cx->traits.flags);
    table *t;
    for (size_t i = 0; matters && (t = table_at(pl->pipeline, i)); i++) {
        char *position = NULL;
        if (t->state.phase != TABLE_SNAPSHOTTING || !t->chunks_done)
            continue;
        TU_TRY(locate_snapshot(pl, t, &position, err));
        engine_lock(pl->cx);
        text_replace(&t->resumed_at, position);
        table_save(t);
        engine_unlock(pl->cx);
        free(position);
    }
    return TU_OK;
}

static bool is_startable(const table *t)
{
    return t->state.phase == TABLE_WAITING && t->is_listed;
}

static tu_status examine_tables(plan *pl, tu_error *err)
{
    table *t;
    for (size_t i = 0; !pl->cx->source_ops->tables && (t = table_at(pl->pipeline, i)); i++)
        t->is_listed |= t->projected_schema != NULL;
    TU_TRY(targets_survey(pl->pipeline->sink, is_startable, err));
    for (size_t i = 0; (t = table_at(pl->pipeline, i)); i++) {
        if (!is_startable(t))
            continue;
        tu_status st = examine_table(pl, t, err);
        t->is_listed = st != TU_E_RECOPY;
        TU_TRY(table_on_error(t, st, err));
    }
    return TU_OK;
}

static tu_status start_tables(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    uint64_t first_version;
    table *t;
    TU_TRY(take_snapshot(pl, err));
    /* A table that the next poll found would otherwise be streamed without its rows. */
    if (!pl->snapshot && run_takes_snapshots(pl->cx))
        return TU_OK;
    TU_TRY(note_resumed_snapshots(pl, err));
    /* A table's changes are wanted from the snapshot on, so that is where its schema is taken. */
    TU_TRY(
        catalog_poll(p->catalog, p->source, pl->snapshot ? POLL_SNAPSHOT : POLL_PLAN, NULL, err));
    TU_TRY(targets_apply_ddl(p->sink, err));
    TU_TRY(examine_tables(pl, err));
    TU_TRY(sink_save_state(p->sink, err));
    engine_lock(pl->cx);
    size_t count = catalog_table_count(p->catalog);
    engine_unlock(pl->cx);
    TU_TRY(versions_take(p->sink, count, &first_version, err));
    TU_TRY(targets_make_ahead(p->sink, is_startable, first_version, err));
    for (size_t i = 0; i < count; i++)
        if (is_startable(t = table_at(p, i)))
            TU_TRY(table_on_error(t, start_table(pl, t, first_version + i, err), err));
    return TU_OK;
}

static tu_status save_plan(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    context *cx = pl->cx;
    tu_record *records = NULL;
    size_t count = 0;
    stream *s;
    state_header_set(cx->state, "source", pl->identity ? json_text(pl->identity) : NULL);
    engine_lock(cx);
    for (size_t i = 0; pl->starts_streams && (s = capture_stream_at(p->capture, i)); i++)
        TU_PUSH(records, count,
                checkpoint_record(p->destination, s, stream_position(s), lag_read_until(s)));
    engine_unlock(cx);
    crash_point("before_plan_saved");
    tu_status st = sink_end(p->sink, sink_begin(p->sink, err), records, count, err);

    engine_lock(cx);
    for (size_t i = 0; i < count; i++) {
        s = capture_stream_at(p->capture, i);
        if (st == TU_OK)
            stream_set_checkpoint(s, stream_position(s));
        free((char *)records[i].key);
        free((char *)records[i].value);
    }
    engine_unlock(cx);
    free(records);
    TU_TRY(st);
    state_header_set(cx->state, "begun", json_true());
    catalog_note_selection(p->catalog);
    state_header_set(cx->state, "establishing", NULL);
    state_header_set(cx->state, "resync_all", NULL);
    return sink_save_state(p->sink, err);
}

static tu_status make_plan(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    TU_TRY(pipeline_claim(p, &pl->identity, err));
    TU_TRY(load_state(pl, err));
    TU_TRY(catch_up_on_work(pl, err));
    TU_TRY(review(pl, err));
    TU_TRY(discover_tables(pl, err));
    TU_TRY(setup_prepare(p->catalog, p->source, err));
    crash_point("after_prepare");
    TU_TRY(resume_tables(pl, err));
    if (pl->starts_streams)
        TU_TRY(start_streams(pl, err));
    TU_TRY(start_tables(pl, err));
    return save_plan(pl, err);
}

tu_status session_plan(pipeline *p, char **snapshot, tu_error *err)
{
    context *cx = p->cx;
    plan pl = {p, cx, {.cx = cx, .cancel = &cx->stopping}};
    engine_lock(cx);
    p->planning_since = tu_clock_ms();
    pl.is_first = !run_get_state(cx)->has_planned;
    engine_unlock(cx);
    tu_status st = make_plan(&pl, err);
    targets_end_survey(pl.pipeline->sink);
    worker_close(&pl.worker);
    free(pl.identity);
    *snapshot = pl.snapshot;

    engine_lock(cx);
    /* A snapshot that was resumed is whole only once the changes since its start have been applied.
     */
    capture_set_reading(p->capture, cx->config->start != START_SNAPSHOT_ONLY || pl.resumes);
    p->planning_since = 0;
    engine_unlock(cx);
    if (st == TU_OK) {
        json_decref(p->own_tables);
        p->own_tables = NULL;
    }
    return st;
}
