/* Matches a target's schema with a table's columns. */
#include "sink/clickhouse/cluster.h"

#include <stdlib.h>

static bool is_utc(const char *zone)
{
    static const char *const names[] = {"UTC", "Etc/UTC", "UCT",       "Etc/UCT",
                                        "GMT", "Etc/GMT", "Universal", "Zulu"};
    for (size_t i = 0; i < TU_COUNT(names); i++)
        if (tu_text_equal(zone, names[i]))
            return true;
    return false;
}

ch_spelling layout_spelling(const sink *s, const tu_column *column)
{
    if (column->type.id == TU_BYTES && column->id < TU_COLUMN_ID_ENGINE)
        return (ch_spelling)s->config->binary_handling;
    return column->type.id == TU_TIME && s->config->pad_times ? CH_PADDED_TIME : CH_AS_IT_IS;
}

/* `resolved` has the labels, each after its size and a colon. */
static bool is_label(const tu_column *column, const tu_vector *values, size_t row)
{
    size_t size;
    const char *text = tu_vector_get(values, row, &size);
    for (char *at = (char *)column->resolved; *at;) {
        size_t length = strtoul(at, &at, 10);
        if (length == size && memcmp(at + 1, text, size) == 0)
            return true;
        at += 1 + length;
    }
    return false;
}

static bool has_fixed_size(const tu_column *column, const tu_vector *values, size_t row)
{
    size_t size;
    tu_vector_get(values, row, &size);
    return size == (size_t)column->max;
}

/* An Enum holds only its labels, and a FixedString would pad what is shorter. */
static void restrict_strings(layout *l, size_t index)
{
    const ch_type *type = &l->columns[index].type;
    tu_column *stored = l->stored->columns[index];
    if (type->form == CH_FIXED_STRING) {
        stored->accepts = has_fixed_size;
        stored->max = (int64_t)type->width;
    } else if (type->form == CH_ENUM) {
        tu_buffer labels = {0};
        for (size_t i = 0; i < type->label_count; i++)
            tu_buffer_printf(&labels, "%zu:%s", strlen(type->labels[i].text), type->labels[i].text);
        stored->accepts = is_label;
        stored->resolved = keep_text(l->arena, &labels);
    }
}

static tu_status match_column(const sink *s, layout *l, const tu_schema *schema, size_t index,
                              tu_error *err)
{
    const tu_column *wanted = schema->columns[index];
    ch_column *column = &l->columns[index];
    column->name = name_of_column(l->arena, schema, index);
    const char *type = table_column_type(&l->table, column->name);
    if (!type || tu_text_equal(column->name, l->version) ||
        tu_text_equal(column->name, l->deleted)) {
        tu_status st = error_column_missing(err, sql_name(l->arena, l->table.name), column->name,
                                            type_for(l->arena, wanted));
        if (wanted->id >= TU_COLUMN_ID_ENGINE)
            return tu_error_hint(err,
                                 "Rows without a key cannot be identified without that column, so "
                                 "they need a re-snapshot. Rename or drop that table.");
        return st;
    }
    if (!type_parse(l->arena, type, &column->type) || (column->type.array && !wanted->type.array)) {
        tu_error_fill(err, TU_E_TABLE,
                      "column \"%s\" of \"%s\" is %s in ClickHouse, which trueup cannot load with "
                      "values of type %s",
                      column->name, l->table.name, type, tu_type_print(wanted->type).text);
        return tu_error_hint(err, "Make it %s.", type_for(l->arena, wanted));
    }
    const char *zone = column->type.zone ? column->type.zone : s->server_zone;
    if (column->type.form == CH_TICKS && wanted->type.id != TU_TIMESTAMPTZ && !is_utc(zone)) {
        tu_error_fill(
            err, TU_E_TABLE,
            "column \"%s\" of \"%s\" shows times in %s, which would shift times that have no zone",
            column->name, l->table.name, zone);
        return tu_error_hint(err, "Give the column the zone 'UTC'.");
    }

    if (column->type.form == CH_STRING && column->type.array == wanted->type.array)
        column->type.spelling = layout_spelling(s, wanted);
    tu_column *stored = l->stored->columns[index];
    const char *flag = column->type.array ? name_of_null_flag(l->arena, schema, index) : NULL;
    type_constrain(&column->type, stored);
    restrict_strings(l, index);
    if (tu_text_equal(table_column_type(&l->table, flag), "Bool")) {
        column->null_flag = flag;
        stored->flags |= TU_COLUMN_NULLABLE;
    }
    const char *exact = name_of_exact(l->arena, schema, index);
    if (tu_text_equal(table_column_type(&l->table, exact), "Nullable(String)") &&
        !tu_schema_is_key(schema, index))
        stored->flags |= TU_COLUMN_PRESERVED;
    return TU_OK;
}

/* Another connector's table may have any engine, and a delete flag that the engine does not
 * name. */
static tu_status find_meta_columns(const sink *s, layout *l, const tu_target *target, tu_error *err)
{
    const char *flag_name = s->config->deleted_column;
    tu_status st = table_meta_columns(l->arena, &l->table, &l->version, &l->deleted, err);
    if (st != TU_OK && !target->foreign)
        return st;
    if (st != TU_OK) {
        l->version = NULL;
        l->deleted =
            table_column_type(&l->table, flag_name) && tu_schema_find(target->schema, flag_name) < 0
                ? flag_name
                : NULL;
    }
    bool merges = strstr(l->table.engine, "Replacing") || strstr(l->table.engine, "Collapsing");
    l->live_rows =
        tu_arena_format(l->arena, "FROM %s%s WHERE %s = 0", sink_table(s, l->arena, l->table.name),
                        merges ? " FINAL" : "", l->deleted ? sql_name(l->arena, l->deleted) : "0");
    return TU_OK;
}

/* The server is asked for the table unless `note` describes it. */
static tu_status make_layout(sink *s, const tu_target *target, const char *note, layout **out,
                             tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    layout *l = *out = tu_arena_alloc(arena, sizeof *l);
    const char *name = name_in_use(s, arena, target);
    l->arena = arena;
    l->stored = tu_schema_copy(target->schema, NULL);
    l->columns = tu_arena_alloc(arena, target->schema->column_count * sizeof *l->columns);
    TU_TRY(order_check_settings(((const table_options *)target->config)->settings, err));
    TU_TRY(sink_discover(s, err));
    if (!table_from_note(arena, note ? note : survey_find(s, name), name, &l->table))
        TU_TRY(table_describe(s, arena, tu_arena_strdup(arena, name), &l->table, err));
    l->is_planned = !l->table.engine;
    if (l->is_planned)
        table_plan(s, arena, target, l->table.name, &l->table);
    TU_TRY(find_meta_columns(s, l, target, err));
    for (size_t i = 0; i < target->schema->column_count; i++)
        TU_TRY(match_column(s, l, target->schema, i, err));
    if (target->foreign)
        return TU_OK;
    TU_TRY(topology_check_table(s, &l->table, err));
    TU_TRY(order_check(l, target, err));
    sharding_constrain(l);
    tombstone_choose_columns(l, target->schema);
    return TU_OK;
}

tu_status layout_read(sink *s, const tu_target *target, layout **l, tu_error *err)
{
    return make_layout(s, target, NULL, l, err);
}

tu_status layout_plan(sink *s, const tu_target *target, layout **l, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    ch_table missing = {.name = name_in_use(s, arena, target)};
    tu_status st = make_layout(s, target, table_to_note(arena, &missing), l, err);
    tu_arena_free(arena);
    return st;
}

const ch_column *layout_column(const layout *l, const tu_schema *schema, size_t index)
{
    return &l->columns[tu_schema_find_id(l->stored, schema->columns[index]->id)];
}

void layout_free(void *l)
{
    tu_schema_unref(((layout *)l)->stored);
    tu_arena_free(((layout *)l)->arena);
}

tu_status layout_of(sink *s, const tu_target *target, const layout **found, tu_error *err)
{
    if ((*found = layout_cache_find(&s->layouts, target)))
        return TU_OK;
    layout *l;
    tu_status st = make_layout(s, target, target->stored->note, &l, err);
    if (st == TU_OK && tu_schema_differs(l->stored, target->stored, NULL))
        st = error_table_altered(err, sql_name(l->arena, l->table.name));
    if (st == TU_OK && !target->foreign)
        st = replicas_quorum_of(s, l->arena, &l->table, &l->quorum, err);
    if (st != TU_OK) {
        layout_free(l);
        return st;
    }
    layout_cache_put(&s->layouts, target, l, layout_free);
    *found = l;
    return TU_OK;
}

tu_status sink_bind(void *handle, const tu_target *target, tu_schema **stored, tu_error *err)
{
    layout *l;
    tu_status st = layout_read(handle, target, &l, err);
    if (st == TU_OK)
        *stored = tu_schema_copy(l->stored, NULL);
    /* Other processes alter a shared table, and the nodes of a cluster may be about to. */
    if (st == TU_OK && !l->is_planned && !target->shared && sink_is_one_server(handle))
        tu_schema_set_note(*stored, table_to_note(l->arena, &l->table));
    layout_free(l);
    return sink_classify_error(handle, target, st, err);
}
