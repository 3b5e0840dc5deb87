/* The rules for schemas and batches, and rows as text that can be compared and shown. */
#include "conform/trial.h"
#include "stages/soundness.h"

#include <stdlib.h>

enum { SAMPLE_ROWS = 20 };

void schema_validate(const tu_schema *schema, const char *from)
{
    if (!schema || !*schema->name)
        trial_fail("`%s` gave a table without a schema or a name", from);
    for (size_t i = 0; i < schema->column_count; i++) {
        const tu_column *column = schema->columns[i];
        if (!column->name)
            trial_fail("`%s` gave %s a column without a name", from, schema->qualified);
        if (memcmp(column->reserved, (tu_column){0}.reserved, sizeof column->reserved) != 0)
            trial_fail("`%s` gave %s a column \"%s\" that was not zeroed before it was filled",
                       from, schema->qualified, column->name);
    }
    tu_error err;
    if (columns_are_sound(schema, &err) != TU_OK)
        trial_fail("from `%s`, %s", from, err.message);
    for (size_t i = 0; i < schema->key_count; i++)
        if (schema->key[i] >= schema->column_count)
            trial_fail("`%s` gave %s a key that is not among its columns", from, schema->qualified);
}

static const char *row_flaw(const tu_batch *batch, size_t row)
{
    tu_op op = batch->ops[row];
    if (op > TU_OP_BEFORE)
        return "a row with no known operation";
    if (op == TU_OP_BEFORE && (row + 1 == batch->rows || batch->ops[row + 1] != TU_OP_UPDATE))
        return "a TU_OP_BEFORE that no TU_OP_UPDATE follows";
    for (size_t i = 0; i < batch->schema->column_count; i++) {
        const tu_vector *v = batch->vectors[i];
        bool is_old = op == TU_OP_DELETE || op == TU_OP_BEFORE;
        if (tu_vector_is_absent(v, row)) {
            if (op == TU_OP_COPY || (op == TU_OP_DELETE && tu_schema_is_key(batch->schema, i)))
                return "a snapshot row with an absent value, or a delete without its key";
        } else if (!tu_vector_is_valid(v, row)) {
            if (!is_old && !(v->column->flags & TU_COLUMN_NULLABLE))
                return "a NULL in a column that lacks TU_COLUMN_NULLABLE";
        } else if (v->column->type.id == TU_BOOL && v->width && v->data[row] > 1) {
            return "a bool that is neither 0 nor 1";
        }
    }
    return NULL;
}

void batch_validate(const tu_batch *batch, const char *from)
{
    const tu_schema *schema = batch->schema;
    schema_validate(schema, from);
    tu_error err;
    if (vectors_are_sound(batch, &err) != TU_OK)
        trial_fail("from `%s`, %s", from, err.message);
    for (size_t row = 0; row < batch->rows; row++)
        if (row_flaw(batch, row))
            trial_fail("`%s` gave %s %s", from, schema->qualified, row_flaw(batch, row));
}

void row_describe(tu_buffer *out, const tu_batch *batch, size_t row)
{
    lines values = {0};
    for (size_t i = 0; i < batch->schema->column_count; i++) {
        const tu_vector *v = batch->vectors[i];
        tu_buffer value = {0};
        if (!tu_vector_is_valid(v, row) && !tu_vector_is_absent(v, row))
            continue;
        tu_buffer_printf(&value, "%s=", v->column->name);
        if (tu_vector_is_valid(v, row))
            tu_value_print_json(&value, v, row);
        else
            tu_buffer_add_text(&value, "absent");
        TU_PUSH(values.items, values.count, tu_buffer_take(&value));
    }
    if (batch->schema->flags & TU_SCHEMA_DRIFTS)
        lines_sort(&values);
    for (size_t i = 0; i < values.count; i++)
        tu_buffer_printf(out, "%s%s", out->size ? " " : "", values.items[i]);
    lines_free(&values);
}

char *change_describe(const tu_batch *batch, size_t row)
{
    static const char *const ops[] = {"copy", "insert", "update", "delete", "before"};
    tu_buffer line = {0};
    tu_buffer_printf(&line, "%s %s", batch->schema->qualified, ops[batch->ops[row]]);
    row_describe(&line, batch, row);
    return tu_buffer_take(&line);
}

void lines_add_rows(lines *l, const tu_batch *batch)
{
    for (size_t row = 0; row < batch->rows; row++) {
        tu_buffer line = {0};
        row_describe(&line, batch, row);
        TU_PUSH(l->items, l->count, tu_buffer_take(&line));
    }
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void lines_sort(lines *l)
{
    if (l->items)
        qsort(l->items, l->count, sizeof *l->items, by_text);
}

void lines_free(lines *l)
{
    for (size_t i = 0; i < l->count; i++)
        free(l->items[i]);
    free(l->items);
    *l = (lines){0};
}

/* The start of `line`, and the part around byte `at`. The result is never freed, because the check
 * is about to end. */
static const char *excerpt(const char *line, size_t at)
{
    enum { HEAD = 60, AROUND = 80 };
    if (at < HEAD + AROUND)
        return tu_format("%.*s", HEAD + 2 * AROUND, line);
    return tu_format("%.*s ... %.*s", HEAD, line, 2 * AROUND, line + at - AROUND);
}

bool lines_equal(const lines *a, const lines *b, size_t *alike)
{
    size_t i = 0;
    while (i < a->count && i < b->count && !strcmp(a->items[i], b->items[i]))
        i++;
    *alike = i;
    return i == a->count && i == b->count;
}

void lines_expect(const lines *found, const lines *expected, const char *what)
{
    size_t i, at = 0;
    if (lines_equal(found, expected, &i))
        return;
    const char *is = i < found->count ? found->items[i] : "nothing",
               *should = i < expected->count ? expected->items[i] : "nothing";
    while (is[at] && is[at] == should[at])
        at++;
    trial_fail("%s: got %zu, expected %zu\nfound:    %s\nexpected: %s", what, found->count,
               expected->count, excerpt(is, at), excerpt(should, at));
}

static tu_status take(tu_rows *rows, tu_batch *batch, tu_error *err)
{
    row_list *list = (row_list *)rows;
    (void)err;
    batch_validate(batch, "reader");
    for (size_t row = 0; row < batch->rows; row++)
        if (batch->ops[row] != TU_OP_COPY)
            trial_fail("`reader` gave a row that is not a TU_OP_COPY");
    lines_add_rows(&list->lines, batch);
    if (!list->sample && batch->rows) {
        list->sample = tu_batch_new(batch->schema);
        tu_batch_append(list->sample, batch, 0, TU_MIN(batch->rows, SAMPLE_ROWS));
    }
    return TU_OK;
}

row_list row_list_new(void)
{
    return (row_list){.public = {sizeof(tu_rows), take}};
}

void row_list_free(row_list *list)
{
    lines_free(&list->lines);
    tu_batch_free(list->sample);
}
