#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <trueup/buffer.h>

void tu_error_fill(tu_error *err, tu_status status, const char *format, ...)
{
    /* Format into a copy, because an argument may be the old message. */
    char message[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(err->message, message, strlen(message) + 1);
    err->status = status;
    err->subject = NULL;
    err->hint[0] = '\0';
    memset(err->reserved, 0, sizeof err->reserved);
}

void tu_error_prefix(tu_error *err, const char *format, ...)
{
    tu_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    tu_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    tu_buffer_printf(&text, ": %s", err->message);
    snprintf(err->message, sizeof err->message, "%s", tu_buffer_text(&text));
    tu_buffer_free(&text);
}

void tu_error_advise(tu_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->hint, sizeof err->hint, format, arguments);
    va_end(arguments);
}

static void *or_die(void *memory, size_t size)
{
    if (!memory) {
        fprintf(stderr, "trueup: out of memory (asked for %zu bytes); nothing is lost\n", size);
        _Exit(3);
    }
    return memory;
}

void *tu_alloc(size_t size)
{
    return or_die(calloc(1, size ? size : 1), size);
}

void *tu_realloc(void *memory, size_t size)
{
    return or_die(realloc(memory, size ? size : 1), size);
}

char *tu_strdup(const char *text)
{
    return text ? or_die(strdup(text), strlen(text)) : NULL;
}

char *tu_format(const char *format, ...)
{
    tu_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    tu_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return tu_buffer_take(&text);
}

void *tu_array_grow(void *array, size_t count, size_t element_size)
{
    /* The capacity is implied: the next power of two. */
    if (array && (count & (count - 1)) != 0)
        return array;
    return tu_realloc(array, (count ? count * 2 : 1) * element_size);
}

bool tu_text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static int64_t micros(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t tu_clock_ms(void)
{
    return micros(CLOCK_MONOTONIC) / 1000;
}

int64_t tu_wall_micros(void)
{
    return micros(CLOCK_REALTIME);
}

tu_status tu_write_status(int cause)
{
    return cause == ENOSPC || cause == EDQUOT || cause == EFBIG ? TU_E_RETRY : TU_E_FAILED;
}
