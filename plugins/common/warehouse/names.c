/* Names as a warehouse can hold them. Targets are found by them, so these rules must not change. */
#include "common/warehouse/warehouse.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/random.h>
#include <xxhash.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define WORD LETTERS "0123456789_"

enum { TABLE_HASH = 16, COLUMN_HASH = 8 }; /* hex digits */

const char *random_name(tu_arena *arena)
{
    uint64_t bits[2];
    if (getentropy(bits, sizeof bits) != 0)
        abort();
    return tu_arena_format(arena, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
}

/* Each other character becomes an underscore. */
static char *as_word(tu_arena *arena, const char *prefix, const char *name)
{
    char *word = tu_arena_format(arena, "%s%s", prefix, name), *to = word;
    for (const char *at = word; *at; at++)
        if ((*at & 0xC0) != 0x80)
            *to++ = *(strchr(WORD, *at) ? at : "_");
    *to = '\0';
    return word;
}

static const char *with_hash(tu_arena *arena, const char *word, const char *name, size_t longest,
                             int digits)
{
    return tu_arena_format(arena, "%.*s_%0*" PRIx64, (int)longest - digits - 1, word, digits,
                           XXH3_64bits(name, strlen(name)) >> (64 - 4 * digits));
}

static bool begins_with(const char *name, const char *start)
{
    return strncasecmp(name, start, strlen(start)) == 0;
}

table table_named(const warehouse *w, tu_arena *arena, const char *name)
{
    return (table){name, tu_arena_format(arena, "%s.%s", w->space, sql_name(w, arena, name))};
}

/* A name that looks like one with a hash gets one too, so no two become one. */
static table table_fit(const warehouse *w, tu_arena *arena, const char *prefix, const char *name,
                       const char *tail)
{
    const char *word = as_word(arena, prefix, name), *end = strrchr(name, '_');
    size_t room = w->dialect->longest_table - strlen(tail);
    bool stays = *name && !name[strspn(name, WORD)] && strlen(word) <= room &&
                 strcmp(prefix, "t_") != 0 &&
                 !(end && strlen(end + 1) == TABLE_HASH &&
                   strspn(end + 1, "0123456789abcdef") == TABLE_HASH);
    return table_named(
        w, arena,
        tu_arena_format(arena, "%s%s",
                        stays ? word : with_hash(arena, word, name, room, TABLE_HASH), tail));
}

table table_for(const warehouse *w, tu_arena *arena, const char *target, bool shadow)
{
    const dialect *d = w->dialect;
    bool begins_well = !begins_with(as_word(arena, "", target), d->own) &&
                       (!d->tables_begin_with_letters || strspn(target, LETTERS));
    return table_fit(w, arena,
                     shadow        ? tu_arena_format(arena, "%sshadow_", d->own)
                     : begins_well ? ""
                                   : "t_",
                     target, "");
}

table table_of_pipeline(const warehouse *w, tu_arena *arena, const char *what, const char *tail)
{
    return table_fit(w, arena, tu_arena_format(arena, "%s%s_", w->dialect->own, what),
                     w->host->pipeline, tail);
}

const field *field_named(const table *t, const char *name)
{
    for (size_t i = 0; i < t->count; i++)
        if (strcasecmp(t->fields[i].name, name) == 0)
            return &t->fields[i];
    return NULL;
}

bool field_is_own(const field *f)
{
    return strcasecmp(f->name, VERSION_COLUMN) == 0 || strcasecmp(f->name, DELETED_COLUMN) == 0 ||
           strcasecmp(f->name, OP_COLUMN) == 0;
}

/* A column has its plain name, unless another had that first. */
static const char *column_name(const warehouse *w, tu_arena *arena, const char *name, bool plain)
{
    const char *word = as_word(arena, strspn(name, "0123456789") ? "_" : "", name);
    for (const char *const *start = w->dialect->banned; *start; start++)
        word = begins_with(word, *start) ? as_word(arena, "x", word) : word;
    for (const char *at = name; *at; at++)
        plain = plain && !(*at & 0x80);
    if (plain && *word && strlen(word) <= w->dialect->longest_column &&
        !field_is_own(&(field){word}))
        return word;
    return with_hash(arena, word, name, w->dialect->longest_column, COLUMN_HASH);
}

const field *field_for(const warehouse *w, tu_arena *arena, const table *t, const tu_column *column)
{
    const field *second = field_named(t, column_name(w, arena, column->name, false));
    return second ? second : field_named(t, column_name(w, arena, column->name, true));
}

const char *name_for_column(const warehouse *w, tu_arena *arena, const table *t,
                            const tu_schema *schema, const tu_column *column)
{
    const char *plain = column_name(w, arena, column->name, true),
               *second = column_name(w, arena, column->name, false);
    const field *taken = field_named(t, plain);
    bool is_free = !field_named(t, second);
    for (size_t i = 0; taken && i < schema->column_count && is_free; i++)
        is_free = schema->columns[i]->id == column->id ||
                  field_for(w, arena, t, schema->columns[i]) != taken;
    return is_free ? plain : second;
}
