/* `max_retained_log`. It has a thread of its own, because it matters most while no session can
 * start, or one is stuck in the sink. */
#include "engine/handle.h"
#include "runtime/faults.h"

enum { LOOK_MS = 2000, WARN_AGAIN_MS = 60000 };

typedef struct watcher {
    pipeline *pipeline;
    handle *source;
    int64_t warn_at;
    bool copy_overran; /* the last copy by itself took the log past the limit */
} watcher;

tu_status retention_judge(const pipeline *p, const tu_lag *lag, tu_error *err)
{
    int64_t limit = p->config->max_retained_log;
    if (!limit || lag->retained_bytes <= limit)
        return TU_OK;
    tu_error_fill(
        err, TU_E_RANGE,
        "the source retains %.1f MiB of log for this pipeline, more than \"max_retained_log\"",
        (double)lag->retained_bytes / (1 << 20));
    return tu_error_hint(err, "The cause may be a pause, a sink that is slow, down or missing a "
                              "replica, or a long transaction on the source.");
}

/* A sink that gets its copies before their changes would be copied into for ever. */
static void end_run(pipeline *p)
{
    tu_error err;
    tu_error_fill(&err, TU_E_FAILED,
                  "twice in a row, more than \"max_retained_log\" was logged during the snapshot");
    tu_error_advise(&err, "Raise \"max_retained_log\".");
    pipeline_fail(p, &err);
}

static tu_status watch_stream(watcher *w, const char *name, tu_error *err)
{
    pipeline *p = w->pipeline;
    tu_lag lag = {sizeof lag, -1, -1};
    tu_error excess;
    TU_TRY(p->source_ops->measure(w->source->self, name, NULL, &lag, err));
    pipeline_lock(p);
    bool owns = p->owns_source, streams = p->in_session && stream_find(p, name)->live;
    bool copies = p->in_session && !(p->traits.flags & TU_SINK_VERSIONED) &&
                  tables_in(p, TABLE_COPYING) && p->trouble.status == TU_OK &&
                  !pipeline_is_paused(p);
    w->copy_overran &= !streams;
    pipeline_unlock(p);
    if (!owns || retention_judge(p, &lag, &excess) == TU_OK)
        return TU_OK;

    /* What only the acknowledgement holds can go without a re-snapshot. */
    pipeline_lock(p);
    bool releases = durability_release(p, excess.message);
    pipeline_unlock(p);
    if (releases)
        return TU_OK;

    tu_status st = TU_E_UNABLE;
    if (p->config->on_retained_log == RETAINED_GIVE_UP && p->source_ops->give_up &&
        (st = p->source_ops->give_up(w->source->self, name, err)) != TU_OK)
        tu_error_advise(&excess, "The log could not be released: %.400s", err->message);
    if (st == TU_OK) {
        log_message(TU_LOG_ERROR, "%s, so that log was released; every table needs a re-snapshot",
                    excess.message);
        if (copies && w->copy_overran)
            end_run(p);
        w->copy_overran |= copies;
    } else if (tu_clock_ms() >= w->warn_at) {
        log_error(TU_LOG_WARNING, NULL, &excess);
        w->warn_at = tu_clock_ms() + WARN_AGAIN_MS;
    }
    return TU_OK;
}

static tu_status watch(watcher *w, tu_error *err)
{
    pipeline *p = w->pipeline;
    json_t *names;
    TU_TRY(handle_open(p, &p->config->source, &p->stopping, &w->source, err));
    tu_status st = streams_list(w->source, &names, err);
    for (size_t i = 0; i < json_array_size(names) && st == TU_OK; i++)
        st = watch_stream(w, json_string_value(json_array_get(names, i)), err);
    json_decref(names);
    return st;
}

void *retention_main(void *argument)
{
    pipeline *p = argument;
    watcher w = {.pipeline = p};
    while (!p->stopping) {
        tu_error err = {0};
        /* A source that is away is the session's to report. */
        if (watch(&w, &err) != TU_OK)
            log_error(TU_LOG_DEBUG, "cannot measure the source's retained log", &err);
        pipeline_lock(p);
        for (int64_t end = tu_clock_ms() + paced(LOOK_MS); !p->stopping && tu_clock_ms() < end;)
            pipeline_wait(p, 200);
        pipeline_unlock(p);
    }
    handle_close(&w.source);
    return NULL;
}
