#include "engine/yield.h"
#include "util/pace.h"

#include <stdlib.h>
#include <time.h>

enum { LOOK_MS = 200, FIRST_BACKOFF_MS = 1000, LONGEST_BACKOFF_MS = 60000 };

struct yield_watcher {
    pipeline *pipeline;
    char *snapshot;
    pthread_t thread;
    pthread_mutex_t lock; /* held through each call of `yield` */
    pthread_cond_t stopped;
    atomic_bool stopping, yielded;
    tu_error cause;
};

static void *watcher_main(void *argument)
{
    yield_watcher *w = argument;
    pipeline *p = w->pipeline;
    handle *source = NULL;
    bool warned = false;
    pthread_mutex_lock(&w->lock);
    while (!w->yielded && !w->stopping) {
        int64_t next = tu_clock_ms() + LOOK_MS;
        pthread_cond_clockwait(&w->stopped, &w->lock, CLOCK_MONOTONIC,
                               &(struct timespec){next / 1000, next % 1000 * 1000000});
        if (w->stopping)
            break;
        tu_status st = handle_open(p, &p->config->source, &w->stopping, &source, &w->cause);
        if (st == TU_OK)
            st = p->source_ops->yield(source->self, w->snapshot, &w->cause);
        if (st == TU_E_SNAPSHOT_LOST) {
            tu_error_prefix(&w->cause, "the snapshot was released because DDL was waiting for it");
            w->yielded = true;
        } else if (st != TU_OK && !warned && !w->stopping) {
            log_error(TU_LOG_WARNING, "cannot check whether DDL is waiting for the snapshot",
                      &w->cause);
            warned = true;
        }
    }
    pthread_mutex_unlock(&w->lock);
    handle_close(&source);
    return NULL;
}

void yield_watch(handle *source, const char *snapshot)
{
    if (!source->pipeline->source_ops->yield)
        return;
    yield_watcher *w = source->watcher = tu_alloc(sizeof *w);
    w->pipeline = source->pipeline;
    w->snapshot = tu_strdup(snapshot);
    pthread_mutex_init(&w->lock, NULL);
    pthread_cond_init(&w->stopped, NULL);
    thread_start(&w->thread, "yield", watcher_main, w);
}

/* Gives whether the snapshot had yielded. */
static bool stop_watcher(handle *source)
{
    yield_watcher *w = source->watcher;
    if (!w)
        return false;
    w->stopping = true;
    pthread_mutex_lock(&w->lock);
    pthread_cond_signal(&w->stopped);
    pthread_mutex_unlock(&w->lock);
    pthread_join(w->thread, NULL);
    bool yielded = w->yielded;
    pthread_cond_destroy(&w->stopped);
    pthread_mutex_destroy(&w->lock);
    free(w->snapshot);
    free(w);
    source->watcher = NULL;
    return yielded;
}

void yield_unwatch(handle *source)
{
    /* The handle itself has not been told, and would offer that snapshot again. */
    if (stop_watcher(source))
        source->pipeline->source_ops->end_snapshot(source->self);
}

void yield_end_snapshot(handle *source)
{
    stop_watcher(source);
    source->pipeline->source_ops->end_snapshot(source->self);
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
    pthread_mutex_lock(&w->lock);
    bool yielded = w->yielded;
    if (yielded && cause)
        *cause = w->cause;
    pthread_mutex_unlock(&w->lock);
    return yielded;
}

int64_t yield_backoff(int64_t last_ms)
{
    return last_ms ? TU_MIN(2 * last_ms, paced(LONGEST_BACKOFF_MS)) : paced(FIRST_BACKOFF_MS);
}
