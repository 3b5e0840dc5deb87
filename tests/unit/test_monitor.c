/* What the scenarios cannot wait for: a day of history, long files, a lock that is never let go. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "catalog/verified.h"
#include "control/guest.h"
#include "monitor/history.h"
#include "monitor/monitor.h"
#include "run/journal.h"
#include "runtime/thread.h"
#include "support/test.h"

enum { AGE, LAG_SECONDS, LAG_BYTES, RETAINED, CHANGES, COPIED };

static void history_keeps_peaks_gaps_and_rates(void **unused)
{
    enum { END = 2 * 86400, PEAK = END - 100 };
    history *h = tu_alloc(sizeof *h);
    (void)unused;
    for (int64_t second = 0; second < END; second++)
        history_add(h, &(sample){second * 1000, second * 1000 + 1000, second == PEAK ? 77 : 1, -1,
                                 (double)second, 10, second == PEAK});
    json_t *ranges = history_to_json(h, END * 1000), *range, *point;
    size_t i, j;
    assert_int_equal(json_array_size(ranges), HISTORY_RANGES);
    json_array_foreach (ranges, i, range) {
        json_t *points = json_object_get(range, "points");
        int64_t seconds = json_get_int(range, "seconds"), step = seconds / HISTORY_POINTS;
        int peaks = 0;
        assert_int_equal(json_array_size(points), HISTORY_POINTS);
        json_array_foreach (points, j, point) {
            int64_t age = (int64_t)json_real_value(json_array_get(point, AGE));
            bool is_peak = json_real_value(json_array_get(point, LAG_SECONDS)) == 77;
            assert_int_equal(age, seconds - ((int64_t)j + 1) * step);
            assert_true(json_is_null(json_array_get(point, LAG_BYTES)));
            assert_true(json_real_value(json_array_get(point, RETAINED)) ==
                        (double)(END - age - 1));
            assert_true(json_real_value(json_array_get(point, CHANGES)) == 10);
            assert_int_equal(json_real_value(json_array_get(point, COPIED)) > 0, is_peak);
            peaks += is_peak;
        }
        assert_int_equal(peaks, 1);
    }
    json_decref(ranges);
    free(h);
}

static void the_last_whole_report_is_found(void **unused)
{
    const struct {
        const char *file, *id;
        tu_status status;
    } cases[] = {
        {"", NULL, TU_OK},
        {"{\"id\":\"a\"", NULL, TU_OK},
        {"{\"id\":\"a\"}\n", "a", TU_OK},
        {"{\"id\":\"a\"}\n{\"id\":\"b\"}\n{\"id\":\"c", "b", TU_OK},
        {textf("{\"id\":\"a\"}\n{\"id\":\"b\"%200000s}\n%70000s", "", ""), "b", TU_OK},
        {"{\"id\":\"a\"}\n{\"id\":{\"id\":\"c\"}\n", NULL, TU_E_FAILED},
    };
    (void)unused;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        json_t *report;
        tu_error err;
        file_write(scratch("verifications.jsonl"), cases[i].file);
        tu_status st = evidence_read_last(&(config){.state_dir = scratch("")}, &report, &err);
        if (st != cases[i].status || !tu_text_equal(json_get_text(report, "id"), cases[i].id))
            test_fail("case %zu: status %d", i, (int)st);
        json_decref(report);
    }
}

static void expect_newest(context *cx, const char *change)
{
    engine_lock(cx);
    json_t *entries = journal_read(cx);
    engine_unlock(cx);
    assert_int_equal(json_array_size(entries), 200);
    assert_string_equal(json_get_text(json_array_get(entries, 0), "change"), change);
    json_decref(entries);
}

static void the_journal_stays_small_and_survives_a_cut(void **unused)
{
    config c = {.state_dir = scratch("")};
    const char *file = scratch("schema-changes.jsonl");
    (void)unused;
    for (int run = 0; run < 3; run++) {
        context *cx = context_new(&c);
        journal_open(cx);
        if (run)
            expect_newest(cx, run == 1 ? "4999" : "0");
        for (int i = 0; i < (run ? 1 : 5000); i++) {
            engine_lock(cx);
            journal_add(cx, "public.t", textf("%d", i), JOURNAL_APPLY, NULL);
            engine_unlock(cx);
            journal_save(cx);
        }
        context_free(cx);
        assert_in_range(strlen(file_read(file)), 1, 100000);
        file_write(file, textf("%s{\"time\":", file_read(file)));
    }
}

static void *hold_lock(void *argument)
{
    context *cx = argument;
    engine_lock(cx);
    cx->ending = true;
    while (!cx->stopping)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    engine_unlock(cx);
    return NULL;
}

static void a_stuck_engine_is_not_healthy(void **unused)
{
    config c = {0};
    pipeline *p = pipeline_new(&c);
    context *cx = pipeline_context(p);
    (void)unused;
    thread *holder = thread_start("holder", hold_lock, cx);
    for (patience wait = {0}; !cx->ending;)
        patience_spend(&wait, "the lock to be taken");
    assert_string_equal(probe_health(p, 50), "stuck");
    cx->stopping = true;
    thread_join(holder);
    assert_null(probe_health(p, 50));
    assert_string_equal(probe_readiness(p), "stopping");
    pipeline_free(p);
}

/* The kernel lists a socket that its process has closed as root's, whoever had it. */
static void only_an_open_socket_of_this_user_is_no_guest(void **unused)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    (void)unused;
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    assert_int_equal(connect(client, (struct sockaddr *)&address, sizeof address), 0);
    int served = accept(listener, NULL, NULL);
    assert_false(guest_is_peer(served));
    shutdown(client, SHUT_WR);
    assert_false(guest_is_peer(served));
    close(client);
    assert_true(guest_is_peer(served));
    close(served);
    close(listener);
}

static void failures_that_release_1_0_saved_last_until_all_is_verified(void **unused)
{
    config c = {0};
    pipeline *p = pipeline_new(&c);
    json_t *report = json_loads(
        "{\"id\":\"b\",\"time\":\"T\",\"tables\":[{\"table\":\"t\",\"status\":\"pass\"}]}", 0,
        NULL);
    json_t *summary = json_pack("{s:b,s:i}", "ok", true, "pass", 1), *status = json_object();
    (void)unused;
    engine_lock(pipeline_context(p));
    state_put(pipeline_context(p)->state, "verification",
              "{\"ok\":false,\"pass\":1,\"fail\":3,\"error\":0}");
    for (int run = 0; run < 4; run++) {
        if (run)
            verified_record(pipeline_catalog(p), report, summary, run == 3);
        verified_describe(pipeline_catalog(p), status);
        const json_t *shown = json_object_get(status, "verification");
        assert_int_equal(json_get_int(shown, "fail"), run == 3 ? 0 : 3);
        assert_int_equal(json_get_bool(shown, "ok"), run == 3);
    }
    engine_unlock(pipeline_context(p));
    json_decref(status);
    json_decref(summary);
    json_decref(report);
    pipeline_free(p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(history_keeps_peaks_gaps_and_rates),
        cmocka_unit_test(the_last_whole_report_is_found),
        cmocka_unit_test(the_journal_stays_small_and_survives_a_cut),
        cmocka_unit_test(a_stuck_engine_is_not_healthy),
        cmocka_unit_test(only_an_open_socket_of_this_user_is_no_guest),
        cmocka_unit_test(failures_that_release_1_0_saved_last_until_all_is_verified),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
