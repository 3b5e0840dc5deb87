
#include "model/schema_diff.h"

#include <stdlib.h>

typedef struct differences {
    uint32_t kinds;
    tu_buffer *words;
} differences;

TU_PRINTF(3, 4) static void note(differences *d, uint32_t kind, const char *format, ...)
{
    va_list arguments;
    d->kinds |= kind;
    if (!d->words)
        return;
    tu_buffer_add_text(d->words, d->words->size ? "; " : "");
    va_start(arguments, format);
    tu_buffer_vprintf(d->words, format, arguments);
    va_end(arguments);
}

static void compare_column(differences *d, const tu_column *a, const tu_column *b)
{
    if (strcmp(a->name, b->name) != 0)
        note(d, 1U << DDL_RENAME_COLUMN, "column \"%s\" was renamed to \"%s\"", a->name, b->name);
    if (a->native && b->native && strcmp(a->native, b->native) != 0)
        note(d, 1U << DDL_RETYPE_COLUMN, "column \"%s\" changed from %s to %s", b->name, a->native,
             b->native);
    else if (!tu_type_equal(a->type, b->type) || !a->native != !b->native)
        note(d, 1U << DDL_RETYPE_COLUMN, "column \"%s\" changed from %s to %s", b->name,
             tu_type_print(a->type).text, tu_type_print(b->type).text);
    if ((a->flags ^ b->flags) & TU_COLUMN_NULLABLE)
        note(d, DIFF_NULLABLE, "column \"%s\" %s NULL", b->name,
             b->flags & TU_COLUMN_NULLABLE ? "now allows" : "no longer allows");
    /* Who chose a type matters only when a column is made for it. */
    if ((a->flags ^ b->flags) & ~(uint32_t)(TU_COLUMN_NULLABLE | TU_COLUMN_CHOSEN))
        d->kinds |= DIFF_FLAGS;
    /* The sink's column may be generated too, and must take the source's values from here on. */
    if (a->flags & ~b->flags & TU_COLUMN_UNLOGGED)
        note(d, DIFF_NULLABLE, "column \"%s\" is now replicated from the source's log", b->name);
    if (!tu_text_equal(a->resolved, b->resolved) ||
        !tu_text_equal(a->default_text, b->default_text))
        d->kinds |= DIFF_FLAGS;
}

bool same_key(const tu_schema *a, const tu_schema *b)
{
    bool same = a->key_count == b->key_count;
    for (size_t i = 0; i < a->key_count && same; i++)
        same = a->columns[a->key[i]]->id == b->columns[b->key[i]]->id;
    return same;
}

uint32_t schema_diff(const tu_schema *before, const tu_schema *after, tu_buffer *words)
{
    differences d = {before->flags != after->flags ? DIFF_FLAGS : 0U, words};
    int last = -1;
    for (size_t i = 0; i < before->column_count; i++) {
        int now = tu_schema_find_id(after, before->columns[i]->id);
        if (now < 0) {
            note(&d, 1U << DDL_DROP_COLUMN, "column \"%s\" was dropped", before->columns[i]->name);
            continue;
        }
        compare_column(&d, before->columns[i], after->columns[now]);
        d.kinds |= now < last ? DIFF_ORDER : 0U;
        last = now;
    }
    for (size_t i = 0; i < after->column_count; i++)
        if (tu_schema_find_id(before, after->columns[i]->id) < 0)
            note(&d, 1U << DDL_ADD_COLUMN, "column \"%s\" was added", after->columns[i]->name);
    if (!same_key(before, after))
        note(&d, 1U << DDL_CHANGE_KEY, "the key changed");
    return d.kinds;
}

static void copy_key(tu_schema *to, const tu_schema *from)
{
    for (size_t i = 0; i < from->key_count; i++) {
        int index = tu_schema_find_id(to, from->columns[from->key[i]]->id);
        if (index >= 0)
            tu_schema_add_key(to, (size_t)index);
    }
}

tu_schema *schema_named(const tu_schema *schema, const tu_schema *like)
{
    uint32_t flags = (schema->flags & ~(uint32_t)TU_SCHEMA_HOME) | (like->flags & TU_SCHEMA_HOME);
    tu_schema *named = tu_schema_new(like->space, like->name, flags);
    for (size_t i = 0; i < schema->column_count; i++)
        tu_schema_add_copy(named, schema->columns[i]);
    copy_key(named, schema);
    return named;
}

/* Whether another column of `from` is to get this one's name. */
static bool is_in_the_way(const tu_column *column, const tu_schema *from, const tu_schema *wanted)
{
    int successor = tu_schema_find(wanted, column->name);
    return successor >= 0 && wanted->columns[successor]->id != column->id &&
           tu_schema_find_id(from, wanted->columns[successor]->id) >= 0;
}

tu_schema *schema_step(const tu_schema *from, const tu_schema *wanted)
{
    uint32_t kinds = schema_diff(from, wanted, NULL);
    bool drops = kinds & 1U << DDL_DROP_COLUMN, crowded = false;
    if (!drops && !(kinds & 1U << DDL_RENAME_COLUMN))
        return tu_schema_ref(wanted);
    for (size_t i = 0; i < from->column_count; i++)
        crowded |= is_in_the_way(from->columns[i], from, wanted);

    tu_schema *next = tu_schema_new(from->space, from->name, from->flags);
    for (size_t i = 0; i < from->column_count; i++) {
        tu_column column = *from->columns[i];
        int goal = tu_schema_find_id(wanted, column.id);
        char *aside = tu_format("_trueup_column_%u", column.id);
        if (!drops && !crowded)
            column.name = wanted->columns[goal]->name;
        else if (!drops && is_in_the_way(&column, from, wanted))
            column.name = aside;
        if (goal >= 0)
            tu_schema_add_copy(next, &column);
        free(aside);
    }
    copy_key(next, from);
    return next;
}

void schema_replace(tu_schema **place, const tu_schema *schema)
{
    const tu_schema *old = *place;
    *place = tu_schema_ref(schema);
    tu_schema_unref(old);
}
