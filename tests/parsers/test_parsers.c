/* What holds for both parsers, and that neither needs the other. */
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/loader.h"
#include "parsers/cases.h"
#include "support/process.h"

static const char *const dialects[] = {"postgres", "mysql"};

static void both_load_at_once_and_give_the_same_types(void **state)
{
    static const char sql[] = "CREATE TABLE s.t (a bigint PRIMARY KEY, b decimal(9,2), c text)";
    receiver to[2];
    (void)state;
    for (int i = 0; i < 2; i++) {
        const char *file = built(textf("plugins/.libs/parser-%s.so", dialects[i]));
        assert_string_equal(
            process_expect(0, (launch){WORDS("nm", "-Dj", "--defined-only", file)}).output,
            "tu_plugin_describe\n");
        const char *symbols = process_expect(0, (launch){WORDS("nm", "-j", file)}).output;
        expect_text(symbols, i ? "my_yyparse" : "pg_yyparse");
        expect_no_text(symbols, i ? "pg_yy" : "my_yy");
        receiver_init(&to[i]);
        parse_into(&to[i], dialects[i], sql);
    }
    for (size_t i = 0; i < 3; i++) {
        const tu_column *a = to[0].shapes[0]->columns[i], *b = to[1].shapes[0]->columns[i];
        assert_true(tu_type_equal(a->type, b->type) && a->flags == b->flags && a->id == b->id);
    }
    receiver_free(&to[0]);
    receiver_free(&to[1]);
}

/* The loader falls back on the plugins beside the program and on installed ones, so it is the
 * process's own map that shows what was loaded. This test therefore comes first. */
static void postgres_runs_without_the_mysql_plugin(void **state)
{
    const plugin *found;
    receiver to;
    tu_error err;
    (void)state;
    assert_int_equal(mkdir(scratch("alone"), 0700), 0);
    process_expect(
        0, (launch){WORDS("cp", built("plugins/.libs/parser-postgres.so"), scratch("alone"))});
    loader *l = loader_new((const char *[]){scratch("alone")}, 1);
    assert_int_equal(loader_get(l, TU_PLUGIN_PARSER, "postgres", &found, &err), TU_OK);
    receiver_init(&to);
    assert_int_equal(receiver_parse(&to, &found->about, "DROP TABLE t", 12, &err), TU_OK);
    assert_string_equal(tu_buffer_text(&to.changes), "DROP public.t unknown");
    expect_text(file_read("/proc/self/maps"), "alone/parser-postgres.so");
    expect_no_text(file_read("/proc/self/maps"), "parser-mysql");
    receiver_free(&to);
    loader_free(l);
}

static void the_default_space_decides_names_and_home(void **state)
{
    static const struct {
        const char *dialect, *space, *sql, *qualified;
        bool home;
    } cases[] = {
        {"postgres", NULL, "", "public.t", true},
        {"postgres", "s", "", "s.t", false},
        {"mysql", NULL, "", "t", true},
        {"mysql", NULL, "USE a;", "a.t", true},
        {"mysql", NULL, "USE a; USE b;", "b.t", false},
        {"mysql", "s", "", "s.t", true},
        {"mysql", "s", "USE a;", "a.t", false},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        receiver to;
        receiver_init(&to);
        to.output.default_space = cases[i].space;
        parse_into(&to, cases[i].dialect,
                   textf("%s\n/*\n*/ CREATE\nTABLE t (a int)", cases[i].sql));
        assert_string_equal(to.shapes[0]->qualified, cases[i].qualified);
        assert_int_equal(to.shapes[0]->flags, cases[i].home ? TU_SCHEMA_HOME : 0);
        assert_int_equal(to.line, 3);
        receiver_free(&to);
    }
}

/* `part` may hold a %d for its number. */
static const char *repeated(const char *lead, const char *part, int count, const char *end)
{
    tu_buffer text = {0};
    tu_buffer_add_text(&text, lead);
    for (int i = 0; i < count; i++)
        tu_buffer_printf(&text, part, i);
    const char *result = textf("%s%s", tu_buffer_text(&text), end);
    tu_buffer_free(&text);
    return result;
}

static void what_is_beyond_a_limit_is_refused(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        const char *dialect = dialects[i];
        int columns = i ? 4096 : 1600;
        assert_string_equal(
            outcome_of(dialect, "", repeated("SELECT ", "(", 1000, repeated("", ")", 1000, ""))),
            "");
        assert_string_equal(outcome_of(dialect, "", repeated("SELECT ", "(", 100000, "")),
                            "line 1, column 1008: brackets nest deeper than 1000");
        assert_string_equal(outcome_of(dialect, "", repeated("DROP TABLE ", "t%d,", 200000, "t")),
                            "line 1, column 1: this statement has more than 250000 tokens");
        expect_text(outcome_of(dialect, "",
                               repeated("CREATE TABLE t (", "c%d int,", columns - 1, "c int)")),
                    textf("%d c int", columns));
        expect_text(
            outcome_of(dialect, "", repeated("CREATE TABLE t (", "c%d int,", columns, "c int)")),
            textf("a table has at most %d columns", columns));

        /* The size alone is refused: nothing beyond the first bytes is read. */
        receiver to;
        tu_error err;
        receiver_init(&to);
        receiver_parse(&to, parser_of(dialect), "SELECT 1", ((size_t)1 << 30) + 1, &err);
        assert_string_equal(err.message, "line 1, column 1: the text is longer than 1024 MiB");
        receiver_free(&to);
    }
}

/* If any of these took quadratic time, it would take minutes. */
static void data_of_any_size_is_passed_over(void **state)
{
    const char *const texts[] = {
        repeated("INSERT INTO t VALUES ", "(%d,'a;'),", 400000, "(0); DROP TABLE s.t"),
        repeated("INSERT INTO t VALUES ('", "%d''\\\\", 400000, "'); DROP TABLE s.t"),
        repeated("", "INSERT INTO t VALUES (%d);\n", 100000, "DROP TABLE s.t"),
    };
    (void)state;
    int64_t start = tu_clock_ms();
    for (size_t i = 0; i < 2 * TU_COUNT(texts); i++)
        assert_string_equal(outcome_of(dialects[i % 2], "", texts[i / 2]), "DROP s.t unknown");
    assert_true(tu_clock_ms() - start < patience_ms());
}

static void the_seeds_of_the_fuzzers_are_good_sql(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        glob_t found;
        const char *pattern = in_sources(textf("tests/fuzz/seeds/%s/*.sql", dialects[i]));
        assert_int_equal(glob(pattern, 0, NULL, &found), 0);
        for (size_t j = 0; j < found.gl_pathc; j++) {
            const char *changes = outcome_of(dialects[i], "", file_read(found.gl_pathv[j]));
            expect_text(changes, "CREATE ");
            expect_no_text(changes, ", column ");
        }
        globfree(&found);
    }
}

int main(void)
{
    const struct CMUnitTest both[] = {
        cmocka_unit_test(postgres_runs_without_the_mysql_plugin),
        cmocka_unit_test(both_load_at_once_and_give_the_same_types),
        cmocka_unit_test(the_default_space_decides_names_and_home),
        cmocka_unit_test(what_is_beyond_a_limit_is_refused),
        cmocka_unit_test(data_of_any_size_is_passed_over),
        cmocka_unit_test(the_seeds_of_the_fuzzers_are_good_sql),
    };
    int failed = cmocka_run_group_tests(both, NULL, NULL);
    failed += run_postgres_tests();
    return failed + run_mysql_tests();
}
