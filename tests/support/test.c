#include "support/test.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { AUTOMAKE_SKIP = 77 };

static tu_arena *arena;
static char *scratch_folder;

void test_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    fail();
    abort();
}

void test_skip_all(const char *why)
{
    bool strict = tu_text_equal(getenv("CI"), "true");
    printf("%s: %s\n", strict ? "a skip is a failure with CI=true" : "skipped", why);
    exit(strict ? EXIT_FAILURE : AUTOMAKE_SKIP);
}

static char *keep(tu_buffer *text)
{
    arena = arena ? arena : tu_arena_new();
    char *kept = tu_arena_strndup(arena, tu_buffer_text(text), text->size);
    tu_buffer_free(text);
    return kept;
}

char *textf(const char *format, ...)
{
    tu_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    tu_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return keep(&text);
}

char *text_replace_all(const char *text, const char *part, const char *with)
{
    tu_buffer result = {0};
    for (const char *found; (found = strstr(text, part)); text = found + strlen(part))
        tu_buffer_printf(&result, "%.*s%s", (int)(found - text), text, with);
    tu_buffer_add_text(&result, text);
    return keep(&result);
}

char *file_read(const char *path)
{
    tu_buffer text = {0};
    if (!tu_buffer_add_file(&text, path) && errno != ENOENT)
        test_fail("cannot read %s: %s", path, strerror(errno));
    return keep(&text);
}

void file_write(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0)
        test_fail("cannot write %s: %s", path, strerror(errno));
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts;
    (void)kind;
    (void)place;
    remove(path);
    return 0;
}

void folder_remove(const char *path)
{
    nftw(path, remove_entry, 32, FTW_DEPTH | FTW_PHYS);
}

static void remove_scratch(void)
{
    if (getenv("TRUEUP_TEST_KEEP"))
        printf("kept %s\n", scratch_folder);
    else
        folder_remove(scratch_folder);
}

char *scratch(const char *name)
{
    if (!scratch_folder) {
        const char *parent = getenv("TMPDIR");
        scratch_folder = textf("%s/trueup-test.XXXXXX", parent ? parent : "/tmp");
        /* A server that runs as another user must be able to pass. */
        if (!mkdtemp(scratch_folder) || chmod(scratch_folder, 0711) != 0)
            test_fail("cannot make %s: %s", scratch_folder, strerror(errno));
        atexit(remove_scratch);
    }
    return textf("%s/%s", scratch_folder, name);
}

char *built(const char *name)
{
    return textf("%s/%s", BUILD_DIR, name);
}

char *in_sources(const char *name)
{
    return textf("%s/%s", SOURCE_DIR, name);
}

void expect_text(const char *text, const char *part)
{
    if (!strstr(text, part))
        test_fail("expected \"%s\" in:\n%s", part, text);
}

void expect_no_text(const char *text, const char *part)
{
    if (strstr(text, part))
        test_fail("did not expect \"%s\" in:\n%s", part, text);
}

int64_t patience_ms(void)
{
    const char *seconds = getenv("TRUEUP_TEST_PATIENCE");
    return 1000 * (seconds ? strtol(seconds, NULL, 10) : 120);
}

void patience_spend(patience *p, const char *awaited)
{
    int64_t now = tu_clock_ms();
    p->since = p->since ? p->since : now;
    if (now - p->since > patience_ms())
        test_fail("waited in vain for %s", awaited);
    usleep((useconds_t)TU_MIN(2000 + (now - p->since) * 50, 200000));
}

uint64_t random_next(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    uint64_t mixed = (*state ^ (*state >> 32)) * UINT64_C(0x9E3779B97F4A7C15);
    return mixed ^ (mixed >> 29);
}
