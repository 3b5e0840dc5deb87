/* cmocka, and what every test program needs around it. */
#ifndef SUPPORT_TEST_H
#define SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <trueup/trueup.h>

/* How long a test waits for what must happen. It is no measure of speed. */
int64_t patience_ms(void);

/* Fails the test. Unlike fail_msg, the compiler knows that it does not return. */
_Noreturn void test_fail(const char *format, ...) TU_PRINTF(1, 2);
/* Ends the program as skipped, or with CI=true as failed. */
_Noreturn void test_skip_all(const char *why);

/* Text that lasts until the program ends. */
char *textf(const char *format, ...) TU_PRINTF(1, 2) TU_NONNULL;
char *text_replace_all(const char *text, const char *part, const char *with) TU_NONNULL;
char *file_read(const char *path) TU_NONNULL; /* empty if there is no such file */
void file_write(const char *path, const char *text);
void folder_remove(const char *path);
/* A path in a folder that is removed when the program ends. */
char *scratch(const char *name) TU_NONNULL;
/* A file of the build or of the sources. */
char *built(const char *name) TU_NONNULL;
char *in_sources(const char *name) TU_NONNULL;

void expect_text(const char *text, const char *part);
void expect_no_text(const char *text, const char *part);

/* For `while (!condition) patience_spend(&p, "what")`: pauses, and fails when the time is up. */
typedef struct patience {
    int64_t since;
} patience;
void patience_spend(patience *p, const char *awaited);

/* A seeded generator, the same on every machine. */
uint64_t random_next(uint64_t *state);

#endif
