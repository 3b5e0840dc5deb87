/* `max_retained_log`. It has a thread of its own, because it matters most while no session can
 * start, or one is stuck in the sink. */
#include "pipeline/internal.h"

enum {
    DISCARD_MS = 60000, /* a source discards its log some time after the acknowledgement */
    LOOK_MS = 2000,
    WARN_AGAIN_MS = 60000
};

typedef struct watcher {
    pipeline *pipeline;
    handle *source;
    int64_t warn_at;
    int64_t spares_until;  /* the log, which blocked tables have just let go of */
    bool snapshot_overran; /* the last snapshot by itself took the log past the limit */
} watcher;

tu_status retention_check(const config *c, const tu_lag *lag, tu_error *err)
{
    int64_t limit = c->max_retained_log;
    if (!limit || lag->retained_bytes <= limit)
        return TU_OK;
    tu_error_fill(
        err, TU_E_RANGE,
        "the source retains %.1f MiB of log for this pipeline, more than \"max_retained_log\"",
        (double)lag->retained_bytes / (1 << 20));
    return tu_error_hint(err, "The cause may be a pause, a sink that is slow, down or missing a "
                              "replica, or a long transaction on the source.");
}

/* A sink that gets its snapshots before their changes would get snapshots for ever. */
static void end_run(pipeline *p)
{
    tu_error err;
    tu_error_fill(&err, TU_E_FAILED,
                  "twice in a row, more than \"max_retained_log\" was logged during the snapshot");
    tu_error_advise(&err, "Raise \"max_retained_log\".");
    run_fail(p->cx, &err);
}

static tu_status watch_stream(watcher *w, const char *name, tu_error *err)
{
    pipeline *p = w->pipeline;
    tu_lag lag = {sizeof lag, -1, -1};
    tu_error excess;
    TU_TRY(p->cx->source_ops->measure(w->source->self, name, NULL, &lag, err));
    engine_lock(p->cx);
    bool owns = run_get_state(p->cx)->owns_source,
         streams =
             run_in_session(p->cx) && stream_is_connected(capture_find_stream(p->capture, name));
    bool snapshots = run_in_session(p->cx) && !(p->cx->traits.flags & TU_SINK_VERSIONED) &&
                     catalog_count_in(p->catalog, TABLE_SNAPSHOTTING) && !run_trouble(p->cx) &&
                     !capture_is_paused(p->capture);
    w->snapshot_overran &= !streams || snapshots;
    engine_unlock(p->cx);
    if (!owns || retention_check(p->cx->config, &lag, &excess) == TU_OK)
        return TU_OK;

    /* What only the acknowledgement holds can go without a re-snapshot. */
    engine_lock(p->cx);
    bool releases = durability_release(p->side, excess.message);
    if (streams && p->cx->config->on_retained_log == RETAINED_GIVE_UP &&
        catalog_give_up_blocked(p->catalog, capture_find_stream(p->capture, name), excess.message))
        w->spares_until = tu_clock_ms() + paced(DISCARD_MS);
    releases |= tu_clock_ms() < w->spares_until;
    engine_unlock(p->cx);
    if (releases)
        return TU_OK;

    tu_status st = TU_E_UNABLE;
    if (p->cx->config->on_retained_log == RETAINED_GIVE_UP && p->cx->source_ops->give_up &&
        (st = p->cx->source_ops->give_up(w->source->self, name, err)) != TU_OK)
        tu_error_advise(&excess, "The log could not be released: %.400s", err->message);
    if (st == TU_OK) {
        log_message(TU_LOG_ERROR, "%s, so that log was released; every table needs a re-snapshot",
                    excess.message);
        if (snapshots && w->snapshot_overran)
            end_run(p);
        w->snapshot_overran |= snapshots;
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
    TU_TRY(handle_open(p->cx, &p->cx->config->source, &p->cx->stopping, &w->source, err));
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
    while (!p->cx->stopping) {
        tu_error err = {0};
        /* A source that is away is the session's to report. */
        if (watch(&w, &err) != TU_OK)
            log_error(TU_LOG_DEBUG, "cannot measure the source's retained log", &err);
        engine_lock(p->cx);
        for (int64_t end = tu_clock_ms() + paced(LOOK_MS); !p->cx->stopping && tu_clock_ms() < end;)
            engine_wait(p->cx, 200);
        engine_unlock(p->cx);
    }
    handle_close(&w.source);
    return NULL;
}
