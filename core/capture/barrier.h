/* A barrier is a place in the streams. It is reached when all that lies before it is in the sink
 * and covered by the checkpoint. Flush, pause, verification and DDL all wait for one, and differ
 * only in what happens to the streams meanwhile. */
#ifndef CAPTURE_BARRIER_H
#define CAPTURE_BARRIER_H

#include "capture/capture.h"

typedef struct barrier barrier;

typedef enum barrier_kind {
    BARRIER_FLUSH, /* at given positions, which the streams may pass */
    /* At given positions, which the streams may not pass. Only one is placed at a time. */
    BARRIER_SNAPSHOT,
    BARRIER_PAUSE, /* at each stream's next commit; it alone outlives its session */
    BARRIER_DDL    /* right where one stream stands, even inside a transaction */
} barrier_kind;

/* The waits below end once `cancel` is set. */
barrier *barrier_new(capture *c, barrier_kind kind, const atomic_bool *cancel);
/* It lifts the barrier too. NULL does nothing. */
LOCKED void barrier_free(barrier *b);

/* False for a BARRIER_SNAPSHOT if no session is running, or another one is placed. */
LOCKED bool barrier_place(barrier *b);
LOCKED void barrier_place_in(barrier *b, const stream *s);
LOCKED void barrier_lift(barrier *b);
/* The end of the session lifts a barrier, and so does its expiry. Its owner therefore asks this
 * after all that depends on it. */
LOCKED bool barrier_is_placed(const barrier *b);
/* Moves it to `position` in that stream, unless it lies later already. NULL does nothing. */
LOCKED void barrier_raise(barrier *b, const stream *s, const char *position);
LOCKED bool barrier_is_reached(const barrier *b);

/* Until barrier_unpin, the barrier does not expire and its session cannot end. False if it has been
 * lifted already. */
LOCKED bool barrier_pin(barrier *b);
LOCKED void barrier_unpin(barrier *b);
/* Whether only a pin keeps it in place. */
LOCKED bool barrier_is_overdue(const barrier *b);

/* ---- All barriers together ---- */

LOCKED bool barriers_have(const capture *c, barrier_kind kind);
/* Whether one waits only for the sink, so that changes should be written and saved at once. */
LOCKED bool barriers_await_sink(const capture *c);
/* Lifts a BARRIER_SNAPSHOT that has stood for `verify.max_hold`, and says whether it has. */
LOCKED bool barriers_expire(capture *c);
/* Waits until none is pinned, and lifts all that end with the session. */
LOCKED void barriers_end_session(capture *c);

/* ---- rendezvous.c: meeting the source's snapshot with a BARRIER_SNAPSHOT ---- */

/* Has `source` hold a snapshot, unless that takes longer than `patience`. If the barrier is placed,
 * the streams meanwhile read only what is known to lie before the snapshot. The caller frees
 * `*name`. */
UNLOCKED tu_status barrier_take_snapshot(barrier *b, handle *source, uint32_t flags,
                                         int64_t patience, char **name, tu_error *err);
/* Both return when the barrier is reached, and it then expires after `verify.max_hold`. The first
 * stops the streams at the snapshot, and gives the first stream's position there. The second stops
 * them at their next commit. TU_E_RETRY if the barrier was lifted, or cannot be reached now. */
UNLOCKED tu_status barrier_await_snapshot(barrier *b, handle *source, char **position,
                                          tu_error *err);
UNLOCKED tu_status barrier_await_halt(barrier *b, int64_t patience, tu_error *err);

/* ---- pause.c: the operator's BARRIER_PAUSE, which is also a file in state_dir ---- */

/* 0 is for no time limit. */
UNLOCKED void pause_begin(capture *c, int64_t milliseconds);
/* It fails only if the file stays. */
UNLOCKED tu_status pause_end(capture *c, tu_error *err);
/* Takes up a pause that an earlier process has left. */
UNLOCKED void pause_recall(capture *c);
LOCKED bool capture_is_paused(const capture *c);
LOCKED bool pause_is_reached(const capture *c);
/* When the pause ends, in milliseconds since 1970; INT64_MAX if it has no time limit. */
LOCKED int64_t pause_ends_at(const capture *c);

#endif
