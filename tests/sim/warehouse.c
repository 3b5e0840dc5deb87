#include "sim/warehouse.h"

#include "sim/invariants.h"

#include <inttypes.h>
#include <stdlib.h>

warehouse stored;

stored_table *stored_copy(const stored_table *t)
{
    stored_table *copy = tu_alloc(sizeof *copy);
    *copy = *t;
    copy->rows = NULL;
    copy->row_count = 0;
    for (size_t i = 0; i < t->row_count; i++)
        TU_PUSH(copy->rows, copy->row_count, t->rows[i]);
    return copy;
}

warehouse warehouse_copy(const warehouse *w)
{
    warehouse copy = {0};
    for (size_t i = 0; i < w->table_count; i++)
        TU_PUSH(copy.tables, copy.table_count, stored_copy(w->tables[i]));
    for (size_t i = 0; i < w->record_count; i++)
        TU_PUSH(copy.records, copy.record_count, w->records[i]);
    return copy;
}

static size_t index_of(const char *name, const char *suffix)
{
    size_t i = 0, length = strlen(name);
    while (i < stored.table_count && (strncmp(stored.tables[i]->name, name, length) != 0 ||
                                      strcmp(stored.tables[i]->name + length, suffix) != 0))
        i++;
    return i;
}

stored_table *stored_find(const char *name, const char *suffix)
{
    size_t i = index_of(name, suffix);
    return i < stored.table_count ? stored.tables[i] : NULL;
}

void stored_drop(const char *name, const char *suffix)
{
    size_t i = index_of(name, suffix);
    if (i < stored.table_count)
        stored.tables[i] = stored.tables[--stored.table_count];
}

void stored_rename(stored_table *t, const char *name, const char *suffix)
{
    bool is_listed = t->name && stored_find(t->name, "") == t;
    stored_drop(name, suffix);
    t->name = tu_format("%s%s", name, suffix);
    if (!is_listed)
        TU_PUSH(stored.tables, stored.table_count, t);
}

int stored_column_named(const stored_table *t, const char *name)
{
    for (int i = 0; i < t->column_count; i++)
        if (tu_text_equal(t->columns[i].name, name))
            return i;
    return -1;
}

void stored_alter(stored_table *t, const tu_schema *before, const tu_schema *after)
{
    for (size_t i = 0; before && i < before->column_count; i++) {
        int index = stored_column_named(t, before->columns[i]->name);
        int now = tu_schema_find_id(after, before->columns[i]->id);
        if (index >= 0)
            t->columns[index].name = now < 0 ? NULL : tu_strdup(after->columns[now]->name);
    }
    for (size_t i = 0; i < after->column_count; i++) {
        const tu_column *c = after->columns[i];
        if (stored_column_named(t, c->name) >= 0 ||
            (before && tu_schema_find_id(before, c->id) >= 0))
            continue;
        if (t->column_count == MOST_STORED_COLUMNS)
            sim_fail("\"%s\" has too many columns", t->name);
        t->columns[t->column_count++] = (stored_column){tu_strdup(c->name), tu_strdup(c->fill)};
    }
}

stored_table *stored_create(const char *name, const char *suffix, const tu_schema *schema)
{
    stored_table *t = tu_alloc(sizeof *t);
    stored_rename(t, name, suffix);
    stored_alter(t, NULL, schema);
    return t;
}

const char *stored_value(const stored_table *t, const stored_row *r, int column)
{
    return column < r->width ? r->values[column] : t->columns[column].fill;
}

static stored_row *make_row(const stored_table *t, const int *columns, const tu_batch *batch,
                            size_t index)
{
    stored_row *r = tu_alloc(sizeof *r);
    tu_buffer text = {0}, key = {0};
    *r = (stored_row){.width = t->column_count,
                      .version = batch->versions[index],
                      .is_deleted =
                          batch->ops[index] == TU_OP_DELETE || batch->ops[index] == TU_OP_BEFORE};
    for (int i = 0; i < t->column_count; i++)
        r->values[i] = t->columns[i].fill;
    for (size_t i = 0; i < batch->schema->column_count; i++) {
        r->values[columns[i]] = NULL;
        if (tu_vector_is_valid(batch->vectors[i], index)) {
            text.size = 0;
            tu_value_print(&text, batch->vectors[i], index);
            r->values[columns[i]] = tu_strdup(tu_buffer_text(&text));
        }
        /* A row without a key has a stamp that only its duplicates share. */
        if (batch->schema->key_count ? tu_schema_is_key(batch->schema, i)
                                     : batch->schema->columns[i]->id == COLUMN_STAMP)
            tu_buffer_printf(&key, "%s,", r->values[columns[i]]);
    }
    r->key = tu_strdup(tu_buffer_text(&key));
    tu_buffer_free(&text);
    tu_buffer_free(&key);
    return r;
}

static tu_status put(stored_table *t, const stored_row *r, bool has_key, tu_error *err)
{
    size_t i = 0;
    while (i < t->row_count && strcmp(t->rows[i]->key, r->key) != 0)
        i++;
    if (!has_key && r->is_deleted) {
        if (i < t->row_count)
            t->rows[i] = t->rows[--t->row_count];
        else if (!world_has(TU_SINK_CHANGE_LOG))
            return tu_error_set(err, TU_E_RECOPY, "\"%s\" lacks a deleted row", t->name);
    } else if (!has_key || i == t->row_count) {
        TU_PUSH(t->rows, t->row_count, r);
    } else if (!world_has(TU_SINK_VERSIONED) || r->version >= t->rows[i]->version) {
        invariant_replaced(t, t->rows[i], r);
        t->rows[i] = r;
    }
    return TU_OK;
}

tu_status stored_write(stored_table *t, const tu_batch *batch, tu_error *err)
{
    int columns[MOST_STORED_COLUMNS];
    for (size_t i = 0; i < batch->schema->column_count; i++)
        if ((columns[i] = stored_column_named(t, batch->schema->columns[i]->name)) < 0)
            return tu_error_set(err, TU_E_TABLE, "\"%s\" has no column \"%s\"", t->name,
                                batch->schema->columns[i]->name);
    for (size_t i = 0; i < batch->rows; i++)
        if (world_has(TU_SINK_VERSIONED) && batch->versions[i] < t->floor)
            return tu_error_set(err, TU_E_BUSY, "a row for \"%s\" is below its floor", t->name);
    for (size_t i = 0; i < batch->rows; i++) {
        sim_trace(batch->versions[i]);
        const stored_row *r = make_row(t, columns, batch, i);
        const char *stamp = r->values[columns[tu_schema_find_id(batch->schema, COLUMN_STAMP)]];
        sim_note("  \"%s\" %s %s stamp %s, version %" PRIx64, t->name,
                 r->is_deleted ? "deletes" : "stores", r->key, stamp ? stamp : "-", r->version);
        TU_TRY(put(t, r, batch->schema->key_count, err));
    }
    return TU_OK;
}

void stored_put_record(const tu_record *record)
{
    size_t i = 0;
    while (i < stored.record_count && strcmp(stored.records[i].key, record->key) != 0)
        i++;
    if (i == stored.record_count)
        TU_PUSH(stored.records, stored.record_count, ((tu_record){tu_strdup(record->key)}));
    if (record->sequence < stored.records[i].sequence)
        return;
    stored.records[i].value = tu_strdup(record->value);
    stored.records[i].sequence = record->sequence;
    sim_note("  record %s: %.150s", record->key, record->value ? record->value : "removed");
    invariant_saved(record->key, record->value);
}

uint64_t stored_newest_record(void)
{
    uint64_t newest = 0;
    for (size_t i = 0; i < stored.record_count; i++)
        newest = TU_MAX(newest, stored.records[i].sequence);
    return newest;
}
