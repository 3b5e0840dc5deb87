#include <stdlib.h>
#include <string.h>
#include <trueup/map.h>
#include <xxhash.h>

struct tu_map_slot {
    uint64_t hash; /* never 0 in a used slot */
    size_t offset, size;
    int64_t number;
};

static uint64_t hash_of(const void *key, size_t size)
{
    return XXH3_64bits(key, size) | 1ULL << 63;
}

static struct tu_map_slot *probe(const tu_map *m, uint64_t hash, const void *key, size_t size)
{
    for (size_t i = hash;; i++) {
        struct tu_map_slot *slot = &m->slots[i & (m->capacity - 1)];
        if (!slot->hash || (slot->hash == hash && slot->size == size &&
                            (!size || memcmp(m->keys.data + slot->offset, key, size) == 0)))
            return slot;
    }
}

int64_t *tu_map_find(const tu_map *m, const void *key, size_t size)
{
    if (!m->count)
        return NULL;
    struct tu_map_slot *slot = probe(m, hash_of(key, size), key, size);
    return slot->hash ? &slot->number : NULL;
}

static void grow(tu_map *m)
{
    size_t capacity = m->capacity ? m->capacity * 2 : 16;
    struct tu_map_slot *slots = tu_alloc(capacity * sizeof *slots);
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

int64_t *tu_map_put(tu_map *m, const void *key, size_t size)
{
    if (m->count * 4 >= m->capacity * 3)
        grow(m);
    uint64_t hash = hash_of(key, size);
    struct tu_map_slot *slot = probe(m, hash, key, size);
    if (!slot->hash) {
        *slot = (struct tu_map_slot){hash, m->keys.size, size, -1};
        tu_buffer_add(&m->keys, key, size);
        m->count++;
    }
    return &slot->number;
}

void tu_map_free(tu_map *m)
{
    free(m->slots);
    tu_buffer_free(&m->keys);
    *m = (tu_map){0};
}

int64_t tu_map_get_text(const tu_map *m, const char *key)
{
    const int64_t *number = tu_map_find(m, key, strlen(key));
    return number ? *number : -1;
}

void tu_map_set_text(tu_map *m, const char *key, size_t number)
{
    *tu_map_put(m, key, strlen(key)) = (int64_t)number;
}
