/* Tells a pipeline that waits for too long from one that is only busy. */
#include "pipeline/internal.h"

#include <inttypes.h>

/* A plan reads whole catalogs, and a snapshot commits whole chunks. */
enum { BULK_ALLOWANCES = 3 };

int64_t pipeline_stall_ms(const pipeline *p)
{
    return paced(STALL_MS) + 2 * p->cx->traits.interval_ms;
}

/* Ending a snapshot may take long, as for an index; that is a stall only if changes wait for it. */
static LOCKED bool sink_should_be_quick(const pipeline *p)
{
    if (destination_chunks_in_hand(p->destination) && !(p->cx->traits.flags & TU_SINK_PARALLEL))
        return false;
    const table *t;
    for (size_t i = 0; (t = catalog_table_at(p->catalog, i)); i++)
        if (table_is_loaded(t))
            return destination_has_changes(p->destination);
    return true;
}

static LOCKED const char *find_sink_stall(const pipeline *p, tu_error *why)
{
    int64_t seconds =
        seconds_overdue(destination_working_since(p->destination), pipeline_stall_ms(p));
    if (seconds && sink_should_be_quick(p)) {
        tu_error_fill(why, TU_E_RETRY, "a request has waited for %" PRId64 " s", seconds);
        tu_error_advise(why, "Check for a lock or a long-running statement in the sink, and check "
                             "the network connection to it.");
        return "sink";
    }
    /* A snapshot that is held to a rate rests between its batches. */
    seconds = seconds_overdue(TU_MAX(p->cx->tally.snapshot_moved_at, sink_committed_at(p->side)),
                              BULK_ALLOWANCES * pipeline_stall_ms(p));
    if (!seconds || !destination_chunks_in_hand(p->destination) || p->cx->config->max_rate)
        return NULL;
    tu_error_fill(why, TU_E_RETRY, "a snapshot has sent no rows for %" PRId64 " s", seconds);
    tu_error_advise(why,
                    "Check for a lock or a long-running statement in the source and in the sink.");
    return "pipeline";
}

const char *pipeline_find_stall(const pipeline *p, tu_error *why)
{
    int64_t seconds;
    if (p->planning_since &&
        (seconds = seconds_overdue(TU_MAX(p->planning_since, sink_committed_at(p->side)),
                                   BULK_ALLOWANCES * pipeline_stall_ms(p)))) {
        tu_error_fill(why, TU_E_RETRY,
                      "the pipeline has waited for %" PRId64 " s to begin replicating", seconds);
        tu_error_advise(
            why, "Check for a long-running transaction on the source, or a lock in the sink.");
        return "pipeline";
    }
    if (!run_in_session(p->cx))
        return NULL;
    return lag_source_is_stalled(p->capture, why) ? "source" : find_sink_stall(p, why);
}
