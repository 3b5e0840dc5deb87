#include "capture/internal.h"
#include "runtime/faults.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_HEADS = 128 };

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
    while (passed < lag->head_count && s->position &&
           s->capture->cx->source_ops->compare(s->position, lag->heads[passed].position) >= 0) {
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

static tu_status sample_head(capture *c, handle *source, stream *s, tu_error *err)
{
    const context *cx = c->cx;
    const tu_source_ops *ops = cx->source_ops;
    char *head = NULL;
    int64_t time = tu_wall_micros();
    engine_lock(cx);
    if (!c->unanswered_since)
        c->unanswered_since = tu_clock_ms();
    engine_unlock(cx);
    tu_status st = ops->peek_head ? ops->peek_head(source->self, s->name, &head, err)
                                  : ops->locate(source->self, s->name, TU_PLACE_HEAD, &head, err);
    engine_lock(cx);
    if (st == TU_OK)
        c->unanswered_since = 0;
    if (st == TU_OK && head)
        lag_add_head(s, head, time);
    engine_unlock(cx);
    free(head);
    return st;
}

tu_status lag_sample_heads(capture *c, handle *source, tu_error *err)
{
    tu_status st = TU_OK;
    for (size_t i = 0; i < c->stream_count && c->is_reading && st == TU_OK; i++)
        st = sample_head(c, source, &c->streams[i], err);
    /* A claim may have ended with the connection, and only a new session takes it again. Without
     * one, the streams may well be able to go on. */
    if (st == TU_OK || c->cx->source_ops->claim)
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
static bool has_log(const capture *c)
{
    return c->cx->source_ops->measure != NULL;
}

/* The source's clock may be ahead of ours, but the stream cannot be complete beyond the time of a
 * head that it has not reached. */
void lag_pass_commit(stream *s, int64_t commit_time)
{
    stream_lag *lag = &s->lag;
    if (has_log(s->capture))
        advance(lag, TU_MIN(commit_time, lag->head_count ? lag->heads[0].time : tu_wall_micros()));
}

int64_t lag_all_read_until(const capture *c)
{
    int64_t time = INT64_MAX;
    for (size_t i = 0; i < c->stream_count; i++)
        time = TU_MIN(time, c->streams[i].lag.read_until);
    return time;
}

int64_t lag_read_until(const stream *s)
{
    return s->lag.read_until;
}

void lag_note_position(stream *s)
{
    pass_heads(s);
    lag_excuse_silence(s);
}

void lag_rewind(stream *s, int64_t time)
{
    s->lag.read_until = time;
    s->capture->unanswered_since = 0;
}

int64_t seconds_overdue(int64_t since, int64_t allowed_ms)
{
    int64_t waited = since ? tu_clock_ms() - since : 0;
    return waited > allowed_ms ? waited / 1000 : 0;
}

bool lag_source_is_stalled(const capture *c, tu_error *why)
{
    int64_t seconds = seconds_overdue(c->unanswered_since, paced(STALL_MS));
    if (seconds) {
        tu_error_fill(why, TU_E_RETRY,
                      "the source has not reported its latest position for %" PRId64 " s", seconds);
        tu_error_advise(why, "Check the source, and the network connection to it.");
        return true;
    }
    for (size_t i = 0; i < c->stream_count && has_log(c); i++) {
        const stream *s = &c->streams[i];
        if (!s->is_connected || !s->lag.head_count ||
            !(seconds = seconds_overdue(s->lag.waiting_since, paced(STALL_MS))))
            continue;
        tu_error_fill(why, TU_E_RETRY,
                      "the source has changes to send, but has sent none for %" PRId64 " s",
                      seconds);
        tu_error_advise(why, "The source may be decoding a large transaction. If this continues, "
                             "check its replication connection.");
        return true;
    }
    return false;
}
