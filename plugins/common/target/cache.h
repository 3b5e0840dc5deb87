/* One handle's layouts: how the schema of each target maps to the columns of its table.
 *
 * A layout is found only under the `stored` schema that it was read for. The engine binds a target
 * again after each change of its table, so no handle keeps using a layout that another handle's
 * DDL has outdated. The cache holds a reference to `stored`, so that address cannot be reused. */
#ifndef COMMON_TARGET_CACHE_H
#define COMMON_TARGET_CACHE_H

#include <trueup/map.h>
#include <trueup/sink.h>

/* A zeroed struct is an empty cache. */
typedef struct layout_cache {
    struct cached_layout *entries;
    size_t count;
    tu_map by_name[3]; /* for tables, shadow tables and frozen tables */
} layout_cache;

void *layout_cache_find(const layout_cache *cache, const tu_target *target);
/* Takes `layout` over, and releases the previous layout of the same table. */
void layout_cache_put(layout_cache *cache, const tu_target *target, void *layout,
                      void (*release)(void *layout));
/* No present layout is found again, but each stays valid until it is replaced. */
void layout_cache_expire(layout_cache *cache);
void layout_cache_free(layout_cache *cache);
/* Whether a table still stores what `bind` answered. Its columns may have gained `extra_flags`. */
bool layout_matches(const tu_schema *actual, const tu_schema *bound, uint32_t extra_flags);

#endif
