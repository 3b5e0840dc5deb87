/* How old the changes are that have been read.
 *
 * A stream is "complete until" a time if it has all that the source committed before that time.
 * Only evidence moves that time: the stream reaches a position that was the source's head then, it
 * reads a change that was committed then, or the source says that it has caught up. Silence moves
 * nothing. These times are microseconds since 1970, and 0 means unknown. */
#ifndef CAPTURE_LAG_H
#define CAPTURE_LAG_H

#include "capture/capture.h"

/* The pipeline counts as stalled when one step of work has taken so long. */
enum { STALL_MS = 10000 };

/* Asks the source for each stream's head. Only the supervisor calls it. */
UNLOCKED tu_status lag_sample_heads(capture *c, handle *source, tu_error *err);
LOCKED void lag_add_head(stream *s, const char *position, int64_t time);
/* The source has emitted all that it had at `time`. */
LOCKED void lag_caught_up(stream *s, int64_t time);
/* The stream has come to a change that was committed then. */
LOCKED void lag_pass_commit(stream *s, int64_t commit_time);
/* What was read after `time` is dropped unwritten, as the session ends. */
LOCKED void lag_rewind(stream *s, int64_t time);

/* The time until which the stream has been read, and the earliest such time of all streams. */
LOCKED int64_t lag_read_until(const stream *s);
LOCKED int64_t lag_all_read_until(const capture *c);
/* Whether the source has kept the pipeline waiting for too long. If so, it fills `why`. */
LOCKED bool lag_source_is_stalled(const capture *c, tu_error *why);
/* The whole seconds that have passed since then, if they are more than allowed. Else 0. */
int64_t seconds_overdue(int64_t since, int64_t allowed_ms);

#endif
