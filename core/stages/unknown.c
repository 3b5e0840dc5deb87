/* Values that a change log cannot know, for the plugins that do not expect one to be absent. */
#include "stages/stages.h"

#define PLACEHOLDER "__debezium_unavailable_value"
#define WHOLE_ROWS "Have the source log the table's full old rows (REPLICA IDENTITY FULL)."

static bool is_unknown(const tu_batch *batch, size_t column, size_t row)
{
    return is_new_row(batch->ops[row]) && tu_vector_is_absent(batch->vectors[column], row);
}

static tu_status put_placeholder(tu_vector *to, tu_error *err)
{
    tu_type type = to->column->type;
    const char *text = type.id == TU_JSON ? "\"" PLACEHOLDER "\"" : PLACEHOLDER;
    if (to->width || type.array) {
        tu_error_fill(err, TU_E_TABLE,
                      "the value of column \"%s\" in a change is not known, and the sink has no "
                      "placeholder for the type %s",
                      to->column->name, tu_type_print(type).text);
        return tu_error_hint(err, "%s",
                             to->column->flags & TU_COLUMN_UNLOGGED
                                 ? "List the column under \"exclude_columns\"."
                                 : WHOLE_ROWS);
    }
    tu_vector_put_bytes(to, text, strlen(text));
    return TU_OK;
}

tu_status unknown_to_placeholder(const tu_batch *batch, tu_batch **out, tu_error *err)
{
    tu_batch *result = batch_of_same_rows(batch, batch->schema);
    tu_status st = TU_OK;
    for (size_t c = 0; c < batch->schema->column_count; c++)
        for (size_t row = 0; row < batch->rows && st == TU_OK; row++)
            if (is_unknown(batch, c, row))
                st = put_placeholder(result->vectors[c], err);
            else
                tu_vector_append(result->vectors[c], batch->vectors[c], row, 1);
    if (st != TU_OK)
        tu_batch_free(result);
    *out = st == TU_OK ? result : NULL;
    return st;
}

/* A transform keeps a row's version, so that leads back to its input. */
typedef struct lineage {
    const tu_batch *input;
    tu_map rows;    /* the input's rows with an unknown value, by version */
    tu_map emitted; /* the versions of those that are among the results */
} lineage;

static tu_batch *restore_absence(lineage *l, const tu_batch *batch)
{
    tu_batch *result = batch_of_same_rows(batch, batch->schema);
    for (size_t c = 0; c < batch->schema->column_count; c++) {
        const tu_column *column = batch->schema->columns[c];
        int own = tu_schema_find_id(l->input->schema, column->id);
        bool is_added = own < 0 && !tu_schema_is_key(batch->schema, c);
        for (size_t row = 0; row < batch->rows; row++) {
            const uint64_t *version = &batch->versions[row];
            const int64_t *from = is_new_row(batch->ops[row]) && batch->ops[row] != TU_OP_COPY
                                      ? tu_map_find(&l->rows, version, sizeof *version)
                                      : NULL;
            if (from)
                *tu_map_put(&l->emitted, version, sizeof *version) = 1;
            if (from &&
                (is_added || (own >= 0 && is_unknown(l->input, (size_t)own, (size_t)*from))))
                tu_vector_put_absent(result->vectors[c]);
            else
                tu_vector_append(result->vectors[c], batch->vectors[c], row, 1);
        }
    }
    return result;
}

tu_status unknown_pass_on(const tu_batch *input, batch_list *results, tu_error *err)
{
    lineage l = {input};
    for (size_t c = 0; c < input->schema->column_count; c++)
        for (size_t row = 0; input->vectors[c]->absent_count && row < input->rows; row++)
            if (is_unknown(input, c, row))
                *tu_map_put(&l.rows, &input->versions[row], sizeof(uint64_t)) = (int64_t)row;
    for (size_t i = 0; i < results->count && l.rows.count; i++) {
        tu_batch *restored = restore_absence(&l, results->items[i]);
        tu_batch_free(results->items[i]);
        results->items[i] = restored;
    }
    bool has_dropped = l.emitted.count < l.rows.count;
    tu_map_free(&l.rows);
    tu_map_free(&l.emitted);
    if (!has_dropped)
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE,
                  "it dropped a change of %s that omits an unchanged (TOAST) value, and might have "
                  "kept the change had it seen that value",
                  input->schema->qualified);
    return tu_error_hint(err, WHOLE_ROWS);
}
