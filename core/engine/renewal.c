/* A snapshot keeps the source from cleaning up, so a long copy moves on to a new one. It lets go of
 * the old only if it can get another, or is not using it anyway, or if DDL waits for it. */
#include "engine/hold.h"
#include "engine/session.h"
#include "engine/yield.h"

#include <stdlib.h>

enum { PATIENCE_MS = 20000, AGAIN_MS = 60000 };

typedef struct trial {
    tu_waiting public;
    pipeline *pipeline;
    int64_t until;
} trial;

/* A sink that only appends would get the rows that change meanwhile out of order. */
static bool sink_takes_several_snapshots(const pipeline *p)
{
    return p->traits.flags & (TU_SINK_VERSIONED | TU_SINK_LAST_ROW);
}

int64_t renewal_first(const pipeline *p)
{
    bool renews = sink_takes_several_snapshots(p) && p->config->start != START_SNAPSHOT_ONLY;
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

static bool wants(tu_waiting *waiting, const char *qualified)
{
    return pipeline_selects(((trial *)waiting)->pipeline, qualified);
}

static tu_status try_snapshot(pipeline *p, tu_error *err)
{
    trial t = {{sizeof(tu_waiting), passed, wants}, p, tu_clock_ms() + PATIENCE_MS};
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
        log_error(TU_LOG_WARNING, "cannot renew the snapshot, so the old one stays in use", &err);
    return tu_clock_ms() + TU_MIN(p->config->snapshot_age, AGAIN_MS);
}

/* Why the table's rows must all come from one snapshot, or NULL. */
static const char *why_unbroken(const pipeline *p, const table *t)
{
    if (table_is_resumable(p, t) &&
        (sink_takes_several_snapshots(p) || (p->traits.flags & TU_SINK_SKIPS_TRUNCATES)))
        return NULL;
    return !t->schema->key_count            ? "it has no key"
           : !config_follows_log(p->config) ? "no changes are replicated after it"
                                            : "the sink only appends";
}

static bool has_begun(const table *t)
{
    for (size_t i = 0; i < t->chunk_count; i++)
        if (t->chunks[i].taken)
            return true;
    return false;
}

void renewal_after_yield(pipeline *p, const tu_error *cause)
{
    log_message(TU_LOG_INFO, "%s; unfinished tables continue under a new snapshot", cause->message);
    pipeline_lock(p);
    for (size_t i = 0; i < p->table_count; i++) {
        table *t = p->tables[i];
        const char *why =
            t->phase == TABLE_COPYING && !table_is_copied(t) ? why_unbroken(p, t) : NULL;
        if (!why)
            continue;
        t->starts_over = has_begun(t);
        if (t->starts_over)
            log_message(TU_LOG_WARNING,
                        "table %s must be read in a single snapshot, because %s, but %s", t->name,
                        why, cause->message);
        table_enter(p, t, TABLE_WAITING);
    }
    pipeline_unlock(p);
}

int64_t renewal_backoff(pipeline *p, bool yielded)
{
    int64_t backoff = yield_backoff(p->snapshot_backoff), wait = 0;
    pipeline_lock(p);
    for (size_t i = 0; i < p->table_count; i++) {
        const table *t = p->tables[i];
        if (!t->starts_over || t->phase != TABLE_WAITING)
            continue;
        wait = backoff;
        log_message(TU_LOG_WARNING, "the snapshot of %s starts over in %d s", t->name,
                    (int)(wait / 1000));
    }
    pipeline_unlock(p);
    if (wait || !yielded)
        p->snapshot_backoff = wait;
    return wait;
}
