/* Rows by key. The keys travel as a Native block and the rows as RowBinary, because text would
 * clamp far dates and round numbers. */
#include "sink/clickhouse/sink.h"

enum { KEY_BYTES_A_QUERY = 1 << 20 };

static const char *cursor_bytes(cursor *c, size_t size)
{
    c->overrun |= (size_t)(c->end - c->at) < size;
    c->at = c->overrun ? c->end : c->at + size;
    return c->overrun ? NULL : c->at - size;
}

static uint64_t cursor_number(cursor *c, size_t width)
{
    const char *bytes = cursor_bytes(c, width);
    uint64_t number = 0;
    if (bytes)
        memcpy(&number, bytes, width);
    return number;
}

static size_t cursor_size(cursor *c)
{
    size_t size = 0;
    for (int shift = 0; shift < 63; shift += 7) {
        uint64_t byte = cursor_number(c, 1);
        size |= (byte & 0x7F) << shift;
        if (byte < 0x80)
            break;
    }
    return size;
}

const char *cursor_string(cursor *c, size_t *size)
{
    *size = cursor_size(c);
    return cursor_bytes(c, *size);
}

static void read_label(cursor *c, const ch_type *type, tu_vector *vector)
{
    uint64_t bits = cursor_number(c, type->width);
    int code = type->width == 1 ? (int8_t)bits : (int16_t)bits;
    const char *text = "";
    for (size_t i = 0; i < type->label_count; i++)
        text = type->labels[i].code == code ? type->labels[i].text : text;
    tu_vector_put_bytes(vector, text, strlen(text));
}

static void read_scalar(cursor *c, const ch_type *type, tu_vector *vector)
{
    size_t size = type->width;
    if (type->nullable && cursor_number(c, 1)) {
        tu_vector_put_null(vector);
    } else if (type->form == CH_ENUM) {
        read_label(c, type, vector);
    } else if (type->form == CH_DATE) {
        tu_vector_put_int(vector, (int64_t)cursor_number(c, size));
    } else if (type->form == CH_TICKS) {
        tu_vector_put_int(vector, ticks_to_micros(type, (int64_t)cursor_number(c, size)));
    } else if (type->form == CH_UUID) {
        uint64_t halves[2];
        for (size_t i = 0; i < 2; i++)
            halves[i] = __builtin_bswap64(cursor_number(c, 8));
        memcpy(tu_vector_put_fixed(vector), halves, sizeof halves);
    } else {
        const char *bytes =
            type->form == CH_STRING ? cursor_string(c, &size) : cursor_bytes(c, size);
        if (bytes)
            memcpy(vector->width ? tu_vector_put_fixed(vector) : tu_vector_put_sized(vector, size),
                   bytes, size);
    }
}

static void read_value(cursor *c, const ch_column *column, tu_vector *vector)
{
    if (!column->type.array) {
        read_scalar(c, &column->type, vector);
        return;
    }
    bool is_null = column->null_flag && cursor_number(c, 1);
    for (size_t left = cursor_size(c); left && !c->overrun; left--)
        read_scalar(c, &column->type, vector->elements);
    if (is_null)
        tu_vector_put_null(vector);
    else
        tu_vector_end_array(vector);
}

typedef struct lookup {
    sink *sink;
    const layout *layout;
    const tu_read *read;
    tu_arena *arena;
} lookup;

static const ch_column *column_of(const lookup *l, const tu_schema *schema, size_t index)
{
    return &l->layout->columns[tu_schema_find_id(l->layout->stored, schema->columns[index]->id)];
}

static void add_names(const lookup *l, tu_buffer *sql, const tu_schema *schema,
                      const size_t *indexes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tu_buffer_printf(sql, "%s%s", i ? ", " : "",
                         sql_name(l->arena, column_of(l, schema, indexes ? indexes[i] : i)->name));
}

static tu_status add_keys(const lookup *l, tu_buffer *sql, size_t first, size_t count,
                          tu_error *err)
{
    const tu_batch *keys = l->read->keys;
    tu_buffer block = {0};
    tu_status st = TU_OK;
    native_add_size(&block, keys->schema->column_count);
    native_add_size(&block, count);
    for (size_t i = 0; i < keys->schema->column_count && st == TU_OK; i++)
        st = native_add_column(&block, tu_arena_format(l->arena, "k%zu", i),
                               &column_of(l, keys->schema, i)->type, keys->vectors[i], first, count,
                               err);
    tu_buffer_add_text(sql, " WHERE (");
    add_names(l, sql, keys->schema, NULL, keys->schema->column_count);
    tu_buffer_printf(sql, ") %sIN (SELECT * FROM format(Native, x'",
                     l->layout->table.cluster ? "GLOBAL " : "");
    tu_buffer_add_hex(sql, block.data, block.size);
    tu_buffer_add_text(sql, "') SETTINGS schema_inference_make_columns_nullable = 0)");
    tu_buffer_free(&block);
    return st;
}

static tu_status build_query(const lookup *l, tu_buffer *sql, size_t first, size_t count,
                             tu_error *err)
{
    const tu_read *read = l->read;
    const tu_schema *stored = l->layout->stored;
    const char *deleted = sql_name(l->arena, l->layout->deleted);
    tu_buffer_printf(sql, "SELECT %s", deleted);
    for (size_t i = 0; i < read->schema->column_count; i++) {
        const ch_column *column = column_of(l, read->schema, i);
        if (column->null_flag)
            tu_buffer_printf(sql, ", %s", sql_name(l->arena, column->null_flag));
        tu_buffer_printf(sql, ", %s", sql_name(l->arena, column->name));
    }
    /* FINAL would hide the deleted rows. */
    tu_buffer_printf(sql, " FROM %s%s", sink_table(l->sink, l->arena, l->layout->table.name),
                     read->with_deleted ? "" : " FINAL");
    TU_TRY(add_keys(l, sql, first, count, err));
    if (read->with_deleted) {
        tu_buffer_printf(sql, " ORDER BY %s DESC LIMIT 1 BY ",
                         sql_name(l->arena, l->layout->version));
        add_names(l, sql, stored, stored->key, stored->key_count);
    } else {
        tu_buffer_printf(sql, " AND %s = 0", deleted);
    }
    tu_buffer_printf(sql, " SETTINGS max_result_bytes = %zu", read->max_bytes);
    return TU_OK;
}

static tu_status give_rows(const lookup *l, tu_buffer *answer, tu_rows *rows, tu_error *err)
{
    const tu_schema *schema = l->read->schema;
    const char *start = tu_buffer_text(answer);
    cursor c = {start, start + answer->size, false};
    tu_batch *batch = tu_batch_new(schema);
    while (c.at < c.end) {
        tu_batch_add_row(batch, cursor_number(&c, 1) ? TU_OP_DELETE : TU_OP_COPY, 0, NULL);
        for (size_t i = 0; i < schema->column_count; i++)
            read_value(&c, column_of(l, schema, i), batch->vectors[i]);
    }
    tu_buffer_free(answer);
    tu_status st = c.overrun ? tu_error_set(err, TU_E_RETRY, "ClickHouse's answer was cut short")
                             : rows->take(rows, batch, err);
    tu_batch_free(batch);
    return st;
}

static tu_status fetch_some(const lookup *l, size_t first, size_t count, tu_rows *rows,
                            tu_error *err)
{
    transport *t = l->sink->transport;
    tu_buffer sql = {0}, answer = {0};
    tu_status st = build_query(l, &sql, first, count, err);
    if (st == TU_OK)
        st = t->query(t, &(statement){.sql = tu_buffer_text(&sql), .format = "RowBinary"}, &answer,
                      err);
    if (st != TU_OK && t->code == CH_RESULT_TOO_LARGE && l->read->max_bytes)
        st = err->status = TU_E_RANGE;
    if (st == TU_OK)
        st = give_rows(l, &answer, rows, err);
    tu_buffer_free(&sql);
    tu_buffer_free(&answer);
    return st;
}

tu_status sink_fetch(void *handle, const tu_read *read, tu_rows *rows, tu_error *err)
{
    lookup l = {.sink = handle, .read = read, .arena = tu_arena_new()};
    size_t keys = read->keys->rows,
           step = keys / (tu_batch_bytes(read->keys) / KEY_BYTES_A_QUERY + 1) + 1;
    tu_status st = layout_of(l.sink, read->target, &l.layout, err);
    if (st == TU_OK)
        st = sink_catch_up(l.sink, l.arena, &l.layout->table, err);
    for (size_t first = 0; first < keys && st == TU_OK; first += step)
        st = fetch_some(&l, first, TU_MIN(step, keys - first), rows, err);
    tu_arena_free(l.arena);
    return sink_blame(l.sink, read->target, st, err);
}
