/* What a session decides to do with its streams, tables and targets. */
#include "model/planner.h"
#include "support/test.h"

static void a_stream_resumes_if_it_can(void **state)
{
    static const struct {
        stream_facts facts;
        stream_plan plan;
    } cases[] = {
        {{0}, STREAM_UNUSED},
        {{.has_checkpoint = true, .starts_in_past = true, .may_take_slot = true}, STREAM_UNUSED},
        {{.follows_log = true}, STREAM_CREATE},
        {{.follows_log = true, .may_take_slot = true}, STREAM_REPLACE_SLOT},
        /* To replace the slot would lose the changes that each of these needs. */
        {{.follows_log = true, .starts_in_past = true}, STREAM_START_AT},
        {{.follows_log = true, .starts_in_past = true, .may_take_slot = true}, STREAM_START_AT},
        {{.follows_log = true, .has_checkpoint = true}, STREAM_RESUME},
        {{.follows_log = true, .has_checkpoint = true, .may_take_slot = true}, STREAM_RESUME},
        {{.follows_log = true, .has_checkpoint = true, .starts_in_past = true}, STREAM_RESUME},
        {{true, true, true, true}, STREAM_RESUME},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++)
        if (plan_stream(cases[i].facts) != cases[i].plan)
            test_fail("case %zu: got plan %d", i, plan_stream(cases[i].facts));
}

#define GOES_ON TABLE_EVENTS

static const struct {
    table_state state;
    table_facts facts;
    table_event event;
} table_cases[] = {
    {{TABLE_WAITING}, {.is_first_plan = true}, GOES_ON},
    {{TABLE_SWAPPING}, {.is_first_plan = true, .has_target = true}, GOES_ON},
    {{TABLE_STREAMING}, {.is_first_plan = true, .has_target = true}, GOES_ON},
    {{TABLE_SNAPSHOTTING}, {.has_target = true, .may_resume = true}, GOES_ON},
    {{TABLE_SNAPSHOTTING}, {.has_target = true}, EVENT_RESET},

    /* A parked table is tried again only by a new process, and only if it has written nothing. */
    {{TABLE_PARKED}, {.is_first_plan = true}, EVENT_RESET},
    {{TABLE_PARKED}, {0}, GOES_ON},
    {{TABLE_PARKED}, {.is_first_plan = true, .has_target = true}, GOES_ON},
    {{TABLE_PARKED, .is_declined = true}, {.is_first_plan = true}, GOES_ON},

    /* A gap in the stream concerns the tables whose changes flow. */
    {{TABLE_WAITING}, {.has_gap = true}, GOES_ON},
    {{TABLE_SNAPSHOTTING}, {.has_gap = true, .has_target = true, .may_resume = true}, EVENT_RESET},
    {{TABLE_SWAPPING}, {.has_gap = true, .has_target = true}, EVENT_RESET},
    {{TABLE_STREAMING}, {.has_gap = true, .has_target = true}, EVENT_RESET},
    {{TABLE_PARKED}, {.has_gap = true, .has_target = true}, GOES_ON},
    {{TABLE_REMOVED}, {.has_gap = true, .has_target = true}, GOES_ON},

    /* Rows that only the target has are not given up unless the user has asked for that. */
    {{TABLE_STREAMING, .keeps_rows = true}, {.has_target = true}, GOES_ON},
    {{TABLE_STREAMING, .keeps_rows = true}, {.has_gap = true, .has_target = true}, EVENT_DIVERGED},
    {{TABLE_PARKED, .keeps_rows = true}, {.has_gap = true, .has_target = true}, GOES_ON},
    {{TABLE_STREAMING, .keeps_rows = true, .may_replace = true},
     {.has_gap = true, .has_target = true},
     EVENT_RESET},
    {{TABLE_STREAMING, .keeps_rows = true},
     {.resyncs_all = true, .has_gap = true, .has_target = true},
     EVENT_RESET},

    {{TABLE_WAITING}, {.resyncs_all = true}, EVENT_RESET},
    {{TABLE_SNAPSHOTTING}, {.resyncs_all = true, .may_resume = true}, EVENT_RESET},
    {{TABLE_SWAPPING}, {.resyncs_all = true, .has_target = true}, EVENT_RESET},
    {{TABLE_STREAMING}, {.resyncs_all = true, .has_target = true}, EVENT_RESET},
    {{TABLE_PARKED}, {.resyncs_all = true, .has_target = true}, EVENT_RESET},
    {{TABLE_REMOVED}, {.resyncs_all = true}, GOES_ON},
};

static void a_table_starts_over_only_if_it_must(void **state)
{
    (void)state;
    for (size_t i = 0; i < TU_COUNT(table_cases); i++) {
        table_event got = plan_table(&table_cases[i].state, table_cases[i].facts);
        if (got != table_cases[i].event)
            test_fail("case %zu: got event %d", i, got);
    }
}

static void a_planned_event_is_legal_and_no_table_flows_over_a_gap(void **state)
{
    (void)state;
    for (table_phase phase = 0; phase < TABLE_PHASES; phase++)
        for (int bits = 0; bits < 1 << 9; bits++) {
            table_facts facts = {bits & 1, bits & 2, bits & 4, bits & 8, bits & 16};
            table_state s = {phase, .may_replace = bits & 32, .keeps_rows = bits & 64,
                             .is_declined = bits & 128};
            table_rules rules = {.has_snapshots = true, .is_manual = bits & 256};
            table_event event = plan_table(&s, facts);
            if (event != GOES_ON)
                assert_false(table_step(&s, event, rules) & TABLE_ILLEGAL);
            assert_false(facts.has_gap && phase_flows(s.phase));
        }
}

static void a_target_loses_rows_only_with_permission(void **state)
{
    enum { SNAPSHOT = 1, REPLACE = 2, INSPECT = 4, EXISTS = 8, ROWS = 16, ORIGIN = 32 };
    static const struct {
        int facts;
        target_plan plan;
    } cases[] = {
        /* A table that is only streamed goes on with what the sink has. */
        {0, PLAN_CREATE},
        {REPLACE, PLAN_CREATE},
        {INSPECT, PLAN_CREATE},
        {INSPECT | ORIGIN, PLAN_CREATE},
        {INSPECT | EXISTS | ROWS, PLAN_ADOPT},
        {INSPECT | EXISTS | ROWS | REPLACE, PLAN_ADOPT},

        {SNAPSHOT, PLAN_CREATE},
        {SNAPSHOT | INSPECT, PLAN_CREATE},
        {SNAPSHOT | INSPECT | EXISTS, PLAN_ADOPT},
        {SNAPSHOT | INSPECT | EXISTS | ROWS, PLAN_REFUSE_ROWS},

        {SNAPSHOT | REPLACE, PLAN_TRUNCATE},
        {SNAPSHOT | REPLACE | INSPECT, PLAN_CREATE},
        {SNAPSHOT | REPLACE | INSPECT | EXISTS, PLAN_SHADOW},
        {SNAPSHOT | REPLACE | INSPECT | EXISTS | ROWS, PLAN_SHADOW},

        {SNAPSHOT | INSPECT | ORIGIN, PLAN_REFUSE_LOST_ORIGIN},
        {SNAPSHOT | INSPECT | ORIGIN | EXISTS, PLAN_ADOPT},
        {SNAPSHOT | INSPECT | ORIGIN | EXISTS | ROWS, PLAN_ADOPT},
        {SNAPSHOT | INSPECT | ORIGIN | REPLACE, PLAN_CREATE},
        {SNAPSHOT | INSPECT | ORIGIN | REPLACE | EXISTS | ROWS, PLAN_SHADOW},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        int facts = cases[i].facts;
        target_plan got = plan_target((target_facts){.takes_snapshot = facts & SNAPSHOT,
                                                     .may_replace = facts & REPLACE,
                                                     .can_inspect = facts & INSPECT,
                                                     .exists = facts & EXISTS,
                                                     .has_rows = facts & ROWS,
                                                     .is_origin = facts & ORIGIN});
        if (got != cases[i].plan)
            test_fail("case %zu: got plan %d", i, got);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_resumes_if_it_can),
        cmocka_unit_test(a_table_starts_over_only_if_it_must),
        cmocka_unit_test(a_planned_event_is_legal_and_no_table_flows_over_a_gap),
        cmocka_unit_test(a_target_loses_rows_only_with_permission),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
