/* A snapshot yields to DDL that waits for it. The threads that read under it may be throttled,
 * paused or blocked by the sink, so a thread of its own asks the source, through `yield`. */
#ifndef RUN_YIELD_H
#define RUN_YIELD_H

#include "run/handle.h"

/* Only the thread that uses `source` may call these three. The first watches the snapshot that the
 * handle has just begun. The second stops that, and the third ends the snapshot as well. */
void yield_watch(handle *source, const char *snapshot);
void yield_unwatch(handle *source);
void yield_end_snapshot(handle *source);

/* Whether the handle's snapshot has yielded. Any thread that reads under it may ask. */
bool yield_has_happened(const handle *source);
/* The same after a read has failed: it waits for a call of `yield` that is under way, which may be
 * the cause. `cause`, unless NULL, then receives a TU_E_SNAPSHOT_LOST that names the DDL. */
bool yield_confirm(const handle *source, tu_error *cause);

/* The wait before work that has yielded starts over. `last_ms` is the one before, or 0. */
int64_t yield_backoff(int64_t last_ms);

#endif
