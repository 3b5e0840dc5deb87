#include "stages/packing.h"

/* What follows the first byte of a value. */
enum { HAS_VALUE = 1, IS_ABSENT = 2, HAS_EXACT = 4, HAS_SPELLING = 8 };

static void pack_span(tu_buffer *out, const void *data, size_t size)
{
    tu_buffer_add(out, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
    tu_buffer_add(out, data, size);
}

static void pack_value(tu_buffer *out, const tu_vector *vector, size_t row)
{
    tu_span exact = {0}, spelling = tu_vector_spelling(vector, row);
    const char *why = tu_vector_exact(vector, row, &exact);
    bool is_valid = tu_vector_is_valid(vector, row);
    tu_buffer_add_char(out, (char)((is_valid ? HAS_VALUE : 0) | (why ? HAS_EXACT : 0) |
                                   (tu_vector_is_absent(vector, row) ? IS_ABSENT : 0) |
                                   (spelling.data ? HAS_SPELLING : 0)));
    if (is_valid && vector->elements) {
        uint32_t first = vector->offsets[row], count = vector->offsets[row + 1] - first;
        tu_buffer_add(out, &count, sizeof count);
        for (uint32_t i = 0; i < count; i++)
            pack_value(out, vector->elements, first + i);
    } else if (is_valid) {
        size_t size;
        const void *data = tu_vector_get(vector, row, &size);
        if (vector->width)
            tu_buffer_add(out, data, size);
        else
            pack_span(out, data, size);
    }
    if (why) {
        tu_buffer_add(out, &why, sizeof why);
        pack_span(out, exact.data, exact.size);
    }
    if (spelling.data)
        pack_span(out, spelling.data, spelling.size);
}

void batch_pack(tu_buffer *out, const tu_batch *batch)
{
    tu_buffer_add(out, &batch->rows, sizeof batch->rows);
    for (size_t row = 0; row < batch->rows; row++) {
        tu_buffer_add(out, &batch->ops[row], sizeof *batch->ops);
        tu_buffer_add(out, &batch->versions[row], sizeof *batch->versions);
        tu_buffer_add(out, &batch->origins[row], sizeof *batch->origins);
        tu_buffer_add(out, &batch->ordinals[row], sizeof *batch->ordinals);
    }
    for (size_t i = 0; i < batch->schema->column_count; i++) {
        const tu_vector *vector = batch->vectors[i];
        for (size_t row = 0; row < batch->rows; row++)
            pack_value(out, vector, row);
        for (; vector; vector = vector->elements)
            tu_buffer_add(out, &vector->unfit_count, sizeof vector->unfit_count);
    }
}

static void take(const char **at, void *to, size_t size)
{
    memcpy(to, *at, size);
    *at += size;
}

static tu_span take_span(const char **at)
{
    uint32_t size;
    take(at, &size, sizeof size);
    *at += size;
    return (tu_span){*at - size, size};
}

static void unpack_value(const char **at, tu_vector *vector)
{
    char flags = *(*at)++;
    if (flags & IS_ABSENT) {
        tu_vector_put_absent(vector);
    } else if (!(flags & HAS_VALUE)) {
        tu_vector_put_null(vector);
    } else if (vector->elements) {
        uint32_t count;
        for (take(at, &count, sizeof count); count; count--)
            unpack_value(at, vector->elements);
        tu_vector_end_array(vector);
    } else if (vector->width) {
        take(at, tu_vector_put_fixed(vector), vector->width);
    } else {
        tu_span value = take_span(at);
        tu_vector_put_bytes(vector, value.data, value.size);
    }
    if (flags & HAS_EXACT) {
        const char *why;
        take(at, &why, sizeof why);
        tu_span text = take_span(at);
        tu_vector_set_exact(vector, text.data, text.size, why);
    }
    if (flags & HAS_SPELLING) {
        tu_span text = take_span(at);
        tu_vector_set_spelling(vector, text.data, text.size);
    }
}

tu_batch *batch_unpack(const char **at, const tu_schema *schema)
{
    tu_batch *batch = tu_batch_new(schema);
    size_t rows;
    take(at, &rows, sizeof rows);
    for (size_t row = 0; row < rows; row++) {
        tu_batch_add_row(batch, TU_OP_COPY, 0, NULL);
        take(at, &batch->ops[row], sizeof *batch->ops);
        take(at, &batch->versions[row], sizeof *batch->versions);
        take(at, &batch->origins[row], sizeof *batch->origins);
        take(at, &batch->ordinals[row], sizeof *batch->ordinals);
    }
    for (size_t i = 0; i < schema->column_count; i++) {
        tu_vector *vector = batch->vectors[i];
        for (size_t row = 0; row < rows; row++)
            unpack_value(at, vector);
        for (; vector; vector = vector->elements)
            take(at, &vector->unfit_count, sizeof vector->unfit_count);
    }
    return batch;
}
