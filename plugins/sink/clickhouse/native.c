/* Batches as blocks of the Native format, which is columnar too: most columns are one memcpy. */
#include "sink/clickhouse/sink.h"

static char *put_size(char *out, uint64_t size)
{
    for (; size >= 0x80; size >>= 7)
        *out++ = (char)(size | 0x80);
    *out++ = (char)size;
    return out;
}

void native_add_size(tu_buffer *out, uint64_t size)
{
    out->size = (size_t)(put_size(tu_buffer_reserve(out, 10), size) - out->data);
}

void native_add_string(tu_buffer *out, const char *text)
{
    native_add_size(out, strlen(text));
    tu_buffer_add_text(out, text);
}

static char *extend(tu_buffer *out, size_t size)
{
    char *place = tu_buffer_reserve(out, size);
    out->size += size;
    return place;
}

static void add_null_mask(tu_buffer *out, const tu_vector *vector, size_t first, size_t count)
{
    char *mask = memset(extend(out, count), 0, count);
    for (size_t i = 0; (vector->null_count || vector->absent_count) && i < count; i++)
        mask[i] = (char)!tu_vector_is_valid(vector, first + i);
}

static void add_strings(tu_buffer *out, const tu_vector *vector, size_t first, size_t count)
{
    const uint32_t *offsets = vector->offsets + first;
    char *at = tu_buffer_reserve(out, offsets[count] - offsets[0] + 5 * count);
    for (size_t i = 0; i < count; i++) {
        size_t size = offsets[i + 1] - offsets[i];
        at = put_size(at, size);
        memcpy(at, vector->data + offsets[i], size);
        at += size;
    }
    out->size = (size_t)(at - out->data);
}

static void add_spelled(tu_buffer *out, ch_spelling spelling, const tu_vector *vector, size_t first,
                        size_t count)
{
    tu_buffer text = {0};
    for (size_t row = first, size; row < first + count; row++) {
        const char *value = tu_vector_get(vector, row, &size);
        text.size = 0;
        spelling_write(&text, spelling, value, size);
        native_add_size(out, text.size);
        tu_buffer_add(out, tu_buffer_text(&text), text.size);
    }
    tu_buffer_free(&text);
}

/* Each half is stored as a little-endian number. */
static void add_uuids(tu_buffer *out, const tu_vector *vector, size_t first, size_t count)
{
    char *at = extend(out, 16 * count);
    for (size_t i = 0; i < 2 * count; i++) {
        uint64_t half;
        memcpy(&half, vector->data + 16 * first + 8 * i, 8);
        half = __builtin_bswap64(half);
        memcpy(at + 8 * i, &half, 8);
    }
}

static bool find_label(const ch_type *type, const char *text, size_t size, int64_t *code)
{
    for (size_t i = 0; i < type->label_count; i++)
        if (strlen(type->labels[i].text) == size && memcmp(type->labels[i].text, text, size) == 0) {
            *code = type->labels[i].code;
            return true;
        }
    return false;
}

/* The forms that only adopted tables have. */
static tu_status add_converted(tu_buffer *out, const ch_type *type, const tu_vector *vector,
                               size_t row, tu_error *err)
{
    size_t size;
    const char *bytes = tu_vector_get(vector, row, &size);
    bool valid = tu_vector_is_valid(vector, row), fits = true;
    int64_t number = 0;
    if (type->form == CH_FIXED_STRING) {
        fits = !valid || size == type->width;
        memcpy(memset(extend(out, type->width), 0, type->width), bytes, fits ? size : 0);
    } else {
        if (type->form == CH_ENUM) {
            number = type->labels[0].code;
            fits = !valid || find_label(type, bytes, size, &number);
        } else {
            number = tu_vector_get_int(vector, row);
            number = type->form == CH_TICKS ? ticks_from_micros(type, number) : number;
        }
        tu_buffer_add(out, &number, type->width);
    }
    if (fits)
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE, "column \"%s\" holds a value that is not a valid %.200s",
                  vector->column->name, type->wire);
    return tu_error_hint(err, "Widen the column in ClickHouse, or make it a String.");
}

static tu_status add_values(tu_buffer *out, const ch_type *type, const tu_vector *vector,
                            size_t first, size_t count, tu_error *err)
{
    if (type->nullable)
        add_null_mask(out, vector, first, count);
    if (type->form == CH_SAME || (type->form == CH_TICKS && type->digits == 6))
        tu_buffer_add(out, vector->data + first * type->width, count * type->width);
    else if (type->spelling != CH_AS_IT_IS)
        add_spelled(out, type->spelling, vector, first, count);
    else if (type->form == CH_STRING)
        add_strings(out, vector, first, count);
    else if (type->form == CH_UUID)
        add_uuids(out, vector, first, count);
    else
        for (size_t row = first; row < first + count; row++)
            TU_TRY(add_converted(out, type, vector, row, err));
    return TU_OK;
}

static void add_heading(tu_buffer *out, const char *name, const char *type)
{
    native_add_string(out, name);
    native_add_string(out, type);
}

tu_status native_add_column(tu_buffer *out, const char *name, const ch_type *type,
                            const tu_vector *vector, size_t first, size_t count, tu_error *err)
{
    add_heading(out, name, type->wire);
    if (!type->array)
        return add_values(out, type, vector, first, count, err);
    const uint32_t *offsets = vector->offsets + first;
    char *ends = extend(out, 8 * count);
    for (size_t i = 0; i < count; i++)
        memcpy(ends + 8 * i, &(uint64_t){offsets[i + 1] - offsets[0]}, 8);
    return add_values(out, type, vector->elements, offsets[0], offsets[count] - offsets[0], err);
}

tu_status native_add_block(tu_buffer *out, const layout *l, const tu_batch *batch, size_t first,
                           size_t count, tu_error *err)
{
    size_t columns = l->stored->column_count, flags = 0;
    for (size_t i = 0; i < columns; i++)
        flags += l->columns[i].null_flag != NULL;
    native_add_size(out, columns + flags + 2);
    native_add_size(out, count);
    for (size_t i = 0; i < columns; i++) {
        const ch_column *column = &l->columns[i];
        TU_TRY(native_add_column(out, column->name, &column->type, batch->vectors[i], first, count,
                                 err));
        if (column->null_flag) {
            add_heading(out, column->null_flag, "Bool");
            add_null_mask(out, batch->vectors[i], first, count);
        }
    }
    add_heading(out, l->version, "UInt64");
    tu_buffer_add(out, batch->versions + first, 8 * count);
    add_heading(out, l->deleted, "UInt8");
    char *deleted = extend(out, count);
    for (size_t i = 0; i < count; i++)
        deleted[i] = (char)(batch->ops[first + i] == TU_OP_DELETE);
    return TU_OK;
}
