/* The members of capture's structs, for the files of this folder. The engine lock guards them. */
#ifndef CAPTURE_INTERNAL_H
#define CAPTURE_INTERNAL_H

#include "capture/barrier.h"
#include "capture/lag.h"
#include "run/run.h"
#include "runtime/thread.h"

typedef struct head_sample {
    char *position;
    int64_t time; /* just before the source was asked */
} head_sample;

typedef struct stream_lag {
    int64_t read_until; /* what has been read is complete until this time */
    head_sample *heads; /* those that the stream has not reached, oldest first */
    size_t head_count;
    int64_t waiting_since; /* tu_clock_ms; since then it has listened in vain for the heads */
} stream_lag;

struct stream {
    capture *capture;
    char *name, *checkpoint, *position;
    bool is_at_commit, is_connected, must_restart;
    bool is_polling, polls_freely; /* it is in a `poll`; in one that has no limit */
    stream_lag lag;
    consumer *consumer;
    thread *reader;
};

struct barrier {
    tu_waiting waiting;
    capture *capture;
    barrier_kind kind;
    barrier *next;        /* among those that are placed */
    bool is_placed;       /* the session's end, or `expires_at`, may have lifted it */
    bool is_wanted;       /* its owner has placed it, and not lifted it */
    const stream *stream; /* the one that a BARRIER_DDL stops */
    char **positions;     /* by stream; NULL where it has none */
    size_t position_count;
    bool halts; /* it stops the streams at their next commit, wherever that is */
    int64_t expires_at;
    bool is_pinned;
    const atomic_bool *cancel;
    int64_t patience_until, halt_until; /* for a snapshot; for the streams to stop */
};

struct capture {
    context *cx;
    stream *streams;
    size_t stream_count;
    bool is_reading, has_backlog, is_failing;
    barrier *barriers;
    barrier *pause;
    lock *pause_lock; /* orders the writes of the pause's file */
    flush_requests flushes;
    int64_t unanswered_since; /* since when the source owes its head, or 0 */
};

/* Whether a barrier keeps the stream from reading on. */
LOCKED bool stream_is_stopped(const stream *s);
/* The position at which a barrier will stop the stream, or NULL. */
LOCKED const char *stream_limit(const stream *s);
/* Whether every stream has been read up to the barrier. */
LOCKED bool barrier_is_read(const barrier *b);

void lag_free(stream_lag *lag);
/* The stream's position has moved. */
LOCKED void lag_note_position(stream *s);
/* The stream is not listening to the source, so the source's silence means nothing. */
LOCKED void lag_excuse_silence(stream *s);

#endif
