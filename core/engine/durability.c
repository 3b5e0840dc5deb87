#include "engine/checkpoints.h"
#include "util/text.h"

#include <stdlib.h>

enum {
    ASK_MS = 1000,
    WARN_AGAIN_MS = 60000,
    /* A source discards its log some time after the acknowledgement. */
    RELEASE_GRACE_MS = 60000
};

void stream_durability_free(stream_durability *d)
{
    json_decref(d->record);
    free(d->position);
    free(d->replay_until);
}

static bool is_held(const pipeline *p)
{
    return p->sink_ops->check_replicas && !p->durability.is_confirmed;
}

/* NULL if the stream has none. */
static json_t *saved_record(pipeline *p, const stream *s)
{
    char *key = tu_format("stream/%s", s->name), *text = state_get(&p->state, key);
    json_t *record = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    free(key);
    return record;
}

/* The stream's record as a place to go back to. Its "sequence" covers all that is saved so far. */
static json_t *present_record(pipeline *p, const stream *s)
{
    json_t *record = saved_record(p, s);
    json_object_del(record, "durable");
    json_set_int(record, "sequence", state_newest_saved(&p->state));
    return record;
}

/* The latest place of which a state that was just loaded says that it was on enough replicas. */
static json_t *loaded_record(pipeline *p, const stream *s)
{
    json_t *saved = saved_record(p, s), *confirmed = state_header_get(&p->state, "durable");
    json_t *record = json_object_get(saved, "durable"),
           *later = json_object_get(confirmed, s->name);
    if (!record)
        json_set_int(record = saved, "sequence", state_sequence(&p->state, "stream/", s->name));
    if (saved && json_get_int(later, "sequence") > json_get_int(record, "sequence"))
        record = later;
    json_incref(record);
    json_decref(saved);
    json_decref(confirmed);
    return record;
}

static void set_durable(stream *s, json_t *record, const char *position)
{
    json_decref(s->durability.record);
    s->durability.record = record;
    text_replace(&s->durability.position, position);
}

void durability_report(pipeline *p)
{
    pipeline_lock(p);
    for (stream *s = p->streams; p->durability.is_confirmed && s < p->streams + p->stream_count;
         s++)
        set_durable(s, present_record(p, s), s->saved);
    p->durability.is_confirmed = false;
    p->durability.reports++;
    pipeline_unlock(p);
}

static void annotate(pipeline *p, stream *s, tu_record *record)
{
    if (!record->value) {
        set_durable(s, NULL, NULL);
        state_header_set(&p->state, "durable", NULL);
        return;
    }
    if (!is_held(p))
        return;
    json_t *json = json_loads(record->value, 0, NULL);
    json_object_del(json, "durable");
    /* The stream's first record gets no sequence, so it vouches for no table. */
    if (!s->durability.record)
        s->durability.record = json_deep_copy(json);
    json_object_set(json, "durable", s->durability.record);
    free((char *)record->value);
    record->value = json_dumps(json, JSON_COMPACT);
    json_decref(json);
}

void durability_annotate(pipeline *p, state_commit *commit)
{
    static const char prefix[] = "stream/";
    if (!p->sink_ops->check_replicas || p->shared)
        return;
    pipeline_lock(p);
    for (size_t i = 0; i < commit->count; i++) {
        tu_record *record = &commit->records[i];
        if (strncmp(record->key, prefix, strlen(prefix)) == 0)
            annotate(p, stream_find(p, record->key + strlen(prefix)), record);
    }
    pipeline_unlock(p);
}

bool durability_defers(pipeline *p, json_t *checkpoints)
{
    durability *d = &p->durability;
    pipeline_lock(p);
    bool defers = is_held(p) && d->reports != d->cleared && !d->released_at;
    if (defers) {
        d->checkpoints = d->checkpoints ? d->checkpoints : json_object();
        json_object_update_new(d->checkpoints, json_deep_copy(checkpoints));
    }
    pipeline_unlock(p);
    return defers;
}

const char *durability_acknowledgeable(const stream *s)
{
    const pipeline *p = s->pipeline;
    return is_held(p) && !p->durability.released_at ? s->durability.position : s->saved;
}

const char *durability_no_position(const stream *s)
{
    const char *durable = json_get_text(s->durability.record, "position");
    if (s->pipeline->config->source.plugin->about.abi_minor >= 1)
        return "";
    return durable ? durable : s->saved;
}

bool durability_replays(const stream *s)
{
    const char *until = s->durability.replay_until;
    return until && s->pipeline->source_ops->compare(s->read, until) < 0;
}

bool durability_release(pipeline *p, const char *reason)
{
    durability *d = &p->durability;
    if (d->shortfall.status == TU_OK || !p->in_session)
        return false;
    if (!d->released_at) {
        d->released_at = tu_clock_ms();
        log_message(TU_LOG_ERROR,
                    "%s, so rows are acknowledged before enough of the sink's replicas have them; "
                    "if those replicas are lost, every table needs a re-snapshot",
                    reason);
    }
    return tu_clock_ms() - d->released_at < RELEASE_GRACE_MS;
}

bool durability_describe(const pipeline *p, tu_error *problem)
{
    *problem = p->durability.shortfall;
    if (problem->status == TU_OK)
        return false;
    tu_error_prefix(problem, "%s",
                    p->durability.released_at
                        ? "rows are acknowledged before enough of the sink's replicas have them"
                        : "rows are written, but the acknowledgement to the source is held back");
    return true;
}

/* Needs the lock. */
static json_t *list_targets(const pipeline *p)
{
    json_t *names = json_array();
    for (size_t i = 0; i < p->output_count; i++) {
        const output *o = p->outputs[i];
        if (o->table)
            json_array_append_new(names, json_string_nocheck(o->name));
        if (o->former_name)
            json_array_append_new(names, json_string_nocheck(o->former_name));
    }
    return names;
}

/* Asks the sink, and adds the losses that it knows of to `losses`, as keys. */
static tu_status ask(handle *sink, const json_t *targets, json_t *losses, tu_error *err)
{
    const char **names = tu_alloc((json_array_size(targets) + 1) * sizeof *names);
    tu_buffer found = {0};
    for (size_t i = 0; i < json_array_size(targets); i++)
        names[i] = json_string_value(json_array_get(targets, i));
    tu_status st = sink->pipeline->sink_ops->check_replicas(sink->self, names, &found, err);
    for (size_t at = 0; at < found.size; at += strlen(found.data + at) + 1)
        json_object_set_new(losses, found.data + at, json_true());
    tu_buffer_free(&found);
    free(names);
    return st;
}

/* A state that lists no losses is new, or was saved by release 1.0, which did not look for them. */
static bool has_new_loss(pipeline *p, json_t *losses)
{
    json_t *known = state_header_get(&p->state, "losses"), *unused;
    const char *name;
    bool is_new = false;
    json_object_foreach (losses, name, unused) {
        if (!*name || !known || json_object_get(known, name))
            continue;
        log_message(TU_LOG_WARNING, "the sink reports lost data: %s", name);
        is_new = true;
    }
    json_decref(known);
    return is_new;
}

/* The empty name stays until the sink has confirmed without it. */
static void note_losses(pipeline *p, json_t *losses, bool is_confirmed)
{
    json_t *known = state_header_get(&p->state, "losses");
    known = known ? known : json_object();
    if (is_confirmed)
        json_object_del(known, "");
    json_object_update(known, losses);
    state_header_set(&p->state, "losses", known);
}

/* Needs the lock. */
static void note_shortfall(pipeline *p, const tu_error *err)
{
    durability *d = &p->durability;
    tu_error problem;
    bool is_news = d->shortfall.status == TU_OK;
    d->shortfall = *err;
    if (is_news && durability_describe(p, &problem))
        log_error(TU_LOG_WARNING, NULL, &problem);
}

/* Needs the lock. */
static void end_shortfall(pipeline *p)
{
    durability *d = &p->durability;
    if (d->shortfall.status != TU_OK)
        log_message(TU_LOG_INFO,
                    "the sink's replicas have caught up, so acknowledgements to the source resume");
    d->shortfall.status = TU_OK;
}

/* Takes `records` over: by stream, what was saved before the sink confirmed. They go into the
 * state, whose own records may name an earlier place that the source is about to discard. */
static void note_confirmed(pipeline *p, json_t *records)
{
    json_t *noted = state_header_get(&p->state, "durable");
    bool is_due = false;
    for (stream *s = p->streams; s < p->streams + p->stream_count && !p->shared; s++) {
        json_t *saved = saved_record(p, s);
        const char *position = json_get_text(json_object_get(records, s->name), "position");
        is_due |=
            json_object_get(saved, "durable") &&
            !tu_text_equal(position, json_get_text(json_object_get(noted, s->name), "position"));
        json_decref(saved);
    }
    if (is_due)
        state_header_set(&p->state, "durable", json_deep_copy(records));
    json_decref(noted);
    json_decref(records);
}

static json_t *present_records(pipeline *p)
{
    json_t *records = json_object();
    for (const stream *s = p->streams; s < p->streams + p->stream_count; s++)
        json_object_set_new(records, s->name, present_record(p, s));
    return records;
}

/* The losses are noted in the commit that answers them. */
static tu_status recover(pipeline *p, const json_t *targets, json_t *losses, tu_error *err)
{
    json_t *rebuilt = json_object(), *heads = json_object();
    tu_status st = rewind_prepare(p, rebuilt, heads, err);
    /* Its looks at the targets have waited for the sink to give up the rows that it cannot get. */
    if (st == TU_OK && (st = ask(p->sink, targets, losses, err)) == TU_E_UNABLE)
        st = TU_OK;
    if (st == TU_OK) {
        pipeline_hold(p);
        rewind_put(p, rebuilt, heads);
        note_losses(p, losses, false);
        pipeline_release(p);
        st = sink_save_state(p->sink, err);
    }
    json_decref(rebuilt);
    json_decref(heads);
    TU_TRY(st);
    TU_TRY(pipeline_load(p, err));
    state_begin_run(&p->state);
    return TU_OK;
}

/* `*has_recovered` says that the state was loaded again, and is to be reviewed again. */
static tu_status review(pipeline *p, bool *has_recovered, tu_error *err)
{
    durability *d = &p->durability;
    json_t *losses = json_object(), *heads = state_header_get(&p->state, "replay_until");
    pipeline_lock(p);
    json_t *targets = list_targets(p);
    for (stream *s = p->streams; s < p->streams + p->stream_count; s++) {
        set_durable(s, loaded_record(p, s), NULL);
        text_replace(&s->durability.replay_until, json_get_text(heads, s->name));
    }
    json_object_clear(d->checkpoints);
    d->reports++;
    pipeline_unlock(p);

    tu_status st = ask(p->sink, targets, losses, err);
    bool has_answer = st == TU_OK || st == TU_E_UNABLE;
    /* A shared pipeline always goes on from what the source was told. */
    *has_recovered = has_answer && !p->shared && has_new_loss(p, losses);
    if (*has_recovered) {
        st = recover(p, targets, losses, err);
    } else if (has_answer) {
        pipeline_lock(p);
        note_losses(p, losses, st == TU_OK);
        if (st == TU_OK) {
            note_confirmed(p, present_records(p));
            end_shortfall(p);
            d->is_confirmed = true;
            d->released_at = 0;
        } else {
            note_shortfall(p, err);
        }
        pipeline_unlock(p);
        st = TU_OK;
    }
    json_decref(targets);
    json_decref(losses);
    json_decref(heads);
    return st;
}

tu_status durability_review(pipeline *p, tu_error *err)
{
    uint64_t unused;
    if (!p->sink_ops->check_replicas)
        return TU_OK;
    /* What the sink says of its state's storage is to be known from the start. */
    if (!state_newest_saved(&p->state))
        TU_TRY(versions_take(p->sink, 1, &unused, err));
    for (bool again = true; again;)
        TU_TRY(review(p, &again, err));
    return TU_OK;
}

/* What was committed when the sink was asked. */
typedef struct question {
    uint64_t reports;
    json_t *targets, *records, *positions, *checkpoints;
} question;

static question pose(pipeline *p)
{
    pipeline_lock(p);
    question q = {p->durability.reports, list_targets(p), present_records(p), json_object(),
                  json_deep_copy(p->durability.checkpoints)};
    for (const stream *s = p->streams; s < p->streams + p->stream_count; s++)
        json_set_text(q.positions, s->name, s->saved);
    pipeline_unlock(p);
    return q;
}

static tu_status accept_answer(handle *sink, question *q, tu_error *err)
{
    pipeline *p = sink->pipeline;
    durability *d = &p->durability;
    pipeline_lock(p);
    /* Later commits went to enough replicas at once, unless one was reported. */
    d->cleared = q->reports;
    if (d->reports == d->cleared) {
        json_decref(q->checkpoints);
        q->checkpoints = json_deep_copy(d->checkpoints);
    }
    pipeline_unlock(p);
    if (q->checkpoints)
        TU_TRY(checkpoints_save_shared(sink, q->checkpoints, err));

    pipeline_lock(p);
    for (stream *s = p->streams; s < p->streams + p->stream_count; s++)
        set_durable(s, json_deep_copy(json_object_get(q->records, s->name)),
                    d->released_at ? NULL : json_get_text(q->positions, s->name));
    d->is_confirmed = d->reports == d->cleared;
    note_confirmed(p, d->is_confirmed ? present_records(p) : json_incref(q->records));
    end_shortfall(p);
    d->released_at = 0;
    pipeline_wake(p);
    pipeline_unlock(p);
    return TU_OK;
}

static tu_status confirm(pipeline *p, handle **sink, tu_error *err)
{
    TU_TRY(handle_open(p, &p->config->sink, &p->ending, sink, err));
    question q = pose(p);
    json_t *losses = json_object();
    tu_status st = ask(*sink, q.targets, losses, err);
    pipeline_lock(p);
    json_t *targets = list_targets(p);
    bool is_lost = has_new_loss(p, losses);
    if (is_lost && p->shared)
        note_losses(p, losses, false);
    pipeline_unlock(p);
    if (is_lost)
        st = tu_error_set(err, TU_E_BUSY, "a replica of the sink was lost");
    /* The sink may have missed a target that was renamed meanwhile. */
    else if (st == TU_OK && json_equal(targets, q.targets))
        st = accept_answer(*sink, &q, err);
    json_t *const owned[] = {q.targets, q.records, q.positions, q.checkpoints, losses, targets};
    for (size_t i = 0; i < TU_COUNT(owned); i++)
        json_decref(owned[i]);
    return st;
}

void *durability_main(void *argument)
{
    pipeline *p = argument;
    handle *sink = NULL;
    int64_t ask_at = 0, warn_at = tu_clock_ms() + WARN_AGAIN_MS;
    pipeline_lock(p);
    while (!p->ending) {
        tu_error err = {0};
        int64_t began = tu_clock_ms();
        if (!is_held(p) || began < ask_at) {
            pipeline_wait(p, 100);
            continue;
        }
        pipeline_unlock(p);
        tu_status st = confirm(p, &sink, &err);
        pipeline_lock(p);
        /* Many tables are asked about less often. */
        ask_at = tu_clock_ms() + TU_MAX(ASK_MS, TU_MIN(tu_clock_ms() - began, 10 * ASK_MS));
        if (st == TU_E_BUSY)
            pipeline_fail(p, &err);
        else if (st != TU_OK && st != TU_E_CANCELLED)
            note_shortfall(p, &err);
        if (began >= warn_at && durability_describe(p, &err))
            log_error(TU_LOG_WARNING, NULL, &err);
        if (began >= warn_at || st == TU_OK)
            warn_at = began + WARN_AGAIN_MS;
    }
    pipeline_unlock(p);
    handle_close(&sink);
    return NULL;
}
