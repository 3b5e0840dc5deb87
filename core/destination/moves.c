#include "destination/moves.h"

#include <stdlib.h>

enum { KEYS_AT_ONCE = 16384 };

typedef struct branch {
    tu_schema *schema;
    const tu_batch *batch; /* NULL if it got no row; else its lane owns it */
    target *target;
} branch;

struct move {
    branch *branches;
    size_t count;
};

move *move_new(batch_list *results)
{
    move *m = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < results->count; i++) {
        tu_batch *batch = results->items[i];
        bool moves = batch->schema->flags & TU_SCHEMA_MOVES;
        if (moves) {
            m = m ? m : tu_alloc(sizeof *m);
            TU_PUSH(m->branches, m->count,
                    ((branch){tu_schema_ref(batch->schema), batch->rows ? batch : NULL}));
        }
        if (moves && !batch->rows)
            tu_batch_free(batch);
        else
            results->items[kept++] = batch;
    }
    results->count = kept;
    return m;
}

void move_free(move *m)
{
    for (size_t i = 0; m && i < m->count; i++)
        tu_schema_unref(m->branches[i].schema);
    if (m)
        free(m->branches);
    free(m);
}

void move_stage(destination *d, move *m, const table *t, delivery *dl)
{
    const context *cx = d->cx;
    size_t kept = 0;
    if (!m || !dl || (cx->traits.flags & TU_SINK_APPENDS)) {
        move_free(m);
        return;
    }
    engine_lock(cx);
    for (size_t i = 0; i < m->count; i++) {
        branch to = m->branches[i];
        const char *name = to.schema->qualified;
        if ((to.target = table_find_target(t ? t : catalog_find_live(d->catalog, name), name)))
            m->branches[kept++] = to;
        else
            tu_schema_unref(to.schema);
    }
    engine_unlock(cx);
    m->count = kept;
    if (kept > 1)
        TU_PUSH(dl->moves, dl->move_count, m);
    else
        move_free(m);
}

target *move_target_at(const move *m, size_t index)
{
    return index < m->count ? m->branches[index].target : NULL;
}

/* The last row of a key in the epoch. */
typedef struct last_row {
    const tu_batch *keys;
    size_t row;
    bool stays;    /* it went to this target */
    bool is_found; /* the target has an earlier one, in the sink or in the epoch */
} last_row;

typedef struct search {
    target *target;
    tu_schema *key; /* in the sink's types; a value that they cannot hold is NULL */
    batch_list keys;
    tu_map index;
    last_row *rows;
    size_t count;
    tu_buffer packed, text;
} search;

static tu_schema *lenient_key(const target *tg)
{
    tu_schema *key = tu_schema_new(tg->desired_schema->space, tg->desired_schema->name,
                                   tg->desired_schema->flags);
    for (size_t i = 0; i < tg->desired_schema->key_count; i++) {
        const tu_column *given = tg->desired_schema->columns[tg->desired_schema->key[i]];
        int index = tu_schema_find_id(tg->bound.stored, given->id);
        tu_column *column = tu_schema_add_copy(key, tg->bound.stored->columns[index]);
        column->on_unfit = TU_UNFIT_SET_NULL;
        column->flags |= TU_COLUMN_NULLABLE | (given->flags & TU_COLUMN_INFERRED);
        tu_schema_add_key(key, i);
    }
    return key;
}

/* The string "01" is another key than the number 1, though a column of numbers would take it. */
static bool is_same_value(search *s, const tu_vector *typed, const tu_batch *batch, size_t row)
{
    int index = tu_schema_find(batch->schema, typed->column->name);
    if (!tu_vector_is_valid(typed, row))
        return false;
    if (!(typed->column->flags & TU_COLUMN_INFERRED) || typed->column->type.id == TU_TEXT ||
        index < 0 || !(batch->schema->columns[index]->flags & TU_COLUMN_FIELD))
        return true;
    tu_span value;
    value.data = tu_vector_get(batch->vectors[index], row, &value.size);
    if (*value.data != '"')
        return true;
    s->text.size = 0;
    tu_value_print(&s->text, typed, row);
    return s->text.size + 2 == value.size && !memcmp(s->text.data, value.data + 1, s->text.size);
}

static tu_status add_rows(search *s, const tu_batch *batch, bool stays, tu_error *err)
{
    tu_batch *keys;
    TU_TRY(fields_conform(batch, s->key, &keys, err));
    TU_PUSH(s->keys.items, s->keys.count, keys);
    for (size_t row = 0; row < keys->rows; row++) {
        bool fits = true;
        for (size_t i = 0; i < s->key->column_count; i++)
            fits = fits && is_same_value(s, keys->vectors[i], batch, row);
        if (!fits)
            continue;
        key_pack(&s->packed, keys, row, s->key->key, s->key->key_count);
        int64_t *index = tu_map_put(&s->index, s->packed.data, s->packed.size);
        if (*index < 0) {
            *index = (int64_t)s->count;
            TU_PUSH(s->rows, s->count, ((last_row){keys, row, stays}));
        }
        last_row *last = &s->rows[*index];
        if (keys->versions[row] > last->keys->versions[last->row])
            *last = (last_row){keys, row, stays, last->is_found};
        last->is_found |= stays;
    }
    return TU_OK;
}

static tu_status add_move(search *s, const move *m, tu_error *err)
{
    bool takes_part = false;
    for (size_t i = 0; i < m->count; i++)
        takes_part |= m->branches[i].target == s->target;
    for (size_t i = 0; i < m->count && takes_part; i++)
        if (m->branches[i].batch)
            TU_TRY(add_rows(s, m->branches[i].batch, m->branches[i].target == s->target, err));
    return TU_OK;
}

/* Most keys were never in this target, and a delete of each would fill it with tombstones. */
static tu_status look_up(worker *w, search *s, tu_error *err)
{
    row_finder sink = sink_finder(w, s->target);
    tu_batch *asked = tu_batch_new(s->key), *found = tu_batch_new(s->key);
    tu_status st = TU_OK;
    for (size_t i = 0; i < s->count && st == TU_OK; i++) {
        if (!s->rows[i].stays && !s->rows[i].is_found)
            tu_batch_append(asked, s->rows[i].keys, s->rows[i].row, 1);
        if (!asked->rows || (asked->rows < KEYS_AT_ONCE && i + 1 < s->count))
            continue;
        st = sink.public.find(&sink.public, asked, false, 0, found, err);
        for (size_t row = 0; row < found->rows; row++) {
            key_pack(&s->packed, found, row, s->key->key, s->key->key_count);
            const int64_t *index = tu_map_find(&s->index, s->packed.data, s->packed.size);
            if (index)
                s->rows[*index].is_found = true;
        }
        tu_batch_clear(asked);
        tu_batch_clear(found);
    }
    tu_batch_free(asked);
    tu_batch_free(found);
    return st;
}

static tu_batch *new_deletes(const search *s)
{
    tu_schema *schema = tu_schema_copy(s->target->desired_schema, NULL);
    for (size_t i = 0; i < schema->column_count; i++)
        schema->columns[i]->flags &= ~(uint32_t)TU_COLUMN_FIELD;
    for (size_t i = 0; i < schema->key_count; i++)
        schema->columns[schema->key[i]]->type = s->key->columns[i]->type;
    tu_batch *deletes = tu_batch_new(schema);
    tu_schema_unref(schema);
    return deletes;
}

/* It takes the version that an old row would have, just below the row that has replaced it. */
static void add_delete(tu_batch *deletes, const last_row *last)
{
    const tu_schema *schema = deletes->schema;
    tu_batch_add_row_like(deletes, TU_OP_DELETE, last->keys, last->row);
    deletes->versions[deletes->rows - 1]--;
    for (size_t i = 0; i < schema->key_count; i++)
        tu_vector_append(deletes->vectors[schema->key[i]], last->keys->vectors[i], last->row, 1);
    for (size_t i = 0; i < schema->column_count; i++)
        if (!tu_schema_is_key(schema, i))
            tu_vector_put_absent(deletes->vectors[i]);
}

tu_status moves_find_deletes(worker *w, const epoch *e, target *tg, tu_batch **deletes,
                             tu_error *err)
{
    *deletes = NULL;
    if (!e->move_count || !tg->desired_schema->key_count)
        return TU_OK;
    /* While a snapshot runs beside the stream, the row may be yet to come. */
    engine_lock(w->cx);
    bool asks =
        w->cx->config->sink.plugin->reader.fetch && tg->table->state.phase == TABLE_STREAMING;
    engine_unlock(w->cx);
    search s = {tg, lenient_key(tg)};
    tu_status st = TU_OK;
    for (size_t i = 0; i < e->move_count && st == TU_OK; i++)
        st = add_move(&s, e->moves[i], err);
    if (st == TU_OK && asks)
        st = look_up(w, &s, err);
    for (size_t i = 0; i < s.count && st == TU_OK; i++)
        if (!s.rows[i].stays && (s.rows[i].is_found || !asks)) {
            *deletes = *deletes ? *deletes : new_deletes(&s);
            add_delete(*deletes, &s.rows[i]);
        }
    /* A record that moves cannot be told from another kind of record with the same key. */
    if (*deletes && asks && !tg->has_lost_moved_rows)
        log_message(
            TU_LOG_WARNING,
            "records are deleted from \"%s\", because their keys were routed to another table. If "
            "records of different kinds share keys, set `key_scope: target` on the route",
            tg->name);
    tg->has_lost_moved_rows |= *deletes && asks;
    if (st != TU_OK && !err->subject)
        err->subject = &tg->bound;
    tu_schema_unref(s.key);
    batch_list_free(&s.keys);
    tu_map_free(&s.index);
    free(s.rows);
    tu_buffer_free(&s.packed);
    tu_buffer_free(&s.text);
    return st;
}
