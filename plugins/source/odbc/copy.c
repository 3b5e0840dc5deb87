/* The copy. No snapshot spans two connections, so a table is one chunk, read up to the highest
 * offset that it had before; the poll goes on from there. */
#include "source/odbc/source.h"

#include <inttypes.h>
#include <stdlib.h>

char *after_offset(const char *after, int64_t *looked_at)
{
    *looked_at = sweep_take_number(&after);
    return *after ? sweep_take_word(&after) : NULL;
}

tu_status copy_begin(void *handle, uint32_t flags, tu_waiting *waiting, char **name, tu_error *err)
{
    source *s = handle;
    (void)flags;
    (void)waiting;
    TU_TRY(link_open(s, err));
    s->snapshot = sweep_next_moment();
    *name = tu_strdup("now");
    return TU_OK;
}

void copy_end(void *handle)
{
    ((source *)handle)->snapshot = NO_MOMENT;
}

tu_status copy_locate(void *handle, const char *stream, tu_place where, char **position,
                      tu_error *err)
{
    if (where == TU_PLACE_HEAD)
        return sweep_locate(handle, stream, where, position, err);
    *position = sweep_position(((source *)handle)->snapshot, "");
    return TU_OK;
}

static tu_status explain(source *s, const tu_schema *table, tu_error *err)
{
    if (catalog_explain(s, table, err) == TU_E_UNABLE)
        err->status = TU_E_RECOPY;
    return link_conclude(s, tu_error_status(err));
}

tu_status copy_locate_table(void *handle, const tu_source_table *table, char **after, tu_error *err)
{
    tu_buffer text = {0};
    char *highest;
    if (query_highest(handle, table->schema, &highest, err) != TU_OK)
        return explain(handle, table->schema, err);
    tu_buffer_printf(&text, "%" PRId64, tu_wall_micros());
    if (highest)
        sweep_add_word(&text, highest);
    free(highest);
    *after = tu_buffer_take(&text);
    return TU_OK;
}

tu_status copy_split(void *handle, const tu_source_table *table, uint64_t rows, tu_texts *chunks,
                     tu_error *err)
{
    (void)handle;
    (void)rows;
    (void)err;
    chunks->add(chunks, table->after ? table->after : "");
    return TU_OK;
}

static tu_status pass_rows(source *s, query *q, tu_batch *batch, tu_rows *rows, tu_error *err)
{
    for (bool has_row = true; has_row;) {
        TU_TRY(query_next(q, &has_row, err));
        if (has_row)
            TU_TRY(query_put_row(q, batch, TU_OP_COPY, err));
        if (has_row ? tu_batch_bytes(batch) < s->host->memory_budget : !batch->rows)
            continue;
        TU_TRY(tu_sleep(s->host, 0, err));
        TU_TRY(rows->take(rows, batch, err));
        tu_batch_clear(batch);
    }
    return TU_OK;
}

static tu_status scan(source *s, const tu_read *read, range wanted, tu_rows *rows, tu_error *err)
{
    query *q = &s->query;
    if (query_open(s, q, read->schema, wanted, err) != TU_OK)
        return explain(s, read->schema, err);
    char *mark = mark_of(q);
    bool is_same = tu_text_equal(mark, read->mark);
    free(mark);
    if (!is_same)
        return tu_error_set(err, TU_E_RECOPY, "its columns have changed");
    query_want(q, read->schema);
    tu_batch *batch = tu_batch_new(read->schema);
    tu_status st = pass_rows(s, q, batch, rows, err);
    tu_batch_free(batch);
    return st;
}

tu_status copy_scan(void *handle, const tu_read *read, tu_rows *rows, tu_error *err)
{
    source *s = handle;
    int64_t looked_at, interval = s->config->interval;
    char *last = after_offset(read->chunk, &looked_at);
    /* As in a poll, transactions that were open then get their time to commit. */
    int64_t waited = TU_MAX(tu_wall_micros() - looked_at, 0) / 1000;
    tu_status st = tu_sleep(s->host, TU_MAX(interval - waited, 0), err);
    if (st == TU_OK)
        st = scan(s, read, (range){*read->chunk ? ROWS_UP_TO : ROWS_ALL, .last = last}, rows, err);
    query_close(&s->query);
    free(last);
    return link_conclude(s, st);
}
