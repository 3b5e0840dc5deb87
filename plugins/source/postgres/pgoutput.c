#include "source/postgres/pgoutput.h"

#include "common/pg/wire.h"

#include <stdlib.h>

enum { MAX_COLUMNS = 1664 };

/* A table of the setup. */
typedef struct followed {
    const tu_schema *schema;
    const pg_table *table;
    const pg_column **columns;
    uint64_t after;
    size_t row_bytes;
    tu_error *fault; /* from the start; told at the first chance */
    bool failed;
    tu_batch *batch;
    size_t leaves_truncated;
} followed;

/* A leaf, as the last Relation message described it. */
typedef struct relation {
    Oid oid;
    followed *table;
    size_t column_count;
    int *places;       /* for each wanted column, its place in a tuple, or -1 */
    bool *identifies;  /* for each wanted column, whether an old tuple has it */
    const char *unfit; /* why its rows cannot be read, or NULL */
} relation;

/* One value of a tuple. The kind is n (NULL), u (unchanged), t (text) or b (binary). */
typedef struct cell {
    char kind;
    uint32_t size;
    const char *data;
} cell;

struct decoder {
    tu_arena *arena;
    size_t budget;
    followed *tables;
    size_t table_count;
    relation *relations; /* by oid */
    size_t relation_count;
    followed **filling; /* those that have a batch */
    size_t filling_count;
    bool has_faults;

    position done, emitted;
    bool in_transaction;
    uint64_t commit_lsn, changes_seen;
    tu_origin origin;
    uint64_t version;
    size_t bytes, transaction_bytes;
    cell old[MAX_COLUMNS], new[MAX_COLUMNS];
};

static int by_oid(const void *left, const void *right)
{
    const relation *a = left, *b = right;
    return (a->oid > b->oid) - (a->oid < b->oid);
}

static void follow_table(decoder *d, followed *t, const pg_catalog *catalog,
                         const tu_source_table *wanted)
{
    size_t count = wanted->schema->column_count;
    position after = {0};
    tu_error fault;
    if (wanted->after)
        position_parse(wanted->after, &after);
    *t = (followed){.schema = wanted->schema, .after = after.lsn, .row_bytes = 32 + 8 * count};
    t->table = catalog_find(catalog, t->schema->qualified);
    t->columns = tu_arena_alloc(d->arena, count * sizeof(pg_column *));
    if (catalog_match(t->table, t->schema, t->columns, &fault) != TU_OK) {
        t->fault = memcpy(tu_arena_alloc(d->arena, sizeof fault), &fault, sizeof fault);
        t->failed = d->has_faults = true;
        return;
    }
    for (size_t i = 0; i < t->table->leaf_count; i++) {
        relation r = {
            .oid = t->table->leaves[i].oid, .table = t, .unfit = "the server did not describe it"};
        r.places = tu_arena_alloc(d->arena, count * sizeof(int));
        r.identifies = tu_arena_alloc(d->arena, count * sizeof(bool));
        TU_PUSH(d->relations, d->relation_count, r);
    }
}

decoder *decoder_new(const pg_catalog *catalog, const tu_setup *setup, position from, size_t budget)
{
    decoder *d = tu_alloc(sizeof *d);
    d->arena = tu_arena_new();
    d->budget = budget;
    d->done = d->emitted = from;
    d->table_count = setup->table_count;
    d->tables = tu_arena_alloc(d->arena, d->table_count * sizeof *d->tables);
    d->filling = tu_arena_alloc(d->arena, d->table_count * sizeof(followed *));
    for (size_t i = 0; i < d->table_count; i++)
        follow_table(d, &d->tables[i], catalog, setup->tables[i]);
    if (d->relations)
        qsort(d->relations, d->relation_count, sizeof *d->relations, by_oid);
    return d;
}

void decoder_free(decoder *d)
{
    if (!d)
        return;
    for (size_t i = 0; i < d->filling_count; i++)
        tu_batch_free(d->filling[i]->batch);
    free(d->relations);
    tu_arena_free(d->arena);
    free(d);
}

bool decoder_reads_binary(const decoder *d)
{
    for (size_t i = 0; i < d->table_count; i++) {
        const followed *t = &d->tables[i];
        for (size_t c = 0; !t->failed && c < t->schema->column_count; c++)
            if (!pg_codec_reads_binary(&t->columns[c]->codec, t->schema->columns[c]->type))
                return false;
    }
    return true;
}

position decoder_position(const decoder *d)
{
    return d->done;
}

static relation *find_relation(const decoder *d, Oid oid)
{
    return d->relations ? bsearch(&(relation){.oid = oid}, d->relations, d->relation_count,
                                  sizeof(relation), by_oid)
                        : NULL;
}

/* Notes one column of a Relation message. Gives why the table no longer matches, or NULL. */
static const char *describe_column(decoder *d, relation *r, size_t place, wire *w)
{
    const followed *t = r->table;
    bool identifies = wire_u8(w) & 1;
    const char *name = wire_string(w);
    Oid type = wire_u32(w);
    int32_t modifier = (int32_t)wire_u32(w);
    const pg_column *column = NULL;
    for (size_t i = 0; i < t->table->column_count && !column; i++)
        if (strcmp(t->table->columns[i].name, name) == 0)
            column = &t->table->columns[i];
    if (!column)
        return tu_arena_format(d->arena, "column \"%s\" was added or renamed", name);
    for (size_t i = 0; i < t->schema->column_count; i++) {
        if (t->columns[i] != column)
            continue;
        r->places[i] = (int)place;
        r->identifies[i] = identifies;
        if (column->type_oid != type || column->modifier != modifier)
            return tu_arena_format(d->arena, "column \"%s\" changed its type", name);
    }
    return NULL;
}

static void take_relation(decoder *d, wire *w)
{
    relation *r = find_relation(d, wire_u32(w));
    if (!r) {
        w->at = w->end;
        return;
    }
    const tu_schema *schema = r->table->schema;
    wire_string(w);
    wire_string(w);
    wire_u8(w); /* the kind of identity, which the columns' flags spell out */
    r->column_count = wire_u16(w);
    r->unfit = NULL;
    for (size_t i = 0; i < schema->column_count; i++)
        r->places[i] = -1;
    for (size_t place = 0; place < r->column_count && !w->overrun; place++) {
        const char *unfit = describe_column(d, r, place, w);
        r->unfit = r->unfit ? r->unfit : unfit;
    }
    for (size_t i = 0; i < schema->column_count && !r->unfit; i++) {
        if (r->places[i] < 0 && !(schema->columns[i]->flags & TU_COLUMN_UNLOGGED))
            r->unfit =
                tu_arena_format(d->arena, "column \"%s\" was dropped", schema->columns[i]->name);
        else if (!r->identifies[i] && tu_schema_is_key(schema, i))
            r->unfit = "its key or its replica identity changed";
    }
}

static void read_tuple(wire *w, const relation *r, cell *cells)
{
    size_t count = wire_u16(w);
    w->overrun |= count != r->column_count || count > MAX_COLUMNS;
    for (size_t i = 0; i < count && !w->overrun; i++) {
        cell *c = &cells[i];
        c->kind = (char)wire_u8(w);
        if (c->kind == 't' || c->kind == 'b') {
            c->size = wire_u32(w);
            c->data = wire_bytes(w, c->size);
        } else if (c->kind != 'n' && c->kind != 'u') {
            w->overrun = true;
        }
    }
}

/* Adds the new row if `has_new`, else the old one. An old row has only what identifies it; the
 * rest of it arrives as NULL, but is not known. */
static tu_status add_row(decoder *d, const relation *r, tu_op op, bool has_old, bool has_new,
                         tu_error *err)
{
    followed *t = r->table;
    if (!t->batch) {
        t->batch = tu_batch_new(t->schema);
        d->filling[d->filling_count++] = t;
    }
    tu_batch_add_row(t->batch, op, d->version, &d->origin);
    for (size_t i = 0; i < t->schema->column_count; i++) {
        tu_vector *vector = t->batch->vectors[i];
        int place = r->places[i];
        const cell *c = place >= 0 && has_new ? &d->new[place] : NULL;
        if (place >= 0 && (!c || c->kind == 'u'))
            c = has_old && r->identifies[i] ? &d->old[place] : NULL;
        if (!c || c->kind == 'u')
            tu_vector_put_absent(vector);
        else if (c->kind == 'n')
            tu_vector_put_null(vector);
        else if (c->kind == 't')
            TU_TRY(pg_decode_text(&t->columns[i]->codec, vector, c->data, c->size, err));
        else
            TU_TRY(pg_decode_binary(&t->columns[i]->codec, vector, c->data, c->size, err));
    }
    return TU_OK;
}

static void give_up(followed *t, tu_emitter *emitter, const tu_error *fault)
{
    t->failed = true;
    emitter->fault(emitter, t->schema->qualified, fault);
}

/* Whether the transaction is one that the table's copy does not hold. */
static bool wants_changes(const decoder *d, const relation *r)
{
    return r && !r->table->failed && d->commit_lsn >= r->table->after;
}

static void take_row(decoder *d, char action, wire *w, tu_emitter *emitter)
{
    const relation *r = find_relation(d, wire_u32(w));
    size_t size = (size_t)(w->end - w->at);
    tu_error fault;
    if (!wants_changes(d, r) || r->unfit) {
        w->at = w->end;
        if (wants_changes(d, r)) {
            tu_error_fill(&fault, TU_E_TABLE, "its schema changed: %s", r->unfit);
            give_up(r->table, emitter, &fault);
        }
        return;
    }
    char kind = (char)wire_u8(w);
    bool has_old = kind == 'K' || kind == 'O';
    if (has_old)
        read_tuple(w, r, d->old);
    if (has_old && action == 'U')
        kind = (char)wire_u8(w);
    if (kind == 'N')
        read_tuple(w, r, d->new);
    w->overrun |= action == 'D' ? !has_old : kind != 'N';
    if (!wire_is_spent(w))
        return;

    tu_status st = TU_OK;
    if (has_old)
        st = add_row(d, r, action == 'D' ? TU_OP_DELETE : TU_OP_BEFORE, true, false, &fault);
    if (st == TU_OK && action != 'D')
        st = add_row(d, r, action == 'I' ? TU_OP_INSERT : TU_OP_UPDATE, has_old, true, &fault);
    if (st != TU_OK)
        give_up(r->table, emitter, &fault);
    d->version++;
    d->bytes += size + r->table->row_bytes;
    d->transaction_bytes += size + r->table->row_bytes;
}

bool decoder_can_flush(const decoder *d)
{
    return !d->in_transaction && (d->has_faults || d->done.lsn != d->emitted.lsn);
}

void decoder_flush(decoder *d, tu_emitter *emitter)
{
    for (size_t i = 0; d->has_faults && i < d->table_count; i++)
        if (d->tables[i].fault)
            give_up(&d->tables[i], emitter, d->tables[i].fault);
    for (size_t i = 0; i < d->filling_count; i++) {
        followed *t = d->filling[i];
        if (t->failed)
            tu_batch_free(t->batch);
        else
            emitter->batch(emitter, t->batch);
        t->batch = NULL;
    }
    d->has_faults = false;
    d->filling_count = d->bytes = d->transaction_bytes = d->version = 0;
    d->emitted = d->done;
    emitter->position(emitter, position_print(d->done).text, !d->done.changes);
}

/* Truncating all of a table's leaves empties it. The rows of only some cannot be told from the
 * others in the sink. */
static void take_truncate(decoder *d, wire *w, tu_emitter *emitter)
{
    uint32_t count = wire_u32(w);
    wire_u8(w); /* CASCADE and RESTART IDENTITY; all tables that it reached are listed */
    for (uint32_t i = 0; i < count && !w->overrun; i++) {
        const relation *r = find_relation(d, wire_u32(w));
        if (wants_changes(d, r))
            r->table->leaves_truncated++;
    }
    for (size_t i = 0; i < d->table_count && wire_is_spent(w); i++) {
        followed *t = &d->tables[i];
        tu_error fault;
        if (!t->leaves_truncated)
            continue;
        if (t->leaves_truncated == t->table->leaf_count) {
            emitter->change(emitter, &(tu_change){.size = sizeof(tu_change),
                                                  .kind = TU_CHANGE_TRUNCATE,
                                                  .table = t->schema->qualified,
                                                  .before = t->schema});
        } else {
            tu_error_fill(&fault, TU_E_RECOPY, "one of its partitions was truncated");
            give_up(t, emitter, &fault);
        }
        t->leaves_truncated = 0;
    }
}

static void take_change(decoder *d, char action, wire *w, tu_emitter *emitter, bool *emitted)
{
    /* An earlier run may have saved a position inside this transaction. */
    if (++d->changes_seen <= d->done.changes) {
        w->at = w->end;
        return;
    }
    if (action == 'T') {
        decoder_flush(d, emitter);
        take_truncate(d, w, emitter);
    } else {
        take_row(d, action, w, emitter);
    }
    d->done.changes = d->changes_seen;
    if (wire_is_spent(w) && (action == 'T' || d->transaction_bytes >= d->budget)) {
        decoder_flush(d, emitter);
        *emitted = true;
    }
}

static tu_status take_begin(decoder *d, wire *w, tu_error *err)
{
    d->commit_lsn = d->origin.log_offset = wire_u64(w);
    d->origin.commit_time = (int64_t)(wire_u64(w) + PG_EPOCH_MICROS);
    d->origin.transaction = wire_u32(w);
    if (!w->overrun &&
        (d->commit_lsn < d->done.lsn || (d->done.changes && d->commit_lsn != d->done.lsn)))
        return tu_error_set(err, TU_E_POSITION_LOST,
                            "the server sent the transaction at %s, which does not follow %s",
                            position_print((position){d->commit_lsn, 0}).text,
                            position_print(d->done).text);
    d->done.lsn = d->commit_lsn;
    d->in_transaction = true;
    d->changes_seen = d->transaction_bytes = 0;
    return TU_OK;
}

static void take_commit(decoder *d, wire *w, tu_emitter *emitter, bool *emitted)
{
    wire_u8(w);
    w->overrun |= wire_u64(w) != d->commit_lsn;
    uint64_t end = wire_u64(w);
    wire_u64(w);
    if (!wire_is_spent(w))
        return;
    d->done = (position){end, 0};
    d->in_transaction = false;
    if (d->bytes >= d->budget / 2) {
        decoder_flush(d, emitter);
        *emitted = true;
    }
}

void decoder_advance(decoder *d, uint64_t lsn)
{
    if (!d->in_transaction && !d->done.changes)
        d->done.lsn = TU_MAX(d->done.lsn, lsn);
}

tu_status decoder_take(decoder *d, const char *message, size_t size, tu_emitter *emitter,
                       bool *emitted, tu_error *err)
{
    wire w = wire_over(message, size);
    char action = (char)wire_u8(&w);
    if (action == 'B' && !d->in_transaction)
        TU_TRY(take_begin(d, &w, err));
    else if (action == 'C' && d->in_transaction)
        take_commit(d, &w, emitter, emitted);
    else if (action == 'R')
        take_relation(d, &w);
    else if ((action == 'I' || action == 'U' || action == 'D' || action == 'T') &&
             d->in_transaction)
        take_change(d, action, &w, emitter, emitted);
    else if (action == 'Y' || action == 'O') /* a type's name, a transaction's origin */
        w.at = w.end;
    else
        w.overrun = true;
    if (wire_is_spent(&w))
        return TU_OK;
    return tu_error_set(err, TU_E_FAILED, "cannot read a message of kind 0x%02x in the log at %s",
                        (uint8_t)action, position_print(d->done).text);
}
