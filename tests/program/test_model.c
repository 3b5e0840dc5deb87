/* The engine's model, shown with the plugins of tests/plugins and no database. */
#include <stdlib.h>
#include <unistd.h>

#include "support/process.h"

enum { TRANSACTIONS = 2000 };

static void configure(const char *source, const char *sink, const char *more)
{
    folder_remove(scratch("m.state"));
    unlink(scratch("ledger"));
    unlink(scratch("acknowledged"));
    file_write(scratch("m.yaml"),
               textf("name: m\nmemory_limit: 16MiB\nplugin_path: '%s'\n%s\n"
                     "source: {plugin: twin, transactions: %d, acknowledged: acknowledged, %s}\n"
                     "sink: {plugin: ledger, path: ledger, %s}\n",
                     built("tests/plugins/.libs"), more, TRANSACTIONS, source, sink));
}

static outcome run(int status, const char *crash_at)
{
    return process_expect(
        status, (launch){WORDS(built("trueup"), "run", scratch("m.yaml"), "--until-caught-up"),
                         WORDS(textf("TRUEUP_CRASH_AT=%s", crash_at))});
}

/* The ledger's rows of one stream. */
static const char *rows_of(int sign)
{
    tu_buffer rows = {0};
    for (char *rest = file_read(scratch("ledger")); rest;) {
        const char *line = strsep(&rest, "\n");
        if (*line != '=' && strchr(line, ' ') && (strchr(line, '-') != NULL) == (sign < 0))
            tu_buffer_printf(&rows, "%s\n", line);
    }
    const char *text = textf("%s", tu_buffer_text(&rows));
    tu_buffer_free(&rows);
    return text;
}

static void expect_rows(int sign, int transactions, bool sieved)
{
    tu_buffer wanted = {0};
    for (int n = 1; n <= transactions; n++) {
        const char *orders = !sieved || n % 3 == 1 ? "orders" : n % 3 ? "rest" : NULL;
        if (orders)
            tu_buffer_printf(&wanted, "%s insert %d 0\n", orders, sign * n);
        tu_buffer_printf(&wanted, "items insert %d 0\n", sign * n);
        if (orders)
            tu_buffer_printf(&wanted, "%s before %d 0\n%s update %d 1\n", orders, sign * n, orders,
                             sign * n);
        if (n % 5 == 0)
            tu_buffer_printf(&wanted, "items delete %d 0\n", sign * (n - 1));
    }
    const char *found = rows_of(sign), *expected = tu_buffer_text(&wanted);
    while (*found && *found == *expected)
        found++, expected++;
    if (*found != *expected)
        test_fail("the ledger goes on with:\n%.200s\nand not with:\n%.200s", found, expected);
    tu_buffer_free(&wanted);
}

static int transactions_in_ledger(int sign)
{
    int count = 0;
    for (const char *at = rows_of(sign); (at = strstr(at, "items insert")); at++)
        count++;
    return count;
}

/* Whole transactions only, and the source is told of no more than those. */
static void expect_consistent(void)
{
    int plus = transactions_in_ledger(1), minus = transactions_in_ledger(-1);
    expect_rows(1, plus, false);
    expect_rows(-1, minus, false);
    for (char *at = file_read(scratch("acknowledged")); *at; at++) {
        long position = strtol(at, &at, 10);
        assert_true(position <= plus && position >= -minus);
    }
}

static void expect_complete(bool sieved)
{
    expect_rows(1, TRANSACTIONS, sieved);
    expect_rows(-1, TRANSACTIONS, sieved);
}

static void two_streams_arrive_in_order_with_before_images(void **state)
{
    (void)state;
    configure("", "", "");
    run(0, "");
    expect_complete(false);
    run(0, "");
    expect_complete(false);
}

static void an_atomic_sink_gets_each_change_once_across_kills(void **state)
{
    static const char *const points[] = {"before_plan_saved", "before_commit:2", "after_commit:1",
                                         "before_commit:1", "after_commit:3"};
    (void)state;
    configure("padding: 2KiB", "", "");
    for (size_t i = 0; i < TU_COUNT(points); i++) {
        run(KILLED, points[i]);
        expect_consistent();
    }
    assert_true(transactions_in_ledger(1) + transactions_in_ledger(-1) > 0);
    run(0, "");
    expect_complete(false);
}

static void an_epoch_that_fails_is_sent_again(void **state)
{
    (void)state;
    configure("padding: 1KiB", "fail_every: 2", "");
    expect_text(run(0, "").errors, "the ledger is flaky");
    expect_complete(false);
}

static void a_slow_sink_holds_the_source_back(void **state)
{
    (void)state;
    configure("padding: 12KiB", "delay: 20ms", "");
    outcome o = run(0, "");
    expect_complete(false);
#if !defined __SANITIZE_ADDRESS__ && !defined __SANITIZE_THREAD__
    /* 200 MiB of rows have passed. A sanitizer would count its own memory too. */
    assert_in_range(o.peak_kib, 1, 32 * 1024);
#endif
    expect_text(o.errors, "caught up");
}

static void a_transform_drops_and_reroutes_rows(void **state)
{
    (void)state;
    configure("padding: 1KiB", "", "transforms: [{plugin: sieve, tables: orders}]");
    run(KILLED, "after_commit:2");
    run(0, "");
    expect_complete(true);
}

static void a_sink_can_ask_for_one_row_a_key(void **state)
{
    (void)state;
    configure("", "last_row: true", "");
    run(0, "");
    /* Each order is inserted with 0 and updated to 1. To the sink it is new, and holds 1. */
    expect_text(rows_of(1), "items insert 3 0\norders insert 3 1\norders insert 4 1\n");
    expect_no_text(rows_of(1), "orders update");
    expect_no_text(rows_of(1), "before");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_streams_arrive_in_order_with_before_images),
        cmocka_unit_test(an_atomic_sink_gets_each_change_once_across_kills),
        cmocka_unit_test(an_epoch_that_fails_is_sent_again),
        cmocka_unit_test(a_slow_sink_holds_the_source_back),
        cmocka_unit_test(a_transform_drops_and_reroutes_rows),
        cmocka_unit_test(a_sink_can_ask_for_one_row_a_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
