/* Java's properties files. */
#include "import/importer.h"

#include <stdlib.h>

#define BLANKS " \t\f"

static const char *next_line(const char *at, unsigned *line)
{
    at += strcspn(at, "\r\n");
    ++*line;
    return at + (at[0] == '\r' && at[1] == '\n') + (*at != '\0');
}

/* A line that ends in an odd number of backslashes continues on the next. */
static const char *join_lines(const char *at, unsigned *line, tu_buffer *out)
{
    for (bool continues = true; continues && *at; at = next_line(at, line)) {
        at += strspn(at, BLANKS);
        size_t size = strcspn(at, "\r\n"), slashes = 0;
        while (slashes < size && at[size - 1 - slashes] == '\\')
            slashes++;
        continues = slashes % 2;
        tu_buffer_add(out, at, size - continues);
    }
    return at;
}

/* A run of \uXXXX, in which two may be one character. NULL if one is malformed, or NUL. */
static const char *add_units(const char *at, tu_buffer *out)
{
    tu_buffer units = {0};
    while (at && at[0] == '\\' && at[1] == 'u') {
        long unit = strspn(at + 2, "0123456789abcdefABCDEF") < 4
                        ? 0
                        : strtol((char[]){at[2], at[3], at[4], at[5], '\0'}, NULL, 16);
        tu_buffer_add(&units, (uint8_t[]){(uint8_t)(unit >> 8), (uint8_t)unit}, 2);
        at = unit ? at + 6 : NULL;
    }
    tu_buffer_add_utf16(out, units.data, units.size, true);
    tu_buffer_free(&units);
    return at;
}

/* Reads up to one of `stops`. NULL for a malformed escape. */
static const char *unescape(importer *im, const char **at, const char *stops)
{
    static const char letters[] = "tnrf", meanings[] = "\t\n\r\f";
    tu_buffer out = {0};
    const char *c = *at;
    while (c && *c && !strchr(stops, *c)) {
        if (*c != '\\' || !c[1]) {
            tu_buffer_add_char(&out, *c++);
        } else if (c[1] == 'u') {
            c = add_units(c, &out);
        } else {
            const char *letter = strchr(letters, c[1]);
            tu_buffer_add(&out, letter ? &meanings[letter - letters] : c + 1, 1);
            c += 2;
        }
    }
    const char *text = keep(im, &out);
    *at = c ? c : "";
    return c ? text : NULL;
}

tu_status properties_read(importer *im, const import_file *file, const char *text, tu_error *err)
{
    for (unsigned line = 1; *text;) {
        entry e = {.file = file, .line = line};
        tu_buffer joined = {0};
        text += strspn(text, BLANKS);
        if (strchr("#!\r\n", *text)) {
            text = next_line(text, &line);
            continue;
        }
        text = join_lines(text, &line, &joined);
        const char *at = keep(im, &joined);
        e.key = unescape(im, &at, "=:" BLANKS);
        at += strspn(at, BLANKS);
        at += *at == '=' || *at == ':';
        e.value = unescape(im, &at, "");
        if (!e.key || !e.value) {
            tu_error_fill(err, TU_E_INVALID, "%s:%u: \\u is not followed by a character's code",
                          file->name, e.line);
            return tu_error_hint(err, "Write four hex digits there, or \\\\ for a backslash.");
        }
        TU_TRY(entries_add(im, e, err));
    }
    return TU_OK;
}
