/* One table's turn in a cycle: its rows are read and compared with its index, and those that differ
 * are emitted. Any row may be read twice, so a position can lie anywhere in a pass. */
#include "source/odbc/source.h"

#include <stdlib.h>

enum {
    SLICE_MS = 100,
    ROWS_PER_CLOCK_CHECK = 256,
    WORTH_SAVING_MS = 200 /* the time of a cheaper scan is not worth a write */
};

void reconcile_end(source *s)
{
    query_close(&s->query);
    pass_end(&s->pass);
}

static bool sink_appends(const source *s)
{
    return s->host->flags & TU_HOST_SINK_APPENDS;
}

/* Whether the index knows what the sink holds. With a key, rows whose hashes are outdated can
 * simply be sent again. */
static bool index_fits(const source *s, const table_state *p, const row_index *x)
{
    const tu_schema *table = p->table->schema;
    return x->state == INDEX_WHOLE && x->snapshot == state_snapshot(p) && p->serial >= x->oldest &&
           p->serial <= x->serial && index_has_key_of(x, table) &&
           (index_has_columns_of(x, table) || (table->key_count && !sink_appends(s)));
}

static bool awaits_snapshot(const table_state *p, const row_index *x)
{
    return x->state == INDEX_LOCKED || ((x->state == INDEX_PLANNED || x->state == INDEX_BEGUN) &&
                                        x->snapshot == state_snapshot(p) && !p->has_serial);
}

/* A table that has no snapshot, or cannot be re-snapshotted, continues from its offset. */
static tu_status replace_index(source *s, const table_state *p, tu_error *err)
{
    row_index *x = &s->pass.index;
    if (p->table->after && s->config->reconcile && !sink_appends(s))
        return tu_error_set(
            err, TU_E_RECOPY,
            "its row index in %s/odbc is missing or outdated, so its deletes cannot "
            "be found",
            s->host->state_dir);
    if (p->has_serial)
        tu_log(s->host, TU_LOG_WARNING,
               "table %s gets a new row index. Changes that did not increase the offset since its "
               "last reconciliation are missed; `trueup verify` finds them",
               p->table->schema->qualified);
    index_close(x);
    TU_TRY(index_create(x, s->host, p->table->schema, state_snapshot(p), err));
    /* Above every serial number of an earlier index. */
    x->serial = x->oldest = TU_MAX(tu_wall_micros(), p->serial + 1);
    return TU_OK;
}

static tu_status adopt_index(table_state *p, row_index *x, tu_error *err)
{
    if (!p->is_known && x->serial > p->serial)
        TU_TRY(index_rewind(x, p->serial, err));
    if (!p->is_known) {
        p->scanned_at = x->scanned_at;
        p->cost = x->cost;
    }
    p->is_known = p->has_serial = true;
    index_take_columns(x, p->table->schema);
    return TU_OK;
}

static bool has_new_rows(const table_state *p)
{
    return p->highest && !tu_text_equal(p->highest, p->offset);
}

/* Leaves ROWS_NONE if there is nothing to read. */
static tu_status choose_pass(source *s, table_state *p, pass_kind *kind, range *rows, tu_error *err)
{
    row_index *x = &s->pass.index;
    if (p->is_known && !has_new_rows(p) && !schedule_is_due(s, p))
        return TU_OK;
    TU_TRY(index_open(x, s->host, p->table->schema, false, err));
    if (awaits_snapshot(p, x)) {
        /* A snapshot that has yet to begin, or to begin again, will see all current rows. */
        p->reconciled = x->state == INDEX_LOCKED ? p->reconciled : s->sweeping;
        return TU_OK;
    }
    if (!index_fits(s, p, x)) {
        *kind = PASS_BASELINE;
        *rows = (range){ROWS_UP_TO, .last = p->offset};
        return replace_index(s, p, err);
    }
    TU_TRY(adopt_index(p, x, err));
    if (schedule_is_due(s, p)) {
        *kind = PASS_FULL;
        *rows = (range){ROWS_ALL};
    } else if (has_new_rows(p)) {
        *rows = (range){ROWS_BETWEEN, p->offset, p->highest};
    }
    return TU_OK;
}

tu_status reconcile_begin(source *s, table_state *p, tu_emitter *emitter, tu_error *err)
{
    pass_kind kind = PASS_INCREMENTAL;
    range rows = {ROWS_NONE};
    bool has_changed;
    int64_t began = tu_clock_ms();
    TU_TRY(choose_pass(s, p, &kind, &rows, err));
    TU_TRY(query_open(s, &s->query, p->table->schema, rows, err));
    TU_TRY(changes_emit(s, p, emitter, &has_changed, err));
    if (has_changed || rows.kind == ROWS_NONE) {
        reconcile_end(s);
        return TU_OK;
    }
    pass_begin(&s->pass, p->table->schema, kind);
    s->pass.spent = tu_clock_ms() - began;
    return TU_OK;
}

/* The index is committed first, because it can be rewound to a position but not advanced to one. */
static tu_status emit(source *s, table_state *p, tu_emitter *emitter, tu_error *err)
{
    pass *own = &s->pass;
    bool has_changes = own->index.has_changes;
    if (own->index.is_dirty)
        TU_TRY(index_commit(&own->index, err));
    if (has_changes || own->kind == PASS_BASELINE)
        p->serial = own->index.serial;
    if (own->batch->rows) {
        tu_batch *full = own->batch;
        own->batch = tu_batch_new(full->schema);
        emitter->batch(emitter, full);
    }
    states_emit(s, emitter);
    return TU_OK;
}

static tu_status finish(source *s, table_state *p, tu_emitter *emitter, tu_error *err)
{
    pass *own = &s->pass;
    row_index *x = &own->index;
    bool moves = own->kind != PASS_BASELINE && has_new_rows(p);
    if (own->kind != PASS_INCREMENTAL) {
        x->scanned_at = p->scanned_at = tu_wall_micros();
        x->cost = p->cost = own->spent;
        x->is_dirty |= own->spent >= WORTH_SAVING_MS || own->kind == PASS_BASELINE;
        x->state = INDEX_WHOLE;
        p->is_known = p->has_serial = true;
    }
    if (own->kind == PASS_FULL)
        TU_TRY(index_purge(x, p->saved_serial, err));
    char *former = p->offset;
    p->offset = tu_strdup(moves ? p->highest : former);
    tu_status st = moves || x->is_dirty ? emit(s, p, emitter, err) : TU_OK;
    free(st == TU_OK ? former : p->offset);
    p->offset = st == TU_OK ? p->offset : former;
    if (st == TU_OK && own->kind == PASS_FULL) {
        p->reconciled = s->sweeping;
        s->host->count(s->host, "odbc_reconciliations", 1);
    }
    reconcile_end(s);
    return st;
}

static tu_status take_row(source *s, bool *is_done, tu_error *err)
{
    pass *own = &s->pass;
    bool has_row, is_changed, is_baseline = own->kind == PASS_BASELINE;
    TU_TRY(query_next(&s->query, &has_row, err));
    if (!has_row) {
        query_close(&s->query);
        own->is_read = true;
        *is_done = own->kind != PASS_FULL;
        return TU_OK;
    }
    TU_TRY(pass_compare_row(own, &s->query, is_baseline ? ENTRY_OF_BASELINE : ENTRY_OF_CHANGE,
                            &is_changed, err));
    return is_changed && !is_baseline ? query_put_row(&s->query, own->batch, TU_OP_INSERT, err)
                                      : TU_OK;
}

/* The index holds no values, and without a key only those would find the row in the sink. */
static tu_status take_delete(source *s, table_state *p, bool *is_done, tu_error *err)
{
    pass *own = &s->pass;
    bool is_found, was_given;
    TU_TRY(index_take_unseen(&own->index, &own->key, &is_found, &was_given, err));
    p->has_lost_row = is_found && was_given && !own->keys && !sink_appends(s);
    *is_done = !is_found || p->has_lost_row;
    return is_found && own->keys ? pass_put_delete(own, err) : TU_OK;
}

tu_status reconcile_some(source *s, table_state *p, tu_emitter *emitter, tu_error *err)
{
    pass *own = &s->pass;
    int64_t began = tu_clock_ms();
    bool is_done = false, is_full = false;
    for (size_t count = 1; !is_done && !is_full; count++) {
        TU_TRY(own->is_read ? take_delete(s, p, &is_done, err) : take_row(s, &is_done, err));
        is_full = own->batch->rows && tu_batch_bytes(own->batch) >= s->host->memory_budget;
        if (count % ROWS_PER_CLOCK_CHECK == 0 && tu_clock_ms() - began >= SLICE_MS)
            break;
    }
    own->spent += tu_clock_ms() - began;
    if (p->has_lost_row) {
        p->has_failed = p->is_out = true;
        reconcile_end(s);
        return TU_OK;
    }
    if (is_done)
        return finish(s, p, emitter, err);
    return is_full ? emit(s, p, emitter, err) : TU_OK;
}
