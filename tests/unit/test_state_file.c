/* The state file: what a commit writes, and what a crash may leave of it. */
#include "checkpoint/state.h"
#include "support/test.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TABLES = 1000 };

static const tu_sink_ops no_state = {.size = sizeof no_state};

static state *load(const char *folder)
{
    state *s = state_new();
    tu_error err;
    assert_int_equal(state_load(s, &no_state, NULL, scratch(folder), &err), TU_OK);
    return s;
}

static void save(state *s, const char *folder)
{
    tu_error err;
    state_commit commit = state_collect(s, NULL, 0);
    assert_int_equal(state_file_save(s, scratch(folder), &commit, &err), TU_OK);
    state_end_commit(s, &commit, true);
}

static const char *file_of(const char *folder)
{
    return scratch(textf("%s/state.json", folder));
}

static struct stat status_of(const char *folder)
{
    struct stat status;
    assert_int_equal(stat(file_of(folder), &status), 0);
    return status;
}

static state *large_state(const char *folder)
{
    assert_int_equal(mkdir(scratch(folder), 0700), 0);
    state *s = load(folder);
    state_begin_run(s);
    for (int i = 0; i < TABLES; i++)
        state_put(s, textf("table/%d", i), textf("%0100d", i));
    save(s, folder);
    return s;
}

/* `expected` is NULL for a record that must be missing. */
static void expect(const char *folder, const char *key, const char *expected)
{
    state *s = load(folder);
    char *found = state_get(s, key);
    assert_true(tu_text_equal(found, expected));
    free(found);
    state_free(s);
}

static void a_commit_beside_many_records_adds_only_its_own(void **unused)
{
    (void)unused;
    state *s = large_state("grows");
    struct stat before = status_of("grows");
    state_put(s, "table/1", "new");
    state_put(s, "table/2", NULL);
    save(s, "grows");
    assert_int_equal(status_of("grows").st_ino, before.st_ino);
    assert_in_range(status_of("grows").st_size - before.st_size, 1, 200);
    expect("grows", "table/1", "new");
    expect("grows", "table/2", NULL);
    for (int i = 0; i < 30; i++) {
        state_put(s, "table/1", textf("%010000d", i));
        save(s, "grows");
        assert_true(status_of("grows").st_size < 3 * before.st_size);
    }
    expect("grows", "table/1", textf("%010000d", 29));
    expect("grows", "table/3", textf("%0100d", 3));
    state_free(s);
}

static void a_commit_that_a_crash_cuts_short_is_lost_as_a_whole(void **unused)
{
    (void)unused;
    state *s = large_state("torn");
    state_put(s, "table/1", "first");
    save(s, "torn");
    state_put(s, "table/1", "second");
    state_put(s, "table/2", "second");
    save(s, "torn");
    state_free(s);
    assert_int_equal(truncate(file_of("torn"), status_of("torn").st_size - 20), 0);
    expect("torn", "table/1", "first");

    s = load("torn");
    state_begin_run(s);
    for (int i = 3; i <= 4; i++) {
        state_put(s, textf("table/%d", i), "later");
        save(s, "torn");
    }
    state_free(s);
    expect("torn", "table/1", "first");
    expect("torn", "table/4", "later");
}

static void damage_before_the_last_line_is_reported(void **unused)
{
    (void)unused;
    tu_error err;
    state_free(large_state("damaged"));
    file_write(file_of("damaged"), textf("%s\n[{\"tab\n[{}]\n", file_read(file_of("damaged"))));
    state *s = state_new();
    assert_int_equal(state_load(s, &no_state, NULL, scratch("damaged"), &err), TU_E_FAILED);
    assert_non_null(strstr(err.message, "is damaged"));
    state_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_commit_beside_many_records_adds_only_its_own),
        cmocka_unit_test(a_commit_that_a_crash_cuts_short_is_lost_as_a_whole),
        cmocka_unit_test(damage_before_the_last_line_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
