#include "model/run_state.h"

static bool change_phase(run_state *s, run_event event)
{
    if (event == RUN_SESSION_BEGUN && s->phase == RUN_IDLE) {
        s->phase = RUN_PLANNING;
    } else if (event == RUN_PLAN_MADE && s->phase == RUN_PLANNING) {
        s->phase = s->has_failed ? RUN_DRAINING : RUN_RUNNING;
        s->has_planned = true;
        s->is_position_lost = false;
    } else if (event == RUN_SESSION_CLOSING &&
               (s->phase == RUN_RUNNING || s->phase == RUN_DRAINING)) {
        s->phase = RUN_DRAINING;
    } else if (event == RUN_DRAIN_TIMED_OUT && s->phase == RUN_DRAINING) {
        s->phase = RUN_ABANDONING;
    } else if (event == RUN_SESSION_ENDED && s->phase != RUN_IDLE && s->phase != RUN_RUNNING) {
        s->phase = RUN_IDLE;
        s->has_failed = false;
    } else {
        return false;
    }
    return true;
}

bool run_step(run_state *state, run_event event)
{
    switch (event) {
    case RUN_FAILED:
        state->has_failed = true;
        state->phase = state->phase == RUN_RUNNING ? RUN_DRAINING : state->phase;
        return true;
    case RUN_STOP_ASKED:
        state->stop_requests = TU_MIN(state->stop_requests + 1, 2);
        return true;
    case RUN_FINISHED:
        if (state->phase == RUN_IDLE)
            state->stop_requests = TU_MAX(state->stop_requests, 1);
        return state->phase == RUN_IDLE;
    case RUN_SOURCE_CLAIMED:
    case RUN_SOURCE_TAKEN:
        state->owns_source = event == RUN_SOURCE_CLAIMED;
        state->has_claimed |= state->owns_source;
        return true;
    case RUN_SOURCE_IS_SAME:
    case RUN_SOURCE_IS_OTHER:
        state->is_other_source = event == RUN_SOURCE_IS_OTHER;
        return true;
    case RUN_POSITION_LOST:
    case RUN_STATE_IS_NEWER:
        state->is_position_lost = event == RUN_POSITION_LOST;
        return true;
    default:
        return change_phase(state, event);
    }
}

run_signals run_signals_of(const run_state *state)
{
    return (run_signals){.is_stopping = state->stop_requests > 0,
                         .is_ending = state->has_failed || state->phase == RUN_DRAINING ||
                                      state->phase == RUN_ABANDONING,
                         .is_abandoned =
                             state->phase == RUN_ABANDONING || state->stop_requests > 1};
}

run_verdict run_verdict_on(const run_state *state, tu_status st, run_rules rules)
{
    /* After a cut connection, the source may take a while to see that its owner was this run. */
    if (st == TU_E_RETRY || st == TU_E_SNAPSHOT_LOST || (st == TU_E_BUSY && state->has_claimed))
        return VERDICT_RETRY;
    /* A wrong URL must not replace the targets with another database's rows, nor may a new pipeline
     * take the slot of an old one that has its name. */
    if (st == TU_E_POSITION_LOST && rules.may_resnapshot && !state->is_other_source &&
        !state->is_position_lost && (state->has_planned || !rules.is_first))
        return VERDICT_RESNAPSHOT_ALL;
    return VERDICT_EXIT;
}
