#include "stages/stages.h"

#include <stdlib.h>

tu_batch *batch_of_same_rows(const tu_batch *batch, const tu_schema *schema)
{
    tu_batch *result = tu_batch_new(schema);
    for (size_t row = 0; row < batch->rows; row++)
        tu_batch_add_row_like(result, batch->ops[row], batch, row);
    return result;
}

void batch_list_free(batch_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        tu_batch_free(list->items[i]);
    free(list->items);
    *list = (batch_list){0};
}

void key_pack(tu_buffer *out, const tu_batch *batch, size_t row, const size_t *columns,
              size_t count)
{
    out->size = 0;
    for (size_t i = 0; i < count; i++)
        tu_value_pack(out, batch->vectors[columns[i]], row);
}

bool key_changed(const tu_batch *batch, size_t row, const tu_schema *schema)
{
    if (!row || batch->ops[row - 1] != TU_OP_BEFORE)
        return false;
    tu_buffer before = {0}, after = {0};
    key_pack(&before, batch, row - 1, schema->key, schema->key_count);
    key_pack(&after, batch, row, schema->key, schema->key_count);
    bool changed = !before.size || before.size != after.size ||
                   memcmp(before.data, after.data, before.size) != 0;
    tu_buffer_free(&before);
    tu_buffer_free(&after);
    return changed;
}

static tu_status check_keys(const tu_batch *batch, const tu_schema *schema, bool needs_before,
                            tu_error *err)
{
    bool whole = true;
    for (size_t i = 0; i < schema->key_count; i++)
        whole &= !batch->vectors[schema->key[i]]->absent_count;
    for (size_t row = 0; needs_before && row < batch->rows; row++)
        whole &= batch->ops[row] != TU_OP_UPDATE || (row && batch->ops[row - 1] == TU_OP_BEFORE);
    if (whole)
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE, "a change does not include every column of the target's key");
    return tu_error_hint(
        err,
        "Have the source log the table's full old rows (REPLICA IDENTITY FULL in PostgreSQL).");
}

tu_status split_keys(const tu_batch *batch, const tu_schema *schema, bool needs_before,
                     tu_batch **out, tu_error *err)
{
    *out = NULL;
    TU_TRY(check_keys(batch, schema, needs_before, err));
    if (!batch->rows || !memchr(batch->ops, TU_OP_BEFORE, batch->rows))
        return TU_OK;

    tu_batch *result = tu_batch_new(batch->schema);
    size_t copied = 0;
    for (size_t row = 0; row + 1 < batch->rows; row++) {
        if (batch->ops[row] != TU_OP_BEFORE)
            continue;
        if (key_changed(batch, row + 1, schema)) {
            tu_batch_append(result, batch, copied, row + 2 - copied);
            result->ops[result->rows - 2] = TU_OP_DELETE;
            result->ops[result->rows - 1] = TU_OP_INSERT;
            copied = row + 2;
        } else {
            tu_batch_append(result, batch, copied, row - copied);
            copied = row + 1;
        }
    }
    tu_batch_append(result, batch, copied, batch->rows - copied);
    *out = result;
    return TU_OK;
}
