/* Schedules full scans. A table whose scan takes c waits REST * sqrt(c) * W, where W is the sum of
 * sqrt(c) over all tables. Together the scans then take 1 / REST of the time, and no other division
 * of that time leaves the tables less stale on average. */
#include "source/odbc/source.h"

#include <math.h>
#include <stdatomic.h>

enum {
    REST = 50,
    KEYLESS_REST_MS = 10000 /* the least for a table whose scan may lead to a re-snapshot */
};

/* The plan and the stream have handles of their own. */
static _Atomic int64_t planned_moment;

void schedule_note_plan(void)
{
    planned_moment = sweep_now();
}

int64_t schedule_planned_moment(void)
{
    return planned_moment;
}

static double weight_of(const table_state *p)
{
    return sqrt((double)TU_MAX(p->cost, 1));
}

void schedule_weigh(source *s)
{
    s->weight = 0;
    for (size_t i = 0; i < s->state_count; i++)
        s->weight += weight_of(&s->states[i]);
}

bool schedule_is_due(const source *s, const table_state *p)
{
    const source_config *c = s->config;
    int64_t rested = (tu_wall_micros() - p->scanned_at) / 1000;
    int64_t rest =
        c->reconcile_interval ? c->reconcile_interval : (int64_t)(REST * weight_of(p) * s->weight);
    if (!p->table->schema->key_count)
        rest = TU_MAX(rest, KEYLESS_REST_MS);
    return c->reconcile && (p->reconciled < s->sweeping || rested >= rest || rested < 0);
}
