#include "model/planner.h"

stream_plan plan_stream(stream_facts facts)
{
    if (!facts.follows_log)
        return STREAM_UNUSED;
    if (facts.has_checkpoint)
        return STREAM_RESUME;
    if (facts.starts_in_past)
        return STREAM_START_AT;
    return facts.may_take_slot ? STREAM_REPLACE_SLOT : STREAM_CREATE;
}

table_event plan_table(const table_state *state, table_facts facts)
{
    bool has_gap = facts.has_gap && (phase_flows(state->phase) || state->phase == TABLE_BLOCKED);
    /* What parked a table before it had a target may have been fixed while the process was down. */
    bool is_untried = state->phase == TABLE_PARKED && !facts.has_target && !state->is_declined &&
                      facts.is_first_plan;
    if (state->phase == TABLE_REMOVED)
        return TABLE_EVENTS;
    if (has_gap && state->keeps_rows && !state->may_replace && !facts.resyncs_all)
        return EVENT_DIVERGED;
    if (facts.resyncs_all || is_untried || has_gap || facts.has_lost_spool ||
        (state->phase == TABLE_SNAPSHOTTING && !facts.may_resume))
        return EVENT_RESET;
    return TABLE_EVENTS;
}

target_plan plan_target(target_facts facts)
{
    target_plan as_it_is = facts.exists ? PLAN_ADOPT : PLAN_CREATE;
    if (!facts.takes_snapshot)
        return as_it_is;
    if (facts.may_replace)
        return !facts.can_inspect ? PLAN_TRUNCATE : facts.exists ? PLAN_SHADOW : PLAN_CREATE;
    if (facts.is_origin)
        return facts.exists ? PLAN_ADOPT : PLAN_REFUSE_LOST_ORIGIN;
    return facts.has_rows ? PLAN_REFUSE_ROWS : as_it_is;
}
