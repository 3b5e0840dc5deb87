/* What the fuzz targets share. scripts/fuzz builds and runs them. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include <stdlib.h>
#include <trueup/trueup.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* Says that an input has gone all the way. A run in which none does fails, as its seeds no longer
 * suit the code. */
void fuzz_reached(void);

/* An input, read by lines. All that it gives lives in `arena`, which the target frees. */
typedef struct fuzz_input {
    const char *at, *end;
    tu_arena *arena;
} fuzz_input;

typedef struct fuzz_bytes {
    const char *data; /* nothing follows it, not even a NUL */
    size_t size;
} fuzz_bytes;

fuzz_input fuzz_open(const uint8_t *data, size_t size);
/* Both give empty text at the end. */
const char *fuzz_line(fuzz_input *in);
const char *fuzz_rest(fuzz_input *in);
/* A line as bytes, so that seeds of binary formats are text, and a mutation keeps sizes right.
 * <W:N> is the number N in W bytes, and <W=…> is the size of what it encloses, then that. A W of 0
 * means LEB128. Any other byte stands for itself. */
fuzz_bytes fuzz_binary_line(fuzz_input *in, bool big_endian);

/* An empty batch with just this column. */
tu_batch *fuzz_batch(tu_column column);
/* Whether two values have the same bytes. */
bool fuzz_same(const tu_vector *a, size_t a_row, const tu_vector *b, size_t b_row);

/* The type's name reads back as the type. */
void require_type(tu_type type);
/* Each column has a value for each row, and each value's text reads back as that value. */
void require_batch(const tu_batch *batch);

/* Its calls do nothing, and it is never cancelled. */
extern const tu_host fuzz_host;
/* A host's `parse`, for a target that is linked with one parser. */
tu_status fuzz_parse(const tu_host *host, const char *dialect, const char *sql, size_t size,
                     tu_parser_output *output, tu_error *err);

#endif
