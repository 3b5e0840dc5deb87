/* Rows by binary COPY: a chunk under the snapshot, or the rows of some keys as they are now. */
#include "common/pg/wire.h"
#include "source/postgres/source.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_BATCH_ROWS = 16384, COPY_HEADER_BYTES = 19 };

typedef struct reading {
    source *source;
    const tu_read *read;
    tu_arena *arena;
    const pg_table *table;
    const pg_column **columns;
    bool *binary;
    tu_buffer sql;
} reading;

static tu_status connect_reader(source *s, tu_error *err)
{
    if (s->reader.conn)
        return TU_OK;
    TU_TRY(pg_connect(&s->reader, &s->config->address, "read", false, err));
    /* A chunk must be read by its range of pages, and so in the same order each time. */
    return pg_run(&s->reader, NULL, err,
                  "SET enable_seqscan = off; SET synchronize_seqscans = off");
}

/* A handle lives for one snapshot at most, and a table that changes is parked, so what was read
 * once stays good. */
static tu_status describe(reading *r, tu_error *err)
{
    source *s = r->source;
    const tu_schema *wanted = r->read->schema;
    for (size_t i = s->described_count; i-- > 0 && !r->table;)
        r->table = catalog_find(s->described[i], wanted->qualified);
    if (!r->table) {
        pg_catalog *catalog = NULL;
        /* A copy goes from table to table and does not come back. */
        if (r->read->snapshot && s->described_count)
            catalog_free(s->described[--s->described_count]);
        tu_status st = catalog_read(&s->reader, s->publication, wanted, NULL, NULL, &catalog, err);
        if (st != TU_OK || !catalog->table_count) {
            catalog_free(catalog);
            return st != TU_OK ? st : catalog_match(NULL, wanted, NULL, err);
        }
        TU_PUSH(s->described, s->described_count, catalog);
        r->table = catalog->tables;
    }
    r->columns = tu_arena_alloc(r->arena, wanted->column_count * sizeof(pg_column *));
    r->binary = tu_arena_alloc(r->arena, wanted->column_count * sizeof(bool));
    return catalog_match(r->table, wanted, r->columns, err);
}

static void add_select_list(reading *r)
{
    tu_buffer_add_text(&r->sql, "COPY (SELECT ");
    for (size_t i = 0; i < r->read->schema->column_count; i++) {
        const char *name = pg_name(r->arena, r->columns[i]->name);
        r->binary[i] =
            pg_codec_reads_binary(&r->columns[i]->codec, r->read->schema->columns[i]->type);
        tu_buffer_add_text(&r->sql, i ? ", " : "");
        /* concat() prints as the log does; a cast to text does not for every type. */
        if (r->binary[i])
            tu_buffer_printf(&r->sql, "t.%s", name);
        else
            tu_buffer_printf(&r->sql, "CASE WHEN num_nulls(t.%s) = 0 THEN concat(t.%s) END", name,
                             name);
    }
}

static tu_status decode_row(const reading *r, wire w, tu_batch *batch, tu_error *err)
{
    size_t count = wire_u16(&w);
    if (count == UINT16_MAX)
        return TU_OK;
    tu_batch_add_row(batch, TU_OP_COPY, 0, NULL);
    for (size_t i = 0; i < count && count == batch->schema->column_count; i++) {
        uint32_t size = wire_u32(&w);
        const char *data = size == UINT32_MAX ? NULL : wire_bytes(&w, size);
        if (!data)
            tu_vector_put_null(batch->vectors[i]);
        else if (r->binary[i])
            TU_TRY(pg_decode_binary(&r->columns[i]->codec, batch->vectors[i], data, size, err));
        else
            TU_TRY(pg_decode_text(&r->columns[i]->codec, batch->vectors[i], data, size, err));
    }
    if (count != batch->schema->column_count || !wire_is_spent(&w))
        return tu_error_set(err, TU_E_FAILED, "PostgreSQL sent a row of COPY that cannot be read");
    return TU_OK;
}

/* The server sends each row as one message, the first with the header in front. */
static tu_status receive_rows(reading *r, tu_batch *batch, tu_rows *rows, tu_error *err)
{
    pg_link *link = &r->source->reader;
    size_t bytes = 0, row_bytes = 32 + 8 * batch->schema->column_count;
    for (bool first = true;;) {
        char *message;
        int size = PQgetCopyData(link->conn, &message, 1);
        if (size == 0) {
            TU_TRY(pg_receive(link, 100, err));
            continue;
        }
        if (size < 0) {
            TU_TRY(size == -1 ? pg_finish(link, NULL, err) : pg_fail(link, NULL, err));
            return batch->rows ? rows->take(rows, batch, err) : TU_OK;
        }
        wire w = wire_over(message, (size_t)size);
        if (first)
            wire_bytes(&w, COPY_HEADER_BYTES);
        first = false;
        tu_status st = decode_row(r, w, batch, err);
        PQfreemem(message);
        TU_TRY(st);
        bytes += (size_t)size + row_bytes;
        if (bytes >= r->source->host->memory_budget || batch->rows >= MAX_BATCH_ROWS) {
            TU_TRY(rows->take(rows, batch, err));
            tu_batch_clear(batch);
            bytes = 0;
        }
    }
}

static tu_status copy_out(reading *r, tu_rows *rows, tu_error *err)
{
    TU_TRY(pg_run(&r->source->reader, NULL, err, "%s) TO STDOUT (FORMAT binary)",
                  tu_buffer_text(&r->sql)));
    tu_batch *batch = tu_batch_new(r->read->schema);
    tu_status st = receive_rows(r, batch, rows, err);
    tu_batch_free(batch);
    return st;
}

/* A rewrite is not hidden by a snapshot: the new file would read as empty. */
static tu_status lock_leaf(reading *r, const pg_leaf *leaf, uint64_t filenode, tu_error *err)
{
    PGresult *result;
    TU_TRY(pg_run(&r->source->reader, &result, err,
                  "SELECT FROM ONLY %s LIMIT 0; SELECT %s::regclass::oid, pg_relation_filenode(%u)",
                  leaf->sql_name, pg_literal(r->arena, leaf->sql_name), leaf->oid));
    bool same = pg_int(result, 0, 0) == leaf->oid && pg_int(result, 0, 1) == leaf->filenode &&
                filenode == leaf->filenode;
    PQclear(result);
    return same ? TU_OK
                : tu_error_set(err, TU_E_RECOPY, "it was rewritten or truncated during its copy");
}

static tu_status scan(reading *r, tu_rows *rows, tu_error *err)
{
    pg_link *link = &r->source->reader;
    char *at;
    uint64_t oid = strtoull(r->read->chunk, &at, 10), filenode = strtoull(at, &at, 10);
    uint64_t first = strtoull(at, &at, 10), end = strtoull(at, NULL, 10);
    tu_status st =
        pg_run(link, NULL, err,
               "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT %s",
               pg_literal(r->arena, r->read->snapshot));
    if (st == TU_E_FAILED)
        return tu_error_set(err, TU_E_SNAPSHOT_LOST, "the copy's snapshot is gone: %s",
                            err->message);
    TU_TRY(st);
    TU_TRY(describe(r, err));
    const pg_leaf *leaf = NULL;
    for (size_t i = 0; i < r->table->leaf_count; i++)
        leaf = r->table->leaves[i].oid == oid ? &r->table->leaves[i] : leaf;
    if (!leaf)
        return tu_error_set(err, TU_E_RECOPY, "a part of it has gone since its copy began");
    TU_TRY(lock_leaf(r, leaf, filenode, err));

    add_select_list(r);
    tu_buffer_printf(&r->sql, " FROM ONLY %s t WHERE t.ctid >= '(%" PRIu64 ",0)'", leaf->sql_name,
                     first);
    if (end)
        tu_buffer_printf(&r->sql, " AND t.ctid < '(%" PRIu64 ",0)'", end);
    TU_TRY(copy_out(r, rows, err));
    return pg_run(link, NULL, err, "COMMIT");
}

/* `snapshot` is XMIN:XMAX:RUNNING,…; the log gives only the low half of a transaction's id. */
static bool shows(const char *snapshot, uint32_t transaction)
{
    char *at = strchr(snapshot, ':');
    if ((int32_t)(transaction - (uint32_t)strtoull(at + 1, &at, 10)) >= 0)
        return false;
    while (at[0] && at[1])
        if ((uint32_t)strtoull(at + 1, &at, 10) == transaction)
            return false;
    return true;
}

/* A commit is in the log before other sessions can see it, long before if a standby is slow. */
static tu_status await_visible(reading *r, tu_error *err)
{
    const tu_batch *keys = r->read->keys;
    for (;;) {
        PGresult *result;
        bool visible = true;
        TU_TRY(pg_run(&r->source->reader, &result, err, "SELECT pg_current_snapshot()"));
        for (size_t row = 0; row < keys->rows && visible; row++) {
            uint64_t transaction = keys->origins[row].transaction;
            if (transaction && (!row || transaction != keys->origins[row - 1].transaction))
                visible = shows(PQgetvalue(result, 0, 0), (uint32_t)transaction);
        }
        PQclear(result);
        if (visible)
            return TU_OK;
        TU_TRY(tu_sleep(r->source->host, 5, err));
    }
}

static void add_key_values(reading *r)
{
    const tu_batch *keys = r->read->keys;
    tu_buffer text = {0};
    for (size_t row = 0; row < keys->rows; row++) {
        tu_buffer_add_text(&r->sql, row ? ",(" : "(");
        for (size_t i = 0; i < keys->schema->column_count; i++) {
            text.size = 0;
            tu_buffer_add_text(&r->sql, i ? "," : "");
            tu_value_print(&text, keys->vectors[i], row);
            pg_add_literal(&r->sql, text.data, text.size);
        }
        tu_buffer_add_char(&r->sql, ')');
    }
    tu_buffer_free(&text);
}

static tu_status fetch(reading *r, tu_rows *rows, tu_error *err)
{
    const tu_schema *key = r->read->keys->schema;
    const pg_column **key_columns =
        tu_arena_alloc(r->arena, key->column_count * sizeof(pg_column *));
    TU_TRY(describe(r, err));
    TU_TRY(catalog_match(r->table, key, key_columns, err));
    TU_TRY(await_visible(r, err));

    add_select_list(r);
    tu_buffer_printf(&r->sql, " FROM %s%s t, (VALUES ", r->table->partitioned ? "" : "ONLY ",
                     r->table->sql_name);
    add_key_values(r);
    tu_buffer_add_text(&r->sql, ") k WHERE true");
    /* By the base type, so that no check of a domain runs under our role. */
    for (size_t i = 0; i < key->column_count; i++) {
        const pg_type *type = key_columns[i]->type;
        bool is_amount =
            key_columns[i]->codec.kind == PG_MONEY && key->columns[i]->type.id != TU_TEXT;
        tu_buffer_printf(&r->sql, " AND t.%s::%s %s k.column%zu%s::%s",
                         pg_name(r->arena, key_columns[i]->name), type->base_name, type->equals,
                         i + 1, is_amount ? "::numeric" : "", type->base_name);
    }
    return copy_out(r, rows, err);
}

static tu_status read_with(tu_status (*how)(reading *, tu_rows *, tu_error *), source *s,
                           const tu_read *read, tu_rows *rows, tu_error *err)
{
    TU_TRY(connect_reader(s, err));
    reading r = {.source = s, .read = read, .arena = tu_arena_new()};
    s->reader.sqlstate[0] = '\0';
    tu_status st = how(&r, rows, err);
    tu_buffer_free(&r.sql);
    tu_arena_free(r.arena);
    if (st == TU_OK)
        return TU_OK;
    /* What the server refuses for good, it refuses for this table. */
    if (st == TU_E_FAILED && s->reader.sqlstate[0]) {
        st = err->status = TU_E_TABLE;
        if (pg_failed_with(&s->reader, "42501"))
            tu_error_advise(err, "`trueup check --sql` prints the grants that are missing.");
    }
    pg_close(&s->reader);
    return st;
}

tu_status read_scan(void *handle, const tu_read *read, tu_rows *rows, tu_error *err)
{
    return read_with(scan, handle, read, rows, err);
}

tu_status read_fetch(void *handle, const tu_read *read, tu_rows *rows, tu_error *err)
{
    return read_with(fetch, handle, read, rows, err);
}
