#include "engine/handle.h"
#include "runtime/faults.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MOST_HEADS = 128,
    STALL_MS = 10000,
    BULK_ALLOWANCES = 3 /* a plan reads whole catalogs, and a snapshot commits whole chunks */
};

void lag_free(stream_lag *lag)
{
    for (size_t i = 0; i < lag->head_count; i++)
        free(lag->heads[i].position);
    free(lag->heads);
}

/* A time that lies ahead is from before the clock was set back. */
static void advance(stream_lag *lag, int64_t time)
{
    if (time > lag->read_until || (time && lag->read_until > tu_wall_micros()))
        lag->read_until = time;
}

static void pass_heads(stream *s)
{
    stream_lag *lag = &s->lag;
    size_t passed = 0;
    while (passed < lag->head_count && s->read &&
           s->pipeline->source_ops->compare(s->read, lag->heads[passed].position) >= 0) {
        advance(lag, lag->heads[passed].time);
        free(lag->heads[passed++].position);
    }
    if (!passed)
        return;
    lag->head_count -= passed;
    memmove(lag->heads, lag->heads + passed, lag->head_count * sizeof *lag->heads);
}

/* Fewer samples make the lag coarser, and only ever higher. */
static void thin_heads(stream_lag *lag)
{
    for (size_t i = 0; i < lag->head_count; i += 2) {
        free(lag->heads[i + 1].position);
        lag->heads[i / 2] = lag->heads[i];
    }
    lag->head_count /= 2;
}

void lag_add_head(stream *s, const char *position, int64_t time)
{
    stream_lag *lag = &s->lag;
    if (!lag->heads)
        lag->heads = tu_alloc(MOST_HEADS * sizeof *lag->heads);
    if (!lag->head_count)
        lag_excuse_silence(s);
    if (lag->head_count == MOST_HEADS)
        thin_heads(lag);
    lag->heads[lag->head_count++] = (head_sample){tu_strdup(position), time};
    pass_heads(s);
}

static tu_status sample_head(pipeline *p, stream *s, tu_error *err)
{
    const tu_source_ops *ops = p->source_ops;
    char *head = NULL;
    int64_t time = tu_wall_micros();
    pipeline_lock(p);
    if (!p->unanswered_since)
        p->unanswered_since = tu_clock_ms();
    pipeline_unlock(p);
    tu_status st = ops->peek_head
                       ? ops->peek_head(p->source->self, s->name, &head, err)
                       : ops->locate(p->source->self, s->name, TU_PLACE_HEAD, &head, err);
    pipeline_lock(p);
    if (st == TU_OK)
        p->unanswered_since = 0;
    if (st == TU_OK && head)
        lag_add_head(s, head, time);
    pipeline_unlock(p);
    free(head);
    return st;
}

tu_status lag_sample_heads(pipeline *p, tu_error *err)
{
    tu_status st = TU_OK;
    for (size_t i = 0; i < p->stream_count && p->reading && st == TU_OK; i++)
        st = sample_head(p, &p->streams[i], err);
    /* A claim may have ended with the connection, and only a new session takes it again. Without
     * one, the streams may well be able to go on. */
    if (st == TU_OK || p->source_ops->claim)
        return st;
    log_error(TU_LOG_DEBUG, "cannot ask the source for its latest position", err);
    return TU_OK;
}

void lag_caught_up(stream *s, int64_t time)
{
    advance(&s->lag, TU_MIN(time, tu_wall_micros()));
}

void lag_excuse_silence(stream *s)
{
    s->lag.waiting_since = tu_clock_ms();
}

/* Only a source with a log of its own gives its changes in the order of their commit times. */
static bool has_log(const pipeline *p)
{
    return p->source_ops->measure != NULL;
}

/* The source's clock may be ahead of ours, but the stream cannot be complete beyond the time of a
 * head that it has not reached. */
static void pass_commit(stream *s, int64_t commit_time)
{
    stream_lag *lag = &s->lag;
    if (has_log(s->pipeline))
        advance(lag, TU_MIN(commit_time, lag->head_count ? lag->heads[0].time : tu_wall_micros()));
}

static int64_t all_read_until(const pipeline *p)
{
    int64_t time = INT64_MAX;
    for (size_t i = 0; i < p->stream_count; i++)
        time = TU_MIN(time, p->streams[i].lag.read_until);
    return time;
}

void lag_before_delivery(stream *s, epoch *e, const delivery *d)
{
    int64_t first = d->batches.count ? INT64_MAX : 0, last = 0;
    for (size_t i = 0; i < d->batches.count; i++) {
        const tu_batch *batch = d->batches.items[i];
        first = TU_MIN(first, batch->origins[0].commit_time);
        last = TU_MAX(last, batch->origins[batch->rows - 1].commit_time);
    }
    pass_commit(s, first);
    if (!e->first_row_at)
        e->complete_before = all_read_until(s->pipeline);
    pass_commit(s, last);
}

void lag_after_delivery(stream *s, epoch *e)
{
    pass_heads(s);
    lag_excuse_silence(s);
    e->complete_after = all_read_until(s->pipeline);
}

/* An epoch that only moves the position holds nothing that the sink lacks. */
static const epoch *first_with_changes(const pipeline *p)
{
    const epoch *e = p->queue.first;
    while (e && !e->first_row_at)
        e = e->next;
    return e;
}

int64_t lag_complete_until(const pipeline *p, const stream *s)
{
    const epoch *e = first_with_changes(p);
    return e ? e->complete_before : s->lag.read_until;
}

void lag_discard_queue(pipeline *p)
{
    for (size_t i = 0; i < p->stream_count; i++)
        p->streams[i].lag.read_until = lag_complete_until(p, &p->streams[i]);
    p->unanswered_since = 0;
}

json_t *lag_export(const pipeline *p)
{
    json_t *known = json_array();
    for (const stream *s = p->streams; s && s < p->streams + p->stream_count; s++)
        json_array_append_new(known, json_pack("{s:o,s:o,s:I}", "name", json_text(s->name),
                                               "position", json_text(s->saved), "time",
                                               (json_int_t)s->lag.read_until));
    return known;
}

void lag_import(pipeline *p, json_t *known)
{
    for (size_t i = 0; i < p->stream_count; i++) {
        stream *s = &p->streams[i];
        const json_t *old = json_array_get(known, i);
        if (s->saved && tu_text_equal(json_get_text(old, "name"), s->name) &&
            tu_text_equal(json_get_text(old, "position"), s->saved))
            advance(&s->lag, json_get_int(old, "time"));
    }
    json_decref(known);
}

int64_t lag_allowance_ms(const pipeline *p)
{
    return paced(STALL_MS) + 2 * p->traits.interval_ms;
}

/* The whole seconds that have passed since then, if they are more than allowed. Else 0. */
static int64_t overdue(int64_t since, int64_t allowed_ms)
{
    int64_t waited = since ? tu_clock_ms() - since : 0;
    return waited > allowed_ms ? waited / 1000 : 0;
}

static const char *find_source_stall(const pipeline *p, tu_error *why)
{
    int64_t seconds = overdue(p->unanswered_since, paced(STALL_MS));
    if (seconds) {
        tu_error_fill(why, TU_E_RETRY,
                      "the source has not reported its latest position for %" PRId64 " s", seconds);
        tu_error_advise(why, "Check the source, and the network connection to it.");
        return "source";
    }
    for (size_t i = 0; i < p->stream_count && has_log(p); i++) {
        const stream *s = &p->streams[i];
        if (!s->live || !s->lag.head_count ||
            !(seconds = overdue(s->lag.waiting_since, paced(STALL_MS))))
            continue;
        tu_error_fill(why, TU_E_RETRY,
                      "the source has changes to send, but has sent none for %" PRId64 " s",
                      seconds);
        tu_error_advise(why, "The source may be decoding a large transaction. If this continues, "
                             "check its replication connection.");
        return "source";
    }
    return NULL;
}

/* Ending a snapshot may take long, as for an index; that is a stall only if changes wait for it. */
static bool writer_should_be_quick(const pipeline *p)
{
    if (p->chunks_in_hand && !(p->traits.flags & TU_SINK_PARALLEL))
        return false;
    for (size_t i = 0; i < p->table_count; i++)
        if (table_is_copied(p->tables[i]))
            return first_with_changes(p);
    return true;
}

static const char *find_sink_stall(const pipeline *p, tu_error *why)
{
    int64_t seconds = overdue(p->working_since, lag_allowance_ms(p));
    if (seconds && writer_should_be_quick(p)) {
        tu_error_fill(why, TU_E_RETRY, "a request has waited for %" PRId64 " s", seconds);
        tu_error_advise(why, "Check for a lock or a long-running statement in the sink, and check "
                             "the network connection to it.");
        return "sink";
    }
    /* A snapshot that is held to a rate rests between its batches. */
    seconds = overdue(TU_MAX(p->tally.copy_moved_at, p->committed_at),
                      BULK_ALLOWANCES * lag_allowance_ms(p));
    if (!seconds || !p->chunks_in_hand || p->config->max_rate)
        return NULL;
    tu_error_fill(why, TU_E_RETRY, "a snapshot has sent no rows for %" PRId64 " s", seconds);
    tu_error_advise(why,
                    "Check for a lock or a long-running statement in the source and in the sink.");
    return "pipeline";
}

const char *lag_find_stall(const pipeline *p, tu_error *why)
{
    int64_t seconds;
    if (p->planning_since && (seconds = overdue(TU_MAX(p->planning_since, p->committed_at),
                                                BULK_ALLOWANCES * lag_allowance_ms(p)))) {
        tu_error_fill(why, TU_E_RETRY,
                      "the pipeline has waited for %" PRId64 " s to begin replicating", seconds);
        tu_error_advise(
            why, "Check for a long-running transaction on the source, or a lock in the sink.");
        return "pipeline";
    }
    if (!p->in_session)
        return NULL;
    const char *side = find_source_stall(p, why);
    return side ? side : find_sink_stall(p, why);
}
