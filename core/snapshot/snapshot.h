/* Loads the tables that were chosen and started for it, chunk by chunk, under one snapshot of the
 * source. Only the supervisor calls these. */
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
/* Waits for the threads, ends the source's snapshot, and frees `s`. */
UNLOCKED void snapshot_finish(snapshot *s);

#endif
