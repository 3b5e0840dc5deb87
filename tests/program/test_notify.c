/* What `run` tells a service manager, whose part the test plays. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "support/process.h"

enum { WATCHDOG_MS = 1500 };

static int manager = -1;
static process pipeline;
static const char *heard;

/* A name that begins with @ is in the abstract namespace. */
static void start(const char *name, const char *sink, const char *variable, const char *flag)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(name);
    assert_true(length < sizeof address.sun_path);
    memcpy(address.sun_path, name, length);
    address.sun_path[0] = *name == '@' ? '\0' : '/';
    manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(manager, (struct sockaddr *)&address,
                          (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)),
                     0);
    heard = "";
    file_write(scratch("n.yaml"),
               textf("name: n\nplugin_path: '%s'\nsink: {%s}\n"
                     "source: {plugin: twin, transactions: 2000, acknowledged: acknowledged}\n",
                     built("tests/plugins/.libs"), sink));
    pipeline = process_start(&(launch){
        WORDS(built("trueup"), "run", scratch("n.yaml"), flag),
        WORDS(textf("NOTIFY_SOCKET=%s", name), textf("WATCHDOG_USEC=%d000", WATCHDOG_MS), variable),
        .output = scratch("log")});
}

static int clean_up(void **state)
{
    (void)state;
    process_end(&pipeline, SIGKILL);
    close(manager);
    folder_remove(scratch("n.state"));
    unlink(scratch("socket"));
    unlink(scratch("ledger"));
    unlink(scratch("log"));
    return 0;
}

/* Takes all that has come, and counts the messages so far that hold `part`. */
static int count(const char *part)
{
    char message[4096];
    int found = 0;
    for (ssize_t size; (size = recv(manager, message, sizeof message, MSG_DONTWAIT)) > 0;)
        heard = textf("%s%.*s\n", heard, (int)size, message);
    for (const char *at = heard; (at = strstr(at, part)); at++)
        found++;
    return found;
}

static void await(const char *part, int times)
{
    for (patience p = {0}; count(part) < times;)
        patience_spend(&p, part);
}

/* Four come in the watchdog's time. */
static void expect_fed_beyond_its_time(void)
{
    await("WATCHDOG=1\n", count("WATCHDOG=1\n") + 7);
    assert_int_equal(count("WATCHDOG=trigger"), 0);
}

static void it_gets_ready_tells_what_it_does_and_stops(void **state)
{
    (void)state;
    start(scratch("socket"), "plugin: ledger, path: ledger", NULL, NULL);
    await("READY=1\n", 1);
    process_expect(0, (launch){WORDS(built("trueup"), "pause", scratch("n.yaml"))});
    await("STATUS=paused; tables: 2 streaming, 0 copying, 0 parked\n", 1);
    expect_fed_beyond_its_time();
    assert_int_equal(count("STOPPING=1"), 0);
    assert_int_equal(process_end(&pipeline, SIGTERM), 0);
    assert_int_equal(count("READY=1"), 1);
    assert_int_equal(count("STOPPING=1\n"), 1);
}

static void a_slow_sink_is_not_stuck(void **state)
{
    (void)state;
    start(textf("@trueup-test-%d", getpid()), "plugin: ledger, path: ledger, delay: 1h", NULL,
          NULL);
    expect_fed_beyond_its_time();
}

static void a_sink_that_fails_is_not_stuck(void **state)
{
    (void)state;
    start(scratch("socket"), "plugin: ledger, path: ledger, fail_every: 1", NULL, NULL);
    await("READY=1\n", 1);
    await("STATUS=retrying: the ledger is flaky\n", 1);
    expect_fed_beyond_its_time();
}

/* Nobody reads the pipe, so a write to it never returns, while all other threads go on. */
static void a_call_that_never_returns_is_stuck(void **state)
{
    (void)state;
    assert_int_equal(mkfifo(scratch("pipe"), 0600), 0);
    start(scratch("socket"), "plugin: jsonl, path: pipe", NULL, NULL);
    await("WATCHDOG=trigger\n", 1);
    expect_text(file_read(scratch("log")), "a write to the sink has made no progress for 1 s");
}

static void a_run_that_fails_at_once_is_never_ready(void **state)
{
    (void)state;
    start(scratch("socket"), "plugin: ledger, path: none/ledger", NULL, NULL);
    await("STATUS=cannot write the ledger\n", 1);
    assert_int_equal(process_wait(&pipeline), 3);
    assert_int_equal(count("READY=1"), 0);
}

static void a_short_run_is_ready_too_and_leaves_the_watchdog_of_another_alone(void **state)
{
    (void)state;
    start(scratch("socket"), "plugin: ledger, path: ledger", "WATCHDOG_PID=1", "--until-caught-up");
    await("STATUS=stopped\n", 1);
    assert_int_equal(process_wait(&pipeline), 0);
    assert_int_equal(count("READY=1\n"), 1);
    assert_int_equal(count("WATCHDOG"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(it_gets_ready_tells_what_it_does_and_stops, clean_up),
        cmocka_unit_test_teardown(a_slow_sink_is_not_stuck, clean_up),
        cmocka_unit_test_teardown(a_sink_that_fails_is_not_stuck, clean_up),
        cmocka_unit_test_teardown(a_call_that_never_returns_is_stuck, clean_up),
        cmocka_unit_test_teardown(a_run_that_fails_at_once_is_never_ready, clean_up),
        cmocka_unit_test_teardown(a_short_run_is_ready_too_and_leaves_the_watchdog_of_another_alone,
                                  clean_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
