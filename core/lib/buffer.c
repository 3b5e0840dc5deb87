#include "unicode.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <trueup/buffer.h>
#include <unistd.h>

void tu_buffer_free(tu_buffer *buffer)
{
    free(buffer->data);
    *buffer = (tu_buffer){0};
}

char *tu_buffer_reserve(tu_buffer *buffer, size_t size)
{
    /* One byte more, for tu_buffer_text. */
    size_t needed = buffer->size + size + 1;
    if (!buffer->data || needed > buffer->capacity) {
        buffer->capacity = TU_MAX(needed + 63, buffer->capacity + buffer->capacity / 2);
        buffer->data = tu_realloc(buffer->data, buffer->capacity);
    }
    return buffer->data + buffer->size;
}

void tu_buffer_add(tu_buffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(tu_buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

void tu_buffer_add_char(tu_buffer *buffer, char c)
{
    *tu_buffer_reserve(buffer, 1) = c;
    buffer->size++;
}

void tu_buffer_add_text(tu_buffer *buffer, const char *text)
{
    tu_buffer_add(buffer, text, strlen(text));
}

void tu_buffer_add_hex(tu_buffer *buffer, const void *data, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    const uint8_t *bytes = data;
    char *out = tu_buffer_reserve(buffer, size * 2);
    for (size_t i = 0; i < size; i++) {
        out[2 * i] = digits[bytes[i] >> 4];
        out[2 * i + 1] = digits[bytes[i] & 15];
    }
    buffer->size += size * 2;
}

void tu_buffer_vprintf(tu_buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    char *out = tu_buffer_reserve(buffer, 32);
    size_t room = buffer->capacity - buffer->size;
    int size = vsnprintf(out, room, format, again);
    va_end(again);
    if (size < 0)
        return;
    if ((size_t)size >= room)
        vsnprintf(tu_buffer_reserve(buffer, (size_t)size), (size_t)size + 1, format, arguments);
    buffer->size += (size_t)size;
}

void tu_buffer_printf(tu_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tu_buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void tu_buffer_add_json(tu_buffer *buffer, const char *text, size_t size)
{
    const uint8_t *bytes = (const uint8_t *)text;
    size_t copied = 0;
    tu_buffer_add_char(buffer, '"');
    for (size_t i = 0; i < size;) {
        uint8_t c = bytes[i];
        size_t plain =
            c >= 0x80 ? utf8_length(bytes + i, size - i) : c >= ' ' && c != '"' && c != '\\';
        if (plain) {
            i += plain;
            continue;
        }
        tu_buffer_add(buffer, text + copied, i - copied);
        copied = ++i;
        if (c == '"' || c == '\\')
            tu_buffer_printf(buffer, "\\%c", c);
        else if (c == '\n' || c == '\t')
            tu_buffer_add_text(buffer, c == '\n' ? "\\n" : "\\t");
        else
            tu_buffer_printf(buffer, "\\u%04x", c >= 0x80 ? 0xDC00U + c : c);
    }
    tu_buffer_add(buffer, text + copied, size - copied);
    tu_buffer_add_char(buffer, '"');
}

const char *tu_buffer_text(tu_buffer *buffer)
{
    *tu_buffer_reserve(buffer, 0) = '\0';
    return buffer->data;
}

char *tu_buffer_take(tu_buffer *buffer)
{
    tu_buffer_text(buffer);
    char *text = buffer->data;
    *buffer = (tu_buffer){0};
    return text;
}

bool tu_buffer_add_file(tu_buffer *buffer, const char *path)
{
    enum { STEP = 16384 };
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t got;
    do {
        got = read(fd, tu_buffer_reserve(buffer, STEP), STEP);
        buffer->size += got > 0 ? (size_t)got : 0;
    } while (got > 0 || (got < 0 && errno == EINTR));
    int cause = errno;
    close(fd);
    errno = cause;
    return got == 0;
}

bool tu_buffer_write(const tu_buffer *buffer, int fd)
{
    for (size_t done = 0; done < buffer->size;) {
        ssize_t wrote = write(fd, buffer->data + done, buffer->size - done);
        if (wrote < 0 && errno != EINTR)
            return false;
        done += wrote > 0 ? (size_t)wrote : 0;
    }
    return true;
}
