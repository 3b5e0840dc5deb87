/* The start of a session. Each step can be cut short by a crash and done again. */
#include "engine/checkpoints.h"
#include "engine/echo.h"
#include "engine/session.h"
#include "engine/yield.h"
#include "runtime/faults.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdlib.h>

/* No table streams during a plan, so one that has such tables waits this long for a snapshot, and
 * then leaves it to the session. */
enum { SNAPSHOT_PATIENCE_MS = 1000 };

typedef struct plan {
    pipeline *pipeline;
    worker worker;
    char *identity;
    char *snapshot;
    bool establishing; /* the streams get new positions */
    bool resumes;      /* a copy goes on under a later snapshot than it began with */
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
    pipeline *p = pl->pipeline;
    json_t *known = state_header_get(&p->state, "source");
    bool differs = known && !tu_text_equal(json_string_value(known), pl->identity);
    if (differs)
        tu_error_fill(err, TU_E_POSITION_LOST,
                      "the state in the sink belongs to the source %s, but this is %s",
                      json_string_value(known), pl->identity);
    json_decref(known);
    pipeline_lock(p);
    p->source_differs = differs;
    pipeline_unlock(p);
    return differs ? TU_E_POSITION_LOST : TU_OK;
}

static tu_status check_positions(pipeline *p, tu_error *err)
{
    for (size_t i = 0; i < p->stream_count && p->source_ops->measure; i++) {
        tu_lag lag = {sizeof lag, -1, -1};
        if (p->streams[i].saved && config_follows_log(p->config))
            TU_TRY(p->source_ops->measure(p->source->self, p->streams[i].name, p->streams[i].saved,
                                          &lag, err));
    }
    return TU_OK;
}

static void forget_positions(pipeline *p)
{
    pipeline_lock(p);
    for (size_t i = 0; i < p->stream_count; i++) {
        state_put_json(&p->state, "stream/", p->streams[i].name, NULL);
        text_replace(&p->streams[i].saved, NULL);
    }
    pipeline_unlock(p);
}

/* The targets that this process has filled are known for its own, even to a state that was emptied.
 */
static void note_own_tables(pipeline *p)
{
    if (p->own_tables || !p->planned_once)
        return;
    p->own_tables = json_array();
    for (size_t i = 0; i < p->table_count; i++)
        if (table_flows(p, p->tables[i]) && !p->tables[i]->keeps_rows)
            json_array_append_new(p->own_tables, json_text(p->tables[i]->name));
}

/* Decides whether the streams go on from where they are. */
static tu_status judge_streams(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    const config *c = p->config;
    bool anew = state_header_flag(&p->state, "resync_all");
    if (!anew)
        TU_TRY(check_identity(pl, err));
    pipeline_hold(p);
    if (anew || p->position_lost || p->shared)
        forget_positions(p);
    /* Unlike `resync`, this gives no leave to replace rows that are not known to be ours. */
    if (p->position_lost) {
        state_header_set(&p->state, "establishing", json_true());
        state_header_set(&p->state, "begun", json_true());
        pipeline_apply_resync(p, p->table_count ? NULL : p->own_tables);
    }
    pipeline_release(p);
    TU_TRY(check_positions(p, err));
    if (!config_follows_log(c)) {
        /* What is copied now no longer matches a position that an earlier run left. */
        forget_positions(p);
        return TU_OK;
    }

    for (size_t i = 0; i < p->stream_count; i++)
        pl->establishing |= !p->streams[i].saved;
    bool ours =
        anew || state_header_flag(&p->state, "establishing") || (setup_flags(p) & TU_SETUP_PAST);
    for (size_t i = 0; i < p->stream_count && !ours && p->source_ops->establish; i++)
        if (!p->streams[i].saved)
            TU_TRY(p->source_ops->establish(p->source->self, p->streams[i].name, TU_ESTABLISH_PROBE,
                                            NULL, err));
    return TU_OK;
}

/* In a change log, the rows of a later snapshot would be newer than the changes that follow them.
 */
static bool may_resume(const pipeline *p, const table *t)
{
    uint32_t flags = p->traits.flags & (TU_SINK_CHANGE_LOG | TU_SINK_SKIPS_TRUNCATES);
    return table_is_resumable(p, t) && (flags != TU_SINK_CHANGE_LOG || table_is_copied(t));
}

/* Sends back to waiting the tables whose copy cannot be built on. */
static void judge_tables(plan *pl)
{
    pipeline *p = pl->pipeline;
    bool anew = state_header_flag(&p->state, "resync_all");
    for (size_t i = 0; i < p->table_count; i++) {
        table *t = p->tables[i];
        bool resumable = may_resume(p, t);
        bool untried =
            t->phase == TABLE_PARKED && !t->copy_version && !t->declined && !p->planned_once;
        bool gap = pl->establishing && p->source_ops->begin_snapshot && table_flows(p, t);
        t->replace |= anew;
        if (gap && t->keeps_rows && !t->replace)
            table_absorb(
                p, t, TU_E_RECOPY,
                &(tu_error){.message = "the source can no longer resume from the checkpoint"});
        else if (anew || untried || gap || (t->phase == TABLE_COPYING && !resumable))
            table_enter(p, t, TABLE_WAITING);
    }
}

/* The configuration may have changed what is carried of a table. */
static tu_status reconfigure(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    tu_status st = TU_OK;
    pipeline_hold(p);
    for (size_t i = 0; i < p->table_count && st == TU_OK; i++)
        if (config_follows_log(p->config) || p->tables[i]->phase != TABLE_STREAMING)
            st = table_evolve(&pl->worker, &(event){.table = p->tables[i], .kind = TU_CHANGE_ALTER},
                              err);
    pipeline_release(p);
    return st;
}

static tu_status predict(plan *pl, tu_report *report, tu_error *err)
{
    pipeline *p = pl->pipeline;
    for (size_t i = 0; i < p->table_count; i++) {
        table *t = p->tables[i];
        if (!t->schema || t->phase > TABLE_STREAMING)
            continue;
        t->replace |= state_header_flag(&p->state, "resync_all");
        tu_status st = worker_predict_outputs(&pl->worker, t, err);
        if (st == TU_E_TABLE && report && pipeline_is_new(p))
            tu_report_add(report, TU_FINDING_PROBLEM, err->hint, NULL, "%s", err->message);
        else
            TU_TRY(table_absorb(p, t, st, err));
    }
    return TU_OK;
}

static tu_status survey_and_predict(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    mistakes m = {.public = {sizeof(tu_report), note_mistake}};
    TU_TRY(survey_tables(p, SURVEY_PLAN, p->planned_once ? NULL : &m.public, err));
    if (m.first.status == TU_OK) {
        TU_TRY(reconfigure(pl, err));
        TU_TRY(outputs_settle(p->sink, err));
        TU_TRY(predict(pl, &m.public, err));
    }
    *err = m.first;
    return m.first.status;
}

static tu_status first_position(plan *pl, const stream *s, char **position, tu_error *err)
{
    pipeline *p = pl->pipeline;
    const tu_source_ops *ops = p->source_ops;
    if (setup_flags(p) & TU_SETUP_PAST) {
        tu_lag lag = {sizeof lag, -1, -1};
        *position = tu_strdup(p->config->start_position);
        return ops->measure ? ops->measure(p->source->self, s->name, *position, &lag, err) : TU_OK;
    }
    if (ops->establish)
        return ops->establish(p->source->self, s->name, TU_ESTABLISH_ANEW, position, err);
    *position = tu_strdup("");
    return TU_OK;
}

static tu_status establish(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    /* Said first, so that the next run knows what it finds on the source for ours. */
    if (!(setup_flags(p) & TU_SETUP_PAST))
        state_header_set(&p->state, "establishing", json_true());
    TU_TRY(sink_save_state(p->sink, err));
    for (size_t i = 0; i < p->stream_count; i++) {
        stream *s = &p->streams[i];
        char *position = NULL;
        int64_t began = tu_wall_micros();
        tu_status st = s->saved ? TU_OK : first_position(pl, s, &position, err);
        pipeline_lock(p);
        if (position && p->source_ops->establish && !(setup_flags(p) & TU_SETUP_PAST))
            s->lag.read_until = began;
        text_replace(&s->read, position ? position : s->saved);
        pipeline_unlock(p);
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
    TU_PUSH(t->chunks, t->chunk_count, ((chunk){.token = tu_strdup(token), .is_unread = true}));
}

static tu_status plan_chunks(pipeline *p, table *t, tu_error *err)
{
    chunk_list chunks = {{sizeof(tu_texts), add_chunk}, t};
    tu_source_table wanted = {.size = sizeof wanted, .schema = t->schema, .mark = t->mark};
    if (config_follows_log(p->config) && p->source_ops->locate_table)
        TU_TRY(p->source_ops->locate_table(p->source->self, &wanted, &t->after, err));
    else if (config_follows_log(p->config))
        TU_TRY(p->source_ops->locate(p->source->self, stream_find(p, t->stream)->name,
                                     TU_PLACE_SNAPSHOT, &t->after, err));
    wanted.after = t->after;
    uint64_t rows = (uint64_t)p->config->split_rows;
    if (p->traits.most_chunks)
        rows = TU_MAX(rows, t->row_estimate / p->traits.most_chunks);
    return p->source_ops->split(p->source->self, &wanted, rows, &chunks.public, err);
}

/* Changes nothing in the sink. An output that only some rows lead to is opened when one does. */
static tu_status examine_table(plan *pl, table *t, tu_error *err)
{
    pipeline *p = pl->pipeline;
    pipeline_lock(p);
    while (t->chunk_count)
        free(t->chunks[--t->chunk_count].token);
    text_replace(&t->after, NULL);
    text_replace(&t->resumed_at, NULL);
    t->chunks_done = t->rows_copied = t->unfit_values = 0;
    t->copied = pl->snapshot != NULL;
    pipeline_unlock(p);

    TU_TRY(worker_predict_outputs(&pl->worker, t, err));
    if (t->copied)
        TU_TRY(plan_chunks(p, t, err));
    for (size_t i = 0; i < t->output_count; i++)
        if (t->outputs[i]->predicted) {
            TU_TRY(output_examine(p->sink, t->outputs[i], err));
            echo_admit(p, t->outputs[i]);
            output_announce(p, t->outputs[i]);
        }
    return TU_OK;
}

static tu_status start_table(plan *pl, table *t, tu_error *err)
{
    pipeline *p = pl->pipeline;
    uint64_t previous = t->copy_version;
    TU_TRY(versions_take(p->sink, 1, &t->copy_version, err));
    for (size_t i = 0; i < t->output_count; i++) {
        tu_status st = t->outputs[i]->predicted ? output_open(p->sink, t->outputs[i], err) : TU_OK;
        if (st != TU_OK) {
            t->copy_version = previous;
            return st;
        }
    }
    t->parked_since = 0;
    table_note_configuration(p, t);
    t->keeps_rows |= !t->copied && (p->traits.flags & TU_SINK_APPENDS);
    table_enter(p, t, t->copied ? TABLE_COPYING : TABLE_STREAMING);
    return TU_OK;
}

static tu_status resume_table(plan *pl, table *t, tu_error *err)
{
    pipeline *p = pl->pipeline;
    if (t->phase == TABLE_SWAPPING)
        TU_TRY(finish_copy(&pl->worker, t, err));
    for (size_t i = 0; i < t->output_count; i++) {
        output *o = t->outputs[i];
        if (!o->predicted)
            continue;
        if (!o->saved || o->copy_version != t->copy_version)
            return tu_error_set(err, TU_E_RECOPY, "its target is now \"%s\"", o->name);
        /* No table streams during a plan, so a later one leaves this to the writer. */
        if (p->planned_once && t->phase == TABLE_STREAMING)
            continue;
        tu_status st = output_open(p->sink, o, err);
        if (t->phase != TABLE_STREAMING || !echo_may_follow(o, st))
            TU_TRY(st);
    }
    for (size_t i = 0; i < t->chunk_count; i++)
        t->chunks[i].is_unread = false;
    pl->resumes |= t->phase == TABLE_COPYING;
    return TU_OK;
}

static tu_status resume_tables(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    for (size_t i = 0; i < p->table_count; i++) {
        table *t = p->tables[i];
        if (table_flows(p, t))
            TU_TRY(table_absorb(p, t, resume_table(pl, t, err), err));
        for (size_t j = 0; t->phase == TABLE_WAITING && j < t->output_count; j++)
            t->outputs[j]->open = t->outputs[j]->examined = false;
    }
    return TU_OK;
}

/* The last session may have left a snapshot. It is good only if no stream has passed it. */
static tu_status check_snapshot(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    bool passed = false;
    for (size_t i = 0; i < p->stream_count && config_follows_log(p->config); i++) {
        char *place = NULL;
        TU_TRY(p->source_ops->locate(p->source->self, p->streams[i].name, TU_PLACE_SNAPSHOT, &place,
                                     err));
        passed |= p->source_ops->compare(p->streams[i].read, place) > 0;
        free(place);
    }
    return passed ? tu_error_set(err, TU_E_SNAPSHOT_LOST,
                                 "the stream is already past the snapshot's position")
                  : TU_OK;
}

/* `*deferred` says that the tables that wait are to go on waiting. */
static tu_status get_snapshot(plan *pl, bool *deferred, tu_error *err)
{
    pipeline *p = pl->pipeline;
    if (!pipeline_copies(p) || !(tables_in(p, TABLE_WAITING) + tables_in(p, TABLE_COPYING))) {
        if (p->source_ops->end_snapshot)
            yield_end_snapshot(p->source);
        return TU_OK;
    }
    bool others_wait = !pl->establishing && !tables_in(p, TABLE_COPYING) &&
                       tables_in(p, TABLE_STREAMING) && p->config->start != START_SNAPSHOT_ONLY;
    hold none = hold_new(p, &p->stopping);
    tu_status st =
        hold_snapshot(&none, p->source, setup_copy_flags(p),
                      others_wait ? SNAPSHOT_PATIENCE_MS : INT64_MAX, &pl->snapshot, err);
    *deferred = st == TU_E_RETRY && others_wait;
    if (st != TU_OK)
        return *deferred ? TU_OK : st;
    return check_snapshot(pl, err);
}

static tu_status note_resumed_copies(const plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    for (size_t i = 0; i < p->table_count && pl->snapshot && sink_logs_changes(p); i++) {
        table *t = p->tables[i];
        char *position = NULL;
        if (t->phase != TABLE_COPYING || !t->chunks_done)
            continue;
        TU_TRY(p->source_ops->locate(p->source->self, stream_find(p, t->stream)->name,
                                     TU_PLACE_SNAPSHOT, &position, err));
        text_replace(&t->resumed_at, position);
        free(position);
        table_save(p, t);
    }
    return TU_OK;
}

static tu_status start_tables(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    bool deferred = false;
    TU_TRY(get_snapshot(pl, &deferred, err));
    if (deferred)
        return TU_OK;
    TU_TRY(note_resumed_copies(pl, err));
    /* A table's changes are wanted from the snapshot on, so that is where its shape is taken. */
    TU_TRY(survey_tables(p, pl->snapshot ? SURVEY_SNAPSHOT : SURVEY_PLAN, NULL, err));
    TU_TRY(outputs_settle(p->sink, err));
    for (size_t i = 0; i < p->table_count; i++) {
        table *t = p->tables[i];
        t->listed |= !p->source_ops->tables && t->schema;
        if (t->phase != TABLE_WAITING || !t->listed)
            continue;
        tu_status st = examine_table(pl, t, err);
        t->listed = st != TU_E_RECOPY;
        TU_TRY(table_absorb(p, t, st, err));
    }
    TU_TRY(sink_save_state(p->sink, err));
    for (size_t i = 0; i < p->table_count; i++) {
        table *t = p->tables[i];
        if (t->phase == TABLE_WAITING && t->listed)
            TU_TRY(table_absorb(p, t, start_table(pl, t, err), err));
    }
    return TU_OK;
}

static tu_status save_plan(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    tu_record *records = tu_alloc(p->stream_count * sizeof *records);
    size_t count = 0;
    state_header_set(&p->state, "source", pl->identity ? json_text(pl->identity) : NULL);
    for (size_t i = 0; i < p->stream_count && pl->establishing; i++)
        records[count++] =
            stream_record(p, &p->streams[i], p->streams[i].read, p->streams[i].lag.read_until);
    crash_point("before_plan_saved");
    tu_status st = sink_end(p->sink, sink_begin(p->sink, err), records, count, err);

    pipeline_lock(p);
    for (size_t i = 0; i < count; i++) {
        if (st == TU_OK)
            text_replace(&p->streams[i].saved, p->streams[i].read);
        free((char *)records[i].key);
        free((char *)records[i].value);
    }
    pipeline_unlock(p);
    free(records);
    TU_TRY(st);
    state_header_set(&p->state, "begun", json_true());
    survey_note_selection(p);
    state_header_set(&p->state, "establishing", NULL);
    state_header_set(&p->state, "resync_all", NULL);
    return sink_save_state(p->sink, err);
}

static tu_status make_plan(plan *pl, tu_error *err)
{
    pipeline *p = pl->pipeline;
    uint64_t unused;
    TU_TRY(pipeline_claim(p, &pl->identity, err));
    pipeline_lock(p);
    if (p->reloaded)
        config_reload(p->config, p->reloaded);
    p->reloaded = NULL;
    note_own_tables(p);
    pipeline_unlock(p);
    TU_TRY(pipeline_learn_name_rules(p, err));
    TU_TRY(pipeline_load(p, err));
    TU_TRY(dropped_review(p, err));
    /* What was lost is a position that another process has since left behind. */
    if (state_is_of_later_run(&p->state, state_newest_saved(&p->state))) {
        pipeline_lock(p);
        p->position_lost = false;
        verified_clear(&p->verified);
        pipeline_unlock(p);
    }
    state_begin_run(&p->state);
    TU_TRY(durability_review(p, err));
    state_header_set(&p->state, "home", pipeline_home(p));
    TU_TRY(versions_take(p->sink, 1, &unused, err));
    pipeline_lock(p);
    pipeline_apply_resync(p, p->resyncs);
    json_decref(p->resyncs);
    p->resyncs = NULL;
    verified_save(p);
    pipeline_unlock(p);
    TU_TRY(outputs_settle(p->sink, err));
    /* A verification that died may have left something. */
    if (!p->planned_once && p->sink_ops->thaw)
        TU_TRY(p->sink_ops->thaw(p->sink->self, err));
    if (!p->planned_once)
        TU_TRY(outputs_upgrade(p->sink, err));

    TU_TRY(judge_streams(pl, err));
    judge_tables(pl);
    TU_TRY(survey_and_predict(pl, err));
    TU_TRY(setup_prepare(p, err));
    crash_point("after_prepare");
    TU_TRY(resume_tables(pl, err));
    if (pl->establishing)
        TU_TRY(establish(pl, err));
    TU_TRY(start_tables(pl, err));
    return save_plan(pl, err);
}

tu_status session_plan(pipeline *p, char **snapshot, tu_error *err)
{
    plan pl = {.pipeline = p, .worker = {.pipeline = p, .cancel = &p->stopping}};
    pipeline_lock(p);
    p->planning_since = tu_clock_ms();
    pipeline_unlock(p);
    tu_status st = make_plan(&pl, err);
    worker_close(&pl.worker);
    free(pl.identity);
    *snapshot = pl.snapshot;

    pipeline_lock(p);
    /* A copy that was resumed is whole only once the changes since its start have been applied. */
    p->reading = p->config->start != START_SNAPSHOT_ONLY || pl.resumes;
    p->planned_once |= st == TU_OK;
    p->planning_since = 0;
    if (st == TU_OK) {
        p->position_lost = false;
        json_decref(p->own_tables);
        p->own_tables = NULL;
    }
    pipeline_unlock(p);
    return st;
}
