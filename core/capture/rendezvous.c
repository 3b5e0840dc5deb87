/* Brings the streams to the very position of a source's snapshot. The snapshot's position is not
 * known until it has been taken, so the barrier is raised as the source tells where it cannot be.
 */
#include "capture/internal.h"
#include "run/yield.h"
#include "util/text.h"

#include <stdlib.h>

enum { TICK_MS = 20 };

static void raise_in(barrier *b, const char *name, const char *position)
{
    engine_lock(b->capture->cx);
    barrier_raise(b, capture_find_stream(b->capture, name), position);
    engine_unlock(b->capture->cx);
}

static bool wants(tu_waiting *waiting, const char *qualified)
{
    return context_selects(((barrier *)waiting)->capture->cx, qualified);
}

static bool passed(tu_waiting *waiting, const char *name, const char *position)
{
    barrier *b = (barrier *)waiting;
    const context *cx = b->capture->cx;
    raise_in(b, name, position);
    engine_lock(cx);
    bool is_of_use = !b->is_wanted || (b->is_placed && !cx->ending);
    engine_unlock(cx);
    return is_of_use && tu_clock_ms() < b->patience_until;
}

/* A poll that began before the barrier had a position may read past it. */
static LOCKED bool is_known_to_streams(const barrier *b)
{
    for (size_t i = 0; i < b->capture->stream_count; i++)
        if (b->capture->streams[i].polls_freely)
            return false;
    return true;
}

static LOCKED tu_status await(const barrier *b, bool until_reached, tu_error *err)
{
    const capture *c = b->capture;
    const context *cx = c->cx;
    for (;; engine_wait(cx, TICK_MS)) {
        if (*b->cancel)
            return tu_error_set(err, TU_E_CANCELLED, "cancelled");
        if (!b->is_placed || cx->ending)
            return tu_error_set(err, TU_E_RETRY, "the pipeline has restarted its streams");
        if (until_reached && !b->halts && capture_is_paused(c))
            return tu_error_set(err, TU_E_RETRY, "the pipeline is paused");
        if (until_reached ? barrier_is_reached(b) : is_known_to_streams(b))
            return TU_OK;
        if (tu_clock_ms() > b->halt_until)
            return tu_error_set(err, TU_E_RETRY, "the sink has not yet taken the queued changes");
        if (until_reached && c->is_failing && run_trouble(cx))
            return tu_error_set(err, TU_E_RETRY, "the pipeline cannot write: %s",
                                run_trouble(cx)->message);
    }
}

/* Raises the barrier to a place in each stream. `first`, unless NULL, receives the first's. */
static tu_status raise_to(barrier *b, handle *source, tu_place place, char **first, tu_error *err)
{
    const context *cx = b->capture->cx;
    for (size_t i = 0;; i++) {
        char *position = NULL;
        engine_lock(cx);
        char *name = i < b->position_count ? tu_strdup(b->capture->streams[i].name) : NULL;
        engine_unlock(cx);
        if (!name)
            return TU_OK;
        tu_status st = cx->source_ops->locate(source->self, name, place, &position, err);
        raise_in(b, name, position);
        if (first && !i)
            text_replace(first, position);
        free(name);
        free(position);
        TU_TRY(st);
    }
}

tu_status barrier_take_snapshot(barrier *b, handle *source, uint32_t flags, int64_t patience,
                                char **name, tu_error *err)
{
    const context *cx = b->capture->cx;
    b->waiting = (tu_waiting){sizeof(tu_waiting), passed, wants};
    b->patience_until = tu_clock_ms() + TU_MIN(patience, INT64_MAX / 2);
    TU_TRY(raise_to(b, source, TU_PLACE_HEAD, NULL, err));
    engine_lock(cx);
    tu_status st = b->is_wanted ? await(b, false, err) : TU_OK;
    engine_unlock(cx);
    TU_TRY(st);
    yield_unwatch(source);
    TU_TRY(cx->source_ops->begin_snapshot(source->self, flags, &b->waiting, name, err));
    yield_watch(source, *name);
    return TU_OK;
}

static LOCKED tu_status await_reached(barrier *b, tu_error *err)
{
    TU_TRY(await(b, true, err));
    b->expires_at = TU_MIN(b->expires_at, tu_clock_ms() + b->capture->cx->config->verify.max_hold);
    return TU_OK;
}

tu_status barrier_await_snapshot(barrier *b, handle *source, char **position, tu_error *err)
{
    const capture *c = b->capture;
    TU_TRY(raise_to(b, source, TU_PLACE_SNAPSHOT, position, err));
    engine_lock(c->cx);
    tu_status st = await_reached(b, err);
    for (size_t i = 0; i < b->position_count && st == TU_OK; i++)
        if (c->cx->source_ops->compare(c->streams[i].checkpoint, i ? b->positions[i] : *position))
            st =
                tu_error_set(err, TU_E_RETRY, "the stream is already past the snapshot's position");
    engine_unlock(c->cx);
    return st;
}

tu_status barrier_await_halt(barrier *b, int64_t patience, tu_error *err)
{
    const context *cx = b->capture->cx;
    engine_lock(cx);
    b->halt_until = tu_clock_ms() + TU_MIN(patience, INT64_MAX / 2);
    b->halts = true;
    engine_wake(cx);
    tu_status st = await_reached(b, err);
    engine_unlock(cx);
    return st;
}
