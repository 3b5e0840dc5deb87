/* In insert mode, a value that a change leaves out and that cannot be known is NULL, and the row
 * names its column in __unchanged. A target gains that column with its first such row. */
#include "sink/postgres/sink.h"

#include <stdlib.h>

static bool is_unknown(const tu_batch *batch, size_t index, size_t row)
{
    return batch->ops[row] != TU_OP_DELETE && tu_vector_is_absent(batch->vectors[index], row);
}

static bool has_unknown(const tu_batch *batch, size_t index)
{
    for (size_t row = 0; batch->vectors[index]->absent_count && row < batch->rows; row++)
        if (is_unknown(batch, index, row))
            return true;
    return false;
}

bool batch_has_unchanged(const layout *l, const tu_batch *batch)
{
    for (size_t i = 0; i < batch->schema->column_count; i++)
        if (!l->columns[i].attribute->generated && has_unknown(batch, i))
            return true;
    return false;
}

/* Inside the epoch, the lock of an ALTER would block trueup's own lookups in the table. So the
 * epoch is rolled back for it, and sent again. */
static tu_status prepare_table(sink *s, const tu_batch *batch, tu_error *err)
{
    const layout *l = s->layout;
    tu_buffer changes = {0};
    if (!relation_find(&l->relation, UNCHANGED_COLUMN))
        tu_buffer_add_text(&changes, "ADD IF NOT EXISTS " UNCHANGED_COLUMN " text[]");
    for (size_t i = 0; i < batch->schema->column_count; i++) {
        const column *c = &l->columns[i];
        if (c->attribute->not_null && !c->attribute->generated && has_unknown(batch, i))
            tu_buffer_printf(&changes, "%sALTER %s DROP NOT NULL", changes.size ? ", " : "",
                             c->name);
    }
    if (!changes.size)
        return TU_OK;
    char *sql = tu_format("ALTER TABLE %s %s", l->relation.sql, tu_buffer_text(&changes));
    tu_status st = sink_alter_instead(s, sql, err);
    free(sql);
    tu_buffer_free(&changes);
    TU_TRY(st);
    return tu_error_set(err, TU_E_RETRY,
                        "%s was altered to name unknown values in \"" UNCHANGED_COLUMN "\"",
                        l->relation.sql);
}

static tu_batch *mark_rows(const layout *l, const tu_batch *batch)
{
    size_t count = batch->schema->column_count;
    tu_batch *marked = tu_batch_new(l->stored);
    tu_vector *marks = marked->vectors[count];
    for (size_t i = 0; i < count; i++)
        tu_vector_append(marked->vectors[i], batch->vectors[i], 0, batch->rows);
    for (size_t row = 0; row < batch->rows; row++) {
        size_t before = marks->elements->length;
        tu_batch_add_row(marked, batch->ops[row], batch->versions[row], &batch->origins[row]);
        for (size_t i = 0; i < count; i++) {
            const attribute *a = l->columns[i].attribute;
            if (!a->generated && is_unknown(batch, i, row))
                tu_vector_put_bytes(marks->elements, a->name, strlen(a->name));
        }
        (marks->elements->length > before ? tu_vector_end_array : tu_vector_put_null)(marks);
    }
    return marked;
}

tu_status unchanged_mark(sink *s, const tu_batch *batch, layout **l, tu_batch **marked,
                         tu_error *err)
{
    tu_type names = {.id = TU_TEXT, .array = true};
    TU_TRY(prepare_table(s, batch, err));
    tu_target wider = *s->target;
    tu_schema *schema = tu_schema_copy(wider.schema, NULL);
    tu_schema_add(schema, UNCHANGED_COLUMN, NULL, TU_COLUMN_ID_ENGINE, names)->flags =
        TU_COLUMN_NULLABLE;
    wider.schema = schema;
    tu_status st = layout_read(s, &wider, l, err);
    tu_schema_unref(schema);
    TU_TRY(st);
    if (!tu_type_equal((*l)->stored->columns[batch->schema->column_count]->type, names)) {
        tu_error_fill(err, TU_E_TABLE, "column \"" UNCHANGED_COLUMN "\" of %s is not text[]",
                      (*l)->relation.sql);
        return tu_error_hint(err, "Rename it: trueup names the values that are not known there.");
    }
    *marked = mark_rows(*l, batch);
    return TU_OK;
}
