/* A short run of the simulator, and its command line. scripts/simulate makes the long runs. */
#include "support/process.h"

#include <stdlib.h>

static const char *simulate(const char *seed, const char *faults)
{
    launch l = {WORDS(built("tests/bin/simulate"), "--seed", seed, "--faults", faults)};
    const char *output = process_expect(0, l).output;
    expect_text(output, "no invariant broken; trace ");
    return output;
}

static void no_invariant_breaks_in_4000_faults(void **state)
{
    static const char start[] = "seed 1: ";
    const char *output = simulate("1", "4000");
    char *rest;
    (void)state;
    assert_memory_equal(output, start, strlen(start));
    assert_in_range(strtoull(output + strlen(start), &rest, 10), 4000, 8000);
    expect_text(rest, " faults in ");
}

static void the_seed_decides_all_that_happens(void **state)
{
    const char *first = simulate("2", "400"), *other = simulate("3", "400");
    (void)state;
    assert_string_equal(simulate("2", "400"), first);
    assert_string_not_equal(strstr(other, "trace "), strstr(first, "trace "));
}

/* The lines that tell an episode's faults, each with its simulated time. */
static const char *faults_of(const char *seed)
{
    launch l = {WORDS(built("tests/bin/simulate"), "--seed", seed, "--episode", "1")};
    char *rest = textf("%s", process_expect(0, l).errors);
    const char *faults = "";
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, "FAULT: "))
            faults = textf("%s%s\n", faults, line);
    expect_text(faults, "FAULT: ");
    return faults;
}

static void an_episode_is_replayed_with_the_same_faults(void **state)
{
    const char *first = faults_of("2");
    (void)state;
    assert_string_equal(faults_of("2"), first);
    assert_string_not_equal(faults_of("3"), first);
}

static void bad_arguments_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"--seed"},          {"--seed", ""},     {"--seed", "one"},
        {"--seed", "1x"},    {"--seed", "-1"},   {"--seed", "2147483648"},
        {"--faults", "0"},   {"--faults", "-5"}, {"--faults", "99999999999999999999"},
        {"--episode", "-1"}, {"--speed", "1"},   {"7"},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        outcome o = process_expect(
            2, (launch){WORDS(built("tests/bin/simulate"), cases[i][0], cases[i][1])});
        expect_text(o.errors, "usage: scripts/simulate");
        assert_string_equal(o.output, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_invariant_breaks_in_4000_faults),
        cmocka_unit_test(the_seed_decides_all_that_happens),
        cmocka_unit_test(an_episode_is_replayed_with_the_same_faults),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
