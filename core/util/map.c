#include "util/map.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

struct map_slot {
    uint64_t hash; /* never 0 in a used slot */
    size_t offset, size;
    int64_t number;
};

static uint64_t hash_of(const void *key, size_t size)
{
    return XXH3_64bits(key, size) | 1ULL << 63;
}

static struct map_slot *probe(const map *m, uint64_t hash, const void *key, size_t size)
{
    for (size_t i = hash;; i++) {
        struct map_slot *slot = &m->slots[i & (m->capacity - 1)];
        if (!slot->hash || (slot->hash == hash && slot->size == size &&
                            (!size || memcmp(m->keys.data + slot->offset, key, size) == 0)))
            return slot;
    }
}

int64_t *map_find(const map *m, const void *key, size_t size)
{
    if (!m->count)
        return NULL;
    struct map_slot *slot = probe(m, hash_of(key, size), key, size);
    return slot->hash ? &slot->number : NULL;
}

static void grow(map *m)
{
    size_t capacity = m->capacity ? m->capacity * 2 : 16;
    struct map_slot *slots = tu_alloc(capacity * sizeof *slots);
    for (size_t i = 0; i < m->capacity; i++) {
        if (!m->slots[i].hash)
            continue;
        size_t at = m->slots[i].hash;
        while (slots[at & (capacity - 1)].hash)
            at++;
        slots[at & (capacity - 1)] = m->slots[i];
    }
    free(m->slots);
    m->slots = slots;
    m->capacity = capacity;
}

int64_t *map_put(map *m, const void *key, size_t size)
{
    if (m->count * 4 >= m->capacity * 3)
        grow(m);
    uint64_t hash = hash_of(key, size);
    struct map_slot *slot = probe(m, hash, key, size);
    if (!slot->hash) {
        *slot = (struct map_slot){hash, m->keys.size, size, -1};
        tu_buffer_add(&m->keys, key, size);
        m->count++;
    }
    return &slot->number;
}

void map_free(map *m)
{
    free(m->slots);
    tu_buffer_free(&m->keys);
    *m = (map){0};
}

int64_t map_get_text(const map *m, const char *key)
{
    const int64_t *number = map_find(m, key, strlen(key));
    return number ? *number : -1;
}

void map_set_text(map *m, const char *key, size_t number)
{
    *map_put(m, key, strlen(key)) = (int64_t)number;
}
