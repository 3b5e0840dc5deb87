#include "sink/internal.h"
#include "util/text.h"

#include <stdlib.h>

enum {
    ASK_MS = 1000,
    WARN_AGAIN_MS = 60000,
    /* A source discards its log some time after the acknowledgement. */
    RELEASE_GRACE_MS = 60000
};

void durability_resize(durability *d, size_t stream_count)
{
    for (size_t i = 0; i < d->stream_count; i++) {
        json_decref(d->streams[i].record);
        free(d->streams[i].position);
        free(d->streams[i].replay_until);
    }
    free(d->streams);
    d->streams = stream_count ? tu_alloc(stream_count * sizeof *d->streams) : NULL;
    d->stream_count = stream_count;
    d->is_confirmed = false;
}

static stream_durability *of_stream(const sink_side *side, const stream *s)
{
    return &side->durability.streams[stream_index(s)];
}

static bool is_held(const sink_side *side)
{
    return side->cx->sink_ops->check_replicas && !side->durability.is_confirmed;
}

/* NULL if the stream has none. */
static json_t *saved_record(sink_side *side, const stream *s)
{
    char *key = tu_format("stream/%s", stream_name(s)), *text = state_get(side->cx->state, key);
    json_t *record = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    free(key);
    return record;
}

/* The stream's record as a place to go back to. Its "sequence" covers all that is saved so far. */
static json_t *present_record(sink_side *side, const stream *s)
{
    json_t *record = saved_record(side, s);
    json_object_del(record, "durable");
    json_set_int(record, "sequence", state_newest_saved(side->cx->state));
    return record;
}

/* The latest place of which a state that was just loaded says that it was on enough replicas. */
static json_t *loaded_record(sink_side *side, const stream *s)
{
    json_t *saved = saved_record(side, s),
           *confirmed = state_header_get(side->cx->state, "durable");
    json_t *record = json_object_get(saved, "durable"),
           *later = json_object_get(confirmed, stream_name(s));
    if (!record)
        json_set_int(record = saved, "sequence",
                     state_sequence(side->cx->state, "stream/", stream_name(s)));
    if (saved && json_get_int(later, "sequence") > json_get_int(record, "sequence"))
        record = later;
    json_incref(record);
    json_decref(saved);
    json_decref(confirmed);
    return record;
}

static void set_durable(sink_side *side, const stream *s, json_t *record, const char *position)
{
    json_decref(of_stream(side, s)->record);
    of_stream(side, s)->record = record;
    text_replace(&of_stream(side, s)->position, position);
}

void durability_report(sink_side *side)
{
    engine_lock(side->cx);
    const stream *s;
    for (size_t i = 0; side->durability.is_confirmed && (s = capture_stream_at(side->capture, i));
         i++)
        set_durable(side, s, present_record(side, s), stream_checkpoint(s));
    side->durability.is_confirmed = false;
    side->durability.reports++;
    engine_unlock(side->cx);
}

static void annotate(sink_side *side, const stream *s, tu_record *record)
{
    if (!record->value) {
        set_durable(side, s, NULL, NULL);
        state_header_set(side->cx->state, "durable", NULL);
        return;
    }
    if (!is_held(side))
        return;
    json_t *json = json_loads(record->value, 0, NULL);
    json_object_del(json, "durable");
    /* The stream's first record gets no sequence, so it vouches for no table. */
    if (!of_stream(side, s)->record)
        of_stream(side, s)->record = json_deep_copy(json);
    json_object_set(json, "durable", of_stream(side, s)->record);
    free((char *)record->value);
    record->value = json_dumps(json, JSON_COMPACT);
    json_decref(json);
}

void durability_annotate(sink_side *side, state_commit *commit)
{
    static const char prefix[] = "stream/";
    if (!side->cx->sink_ops->check_replicas || side->cx->is_shared)
        return;
    for (size_t i = 0; i < commit->count; i++) {
        tu_record *record = &commit->records[i];
        if (strncmp(record->key, prefix, strlen(prefix)) == 0)
            annotate(side, capture_find_stream(side->capture, record->key + strlen(prefix)),
                     record);
    }
}

void durability_cover_state(sink_side *side)
{
    state *saved = side->cx->state;
    const stream *s;
    if (!side->cx->sink_ops->check_replicas || side->cx->is_shared || !state_is_dirty(saved))
        return;
    for (size_t i = 0; (s = capture_stream_at(side->capture, i)); i++)
        if (stream_checkpoint(s))
            state_renew(saved, "stream/", stream_name(s));
}

bool durability_defers(sink_side *side, json_t *offsets)
{
    durability *d = &side->durability;
    engine_lock(side->cx);
    bool defers = is_held(side) && d->reports != d->cleared && !d->released_at;
    if (defers) {
        d->offsets = d->offsets ? d->offsets : json_object();
        json_object_update_new(d->offsets, json_deep_copy(offsets));
    }
    engine_unlock(side->cx);
    return defers;
}

const char *durability_acknowledgeable(const sink_side *side, const stream *s)
{
    const char *checkpoint = stream_checkpoint(s);
    const char *safe =
        is_held(side) && !side->durability.released_at ? of_stream(side, s)->position : checkpoint;
    /* The stream may have gone back for a table that was blocked. */
    if (safe && checkpoint && safe != checkpoint &&
        side->cx->source_ops->compare(checkpoint, safe) < 0)
        safe = checkpoint;
    return catalog_log_needed_from(side->catalog, s, safe);
}

const char *durability_no_position(const sink_side *side, const stream *s)
{
    const char *durable = json_get_text(of_stream(side, s)->record, "position");
    if (side->cx->config->source.plugin->about.abi_minor >= 1)
        return "";
    return durable ? durable : stream_checkpoint(s);
}

bool durability_replays(const sink_side *side, const stream *s)
{
    const char *until = of_stream(side, s)->replay_until;
    return until && side->cx->source_ops->compare(stream_position(s), until) < 0;
}

bool durability_release(sink_side *side, const char *reason)
{
    durability *d = &side->durability;
    if (d->shortfall.status == TU_OK || !run_in_session(side->cx))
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

bool durability_describe(const sink_side *side, tu_error *problem)
{
    *problem = side->durability.shortfall;
    if (problem->status == TU_OK)
        return false;
    tu_error_prefix(problem, "%s",
                    side->durability.released_at
                        ? "rows are acknowledged before enough of the sink's replicas have them"
                        : "rows are written, but the acknowledgement to the source is held back");
    return true;
}

static LOCKED json_t *list_targets(const sink_side *side)
{
    json_t *names = json_array();
    const target *tg;
    for (size_t i = 0; (tg = catalog_target_at(side->catalog, i)); i++) {
        if (tg->table)
            json_array_append_new(names, json_string_nocheck(tg->name));
        if (tg->former_name)
            json_array_append_new(names, json_string_nocheck(tg->former_name));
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
    tu_status st = sink->cx->sink_ops->check_replicas(sink->self, names, &found, err);
    for (size_t at = 0; at < found.size; at += strlen(found.data + at) + 1)
        json_object_set_new(losses, found.data + at, json_true());
    tu_buffer_free(&found);
    free(names);
    return st;
}

/* A state that lists no losses is new, or was saved by release 1.0, which did not look for them. */
static bool has_new_loss(sink_side *side, json_t *losses)
{
    json_t *known = state_header_get(side->cx->state, "losses"), *unused;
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
static void note_losses(sink_side *side, json_t *losses, bool is_confirmed)
{
    json_t *known = state_header_get(side->cx->state, "losses");
    known = known ? known : json_object();
    if (is_confirmed)
        json_object_del(known, "");
    json_object_update(known, losses);
    state_header_set(side->cx->state, "losses", known);
}

static LOCKED void note_shortfall(sink_side *side, const tu_error *err)
{
    durability *d = &side->durability;
    tu_error problem;
    bool is_news = d->shortfall.status == TU_OK;
    d->shortfall = *err;
    if (is_news && durability_describe(side, &problem))
        log_error(TU_LOG_WARNING, NULL, &problem);
}

static void end_shortfall(sink_side *side)
{
    durability *d = &side->durability;
    if (d->shortfall.status != TU_OK)
        log_message(TU_LOG_INFO,
                    "the sink's replicas have caught up, so acknowledgements to the source resume");
    d->shortfall.status = TU_OK;
}

/* Takes `records` over: by stream, what was saved before the sink confirmed. They go into the
 * state, whose own records may name an earlier place that the source is about to discard. */
static LOCKED void note_confirmed(sink_side *side, json_t *records)
{
    json_t *noted = state_header_get(side->cx->state, "durable");
    bool is_due = false;
    const stream *s;
    for (size_t i = 0; (s = capture_stream_at(side->capture, i)) && !side->cx->is_shared; i++) {
        json_t *saved = saved_record(side, s);
        const char *position = json_get_text(json_object_get(records, stream_name(s)), "position");
        is_due |= json_object_get(saved, "durable") &&
                  !tu_text_equal(position,
                                 json_get_text(json_object_get(noted, stream_name(s)), "position"));
        json_decref(saved);
    }
    if (is_due)
        state_header_set(side->cx->state, "durable", json_deep_copy(records));
    json_decref(noted);
    json_decref(records);
}

static LOCKED json_t *present_records(sink_side *side)
{
    json_t *records = json_object();
    const stream *s;
    for (size_t i = 0; (s = capture_stream_at(side->capture, i)); i++)
        json_object_set_new(records, stream_name(s), present_record(side, s));
    return records;
}

/* The losses are noted in the commit that answers them. */
static tu_status recover(handle *sink, handle *source, const json_t *targets, json_t *losses,
                         tu_error *err)
{
    sink_side *side = side_of(sink->cx);
    json_t *rebuilt = json_object(), *heads = json_object();
    tu_status st = rewind_prepare(sink, source, rebuilt, heads, err);
    /* Its looks at the targets have waited for the sink to give up the rows that it cannot get. */
    if (st == TU_OK && (st = ask(sink, targets, losses, err)) == TU_E_UNABLE)
        st = TU_OK;
    if (st == TU_OK) {
        engine_lock(side->cx);
        rewind_put(side, rebuilt, heads);
        note_losses(side, losses, false);
        engine_unlock(side->cx);
        st = sink_save_state(sink, err);
    }
    json_decref(rebuilt);
    json_decref(heads);
    return st;
}

static tu_status review(handle *sink, handle *source, bool *has_rewound, tu_error *err)
{
    sink_side *side = side_of(sink->cx);
    durability *d = &side->durability;
    json_t *losses = json_object(), *heads = state_header_get(side->cx->state, "replay_until");
    engine_lock(side->cx);
    json_t *targets = list_targets(side);
    const stream *s;
    for (size_t i = 0; (s = capture_stream_at(side->capture, i)); i++) {
        set_durable(side, s, loaded_record(side, s), NULL);
        text_replace(&of_stream(side, s)->replay_until, json_get_text(heads, stream_name(s)));
    }
    json_object_clear(d->offsets);
    d->reports++;
    engine_unlock(side->cx);

    tu_status st = ask(sink, targets, losses, err);
    bool has_answer = st == TU_OK || st == TU_E_UNABLE;
    /* A shared pipeline always goes on from what the source was told. */
    *has_rewound = has_answer && !side->cx->is_shared && has_new_loss(side, losses);
    if (*has_rewound) {
        st = recover(sink, source, targets, losses, err);
    } else if (has_answer) {
        engine_lock(side->cx);
        note_losses(side, losses, st == TU_OK);
        if (st == TU_OK) {
            note_confirmed(side, present_records(side));
            end_shortfall(side);
            d->is_confirmed = true;
            d->released_at = 0;
        } else {
            note_shortfall(side, err);
        }
        engine_unlock(side->cx);
        st = TU_OK;
    }
    json_decref(targets);
    json_decref(losses);
    json_decref(heads);
    return st;
}

tu_status durability_review(handle *sink, handle *source, bool *has_rewound, tu_error *err)
{
    uint64_t unused;
    *has_rewound = false;
    if (!sink->cx->sink_ops->check_replicas)
        return TU_OK;
    /* What the sink says of its state's storage is to be known from the start. */
    if (!state_newest_saved(sink->cx->state))
        TU_TRY(versions_take(sink, 1, &unused, err));
    return review(sink, source, has_rewound, err);
}

/* What was committed when the sink was asked. */
typedef struct question {
    uint64_t reports;
    json_t *targets, *records, *positions, *offsets;
} question;

static question make_question(sink_side *side)
{
    engine_lock(side->cx);
    question q = {side->durability.reports, list_targets(side), present_records(side),
                  json_object(), json_deep_copy(side->durability.offsets)};
    const stream *s;
    for (size_t i = 0; (s = capture_stream_at(side->capture, i)); i++)
        json_set_text(q.positions, stream_name(s), stream_checkpoint(s));
    engine_unlock(side->cx);
    return q;
}

static tu_status accept_answer(handle *sink, question *q, tu_error *err)
{
    sink_side *side = side_of(sink->cx);
    durability *d = &side->durability;
    engine_lock(side->cx);
    /* Later commits went to enough replicas at once, unless one was reported. */
    d->cleared = q->reports;
    if (d->reports == d->cleared) {
        json_decref(q->offsets);
        q->offsets = json_deep_copy(d->offsets);
    }
    engine_unlock(side->cx);
    if (q->offsets)
        TU_TRY(offsets_save_shared(sink, q->offsets, err));

    engine_lock(side->cx);
    const stream *s;
    for (size_t i = 0; (s = capture_stream_at(side->capture, i)); i++)
        set_durable(side, s, json_deep_copy(json_object_get(q->records, stream_name(s))),
                    d->released_at ? NULL : json_get_text(q->positions, stream_name(s)));
    d->is_confirmed = d->reports == d->cleared;
    note_confirmed(side, d->is_confirmed ? present_records(side) : json_incref(q->records));
    end_shortfall(side);
    d->released_at = 0;
    engine_wake(side->cx);
    engine_unlock(side->cx);
    return TU_OK;
}

static tu_status confirm(sink_side *side, handle **sink, tu_error *err)
{
    TU_TRY(handle_open(side->cx, &side->cx->config->sink, &side->cx->ending, sink, err));
    question q = make_question(side);
    json_t *losses = json_object();
    tu_status st = ask(*sink, q.targets, losses, err);
    engine_lock(side->cx);
    json_t *targets = list_targets(side);
    bool is_lost = has_new_loss(side, losses);
    if (is_lost && side->cx->is_shared)
        note_losses(side, losses, false);
    engine_unlock(side->cx);
    if (is_lost)
        st = tu_error_set(err, TU_E_BUSY, "a replica of the sink was lost");
    /* The sink may have missed a target that was renamed meanwhile. */
    else if (st == TU_OK && json_equal(targets, q.targets))
        st = accept_answer(*sink, &q, err);
    json_t *const owned[] = {q.targets, q.records, q.positions, q.offsets, losses, targets};
    for (size_t i = 0; i < TU_COUNT(owned); i++)
        json_decref(owned[i]);
    return st;
}

bool durability_is_known(const sink_side *side, int64_t since)
{
    return !side->cx->sink_ops->check_replicas || !is_held(side) ||
           side->durability.answered_at >= since;
}

void *durability_main(void *argument)
{
    sink_side *side = argument;
    handle *sink = NULL;
    int64_t ask_at = 0, warn_at = tu_clock_ms() + WARN_AGAIN_MS;
    engine_lock(side->cx);
    while (!side->cx->ending) {
        tu_error err = {0};
        int64_t began = tu_clock_ms();
        if (!is_held(side) || began < ask_at) {
            engine_wait(side->cx, 100);
            continue;
        }
        engine_unlock(side->cx);
        tu_status st = confirm(side, &sink, &err);
        if (st == TU_E_BUSY)
            run_fail(side->cx, &err);
        engine_lock(side->cx);
        /* Many tables are asked about less often. */
        ask_at = tu_clock_ms() + TU_MAX(ASK_MS, TU_MIN(tu_clock_ms() - began, 10 * ASK_MS));
        if (st != TU_E_RETRY && st != TU_E_BUSY && st != TU_E_CANCELLED)
            side->durability.answered_at = began;
        if (st != TU_OK && st != TU_E_BUSY && st != TU_E_CANCELLED)
            note_shortfall(side, &err);
        if (began >= warn_at && durability_describe(side, &err))
            log_error(TU_LOG_WARNING, NULL, &err);
        if (began >= warn_at || st == TU_OK)
            warn_at = began + WARN_AGAIN_MS;
    }
    engine_unlock(side->cx);
    handle_close(&sink);
    return NULL;
}
