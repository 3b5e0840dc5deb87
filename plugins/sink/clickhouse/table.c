/* Tables as ClickHouse's catalog has them, or would once they are created. */
#include "sink/clickhouse/cluster.h"

#include <stdlib.h>

void table_take_columns(tu_arena *arena, const result *r, size_t width, ch_table *table)
{
    words *const lists[] = {&table->column_names, &table->column_types, &table->default_kinds,
                            &table->defaults};
    for (size_t list = 0; list < TU_COUNT(lists); list++) {
        *lists[list] = (words){tu_arena_alloc(arena, r->rows * sizeof(char *)), r->rows};
        for (size_t i = 0; i < r->rows; i++)
            lists[list]->items[i] = r->cells[width * i + list];
    }
}

static tu_status read_one(sink *s, tu_arena *arena, const char *name, ch_table *table,
                          tu_error *err)
{
    const char *database = sql_literal(arena, s->database), *literal = sql_literal(arena, name);
    result r;
    table->engine = NULL;
    table->storage = name;
    if (sink_has_no_folder(s))
        return TU_OK;
    TU_TRY(sink_select(s, arena, 7, &r, err,
                       "SELECT engine, engine_full, sorting_key, partition_key, "
                       "arrayStringConcat(dependencies_table, ', '),"
                       " extract(create_table_query, ', CONSTRAINT trueup_floor CHECK [^>]* >= "
                       "([0-9]+)'), create_table_query "
                       "FROM system.tables WHERE database = %s AND name = %s",
                       database, literal));
    if (!r.rows)
        return TU_OK;
    table->engine = r.cells[0];
    table->engine_full = r.cells[1];
    table->sorting_key = r.cells[2];
    table->partition_key = r.cells[3];
    table->views = r.cells[4];
    table->floor = strtoull(r.cells[5], NULL, 10);
    table->definition = r.cells[6];

    TU_TRY(sink_select(s, arena, 4, &r, err,
                       "SELECT name, type, default_kind, default_expression FROM system.columns "
                       "WHERE database = %s AND table = %s ORDER BY position",
                       database, literal));
    table_take_columns(arena, &r, 4, table);
    return TU_OK;
}

tu_status table_read(sink *s, tu_arena *arena, const char *name, ch_table *table, tu_error *err)
{
    *table = (ch_table){.name = name};
    TU_TRY(distributed_await_columns(s, name, false, err));
    TU_TRY(read_one(s, arena, name, table, err));
    if (!tu_text_equal(table->engine, "Distributed"))
        return TU_OK;
    words arguments = sql_arguments(arena, table->engine_full, "Distributed");
    if (arguments.count < 3 ||
        strcmp(sql_unquote(arena, arguments.items[1], NULL), s->database) != 0) {
        tu_error_fill(err, TU_E_TABLE,
                      "the Distributed table \"%s\" has its rows in another database", name);
        return tu_error_hint(err, "Keep it and the table behind it in \"%s\".", s->database);
    }
    table->cluster = sql_unquote(arena, arguments.items[0], NULL);
    table->sharding_key = arguments.count > 3 ? arguments.items[3] : "";
    return read_one(s, arena, sql_unquote(arena, arguments.items[2], NULL), table, err);
}

static void add_column(ch_table *table, const char *name, const char *type)
{
    table->default_kinds.items[table->default_kinds.count++] = "";
    table->column_names.items[table->column_names.count++] = name;
    table->column_types.items[table->column_types.count++] = type;
}

static void plan_columns(tu_arena *arena, const tu_schema *schema, const char *version,
                         const char *deleted, ch_table *table)
{
    size_t room = (2 * schema->column_count + 2) * sizeof(char *), i = 0;
    table->column_names.items = tu_arena_alloc(arena, room);
    table->column_types.items = tu_arena_alloc(arena, room);
    table->default_kinds.items = tu_arena_alloc(arena, room);
    for (; i < schema->column_count && schema->columns[i]->id < TU_COLUMN_ID_ENGINE; i++)
        add_column(table, name_of_column(arena, schema, i), type_for(arena, schema->columns[i]));
    add_column(table, version, "UInt64");
    add_column(table, deleted, "UInt8");
    for (; i < schema->column_count; i++)
        add_column(table, name_of_column(arena, schema, i), type_for(arena, schema->columns[i]));
    for (i = 0; i < schema->column_count; i++)
        if (name_of_null_flag(arena, schema, i))
            add_column(table, name_of_null_flag(arena, schema, i), "Bool");
}

void table_plan(const sink *s, tu_arena *arena, const tu_target *target, const char *name,
                ch_table *table)
{
    const sink_config *config = s->config;
    const table_options *options = target->config;
    const tu_schema *schema = target->schema;
    const char *version = name_beside(arena, schema, config->version_column);
    const char *deleted = name_beside(arena, schema, config->deleted_column);
    *table = (ch_table){.name = name, .storage = name, .views = ""};
    table->engine = config->replicated ? "ReplicatedReplacingMergeTree" : "ReplacingMergeTree";
    table->engine_full = tu_arena_format(arena, "%s(%s, %s)", table->engine,
                                         sql_name(arena, version), sql_name(arena, deleted));
    table->sorting_key = order_for(arena, target);
    table->partition_key = options->partition_by ? options->partition_by : "";
    plan_columns(arena, schema, version, deleted, table);
    if (!config->sharded)
        return;
    table->storage = name_of_local(arena, name);
    table->cluster = config->cluster;
    table->sharding_key = sharding_plan(arena, table, schema);
}

int table_find_column(const ch_table *table, const char *name)
{
    for (size_t i = 0; name && i < table->column_names.count; i++)
        if (strcmp(table->column_names.items[i], name) == 0)
            return (int)i;
    return -1;
}

const char *table_column_type(const ch_table *table, const char *name)
{
    int place = table_find_column(table, name);
    return place < 0 ? NULL : table->column_types.items[place];
}

bool table_computes_column(const ch_table *table, size_t place)
{
    const char *kind = table->default_kinds.items[place];
    return *kind && strcmp(kind, "DEFAULT") != 0;
}

words table_elements(tu_arena *arena, const ch_table *table)
{
    const char *bracket = table->definition ? sql_find(arena, table->definition, "(") : NULL;
    return sql_split(arena, bracket ? bracket + 1 : "");
}

const char *table_all_shards(const sink *s, tu_arena *arena, const ch_table *table)
{
    const char *name = sink_table(s, arena, table->storage);
    return table->cluster
               ? tu_arena_format(arena, "cluster(%s, %s)", sql_literal(arena, table->cluster), name)
               : name;
}

tu_status table_meta_columns(tu_arena *arena, const ch_table *table, const char **version,
                             const char **deleted, tu_error *err)
{
    words arguments = sql_arguments(arena, table->engine_full, table->engine);
    bool good = strstr(table->engine, "ReplacingMergeTree") && arguments.count >= 2;
    if (good) {
        *version = sql_unquote(arena, arguments.items[arguments.count - 2], NULL);
        *deleted = sql_unquote(arena, arguments.items[arguments.count - 1], NULL);
        good = tu_text_equal(table_column_type(table, *version), "UInt64") &&
               tu_text_equal(table_column_type(table, *deleted), "UInt8");
    }
    if (good)
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE,
                  "\"%s\" exists in ClickHouse as %.200s, in which updates and deletes would leave "
                  "old rows behind",
                  table->name, *table->engine_full ? table->engine_full : table->engine);
    return tu_error_hint(err, "It must be a ReplacingMergeTree with a UInt64 version and a UInt8 "
                              "is-deleted column; or choose another \"target\".");
}

static tu_status count_rows(sink *s, tu_arena *arena, const ch_table *table, tu_target_facts *facts,
                            tu_error *err)
{
    const char *version, *deleted;
    result r;
    TU_TRY(table_meta_columns(arena, table, &version, &deleted, err));
    const char *sql = tu_arena_format(arena, "SELECT toString(count()), toString(max(%s)) FROM %s",
                                      sql_name(arena, version), sink_table(s, arena, table->name));
    TU_TRY(consistent_select(s, arena, table, 2, &r, sql, err));
    facts->floor = table->floor;
    facts->has_rows = r.rows && strcmp(r.cells[0], "0") != 0;
    facts->max_version = TU_MAX(r.rows ? strtoull(r.cells[1], NULL, 10) : 0, table->floor);
    return TU_OK;
}

tu_status sink_inspect(void *handle, const tu_target *target, bool rows, tu_target_facts *facts,
                       tu_error *err)
{
    sink *s = handle;
    tu_arena *arena = tu_arena_new();
    ch_table table;
    const char *name = name_in_use(s, arena, target);
    /* A statement that still runs may change a table's rows, but cannot give any to a missing one.
     */
    bool is_known =
        table_from_note(arena, survey_find(s, name), name, &table) && !(rows && table.engine);
    tu_status st = TU_OK;
    if (!is_known && rows)
        st = sink_await(s, name_of_statement(s, arena, target), err);
    if (!is_known && st == TU_OK) {
        survey_forget(s, name);
        st = table_describe(s, arena, name, &table, err);
    }
    facts->exists = st == TU_OK && table.engine;
    if (facts->exists && rows)
        st = count_rows(s, arena, &table, facts, err);
    tu_arena_free(arena);
    return sink_classify_error(s, target, st, err);
}
