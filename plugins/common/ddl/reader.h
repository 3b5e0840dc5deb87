/* The tokens of one statement at a time, and errors that point at them. A dialect's scanner fills
 * a reader, and its grammar walks it. Tokens are named by their index in the statement. */
#ifndef COMMON_DDL_READER_H
#define COMMON_DDL_READER_H

#include <trueup/arena.h>
#include <trueup/buffer.h>

/* docs/parsers.md states these. */
enum { DDL_MAX_TEXT = 1 << 30, DDL_MAX_TOKENS = 250000, DDL_MAX_DEPTH = 1000 };

typedef enum ddl_kind {
    DDL_END,
    DDL_WORD,
    DDL_QUOTED, /* a name in quotes */
    DDL_STRING,
    DDL_BITS, /* a literal in hex or binary digits */
    DDL_NUMBER,
    DDL_SIGN
} ddl_kind;

typedef struct ddl_token {
    ddl_kind kind;
    uint32_t offset, size;
    uint32_t next; /* the token after it; for an opening bracket, after its partner */
} ddl_token;

/* Tokens from `first` up to, and without, `end`. */
typedef struct ddl_span {
    size_t first, end;
} ddl_span;

typedef struct ddl_reader {
    const char *text;
    size_t size;
    char *copy; /* flex writes into what it scans, and wants two NULs after it */
    tu_error *err;
    tu_arena *arena; /* lasts for one statement */

    ddl_token *tokens;
    size_t count;
    size_t at;     /* the token that the grammar gets next */
    bool overlong; /* it has more tokens than are kept, which matters only if it is parsed */
    ddl_token end;
    struct {
        uint32_t index, offset;
    } open[DDL_MAX_DEPTH];
    size_t depth;

    size_t counted; /* `line` is that of this offset */
    unsigned line;
} ddl_reader;

/* Borrows `text` and `err`. The reader must be closed even if this fails. */
tu_status ddl_reader_open(ddl_reader *r, const char *text, size_t size, tu_error *err);
void ddl_reader_close(ddl_reader *r);

/* For scanners: a statement is a begin, its tokens, and an end at the offset of its delimiter. */
void ddl_begin(ddl_reader *r);
tu_status ddl_push(ddl_reader *r, ddl_kind kind, size_t offset, size_t size);
tu_status ddl_end(ddl_reader *r, size_t offset);

/* Any index may be given: beyond the last token lies DDL_END. */
const ddl_token *ddl_token_at(const ddl_reader *r, size_t at) TU_NONNULL;
ddl_kind ddl_kind_at(const ddl_reader *r, size_t at);
size_t ddl_next(const ddl_reader *r, size_t at);
/* The token as it is written, in the statement's arena. */
char *ddl_text(const ddl_reader *r, size_t at) TU_NONNULL;
char *ddl_lower(char *text) TU_NONNULL;
/* Whether the token is a word or sign among `choices`, which spaces separate. Case is ignored. */
bool ddl_is(const ddl_reader *r, size_t at, const char *choices);
bool ddl_among(const char *text, size_t size, const char *choices);
/* The first such token from `at` on that is in no further bracket, or else the end. */
size_t ddl_find(const ddl_reader *r, size_t at, const char *choices);
/* The same span without the brackets that enclose all of it. */
ddl_span ddl_unwrap(const ddl_reader *r, ddl_span span);
/* The line on which the statement starts. */
unsigned ddl_line(ddl_reader *r);

void ddl_describe(const ddl_reader *r, size_t offset, const char *format, ...) TU_PRINTF(3, 4);
void ddl_describe_unexpected(const ddl_reader *r, size_t at);

/* Each fills the error and returns TU_E_INVALID. No message may quote a string, which may be
 * secret. */
#define ddl_fail_at_offset(r, offset, ...) (ddl_describe(r, offset, __VA_ARGS__), TU_E_INVALID)
#define ddl_fail(r, at, ...) ddl_fail_at_offset(r, ddl_token_at(r, at)->offset, __VA_ARGS__)
#define ddl_unexpected(r, at) (ddl_describe_unexpected(r, at), TU_E_INVALID)

tu_status ddl_expect(const ddl_reader *r, size_t at, const char *choices);
/* Refuses a statement of which not all tokens were kept. */
tu_status ddl_expect_whole(const ddl_reader *r);
/* Reads "(a)" or "(a, b)" at `group`: at most `most` whole numbers, of up to ten digits. */
tu_status ddl_numbers(const ddl_reader *r, size_t group, int most, int64_t *numbers, int *count);

#endif
