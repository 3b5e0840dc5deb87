/* `trueup conform` passes the bundled plugins, and fails those of tests/plugins/faulty.c. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "kit/kit.h"
#include "support/postgres.h"

#define COUNTER "source: {plugin: counter, rows: 2000}\n"
#define CSV "sink: {plugin: csv, folder: out}\n"

typedef struct fault {
    const char *name, *check, *finding;
} fault;

static const char *configure(const char *text)
{
    folder_remove(scratch("out"));
    file_write(scratch("c.yaml"),
               textf("name: c\nplugin_path: [., '%s']\n%s\n", built(FROZEN_PLUGINS), text));
    return scratch("c.yaml");
}

static const char *install_faulty(const char *kind)
{
    const char *word = textf("%s-faulty", kind), *link = scratch(textf("%s.so", word));
    unlink(link);
    assert_int_equal(symlink(built("tests/plugins/.libs/faulty.so"), link), 0);
    return word;
}

/* `base` is a plugin's file in the build, and `text` a configuration that names it "faulty". */
static void expect_caught(const char *kind, const char *base, const char *text, const fault *faults)
{
    const char *word = install_faulty(kind);
    for (const fault *f = faults; f->name; f++) {
        outcome o = process_run(
            (launch){WORDS(built("trueup"), "conform", configure(text), word, "--only", f->check,
                           "--for", "1ms"),
                     WORDS(textf("FAULTY_BASE=%s", built(base)), textf("FAULT=%s", f->name))});
        const char *failure = strstr(o.output, "FAIL");
        if (o.status != 1 || !failure || !strstr(failure, f->finding))
            test_fail("a %s that %s is not found to fail with \"%s\":\n%s%s", kind, f->name,
                      f->finding, o.output, o.errors);
    }
}

static void expect_passed(outcome o, int count)
{
    if (!IS_SANITIZED)
        expect_text(o.output, textf("\n%d passed, ", count));
    expect_text(o.output, " 0 failed.\n");
}

static void sinks_that_break_a_rule_fail(void **state)
{
    static const fault faults[] = {
        {"claims atomic", "describes", "TU_SINK_ATOMIC needs `load_state`"},
        {"crashes", "a snapshot", ", in `write`"},
        {"exits", "a snapshot", "it ended the process with status 0, in `write`"},
        {"gives no message", "a snapshot", "`write` gave the status 1, and did not put"},
        {"changes the batch", "a snapshot", "it wrote to a batch, which is only borrowed"},
        {"keeps the batch", "a snapshot",
         "used a batch after the call that lent it had returned, in `commit`"},
        {"drops a row", "a snapshot", "after run 1, it lacks 3 of 100 rows"},
        {"writes at close", "kill", "it lacks"},
        {"ignores errors", "full disk", "a write to a file failed, and yet"},
        {"does not flush", "full disk", "still in the buffer"},
        {"leaks a descriptor", "closes", "each pipeline leaves 3 descriptors open"},
        {0},
    };
    const char *text = COUNTER "sink: {plugin: faulty, folder: out}\n";
    (void)state;
    expect_caught("sink", FROZEN_PLUGINS "/sink-csv.so", text, faults);
    expect_caught("sink", FROZEN_PLUGINS "/sink-csv.so", textf("%sretry_for: 2s", text),
                  (const fault[]){{"hangs", "a snapshot", "s, and was in `write`"}, {0}});
    outcome o = process_expect(
        2, (launch){WORDS(built("trueup"), "conform", configure(text), "sink"),
                    WORDS(textf("FAULTY_BASE=%s", built(FROZEN_PLUGINS "/sink-csv.so")),
                          "FAULT=has no config_size")});
    expect_text(o.errors, "lies beyond its `config_size`");
}

static void sinks_that_hold_wrong_rows_fail_and_leave_nothing(void **state)
{
    static const fault faults[] = {
        {"ignores deletes", "a snapshot", "after run 2, `scan` returns rows that differ"},
        {"rounds doubles", "every type", "a_float64=0.30000000000000004"},
        {"creates only once", "a snapshot", "`apply` fails when a change is replayed"},
        {"ignores truncate", "a truncation and", "got 100, expected 21"},
        {"keeps removed records", "the state", "gives old for the record \"plugin/gone\""},
        {"commits at abort", "aborted", "after an abort"},
        {"claims versioned", "highest version", "a late write"},
        {"claims versioned", "before a truncation", "after a write from before the truncation"},
        {0},
    };
    const char *url = new_database("mirror", "SELECT");
    (void)state;
    expect_caught("sink", "plugins/.libs/sink-postgres.so",
                  textf(COUNTER "sink: {plugin: faulty, url: '%s'}", url), faults);
    expect_passed(TRUEUP(0, "conform",
                         configure(textf(COUNTER "sink: {plugin: postgres, url: '%s'}", url)),
                         "sink"),
                  12);
    assert_string_equal(
        ask_database("mirror", "SELECT count(*) FROM pg_tables WHERE tablename ~ 'conform'"), "0");
}

static void sources_that_break_a_rule_fail(void **state)
{
    static const fault faults[] = {
        {"skips a change", "replays", "it gives different changes than before"},
        {"repeats a change", "replays", "it gives different changes than before"},
        {"lacks a value", "streams", "values in \"secret\""},
        {"numbers no rows", "streams", "they have no order"},
        {"compares as text", "streams", "`compare` does not say so"},
        {0},
    };
    (void)state;
    expect_caught("source", FROZEN_PLUGINS "/source-counter.so",
                  "source: {plugin: faulty, rows: 2000}\n" CSV, faults);
}

static const char *shop(const char *name)
{
    return new_database(name,
                        "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE bag (a int);"
                        "INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 3000) g;"
                        "ANALYZE");
}

static const char *count_slots(const char *database)
{
    return ask_database(database, "SELECT count(*) FROM pg_replication_slots");
}

static void a_database_is_checked_and_left_as_it_was(void **state)
{
    static const fault faults[] = {
        {"loses a chunk", "snapshots", "smaller chunks return different rows"},
        {"repeats a chunk", "snapshots", "have a row twice"},
        {0},
    };
    const char *url = shop("shop");
    (void)state;
    expect_caught("source", "plugins/.libs/source-postgres.so",
                  textf("source: {plugin: faulty, url: '%s'}\n" CSV, url), faults);
    file_write(scratch("work.sql"), "UPDATE t SET v = md5(v) WHERE id < 5;\n\\watch 0.02\n");
    process writer =
        process_start(&(launch){WORDS(postgres_program("psql"), url, "-f", scratch("work.sql")),
                                .output = scratch("work.log")});
    outcome o =
        TRUEUP(0, "conform", configure(textf("source: {plugin: postgres, url: '%s'}\n" CSV, url)),
               "source", "--for", "500ms");
    process_end(&writer, SIGKILL);
    expect_passed(o, 8);
    assert_string_equal(count_slots("shop"), "0");
    assert_string_equal(ask_database("shop", "SELECT count(*) FROM pg_publication"), "0");
    assert_string_equal(
        ask_database("shop", "SELECT relreplident FROM pg_class WHERE relname = 'bag'"), "d");
}

static void a_signal_leaves_no_slot_behind(void **state)
{
    const char *file = configure(textf("source: {plugin: postgres, url: '%s'}\n" CSV, shop("cut")));
    process p = process_start(&(launch){
        WORDS(built("trueup"), "conform", file, "source", "--only", "streams", "--for", "1h"),
        .output = scratch("cut.log")});
    (void)state;
    for (patience wait = {0}; *ask_database("cut", "SELECT count(*) FROM pg_stat_replication WHERE "
                                                   "state = 'streaming'") == '0';)
        patience_spend(&wait, "the check to listen");
    assert_int_equal(process_end(&p, SIGINT), 3);
    assert_string_equal(count_slots("cut"), "0");
}

static void the_slot_of_a_pipeline_is_not_touched(void **state)
{
    const char *file =
        configure(textf("source: {plugin: postgres, url: '%s', slot: mine}\n" CSV, shop("live")));
    (void)state;
    ask_database("live", "SELECT pg_create_logical_replication_slot('mine', 'pgoutput')");
    expect_text(TRUEUP(1, "conform", file, "source").output, "the source retains its log");
    TRUEUP(0, "run", file, "--until-caught-up");
    ask_database("live", "INSERT INTO t VALUES (0, 'after')");
    expect_text(TRUEUP(1, "conform", file, "source").output, "a pipeline already exists");
    TRUEUP(0, "run", file, "--until-caught-up");
    expect_text(read_all(scratch("out/t.*.csv")), ",\"0\",\"after\"\n");
    TRUEUP(0, "drop", file, "--yes");
}

static void transforms_that_break_a_rule_fail(void **state)
{
    static const fault faults[] = {
        {"emits its input", "keeps each", "it emitted the batch that it only borrowed"},
        {"forgets origins", "keeps each", "has the operation, version and origin"},
        {"repeats an id", "keeps each", "has the same id as another"},
        {"ignores an empty batch", "announces", "its answer to an empty batch lacks"},
        {"counts its calls", "same result", "give a different result"},
        {IS_SANITIZED ? NULL : "leaks memory", "frees", "bytes allocated"},
        {0},
    };
    (void)state;
    expect_caught("transform", FROZEN_PLUGINS "/transform-mask.so",
                  COUNTER CSV "transforms: [{plugin: faulty, columns: a_text}]", faults);
}

static void a_run_takes_no_broken_batch(void **state)
{
    static const struct {
        const char *plugin, *base, *text, *fault, *finding;
    } cases[] = {
#define MASK                                                                                       \
    "transform", "transform-mask", COUNTER CSV "transforms: [{plugin: faulty, columns: text}]"
        {MASK, "lacks a value", "values in"},
        {MASK, "repeats an id", "has the same id as another"},
        {"source", "source-counter", "source: {plugin: faulty, rows: 2000}\n" CSV, "lacks a value",
         "values in"},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        const char *base = built(textf(FROZEN_PLUGINS "/%s.so", cases[i].base));
        install_faulty(cases[i].plugin);
        folder_remove(scratch("c.state"));
        outcome o = process_expect(
            3,
            (launch){WORDS(built("trueup"), "run", configure(cases[i].text), "--until-caught-up"),
                     WORDS(textf("FAULTY_BASE=%s", base), textf("FAULT=%s", cases[i].fault))});
        expect_text(o.errors, cases[i].finding);
        expect_text(o.errors, "a bug in the plugin");
    }
    folder_remove(scratch("c.state"));
}

static void parsers_and_verifiers_that_break_a_rule_fail(void **state)
{
    static const fault parsers[] = {
        {"expects a NUL", "reads", "the text, which is only borrowed, or read beyond it"},
        {"names no place", "truncated", "syntax error"},
        {"ignores the receiver", "receiver", "`parse` did not end there"},
        {0},
    };
    static const fault verifiers[] = {
        {"trusts the count", "a value", "equal, although one value differs in a_bool"},
        {"trusts the count", "swapped", "two keys have each other's values"},
        {"always differs", "equal tables", "it finds a difference"},
        {"ignores errors", "scan", "although its scan failed"},
        {0},
    };
    (void)state;
    expect_caught("parser", "plugins/.libs/parser-postgres.so", COUNTER CSV, parsers);
    expect_caught("verifier", FROZEN_PLUGINS "/verifier-count.so", COUNTER CSV, verifiers);
}

static void the_bundled_plugins_that_need_no_server_pass(void **state)
{
    const char *records = "";
    (void)state;
    for (int i = 0; i < 300; i++)
        records = textf("%s{\"id\": %d, \"a\": {\"b\": \"x\"}}\n", records, i);
    file_write(scratch("in.jsonl"), records);
    const char *file =
        configure("source: {plugin: jsonl, path: in.jsonl}\nsink: {plugin: jsonl, path: o.jsonl}\n"
                  "transforms: [{plugin: metadata, add: [op, commit_time]}, {plugin: flatten},\n"
                  "  {plugin: route, table: 't_{a_bool}', otherwise: rest}]");
    expect_passed(TRUEUP(0, "conform", file, "source", "--for", "1ms"), 5);
    expect_passed(TRUEUP(0, "conform", file, "sink"), 11);
    expect_passed(TRUEUP(0, "conform", file, "transform"), 18);
    expect_passed(TRUEUP(0, "conform", file, "parser-postgres", "parser-mysql"), 12);
    expect_passed(TRUEUP(0, "conform", file, "verifier-checksum", "verifier-auto_diff"), 12);
}

/* All of its checks take half a minute. */
static void embedded_clickhouse_passes(void **state)
{
    bool all = tu_text_equal(getenv("TRUEUP_TEST_SINK"), "embedded");
    (void)state;
    need_embedded();
    expect_passed(TRUEUP(0, "conform", configure(COUNTER "sink: {plugin: clickhouse, path: ch}"),
                         "sink", "--only", all ? "" : "every type"),
                  all ? 14 : 3);
}

static void a_transform_is_given_the_users_tables(void **state)
{
    const char *file = configure(COUNTER CSV "transforms: [{plugin: route, table: 't_{region}', "
                                             "otherwise: rest}]");
    const char *script = scratch("tables.sql");
    (void)state;
    file_write(script, "CREATE TABLE orders (id int, region int, at timestamp(0), PRIMARY KEY (id, "
                       "region));");
    expect_text(TRUEUP(0, "conform", file, "transform").output, "it refuses the sample");
    expect_text(TRUEUP(2, "conform", file, "transform", "--ddl", script).errors, "--from postgres");
    expect_passed(TRUEUP(0, "conform", file, "transform", "--ddl", script, "--from", "postgres"),
                  6);
}

static void a_wrong_call_shows_the_way(void **state)
{
    const char *file = configure(COUNTER CSV);
    (void)state;
    expect_text(TRUEUP(2, "conform", file).errors, "usage: trueup conform CONFIG PLUGIN");
    expect_text(TRUEUP(2, "conform", file, "csv").errors, "or KIND-NAME");
    expect_text(TRUEUP(2, "conform", file, "parser").errors, "parser-NAME");
    expect_text(TRUEUP(2, "conform", file, "sink-jsonl").errors,
                "Add it to the configuration, with its options.");
    expect_text(TRUEUP(2, "conform", file, "sink", "--only", "x y").errors, "no check of a sink");
    expect_text(TRUEUP(2, "conform", file, "source", "--for", "long").errors, "--for");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sinks_that_break_a_rule_fail),
        cmocka_unit_test(sources_that_break_a_rule_fail),
        cmocka_unit_test(transforms_that_break_a_rule_fail),
        cmocka_unit_test(a_run_takes_no_broken_batch),
        cmocka_unit_test(parsers_and_verifiers_that_break_a_rule_fail),
        cmocka_unit_test(the_bundled_plugins_that_need_no_server_pass),
        cmocka_unit_test(embedded_clickhouse_passes),
        cmocka_unit_test(a_transform_is_given_the_users_tables),
        cmocka_unit_test(a_wrong_call_shows_the_way),
        cmocka_unit_test(sinks_that_hold_wrong_rows_fail_and_leave_nothing),
        cmocka_unit_test(a_database_is_checked_and_left_as_it_was),
        cmocka_unit_test(a_signal_leaves_no_slot_behind),
        cmocka_unit_test(the_slot_of_a_pipeline_is_not_touched),
    };
    return cmocka_run_group_tests(tests, NULL, stop_database);
}
