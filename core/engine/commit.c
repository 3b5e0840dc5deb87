/* Epochs on a sink handle, and the state that is saved with them. */
#include "engine/handle.h"

#include "engine/checkpoints.h"
#include "runtime/faults.h"
#include "runtime/pulse.h"

#include <time.h>

/* After so long without a look at the state, rows too wait for one. */
enum { TRUST_MS = 3000 };

tu_status sink_check_state(handle *sink, tu_error *err)
{
    pipeline *p = sink->pipeline;
    uint64_t expected = state_newest_saved(&p->state), found = 0;
    if (p->shared)
        return checkpoints_confirm(sink, err);
    if (!p->sink_ops->newest_record || !expected)
        return TU_OK;
    int64_t asked_at = tu_clock_ms();
    TU_TRY(p->sink_ops->newest_record(sink->self, expected, &found, err));
    if (found < expected)
        return tu_error_set(err, TU_E_BUSY,
                            "the latest checkpoint is missing from the sink, which must have been "
                            "restored or emptied");
    if (state_is_of_later_run(&p->state, found))
        return tu_error_set(err, TU_E_BUSY,
                            "another process has written this pipeline's checkpoint");
    p->state_checked_at = asked_at;
    return TU_OK;
}

tu_status sink_confirm(handle *sink, tu_error *err)
{
    bool is_recent = tu_clock_ms() - sink->pipeline->state_checked_at <= TRUST_MS;
    return is_recent ? TU_OK : sink_check_state(sink, err);
}

/* A copy may keep the turn for a whole chunk. The wait wakes meanwhile, so as not to look stuck. */
static void take_turn(pipeline *p)
{
    while (!lock_try(p->sink_turn, 2000))
        continue;
}

tu_status sink_begin(handle *sink, tu_error *err)
{
    pipeline *p = sink->pipeline;
    pulse_watch("a write to the sink");
    if (!(p->traits.flags & TU_SINK_PARALLEL))
        take_turn(p);
    TU_TRY(sink_confirm(sink, err));
    return p->sink_ops->begin ? p->sink_ops->begin(sink->self, err) : TU_OK;
}

static tu_status commit(handle *sink, const tu_record *records, size_t count, tu_error *err)
{
    pipeline *p = sink->pipeline;
    bool in_sink = p->sink_ops->load_state != NULL;
    /* A position that is saved on top of an older sink would hide what that sink lacks. */
    TU_TRY(sink_check_state(sink, err));
    state_commit pending = state_collect(&p->state, records, count);
    durability_annotate(p, &pending);
    crash_point("before_state");
    tu_status st =
        p->sink_ops->commit(sink->self, pending.records, in_sink ? pending.count : 0, err);
    if (st == TU_OK && !in_sink && pending.count) {
        crash_point("before_state_file");
        st = state_file_save(&p->state, p->config->state_dir, &pending, err);
    }
    if (st == TU_OK)
        crash_point("after_state");
    state_settle(&p->state, &pending, st == TU_OK);
    if (st == TU_OK)
        p->committed_at = tu_clock_ms();
    uint64_t first = p->state.takes_over_at;
    if (st == TU_OK && first && (st = p->sink_ops->take_over(sink->self, first, err)) == TU_OK)
        p->state.takes_over_at = 0;
    return st;
}

static tu_status leave_epoch(handle *sink, tu_status st)
{
    pipeline *p = sink->pipeline;
    if (st != TU_OK && p->sink_ops->abort)
        p->sink_ops->abort(sink->self);
    if (!(p->traits.flags & TU_SINK_PARALLEL))
        lock_release(p->sink_turn);
    pulse_forget();
    return st;
}

tu_status sink_end(handle *sink, tu_status st, const tu_record *records, size_t count,
                   tu_error *err)
{
    return leave_epoch(sink, st == TU_OK ? commit(sink, records, count, err) : st);
}

tu_status sink_end_rows(handle *sink, tu_status st, tu_error *err)
{
    return leave_epoch(
        sink, st == TU_OK ? sink->pipeline->sink_ops->commit(sink->self, NULL, 0, err) : st);
}

tu_status sink_save_state(handle *sink, tu_error *err)
{
    if (!state_is_dirty(&sink->pipeline->state) && !sink->pipeline->state.takes_over_at)
        return TU_OK;
    return sink_end(sink, sink_begin(sink, err), NULL, 0, err);
}

tu_status versions_take(handle *sink, uint64_t count, uint64_t *first, tu_error *err)
{
    state *s = &sink->pipeline->state;
    while (!state_take_versions(s, count, first)) {
        TU_TRY(state_reserve_versions(s, count, err));
        TU_TRY(sink_save_state(sink, err));
    }
    return TU_OK;
}
