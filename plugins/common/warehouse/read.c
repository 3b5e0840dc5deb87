/* Results as they are needed: one value, a target's rows, or a user's answer. */
#include "common/warehouse/warehouse.h"

#include "common/tsv/tsv.h"

#include <stdlib.h>

enum { FIRST_PAGE_ROWS = 64, PAGE_BYTES = 4 << 20, MOST_KEYS = 4096, KEY_TEXT_BYTES = 400 * 1024 };

tu_status cells_take_json(cells *out, const json_t *row, tu_error *err)
{
    size_t count = json_array_size(row);
    tu_span *spans = tu_alloc(count * sizeof *spans);
    char **printed = tu_alloc(count * sizeof *printed);
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(row, i);
        value = json_object_get(value, "v") ? json_object_get(value, "v") : value;
        if (json_is_string(value))
            spans[i] = (tu_span){json_string_value(value), json_string_length(value)};
        else if (!json_is_null(value) &&
                 (printed[i] = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT)))
            spans[i] = (tu_span){printed[i], strlen(printed[i])};
    }
    tu_status st = out ? out->take(out, spans, count, err) : TU_OK;
    for (size_t i = 0; i < count; i++)
        free(printed[i]);
    free(printed);
    free(spans);
    return st;
}

typedef struct first_cell {
    cells public;
    tu_arena *arena;
    const char *value;
} first_cell;

static tu_status take_first(cells *self, const tu_span *row, size_t count, tu_error *err)
{
    first_cell *first = (first_cell *)self;
    (void)err;
    if (count && row->data && !first->value)
        first->value = tu_arena_strndup(first->arena, row->data, row->size);
    return TU_OK;
}

tu_status select_one(warehouse *w, tu_arena *arena, const char **value, tu_error *err,
                     const char *format, ...)
{
    first_cell first = {{take_first}, arena};
    tu_buffer sql = {0};
    ADD_FORMATTED(&sql, format);
    tu_status st = w->dialect->select(w, keep_text(arena, &sql), &first.public, err);
    *value = first.value;
    return st;
}

/* Some columns of a table, of which the first are its key. A server that limits its results is read
 * a page at a time. */
typedef struct selection {
    cells public;
    warehouse *w;
    const table *table;
    const field **fields;
    size_t count, key_count;
    cells *out;
    size_t rows, bytes; /* of the page */
    tu_buffer *last;    /* the key of its last row */
} selection;

static tu_status take_page(cells *self, const tu_span *row, size_t count, tu_error *err)
{
    selection *s = (selection *)self;
    if (count != s->count)
        return tu_error_set(err, TU_E_FAILED,
                            "the sink has answered with %zu columns of %s, not %zu", count,
                            s->table->sql, s->count);
    s->rows++;
    for (size_t i = 0; i < count; i++)
        s->bytes += row[i].size + sizeof(tu_span);
    for (size_t k = 0; k < s->key_count; k++) {
        s->last[k].size = 0;
        tu_buffer_add(&s->last[k], row[k].data ? row[k].data : "", row[k].size);
    }
    return s->out->take(s->out, row, count, err);
}

static const char *page_query(selection *s, tu_arena *arena, const char *condition, bool goes_on,
                              size_t limit)
{
    tu_buffer sql = {0};
    for (size_t i = 0; i < s->count; i++) {
        int id = s->w->dialect->holds(s->fields[i]->type).id;
        tu_buffer_add_text(&sql, i ? ", " : "SELECT ");
        tu_buffer_printf(&sql,
                         id == TU_FLOAT32 || id == TU_FLOAT64 ? s->w->dialect->float_form
                         : id == TU_BYTES                     ? "%s"
                                                              : "CAST(%s AS STRING)",
                         tu_arena_format(arena, "o.%s", sql_name(s->w, arena, s->fields[i]->name)));
        tu_buffer_printf(&sql, " AS c%zu", i);
    }
    tu_buffer_printf(&sql, " FROM %s o WHERE %s",
                     s->table->current ? s->table->current : s->table->sql, condition);
    const char *after = "false";
    for (size_t k = s->key_count; goes_on && k-- > 0;) {
        const field *f = s->fields[k];
        const char *value = sql_literal(s->w, arena, f->type,
                                        (tu_span){tu_buffer_text(&s->last[k]), s->last[k].size});
        after = tu_arena_format(arena, "(o.%s > %s OR (o.%s = %s AND %s))",
                                sql_name(s->w, arena, f->name), value,
                                sql_name(s->w, arena, f->name), value, after);
    }
    if (goes_on)
        tu_buffer_printf(&sql, " AND %s", after);
    for (size_t k = 0; limit && k < s->key_count; k++)
        tu_buffer_printf(&sql, "%so.%s", k ? ", " : " ORDER BY ",
                         sql_name(s->w, arena, s->fields[k]->name));
    if (limit)
        tu_buffer_printf(&sql, " LIMIT %zu", limit);
    return keep_text(arena, &sql);
}

static tu_status select_all(selection *s, const char *condition, tu_error *err)
{
    size_t most = s->w->dialect->most_rows, limit = TU_MIN(most, FIRST_PAGE_ROWS);
    tu_status st = TU_OK;
    s->public.take = take_page;
    s->last = tu_alloc(s->key_count * sizeof *s->last);
    for (bool goes_on = false;; goes_on = true) {
        tu_arena *arena = tu_arena_new();
        s->rows = s->bytes = 0;
        st = s->w->dialect->select(s->w, page_query(s, arena, condition, goes_on, limit),
                                   &s->public, err);
        tu_arena_free(arena);
        if (st != TU_OK || !limit || s->rows < limit)
            break;
        limit = TU_MAX(TU_MIN(most, PAGE_BYTES * s->rows / (s->bytes + 1)), 1);
    }
    for (size_t k = 0; k < s->key_count; k++)
        tu_buffer_free(&s->last[k]);
    free(s->last);
    return st;
}

tu_status select_table(warehouse *w, const table *t, const field **fields, size_t count,
                       size_t key_count, cells *out, tu_error *err)
{
    return select_all(&(selection){.w = w,
                                   .table = t,
                                   .fields = fields,
                                   .count = count,
                                   .key_count = key_count,
                                   .out = out},
                      "true", err);
}

/* The selection has the table's key, the columns that are asked, those of the keys that are looked
 * for, and whether the row is deleted. */
typedef struct scanning {
    cells public;
    selection selection;
    const tu_read *read;
    tu_rows *rows;
    tu_batch *batch, *key;
    tu_map wanted;
    tu_buffer packed;
    size_t bytes;
    bool has_delete_flag;
} scanning;

static int64_t *wanted_at(scanning *s, const tu_batch *keys, size_t row, bool adds)
{
    s->packed.size = 0;
    for (size_t i = 0; i < keys->schema->column_count; i++)
        tu_value_pack(&s->packed, keys->vectors[i], row);
    return adds ? tu_map_put(&s->wanted, s->packed.data, s->packed.size)
                : tu_map_find(&s->wanted, s->packed.data, s->packed.size);
}

static tu_status put_row(warehouse *w, tu_batch *batch, tu_op op, const tu_span *row, tu_error *err)
{
    tu_batch_add_row(batch, op, 0, NULL);
    for (size_t i = 0; i < batch->schema->column_count; i++)
        TU_TRY(value_put(w, batch->vectors[i], row[i], err));
    return TU_OK;
}

static tu_status pass_on(scanning *s, tu_error *err)
{
    s->bytes += tu_batch_bytes(s->batch);
    if (s->read->max_bytes && s->bytes > s->read->max_bytes)
        return tu_error_set(err, TU_E_RANGE, "the rows are too large for one answer");
    tu_status st = s->batch->rows ? s->rows->take(s->rows, s->batch, err) : TU_OK;
    tu_batch_clear(s->batch);
    return st;
}

static tu_status take_row(cells *self, const tu_span *row, size_t count, tu_error *err)
{
    scanning *s = (scanning *)self;
    warehouse *w = s->selection.w;
    const tu_span *values = row + s->selection.key_count;
    bool is_deleted = s->has_delete_flag && row[count - 1].data && *row[count - 1].data == 't';
    if (s->key) {
        tu_batch_clear(s->key);
        TU_TRY(put_row(w, s->key, TU_OP_COPY, values + s->read->schema->column_count, err));
        if (!wanted_at(s, s->key, 0, false))
            return TU_OK;
    }
    TU_TRY(put_row(w, s->batch, is_deleted ? TU_OP_DELETE : TU_OP_COPY, values, err));
    return tu_batch_bytes(s->batch) > w->host->memory_budget ? pass_on(s, err) : TU_OK;
}

/* For some keys from `*next` on. Each column has a list of its own, so other rows may come too. */
static const char *key_condition(scanning *s, tu_arena *arena, size_t *next)
{
    const tu_batch *keys = s->read->keys;
    const field **fields =
        s->selection.fields + s->selection.key_count + s->read->schema->column_count;
    size_t count = keys->schema->column_count, bytes = 0;
    tu_buffer *lists = tu_arena_alloc(arena, count * sizeof *lists), text = {0};
    tu_map_free(&s->wanted);
    for (; *next < keys->rows && s->wanted.count < MOST_KEYS && bytes < KEY_TEXT_BYTES; ++*next) {
        wanted_at(s, keys, *next, true);
        for (size_t i = 0; i < count; i++) {
            if (!tu_vector_is_valid(keys->vectors[i], *next))
                continue;
            text.size = 0;
            value_spell(s->selection.w, &text, keys->vectors[i], *next);
            const char *value = sql_literal(s->selection.w, arena, fields[i]->type,
                                            (tu_span){tu_buffer_text(&text), text.size});
            tu_buffer_printf(&lists[i], "%s%s", lists[i].size ? ", " : "", value);
            bytes += strlen(value);
        }
    }
    text.size = 0;
    for (size_t i = 0; i < count; i++)
        tu_buffer_printf(&text, " AND o.%s IN (%s)",
                         sql_name(s->selection.w, arena, fields[i]->name),
                         lists[i].size ? keep_text(arena, &lists[i]) : "NULL");
    return keep_text(arena, &text);
}

static void select_columns(selection *s, const layout *l, const tu_schema *schema)
{
    for (size_t i = 0; i < schema->column_count; i++)
        TU_PUSH(s->fields, s->count,
                l->fields[tu_schema_find_id(l->stored, schema->columns[i]->id)]);
}

static tu_status scan(scanning *s, tu_error *err)
{
    selection *select = &s->selection;
    const tu_read *read = s->read;
    const layout *l;
    TU_TRY(layout_of(select->w, read->target, &l, err));
    select->table = &l->table;
    for (size_t k = 0; select->w->dialect->most_rows && k < l->table.key_count; k++)
        TU_PUSH(select->fields, select->count, field_named(&l->table, l->table.key[k]));
    select->key_count = select->count;
    select_columns(select, l, read->schema);
    if (read->keys)
        select_columns(select, l, read->keys->schema);
    const field *deleted = field_named(&l->table, DELETED_COLUMN);
    if ((s->has_delete_flag = deleted && read->with_deleted))
        TU_PUSH(select->fields, select->count, deleted);
    const char *alive =
        deleted && !s->has_delete_flag ? "o.`" DELETED_COLUMN "` IS NOT TRUE" : "true";
    if (!read->keys)
        TU_TRY(select_all(select, alive, err));
    for (size_t next = 0; read->keys && next < read->keys->rows;) {
        tu_arena *arena = tu_arena_new();
        tu_status st = select_all(
            select, tu_arena_format(arena, "%s%s", alive, key_condition(s, arena, &next)), err);
        tu_arena_free(arena);
        TU_TRY(st);
    }
    return pass_on(s, err);
}

tu_status warehouse_scan(void *handle, const tu_read *read, tu_rows *rows, tu_error *err)
{
    /* In append mode, nothing tells which of a key's rows is the latest. */
    if (((warehouse *)handle)->appends)
        return TU_OK;
    scanning s = {{take_row},
                  {.w = handle, .out = &s.public},
                  read,
                  rows,
                  tu_batch_new(read->schema),
                  read->keys ? tu_batch_new(read->keys->schema) : NULL};
    tu_status st = scan(&s, err);
    free(s.selection.fields);
    tu_batch_free(s.batch);
    tu_batch_free(s.key);
    tu_map_free(&s.wanted);
    tu_buffer_free(&s.packed);
    return st;
}

typedef struct answering {
    cells public;
    tu_buffer *out;
    bool pretty;
} answering;

static tu_status take_answer(cells *self, const tu_span *row, size_t count, tu_error *err)
{
    const answering *a = (answering *)self;
    (void)err;
    for (size_t i = 0; i < count; i++) {
        tsv_add_cell(a->out, row[i].data, row[i].size);
        tu_buffer_add_text(a->out, i + 1 == count ? "\n" : a->pretty ? " | " : "\t");
    }
    return TU_OK;
}

tu_status warehouse_query(void *handle, const char *sql, bool pretty, tu_buffer *out, tu_error *err)
{
    warehouse *w = handle;
    answering a = {{take_answer}, out, pretty};
    tu_status st = w->dialect->select(w, sql, &a.public, err);
    return st == TU_E_TABLE ? err->status = TU_E_FAILED : st;
}
