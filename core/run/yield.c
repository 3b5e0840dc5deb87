#include "run/yield.h"
#include "runtime/faults.h"
#include "runtime/thread.h"

#include <stdlib.h>

enum { LOOK_MS = 200, FIRST_BACKOFF_MS = 1000, LONGEST_BACKOFF_MS = 60000 };

typedef struct yield_watcher {
    context *cx;
    char *snapshot;
    thread *runner;
    lock *lock; /* held through each call of `yield` */
    condition *stopped;
    atomic_bool stopping, yielded;
    tu_error cause;
} yield_watcher;

static void *watcher_main(void *argument)
{
    yield_watcher *w = argument;
    context *cx = w->cx;
    handle *source = NULL;
    bool warned = false;
    lock_acquire(w->lock);
    while (!w->yielded && !w->stopping) {
        condition_wait(w->stopped, w->lock, LOOK_MS);
        if (w->stopping)
            break;
        tu_status st = handle_open(cx, &cx->config->source, &w->stopping, &source, &w->cause);
        if (st == TU_OK)
            st = cx->source_ops->yield(source->self, w->snapshot, &w->cause);
        if (st == TU_E_SNAPSHOT_LOST) {
            tu_error_prefix(&w->cause, "the snapshot was released because DDL was waiting for it");
            w->yielded = true;
        } else if (st != TU_OK && !warned && !w->stopping) {
            log_error(TU_LOG_WARNING, "cannot check whether DDL is waiting for the snapshot",
                      &w->cause);
            warned = true;
        }
    }
    lock_release(w->lock);
    handle_close(&source);
    return NULL;
}

void yield_watch(handle *source, const char *snapshot)
{
    if (!source->cx->source_ops->yield)
        return;
    yield_watcher *w = source->watcher = tu_alloc(sizeof *w);
    w->cx = source->cx;
    w->snapshot = tu_strdup(snapshot);
    w->lock = lock_new(RANK_IO);
    w->stopped = condition_new();
    w->runner = thread_start("yield", watcher_main, w);
}

/* Gives whether the snapshot had yielded. */
static bool stop_watcher(handle *source)
{
    yield_watcher *w = source->watcher;
    if (!w)
        return false;
    w->stopping = true;
    lock_acquire(w->lock);
    condition_broadcast(w->stopped);
    lock_release(w->lock);
    thread_join(w->runner);
    bool yielded = w->yielded;
    condition_free(w->stopped);
    lock_free(w->lock);
    free(w->snapshot);
    free(w);
    source->watcher = NULL;
    return yielded;
}

void yield_unwatch(handle *source)
{
    /* The handle itself has not been told, and would offer that snapshot again. */
    if (stop_watcher(source))
        source->cx->source_ops->end_snapshot(source->self);
}

void yield_end_snapshot(handle *source)
{
    stop_watcher(source);
    source->cx->source_ops->end_snapshot(source->self);
}

bool yield_has_happened(const handle *source)
{
    return source && source->watcher && source->watcher->yielded;
}

bool yield_confirm(const handle *source, tu_error *cause)
{
    yield_watcher *w = source ? source->watcher : NULL;
    if (!w)
        return false;
    lock_acquire(w->lock);
    bool yielded = w->yielded;
    if (yielded && cause)
        *cause = w->cause;
    lock_release(w->lock);
    return yielded;
}

int64_t yield_backoff(int64_t last_ms)
{
    return last_ms ? TU_MIN(2 * last_ms, paced(LONGEST_BACKOFF_MS)) : paced(FIRST_BACKOFF_MS);
}
