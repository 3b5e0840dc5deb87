/* libtrueup: type names, values from text, casts, printing, sizes and durations.
 *
 * The lines are a type, a type to cast to, and values. Each is also read as a size and a duration.
 */
#include "fuzz/fuzz.h"

#include <inttypes.h>
#include <jansson.h>

static void try_unit(tu_status (*parse)(const char *, int64_t *, tu_error *), const char *text,
                     const char *smallest)
{
    int64_t value, again;
    tu_error err;
    if (parse(text, &value, &err) != TU_OK)
        return;
    char *printed = tu_format("%" PRId64 "%s", value, smallest);
    REQUIRE(value >= 0 && parse(printed, &again, &err) == TU_OK && again == value);
    free(printed);
}

static void require_json(const tu_vector *vector, size_t row)
{
    tu_buffer text = {0};
    tu_value_print_json(&text, vector, row);
    json_t *json = json_loadb(text.data, text.size,
                              JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    /* jansson refuses the lone surrogates that stand for bytes outside UTF-8. */
    REQUIRE(json || strstr(tu_buffer_text(&text), "\\udc"));
    json_decref(json);
    tu_buffer_free(&text);
}

static bool same_canonical(const tu_batch *a, size_t a_row, const tu_batch *b, size_t b_row)
{
    tu_buffer left = {0}, right = {0};
    tu_row_canonical(&left, a, a_row, NULL, 0);
    tu_row_canonical(&right, b, b_row, NULL, 0);
    bool same = left.size == right.size &&
                memcmp(tu_buffer_text(&left), tu_buffer_text(&right), left.size) == 0;
    tu_buffer_free(&left);
    tu_buffer_free(&right);
    return same;
}

/* NULL if it is refused. */
static tu_batch *cast(const tu_batch *batch, tu_column column)
{
    tu_batch *shape = fuzz_batch(column), *result = NULL;
    tu_error err;
    tu_status st = tu_batch_cast(batch, shape->schema, &result, &err);
    REQUIRE(st == TU_OK || st == TU_E_TABLE);
    if (st == TU_OK) {
        require_batch(result);
        REQUIRE(result->rows == batch->rows && tu_batch_fits(result, shape->schema));
    }
    tu_batch_free(shape);
    return result;
}

static void require_lossless(const tu_batch *batch, tu_type through, bool same_form)
{
    tu_batch *there = cast(batch, (tu_column){.type = through, .flags = TU_COLUMN_NULLABLE});
    REQUIRE(there);
    tu_batch *back = cast(there, *batch->schema->columns[0]);
    REQUIRE(back);
    for (size_t row = 0; row < batch->rows; row++) {
        REQUIRE(fuzz_same(batch->vectors[0], row, back->vectors[0], row));
        REQUIRE(!same_form || same_canonical(batch, row, there, row));
    }
    tu_batch_free(there);
    tu_batch_free(back);
}

static void try_casts(const tu_batch *batch, tu_type to)
{
    tu_type from = batch->schema->columns[0]->type;
    require_lossless(batch, (tu_type){.id = TU_TEXT, .array = from.array}, false);
    if (tu_type_widens(from, to))
        require_lossless(batch, to, from.id != TU_FLOAT32);
    tu_batch_free(cast(batch, (tu_column){.type = to}));
    tu_batch_free(cast(
        batch, (tu_column){.type = to, .flags = TU_COLUMN_NULLABLE, .on_unfit = TU_UNFIT_CLAMP}));
    tu_batch_free(
        cast(batch, (tu_column){.type = to,
                                .flags = TU_COLUMN_BOUNDED | TU_COLUMN_FINITE | TU_COLUMN_DENSE,
                                .on_unfit = TU_UNFIT_CLAMP,
                                .max = UINT16_MAX}));
}

/* What fits is taken as it is whatever on_unfit says, and all else is counted. */
static void put_value(tu_vector *values, fuzz_bytes text)
{
    tu_type type = values->column->type;
    type.array = false;
    tu_batch *strict = fuzz_batch((tu_column){.type = type});
    size_t unfit = values->unfit_count;
    tu_error err;
    bool fits = tu_value_put_text(strict->vectors[0], text.data, text.size, &err) == TU_OK;
    REQUIRE(tu_value_put_text(values, text.data, text.size, &err) == TU_OK);
    REQUIRE(values->unfit_count == unfit + !fits);
    REQUIRE(!fits || fuzz_same(strict->vectors[0], 0, values, values->length - 1));
    tu_batch_free(strict);
}

static void try_values(fuzz_input *in, tu_type type, tu_type to)
{
    tu_batch *batch = fuzz_batch(
        (tu_column){.type = type, .flags = TU_COLUMN_NULLABLE, .on_unfit = TU_UNFIT_CLAMP});
    tu_vector *vector = batch->vectors[0];
    for (size_t row = 0; in->at < in->end; row++) {
        tu_batch_add_row(batch, TU_OP_COPY, 0, NULL);
        for (size_t i = 0; i < (type.array ? (row + 2) % 3 : 1); i++)
            put_value(type.array ? vector->elements : vector, fuzz_binary_line(in, true));
        if (type.array)
            tu_vector_end_array(vector);
        require_json(vector, row);
        REQUIRE(same_canonical(batch, row, batch, 0) == fuzz_same(vector, row, vector, 0) ||
                (type.array && type.id == TU_BYTES));
        fuzz_reached();
    }
    require_batch(batch);
    try_casts(batch, to);
    tu_batch_free(batch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_input in = fuzz_open(data, size);
    tu_type from, to;
    tu_error err;
    for (fuzz_input all = in; all.at < all.end;) {
        const char *line = fuzz_line(&all);
        try_unit(tu_size_parse, line, "B");
        try_unit(tu_duration_parse, line, "ms");
    }
    if (tu_type_parse(fuzz_line(&in), &from, &err) == TU_OK &&
        tu_type_parse(fuzz_line(&in), &to, &err) == TU_OK) {
        require_type(from);
        require_type(to);
        try_values(&in, from, to);
    }
    tu_arena_free(in.arena);
    return 0;
}
