/* A hash map from byte strings to numbers. A zeroed struct is an empty map. */
#ifndef TRUEUP_MAP_H
#define TRUEUP_MAP_H

#include <trueup/buffer.h>

typedef struct tu_map {
    struct tu_map_slot *slots;
    size_t count, capacity;
    tu_buffer keys;
    uint64_t reserved[2];
} tu_map;

/* tu_map_find and tu_map_put return a pointer to the key's number, valid until the next tu_map_put.
 * tu_map_find returns NULL for a missing key. */
TU_EXPORT int64_t *tu_map_find(const tu_map *m, const void *key, size_t size);
/* A new key starts at -1. */
TU_EXPORT int64_t *tu_map_put(tu_map *m, const void *key, size_t size) TU_NONNULL;
TU_EXPORT void tu_map_free(tu_map *m);

/* For keys that are C strings: the number, or -1. */
TU_EXPORT int64_t tu_map_get_text(const tu_map *m, const char *key);
TU_EXPORT void tu_map_set_text(tu_map *m, const char *key, size_t number);

#endif
