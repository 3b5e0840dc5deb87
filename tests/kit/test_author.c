/* A plugin's author, who has only what is installed, runs the commands of docs/plugins.md. */
#include <stdlib.h>

#include "kit/kit.h"

/* The installed folder that holds a file. */
static const char *folder_of(const char *name)
{
    const char *folder = process_expect(0, (launch){WORDS("find", scratch("root"), "-name", name,
                                                          "!", "-type", "d", "-printf", "%h")})
                             .output;
    assert_true(*folder);
    return folder;
}

/* Installing the bundled plugins would link them anew, while other tests use them. */
static int install(void **state)
{
    const char *root = scratch("root");
    (void)state;
    unsetenv("MAKEFLAGS");
    process_expect(0, (launch){WORDS("make", "-s", "-C", BUILD_DIR, textf("DESTDIR=%s", root),
                                     "install-libLTLIBRARIES", "install-binPROGRAMS",
                                     "install-pkgincludeHEADERS", "install-pkgconfigDATA",
                                     "install-dist_examplesDATA")});
    setenv("PATH", textf("%s:%s", folder_of("trueup"), getenv("PATH")), 1);
    setenv("LD_LIBRARY_PATH", folder_of("libtrueup.so"), 1);
    setenv("PKG_CONFIG_LIBDIR", folder_of("trueup.pc"), 1);
    setenv("PKG_CONFIG_SYSROOT_DIR", root, 1);
    setenv("PKG_CONFIG_ALLOW_SYSTEM_CFLAGS", "1", 1);
    setenv("PKG_CONFIG_ALLOW_SYSTEM_LIBS", "1", 1);
    unsetenv("PKG_CONFIG_PATH");
    unsetenv("TRUEUP_PLUGIN_PATH");
    return 0;
}

static outcome shell(const char *script)
{
    return process_expect(0, (launch){WORDS("sh", "-ec", script), .folder = scratch("")});
}

/* The guide's first block of commands. */
static const char *first_steps(void)
{
    char *start = strstr(file_read(in_sources("docs/plugins.md")), "\n\n    ");
    assert_non_null(start);
    char *end = strstr(start + 2, "\n\n");
    assert_non_null(end);
    *end = '\0';
    return start;
}

static void the_guide_leads_to_a_sink_that_conforms_and_runs(void **state)
{
    (void)state;
    outcome o = shell(first_steps());
    expect_no_text(o.errors, "warning");
    expect_text(o.output, "sink csv 1.0\n");
    expect_text(o.output, "pass  takes a snapshot, inserts, updates and deletes\n");
    expect_text(o.output, "pass  loses nothing to a kill\n");
    expect_text(o.output, "pass  does not commit on a full disk\n");
    expect_text(o.output, " 0 failed.\n");
    const char *rows = read_all(scratch("mine/out/numbers.*.csv"));
    expect_text(rows, "_op,_version,\"n\",\"secret\"\ninsert,");
    expect_text(rows, ",\"1\",\"***\"\n");
    expect_text(rows, ",\"1000\",\"***\"\n");
    expect_no_text(rows, "word");
}

static void each_header_stands_alone(void **state)
{
    (void)state;
    shell("for header in $(find root -name '*.h'); do echo \"#include <trueup/${header##*/}>\" "
          ">\"${header##*/}.c\"; done; test -f sink.h.c; "
          "cc -std=c11 -pedantic -Wall -Wextra -Werror -fsyntax-only $(pkg-config --cflags trueup) "
          "*.h.c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_guide_leads_to_a_sink_that_conforms_and_runs),
        cmocka_unit_test(each_header_stands_alone),
    };
    return cmocka_run_group_tests(tests, install, NULL);
}
