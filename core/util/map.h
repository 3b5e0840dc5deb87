/* A hash map from runs of bytes to numbers. A zeroed struct is an empty map. */
#ifndef UTIL_MAP_H
#define UTIL_MAP_H

#include <trueup/buffer.h>

typedef struct map {
    struct map_slot *slots;
    size_t count, capacity;
    tu_buffer keys;
} map;

/* Both give the place of the key's number, valid until the next map_put. */
int64_t *map_find(const map *m, const void *key, size_t size);
/* A new key starts at -1. */
int64_t *map_put(map *m, const void *key, size_t size) TU_NONNULL;
void map_free(map *m);

/* For keys that are C strings: the number, or -1. */
int64_t map_get_text(const map *m, const char *key);
void map_set_text(map *m, const char *key, size_t number);

#endif
