/* The life cycle of a run, the signals that its threads poll, and what follows a failed session. */
#include "model/run_state.h"
#include "support/test.h"

enum { PHASES = RUN_ABANDONING + 1, ILLEGAL = -1 };

static char *describe(run_state s)
{
    return textf("phase %d, %d stop requests%s%s%s%s%s%s", s.phase, s.stop_requests,
                 s.has_failed ? ", has_failed" : "", s.has_planned ? ", has_planned" : "",
                 s.has_claimed ? ", has_claimed" : "", s.owns_source ? ", owns_source" : "",
                 s.is_other_source ? ", is_other_source" : "",
                 s.is_position_lost ? ", is_position_lost" : "");
}

static void every_event_has_its_next_phase_in_every_phase(void **state)
{
    /* The columns are the phases before the event, in their order. */
    static const int next[][PHASES] = {
        [RUN_SESSION_BEGUN] = {RUN_PLANNING, ILLEGAL, ILLEGAL, ILLEGAL, ILLEGAL},
        [RUN_PLAN_MADE] = {ILLEGAL, RUN_RUNNING, ILLEGAL, ILLEGAL, ILLEGAL},
        [RUN_SESSION_CLOSING] = {ILLEGAL, ILLEGAL, RUN_DRAINING, RUN_DRAINING, ILLEGAL},
        [RUN_DRAIN_TIMED_OUT] = {ILLEGAL, ILLEGAL, ILLEGAL, RUN_ABANDONING, ILLEGAL},
        [RUN_SESSION_ENDED] = {ILLEGAL, RUN_IDLE, ILLEGAL, RUN_IDLE, RUN_IDLE},
        [RUN_FAILED] = {RUN_IDLE, RUN_PLANNING, RUN_DRAINING, RUN_DRAINING, RUN_ABANDONING},
        [RUN_STOP_ASKED] = {RUN_IDLE, RUN_PLANNING, RUN_RUNNING, RUN_DRAINING, RUN_ABANDONING},
        [RUN_FINISHED] = {RUN_IDLE, ILLEGAL, ILLEGAL, ILLEGAL, ILLEGAL},
        [RUN_SOURCE_CLAIMED] = {RUN_IDLE, RUN_PLANNING, RUN_RUNNING, RUN_DRAINING, RUN_ABANDONING},
        [RUN_SOURCE_TAKEN] = {RUN_IDLE, RUN_PLANNING, RUN_RUNNING, RUN_DRAINING, RUN_ABANDONING},
        [RUN_SOURCE_IS_SAME] = {RUN_IDLE, RUN_PLANNING, RUN_RUNNING, RUN_DRAINING, RUN_ABANDONING},
        [RUN_SOURCE_IS_OTHER] = {RUN_IDLE, RUN_PLANNING, RUN_RUNNING, RUN_DRAINING, RUN_ABANDONING},
        [RUN_POSITION_LOST] = {RUN_IDLE, RUN_PLANNING, RUN_RUNNING, RUN_DRAINING, RUN_ABANDONING},
        [RUN_STATE_IS_NEWER] = {RUN_IDLE, RUN_PLANNING, RUN_RUNNING, RUN_DRAINING, RUN_ABANDONING},
    };
    (void)state;
    assert_int_equal(TU_COUNT(next), RUN_EVENTS);
    for (run_event event = 0; event < RUN_EVENTS; event++)
        for (run_phase phase = RUN_IDLE; phase <= RUN_ABANDONING; phase++) {
            const run_state before = {phase, .is_position_lost = true};
            run_state s = before;
            int got = run_step(&s, event) ? (int)s.phase : ILLEGAL;
            if (got != next[event][phase])
                test_fail("event %d in phase %d: got phase %d", event, phase, got);
            if (got == ILLEGAL)
                assert_string_equal(describe(s), describe(before));
        }
}

static const struct transition {
    run_event event;
    run_state before, after;
} transitions[] = {
    /* A failure ends the session that is running, or else the next one, and no more than that. */
    {RUN_FAILED, {RUN_RUNNING}, {RUN_DRAINING, .has_failed = true}},
    {RUN_FAILED, {RUN_IDLE}, {RUN_IDLE, .has_failed = true}},
    {RUN_SESSION_BEGUN, {RUN_IDLE, .has_failed = true}, {RUN_PLANNING, .has_failed = true}},
    {RUN_PLAN_MADE,
     {RUN_PLANNING, .has_failed = true},
     {RUN_DRAINING, .has_failed = true, .has_planned = true}},
    {RUN_SESSION_ENDED,
     {RUN_DRAINING, 1, .has_failed = true, .has_planned = true, .has_claimed = true},
     {RUN_IDLE, 1, .has_planned = true, .has_claimed = true}},

    {RUN_STOP_ASKED, {RUN_RUNNING, 0}, {RUN_RUNNING, 1}},
    {RUN_STOP_ASKED, {RUN_DRAINING, 1}, {RUN_DRAINING, 2}},
    {RUN_STOP_ASKED, {RUN_DRAINING, 2}, {RUN_DRAINING, 2}},
    /* The end of a run stops the threads that outlive sessions, and is no second request. */
    {RUN_FINISHED, {RUN_IDLE, 0}, {RUN_IDLE, 1}},
    {RUN_FINISHED, {RUN_IDLE, 1}, {RUN_IDLE, 1}},
    {RUN_FINISHED, {RUN_IDLE, 2}, {RUN_IDLE, 2}},

    {RUN_SOURCE_CLAIMED, {RUN_PLANNING}, {RUN_PLANNING, .has_claimed = true, .owns_source = true}},
    {RUN_SOURCE_TAKEN, {RUN_PLANNING}, {RUN_PLANNING}},
    {RUN_SOURCE_TAKEN,
     {RUN_PLANNING, .has_claimed = true, .owns_source = true},
     {RUN_PLANNING, .has_claimed = true}},
    {RUN_SOURCE_IS_OTHER, {RUN_PLANNING}, {RUN_PLANNING, .is_other_source = true}},
    {RUN_SOURCE_IS_SAME, {RUN_PLANNING, .is_other_source = true}, {RUN_PLANNING}},

    /* A lost position is remembered until a plan has dealt with it. */
    {RUN_POSITION_LOST, {RUN_IDLE}, {RUN_IDLE, .is_position_lost = true}},
    {RUN_SESSION_BEGUN,
     {RUN_IDLE, .is_position_lost = true},
     {RUN_PLANNING, .is_position_lost = true}},
    {RUN_SESSION_ENDED,
     {RUN_PLANNING, .is_position_lost = true},
     {RUN_IDLE, .is_position_lost = true}},
    {RUN_PLAN_MADE, {RUN_PLANNING, .is_position_lost = true}, {RUN_RUNNING, .has_planned = true}},
    {RUN_STATE_IS_NEWER, {RUN_PLANNING, .is_position_lost = true}, {RUN_PLANNING}},
};

static void events_set_and_clear_their_flags(void **state)
{
    (void)state;
    for (size_t i = 0; i < TU_COUNT(transitions); i++) {
        run_state s = transitions[i].before;
        if (!run_step(&s, transitions[i].event) ||
            strcmp(describe(s), describe(transitions[i].after)) != 0)
            test_fail("case %zu: got %s", i, describe(s));
    }
}

static void signals_follow_the_state(void **state)
{
    static const struct {
        run_state state;
        run_signals signals;
    } cases[] = {
        {{RUN_IDLE}, {0}},
        {{RUN_PLANNING}, {0}},
        {{RUN_RUNNING}, {0}},
        {{RUN_DRAINING}, {.is_ending = true}},
        {{RUN_ABANDONING}, {.is_ending = true, .is_abandoned = true}},
        {{RUN_IDLE, .has_failed = true}, {.is_ending = true}},
        {{RUN_PLANNING, .has_failed = true}, {.is_ending = true}},
        {{RUN_IDLE, 1}, {.is_stopping = true}},
        {{RUN_RUNNING, 1}, {.is_stopping = true}},
        {{RUN_DRAINING, 1}, {.is_stopping = true, .is_ending = true}},
        {{RUN_PLANNING, 2}, {.is_stopping = true, .is_abandoned = true}},
        {{RUN_DRAINING, 2}, {.is_stopping = true, .is_ending = true, .is_abandoned = true}},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        run_signals got = run_signals_of(&cases[i].state), expected = cases[i].signals;
        if (got.is_stopping != expected.is_stopping || got.is_ending != expected.is_ending ||
            got.is_abandoned != expected.is_abandoned)
            test_fail("%s: got is_stopping %d, is_ending %d, is_abandoned %d",
                      describe(cases[i].state), got.is_stopping, got.is_ending, got.is_abandoned);
    }
}

static void a_failed_session_gets_its_verdict(void **state)
{
    static const struct {
        tu_status status;
        run_state state;
        run_rules rules;
        run_verdict verdict;
    } cases[] = {
        {TU_E_RETRY, {0}, {0}, VERDICT_RETRY},
        {TU_E_SNAPSHOT_LOST, {0}, {0}, VERDICT_RETRY},
        {TU_E_FAILED, {.has_claimed = true}, {.may_resnapshot = true}, VERDICT_EXIT},
        {TU_E_INVALID, {.has_claimed = true}, {.may_resnapshot = true}, VERDICT_EXIT},
        {TU_E_TABLE, {.has_claimed = true}, {.may_resnapshot = true}, VERDICT_EXIT},
        {TU_E_RECOPY, {.has_claimed = true}, {.may_resnapshot = true}, VERDICT_EXIT},
        {TU_E_CANCELLED, {.has_claimed = true}, {.may_resnapshot = true}, VERDICT_EXIT},
        /* A second process gives up, but the owner waits for its own old connection to end. */
        {TU_E_BUSY, {0}, {0}, VERDICT_EXIT},
        {TU_E_BUSY, {.has_claimed = true}, {0}, VERDICT_RETRY},

        {TU_E_POSITION_LOST, {.has_planned = true}, {0}, VERDICT_EXIT},
        {TU_E_POSITION_LOST, {0}, {.may_resnapshot = true}, VERDICT_RESNAPSHOT_ALL},
        /* Not from another server, not twice in a row, and not with an older pipeline's slot. */
        {TU_E_POSITION_LOST, {.is_other_source = true}, {.may_resnapshot = true}, VERDICT_EXIT},
        {TU_E_POSITION_LOST, {.is_position_lost = true}, {.may_resnapshot = true}, VERDICT_EXIT},
        {TU_E_POSITION_LOST, {0}, {.may_resnapshot = true, .is_first = true}, VERDICT_EXIT},
        {TU_E_POSITION_LOST,
         {.has_planned = true},
         {.may_resnapshot = true, .is_first = true},
         VERDICT_RESNAPSHOT_ALL},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        run_verdict got = run_verdict_on(&cases[i].state, cases[i].status, cases[i].rules);
        if (got != cases[i].verdict)
            test_fail("case %zu: got verdict %d", i, got);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_event_has_its_next_phase_in_every_phase),
        cmocka_unit_test(events_set_and_clear_their_flags),
        cmocka_unit_test(signals_follow_the_state),
        cmocka_unit_test(a_failed_session_gets_its_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
