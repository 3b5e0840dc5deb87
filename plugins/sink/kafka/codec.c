/* The keys and values of one table's messages. */
#include "sink/kafka/format.h"

#include <stdlib.h>

static json_t *named_struct(const codec *c, json_t *fields, bool optional, const char *topic,
                            const char *last, int version)
{
    char *plain = tu_format("%s.%s", topic, last), *adjusted = avro_name(plain, true);
    json_t *node = schema_struct(fields, optional, c->format->avro ? adjusted : plain, version);
    free(plain);
    free(adjusted);
    return node;
}

static tu_status check_names(const json_t *fields, tu_error *err)
{
    tu_map seen = {0};
    const char *twice = NULL;
    for (size_t i = 0; i < json_array_size(fields) && !twice; i++) {
        const char *name = json_string_value(json_object_get(json_array_get(fields, i), "field"));
        twice = tu_map_get_text(&seen, name) >= 0 ? name : NULL;
        tu_map_set_text(&seen, name, i);
    }
    tu_map_free(&seen);
    if (!twice)
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE, "two fields of its messages would be called \"%s\"", twice);
    return tu_error_hint(err, "List one of the columns under \"exclude_columns\".");
}

static void write_start(tu_buffer *start, const json_t *schema)
{
    char *text = schema_print(schema);
    tu_buffer_printf(start, "{\"schema\":%s,\"payload\":", text);
    free(text);
}

tu_status codec_open(codec *c, const format *fm, const table_location *w, const char *topic,
                     tu_error *err)
{
    const tu_schema *schema = w->table;
    json_t *row = json_array();
    *c = (codec){fm, tu_schema_ref(schema), tu_alloc(schema->column_count * sizeof(field))};
    for (size_t i = 0; i < schema->column_count; i++) {
        const tu_column *column = schema->columns[i];
        char *name = fm->avro ? avro_name(column->name, false) : tu_strdup(column->name);
        field_open(&c->fields[i], fm, w->dialect, column, name);
        json_array_append(row, c->fields[i].schema);
        free(name);
    }
    if (schema->key_count) {
        json_t *key = json_array();
        for (size_t i = 0; i < schema->key_count; i++)
            json_array_append(key, c->fields[schema->key[i]].schema);
        c->key_schema = named_struct(c, key, false, topic, "Key", 0);
    }
    json_t *fields = fm->unwrap ? json_incref(row) : json_array();
    for (int i = 0; i < 2 && !fm->unwrap; i++)
        schema_add(fields, i ? "after" : "before",
                   named_struct(c, json_incref(row), true, topic, "Value", 0));
    envelope_plan(fm, w, fields, &c->rest);
    c->value_schema = named_struct(c, fields, false, topic, fm->unwrap ? "Value" : "Envelope",
                                   fm->unwrap ? 0 : 2);
    if (!fm->avro && fm->key_schemas && c->key_schema)
        write_start(&c->key_start, c->key_schema);
    if (!fm->avro && fm->value_schemas)
        write_start(&c->value_start, c->value_schema);
    tu_status st = check_names(row, err);
    json_decref(row);
    return st;
}

void codec_close(codec *c)
{
    for (size_t i = 0; c->schema && i < c->schema->column_count; i++)
        field_close(&c->fields[i]);
    free(c->fields);
    json_decref(c->key_schema);
    json_decref(c->value_schema);
    tu_buffer_free(&c->key_start);
    tu_buffer_free(&c->value_start);
    tu_buffer_free(&c->scratch.text);
    tu_buffer_free(&c->scratch.bytes);
    script_free(&c->rest);
    tu_schema_unref(c->schema);
    *c = (codec){0};
}

static tu_status refuse(const field *f, tu_error *err)
{
    tu_error_fill(
        err, TU_E_TABLE,
        "column \"%s\" holds a value that Debezium's format for its type cannot represent",
        f->column->name);
    return tu_error_hint(err, "%s",
                         f->form == FORM_INT        ? "Set `bigint_unsigned_handling: precise`."
                         : f->form == FORM_INTERVAL ? "Set `interval_handling: string`."
                         : f->form == FORM_DECIMAL
                             ? "Set `decimal_handling: string`."
                             : "Choose another \"time_precision\", or give the "
                               "column the type text under \"types\".");
}

static bool put_array(pen p, codec *c, const field *f, const tu_vector *vector, size_t row)
{
    size_t first = vector->offsets[row], end = vector->offsets[row + 1];
    pen_begin_array(p, end - first);
    for (size_t i = first; i < end; i++) {
        bool is_valid = tu_vector_is_valid(vector->elements, i);
        pen_mark(p, i > first ? "," : "");
        if (f->optional_items)
            pen_option(p, is_valid, false);
        if (is_valid ? !value_put(p, f, vector->elements, i, &c->scratch) : !f->optional_items)
            return false;
    }
    pen_end_array(p);
    return true;
}

static tu_status put_member(pen p, codec *c, size_t index, const tu_batch *batch, size_t row,
                            tu_error *err)
{
    const field *f = &c->fields[index];
    const tu_vector *vector = batch->vectors[index];
    if (!p.avro)
        pen_raw(p, f->label.data, f->label.size);
    if (tu_vector_is_valid(vector, row)) {
        if (f->optional)
            pen_option(p, true, f->has_default);
        bool good = vector->elements ? put_array(p, c, f, vector, row)
                                     : value_put(p, f, vector, row, &c->scratch);
        return good ? TU_OK : refuse(f, err);
    }
    bool is_absent = tu_vector_is_absent(vector, row);
    bool is_unchanged = is_absent && batch->ops[row] != TU_OP_DELETE &&
                        batch->ops[row] != TU_OP_BEFORE && field_has_placeholder(f);
    if (!is_absent && !f->optional)
        return refuse(f, err);
    if (is_absent)
        tu_buffer_add(p.out, (is_unchanged ? f->placeholder : f->blank).data,
                      (is_unchanged ? f->placeholder : f->blank).size);
    else
        pen_option(p, false, f->has_default);
    return TU_OK;
}

tu_status codec_key(codec *c, tu_buffer *out, const tu_batch *batch, size_t row, bool bare,
                    tu_error *err)
{
    pen p = {out, c->format->avro && !bare};
    out->size = 0;
    if (!bare && c->key_start.size)
        pen_raw(p, c->key_start.data, c->key_start.size);
    for (size_t i = 0; i < c->schema->key_count; i++) {
        pen_mark(p, i ? "," : "{");
        if (tu_vector_is_absent(batch->vectors[c->schema->key[i]], row))
            return tu_error_set(err, TU_E_TABLE,
                                "a change does not include all of its key columns");
        TU_TRY(put_member(p, c, c->schema->key[i], batch, row, err));
    }
    pen_mark(p, !bare && c->key_start.size ? "}}" : "}");
    return TU_OK;
}

static tu_status put_members(pen p, codec *c, const tu_batch *batch, size_t row, tu_error *err)
{
    pen_mark(p, "{");
    for (size_t i = 0; i < c->schema->column_count; i++) {
        if (i)
            pen_mark(p, ",");
        TU_TRY(put_member(p, c, i, batch, row, err));
    }
    return TU_OK;
}

tu_status codec_value(codec *c, tu_buffer *out, const event *e, const tu_batch *batch,
                      size_t before, size_t after, tu_error *err)
{
    pen p = {out, c->format->avro};
    out->size = 0;
    if (c->value_start.size)
        pen_raw(p, c->value_start.data, c->value_start.size);
    if (c->format->unwrap)
        TU_TRY(put_members(p, c, batch, after == NO_ROW ? before : after, err));
    for (int i = 0; i < 2 && !c->format->unwrap; i++) {
        size_t row = i ? after : before;
        pen_mark(p, i ? ",\"after\":" : "{\"before\":");
        pen_option(p, row != NO_ROW, false);
        if (row != NO_ROW) {
            TU_TRY(put_members(p, c, batch, row, err));
            pen_mark(p, "}");
        }
    }
    script_run(&c->rest, p, e);
    return TU_OK;
}
