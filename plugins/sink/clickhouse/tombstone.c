/* A tombstone, the row with the delete flag, stays for as long as its table does, so it holds none
 * of the deleted row's values that ClickHouse can do without. */
#include "sink/clickhouse/sink.h"

/* The expressions that ClickHouse evaluates on a tombstone. An empty date would make it expire
 * before the row that it deletes, and an empty value might break a constraint. */
static const char *row_conditions(tu_arena *arena, const ch_table *table)
{
    const char *ttl = sql_find(arena, table->engine_full, " TTL ");
    const char *end = ttl ? sql_find(arena, ttl, " SETTINGS ") : NULL;
    const char *conditions = end   ? tu_arena_strndup(arena, ttl, (size_t)(end - ttl))
                             : ttl ? ttl
                                   : "";
    words elements = table_elements(arena, table);
    for (size_t i = 0; i < elements.count; i++) {
        const char *check = sql_find(arena, elements.items[i], " CHECK ");
        if (check && *elements.items[i] != '`')
            conditions = tu_arena_format(arena, "%s,%s", conditions, check);
    }
    return conditions;
}

/* Marks the table's columns that an expression reads, also through computed ones. */
static void mark_inputs(tu_arena *arena, const ch_table *table, const char *expression, bool *read)
{
    words pending = {tu_arena_alloc(arena, (table->column_names.count + 1) * sizeof(char *)), 1};
    pending.items[0] = expression;
    while (pending.count) {
        words names = sql_names_in(arena, pending.items[--pending.count]);
        for (size_t i = 0; i < names.count; i++) {
            int place = table_find_column(table, names.items[i]);
            if (place < 0 || read[place])
                continue;
            read[place] = true;
            if (*table->default_kinds.items[place])
                pending.items[pending.count++] = table->defaults.items[place];
        }
    }
}

void tombstone_choose_columns(layout *l, const tu_schema *schema)
{
    bool *read = tu_arena_alloc(l->arena, l->table.column_names.count * sizeof *read);
    mark_inputs(l->arena, &l->table, row_conditions(l->arena, &l->table), read);
    for (size_t i = 0; i < l->stored->column_count; i++) {
        const tu_column *column = schema->columns[i];
        l->columns[i].in_tombstones = tu_schema_is_key(l->stored, i) ||
                                      column->id >= TU_COLUMN_ID_ENGINE ||
                                      (column->flags & TU_COLUMN_PROVENANCE) ||
                                      read[table_find_column(&l->table, l->columns[i].name)];
    }
}

static bool has_needless_values(const layout *l, const tu_batch *batch)
{
    const uint8_t *first = memchr(batch->ops, TU_OP_DELETE, batch->rows);
    for (size_t row = first ? (size_t)(first - batch->ops) : batch->rows; row < batch->rows; row++)
        for (size_t i = 0; batch->ops[row] == TU_OP_DELETE && i < l->stored->column_count; i++)
            if (!l->columns[i].in_tombstones && tu_vector_is_valid(batch->vectors[i], row))
                return true;
    return false;
}

static void append_without_deleted(tu_vector *to, const tu_vector *from, const uint8_t *ops)
{
    size_t copied = 0;
    for (size_t row = 0; row < from->length; row++) {
        if (ops[row] != TU_OP_DELETE)
            continue;
        tu_vector_append(to, from, copied, row - copied);
        tu_vector_put_absent(to);
        copied = row + 1;
    }
    tu_vector_append(to, from, copied, from->length - copied);
}

tu_batch *tombstone_strip(const layout *l, const tu_batch *batch)
{
    if (!has_needless_values(l, batch))
        return NULL;
    tu_batch *stripped = tu_batch_new(batch->schema);
    for (size_t row = 0; row < batch->rows; row++)
        tu_batch_add_row(stripped, batch->ops[row], batch->versions[row], &batch->origins[row]);
    for (size_t i = 0; i < l->stored->column_count; i++) {
        if (l->columns[i].in_tombstones)
            tu_vector_append(stripped->vectors[i], batch->vectors[i], 0, batch->rows);
        else
            append_without_deleted(stripped->vectors[i], batch->vectors[i], batch->ops);
    }
    return stripped;
}
