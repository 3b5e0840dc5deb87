/* Rows by key. The keys travel as a Native block and the rows as RowBinary, because text would
 * clamp far dates and round numbers. */
#include "sink/clickhouse/sink.h"

#include <stdlib.h>

enum { KEY_BYTES_A_QUERY = 1 << 20 };

const char *cursor_string(cursor *c, size_t *size)
{
    *size = cursor_varint(c);
    return cursor_bytes(c, *size);
}

static void read_label(cursor *c, const ch_type *type, tu_vector *vector)
{
    uint64_t bits = cursor_le(c, type->width);
    int code = type->width == 1 ? (int8_t)bits : (int16_t)bits;
    const char *text = "";
    for (size_t i = 0; i < type->label_count; i++)
        text = type->labels[i].code == code ? type->labels[i].text : text;
    tu_vector_put_bytes(vector, text, strlen(text));
}

static void read_spelled(cursor *c, ch_spelling spelling, tu_vector *vector)
{
    size_t size;
    tu_buffer value = {0};
    const char *text = cursor_string(c, &size);
    if (!text)
        return;
    spelling_read(&value, spelling, text, size);
    tu_vector_put_bytes(vector, tu_buffer_text(&value), value.size);
    tu_buffer_free(&value);
}

static void read_scalar(cursor *c, const ch_type *type, tu_vector *vector)
{
    size_t size = type->width;
    if (type->nullable && cursor_u8(c)) {
        tu_vector_put_null(vector);
    } else if (type->spelling != CH_AS_IT_IS) {
        read_spelled(c, type->spelling, vector);
    } else if (type->form == CH_ENUM) {
        read_label(c, type, vector);
    } else if (type->form == CH_DATE) {
        tu_vector_put_int(vector, (int64_t)cursor_le(c, size));
    } else if (type->form == CH_TICKS) {
        tu_vector_put_int(vector, ticks_to_micros(type, (int64_t)cursor_le(c, size)));
    } else if (type->form == CH_UUID) {
        uint64_t halves[2];
        for (size_t i = 0; i < 2; i++)
            halves[i] = cursor_be64(c);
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
    bool is_null = column->null_flag && cursor_u8(c);
    size_t count = cursor_varint(c);
    for (size_t i = 0; i < count && !c->failed; i++)
        read_scalar(c, &column->type, vector->elements);
    /* Elements under the flag are damage, which must not read as either value. */
    if (is_null && count)
        tu_vector_put_null(vector->elements);
    if (is_null && !count)
        tu_vector_put_null(vector);
    else
        tu_vector_end_array(vector);
}

/* The end of an answer may be the text of an exception, so a drain leaves this much. */
enum { ANSWER_TAIL = 16384 };
/* ClickHouse 24.8 writes it in the place of the next row, whose first byte would be 0 or 1. */
#define EXCEPTION_START "Code: "

typedef struct lookup {
    http_drain drain;
    tu_rows *rows;
    tu_batch *batch;
    size_t enough; /* bytes of the answer that are worth decoding */
    sink *sink;
    const layout *layout;
    const tu_read *read;
    tu_arena *arena;
} lookup;

static void add_names(const lookup *l, tu_buffer *sql, const tu_schema *schema,
                      const size_t *indexes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tu_buffer_printf(
            sql, "%s%s", i ? ", " : "",
            sql_name(l->arena, layout_column(l->layout, schema, indexes ? indexes[i] : i)->name));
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
                               &layout_column(l->layout, keys->schema, i)->type, keys->vectors[i],
                               first, count, err);
    tu_buffer_add_text(sql, " AND (");
    add_names(l, sql, keys->schema, NULL, keys->schema->column_count);
    tu_buffer_printf(sql, ") %sIN (SELECT * FROM format(Native, x'",
                     l->layout->table.cluster ? "GLOBAL " : "");
    tu_buffer_add_hex(sql, block.data, block.size);
    tu_buffer_add_text(sql, "') SETTINGS schema_inference_make_columns_nullable = 0)");
    tu_buffer_free(&block);
    return st;
}

static void add_select(const lookup *l, tu_buffer *sql)
{
    const tu_read *read = l->read;
    tu_buffer_printf(sql, "SELECT %s",
                     read->with_deleted ? sql_name(l->arena, l->layout->deleted) : "toUInt8(0)");
    for (size_t i = 0; i < read->schema->column_count; i++) {
        const ch_column *column = layout_column(l->layout, read->schema, i);
        if (column->null_flag)
            tu_buffer_printf(sql, ", %s", sql_name(l->arena, column->null_flag));
        tu_buffer_printf(sql, ", %s", sql_name(l->arena, column->name));
    }
    /* FINAL would hide the deleted rows. */
    if (read->with_deleted)
        tu_buffer_printf(sql, " FROM %s WHERE 1",
                         sink_table(l->sink, l->arena, l->layout->table.name));
    else
        tu_buffer_printf(sql, " %s", l->layout->live_rows);
}

/* Passes on the whole rows among the first `size` bytes, and takes them out of the answer. */
static tu_status give_rows(lookup *l, tu_buffer *answer, size_t size, tu_error *err)
{
    const tu_schema *schema = l->read->schema;
    const char *start = tu_buffer_text(answer), *done = start;
    cursor c = cursor_over(start, size);
    const ch_column **columns = tu_alloc(schema->column_count * sizeof(ch_column *));
    for (size_t i = 0; i < schema->column_count; i++)
        columns[i] = layout_column(l->layout, schema, i);
    tu_batch_clear(l->batch);
    while (c.at < c.end && !c.failed && *c.at != *EXCEPTION_START) {
        tu_batch_add_row(l->batch, cursor_u8(&c) ? TU_OP_DELETE : TU_OP_COPY, 0, NULL);
        for (size_t i = 0; i < schema->column_count; i++)
            read_value(&c, columns[i], l->batch->vectors[i]);
        done = c.failed ? done : (const char *)c.at;
    }
    free(columns);
    /* A part of the row that was cut is in the vectors, and must not be passed on. */
    if (c.failed) {
        tu_batch *whole = tu_batch_new(l->batch->schema);
        tu_batch_append(whole, l->batch, 0, l->batch->rows - 1);
        tu_batch_free(l->batch);
        l->batch = whole;
    }
    answer->size -= (size_t)(done - start);
    memmove(answer->data, done, answer->size);
    l->enough = done == start ? 2 * size : l->sink->host->memory_budget / 4;
    /* One huge value must not be held twice. */
    if (!answer->size)
        tu_buffer_free(answer);
    return l->batch->rows ? l->rows->take(l->rows, l->batch, err) : TU_OK;
}

static tu_status drain_rows(http_drain *drain, tu_buffer *answer, tu_error *err)
{
    lookup *l = (lookup *)drain;
    if (l->sink->host->cancelled(l->sink->host))
        return tu_error_set(err, TU_E_CANCELLED, "cancelled");
    return answer->size > l->enough + ANSWER_TAIL
               ? give_rows(l, answer, answer->size - ANSWER_TAIL, err)
               : TU_OK;
}

/* Takes the SQL over. */
static tu_status select_rows(lookup *l, tu_buffer *sql, bool drains, tu_error *err)
{
    transport *t = l->sink->transport;
    tu_buffer answer = {0};
    tu_status st = t->query(t,
                            &(statement){.sql = tu_buffer_text(sql),
                                         .format = "RowBinary",
                                         .drain = drains ? &l->drain : NULL},
                            &answer, err);
    if (st != TU_OK && t->code == CH_RESULT_TOO_LARGE && l->read->max_bytes)
        st = err->status = TU_E_RANGE;
    if (st == TU_OK)
        st = give_rows(l, &answer, answer.size, err);
    if (st == TU_OK && answer.size && *answer.data == *EXCEPTION_START)
        st = transport_fail(t, answer.data, answer.size, err);
    if (st == TU_OK && answer.size)
        st = error_truncated(err);
    tu_buffer_free(sql);
    tu_buffer_free(&answer);
    return st;
}

/* Sends nothing unless the statement `*fits` into max_query_size. */
static tu_status fetch_some(lookup *l, size_t first, size_t count, bool *fits, tu_error *err)
{
    const tu_schema *stored = l->layout->stored;
    tu_buffer sql = {0};
    add_select(l, &sql);
    if (add_keys(l, &sql, first, count, err) != TU_OK) {
        tu_buffer_free(&sql);
        return tu_error_status(err);
    }
    if (l->read->with_deleted) {
        tu_buffer_printf(&sql, " ORDER BY %s DESC LIMIT 1 BY ",
                         sql_name(l->arena, l->layout->version));
        add_names(l, &sql, stored, stored->key, stored->key_count);
    }
    const profile *allowed = l->sink->transport->profile;
    const char *most = tu_arena_format(l->arena, "%zu", l->read->max_bytes);
    if (profile_allows(allowed, "max_result_bytes", most))
        tu_buffer_printf(&sql, " SETTINGS max_result_bytes = %s", most);
    *fits = count == 1 || sql.size < profile_longest_statement(allowed);
    if (*fits)
        return select_rows(l, &sql, false, err);
    tu_buffer_free(&sql);
    return TU_OK;
}

static tu_status fetch(lookup *l, tu_error *err)
{
    size_t keys = l->read->keys->rows;
    size_t step = keys / (tu_batch_bytes(l->read->keys) / KEY_BYTES_A_QUERY + 1) + 1;
    const transport *t = l->sink->transport;
    tu_status st = TU_OK;
    for (size_t first = 0; first < keys && st == TU_OK;) {
        size_t count = TU_MIN(step, keys - first);
        bool fits = true;
        st = fetch_some(l, first, count, &fits, err);
        first += fits ? count : 0;
        step = fits ? step : count / 2;
    }
    /* A user who may only read cannot use a table function, and a verification then scans. */
    bool is_forbidden =
        t->code == CH_ACCESS_DENIED || t->code == CH_READ_ONLY || t->code == CH_SETTING_CONSTRAINT;
    return st == TU_E_FAILED && is_forbidden ? (err->status = TU_E_UNABLE) : st;
}

static tu_status scan(lookup *l, tu_error *err)
{
    tu_buffer sql = {0};
    add_select(l, &sql);
    return select_rows(l, &sql, true, err);
}

static tu_status read_with(tu_status (*how)(lookup *, tu_error *), sink *s, const tu_read *read,
                           tu_rows *rows, tu_error *err)
{
    lookup l = {{drain_rows}, rows,         tu_batch_new(read->schema),
                .sink = s,    .read = read, .arena = tu_arena_new()};
    result nodes;
    tu_status st = layout_of(s, read->target, &l.layout, err);
    if (st == TU_OK)
        st = consistent_read_begin(s, l.arena, &l.layout->table, &nodes, err);
    if (st == TU_OK)
        st = how(&l, err);
    if (st == TU_OK)
        st = consistent_read_end(s, l.arena, &l.layout->table, &nodes, err);
    tu_batch_free(l.batch);
    tu_arena_free(l.arena);
    return sink_classify_error(s, read->target, st, err);
}

tu_status sink_fetch(void *handle, const tu_read *read, tu_rows *rows, tu_error *err)
{
    return read_with(fetch, handle, read, rows, err);
}

tu_status sink_scan(void *handle, const tu_read *read, tu_rows *rows, tu_error *err)
{
    return read_with(scan, handle, read, rows, err);
}
