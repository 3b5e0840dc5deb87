/* What is installed beside the program: the unit, completion, man pages, examples, and the script
 * that fetches ClickHouse. scripts/package-test tries them in real packages. */
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/process.h"

#define RUN(status, ...) process_expect(status, (launch){WORDS(__VA_ARGS__)})

static void need(const char *program)
{
    if (process_run((launch){WORDS(program, "--version")}).status != 127)
        return;
    if (tu_text_equal(getenv("CI"), "true"))
        test_fail("%s is missing", program);
    print_message("skipped: %s is missing\n", program);
    skip();
}

static void the_unit_is_valid_and_hardened(void **state)
{
    const char *unit = scratch("trueup@shop.service");
    const char *text = file_read(in_sources("packaging/trueup@.service.in"));
    (void)state;
    need("systemd-analyze");
    file_write(unit, text_replace_all(text, "@bindir@", built(".")));
    assert_string_equal(RUN(0, "systemd-analyze", "verify", "--man=no", unit).errors, "");
    /* Of 100, where systemd calls all below 50 OK. */
    RUN(0, "systemd-analyze", "security", "--offline=true", "--threshold=20", unit);
    expect_no_text(file_read(built("packaging/trueup@.service")), "@bindir@");
}

/* What bash would offer at the end of the line, with a space on both sides of each. */
static const char *offers(const char *line)
{
    static const char script[] =
        "source \"$1\"; read -ra COMP_WORDS <<<\"trueup $3.\"; COMP_CWORD=$((${#COMP_WORDS[@]} - "
        "1))\n"
        "COMP_WORDS[-1]=${COMP_WORDS[-1]%.}; _trueup \"$2\" \"${COMP_WORDS[-1]}\"\n"
        "printf ' %s' \"${COMPREPLY[@]}\" ''";
    outcome o = process_expect(0, (launch){WORDS("bash", "-c", script, "bash",
                                                 built("packaging/trueup"), built("trueup"), line),
                                           .folder = scratch("here")});
    assert_string_equal(o.errors, "");
    return o.output;
}

static void completion_knows_what_belongs_where(void **state)
{
    static const char *const cases[][2] = {
        {"res", " resume resync "},
        {"--v", " --version "},
        {"run sh", " shop one.yaml "},
        {"status --max-lag 5s sh", " shop one.yaml "},
        {"run --until-caught-up su", " sub "},
        {"run x.yaml --u", " --until-caught-up "},
        {"run x.yaml --j", " "},
        {"check x.yaml --ddl shop.", " shop.sql "},
        {"check x.yaml --ddl = shop.", " shop.sql "},
        {"status x.yaml --max-lag ", " "},
        {"resync x.yaml one two ", " "},
        {"query x.yaml sql ", " --help "},
        {"ddl --to js", " jsonl "},
        {"ddl --to fl", " "},
        {"plugins js", " jsonl "},
        {"nonsense ", " "},
    };
    (void)state;
    mkdir(scratch("here"), 0700);
    mkdir(scratch("here/sub"), 0700);
    file_write(scratch("here/shop one.yaml"), "");
    file_write(scratch("here/shop.sql"), "");
    for (size_t i = 0; i < TU_COUNT(cases); i++)
        if (strcmp(offers(cases[i][0]), cases[i][1]) != 0)
            test_fail("\"%s\" is completed by \"%s\"", cases[i][0], offers(cases[i][0]));
}

static const char *man(const char *page)
{
    outcome o = process_expect(
        0, (launch){WORDS("man", "--warnings=w", "-l", built(textf("packaging/%s", page))),
                    WORDS("MANWIDTH=400", "LC_ALL=C.UTF-8")});
    assert_string_equal(o.errors, "");
    expect_no_text(o.output, "](");
    expect_no_text(o.output, "| |");
    return o.output;
}

static void every_command_and_flag_is_completed_and_in_the_man_page(void **state)
{
    int flags = 0;
    (void)state;
    need("man");
    const char *page = man("trueup.1"), *commands = offers("");
    for (char *rest = textf("%s", RUN(0, built("trueup"), "--help").output); rest;) {
        char *usage = strsep(&rest, "\n");
        if (strncmp(usage, "  trueup ", 9) != 0)
            continue;
        usage += 2;
        char *gap = strstr(usage, "  ");
        *(gap ? gap : usage + strlen(usage)) = '\0';
        expect_text(page, usage);
        const char *name = textf("%.*s", (int)strcspn(usage + 7, " "), usage + 7);
        const char *offered = offers(textf("%s --", name));
        expect_text(commands, textf(" %s ", name));
        for (const char *at = usage; (at = strstr(at, "--")); at += 2, flags++)
            expect_text(offered, textf(" %.*s ", (int)strcspn(at, " ])"), at));
    }
    assert_true(flags >= 17);
}

static void the_other_man_pages_hold_the_manual(void **state)
{
    (void)state;
    need("man");
    expect_text(man("trueup.yaml.5"), "memory_limit (size; default: 256MiB)");
    expect_text(man("trueup@.service.8"), "sudo systemctl enable --now trueup@shop");
    expect_text(man("trueup-fetch-clickhouse.1"), "--to FOLDER");
}

static void every_source_and_sink_has_an_example(void **state)
{
    glob_t found;
    const char *examples = "";
    (void)state;
    assert_int_equal(glob(in_sources("etc/*.yaml"), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        examples = textf("%s%s", examples, file_read(found.gl_pathv[i]));
    globfree(&found);
    examples = text_replace_all(examples, ":\n  plugin:", ": {plugin:");
    for (char *rest = textf("%s", RUN(0, built("trueup"), "plugins").output); rest && *rest;) {
        char *line = strsep(&rest, "\n");
        const char *kind = strsep(&line, " "), *name = line + strspn(line, " ");
        if (strcmp(kind, "source") == 0 || strcmp(kind, "sink") == 0)
            expect_text(examples,
                        textf("\n%s: {plugin: %.*s", kind, (int)strcspn(name, " "), name));
    }
}

static void another_library_is_not_installed_as_clickhouse(void **state)
{
    const char *fetch = built("packaging/trueup-fetch-clickhouse"), *folder = scratch("lib");
    (void)state;
    expect_text(RUN(2, fetch, "--into").errors, "usage:");
    expect_text(RUN(2, fetch, "--to", folder, scratch("none")).errors, "cannot read the file");
#ifdef __x86_64__
    mkdir(folder, 0700);
    file_write(scratch("lib/libchdb.so"), "older");
    file_write(scratch("other.so"), "other");
    expect_text(RUN(3, fetch, "--to", folder, scratch("other.so")).errors, "the checksum differs");
    assert_string_equal(RUN(0, "ls", "-A", folder).output, "libchdb.so\n");
    assert_string_equal(file_read(scratch("lib/libchdb.so")), "older");
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_unit_is_valid_and_hardened),
        cmocka_unit_test(completion_knows_what_belongs_where),
        cmocka_unit_test(every_command_and_flag_is_completed_and_in_the_man_page),
        cmocka_unit_test(the_other_man_pages_hold_the_manual),
        cmocka_unit_test(every_source_and_sink_has_an_example),
        cmocka_unit_test(another_library_is_not_installed_as_clickhouse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
