/* When the partitions of a topic go on from a truncate event. */
#include "source/kafka/source.h"
#include "support/test.h"

enum { EVENT = 7, LATER_EVENT = 9, FLOOR = 1000 };

static const partition_state going = {0}, waiting = {.waits = EVENT},
                             passed = {.passed = EVENT, .floor = FLOOR},
                             at_later = {.waits = LATER_EVENT},
                             passed_and_at_later = {
                                 .waits = LATER_EVENT, .passed = EVENT, .floor = FLOOR};

static void a_partition_waits_only_for_what_can_still_happen(void **state)
{
    static const struct {
        int own;
        const partition_state *committed[3];
        truncation_kind kind;
    } cases[] = {
        {0, {&waiting, &waiting, &going}, TRUNCATION_WAIT},
        {0, {&going, &waiting, &waiting}, TRUNCATION_WAIT},
        {0, {&waiting, &waiting, &waiting}, TRUNCATION_APPLY},
        {1, {&waiting, &waiting, &waiting}, TRUNCATION_WAIT},
        {1, {&passed, &waiting, &waiting}, TRUNCATION_PASS},
        {1, {&passed_and_at_later, &waiting, &waiting}, TRUNCATION_PASS},
        {0, {&waiting, &waiting, &at_later}, TRUNCATION_SKIP},
        /* The partition's last owner has truncated, and could not commit that to the group. */
        {0, {&waiting, &waiting, &passed}, TRUNCATION_PASS},
        {0, {&passed, &passed, &passed}, TRUNCATION_PASS},
        {0, {&waiting, &passed_and_at_later, &waiting}, TRUNCATION_PASS},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        partition all[3], *list[] = {&all[0], &all[1], &all[2]};
        topic t = {.partitions = list, .count = TU_COUNT(list)};
        for (int id = 0; id < 3; id++)
            all[id] = (partition){&t, id, .now = waiting, .committed = *cases[i].committed[id]};
        truncation_step step = truncation_next(&all[cases[i].own], true);
        if (step.kind != cases[i].kind || step.floor != (step.kind == TRUNCATION_PASS ? FLOOR : 0))
            test_fail("case %zu: got step %d", i, step.kind);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_partition_waits_only_for_what_can_still_happen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
