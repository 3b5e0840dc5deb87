/* A thread that reads one stream into the queue, and tells the source what the sink has. */
#include "engine/checkpoints.h"
#include "engine/echo.h"
#include "engine/moves.h"
#include "engine/session.h"
#include "engine/soundness.h"
#include "runtime/faults.h"
#include "runtime/pulse.h"
#include "util/text.h"

#include <stdlib.h>

enum {
    POLL_MS = 100,
    ACKNOWLEDGE_MS = 500,
    /* A position that is held back is repeated for this long. A source that shuts down may wait
     * for a reader that names an old position, but not for one that names none. */
    REPEAT_MS = 3000,
    /* A source may wait for its readers before it shuts down, so it is let go of when the sink has
     * failed for this long, or has been at one piece of work for twice that. */
    STALL_MS = 15000
};

typedef struct reader {
    tu_emitter public;
    pipeline *pipeline;
    stream *stream;
    handle *source;
    worker worker;
    delivery delivery;
    table_setup setup;
    bool outdated;    /* the source is yet to be told of the changes that were queued */
    tu_error failure; /* of an emit; what follows it is ignored */
    char *acknowledged;
    int64_t acknowledged_at, moved_at;
} reader;

typedef struct transformer {
    tu_rows public;
    reader *reader;
    const table *table;
    batch_list results;
} transformer;

static tu_status transform(tu_rows *rows, tu_batch *batch, tu_error *err)
{
    transformer *t = (transformer *)rows;
    return worker_transform(&t->reader->worker, t->table, batch, &t->results, err);
}

/* Takes the batch over. */
static tu_status stage(reader *r, table *t, tu_batch *batch, tu_error *err)
{
    output *o;
    tu_status st = output_for(r->pipeline, t, batch->schema, &o, err);
    if (st == TU_OK && !batch->schema->key_count &&
        stream_find(r->pipeline, t->stream) != r->stream &&
        (r->pipeline->traits.flags & TU_SINK_ROW_IDENTITY))
        st = tu_error_set(err, TU_E_TABLE, "it has no key, and more than one stream feeds it");
    if (st != TU_OK || !batch->rows) {
        tu_batch_free(batch);
        return st;
    }
    size_t count = r->delivery.batches.count;
    TU_PUSH(r->delivery.outputs, count, o);
    TU_PUSH(r->delivery.batches.items, r->delivery.batches.count, batch);
    return TU_OK;
}

/* A transform sees whole rows, or for a change log all that can be known of them. The sink holds
 * only transformed rows, so the source gives what is missing. */
static tu_status stage_transformed(reader *r, table *t, tu_batch *batch, tu_error *err)
{
    transformer job = {{sizeof(tu_rows), transform}, r, t, {0}};
    batch_list input = {&batch, 1};
    row_finder source = source_finder(&r->worker, t);
    fill_job fill = {batch->schema,
                     NULL,
                     &source.public,
                     false,
                     epoch_budget(r->pipeline->config) / 2,
                     &job.public,
                     .logs = sink_logs_changes(r->pipeline),
                     .completes = sink_needs_whole_rows(r->pipeline, t),
                     .lacks_columns = table_lacks_columns(r->pipeline, t)};
    tu_status st =
        needs_fill(&input) ? fill_rows(&fill, &input, err) : transform(&job.public, batch, err);
    tu_batch_free(batch);
    move *m = move_new(&job.results);
    for (size_t i = 0; i < job.results.count && st == TU_OK; i++) {
        st = stage(r, t, job.results.items[i], err);
        job.results.items[i] = NULL;
    }
    move_stage(r->pipeline, m, t, st == TU_OK ? &r->delivery : NULL);
    batch_list_free(&job.results);
    return st;
}

/* Records are nothing but their rows, so their tables are those that the transforms make. */
static tu_status take_records(reader *r, const tu_batch *batch, tu_error *err)
{
    batch_list results = {0};
    tu_status st = records_transform(&r->worker, batch, &results, err);
    move *m = move_new(&results);
    for (size_t i = 0; i < results.count && st == TU_OK; i++) {
        table *t;
        if (!results.items[i]->rows ||
            (st = table_of_records(r->stream, results.items[i]->schema, &t, err)) != TU_OK)
            continue;
        st = stage(r, t, results.items[i], err);
        results.items[i] = NULL;
    }
    move_stage(r->pipeline, m, NULL, st == TU_OK ? &r->delivery : NULL);
    batch_list_free(&results);
    return st;
}

static void on_batch(tu_emitter *emitter, tu_batch *batch)
{
    reader *r = (reader *)emitter;
    pipeline *p = r->pipeline;
    tu_error err = {0};
    if (r->failure.status == TU_OK && vectors_are_sound(batch, &r->failure) != TU_OK) {
        r->failure.status = TU_E_FAILED;
        tu_error_prefix(&r->failure, "source \"%s\"", p->config->source.name);
    }
    pipeline_lock(p);
    bool is_met = !p->source_ops->tables && config_selects(p->config, batch->schema->qualified);
    bool drifts = batch->schema->flags & TU_SCHEMA_DRIFTS;
    table *t = drifts ? NULL : table_find_live(p, batch->schema->qualified);
    t = !t && is_met && !drifts ? table_meet(r->stream, batch->schema) : t;
    bool wanted = t && table_flows(p, t) && r->failure.status == TU_OK;
    uint64_t unfit = batch_count_unfit(batch);
    if (wanted && unfit) {
        t->unfit_values += unfit;
        table_save(p, t);
    }
    pipeline_unlock(p);
    if (drifts && is_met && r->failure.status == TU_OK && take_records(r, batch, &err) != TU_OK)
        r->failure = err;
    if (!wanted) {
        tu_batch_free(batch);
        return;
    }
    tu_status st = table_has_transforms(p, t) ? stage_transformed(r, t, batch, &err)
                                              : stage(r, t, batch, &err);
    if (table_absorb(p, t, st, &err) != TU_OK)
        r->failure = err;
}

static void on_position(tu_emitter *emitter, const char *position, bool whole)
{
    reader *r = (reader *)emitter;
    if (r->failure.status != TU_OK)
        return;
    pipeline_lock(r->pipeline);
    queue_add(r->pipeline, r->stream, &r->delivery, position, whole);
    r->outdated |= r->stream->altering;
    pipeline_wake(r->pipeline);
    pipeline_unlock(r->pipeline);
}

static void on_fault(tu_emitter *emitter, const char *qualified, const tu_error *fault)
{
    reader *r = (reader *)emitter;
    table *t = table_find(r->pipeline, qualified);
    tu_status st = fault->status == TU_E_RECOPY ? TU_E_RECOPY : TU_E_TABLE;
    if (t && table_flows(r->pipeline, t) && table_absorb(r->pipeline, t, st, fault) != TU_OK)
        r->failure = *fault;
}

static void on_end(tu_emitter *emitter)
{
    pipeline *p = ((reader *)emitter)->pipeline;
    pipeline_lock(p);
    p->last_flush = p->last_flush ? p->last_flush : ++p->flushes_asked;
    pipeline_wake(p);
    pipeline_unlock(p);
}

static void on_change(tu_emitter *emitter, const tu_change *given)
{
    reader *r = (reader *)emitter;
    pipeline *p = r->pipeline;
    tu_change change = {0};
    memcpy(&change, given, TU_MIN(sizeof change, given->size));
    if (change.kind == TU_CHANGE_TRUNCATE && change.after &&
        (change.after->flags & TU_SCHEMA_DRIFTS)) {
        tu_error err = {0};
        if (r->failure.status == TU_OK &&
            records_truncate(&r->worker, r->stream, &change, &r->delivery, &err) != TU_OK)
            r->failure = err;
        return;
    }
    pipeline_lock(p);
    table *t = table_find_live(p, change.table);
    if (change.kind == TU_CHANGE_CREATE) {
        p->survey_due |= !t && config_selects(p->config, change.table);
    } else if (t) {
        event e = {t,
                   change.kind,
                   tu_schema_ref(change.after),
                   tu_strdup(change.mark),
                   change.unseen | (durability_replays(r->stream) ? TU_UNSEEN_GAP : 0U),
                   .is_echo = change.is_echo};
        TU_PUSH(r->delivery.events, r->delivery.event_count, e);
    }
    if (t && change.mark) {
        t->undisturbed = false;
        table_forget_drift(p, t);
    }
    pipeline_unlock(p);
}

static tu_status on_highest(tu_emitter *emitter, const tu_batch *sample, uint64_t *version,
                            tu_error *err)
{
    return records_highest(&((reader *)emitter)->worker, sample, version, err);
}

static void on_checkpoint(tu_emitter *emitter, const tu_checkpoint *checkpoint)
{
    checkpoints_note(&((reader *)emitter)->delivery.checkpoints, checkpoint);
}

static tu_status on_checkpoints(tu_emitter *emitter, tu_checkpoints *found, tu_error *err)
{
    worker *w = &((reader *)emitter)->worker;
    TU_TRY(worker_open_sink(w, &w->sink, err));
    return checkpoints_give(w->sink, found, err);
}

static bool on_same_targets(tu_emitter *emitter, const tu_batch *a, const tu_batch *b)
{
    worker *w = &((reader *)emitter)->worker;
    batch_list of_a = {0}, of_b = {0};
    tu_error met_again_with_the_rows;
    bool is_same = config_selects(w->pipeline->config, a->schema->qualified) ==
                       config_selects(w->pipeline->config, b->schema->qualified) &&
                   records_transform(w, a, &of_a, &met_again_with_the_rows) == TU_OK &&
                   records_transform(w, b, &of_b, &met_again_with_the_rows) == TU_OK &&
                   of_a.count == of_b.count;
    for (size_t i = 0; i < of_a.count && is_same; i++)
        is_same = strcmp(of_a.items[i]->schema->qualified, of_b.items[i]->schema->qualified) == 0;
    batch_list_free(&of_a);
    batch_list_free(&of_b);
    return is_same;
}

static void on_caught_up(tu_emitter *emitter, int64_t time)
{
    reader *r = (reader *)emitter;
    pipeline_lock(r->pipeline);
    if (r->failure.status == TU_OK)
        lag_caught_up(r->stream, time);
    pipeline_unlock(r->pipeline);
}

static tu_status on_echo_after(tu_emitter *emitter, const char *qualified, const char *origin,
                               uint64_t *offset, tu_error *err)
{
    return echo_after(&((reader *)emitter)->worker, qualified, origin, offset, err);
}

/* What a survey saw before this point of the log, and the stream has not told, is queued here. */
static void queue_drift(reader *r)
{
    pipeline *p = r->pipeline;
    stream *s = r->stream;
    delivery d = {0};
    for (size_t i = 0; p->drift_count && i < p->table_count; i++) {
        table *t = p->tables[i];
        if (!t->drift_at || stream_find(p, t->stream) != s ||
            p->source_ops->compare(s->read, t->drift_at) < 0)
            continue;
        event e = {t, t->drift.kind, tu_schema_ref(t->drift.after), tu_strdup(t->drift.mark), 0};
        if (p->source_ops->judge && t->mark && e.mark)
            e.unseen = p->source_ops->judge(t->mark, e.mark);
        TU_PUSH(d.events, d.event_count, e);
        t->undisturbed = false;
        table_forget_drift(p, t);
    }
    if (!d.event_count)
        return;
    char *position = tu_strdup(s->read);
    queue_add(p, s, &d, position, s->whole);
    r->outdated = true;
    pipeline_wake(p);
    free(position);
}

/* False if the stream must be started again instead. */
static bool update_source(reader *r)
{
    const tu_source_ops *ops = r->pipeline->source_ops;
    table_setup old = r->setup;
    tu_error err = {0};
    if (!ops->update)
        return false;
    r->setup = setup_make(r->pipeline, true);
    r->outdated = false;
    tu_status st = ops->update(r->source->self, &r->setup.public, &err);
    setup_free(&old);
    if (st != TU_OK)
        log_error(TU_LOG_DEBUG, "restarting the stream", &err);
    return st == TU_OK;
}

static tu_status acknowledge(reader *r, tu_error *err)
{
    pipeline_lock(r->pipeline);
    /* The answer may be what takes a quiet stream to its limit. */
    int64_t interval = r->stream->limit ? POLL_MS / 2 : ACKNOWLEDGE_MS;
    int64_t now = tu_clock_ms();
    const char *safe = durability_acknowledgeable(r->stream);
    bool moved = safe && !tu_text_equal(r->acknowledged, safe);
    if (moved) {
        text_replace(&r->acknowledged, safe);
        r->moved_at = now;
    }
    bool is_held = !tu_text_equal(safe, r->stream->saved);
    bool withholds = is_held && (!safe || now - r->moved_at > REPEAT_MS);
    bool is_due = moved || now - r->acknowledged_at >= interval;
    char *position =
        is_due ? tu_strdup(withholds ? durability_no_position(r->stream) : r->acknowledged) : NULL;
    char *written = is_due && is_held ? tu_strdup(r->stream->saved) : NULL;
    pipeline_unlock(r->pipeline);
    if (!is_due)
        return TU_OK;
    r->acknowledged_at = now;
    const tu_source_ops *ops = r->pipeline->source_ops;
    tu_status st = ops->acknowledge(r->source->self, position, err);
    if (st == TU_E_RANGE && withholds) {
        pipeline_lock(r->pipeline);
        durability_release(r->pipeline, err->message);
        pipeline_unlock(r->pipeline);
        st = TU_OK;
    }
    if (st == TU_OK && written && ops->written)
        ops->written(r->source->self, written);
    free(position);
    free(written);
    return st;
}

static bool sink_is_stalled(const pipeline *p)
{
    int64_t now = tu_clock_ms();
    return (p->stalled_since && now - p->stalled_since > paced(STALL_MS)) ||
           (p->working_since && (now - p->working_since) / 2 > paced(STALL_MS));
}

static tu_status poll_source(reader *r, tu_error *err)
{
    pipeline *p = r->pipeline;
    stream *s = r->stream;
    pipeline_lock(p);
    char *until = tu_strdup(s->limit);
    bool polls = s->polling = !stream_is_held(s);
    s->polls_freely = polls && !until;
    pipeline_unlock(p);
    tu_status st =
        polls ? p->source_ops->poll(r->source->self, &r->public, until, POLL_MS, err) : TU_OK;
    pipeline_lock(p);
    s->polling = s->polls_freely = false;
    pipeline_unlock(p);
    free(until);
    return st;
}

/* Gives TU_OK when the session ends, or the source should be let go of. */
static tu_status follow(reader *r, retry *attempts, tu_error *err)
{
    pipeline *p = r->pipeline;
    stream *s = r->stream;
    while (!p->ending) {
        pipeline_lock(p);
        if (!r->outdated && !p->holder && !pipeline_is_paused(p))
            queue_drift(r);
        bool waits = queue_is_full(p) || s->altering || stream_is_held(s),
             stalled = sink_is_stalled(p);
        bool rests = pipeline_is_paused(p) && stream_is_held(s) && !p->queue.first;
        if (waits) {
            lag_excuse_silence(s);
            pipeline_wait(p, POLL_MS);
        }
        pipeline_unlock(p);
        if (stalled) {
            log_message(TU_LOG_WARNING, "disconnecting from the source until the sink is back");
            return TU_OK;
        }
        TU_TRY(acknowledge(r, err));
        if (rests || (!waits && r->outdated && !update_source(r)))
            return TU_OK;
        if (!waits)
            TU_TRY(poll_source(r, err));
        if (r->failure.status != TU_OK) {
            *err = r->failure;
            return err->status;
        }
        if (attempts->since && tu_clock_ms() - attempts->tried_at > 1000)
            retry_reset(p, attempts);
    }
    return TU_OK;
}

static void set_live(reader *r, bool live)
{
    pipeline_lock(r->pipeline);
    r->stream->live = live;
    lag_excuse_silence(r->stream);
    pipeline_wake(r->pipeline);
    pipeline_unlock(r->pipeline);
}

/* The writer's last commit is worth telling: the next run then has less to skip. */
static void acknowledge_last(reader *r)
{
    pipeline *p = r->pipeline;
    tu_error ignored;
    pipeline_lock(p);
    while (!p->writer_done)
        pipeline_wait(p, POLL_MS);
    pipeline_unlock(p);
    acknowledge(r, &ignored);
}

static tu_status connect_and_follow(reader *r, retry *attempts, tu_error *err)
{
    pipeline *p = r->pipeline;
    TU_TRY(handle_open(p, &p->config->source, &p->ending, &r->source, err));
    r->setup = setup_make(p, true);
    r->outdated = false;
    pipeline_lock(p);
    char *from = tu_strdup(r->stream->read);
    pipeline_unlock(p);
    r->failure.status = TU_OK;

    tu_status st =
        p->source_ops->start(r->source->self, r->stream->name, from, &r->setup.public, err);
    if (st == TU_OK) {
        log_message(TU_LOG_INFO, "streaming \"%s\" from %.100s", r->stream->name,
                    *from ? from : "the beginning");
        set_live(r, true);
        st = follow(r, attempts, err);
        if (p->ending)
            acknowledge_last(r);
    }
    p->source_ops->stop(r->source->self);
    set_live(r, false);
    delivery_clear(&r->delivery);
    setup_free(&r->setup);
    free(from);
    return st;
}

/* A sink that does not order rows by version must have a table's copy before its changes. */
static void wait_for_turn(stream *s)
{
    pipeline *p = s->pipeline;
    pipeline_lock(p);
    while (!p->ending &&
           (sink_is_stalled(p) || s->altering || (s->whole && pipeline_is_paused(p)) ||
            (!(p->traits.flags & TU_SINK_VERSIONED) && tables_in(p, TABLE_COPYING))))
        pipeline_wait(p, POLL_MS);
    pipeline_unlock(p);
}

void *stream_main(void *argument)
{
    stream *s = argument;
    pipeline *p = s->pipeline;
    reader r = {
        .public = {sizeof(tu_emitter), on_batch, on_position, on_change, on_fault, on_end,
                   on_highest, .checkpoint = on_checkpoint, .checkpoints = on_checkpoints,
                   .same_targets = on_same_targets, .caught_up = on_caught_up,
                   .echo_after = on_echo_after},
        .pipeline = p,
        .stream = s,
        .worker = {.pipeline = p, .cancel = &p->ending},
    };
    retry attempts = {0};
    tu_error err = {0};
    pulse_watch("a read from the source");
    for (wait_for_turn(s); !p->ending; wait_for_turn(s))
        if (connect_and_follow(&r, &attempts, &err) != TU_OK &&
            !retry_again(p, &attempts, &p->ending, &err))
            pipeline_fail(p, &err);
    worker_close(&r.worker);
    handle_close(&r.source);
    free(r.acknowledged);
    pulse_forget();
    return NULL;
}
