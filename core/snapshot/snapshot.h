/* Loads the tables that a plan has started, chunk by chunk, under one snapshot of the source. Only
 * the supervisor calls these. */
#ifndef SNAPSHOT_SNAPSHOT_H
#define SNAPSHOT_SNAPSHOT_H

#include "destination/destination.h"

typedef struct snapshot snapshot;

/* Starts the threads. `source` holds the snapshot called `name`, which this takes over. */
UNLOCKED snapshot *snapshot_start(capture *streams, catalog *cat, destination *d, handle *source,
                                  char *name);
/* Whether every thread has run out of chunks. */
bool snapshot_is_done(const snapshot *s);
/* Called often while it is not. It keeps the source's snapshot alive, and winds it down once it is
 * older than `snapshot.max_age`. */
UNLOCKED tu_status snapshot_tend(snapshot *s, tu_error *err);
/* Waits for the threads, ends the source's snapshot, and frees `s`. It gives the milliseconds to
 * wait before the next snapshot, which grow for as long as tables keep starting over; `*last_wait`
 * is the caller's memory of that. */
UNLOCKED int64_t snapshot_finish(snapshot *s, int64_t *last_wait);

#endif
