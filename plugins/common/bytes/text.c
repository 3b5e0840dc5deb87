#include "common/bytes/text.h"

#include <string.h>

char *keep_text(tu_arena *arena, tu_buffer *text)
{
    char *kept = tu_arena_strndup(arena, tu_buffer_text(text), text->size);
    tu_buffer_free(text);
    return kept;
}

/* Returns how many bytes the escape stands for. */
static size_t add_json_escape(tu_buffer *out, json_style style, const uint8_t *at, size_t left)
{
    static const char meanings[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *known = memchr(meanings, *at, sizeof meanings - 1);
    if (known) {
        tu_buffer_add(out, (char[]){'\\', letters[known - meanings]}, 2);
        return 1;
    }
    if (*at < 0x80 || left < 4) {
        tu_buffer_printf(out, style == JSON_AS_MYSQL ? "\\u%04x" : "\\u%04X", *at);
        return 1;
    }
    uint32_t code =
        ((at[0] & 7U) << 18 | (at[1] & 63U) << 12 | (at[2] & 63U) << 6 | (at[3] & 63U)) - 0x10000;
    tu_buffer_printf(out, "\\u%04X\\u%04X", 0xD800 + (code >> 10 & 0x3FF), 0xDC00 + (code & 0x3FF));
    return 4;
}

static const uint8_t *skip_plain(json_style style, const uint8_t *at, const uint8_t *end)
{
    uint8_t last = style == JSON_AS_JACKSON ? 0xEF : 0xFF;
    while (at < end && *at >= ' ' && *at != '"' && *at != '\\' && *at <= last)
        at++;
    return at;
}

void add_json_string(tu_buffer *out, json_style style, const void *text, size_t size)
{
    const uint8_t *at = text, *end = at + size;
    char *to = tu_buffer_reserve(out, size + 2);
    *to++ = '"';
    for (;;) {
        size_t plain = (size_t)(skip_plain(style, at, end) - at);
        if (plain)
            to = mempcpy(to, at, plain);
        if ((at += plain) == end)
            break;
        out->size = (size_t)(to - out->data);
        at += add_json_escape(out, style, at, (size_t)(end - at));
        to = tu_buffer_reserve(out, (size_t)(end - at) + 1);
    }
    *to++ = '"';
    out->size = (size_t)(to - out->data);
}
