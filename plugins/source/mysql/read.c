/* Rows by SQL: a chunk, or those of given keys. */
#include "source/mysql/reading.h"

#include <inttypes.h>
#include <stdlib.h>

enum { VISIBLE_WAIT_MS = 200, KEYS_AT_ONCE = 500 };

/* In an engine without transactions, writers wait until the query has read its last row. */
static void add_columns(reading *r)
{
    r->sql.size = 0;
    tu_buffer_add_text(&r->sql,
                       r->listed->is_transactional ? "SELECT " : "SELECT SQL_BUFFER_RESULT ");
    r->may_lose = tu_arena_alloc(r->arena, r->read->schema->column_count * sizeof *r->may_lose);
    for (size_t i = 0; i < r->read->schema->column_count; i++) {
        size_t index = r->layout.sources[i];
        tu_buffer_printf(&r->sql, "%s%s%s", i ? ", " : "", reading_name(r, index),
                         column_selected(&r->layout.columns[index]));
        const char *loses = reading_loss_test(r, index);
        r->may_lose[i] = loses != NULL;
        if (loses)
            tu_buffer_printf(&r->sql, ", IF(%s, CAST(%s AS BINARY), NULL)", loses,
                             reading_name(r, index));
    }
    tu_buffer_add_text(&r->sql, r->read->schema->column_count ? "" : "1");
}

static tu_status put_row(const reading *r, tu_batch *batch, size_t *size, tu_error *err)
{
    char **values = r->link->row;
    const unsigned long *sizes = mysql_fetch_lengths(r->link->result);
    tu_batch_add_row(batch, TU_OP_COPY, 0, NULL);
    *size += sizeof(tu_origin) + sizeof(uint64_t);
    for (size_t i = 0, at = 0; i < batch->schema->column_count; at += 1U + r->may_lose[i++]) {
        const column *c = &r->layout.columns[r->layout.sources[i]];
        *size += sizes[at] + TU_MAX(batch->vectors[i]->width, sizeof(uint32_t));
        if (r->may_lose[i] && values[at + 1])
            TU_TRY(undecodable_put(batch->vectors[i], c, cursor_over(values[at + 1], sizes[at + 1]),
                                   err));
        else if (values[at])
            TU_TRY(printed_put(batch->vectors[i], c, values[at], sizes[at], err));
        else
            tu_vector_put_null(batch->vectors[i]);
    }
    return TU_OK;
}

static tu_status hand_over(reading *r, tu_batch *batch, tu_rows *rows, tu_error *err)
{
    tu_batch *cast;
    TU_TRY(layout_cast(&r->layout, batch, &cast, err));
    r->rows_done += batch->rows;
    reading_leave(r);
    tu_status st = reading_return(r, rows->take(rows, cast ? cast : batch, err), err);
    tu_batch_free(cast);
    tu_batch_clear(batch);
    return st;
}

/* The connection may belong to a snapshot and must survive, so only the query is killed. */
static void abandon(const reading *r)
{
    tu_error ignored;
    if (link_run(&r->source->control, &ignored, "KILL QUERY %lu", mysql_thread_id(r->link->conn)))
        link_close(r->link);
    else
        link_finish(r->link, &ignored);
    r->link->code = 0;
}

static tu_status give_rows(reading *r, tu_rows *rows, size_t *total, tu_error *err)
{
    if (r->queries_seen++ < r->queries_done)
        return TU_OK;
    if (r->rows_done)
        tu_buffer_printf(&r->sql, " LIMIT %" PRIu64 ", %" PRId64, r->rows_done, INT64_MAX);
    TU_TRY(link_send(r->link, r->sql.data, r->sql.size, err));
    TU_TRY(link_receive(r->link, true, err));
    tu_batch *batch = tu_batch_new(r->layout.decoded);
    tu_status st = TU_OK;
    size_t size = 0;
    while (st == TU_OK && link_next(r->link)) {
        st = put_row(r, batch, &size, err);
        if (st == TU_OK && r->read->max_bytes && *total + size > r->read->max_bytes)
            st = tu_error_set(err, TU_E_RANGE, "the rows are too large to be read at once");
        if (st == TU_OK && size >= r->source->host->memory_budget / 2) {
            st = hand_over(r, batch, rows, err);
            *total += size;
            size = 0;
        }
    }
    *total += size;
    if (st != TU_OK && !r->lost_table)
        abandon(r);
    else if (st == TU_OK)
        st = link_finish(r->link, err);
    if (st == TU_OK && batch->rows)
        st = hand_over(r, batch, rows, err);
    if (st == TU_OK) {
        r->queries_done++;
        r->rows_done = 0;
    }
    tu_batch_free(batch);
    return st;
}

static tu_status scan(reading *r, void *rows, tu_error *err)
{
    add_columns(r);
    TU_TRY(reading_add_chunk(r, err));
    return give_rows(r, rows, &(size_t){0}, err);
}

tu_status read_scan(void *handle, const tu_read *read, tu_rows *rows, tu_error *err)
{
    return reading_run(handle, read, true, scan, rows, err);
}

static void add_hex(reading *r, const char *before, cursor value, const char *after)
{
    tu_buffer_printf(&r->sql, "%sX'", before);
    tu_buffer_add_hex(&r->sql, value.at, cursor_left(&value));
    tu_buffer_printf(&r->sql, "'%s", after);
}

/* The first test can use an index. The second tells 'a' from 'A' and from 'a '. The literal is
 * of bytes, because MySQL drops one of two tests whose literals of text differ only in case or
 * accents, whatever the collation around them. */
static void add_text_test(reading *r, size_t index, cursor text)
{
    const column *c = &r->layout.columns[index];
    const char *name = reading_name(r, index);
    if (c->charset_name && c->kind <= COLUMN_BLOB && !memchr(text.at, '?', cursor_left(&text))) {
        tu_buffer_printf(&r->sql, "%s = ", name);
        add_hex(r, "CONVERT(CONVERT(", text, " USING utf8mb4)");
        tu_buffer_printf(&r->sql, " USING %s) COLLATE %s AND ", c->charset_name,
                         listed_collation(r->listed, index));
    }
    tu_buffer_printf(&r->sql, "CAST(CONVERT(%s USING utf8mb4) AS BINARY) = ", name);
    add_hex(r, "", text, "");
}

static void add_test(reading *r, size_t index, const tu_vector *values, size_t row, tu_buffer *text)
{
    const column *c = &r->layout.columns[index];
    const char *name = reading_name(r, index);
    size_t size;
    tu_span exact;
    text->size = 0;
    if (tu_text_equal(tu_vector_exact(values, row, &exact), TU_WHY_UNDECODABLE)) {
        tu_buffer_printf(&r->sql, "CAST(%s AS BINARY) = X'%.*s'", name, (int)exact.size - 2,
                         (const char *)exact.data + 2);
        return;
    }
    if (!tu_vector_is_valid(values, row)) {
        tu_buffer_printf(&r->sql, "%s IS NULL", name);
        return;
    }
    const void *value = tu_vector_get(values, row, &size);
    if (c->is->type.id == TU_BYTES && !values->width) {
        tu_buffer_printf(&r->sql, c->kind <= COLUMN_BLOB ? "%s = " : "CAST(%s AS BINARY) = ", name);
        add_hex(r, "", cursor_over(value, size), "");
        return;
    }
    /* Text that is replicated as bytes, such as a key with U+0000. */
    if (values->column->type.id == TU_BYTES)
        tu_buffer_add(text, value, size);
    else
        tu_value_print(text, values, row);
    if (c->kind == COLUMN_TIMESTAMP && strchr(tu_buffer_text(text), '+'))
        text->size = strcspn(text->data, "+");
    const char *printed = tu_buffer_text(text);
    bool is_plain =
        !printed[strspn(printed, "0123456789+-.e")] || values->column->type.id == TU_BOOL;
    if (c->kind == COLUMN_FLOAT && is_plain)
        tu_buffer_printf(&r->sql, "%s*1e0 = %.17e", name,
                         c->size == 4 ? strtof(printed, NULL) : strtod(printed, NULL));
    else if (c->kind <= COLUMN_YEAR)
        tu_buffer_printf(&r->sql, "%s = %s", name, is_plain && *printed ? printed : "NULL");
    else if (c->kind <= COLUMN_TIMESTAMP || c->kind >= COLUMN_UUID)
        tu_buffer_printf(&r->sql, "%s = %s", name, quoted_text(r->arena, printed));
    else
        add_text_test(r, index, cursor_over(text->data, text->size));
}

static tu_status add_key(reading *r, size_t row, tu_error *err)
{
    const tu_batch *keys = r->read->keys;
    tu_buffer text = {0};
    tu_status st = TU_OK;
    for (size_t i = 0; i < keys->schema->column_count && st == TU_OK; i++) {
        int index = tu_schema_find_id(r->layout.source_schema, keys->schema->columns[i]->id);
        tu_buffer_add_text(&r->sql, i ? " AND " : " OR ");
        if (index < 0)
            st = tu_error_set(err, TU_E_RECOPY, "it has no column \"%s\"",
                              keys->schema->columns[i]->name);
        else
            add_test(r, (size_t)index, keys->vectors[i], row, &text);
    }
    tu_buffer_free(&text);
    return st;
}

/* A transaction is in the binlog before it is visible. If the server cannot confirm that all are
 * visible, a locking read waits for those that wrote these rows. */
static tu_status find_ending(reading *r, const char **ending, tu_error *err)
{
    position head;
    tu_status st = log_head(&r->source->control, &head, err);
    if (st == TU_OK)
        st = log_await_visible(&r->source->control, &head, VISIBLE_WAIT_MS, err);
    position_free(&head);
    *ending = st == TU_E_UNABLE ? " LOCK IN SHARE MODE" : "";
    return st == TU_E_UNABLE ? TU_OK : st;
}

static bool is_new(tu_map *seen, const tu_batch *keys, size_t row)
{
    tu_buffer packed = {0};
    for (size_t i = 0; i < keys->schema->column_count; i++)
        tu_value_pack(&packed, keys->vectors[i], row);
    bool first = ++*tu_map_put(seen, packed.data, packed.size) == 0;
    tu_buffer_free(&packed);
    return first;
}

static tu_status fetch(reading *r, void *rows, tu_error *err)
{
    const tu_batch *keys = r->read->keys;
    const char *ending = "";
    size_t total = 0;
    tu_map seen = {0};
    tu_status st = r->snapshot ? TU_OK : find_ending(r, &ending, err);
    for (size_t row = 0; row < keys->rows && st == TU_OK;) {
        add_columns(r);
        tu_buffer_printf(&r->sql, " FROM %s WHERE FALSE", r->table);
        for (size_t end = TU_MIN(row + KEYS_AT_ONCE, keys->rows); row < end && st == TU_OK; row++)
            st = is_new(&seen, keys, row) ? add_key(r, row, err) : TU_OK;
        tu_buffer_add_text(&r->sql, ending);
        if (st == TU_OK)
            st = give_rows(r, rows, &total, err);
    }
    tu_map_free(&seen);
    return st;
}

tu_status read_fetch(void *handle, const tu_read *read, tu_rows *rows, tu_error *err)
{
    return reading_run(handle, read, false, fetch, rows, err);
}
