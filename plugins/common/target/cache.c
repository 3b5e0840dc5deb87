#include "common/target/cache.h"

#include <stdlib.h>

typedef struct cached_layout {
    const tu_schema *bound; /* NULL once expired */
    void *layout;
    void (*release)(void *layout);
} cached_layout;

static size_t role_of(const tu_target *target)
{
    return target->frozen ? 2 : target->shadow;
}

static void entry_free(cached_layout *entry)
{
    tu_schema_unref(entry->bound);
    entry->release(entry->layout);
}

void *layout_cache_find(const layout_cache *cache, const tu_target *target)
{
    int64_t index = tu_map_get_text(&cache->by_name[role_of(target)], target->name);
    return index >= 0 && cache->entries[index].bound == target->stored
               ? cache->entries[index].layout
               : NULL;
}

void layout_cache_put(layout_cache *cache, const tu_target *target, void *layout,
                      void (*release)(void *layout))
{
    cached_layout entry = {tu_schema_ref(target->stored), layout, release};
    tu_map *by_name = &cache->by_name[role_of(target)];
    int64_t index = tu_map_get_text(by_name, target->name);
    if (index >= 0) {
        entry_free(&cache->entries[index]);
        cache->entries[index] = entry;
    } else {
        tu_map_set_text(by_name, target->name, cache->count);
        TU_PUSH(cache->entries, cache->count, entry);
    }
}

void layout_cache_expire(layout_cache *cache)
{
    for (size_t i = 0; i < cache->count; i++) {
        tu_schema_unref(cache->entries[i].bound);
        cache->entries[i].bound = NULL;
    }
}

void layout_cache_free(layout_cache *cache)
{
    for (size_t i = 0; i < cache->count; i++)
        entry_free(&cache->entries[i]);
    free(cache->entries);
    for (size_t i = 0; i < TU_COUNT(cache->by_name); i++)
        tu_map_free(&cache->by_name[i]);
}

bool layout_matches(const tu_schema *actual, const tu_schema *bound, uint32_t extra_flags)
{
    bool same = !tu_schema_differs(actual, bound, NULL);
    for (size_t i = 0; i < actual->column_count && same; i++)
        same = actual->columns[i]->flags ==
               (bound->columns[i]->flags | (actual->columns[i]->flags & extra_flags));
    return same;
}
