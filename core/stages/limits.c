#include "stages/limits.h"

enum { MOST_COLUMNS = 4096 };

tu_status limits_check_schema(const tu_schema *schema, tu_error *err)
{
    if (schema->column_count <= MOST_COLUMNS)
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE, "it has %zu columns, and trueup replicates at most %d",
                  schema->column_count, MOST_COLUMNS);
    return tu_error_hint(err, "Leave some out with \"exclude_columns\".");
}

/* Of the values from `first` up to `end`. */
static size_t size_of(const tu_vector *vector, size_t first, size_t end)
{
    if (vector->elements) {
        size_t start = vector->offsets[first];
        end = vector->offsets[end];
        first = start;
        vector = vector->elements;
    }
    return vector->width ? (end - first) * vector->width
                         : vector->offsets[end] - vector->offsets[first];
}

static tu_status refuse_value(const tu_batch *batch, size_t row, size_t column, tu_error *err)
{
    const tu_schema *schema = batch->schema;
    tu_buffer key = {0};
    for (size_t i = 0; i < schema->key_count; i++) {
        tu_buffer_add_text(&key, i ? ", " : " at the key ");
        tu_value_print_json(&key, batch->vectors[schema->key[i]], row);
    }
    tu_error_fill(err, TU_E_TABLE,
                  "column \"%s\" holds a value of %zu bytes%.200s, more than \"max_value_size\"",
                  schema->columns[column]->name, size_of(batch->vectors[column], row, row + 1),
                  tu_buffer_text(&key));
    tu_buffer_free(&key);
    return tu_error_hint(
        err, "Raise \"max_value_size\", or leave the column out with \"exclude_columns\".");
}

tu_status limits_check_batch(const config *c, const tu_batch *batch, tu_error *err)
{
    size_t limit = (size_t)c->max_value_size;
    for (size_t i = 0; batch->rows && i < batch->schema->column_count; i++) {
        if (size_of(batch->vectors[i], 0, batch->rows) <= limit)
            continue;
        for (size_t row = 0; row < batch->rows; row++)
            if (size_of(batch->vectors[i], row, row + 1) > limit)
                return refuse_value(batch, row, i, err);
    }
    return TU_OK;
}
