/* Names as PostgreSQL can hold them. Targets are found by them, so these rules must not change. */
#include "sink/postgres/sink.h"

#include <inttypes.h>
#include <xxhash.h>

enum { LONGEST = 63, HASH_BYTES = 17 };

/* The server would silently truncate a long name, and two could become one. */
const char *name_fit(tu_arena *arena, const char *name)
{
    size_t size = strlen(name), kept = TU_MIN(size, LONGEST - HASH_BYTES);
    if (size && size <= LONGEST)
        return tu_arena_strdup(arena, name);
    while (kept && (name[kept] & 0xC0) == 0x80)
        kept--;
    return tu_arena_format(arena, "%.*s_%016" PRIx64, (int)kept, name, XXH3_64bits(name, size));
}

const char *name_of_column(tu_arena *arena, const tu_column *given)
{
    static const char *const reserved[] = {"ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"};
    const char *bare = given->name + strspn(given->name, "_");
    for (size_t i = 0; i < TU_COUNT(reserved) && !(given->flags & TU_COLUMN_NATIVE); i++)
        if (strcmp(bare, reserved[i]) == 0 &&
            (bare == given->name || (given->flags & TU_COLUMN_FIELD)))
            return name_fit(arena, tu_arena_format(arena, "_%s", given->name));
    return name_fit(arena, given->name);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

tu_status name_relation(tu_arena *arena, const char *target, bool shadow, relation *r,
                        tu_error *err)
{
    tu_schema *parts = tu_schema_for_name(target);
    bool is_reserved = starts_with(parts->space, "pg_") || starts_with(parts->name, "_trueup_") ||
                       strcmp(parts->space, "information_schema") == 0;
    *r = (relation){
        .space = name_fit(arena, parts->space),
        .name = name_fit(
            arena, tu_arena_format(arena, "%s%s", shadow ? "_trueup_shadow_" : "", parts->name))};
    r->sql = tu_arena_format(arena, "%s.%s", pg_name(arena, r->space), pg_name(arena, r->name));
    tu_schema_unref(parts);
    if (!is_reserved)
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE, "the name \"%s\" is reserved by PostgreSQL or by trueup",
                  target);
    return tu_error_hint(err, "Give the table another \"target\".");
}
