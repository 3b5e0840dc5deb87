/* Takes the place of core/lib/arena.c. Each piece is allocated by itself, because AddressSanitizer
 * does not see an overrun inside one of that arena's blocks. */
#include "fuzz/fuzz.h"

struct tu_arena {
    void **pieces;
    size_t count;
};

tu_arena *tu_arena_new(void)
{
    return tu_alloc(sizeof(tu_arena));
}

void tu_arena_free(tu_arena *arena)
{
    if (!arena)
        return;
    for (size_t i = 0; i < arena->count; i++)
        free(arena->pieces[i]);
    free(arena->pieces);
    free(arena);
}

static void *keep(tu_arena *arena, void *piece)
{
    TU_PUSH(arena->pieces, arena->count, piece);
    return piece;
}

void *tu_arena_alloc(tu_arena *arena, size_t size)
{
    return keep(arena, tu_alloc(size));
}

char *tu_arena_strndup(tu_arena *arena, const char *text, size_t size)
{
    return memcpy(tu_arena_alloc(arena, size + 1), text, size);
}

char *tu_arena_strdup(tu_arena *arena, const char *text)
{
    return text ? keep(arena, tu_strdup(text)) : NULL;
}

char *tu_arena_format(tu_arena *arena, const char *format, ...)
{
    tu_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    tu_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return keep(arena, tu_buffer_take(&text));
}
