/* An arena frees all of its allocations at once. One thread at a time may use it. */
#ifndef TRUEUP_ARENA_H
#define TRUEUP_ARENA_H

#include <trueup/base.h>

typedef struct tu_arena tu_arena;

TU_EXPORT tu_arena *tu_arena_new(void) TU_NONNULL;
TU_EXPORT void tu_arena_free(tu_arena *arena);
TU_EXPORT void *tu_arena_alloc(tu_arena *arena, size_t size) TU_NONNULL; /* zeroed */
TU_EXPORT char *tu_arena_strdup(tu_arena *arena, const char *text);      /* NULL gives NULL */
TU_EXPORT char *tu_arena_strndup(tu_arena *arena, const char *text, size_t size) TU_NONNULL;
TU_EXPORT char *tu_arena_format(tu_arena *arena, const char *format, ...)
    TU_PRINTF(2, 3) TU_NONNULL;

#endif
