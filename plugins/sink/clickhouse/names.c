/* The names that things have in ClickHouse. Tables in use depend on them, so they must not change.
 */
#include "sink/clickhouse/sink.h"

#include <ctype.h>
#include <inttypes.h>
#include <xxhash.h>

/* A table's name becomes a file's, with three bytes for each that is no letter or digit, and must
 * leave room for the database's name and our suffixes. */
enum { LONGEST_FILE_NAME = 150, KEPT_BYTES = 40 };

static uint64_t hash_of(const char *text)
{
    return XXH3_64bits(text, strlen(text));
}

const char *name_of_table(tu_arena *arena, const tu_target *target, bool shadow)
{
    const char *name = target->name;
    size_t file_size = 0, kept = KEPT_BYTES;
    if (shadow)
        return tu_arena_format(arena, "_trueup_shadow_%016" PRIx64, hash_of(name));
    for (const char *at = name; *at; at++)
        file_size += isalnum((uint8_t)*at) || *at == '_' ? 1 : 3;
    if (file_size <= LONGEST_FILE_NAME)
        return name;
    while (kept && ((uint8_t)name[kept] & 0xC0) == 0x80)
        kept--;
    return tu_arena_format(arena, "%.*s_%016" PRIx64, (int)kept, name, hash_of(name));
}

const char *name_of_local(tu_arena *arena, const char *table)
{
    return tu_arena_format(arena, "%s__local", table);
}

const char *name_of_state(const sink *s, tu_arena *arena)
{
    return tu_arena_format(arena, "_trueup_state_%s", s->host->pipeline);
}

const char *name_of_frozen(const sink *s, tu_arena *arena)
{
    return tu_arena_format(arena, "_trueup_frozen_%016" PRIx64 "_", hash_of(s->host->pipeline));
}

const char *name_of_migration(tu_arena *arena, const char *table)
{
    return tu_arena_format(arena, MIGRATION_PREFIX "%016" PRIx64 "_", hash_of(table));
}

const char *name_in_use(const sink *s, tu_arena *arena, const tu_target *target)
{
    if (!target->frozen)
        return name_of_table(arena, target, target->shadow);
    return tu_arena_format(arena, "%s%016" PRIx64, name_of_frozen(s, arena), hash_of(target->name));
}

const char *name_beside(tu_arena *arena, const tu_schema *schema, const char *wanted)
{
    while (tu_schema_find(schema, wanted) >= 0)
        wanted = tu_arena_format(arena, "_%s", wanted);
    return wanted;
}

const char *name_of_column(tu_arena *arena, const tu_schema *schema, size_t column)
{
    static const char *const reserved[] = {"_row_exists", "_block_number", "_block_offset"};
    const char *name = schema->columns[column]->name;
    for (size_t i = 0; i < TU_COUNT(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return name_beside(arena, schema, name);
    /* Arrays named a.x and a.y would be one Nested column, and have to be of one length. Nor
     * can a column with such a name be added in place, as a field must be. */
    bool is_field = schema->columns[column]->flags & TU_COLUMN_FIELD;
    if ((!schema->columns[column]->type.array && !is_field) || !strchr(name, '.'))
        return name;
    char *plain = tu_arena_strdup(arena, name);
    for (char *dot = strchr(plain, '.'); dot; dot = strchr(dot, '.'))
        *dot = '_';
    return name_beside(arena, schema, plain);
}

const char *name_of_exact(tu_arena *arena, const tu_schema *schema, size_t column)
{
    return name_beside(arena, schema,
                       tu_arena_format(arena, "%s__exact", schema->columns[column]->name));
}

const char *name_of_null_flag(tu_arena *arena, const tu_schema *schema, size_t column)
{
    const tu_column *c = schema->columns[column];
    if (!c->type.array || !(c->flags & TU_COLUMN_NULLABLE))
        return NULL;
    return name_beside(arena, schema,
                       tu_arena_format(arena, "%s__null", name_of_column(arena, schema, column)));
}

const char *name_of_statement(const sink *s, tu_arena *arena, const tu_target *target)
{
    return tu_arena_format(arena, "trueup-%s-%016" PRIx64, s->host->pipeline,
                           hash_of(sink_table(s, arena, target->name)));
}
