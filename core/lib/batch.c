#include "vector.h"

#include <stdlib.h>

enum { ROW_BYTES = sizeof(uint8_t) + sizeof(uint64_t) + sizeof(tu_origin) + sizeof(uint32_t) };

tu_batch *tu_batch_new(const tu_schema *schema)
{
    tu_batch *batch = tu_alloc(sizeof *batch);
    batch->schema = tu_schema_ref(schema);
    batch->vectors = tu_alloc(schema->column_count * sizeof(tu_vector *));
    for (size_t i = 0; i < schema->column_count; i++)
        batch->vectors[i] = vector_new(schema->columns[i]);
    return batch;
}

void tu_batch_free(tu_batch *batch)
{
    if (!batch)
        return;
    for (size_t i = 0; i < batch->schema->column_count; i++)
        vector_free(batch->vectors[i]);
    tu_schema_unref(batch->schema);
    free(batch->vectors);
    free(batch->ops);
    free(batch->versions);
    free(batch->origins);
    free(batch->ordinals);
    free(batch);
}

void tu_batch_clear(tu_batch *batch)
{
    batch->rows = 0;
    for (size_t i = 0; i < batch->schema->column_count; i++)
        vector_clear(batch->vectors[i]);
}

size_t tu_batch_bytes(const tu_batch *batch)
{
    size_t bytes = batch->rows * ROW_BYTES;
    for (size_t i = 0; i < batch->schema->column_count; i++)
        for (const tu_vector *v = batch->vectors[i]; v; v = v->elements) {
            bytes += v->length * (v->width ? v->width : sizeof(uint32_t)) + exact_bytes(v);
            if (!v->width && !v->elements)
                bytes += v->offsets[v->length];
        }
    return bytes;
}

size_t tu_batch_footprint(const tu_batch *batch)
{
    enum { ALLOCATOR_OVERHEAD = 128 };
    size_t bytes = sizeof *batch + ALLOCATOR_OVERHEAD + batch->capacity * ROW_BYTES;
    for (size_t i = 0; i < batch->schema->column_count; i++)
        for (const tu_vector *v = batch->vectors[i]; v; v = v->elements)
            bytes += sizeof *v + ALLOCATOR_OVERHEAD + v->data_capacity + v->capacity / 4 +
                     (v->width ? 0 : v->capacity * sizeof(uint32_t)) + exact_bytes(v);
    return bytes;
}

static void reserve_rows(tu_batch *batch, size_t count)
{
    if (batch->rows + count <= batch->capacity)
        return;
    batch->capacity = TU_MAX(batch->rows + count, batch->capacity + batch->capacity / 2 + 8);
    batch->ops = tu_realloc(batch->ops, batch->capacity);
    batch->versions = tu_realloc(batch->versions, batch->capacity * sizeof(uint64_t));
    batch->origins = tu_realloc(batch->origins, batch->capacity * sizeof(tu_origin));
    batch->ordinals = tu_realloc(batch->ordinals, batch->capacity * sizeof(uint32_t));
}

void tu_batch_add_row(tu_batch *batch, tu_op op, uint64_t version, const tu_origin *origin)
{
    reserve_rows(batch, 1);
    batch->ops[batch->rows] = (uint8_t)op;
    batch->versions[batch->rows] = version;
    batch->origins[batch->rows] = origin ? *origin : (tu_origin){0};
    batch->ordinals[batch->rows] = 0;
    batch->rows++;
}

void tu_batch_add_row_like(tu_batch *batch, tu_op op, const tu_batch *from, size_t row)
{
    tu_batch_add_row(batch, op, from->versions[row], &from->origins[row]);
    batch->ordinals[batch->rows - 1] = from->ordinals[row];
}

void tu_batch_append(tu_batch *batch, const tu_batch *from, size_t first, size_t count)
{
    if (!count)
        return;
    reserve_rows(batch, count);
    memcpy(batch->ops + batch->rows, from->ops + first, count);
    memcpy(batch->versions + batch->rows, from->versions + first, count * sizeof(uint64_t));
    memcpy(batch->origins + batch->rows, from->origins + first, count * sizeof(tu_origin));
    memcpy(batch->ordinals + batch->rows, from->ordinals + first, count * sizeof(uint32_t));
    batch->rows += count;
    for (size_t i = 0; i < batch->schema->column_count; i++)
        tu_vector_append(batch->vectors[i], from->vectors[i], first, count);
}
