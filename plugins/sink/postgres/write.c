/* An epoch is one transaction. A target's rows are gathered in two staging tables, and applied when
 * the next target's rows arrive. Rows that cannot conflict with another row are copied straight
 * into the target. */
#include "sink/postgres/sink.h"

#include <stdlib.h>

enum {
    MOST_COLUMNS = 1600,
    /* Nothing vacuums a temporary table, and to truncate it each time would bloat the catalog. */
    STAGE_BYTES = 1 << 20,
    MANY_ROWS = 256, /* so many are worth a statement of their own */
    UPSERT_ONLY_MS = 600000
};

/* Sets of operations. */
enum {
    DELETES = 1 << TU_OP_DELETE,
    INSERTS = 1 << TU_OP_INSERT,
    UPDATES = 1 << TU_OP_UPDATE,
    NEW_ROWS = 0xFF & ~DELETES
};

/* The columns that a COPY carries. With none, it carries one NULL. */
typedef struct selection {
    size_t *indexes, count;
} selection;

static selection select_columns(const layout *l, bool is_delete)
{
    selection chosen = {tu_alloc(l->stored->column_count * sizeof(size_t)), 0};
    for (size_t i = 0; i < l->stored->column_count; i++)
        if (is_delete && l->is_keyed ? tu_schema_is_key(l->stored, i)
                                     : !l->columns[i].attribute->generated)
            chosen.indexes[chosen.count++] = i;
    return chosen;
}

static const column no_column = {.slot = "nothing", .wire = {"boolean"}};

static const column *column_at(const layout *l, selection chosen, size_t index)
{
    return chosen.count ? &l->columns[chosen.indexes[index]] : &no_column;
}

/* Appends the DDL that gives the staging table a column for each chosen one. */
static void prepare_stage(const sink *s, stage *to, selection chosen, tu_buffer *sql)
{
    const layout *l = s->layout;
    size_t count = TU_MAX(chosen.count, 1), missing = 0;
    for (size_t i = 0; i < count; i++)
        missing += tu_map_get_text(&to->slots, column_at(l, chosen, i)->slot) < 0;
    if (to->slots.count + missing > MOST_COLUMNS) {
        tu_buffer_printf(sql, "DROP TABLE %s; ", to->name);
        tu_map_free(&to->slots);
    }
    if (!to->slots.count)
        tu_buffer_printf(sql, "CREATE TEMPORARY TABLE %s ()%s; ", to->name,
                         s->link.is_per_transaction ? " ON COMMIT DROP" : "");
    for (size_t i = 0, added = 0; i < count && missing; i++) {
        const column *c = column_at(l, chosen, i);
        if (tu_map_get_text(&to->slots, c->slot) >= 0)
            continue;
        tu_map_set_text(&to->slots, c->slot, 0);
        tu_buffer_printf(sql, "%s%s ADD %s %s", added ? "," : "ALTER TABLE ", added ? "" : to->name,
                         c->slot, c->wire.name);
        added++;
    }
    tu_buffer_add_text(sql, missing ? "; " : "");
}

static size_t count_rows(const tu_batch *batch, unsigned ops)
{
    size_t count = 0;
    for (size_t row = 0; row < batch->rows; row++)
        count += ops >> batch->ops[row] & 1;
    return count;
}

/* In pieces, so that the server takes one in while the next is made. */
static tu_status send_rows(sink *s, const tu_batch *batch, selection chosen, unsigned ops,
                           size_t *bytes, tu_error *err)
{
    uint16_t count = htobe16((uint16_t)TU_MAX(chosen.count, 1));
    for (size_t row = 0; row < batch->rows;) {
        for (s->data.size = 0; row < batch->rows && s->data.size < PG_SEND_BYTES; row++) {
            if (!(ops >> batch->ops[row] & 1))
                continue;
            tu_buffer_add(&s->data, &count, sizeof count);
            if (!chosen.count)
                tu_buffer_add(&s->data, &(int32_t){-1}, sizeof(int32_t));
            for (const size_t *i = chosen.indexes; i < chosen.indexes + chosen.count; i++)
                encode_value(&s->data, batch->vectors[*i], row, s->layout->columns[*i].wire.oid);
        }
        *bytes += s->data.size;
        TU_TRY(pg_send_rows(&s->link, s->data.data, s->data.size, err));
    }
    return pg_end_rows(&s->link, err);
}

/* Only the server can read the exact text of a value that trueup's own type does not hold. */
static tu_status send_text_rows(sink *s, const tu_batch *batch, selection chosen, unsigned ops,
                                size_t *bytes, tu_error *err)
{
    tu_buffer scratch = {0};
    tu_status st = TU_OK;
    for (size_t row = 0; row < batch->rows && st == TU_OK;) {
        for (s->data.size = 0; row < batch->rows && s->data.size < PG_SEND_BYTES; row++)
            for (size_t i = 0; i < chosen.count && (ops >> batch->ops[row] & 1); i++) {
                encode_text(&s->data, batch->vectors[chosen.indexes[i]], row, &scratch);
                tu_buffer_add_char(&s->data, i + 1 < chosen.count ? '\t' : '\n');
            }
        *bytes += s->data.size;
        st = pg_send_rows(&s->link, s->data.data, s->data.size, err);
    }
    tu_buffer_free(&scratch);
    return st == TU_OK ? pg_end_copy(&s->link, err) : st;
}

static bool has_exact_texts(const tu_batch *batch, selection chosen)
{
    for (size_t i = 0; i < chosen.count; i++)
        if (batch->vectors[chosen.indexes[i]]->exact)
            return true;
    return false;
}

/* The rows with these operations, into a stage; without one, into the target. */
static tu_status copy_rows(sink *s, const tu_batch *batch, unsigned ops, stage *to, tu_error *err)
{
    const layout *l = s->layout;
    size_t rows = count_rows(batch, ops), bytes = 0;
    tu_buffer sql = {0};
    if (!rows)
        return TU_OK;
    selection chosen = select_columns(l, to == &s->deleted);
    if (to)
        prepare_stage(s, to, chosen, &sql);
    tu_buffer_printf(&sql, "COPY %s (", to ? to->name : l->relation.sql);
    for (size_t i = 0; i < TU_MAX(chosen.count, 1); i++) {
        const column *c = column_at(l, chosen, i);
        tu_buffer_printf(&sql, "%s%s", i ? ", " : "", to ? c->slot : c->name);
    }
    bool as_text = has_exact_texts(batch, chosen);
    tu_buffer_printf(&sql, ") FROM STDIN (FORMAT %s)", as_text ? "text" : "binary");
    tu_status st = as_text ? pg_run(&s->link, NULL, err, "%s", tu_buffer_text(&sql))
                           : pg_begin_rows(&s->link, tu_buffer_text(&sql), err);
    if (st == TU_OK)
        st = (as_text ? send_text_rows : send_rows)(s, batch, chosen, ops, &bytes, err);
    if (to) {
        to->rows += rows;
        to->updates += count_rows(batch, ops & UPDATES);
        to->bytes += bytes + 32 * rows;
    }
    tu_buffer_free(&sql);
    free(chosen.indexes);
    /* Do not keep the memory of one huge value. */
    if (s->data.capacity > 16 * s->host->memory_budget)
        tu_buffer_free(&s->data);
    return st;
}

static void clear_stage(stage *from, tu_buffer *sql)
{
    if (from->rows)
        tu_buffer_printf(sql, "%s %s; ", from->bytes > STAGE_BYTES ? "TRUNCATE" : "DELETE FROM",
                         from->name);
    from->bytes = from->bytes > STAGE_BYTES ? 0 : from->bytes;
    from->rows = from->updates = 0;
}

static tu_status delete_by_value(sink *s, tu_arena *arena, tu_error *err)
{
    PGresult *r;
    TU_TRY(pg_run(&s->link, &r, err, "%s", merge_delete(arena, s->layout, s->deleted.name)));
    size_t missed = s->deleted.rows - strtoull(PQcmdTuples(r), NULL, 10);
    PQclear(r);
    /* A trigger or a cascade in the sink may have removed them first. */
    if (missed && s->target->has_all_rows &&
        (s->skips_triggers || !s->layout->relation.has_triggers))
        return tu_error_set(err, TU_E_RECOPY, "the source has deleted %zu rows that are not in %s",
                            missed, s->layout->relation.sql);
    if (missed)
        tu_log(s->host, TU_LOG_WARNING,
               "the source has deleted %zu rows that are not in %s. If the table had a snapshot, "
               "run `trueup verify`",
               missed, s->layout->relation.sql);
    return TU_OK;
}

/* An update is cheaper than an upsert, which locks each row first. It runs what `sql` has so far.
 */
static tu_status try_update(sink *s, tu_arena *arena, tu_buffer *sql, bool *is_done, tu_error *err)
{
    const layout *l = s->layout;
    bool pays =
        l->is_keyed && !l->replaces && s->rows.updates == s->rows.rows && s->rows.rows >= MANY_ROWS;
    const char *update = pays ? merge_update(arena, l, s->rows.name) : NULL;
    PGresult *r;
    if (!update)
        return TU_OK;
    TU_TRY(pg_run(&s->link, &r, err, "%s%s", tu_buffer_text(sql), update));
    *is_done = strtoull(PQcmdTuples(r), NULL, 10) == s->rows.rows;
    PQclear(r);
    sql->size = 0;
    return TU_OK;
}

/* With a key, an epoch has each key once, but a deleted key may compare equal to an inserted one,
 * so deletes come first. Without a key, an epoch may delete a row that it inserted, so deletes come
 * last. */
static tu_status apply_staged(sink *s, tu_arena *arena, tu_buffer *sql, tu_error *err)
{
    const layout *l = s->layout;
    if (s->deleted.rows && l->is_keyed)
        tu_buffer_printf(sql, "%s; ", merge_delete(arena, l, s->deleted.name));
    if (s->rows.rows && l->replaces)
        tu_buffer_printf(sql, "%s; ", merge_delete(arena, l, s->rows.name));
    if (s->rows.rows && identity_needs_update(l)) {
        if (sql->size)
            TU_TRY(pg_run(&s->link, NULL, err, "%s", tu_buffer_text(sql)));
        sql->size = 0;
        TU_TRY(identity_update(s, arena, l, s->rows.name, true, err));
    }
    bool is_done = !s->rows.rows;
    TU_TRY(try_update(s, arena, sql, &is_done, err));
    if (!is_done)
        tu_buffer_printf(sql, "%s; ", merge_insert(arena, l, s->rows.name, true));
    if (s->deleted.rows && !l->is_keyed) {
        TU_TRY(pg_run(&s->link, NULL, err, "%s", tu_buffer_text(sql)));
        TU_TRY(delete_by_value(s, arena, err));
        sql->size = 0;
    }
    clear_stage(&s->deleted, sql);
    clear_stage(&s->rows, sql);
    return pg_run(&s->link, NULL, err, "%s", tu_buffer_text(sql));
}

static tu_status apply_stages(sink *s, tu_error *err)
{
    tu_buffer sql = {0};
    if (!s->rows.rows && !s->deleted.rows)
        return TU_OK;
    tu_arena *arena = tu_arena_new();
    tu_status st = apply_staged(s, arena, &sql, err);
    tu_buffer_free(&sql);
    tu_arena_free(arena);
    return st;
}

tu_status sink_flush(sink *s, tu_error *err)
{
    return sink_end_call(s, s->target, apply_stages(s, err), err);
}

tu_status sink_begin(void *handle, tu_error *err)
{
    sink *s = handle;
    /* A trigger expects the default search_path. */
    tu_status st = sink_open_transaction(s, "SET LOCAL search_path TO DEFAULT", err);
    s->in_epoch = true;
    return sink_end_call(s, NULL, st, err);
}

/* Binary values would pass silently into a column of another type. */
static tu_status enter_target(sink *s, const tu_target *target, tu_error *err)
{
    bool is_same;
    TU_TRY(layout_of(s, target, false, &s->layout, err));
    TU_TRY(relation_lock(s, &s->layout->relation, &is_same, err));
    if (!is_same)
        TU_TRY(layout_of(s, target, true, &s->layout, err));
    s->target = target;
    return TU_OK;
}

static tu_status check_full_old_rows(const tu_batch *batch, tu_error *err)
{
    bool is_complete = !memchr(batch->ops, TU_OP_UPDATE, batch->rows);
    for (size_t i = 0; i < batch->schema->column_count; i++)
        is_complete &= !batch->vectors[i]->absent_count;
    if (is_complete)
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE, "it has no key, and a change does not include the full old row");
    return tu_error_hint(err, "Give it a primary key, or have the source log its old rows.");
}

/* The operations whose rows are not expected to conflict with existing rows. */
static unsigned direct_ops(const sink *s, const tu_batch *batch)
{
    const layout *l = s->layout;
    if (!l->is_direct || (l->is_keyed && tu_clock_ms() < s->upserts_until))
        return 0;
    if (!l->is_keyed || batch->ops[0] == TU_OP_COPY)
        return NEW_ROWS;
    return l->relation.index_count == 1 && !(l->stored->flags & TU_SCHEMA_INSERTS_ONLY) &&
                   count_rows(batch, INSERTS) >= MANY_ROWS
               ? INSERTS
               : 0;
}

static tu_status write_rows(sink *s, const tu_batch *batch, tu_error *err)
{
    const layout *l = s->layout;
    bool appends = s->config->mode == MODE_INSERT;
    unsigned direct = direct_ops(s, batch);
    if (!l->is_keyed && !appends)
        TU_TRY(check_full_old_rows(batch, err));
    tu_status st = copy_rows(s, batch, direct, NULL, err);
    /* An interrupted snapshot reads a row twice if it has moved, and is ahead of the stream. */
    if (st != TU_OK && l->is_keyed && pg_failed_with(&s->link, "23505")) {
        s->upserts_until = tu_clock_ms() + UPSERT_ONLY_MS;
        return tu_error_set(err, TU_E_RETRY, "%s has some of these rows already", l->relation.sql);
    }
    TU_TRY(st);
    TU_TRY(copy_rows(s, batch, NEW_ROWS & ~direct, &s->rows, err));
    if (!appends)
        return copy_rows(s, batch, DELETES, &s->deleted, err);
    size_t deletes = count_rows(batch, DELETES);
    if (deletes)
        s->host->count(s->host, "postgres_deletes_left_out", (int64_t)deletes);
    return TU_OK;
}

static tu_status write_marked_rows(sink *s, const tu_batch *batch, tu_error *err)
{
    const layout *usual = s->layout;
    layout *wider = NULL;
    tu_batch *marked = NULL;
    TU_TRY(apply_stages(s, err));
    tu_status st = unchanged_mark(s, batch, &wider, &marked, err);
    if (st == TU_OK) {
        s->layout = wider;
        if ((st = write_rows(s, marked, err)) == TU_OK)
            st = apply_stages(s, err);
        s->layout = usual;
    }
    tu_batch_free(marked);
    if (wider)
        layout_free(wider);
    return st;
}

tu_status sink_write(void *handle, const tu_target *target, const tu_batch *batch, tu_error *err)
{
    sink *s = handle;
    tu_status st = TU_OK;
    if (s->target != target) {
        TU_TRY(sink_flush(s, err));
        if ((st = enter_target(s, target, err)) == TU_OK)
            st = origin_label_rows(s, target, batch, err);
    }
    if (st == TU_OK)
        st = enum_add_for_rows(s, batch, err);
    if (st == TU_OK && s->config->mode == MODE_INSERT && batch_has_unchanged(s->layout, batch))
        st = write_marked_rows(s, batch, err);
    else if (st == TU_OK)
        st = write_rows(s, batch, err);
    TU_TRY(sink_end_call(s, target, st, err));
    return batch->ops[0] == TU_OP_COPY ? sink_flush(s, err) : TU_OK;
}
