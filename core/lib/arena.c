#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <trueup/arena.h>
#include <trueup/buffer.h>

enum { FIRST_BLOCK = 1024, LARGEST_BLOCK = 256 * 1024 };

typedef struct block {
    struct block *previous;
    size_t used, size;
    alignas(max_align_t) char data[];
} block;

struct tu_arena {
    block *last;
};

tu_arena *tu_arena_new(void)
{
    return tu_alloc(sizeof(tu_arena));
}

void tu_arena_free(tu_arena *arena)
{
    while (arena && arena->last) {
        block *previous = arena->last->previous;
        free(arena->last);
        arena->last = previous;
    }
    free(arena);
}

void *tu_arena_alloc(tu_arena *arena, size_t size)
{
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    block *last = arena->last;
    if (!last || last->size - last->used < size) {
        size_t usual = last ? TU_MIN(last->size * 2, LARGEST_BLOCK) : FIRST_BLOCK;
        last = tu_alloc(sizeof(block) + TU_MAX(size, usual));
        last->size = TU_MAX(size, usual);
        last->previous = arena->last;
        arena->last = last;
    }
    last->used += size;
    return last->data + last->used - size;
}

char *tu_arena_strndup(tu_arena *arena, const char *text, size_t size)
{
    return memcpy(tu_arena_alloc(arena, size + 1), text, size);
}

char *tu_arena_strdup(tu_arena *arena, const char *text)
{
    return text ? tu_arena_strndup(arena, text, strlen(text)) : NULL;
}

char *tu_arena_format(tu_arena *arena, const char *format, ...)
{
    tu_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    tu_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    char *copy = tu_arena_strndup(arena, tu_buffer_text(&text), text.size);
    tu_buffer_free(&text);
    return copy;
}
