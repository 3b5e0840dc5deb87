/* The command line, as far as it needs no server. */
#include <glob.h>
#include <stdlib.h>

#include "support/process.h"

#define TRUEUP(status, ...) process_expect(status, (launch){WORDS(built("trueup"), __VA_ARGS__)})

static void a_wrong_call_exits_with_2_and_shows_the_way(void **state)
{
    (void)state;
    expect_text(TRUEUP(2, "statsu").errors, "the nearest is \"status\"");
    expect_text(TRUEUP(2, "run").errors, "usage: trueup run CONFIG");
    expect_text(TRUEUP(2, "run", "x.yaml", "--json").errors, "unknown flag --json");
    expect_text(TRUEUP(2, "run", scratch("none.yaml")).errors, "`trueup init SOURCE_URL`");
    expect_text(TRUEUP(2, "plugins", "none").errors, "there is no plugin \"none\"");
    expect_text(TRUEUP(2, "init", "oracle://db/x").errors, "Installed schemes: ");
    expect_text(TRUEUP(0, "--help").output, "trueup resync CONFIG");
}

static void plugins_are_listed_with_their_options(void **state)
{
    (void)state;
    expect_text(TRUEUP(0, "plugins").output, "sink       clickhouse");
    expect_text(TRUEUP(0, "plugins", "postgres").output, "`password_file` reads it from a file");
}

static void the_option_reference_is_current(void **state)
{
    (void)state;
    if (strcmp(TRUEUP(0, "plugins", "--markdown").output,
               file_read(in_sources("docs/options.md"))) != 0)
        test_fail("run: trueup plugins --markdown >docs/options.md");
}

/* `flush` loads the file, and then finds nothing running. */
static void expect_valid(const char *yaml)
{
    file_write(scratch("p.yaml"), yaml);
    expect_text(TRUEUP(3, "flush", scratch("p.yaml")).errors, "is not running");
}

static void init_prints_a_valid_file_without_the_password(void **state)
{
    (void)state;
    outcome o = TRUEUP(0, "init", "postgresql://app:p%40ss@db/My-Shop?sslmode=require",
                       "https://u:other@ch:8443");
    expect_text(o.output, "name: \"my_shop\"");
    expect_text(o.output, "url: \"postgresql://app@db/My-Shop?sslmode=require\"");
    expect_no_text(o.output, "p%40ss");
    expect_no_text(o.output, "other");
    expect_valid(o.output);
    o = TRUEUP(0, "init", "postgres://db/shop");
    expect_text(o.output, "path: ./shop.data");
    expect_valid(o.output);
}

static void the_examples_are_valid(void **state)
{
    glob_t found;
    (void)state;
    assert_int_equal(glob(in_sources("etc/*.yaml"), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        expect_valid(file_read(found.gl_pathv[i]));
    globfree(&found);
}

static void the_core_links_no_client_and_plugins_export_one_function(void **state)
{
    glob_t found;
    (void)state;
    const char *needed =
        process_expect(0, (launch){WORDS("readelf", "-d", built(".libs/trueup"))}).output;
    expect_no_text(needed, "libpq");
    expect_no_text(needed, "libcurl");
    assert_int_equal(glob(built("plugins/.libs/*-*.so"), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        assert_string_equal(
            process_expect(0, (launch){WORDS("nm", "-Dj", "--defined-only", found.gl_pathv[i])})
                .output,
            "tu_plugin_describe\n");
    globfree(&found);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_call_exits_with_2_and_shows_the_way),
        cmocka_unit_test(plugins_are_listed_with_their_options),
        cmocka_unit_test(the_option_reference_is_current),
        cmocka_unit_test(init_prints_a_valid_file_without_the_password),
        cmocka_unit_test(the_examples_are_valid),
        cmocka_unit_test(the_core_links_no_client_and_plugins_export_one_function),
    };
    setenv("SOURCE_PASSWORD", "one-secret", 1);
    setenv("SINK_PASSWORD", "two-secret", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
