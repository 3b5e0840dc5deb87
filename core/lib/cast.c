/* Casts batches to other types. Any two types are converted through text, so each type needs only a
 * printer and a parser. */
#include "scalar.h"
#include "unicode.h"
#include "vector.h"

#include <trueup/value.h>

static const char not_utf8[] = "is not UTF-8, which the sink needs";

static bool is_string(tu_type type)
{
    return type.id == TU_TEXT || type.id == TU_JSON || type.id == TU_BYTES;
}

static bool is_timestamp(tu_type type)
{
    return type.id == TU_TIMESTAMP || type.id == TU_TIMESTAMPTZ;
}

/* Whether two types give the same meaning to the same bytes. */
static bool same_layout(tu_type a, tu_type b)
{
    if (a.array != b.array)
        return false;
    return tu_type_equal(a, b) || (is_string(a) && is_string(b)) ||
           (is_timestamp(a) && is_timestamp(b));
}

static bool moments_fit(const tu_vector *values, const tu_column *column)
{
    if (column->type.id < TU_DATE)
        return true;
    bool coarse = is_timestamp(column->type) && column->type.scale < 6;
    if (!coarse && !(column->flags & TU_COLUMN_BOUNDED))
        return true;
    for (size_t i = 0; i < values->length; i++) {
        int64_t value = tu_vector_get_int(values, i);
        if (!coarse && value >= column->min && value <= column->max)
            continue;
        if (tu_vector_is_valid(values, i) && moment_confine(column, &value) != FIT_EXACT)
            return false;
    }
    return true;
}

static bool has_nul(const tu_vector *values, size_t first, size_t end, const tu_column *column)
{
    static const char escape[] = "\\u0000";
    if (!(column->flags & TU_COLUMN_NO_NUL) || values->width || values->elements)
        return false;
    const char *at = (const char *)values->data + values->offsets[first],
               *stop = (const char *)values->data + values->offsets[end];
    if (column->type.id != TU_JSON)
        return memchr(at, 0, (size_t)(stop - at));
    for (; at < stop && (at = memchr(at, '\\', (size_t)(stop - at))); at += stop - at > 1 ? 2 : 1)
        if ((size_t)(stop - at) >= strlen(escape) && memcmp(at, escape, strlen(escape)) == 0)
            return true;
    return false;
}

static bool is_ascii(const uint8_t *text, size_t size)
{
    uint64_t bits = 0, word;
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        bits |= word;
    }
    for (; at < size; at++)
        bits |= text[at];
    return !(bits & UINT64_C(0x8080808080808080));
}

static bool breaks_utf8(const tu_vector *values, size_t first, size_t end, const tu_column *column)
{
    if (!(column->flags & TU_COLUMN_UTF8) || values->width || values->elements)
        return false;
    if (is_ascii(values->data + values->offsets[first],
                 values->offsets[end] - values->offsets[first]))
        return false;
    for (size_t row = first; row < end; row++)
        for (size_t at = values->offsets[row], stop = values->offsets[row + 1], size; at < stop;
             at += size)
            if (!(size = values->data[at] < 0x80 ? 1 : utf8_length(values->data + at, stop - at)))
                return true;
    return false;
}

static bool is_too_long(const tu_vector *values, size_t first, size_t end, const tu_column *column)
{
    if (!(column->flags & (TU_COLUMN_MAX_BYTES | TU_COLUMN_MAX_CHARS)) || values->width ||
        values->elements)
        return false;
    for (size_t row = first; row < end; row++) {
        int64_t length = values->offsets[row + 1] - values->offsets[row];
        for (size_t at = values->offsets[row];
             length > column->max && at < values->offsets[row + 1] &&
             (column->flags & TU_COLUMN_MAX_CHARS);
             at++)
            length -= (values->data[at] & 0xC0) == 0x80;
        if (length > column->max)
            return true;
    }
    return false;
}

/* Why the column cannot hold these strings, or NULL. */
static const char *flaw_of(const tu_vector *values, size_t first, size_t end,
                           const tu_column *column)
{
    if (has_nul(values, first, end, column))
        return "has the character U+0000, which the sink refuses";
    if (breaks_utf8(values, first, end, column))
        return not_utf8;
    return is_too_long(values, first, end, column) ? "is too long for it" : NULL;
}

static bool is_refused(const tu_vector *values, size_t first, size_t end, const tu_column *column)
{
    for (size_t row = first; column->accepts && row < end; row++)
        if (tu_vector_is_valid(values, row) && !column->accepts(column, values, row))
            return true;
    return false;
}

static bool vector_fits(const tu_vector *vector, const tu_column *column)
{
    if (vector->exact && column->on_unfit != TU_UNFIT_PRESERVE)
        return false;
    if (!same_layout(vector->column->type, column->type))
        return false;
    if (vector->null_count && !(column->flags & TU_COLUMN_NULLABLE))
        return false;
    if (vector->elements && vector->elements->null_count && (column->flags & TU_COLUMN_DENSE))
        return false;
    const tu_vector *values = vector->elements ? vector->elements : vector;
    return moments_fit(values, column) && !flaw_of(values, 0, values->length, column) &&
           !is_refused(values, 0, values->length, column);
}

bool tu_batch_fits(const tu_batch *batch, const tu_schema *schema)
{
    if (batch->schema->column_count != schema->column_count)
        return false;
    for (size_t i = 0; i < schema->column_count; i++)
        if (batch->schema->columns[i]->id != schema->columns[i]->id ||
            !vector_fits(batch->vectors[i], schema->columns[i]) ||
            (batch->vectors[i]->exact && (schema->columns[i]->flags & TU_COLUMN_PRESERVED)))
            return false;
    return true;
}

static tu_status cast_null(tu_vector *to, tu_error *err)
{
    if (vector_takes_null(to) || to->column->on_unfit == TU_UNFIT_PRESERVE) {
        tu_vector_put_null(to);
    } else if (to->column->on_unfit == TU_UNFIT_CLAMP) {
        vector_put_zero(to);
        to->unfit_count++;
    } else {
        tu_error_fill(err, TU_E_TABLE,
                      "column \"%s\" holds a NULL, but is not nullable in the sink",
                      to->column->name);
        return tu_error_hint(err, "Make the sink's column nullable, or set \"on_unfit_value: "
                                  "clamp\" to store a zero or empty value.");
    }
    return TU_OK;
}

/* Puts text into a column of any type. */
static tu_status put_checked(tu_vector *to, const char *text, size_t size, tu_error *err)
{
    tu_vector one = {.offsets = (uint32_t[]){0, (uint32_t)size}, .data = (uint8_t *)text};
    const char *flaw = to->width || to->elements || to->column->type.id == TU_BYTES
                           ? NULL
                           : flaw_of(&one, 0, 1, to->column);
    return flaw ? tu_value_put_exact(to, text, size, flaw, err)
                : tu_value_put_text(to, text, size, err);
}

/* The fast path from one decimal type to another, for a value that loses no digit. */
static bool put_rescaled(tu_vector *to, const tu_vector *from, size_t row)
{
    tu_type was = from->column->type, type = to->column->type;
    wide value;
    if (was.id != TU_DECIMAL || type.id != TU_DECIMAL || to->elements || from->elements ||
        type.precision - type.scale < was.precision - was.scale ||
        !decimal_rescale(from->data + row * from->width, from->width, type.scale - was.scale,
                         &value))
        return false;
    memcpy(tu_vector_put_fixed(to), &value, to->width);
    return true;
}

static void keep_spelling(tu_vector *to, const tu_vector *from, size_t row)
{
    tu_span text = tu_vector_spelling(from, row);
    size_t last = to->length - 1;
    /* `clamp` and `set_null` may have stored another value. */
    if (text.data && tu_vector_is_valid(to, last) &&
        memcmp(to->data + last * to->width, from->data + row * from->width, to->width) == 0)
        tu_vector_set_spelling(to, text.data, text.size);
}

static tu_status cast_value(tu_vector *to, const tu_vector *from, size_t row, tu_buffer *scratch,
                            tu_error *err);

static tu_status convert(tu_vector *to, const tu_vector *from, size_t row, tu_buffer *scratch,
                         tu_error *err)
{
    if (!tu_vector_is_valid(from, row))
        return cast_null(to, err);
    if (put_rescaled(to, from, row))
        return TU_OK;
    if (to->elements && from->elements) {
        for (size_t i = from->offsets[row]; i < from->offsets[row + 1]; i++)
            TU_TRY(cast_value(to->elements, from->elements, i, scratch, err));
        tu_vector_end_array(to);
        return TU_OK;
    }
    if (!to->elements && !from->elements && !to->width && !from->width) {
        const char *flaw = flaw_of(from, row, row + 1, to->column);
        if (flaw)
            return tu_value_put_exact(to, "", 0, flaw, err);
        tu_vector_append(to, from, row, 1);
        return TU_OK;
    }
    /* Printing would hide such bytes in an array of text. */
    if (from->elements && from->column->type.id != TU_BYTES &&
        breaks_utf8(from->elements, from->offsets[row], from->offsets[row + 1], to->column))
        return tu_value_put_exact(to, "", 0, not_utf8, err);
    scratch->size = 0;
    tu_value_print(scratch, from, row);
    return put_checked(to, tu_buffer_text(scratch), scratch->size, err);
}

static bool is_undecodable(const char *why)
{
    return why && strcmp(why, TU_WHY_UNDECODABLE) == 0;
}

static tu_status cast_value(tu_vector *to, const tu_vector *from, size_t row, tu_buffer *scratch,
                            tu_error *err)
{
    if (tu_vector_is_absent(from, row)) {
        tu_vector_put_absent(to);
        return TU_OK;
    }
    /* The new column may hold what the old one could not. */
    tu_span exact;
    const char *why = from->exact ? tu_vector_exact(from, row, &exact) : NULL;
    if (is_undecodable(why))
        return tu_value_put_exact(to, exact.data, exact.size, why, err);
    bool rereads = why && (!to->elements || to->column->on_unfit != TU_UNFIT_PRESERVE);
    TU_TRY(rereads ? put_checked(to, exact.data, exact.size, err)
                   : convert(to, from, row, scratch, err));
    if (!to->elements && is_refused(to, to->length - 1, to->length, to->column)) {
        to->length--;
        TU_TRY(tu_value_put_exact(to, "", 0, "the column's type in the sink cannot hold", err));
    }
    why = rereads ? NULL : why;
    if (!why && to->exact)
        why = tu_vector_exact(to, to->length - 1, NULL);
    if (why) {
        scratch->size = 0;
        tu_value_print_exact(scratch, from, row);
        tu_vector_set_exact(to, tu_buffer_text(scratch), scratch->size, why);
    } else if (from->spellings && tu_type_equal(from->column->type, to->column->type)) {
        keep_spelling(to, from, row);
    }
    return TU_OK;
}

/* Fills NAME__exact from NAME. A text that the column cannot hold is written in the hex notation of
 * bytes, and so is a text that could be mistaken for that notation. */
static void move_exact(tu_vector *to, const tu_vector *values, bool are_bytes, tu_buffer *scratch)
{
    for (size_t row = 0; row < values->length; row++) {
        tu_span text;
        const char *why = values->exact ? tu_vector_exact(values, row, &text) : NULL;
        if (!why) {
            (tu_vector_is_absent(values, row) ? tu_vector_put_absent : tu_vector_put_null)(to);
            continue;
        }
        tu_vector one = {.offsets = (uint32_t[]){0, (uint32_t)text.size},
                         .data = (uint8_t *)text.data};
        if (has_nul(&one, 0, 1, to->column) || breaks_utf8(&one, 0, 1, to->column) ||
            (!are_bytes && !is_undecodable(why) && text.size >= 2 &&
             memcmp(text.data, "\\x", 2) == 0)) {
            scratch->size = 0;
            tu_buffer_add_text(scratch, "\\x");
            tu_buffer_add_hex(scratch, text.data, text.size);
            text = (tu_span){scratch->data, scratch->size};
        }
        tu_vector_put_bytes(to, text.data, text.size);
    }
}

/* The index in `schema` of the column whose exact texts this one holds, or -1. */
static int preserved_in(const tu_schema *schema, size_t column)
{
    int base = tu_schema_find_id(schema, schema->columns[column]->id ^ TU_COLUMN_ID_EXACT);
    return base >= 0 && (size_t)base < column &&
                   (schema->columns[base]->flags & TU_COLUMN_PRESERVED)
               ? base
               : -1;
}

tu_status tu_batch_cast(const tu_batch *batch, const tu_schema *schema, tu_batch **out,
                        tu_error *err)
{
    tu_batch *result = tu_batch_new(schema);
    tu_buffer scratch = {0};
    tu_status st = TU_OK;
    for (size_t row = 0; row < batch->rows; row++)
        tu_batch_add_row_like(result, batch->ops[row], batch, row);

    for (size_t i = 0; i < schema->column_count && st == TU_OK; i++) {
        tu_vector *to = result->vectors[i];
        int index = tu_schema_find_id(batch->schema, to->column->id);
        if (index >= 0 && vector_fits(batch->vectors[index], to->column)) {
            tu_vector_append(to, batch->vectors[index], 0, batch->rows);
            continue;
        }
        int base = index < 0 ? preserved_in(schema, i) : -1;
        if (base >= 0) {
            int given = tu_schema_find_id(batch->schema, schema->columns[base]->id);
            move_exact(to, result->vectors[base],
                       given >= 0 && batch->schema->columns[given]->type.id == TU_BYTES, &scratch);
            continue;
        }
        /* A row that is older than its column's ALTER must get the same value that the ALTER gave
         * to the existing rows. */
        bool widens_bits = index >= 0 && (schema->flags & TU_SCHEMA_DRIFTS) && !to->elements &&
                           batch->schema->columns[index]->type.id == TU_FLOAT32 &&
                           tu_type_widens(batch->schema->columns[index]->type, to->column->type);
        for (size_t row = 0; row < batch->rows && st == TU_OK; row++) {
            if (index < 0)
                tu_vector_put_absent(to);
            else if (widens_bits && tu_vector_is_valid(batch->vectors[index], row))
                tu_vector_put_float(to, vector_get_float(batch->vectors[index], row));
            else
                st = cast_value(to, batch->vectors[index], row, &scratch, err);
        }
    }
    for (size_t i = 0; i < schema->column_count; i++)
        if (schema->columns[i]->flags & TU_COLUMN_PRESERVED)
            exact_free(&result->vectors[i]->exact);
    tu_buffer_free(&scratch);
    if (st != TU_OK) {
        tu_batch_free(result);
        return st;
    }
    *out = result;
    return TU_OK;
}
