/* The HTTP transport against a real ClickHouse server. Debian's is too old to replicate into, but
 * its login, TLS, compression and errors are those of today. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/process.h"

static int plain_port, tls_port;

static process start_server(void)
{
    const char *program = getenv("TRUEUP_TEST_CLICKHOUSE_SERVER"), *log = scratch("server.log");
    if (!program || access(program, X_OK) != 0)
        test_skip_all("there is no clickhouse-server; scripts/test fetches Debian's");
    plain_port = free_port();
    tls_port = free_port();
    make_certificate("server");
    file_write(scratch("config.xml"),
               textf("<yandex><logger><console>1</console><level>warning</level></logger>"
                     "<listen_host>127.0.0.1</listen_host><http_port>%d</http_port>"
                     "<https_port>%d</https_port><openSSL><server><certificateFile>%s"
                     "</certificateFile><privateKeyFile>%s</privateKeyFile><verificationMode>none"
                     "</verificationMode></server></openSSL><path>%s/</path>"
                     "<mark_cache_size>1000000</mark_cache_size>"
                     "<profiles><default/></profiles><quotas><default/></quotas><users><writer>"
                     "<password>p:ss w@rd</password><networks><ip>127.0.0.1</ip></networks>"
                     "<profile>default</profile><quota>default</quota></writer></users></yandex>",
                     plain_port, tls_port, scratch("server.crt"), scratch("server.key"),
                     scratch("data")));
    process server = process_start(
        &(launch){WORDS(program, textf("--config-file=%s", scratch("config.xml"))), .output = log});
    await_server(&server, plain_port, log);
    await_server(&server, tls_port, log);
    return server;
}

static const char *trueup(int status, const char *sink, const char *command, const char *argument)
{
    file_write(scratch("w.yaml"),
               textf("name: w\nplugin_path: '%s'\nsink: {plugin: clickhouse, %s}\n"
                     "source: {plugin: twin, transactions: 1, acknowledged: a}\n",
                     built("tests/plugins/.libs"), sink));
    outcome o = process_expect(
        status, (launch){WORDS(built("trueup"), command, scratch("w.yaml"), argument)});
    expect_no_text(o.errors, "w@rd");
    return textf("%s%s", o.output, o.errors);
}

static const char *login(const char *scheme, int port, const char *more)
{
    return textf(
        "url: '%s://127.0.0.1:%d', user: writer, password: 'p:ss w@rd', compression: gzip, %s",
        scheme, port, more);
}

static void a_compressed_query_over_tls(void **state)
{
    (void)state;
    assert_string_equal(
        trueup(0, login("https", tls_port, "ca_file: server.crt"), "query", "SELECT 'é', 6 * 7"),
        "é\t42\n");
    expect_text(trueup(3, login("https", tls_port, ""), "query", "SELECT 1"), "set \"ca_file\"");
    expect_text(trueup(3, login("https", plain_port, "timeout: 1s"), "query", "SELECT 1"),
                "no answer from");
}

static void the_login_may_stand_in_the_url(void **state)
{
    const char *sink = "compression: none, url: 'http://writer:%s@127.0.0.1:%d'";
    (void)state;
    assert_string_equal(trueup(0, textf(sink, "p%3Ass%20w%40rd", plain_port), "query", "SELECT 1"),
                        "1\n");
    expect_text(trueup(3, textf(sink, "mistaken", plain_port), "query", "SELECT 1"),
                "Check \"user\" and \"password\"");
}

static void errors_come_with_their_codes_even_after_rows(void **state)
{
    const char *sink = login("http", plain_port, "");
    (void)state;
    expect_text(trueup(3, sink, "query", "SELECT * FROM nothing"), "Code: 60");
    const char *late =
        trueup(3, sink, "query", "SELECT number, throwIf(number = 900000) FROM numbers(1000000)");
    expect_text(late, "Code: 395");
    expect_no_text(late, "1\t0\n");
}

static void a_server_that_is_too_old_is_refused(void **state)
{
    (void)state;
    expect_text(trueup(3, login("http", plain_port, ""), "run", NULL),
                "trueup needs 23.3 or later");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compressed_query_over_tls),
        cmocka_unit_test(the_login_may_stand_in_the_url),
        cmocka_unit_test(errors_come_with_their_codes_even_after_rows),
        cmocka_unit_test(a_server_that_is_too_old_is_refused),
    };
    process server = start_server();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    process_end(&server, SIGKILL);
    return failed;
}
