/* ClickHouse takes two rows for one if their sorting keys are equal, and only within a partition
 * and a shard. So the sorting key must hold the source's whole key, or rows merge; and a delete
 * must have every value that decides a row's partition and shard, or the old row stays visible. */
#include "sink/clickhouse/sink.h"

#include <ctype.h>

words order_parts(tu_arena *arena, const char *sorting_key)
{
    words parts = sql_split(arena, sorting_key);
    return parts.count == 1 && *sorting_key == '(' ? sql_split(arena, sorting_key + 1) : parts;
}

bool order_names(tu_arena *arena, words parts, const char *column)
{
    for (size_t i = 0; i < parts.count; i++) {
        const char *rest, *name = sql_unquote(arena, parts.items[i], &rest);
        if (*parts.items[i] != '\'' && strcmp(name, column) == 0 &&
            (!*rest || strcmp(rest, " DESC") == 0))
            return true;
    }
    return false;
}

const char *order_for(tu_arena *arena, const tu_target *target)
{
    const tu_node *wanted = ((const table_options *)target->config)->order_by;
    const tu_schema *schema = target->schema;
    tu_buffer order = {0};
    for (size_t i = 0; wanted && i < wanted->count; i++) {
        const char *item = wanted->items[i]->text;
        int column = tu_schema_find(schema, item);
        words parts = sql_split(arena, item + (*item == '(' && item[strlen(item) - 1] == ')'));
        if (column >= 0)
            tu_buffer_printf(&order, "%s%s", order.size ? ", " : "",
                             sql_name(arena, name_of_column(arena, schema, (size_t)column)));
        for (size_t j = 0; column < 0 && j < parts.count; j++)
            tu_buffer_printf(&order, "%s%s", order.size ? ", " : "", parts.items[j]);
    }
    words given = sql_split(arena, tu_buffer_text(&order));
    for (size_t i = 0; i < schema->key_count; i++) {
        const char *name = name_of_column(arena, schema, schema->key[i]);
        if (!order_names(arena, given, name))
            tu_buffer_printf(&order, "%s%s", order.size ? ", " : "", sql_name(arena, name));
    }
    return keep_text(arena, &order);
}

static tu_status check_placement(layout *l, const tu_schema *schema, const char *clause,
                                 const char *expression, tu_error *err)
{
    words names = sql_names_in(l->arena, expression);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        size_t index = 0;
        while (index < schema->column_count && strcmp(l->columns[index].name, name) != 0)
            index++;
        bool from_source = index < schema->column_count;
        if (from_source ? tu_schema_is_key(schema, index) : !table_column_type(&l->table, name))
            continue;
        if (!from_source || !(schema->flags & TU_SCHEMA_FULL_BEFORE) ||
            (schema->columns[index]->flags & TU_COLUMN_UNLOGGED)) {
            tu_error_fill(err, TU_E_TABLE,
                          "the %s of \"%s\" uses \"%s\", which the source's deletes do not "
                          "include, so deleted and changed rows would stay in ClickHouse",
                          clause, l->table.name, name);
            return tu_error_hint(
                err, "Use only key columns there%s.",
                from_source ? ", or have the source log full old rows (REPLICA IDENTITY FULL)"
                            : "");
        }
        tu_schema_add_key(l->stored, index);
    }
    return TU_OK;
}

tu_status order_check(layout *l, const tu_target *target, tu_error *err)
{
    const tu_schema *schema = target->schema;
    const ch_table *table = &l->table;
    const char *sorting = table->sorting_key;
    words parts = order_parts(l->arena, sorting);
    for (size_t i = 0; i < schema->key_count; i++) {
        const char *name = l->columns[schema->key[i]].name;
        if (!order_names(l->arena, parts, name)) {
            tu_error_fill(err, TU_E_TABLE,
                          "the ORDER BY of \"%s\" lacks the key column \"%s\", so ClickHouse would "
                          "merge different rows",
                          table->name, name);
            return tu_error_hint(
                err, "Order it by the source's whole key, or choose another \"target\".");
        }
    }
    TU_TRY(check_placement(l, schema, "ORDER BY", sorting, err));
    TU_TRY(check_placement(l, schema, "PARTITION BY", table->partition_key, err));
    if (!table->cluster)
        return TU_OK;
    if (*table->sharding_key && (!sql_names_in(l->arena, table->sharding_key).count ||
                                 strstr(table->sharding_key, "rand("))) {
        tu_error_fill(err, TU_E_TABLE,
                      "\"%s\" is sharded by %s, so a row's versions would land on different shards",
                      table->name, table->sharding_key);
        return tu_error_hint(err, "Shard it by a hash of its key.");
    }
    return check_placement(l, schema, "sharding key", table->sharding_key, err);
}

tu_status order_check_options(tu_arena *arena, const ch_table *table, const tu_target *target,
                              tu_error *err)
{
    const table_options *options = target->config;
    const tu_schema *schema = target->schema;
    layout l = {.arena = arena,
                .table = *table,
                .stored = tu_schema_copy(schema, NULL),
                .columns = tu_arena_alloc(arena, schema->column_count * sizeof(ch_column))};
    tu_status st = TU_OK;
    for (size_t i = 0; i < schema->column_count; i++)
        l.columns[i].name = name_of_column(arena, schema, i);
    if (options->order_by)
        st = check_placement(&l, schema, "ORDER BY", order_for(arena, target), err);
    if (st == TU_OK && options->partition_by)
        st = check_placement(&l, schema, "PARTITION BY", options->partition_by, err);
    tu_schema_unref(l.stored);
    return st;
}

tu_status order_check_settings(const tu_node *settings, tu_error *err)
{
    static const char *const forgetful[] = {
        "clean_deleted_rows", "enable_replacing_merge_with_cleanup_for_min_age_to_force_merge"};
    for (size_t i = 0; settings && i < settings->count; i++) {
        const char *name = settings->items[i]->key;
        for (const char *at = name; *at; at++)
            if (!isalnum((uint8_t)*at) && *at != '_')
                return tu_error_set(err, TU_E_TABLE,
                                    "\"%s\" under \"settings\" is not a setting's name", name);
        for (size_t j = 0; j < TU_COUNT(forgetful); j++)
            if (strcmp(name, forgetful[j]) == 0) {
                tu_error_fill(err, TU_E_TABLE,
                              "the setting %s makes ClickHouse forget deletes, after which a "
                              "snapshot or a replay would bring the rows back",
                              name);
                return tu_error_hint(err, "Leave it out.");
            }
    }
    return TU_OK;
}
