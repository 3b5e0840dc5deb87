#include "capture/internal.h"
#include "util/text.h"

#include <stdlib.h>

enum { TICK_MS = 50 };

barrier *barrier_new(capture *c, barrier_kind kind, const atomic_bool *cancel)
{
    barrier *b = tu_alloc(sizeof *b);
    *b = (barrier){.capture = c, .kind = kind, .cancel = cancel};
    return b;
}

static LOCKED void unlink_barrier(barrier *b)
{
    if (!b->is_placed)
        return;
    barrier **place = &b->capture->barriers;
    while (*place != b)
        place = &(*place)->next;
    *place = b->next;
    while (b->position_count)
        free(b->positions[--b->position_count]);
    free(b->positions);
    b->positions = NULL;
    b->is_placed = b->is_pinned = false;
    engine_wake(b->capture->cx);
}

void barrier_lift(barrier *b)
{
    assert_locked(b->capture->cx);
    unlink_barrier(b);
    b->is_wanted = false;
}

void barrier_free(barrier *b)
{
    if (b)
        barrier_lift(b);
    free(b);
}

bool barrier_place(barrier *b)
{
    capture *c = b->capture;
    barrier_lift(b);
    if (b->kind == BARRIER_SNAPSHOT &&
        (run_get_state(c->cx)->phase != RUN_RUNNING || barriers_have(c, BARRIER_SNAPSHOT)))
        return false;
    b->is_placed = b->is_wanted = true;
    b->halts = b->kind == BARRIER_PAUSE;
    b->expires_at = b->halt_until = INT64_MAX;
    b->position_count =
        b->kind == BARRIER_FLUSH || b->kind == BARRIER_SNAPSHOT ? c->stream_count : 0;
    b->positions = tu_alloc(b->position_count * sizeof *b->positions);
    b->next = c->barriers;
    c->barriers = b;
    engine_wake(c->cx);
    return true;
}

void barrier_place_in(barrier *b, const stream *s)
{
    assert(b->kind == BARRIER_DDL);
    b->stream = s;
    barrier_place(b);
}

/* A pause may expire while no session is running, so nobody is there to lift it. */
bool barrier_is_placed(const barrier *b)
{
    assert_locked(b->capture->cx);
    return b->is_placed && (b->kind != BARRIER_PAUSE || tu_clock_ms() < b->expires_at);
}

static const char *position_in(const barrier *b, const stream *s)
{
    return b->position_count ? b->positions[stream_index(s)] : NULL;
}

/* Whether `position` of that stream lies before the barrier. */
static bool is_short_of(const barrier *b, const stream *s, const char *position)
{
    return position_in(b, s) &&
           b->capture->cx->source_ops->compare(position, position_in(b, s)) < 0;
}

void barrier_raise(barrier *b, const stream *s, const char *position)
{
    if (!b->is_placed || !position)
        return;
    if (!position_in(b, s) || b->capture->cx->source_ops->compare(position, position_in(b, s)) > 0)
        text_replace(&b->positions[stream_index(s)], position);
    engine_wake(b->capture->cx);
}

static LOCKED bool stops(const barrier *b, const stream *s)
{
    if (b->kind == BARRIER_DDL)
        return b->stream == s;
    bool has_arrived =
        b->kind == BARRIER_SNAPSHOT && position_in(b, s) && !is_short_of(b, s, s->position);
    return barrier_is_placed(b) && s->is_at_commit && (b->halts || has_arrived);
}

bool stream_is_stopped(const stream *s)
{
    for (const barrier *b = s->capture->barriers; b; b = b->next)
        if (stops(b, s))
            return true;
    return s->must_restart;
}

const char *stream_limit(const stream *s)
{
    for (const barrier *b = s->capture->barriers; b; b = b->next)
        if (b->kind == BARRIER_SNAPSHOT)
            return position_in(b, s);
    return NULL;
}

bool barrier_is_read(const barrier *b)
{
    const capture *c = b->capture;
    for (const stream *s = c->streams; s < c->streams + c->stream_count && c->is_reading; s++)
        if (b->kind == BARRIER_FLUSH ? is_short_of(b, s, s->position)
                                     : b->kind != BARRIER_DDL && !stops(b, s))
            return false;
    return true;
}

bool barrier_is_reached(const barrier *b)
{
    const capture *c = b->capture;
    if (!barrier_is_placed(b) || !barrier_is_read(b) || barriers_have(c, BARRIER_DDL))
        return false;
    for (const stream *s = c->streams; s < c->streams + c->stream_count; s++)
        if (b->kind == BARRIER_FLUSH ? is_short_of(b, s, s->checkpoint) : s->is_polling)
            return false;
    return b->kind == BARRIER_FLUSH || !c->has_backlog;
}

bool barrier_pin(barrier *b)
{
    return b->is_pinned = barrier_is_placed(b) && !b->capture->cx->ending;
}

void barrier_unpin(barrier *b)
{
    b->is_pinned = false;
    engine_wake(b->capture->cx);
}

bool barrier_is_overdue(const barrier *b)
{
    return b->is_wanted && (b->capture->cx->ending || tu_clock_ms() > b->expires_at);
}

bool barriers_have(const capture *c, barrier_kind kind)
{
    for (const barrier *b = c->barriers; b; b = b->next)
        if (b->kind == kind && barrier_is_placed(b))
            return true;
    return false;
}

bool barriers_await_sink(const capture *c)
{
    for (const barrier *b = c->barriers; b; b = b->next)
        if (barrier_is_placed(b) && barrier_is_read(b))
            return true;
    return false;
}

bool barriers_expire(capture *c)
{
    for (barrier *b = c->barriers; b; b = b->next)
        if (b->kind == BARRIER_SNAPSHOT && !b->is_pinned && tu_clock_ms() > b->expires_at) {
            unlink_barrier(b);
            return true;
        }
    return false;
}

void barriers_end_session(capture *c)
{
    for (barrier *b = c->barriers; b;) {
        if (b->kind == BARRIER_PAUSE) {
            b = b->next;
            continue;
        }
        if (b->is_pinned)
            engine_wait(c->cx, TICK_MS);
        else
            unlink_barrier(b);
        b = c->barriers;
    }
}
