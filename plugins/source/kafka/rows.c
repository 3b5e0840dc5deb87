/* Batches a topic's rows: columns with a schema in a batch, and all others as fields. */
#include "source/kafka/message.h"

#include "common/kafka/debezium.h"

#include <stdlib.h>

enum { MAX_FIELDS = 2000, CELL_BYTES = 24 };

static void spell_placeholders(decoder *d)
{
    const char *text = d->config->placeholder;
    tu_buffer *all = d->placeholders, bytes = {0};
    tu_buffer_add_json(&all[0], text, strlen(text));
    tu_buffer_add_base64(&bytes, text, strlen(text), false);
    tu_buffer_add_json(&all[1], bytes.data, bytes.size);
    for (size_t i = 0; i < 2; i++)
        tu_buffer_printf(&all[2 + i], "[%s]", tu_buffer_text(&all[i]));
    for (const char *at = text; *at; at++)
        tu_buffer_printf(&all[4], "%c%d%s", at == text ? '[' : ',', (int8_t)*at, at[1] ? "" : "]");
    tu_buffer_printf(&all[5], "{%s:%s}", all[0].data, all[0].data);
    tu_buffer_add_json(&all[6], all[5].data, all[5].size);
    tu_buffer_add_text(&all[7], "[\"" PLACEHOLDER_UUID "\"]");
    tu_buffer_free(&bytes);
}

static bool is_placeholder(decoder *d, tu_span value)
{
    if (!d->placeholders[0].size)
        spell_placeholders(d);
    for (const tu_buffer *p = d->placeholders; p < d->placeholders + TU_COUNT(d->placeholders); p++)
        if (p->size == value.size && memcmp(p->data, value.data, value.size) == 0)
            return true;
    return false;
}

typedef struct adding {
    decoder *decoder;
    rows *rows;
    const content *content;
    bool only_key; /* of a delete, nothing else can be trusted */
    size_t keys, next;
} adding;

static int64_t find_column(adding *a, const char *name)
{
    const layout *l = &a->rows->layout;
    int64_t index =
        a->next < l->schema->column_count && strcmp(l->schema->columns[a->next]->name, name) == 0
            ? (int64_t)a->next
            : tu_map_get_text(&l->index, name);
    a->next = (size_t)(index + 1);
    return index;
}

static tu_status add_member(adding *a, tu_span value, bool of_key, tu_error *err)
{
    decoder *d = a->decoder;
    layout *l = &a->rows->layout;
    const char *name = tu_buffer_text(&d->name);
    int64_t index = find_column(a, name);
    bool is_key = index >= 0 ? !(l->schema->columns[index]->flags & TU_COLUMN_NULLABLE)
                             : layout_is_key(l, name);
    if (((of_key || a->only_key) && !is_key) || (index < 0 && l->kind == PAYLOAD_FLATTENED &&
                                                 l->key_count && strcmp(name, "__deleted") == 0))
        return TU_OK;
    if (strlen(name) != d->name.size || (index >= 0 && (size_t)index < l->meta_count))
        return tu_error_set(
            err, TU_E_TABLE,
            "the field \"%.100s\" has U+0000 in its name, or has the name of an added column",
            name);
    if (index < 0 && l->row && !is_key)
        return tu_error_set(err, TU_E_TABLE, "its schema lacks the field \"%.100s\"", name);
    if (is_key && (*value.data == 'n' || (index < 0 && strchr("{[", *value.data))))
        return tu_error_set(err, TU_E_TABLE, "\"%.100s\" of its key is null or nested", name);
    if (!is_key && a->content->may_lack_values && is_placeholder(d, value))
        value.size = 0;
    bool is_new = index >= 0 && !l->cells[index].data;
    if (is_new) {
        l->cells[index] = value;
    } else if (index < 0) {
        d->place.size = 0;
        place_add(&d->place, span_of(&d->name));
        is_new = fields_put(&a->rows->fields, span_of(&d->place), span_of(&d->name),
                            a->rows->batch->rows - 1, value);
    }
    a->keys += is_key && is_new;
    return is_new || of_key
               ? TU_OK
               : tu_error_set(err, TU_E_TABLE, "it has the field \"%.100s\" twice", name);
}

static tu_status add_members(adding *a, tu_span object, bool of_key, tu_error *err)
{
    tu_json json = tu_json_over(object);
    a->next = a->rows->layout.meta_count;
    for (tu_span value; tu_json_member(&json, &a->decoder->name, &value);) {
        if (json.members > MAX_FIELDS)
            return tu_error_set(err, TU_E_TABLE, "it has more than %d fields", MAX_FIELDS);
        TU_TRY(add_member(a, value, of_key, err));
    }
    return json.fault
               ? tu_error_set(err, TU_E_TABLE, "its row is not a JSON object: %s", json.fault)
               : TU_OK;
}

static void put_meta(adding *a, int about, tu_vector *vector)
{
    const content *c = a->content;
    tu_buffer *text = &a->decoder->spare.text;
    text->size = 0;
    if (about == META_KEY && c->key.data)
        tu_json_add_text(text, c->key);
    if (about == META_KEY && !c->message->key.data)
        tu_vector_put_null(vector);
    else if (about == META_KEY && c->key.data)
        tu_vector_put_bytes(vector, tu_buffer_text(text), text->size);
    else if (about == META_KEY)
        tu_vector_put_bytes(vector, c->message->key.data, c->message->key.size);
    else if (about == META_TOPIC)
        tu_vector_put_bytes(vector, c->message->topic, strlen(c->message->topic));
    else
        tu_vector_put_int(vector, about == META_PARTITION ? c->message->partition
                                  : about == META_OFFSET  ? c->message->offset
                                                          : c->message->time);
    a->keys += !(vector->column->flags & TU_COLUMN_NULLABLE) &&
               (about != META_KEY || c->message->key.data);
}

static tu_status put_cells(adding *a, tu_error *err)
{
    const layout *l = &a->rows->layout;
    for (size_t i = l->meta_count; i < l->schema->column_count; i++) {
        tu_vector *vector = a->rows->batch->vectors[i];
        if (!l->cells[i].data)
            tu_vector_put_null(vector);
        else if (!l->cells[i].size)
            tu_vector_put_absent(vector);
        else if (!reading_put(&l->readings[i], vector, l->cells[i], &a->decoder->spare))
            return tu_error_set(err, TU_E_TABLE, "\"%.100s\" holds a value that is not a valid %s",
                                vector->column->name, tu_type_print(vector->column->type).text);
    }
    return TU_OK;
}

tu_status rows_add(decoder *d, rows *r, const content *c, tu_span row, tu_op op, uint64_t version,
                   tu_error *err)
{
    layout *l = &r->layout;
    adding a = {d, r, c, (op == TU_OP_DELETE || op == TU_OP_BEFORE) && l->key_count, 0, 0};
    r->batch = r->batch ? r->batch : tu_batch_new(l->schema);
    tu_batch_add_row(r->batch, op, version, &c->origin);
    memset(l->cells, 0, l->schema->column_count * sizeof *l->cells);
    for (size_t i = 0; i < l->meta_count; i++)
        put_meta(&a, l->meta_columns[i], r->batch->vectors[i]);
    /* In a delete's row, even a column of the key may be only a zero. */
    bool has_key = c->key.data && *c->key.data == '{';
    if (a.only_key && has_key && op == TU_OP_DELETE)
        TU_TRY(add_members(&a, c->key, true, err));
    if (row.data && !(a.only_key && a.keys == l->key_count))
        TU_TRY(add_members(&a, row, a.only_key, err));
    if (a.keys < l->key_count && has_key)
        TU_TRY(add_members(&a, c->key, true, err));
    if (a.keys < l->key_count)
        return tu_error_set(err, TU_E_TABLE, "a field of its key is missing");
    return put_cells(&a, err);
}

void rows_undo(rows *r, size_t first)
{
    if (!r->batch || r->batch->rows == first)
        return;
    for (size_t row = r->batch->rows; row-- > first;)
        fields_undo(&r->fields, row);
    tu_batch *kept = tu_batch_new(r->batch->schema);
    tu_batch_append(kept, r->batch, 0, first);
    tu_batch_free(r->batch);
    r->batch = kept;
}

size_t rows_bytes(const rows *r)
{
    if (!r->batch)
        return 0;
    return r->fields.count > MAX_FIELDS ? SIZE_MAX
                                        : tu_batch_bytes(r->batch) + r->fields.bytes +
                                              r->batch->rows * r->fields.count * CELL_BYTES;
}

tu_batch *rows_take(rows *r)
{
    const layout *l = &r->layout;
    tu_batch *known = r->batch, *batch = NULL;
    if (known && known->rows) {
        tu_schema *schema = tu_schema_copy(l->schema, NULL);
        fields_add_columns(&r->fields, schema);
        for (size_t at = 0; at < l->key_names.size; at += strlen(l->key_names.data + at) + 1) {
            size_t index = (size_t)tu_schema_find(schema, l->key_names.data + at);
            schema->columns[index]->flags &= ~(uint32_t)TU_COLUMN_NULLABLE;
            tu_schema_add_key(schema, index);
        }
        batch = tu_batch_new(schema);
        tu_schema_unref(schema);
        for (size_t row = 0; row < known->rows; row++)
            tu_batch_add_row(batch, known->ops[row], known->versions[row], &known->origins[row]);
        for (size_t i = 0; i < l->schema->column_count; i++)
            tu_vector_append(batch->vectors[i], known->vectors[i], 0, known->rows);
        fields_fill(&r->fields, batch);
    }
    tu_batch_free(known);
    fields_clear(&r->fields);
    r->batch = NULL;
    return batch;
}

void rows_free(rows *r)
{
    tu_batch_free(rows_take(r));
    layout_free(&r->layout);
    tu_buffer_free(&r->key.start);
    tu_buffer_free(&r->value.start);
    json_decref(r->key.schema);
    json_decref(r->value.schema);
    tu_schema_unref(r->table);
}
