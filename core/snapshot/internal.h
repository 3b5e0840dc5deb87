/* The members of a snapshot, for the files of this folder. */
#ifndef SNAPSHOT_INTERNAL_H
#define SNAPSHOT_INTERNAL_H

#include "capture/barrier.h"
#include "run/run.h"
#include "run/yield.h"
#include "runtime/rate.h"
#include "runtime/thread.h"
#include "snapshot/snapshot.h"

struct snapshot {
    context *cx;
    capture *capture;
    catalog *catalog;
    destination *destination;
    handle *source;
    char *name;
    thread **threads;
    size_t thread_count;
    atomic_size_t finished;
    atomic_bool is_retired; /* its threads finish what needs it, and leave the rest to the next */
    /* The engine lock guards these two. */
    rate_limit rate;
    size_t first_open; /* the tables before this index have no chunk left to take */
    int64_t keep_alive_at, report_at, renew_at;
};

static inline bool snapshot_has(const snapshot *s, const table *t)
{
    return t->loader == s && t->state.phase == TABLE_SNAPSHOTTING;
}

/* chunks.c: a thread, which takes the snapshot. */
void *chunks_main(void *argument);

#endif
