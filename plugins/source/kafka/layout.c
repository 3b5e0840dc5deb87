/* The columns that a message's schemas and the options give. */
#include "source/kafka/message.h"

#include "common/kafka/debezium.h"

#include <stdlib.h>

const char *const meta_names[META_COUNT] = {"key", "topic", "partition", "offset", "timestamp"};

bool layout_is_key(const layout *l, const char *name)
{
    for (size_t at = 0; at < l->key_names.size; at += strlen(l->key_names.data + at) + 1)
        if (strcmp(l->key_names.data + at, name) == 0)
            return true;
    return false;
}

/* Messages have no ids, so a column is known by its name. */
static uint32_t id_for(const tu_schema *schema, const char *name)
{
    uint32_t hash = hash_bytes(name, strlen(name));
    while (tu_schema_find_id(schema, hash % TU_COLUMN_ID_TRANSFORM) >= 0)
        hash++;
    return hash % TU_COLUMN_ID_TRANSFORM;
}

static tu_column *add(layout *l, const char *name, tu_type type, reading how)
{
    size_t index = l->schema->column_count, count = index;
    tu_column *column = tu_schema_add(l->schema, name, NULL, id_for(l->schema, name), type);
    /* Any other may be dropped from the source, and then has no value. */
    column->flags = layout_is_key(l, name) ? 0 : TU_COLUMN_NULLABLE;
    /* These may have more digits than their type. Anything else that does not fit is malformed. */
    if (!layout_is_key(l, name) && (how.kind == READ_FREE_DECIMAL || how.kind == READ_TICKS))
        column->on_unfit = TU_UNFIT_PRESERVE;
    tu_map_set_text(&l->index, name, index);
    TU_PUSH(l->readings, count, how);
    return column;
}

static void add_meta_columns(layout *l, const tu_node *wanted)
{
    static const tu_type_id types[META_COUNT] = {TU_TEXT, TU_TEXT, TU_INT32, TU_INT64,
                                                 TU_TIMESTAMPTZ};
    for (int about = 0; about < META_COUNT; about++)
        for (size_t i = 0; wanted && i < wanted->count; i++)
            if (strcmp(wanted->items[i]->key, meta_names[about]) == 0) {
                add(l, wanted->items[i]->text, tu_type_of(types[about]), (reading){0})->flags |=
                    TU_COLUMN_PROVENANCE;
                l->meta_columns[l->meta_count++] = about;
            }
}

/* The text of a default, for the rows from before its column was added. */
static char *print_default(const json_t *value, const reading *how, tu_type type)
{
    char *json = value && !json_is_null(value) && !type.array
                     ? json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT)
                     : NULL;
    if (!json)
        return NULL;
    tu_schema *one = tu_schema_new("", "", 0);
    tu_schema_add(one, "", NULL, 1, type);
    tu_batch *batch = tu_batch_new(one);
    tu_buffer text = {0};
    room spare = {0};
    bool good = reading_put(how, batch->vectors[0], (tu_span){json, strlen(json)}, &spare);
    if (good)
        tu_value_print(&text, batch->vectors[0], 0);
    tu_buffer_free(&spare.text);
    tu_buffer_free(&spare.bytes);
    tu_batch_free(batch);
    tu_schema_unref(one);
    free(json);
    return good ? tu_buffer_take(&text) : NULL;
}

static tu_status add_fields(layout *l, const json_t *list, bool of_key, tu_arena *arena,
                            tu_error *err)
{
    size_t i;
    const json_t *node;
    json_array_foreach (list, i, node) {
        const char *name = text_in(node, "field");
        int64_t known = tu_map_get_text(&l->index, name);
        if (of_key ? known >= (int64_t)l->meta_count || !layout_is_key(l, name)
                   : l->kind == PAYLOAD_FLATTENED && l->key_count && strcmp(name, "__deleted") == 0)
            continue;
        if (known >= 0 || !*name)
            return tu_error_set(err, TU_E_TABLE,
                                "its schema has a field without a name, or the name \"%.100s\" "
                                "appears twice or is also under \"add_columns\"",
                                name);
        tu_type type;
        reading how = reading_for(node, &type);
        tu_column *column = add(l, name, type, how);
        /* A row without a key is identified by its values, so they must not depend on who reads
         * it. */
        char *fill = l->key_count && !layout_is_key(l, name)
                         ? print_default(json_object_get(node, "default"), &how, type)
                         : NULL;
        column->fill = tu_arena_strdup(arena, fill);
        free(fill);
    }
    return TU_OK;
}

tu_status layout_make(layout *l, const decoding *d, const tu_schema *table, tu_error *err)
{
    uint32_t flags = l->key_count                  ? 0
                     : l->kind == PAYLOAD_ENVELOPE ? TU_SCHEMA_FULL_BEFORE
                                                   : TU_SCHEMA_INSERTS_ONLY;
    tu_arena *arena = tu_arena_new();
    l->schema = tu_schema_new(table->space, table->name, table->flags | flags);
    add_meta_columns(l, d->add_columns);
    tu_status st = add_fields(l, l->row, false, arena, err);
    if (st == TU_OK)
        st = add_fields(l, l->key, true, arena, err);
    /* A copy of the schema owns the strings that were borrowed. */
    tu_schema *draft = l->schema;
    l->schema = tu_schema_copy(draft, NULL);
    tu_schema_unref(draft);
    tu_arena_free(arena);
    l->cells = tu_alloc(l->schema->column_count * sizeof *l->cells);
    return st;
}

void layout_free(layout *l)
{
    json_decref((json_t *)l->row);
    json_decref((json_t *)l->key);
    tu_buffer_free(&l->key_names);
    tu_schema_unref(l->schema);
    tu_map_free(&l->index);
    free(l->readings);
    free(l->cells);
    *l = (layout){0};
}
