/* Matches a target's schema with a table's columns. */
#include "common/warehouse/warehouse.h"

#include <stdlib.h>
#include <strings.h>

/* Years 1 to 9999. */
enum { FIRST_DAY = -719162, LAST_DAY = 2932896 };
#define DAY INT64_C(86400000000)

void warehouse_open(warehouse *w, const tu_host *host, const dialect *d)
{
    tu_schema *one = tu_schema_new("", "", 0);
    tu_schema_add(one, "", NULL, 1, tu_type_of(TU_FLOAT64));
    *w = (warehouse){host, d, tu_arena_new(), .doubles = tu_batch_new(one)};
    tu_schema_unref(one);
}

static void layout_free(void *l)
{
    tu_schema_unref(((layout *)l)->stored);
    tu_arena_free(((layout *)l)->arena);
}

void warehouse_close(warehouse *w)
{
    layout_cache_free(&w->layouts);
    tu_buffer_free(&w->scratch);
    tu_batch_free(w->doubles);
    tu_arena_free(w->arena);
}

bool type_is(const char *type, const char *name, long numbers[2])
{
    size_t size = strcspn(type, "(");
    char *at = (char *)type + size;
    for (int i = 0; numbers && i < 2; i++)
        numbers[i] = *at == "(,"[i] ? strtol(at + 1, &at, 10) : -1;
    return strlen(name) == size && strncasecmp(type, name, size) == 0;
}

static bool is_timestamp(tu_type type)
{
    return type.id == TU_TIMESTAMP || type.id == TU_TIMESTAMPTZ;
}

/* A column of text takes any value as its text, so only an array changes its type there. */
static tu_status narrow(const warehouse *w, const table *t, const field *f, bool is_key,
                        tu_column *c, tu_error *err)
{
    tu_type held = w->dialect->holds(f->type);
    if (!held.id || (c->type.array && held.id != TU_TEXT)) {
        tu_error_fill(err, TU_E_TABLE,
                      "column \"%s\" of %s is %s, which trueup cannot load with values of type %s",
                      f->name, t->sql, f->type, tu_type_print(c->type).text);
        return tu_error_hint(
            err, "Give it a type that holds text, or list it under \"exclude_columns\".");
    }
    held.id = is_timestamp(held) && is_timestamp(c->type) ? c->type.id : held.id;
    if (held.id == TU_TEXT ? c->type.array : !tu_type_widens(c->type, held))
        c->type = held;
    long length[2] = {-1, -1};
    if (type_is(f->type, "VARCHAR", length) || type_is(f->type, "CHAR", length))
        c->flags |= length[0] > 0 && c->type.id == TU_TEXT ? TU_COLUMN_MAX_BYTES : 0U;
    else if (type_is(f->type, "STRING", length))
        c->flags |= length[0] > 0 && c->type.id == TU_TEXT ? TU_COLUMN_MAX_CHARS : 0U;
    c->max = length[0];
    /* A number that is stored as text can have any digits, or be NaN. */
    if (held.id == TU_TEXT && c->type.id == TU_DECIMAL && length[0] < 0 && !is_key)
        c->flags |= TU_COLUMN_VERBATIM;
    c->flags &= f->required || is_key ? ~(uint32_t)TU_COLUMN_NULLABLE : ~0U;
    c->flags |= c->type.id == TU_TEXT || c->type.id == TU_JSON ? TU_COLUMN_UTF8 : 0U;
    if (held.id == TU_DATE || is_timestamp(held)) {
        c->flags |= TU_COLUMN_BOUNDED | TU_COLUMN_FINITE;
        c->min = held.id == TU_DATE ? FIRST_DAY : FIRST_DAY * DAY;
        c->max = held.id == TU_DATE ? LAST_DAY : (LAST_DAY + 1) * DAY - 1;
    }
    return TU_OK;
}

static tu_status match(const warehouse *w, layout *l, size_t index, tu_error *err)
{
    tu_column *c = l->stored->columns[index];
    bool is_key = !w->appends && tu_schema_is_key(l->stored, index);
    const char *type = w->dialect->type_for(l->arena, c, is_key);
    if (!l->table.exists)
        return narrow(w, &l->table, &(field){c->name, type}, is_key, c, err);
    const field *f = l->fields[index] = field_for(w, l->arena, &l->table, c);
    for (size_t i = 0; i < index; i++)
        f = l->fields[i] == f ? NULL : f;
    if (f)
        return narrow(w, &l->table, f, is_key, c, err);
    return error_column_missing(err, l->table.sql,
                                name_for_column(w, l->arena, &l->table, l->stored, c), type);
}

/* The caller frees `*out` whatever the result. */
static tu_status layout_read(warehouse *w, const tu_target *target, layout **out, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    const tu_schema *schema = target->schema;
    layout *l = *out = tu_arena_alloc(arena, sizeof *l);
    const char **key = tu_arena_alloc(arena, (schema->key_count + 1) * sizeof *key);
    *l = (layout){
        arena, table_for(w, arena, target->name, target->shadow), tu_schema_copy(schema, NULL),
        tu_arena_alloc(arena, schema->column_count * sizeof(field *)), random_name(arena)};
    TU_TRY(w->dialect->describe(w, arena, &l->table, err));
    if (l->table.missing_part)
        return tu_error_set(err, TU_E_RECOPY, "%s is gone from the sink", l->table.missing_part);
    for (size_t i = 0; i < schema->column_count; i++)
        TU_TRY(match(w, l, i, err));
    for (size_t k = 0; k < schema->key_count && l->table.exists; k++)
        key[k] = l->fields[schema->key[k]]->name;
    return w->dialect->validate_table(w, target, &l->table, key, err);
}

tu_status layout_of(warehouse *w, const tu_target *target, const layout **found, tu_error *err)
{
    if ((*found = layout_cache_find(&w->layouts, target)))
        return TU_OK;
    layout *l;
    tu_status st = layout_read(w, target, &l, err);
    if (st == TU_E_RECOPY ||
        (st == TU_OK && (!l->table.exists || !layout_matches(l->stored, target->stored, 0))))
        st = error_table_altered(err, l->table.sql);
    if (st != TU_OK) {
        layout_free(l);
        return st;
    }
    tu_schema_unref(l->stored);
    l->stored = tu_schema_ref(target->stored);
    layout_cache_put(&w->layouts, target, l, layout_free);
    *found = l;
    return TU_OK;
}

tu_status warehouse_bind(void *handle, const tu_target *target, tu_schema **stored, tu_error *err)
{
    layout *l;
    tu_status st = layout_read(handle, target, &l, err);
    if (st == TU_OK)
        *stored = tu_schema_ref(l->stored);
    layout_free(l);
    return st;
}

static tu_status inspect(warehouse *w, tu_arena *arena, const tu_target *target, bool rows,
                         tu_target_facts *facts, tu_error *err)
{
    table t = table_for(w, arena, target->name, target->shadow);
    const char *highest;
    TU_TRY(w->dialect->describe(w, arena, &t, err));
    facts->exists = t.exists;
    if (!rows || !t.exists)
        return TU_OK;
    TU_TRY(select_one(
        w, arena, &highest, err,
        "SELECT CAST(CASE WHEN COUNT(*) > 0 THEN COALESCE(MAX(%s), 0) END AS STRING) FROM %s o",
        field_named(&t, VERSION_COLUMN) ? "`" VERSION_COLUMN "`" : "0",
        t.current ? t.current : t.sql));
    facts->has_rows = highest;
    facts->max_version = highest && *highest != '-' ? strtoull(highest, NULL, 10) : 0;
    return TU_OK;
}

tu_status warehouse_inspect(void *handle, const tu_target *target, bool rows,
                            tu_target_facts *facts, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    tu_status st = inspect(handle, arena, target, rows, facts, err);
    tu_arena_free(arena);
    return st;
}
