#include "common/ddl/reader.h"

#include "common/bytes/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_QUOTATION = 64 };

tu_status ddl_reader_open(ddl_reader *r, const char *text, size_t size, tu_error *err)
{
    size_t bom = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    *r = (ddl_reader){.text = size ? text + bom : "", .size = size - bom, .err = err, .line = 1};
    if (size > DDL_MAX_TEXT)
        return ddl_fail_at_offset(r, 0, "the text is longer than %d MiB", DDL_MAX_TEXT >> 20);
    r->copy = memcpy(tu_alloc(r->size + 2), r->text, r->size);
    return TU_OK;
}

void ddl_reader_close(ddl_reader *r)
{
    tu_arena_free(r->arena);
    free(r->tokens);
    free(r->copy);
}

void ddl_begin(ddl_reader *r)
{
    tu_arena_free(r->arena);
    free(r->tokens);
    r->arena = tu_arena_new();
    r->tokens = NULL;
    r->count = r->at = r->depth = 0;
    r->overlong = false;
}

static tu_status match_bracket(ddl_reader *r, size_t offset)
{
    char c = r->text[offset];
    if (c == '(' || c == '[') {
        if (r->depth == DDL_MAX_DEPTH)
            return ddl_fail_at_offset(r, offset, "brackets nest deeper than %d", DDL_MAX_DEPTH);
        r->open[r->depth].index = (uint32_t)r->count;
        r->open[r->depth++].offset = (uint32_t)offset;
    } else if (c == ')' || c == ']') {
        if (!r->depth || r->text[r->open[r->depth - 1].offset] != (c == ')' ? '(' : '['))
            return ddl_fail_at_offset(r, offset, "\"%c\" closes no bracket", c);
        size_t opening = r->open[--r->depth].index;
        if (opening < r->count)
            r->tokens[opening].next = (uint32_t)TU_MIN(r->count + 1, DDL_MAX_TOKENS);
    }
    return TU_OK;
}

tu_status ddl_push(ddl_reader *r, ddl_kind kind, size_t offset, size_t size)
{
    if (kind == DDL_SIGN)
        TU_TRY(match_bracket(r, offset));
    ddl_token token = {kind, (uint32_t)offset, (uint32_t)size, (uint32_t)r->count + 1};
    if (r->count < DDL_MAX_TOKENS)
        TU_PUSH(r->tokens, r->count, token);
    else
        r->overlong = true;
    return TU_OK;
}

tu_status ddl_end(ddl_reader *r, size_t offset)
{
    r->end = (ddl_token){DDL_END, (uint32_t)offset, 0, (uint32_t)r->count};
    if (r->depth)
        return ddl_fail_at_offset(r, r->open[r->depth - 1].offset, "this bracket is never closed");
    return TU_OK;
}

const ddl_token *ddl_token_at(const ddl_reader *r, size_t at)
{
    return at < r->count ? &r->tokens[at] : &r->end;
}

ddl_kind ddl_kind_at(const ddl_reader *r, size_t at)
{
    return at < r->count ? r->tokens[at].kind : DDL_END;
}

size_t ddl_next(const ddl_reader *r, size_t at)
{
    return at < r->count ? r->tokens[at].next : r->count;
}

char *ddl_text(const ddl_reader *r, size_t at)
{
    const ddl_token *token = ddl_token_at(r, at);
    return tu_arena_strndup(r->arena, r->text + token->offset, token->size);
}

char *ddl_lower(char *text)
{
    for (char *c = text; *c; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    return text;
}

bool ddl_among(const char *text, size_t size, const char *choices)
{
    while (*choices) {
        const char *end = strchrnul(choices, ' ');
        if ((size_t)(end - choices) == size && strncasecmp(choices, text, size) == 0)
            return true;
        choices = end + (*end == ' ');
    }
    return false;
}

bool ddl_is(const ddl_reader *r, size_t at, const char *choices)
{
    ddl_kind kind = ddl_kind_at(r, at);
    return (kind == DDL_WORD || kind == DDL_SIGN) &&
           ddl_among(r->text + r->tokens[at].offset, r->tokens[at].size, choices);
}

size_t ddl_find(const ddl_reader *r, size_t at, const char *choices)
{
    while (at < r->count && !ddl_is(r, at, choices))
        at = ddl_next(r, at);
    return at;
}

ddl_span ddl_unwrap(const ddl_reader *r, ddl_span span)
{
    while (span.first + 2 < span.end && ddl_is(r, span.first, "(") &&
           ddl_next(r, span.first) == span.end)
        span = (ddl_span){span.first + 1, span.end - 1};
    return span;
}

static unsigned line_of(const ddl_reader *r, size_t offset)
{
    bool onward = offset >= r->counted;
    unsigned line = onward ? r->line : 1;
    const char *at = r->text + (onward ? r->counted : 0), *end = r->text + offset;
    for (; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        line++;
    return line;
}

unsigned ddl_line(ddl_reader *r)
{
    size_t offset = ddl_token_at(r, 0)->offset;
    r->line = line_of(r, offset);
    r->counted = offset;
    return r->line;
}

void ddl_describe(const ddl_reader *r, size_t offset, const char *format, ...)
{
    unsigned column = 1;
    for (size_t i = offset; i > 0 && r->text[i - 1] != '\n'; i--)
        column += (r->text[i - 1] & 0xC0) != 0x80;
    tu_buffer text = {0};
    ADD_FORMATTED(&text, format);
    tu_error_fill(r->err, TU_E_INVALID, "line %u, column %u: %s", line_of(r, offset), column,
                  tu_buffer_text(&text));
    tu_buffer_free(&text);
}

void ddl_describe_unexpected(const ddl_reader *r, size_t at)
{
    static const char *const kinds[] = {[DDL_END] = "end of the statement",
                                        [DDL_QUOTED] = "quoted name",
                                        [DDL_STRING] = "string",
                                        [DDL_BITS] = "string",
                                        [DDL_NUMBER] = "number"};
    const ddl_token *token = ddl_token_at(r, at);
    if (token->kind == DDL_WORD || token->kind == DDL_SIGN)
        ddl_describe(r, token->offset, "unexpected \"%.*s\"",
                     (int)TU_MIN(token->size, MAX_QUOTATION), r->text + token->offset);
    else if (ddl_expect_whole(r) == TU_OK)
        ddl_describe(r, token->offset, "unexpected %s", kinds[token->kind]);
}

tu_status ddl_expect(const ddl_reader *r, size_t at, const char *choices)
{
    return ddl_is(r, at, choices) ? TU_OK : ddl_unexpected(r, at);
}

tu_status ddl_expect_whole(const ddl_reader *r)
{
    if (r->overlong)
        return ddl_fail(r, 0, "this statement has more than %d tokens", DDL_MAX_TOKENS);
    return TU_OK;
}

tu_status ddl_numbers(const ddl_reader *r, size_t group, int most, int64_t *numbers, int *count)
{
    size_t at = group;
    *count = 0;
    do {
        if (*count == most)
            return ddl_unexpected(r, at);
        bool negative = ddl_is(r, ++at, "-");
        at += negative;
        const char *digits = ddl_text(r, at);
        if (ddl_kind_at(r, at) != DDL_NUMBER || digits[strspn(digits, "0123456789")] ||
            strlen(digits) > 10)
            return ddl_unexpected(r, at);
        numbers[(*count)++] = strtoll(digits, NULL, 10) * (negative ? -1 : 1);
    } while (ddl_is(r, ++at, ","));
    return ddl_expect(r, at, ")");
}
