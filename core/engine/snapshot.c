/* Getting a snapshot without holding the other tables up. The changes of a table that waits are
 * dropped, so no stream may be saved past the snapshot that its copy will read. */
#include "engine/session.h"
#include "util/text.h"

typedef struct waiter {
    tu_waiting public;
    pipeline *pipeline;
    int64_t until;
} waiter;

static bool passed(tu_waiting *waiting, const char *name, const char *position)
{
    const waiter *w = (waiter *)waiting;
    pipeline *p = w->pipeline;
    pipeline_lock(p);
    stream *s = stream_find(p, name);
    if (position && s->limit && p->source_ops->compare(position, s->limit) > 0) {
        text_replace(&s->limit, position);
        pipeline_wake(p);
    }
    pipeline_unlock(p);
    return !p->ending && tu_clock_ms() < w->until;
}

static void set_limits(pipeline *p, bool limited)
{
    pipeline_lock(p);
    for (size_t i = 0; i < p->stream_count; i++)
        text_replace(&p->streams[i].limit, limited ? p->streams[i].read : NULL);
    pipeline_wake(p);
    pipeline_unlock(p);
}

tu_status snapshot_take(pipeline *p, int64_t patience, char **name, tu_error *err)
{
    waiter w = {{sizeof(tu_waiting), passed}, p, tu_clock_ms() + TU_MIN(patience, INT64_MAX / 2)};
    set_limits(p, p->in_session);
    tu_status st =
        p->source_ops->begin_snapshot(p->source->self, setup_flags(p), &w.public, name, err);
    /* With a snapshot, the limits stay until the session has ended. */
    if (st != TU_OK)
        set_limits(p, false);
    return st;
}
