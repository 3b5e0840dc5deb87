/* A snapshot keeps the source from cleaning up, so a long copy moves on to a new one. It lets go of
 * the old only if it can get another, or is not using it anyway. */
#include "engine/session.h"

#include <stdlib.h>

enum { PATIENCE_MS = 20000, AGAIN_MS = 60000 };

typedef struct trial {
    tu_waiting public;
    pipeline *pipeline;
    int64_t until;
} trial;

int64_t renewal_first(const pipeline *p)
{
    /* A sink that only appends would get the rows that change meanwhile out of order. */
    bool renews = (p->traits.flags & (TU_SINK_VERSIONED | TU_SINK_LAST_ROW)) &&
                  p->config->start != START_SNAPSHOT_ONLY;
    return renews ? tu_clock_ms() + p->config->snapshot_age : INT64_MAX;
}

/* The copy goes on meanwhile, and must be tended. */
static bool passed(tu_waiting *waiting, const char *name, const char *position)
{
    const trial *t = (trial *)waiting;
    pipeline *p = t->pipeline;
    (void)name;
    (void)position;
    if (p->source_ops->tend && p->source_ops->tend(p->source->self, &(tu_error){0}) != TU_OK)
        return false;
    return !p->ending && tu_clock_ms() < t->until;
}

static tu_status try_snapshot(pipeline *p, tu_error *err)
{
    trial t = {{sizeof(tu_waiting), passed}, p, tu_clock_ms() + PATIENCE_MS};
    handle *source = NULL;
    char *name = NULL;
    TU_TRY(handle_open(p, &p->config->source, &p->stopping, &source, err));
    tu_status st =
        p->source_ops->begin_snapshot(source->self, setup_copy_flags(p), &t.public, &name, err);
    handle_close(&source);
    free(name);
    return st;
}

int64_t renewal_try(pipeline *p, copiers *c)
{
    tu_error err = {0};
    pipeline_lock(p);
    bool rests = pipeline_is_paused(p) || p->stalled_since;
    pipeline_unlock(p);
    if (rests || try_snapshot(p, &err) == TU_OK) {
        copiers_retire(c);
        return INT64_MAX;
    }
    if (!p->stopping)
        log_error(TU_LOG_WARNING, "the copy keeps its old snapshot", &err);
    return tu_clock_ms() + TU_MIN(p->config->snapshot_age, AGAIN_MS);
}
