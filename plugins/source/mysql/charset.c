#include "source/mysql/charset.h"

#include <stdlib.h>
#include <trueup/map.h>

typedef enum encoding {
    SINGLE,
    DOUBLE,
    SHIFT_JIS,
    EUC_JP,
    GB18030,
    UCS2,
    UTF16,
    UTF16LE,
    UTF32
} encoding;

/* The UTF-8 of a character: up to four bytes, and their count above them. */
typedef int64_t spelling;

struct charset {
    charset *next;
    charsets *all;
    char *name;
    encoding encoding;
    bool has_gaps;
    spelling singles[256]; /* 0 until it is known */
    tu_map longer;
};

static const struct {
    const char *name;
    encoding encoding;
} encodings[] = {
    {"big5", DOUBLE},     {"euckr", DOUBLE},    {"gb2312", DOUBLE},   {"gbk", DOUBLE},
    {"sjis", SHIFT_JIS},  {"cp932", SHIFT_JIS}, {"ujis", EUC_JP},     {"eucjpms", EUC_JP},
    {"ucs2", UCS2},       {"utf16", UTF16},     {"utf16le", UTF16LE}, {"utf32", UTF32},
    {"gb18030", GB18030},
};

void charsets_free(charsets *all)
{
    while (all->first) {
        charset *c = all->first;
        all->first = c->next;
        tu_map_free(&c->longer);
        free(c->name);
        free(c);
    }
}

static bool needs_conversion(const char *name)
{
    return name && strncmp(name, "utf8", 4) != 0 && strcmp(name, "binary") != 0;
}

static encoding encoding_of(const char *name)
{
    for (size_t i = 0; i < TU_COUNT(encodings); i++)
        if (strcmp(encodings[i].name, name) == 0)
            return encodings[i].encoding;
    return SINGLE;
}

bool charset_has_gaps(const char *name)
{
    return needs_conversion(name) && strcmp(name, "latin1") != 0 && encoding_of(name) < UCS2;
}

bool charset_lacks_replacement(const char *name)
{
    return encoding_of(name) < GB18030;
}

static size_t count_question_marks(cursor text)
{
    size_t count = 0;
    for (; text.at < text.end; text.at++)
        count += *text.at == '?';
    return count;
}

/* In none of these encodings is the byte of a ? part of a longer character. */
bool charset_has_lost(const charset *c, cursor stored, cursor utf8)
{
    if (!c->has_gaps || !cursor_left(&utf8))
        return false;
    return count_question_marks(utf8) > count_question_marks(stored) ||
           (memmem(utf8.at, cursor_left(&utf8), "\xEF\xBF\xBD", 3) &&
            charset_lacks_replacement(c->name));
}

charset *charset_find(charsets *all, const char *name)
{
    if (!needs_conversion(name))
        return NULL;
    for (charset *c = all->first; c; c = c->next)
        if (strcmp(c->name, name) == 0)
            return c;
    charset *c = tu_alloc(sizeof *c);
    *c = (charset){all->first, all, tu_strdup(name), encoding_of(name), charset_has_gaps(name)};
    return all->first = c;
}

static size_t length_at(encoding of, const cursor *text)
{
    uint8_t lead = text->at[0], second = cursor_left(text) > 1 ? text->at[1] : 0;
    if (of == SINGLE || lead <= 0x80 || (of == SHIFT_JIS && lead >= 0xA0 && lead <= 0xDF))
        return 1;
    if (of == EUC_JP && lead == 0x8F)
        return 3;
    return of == GB18030 && second >= '0' && second <= '9' ? 4 : 2;
}

static tu_status learn(charset *c, cursor character, spelling *known, tu_error *err)
{
    tu_buffer utf8 = {0};
    tu_status st = c->all->ask(c->all->context, c->name, character, &utf8, err);
    cursor answer =
        utf8.size && utf8.size <= 4 ? cursor_over(utf8.data, utf8.size) : cursor_over("?", 1);
    size_t size = cursor_left(&answer);
    if (st == TU_OK)
        *known = (spelling)(size << 32 | cursor_le(&answer, size));
    tu_buffer_free(&utf8);
    return st;
}

static void convert_unicode(encoding of, cursor text, tu_buffer *out)
{
    if (of == UTF16 || of == UTF16LE)
        tu_buffer_add_utf16(out, text.at, cursor_left(&text), of == UTF16);
    else
        while (cursor_left(&text))
            tu_buffer_add_code_point(out,
                                     (uint32_t)cursor_be(&text, of == UCS2 ? 2 : 4) & 0x1FFFFF);
}

tu_status charset_convert(charset *c, cursor text, tu_buffer *out, tu_error *err)
{
    if (c->encoding >= UCS2) {
        convert_unicode(c->encoding, text, out);
        return TU_OK;
    }
    /* No character grows more than fourfold. */
    char *start = tu_buffer_reserve(out, 4 * cursor_left(&text)), *at = start;
    while (cursor_left(&text)) {
        size_t size = length_at(c->encoding, &text);
        cursor character = cursor_take(&text, TU_MIN(size, cursor_left(&text)));
        spelling *known = size == 1 ? &c->singles[*character.at]
                                    : tu_map_put(&c->longer, character.at, cursor_left(&character));
        if (*known <= 0)
            TU_TRY(learn(c, character, known, err));
        for (int i = 0; i < *known >> 32; i++)
            *at++ = (char)(*known >> 8 * i & 0xFF);
    }
    out->size += (size_t)(at - start);
    return TU_OK;
}
