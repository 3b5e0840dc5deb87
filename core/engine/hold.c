#include "engine/hold.h"

#include "engine/yield.h"
#include "util/text.h"

#include <stdlib.h>

enum { TICK_MS = 20 };

bool pipeline_is_paused(pipeline *p)
{
    pipeline_lock(p);
    bool paused = tu_clock_ms() < p->paused_until;
    pipeline_unlock(p);
    return paused;
}

bool pipeline_selects(pipeline *p, const char *qualified)
{
    pipeline_lock(p);
    bool selected = config_selects(p->config, qualified);
    pipeline_unlock(p);
    return selected;
}

bool stream_is_held(const stream *s)
{
    pipeline *p = s->pipeline;
    return s->whole && (p->halted || pipeline_is_paused(p) ||
                        (s->limit && p->source_ops->compare(s->read, s->limit) >= 0));
}

bool hold_is_on(const hold *h)
{
    pipeline_lock(h->pipeline);
    bool on = h->number && h->pipeline->holder == h->number;
    pipeline_unlock(h->pipeline);
    return on;
}

static void raise_limit(const hold *h, const char *name, const char *position)
{
    pipeline *p = h->pipeline;
    pipeline_lock(p);
    stream *s = hold_is_on(h) ? stream_find(p, name) : NULL;
    if (s && position && (!s->limit || p->source_ops->compare(position, s->limit) > 0))
        text_replace(&s->limit, position);
    pipeline_wake(p);
    pipeline_unlock(p);
}

static bool wants(tu_waiting *waiting, const char *qualified)
{
    return pipeline_selects(((hold *)waiting)->pipeline, qualified);
}

static bool passed(tu_waiting *waiting, const char *name, const char *position)
{
    const hold *h = (hold *)waiting;
    raise_limit(h, name, position);
    return (!h->number || (hold_is_on(h) && !h->pipeline->ending)) &&
           tu_clock_ms() < h->patience_until;
}

hold hold_new(pipeline *p, const atomic_bool *cancel)
{
    return (hold){.public = {sizeof(tu_waiting), passed, wants}, .pipeline = p, .cancel = cancel};
}

bool hold_begin(hold *h)
{
    pipeline *p = h->pipeline;
    pipeline_lock(p);
    h->number = p->in_session && !p->ending && !p->holder ? ++p->holds_made : 0;
    if (h->number) {
        p->holder = h->number;
        p->hold_until = INT64_MAX;
    }
    pipeline_unlock(p);
    return h->number;
}

void hold_break(pipeline *p)
{
    for (size_t i = 0; i < p->stream_count; i++)
        text_replace(&p->streams[i].limit, NULL);
    p->holder = 0;
    p->halted = false;
    pipeline_wake(p);
}

void hold_end(hold *h)
{
    pipeline_lock(h->pipeline);
    if (hold_is_on(h))
        hold_break(h->pipeline);
    h->number = 0;
    pipeline_unlock(h->pipeline);
}

bool hold_pin(const hold *h)
{
    pipeline *p = h->pipeline;
    pipeline_lock(p);
    bool pinned = p->hold_pinned = hold_is_on(h) && !p->ending;
    pipeline_unlock(p);
    return pinned;
}

void hold_unpin(const hold *h)
{
    pipeline_lock(h->pipeline);
    h->pipeline->hold_pinned = false;
    pipeline_wake(h->pipeline);
    pipeline_unlock(h->pipeline);
}

bool hold_is_overdue(const hold *h)
{
    pipeline *p = h->pipeline;
    pipeline_lock(p);
    bool overdue = h->number && (p->ending || tu_clock_ms() > p->hold_until);
    pipeline_unlock(p);
    return overdue;
}

static tu_status await(const hold *h, bool (*is_there)(const pipeline *), tu_error *err)
{
    pipeline *p = h->pipeline;
    tu_status st = TU_OK;
    pipeline_lock(p);
    for (; st == TU_OK; pipeline_wait(p, TICK_MS)) {
        if (*h->cancel)
            st = tu_error_set(err, TU_E_CANCELLED, "cancelled");
        else if (!hold_is_on(h) || p->ending)
            st = tu_error_set(err, TU_E_RETRY, "the pipeline has restarted its streams");
        else if (is_there(p))
            break;
        else if (p->stalled_since)
            st = tu_error_set(err, TU_E_RETRY, "the pipeline cannot write: %s", p->trouble.message);
    }
    pipeline_unlock(p);
    return st;
}

static bool limits_are_known(const pipeline *p)
{
    for (size_t i = 0; i < p->stream_count; i++)
        if (p->streams[i].polls_freely)
            return false;
    return true;
}

static bool stands_still(const pipeline *p)
{
    for (size_t i = 0; i < p->stream_count && p->reading; i++)
        if (p->streams[i].polling || !stream_is_held(&p->streams[i]))
            return false;
    return !p->queue.first;
}

/* Or cannot get there, since it is paused. */
static bool stands_at_limits(const pipeline *p)
{
    if (tu_clock_ms() < p->paused_until)
        return true;
    for (size_t i = 0; i < p->stream_count; i++)
        if (p->source_ops->compare(p->streams[i].read, p->streams[i].limit) < 0)
            return false;
    return stands_still(p);
}

/* Raises each stream's limit to a place. `first`, unless NULL, receives that of the first stream.
 */
static tu_status limit_to(const hold *h, handle *source, tu_place place, char **first,
                          tu_error *err)
{
    pipeline *p = h->pipeline;
    for (size_t i = 0;; i++) {
        char *position = NULL;
        pipeline_lock(p);
        char *name = hold_is_on(h) && i < p->stream_count ? tu_strdup(p->streams[i].name) : NULL;
        pipeline_unlock(p);
        if (!name)
            return TU_OK;
        tu_status st = p->source_ops->locate(source->self, name, place, &position, err);
        raise_limit(h, name, position);
        if (first && !i)
            text_replace(first, position);
        free(name);
        free(position);
        TU_TRY(st);
    }
}

tu_status hold_snapshot(hold *h, handle *source, uint32_t flags, int64_t patience, char **name,
                        tu_error *err)
{
    h->patience_until = tu_clock_ms() + TU_MIN(patience, INT64_MAX / 2);
    if (h->number) {
        TU_TRY(limit_to(h, source, TU_PLACE_HEAD, NULL, err));
        TU_TRY(await(h, limits_are_known, err));
    }
    yield_unwatch(source);
    TU_TRY(h->pipeline->source_ops->begin_snapshot(source->self, flags, &h->public, name, err));
    yield_watch(source, *name);
    return TU_OK;
}

static void start_clock(const hold *h)
{
    pipeline *p = h->pipeline;
    pipeline_lock(p);
    if (hold_is_on(h))
        p->hold_until = TU_MIN(p->hold_until, tu_clock_ms() + p->config->verify.max_hold);
    pipeline_unlock(p);
}

tu_status hold_at_snapshot(hold *h, handle *source, char **position, tu_error *err)
{
    pipeline *p = h->pipeline;
    TU_TRY(limit_to(h, source, TU_PLACE_SNAPSHOT, position, err));
    TU_TRY(await(h, stands_at_limits, err));
    if (pipeline_is_paused(p))
        return tu_error_set(err, TU_E_RETRY, "the pipeline is paused");
    start_clock(h);
    pipeline_lock(p);
    bool exact = hold_is_on(h) && p->source_ops->compare(p->streams[0].saved, *position) == 0;
    pipeline_unlock(p);
    return exact ? TU_OK
                 : tu_error_set(err, TU_E_RETRY,
                                "the stream is already past the snapshot's position");
}

tu_status hold_here(hold *h, tu_error *err)
{
    pipeline_lock(h->pipeline);
    h->pipeline->halted |= hold_is_on(h);
    pipeline_wake(h->pipeline);
    pipeline_unlock(h->pipeline);
    TU_TRY(await(h, stands_still, err));
    start_clock(h);
    return TU_OK;
}

tu_status pipeline_pause(pipeline *p, int64_t milliseconds, tu_error *err)
{
    pipeline_lock(p);
    log_message(TU_LOG_WARNING, "paused; the source retains its log until %s`trueup resume`",
                milliseconds ? "the pause expires, or until " : "");
    p->paused_until = milliseconds ? tu_clock_ms() + milliseconds : INT64_MAX;
    pause_save(p);
    pipeline_wake(p);
    while (pipeline_is_paused(p) && !p->stopping && p->trouble.status == TU_OK &&
           !(p->in_session && stands_still(p) && !p->chunks_in_hand))
        pipeline_wait(p, TICK_MS);
    tu_status st = TU_OK;
    if (p->trouble.status != TU_OK)
        st = tu_error_set(
            err, TU_E_RETRY,
            "the pipeline is paused, but has not written all the changes that it has read: %s",
            p->trouble.message);
    pipeline_unlock(p);
    return st;
}

tu_status pipeline_resume(pipeline *p, tu_error *err)
{
    pipeline_lock(p);
    if (pipeline_is_paused(p))
        log_message(TU_LOG_INFO, "resumed");
    p->paused_until = 0;
    tu_status st = pause_forget(p, err);
    pipeline_wake(p);
    pipeline_unlock(p);
    return st == TU_OK
               ? st
               : tu_error_wrap(err, "the pipeline has resumed, but a restart will pause it again");
}
