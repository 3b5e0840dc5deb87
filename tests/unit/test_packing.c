/* Batches come back from the spool's bytes as they were. The rows are random, from fixed seeds. */
#include "stages/packing.h"
#include "support/test.h"

static const char *const whys[] = {"is too large", "has too many digits"};

/* Every type, each width of a decimal, and an array of each of these. */
static tu_schema *schema_of_all_types(void)
{
    static const uint8_t precisions[] = {9, 18, 38, TU_DECIMAL_MAX_DIGITS};
    tu_schema *schema = tu_schema_new("public", "everything", 0);
    uint32_t id = 0;
    for (tu_type_id kind = TU_BOOL; kind <= TU_TIMESTAMPTZ; kind++)
        for (size_t i = 0; i < 2 * (kind == TU_DECIMAL ? TU_COUNT(precisions) : 1); i++) {
            tu_type type = tu_type_of(kind);
            type.array = i % 2;
            type.precision = kind == TU_DECIMAL ? precisions[i / 2] : 0;
            tu_schema_add_copy(schema, &(tu_column){.name = textf("%s", tu_type_print(type).text),
                                                    .id = ++id,
                                                    .flags = TU_COLUMN_NULLABLE,
                                                    .type = type});
        }
    return schema;
}

static void fill(void *data, size_t size, uint64_t *seed)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)data)[i] = (uint8_t)random_next(seed);
}

static void put_value(tu_vector *vector, bool is_element, uint64_t *seed)
{
    uint64_t kind = random_next(seed) % 6;
    size_t size = random_next(seed) % (random_next(seed) % 50 ? 5 : 300);
    if (kind == 0) {
        tu_vector_put_null(vector);
    } else if (kind == 1 && !is_element) {
        tu_vector_put_absent(vector);
        return;
    } else if (vector->elements) {
        for (size_t i = 0; i < size; i++)
            put_value(vector->elements, true, seed);
        tu_vector_end_array(vector);
    } else if (vector->width) {
        fill(tu_vector_put_fixed(vector), vector->width, seed);
    } else {
        fill(tu_vector_put_sized(vector, size), size, seed);
    }
    char text[8];
    uint64_t extra = random_next(seed) % 10;
    size = random_next(seed) % sizeof text;
    fill(text, size, seed);
    if (extra < TU_COUNT(whys) && !is_element)
        tu_vector_set_exact(vector, text, size, whys[extra]);
    else if (extra == TU_COUNT(whys) && kind)
        tu_vector_set_spelling(vector, text, size);
    vector->unfit_count += extra == 0;
}

static tu_batch *random_batch(const tu_schema *schema, size_t rows, uint64_t *seed)
{
    tu_batch *batch = tu_batch_new(schema);
    for (size_t row = 0; row < rows; row++) {
        tu_origin origin;
        fill(&origin, sizeof origin, seed);
        tu_op op = (tu_op)(random_next(seed) % (TU_OP_BEFORE + 1));
        tu_batch_add_row(batch, op, random_next(seed), &origin);
        batch->ordinals[row] = (uint32_t)random_next(seed);
        for (size_t i = 0; i < schema->column_count; i++)
            put_value(batch->vectors[i], false, seed);
    }
    return batch;
}

static void expect_same_span(tu_span got, tu_span expected)
{
    assert_int_equal(!got.data, !expected.data);
    assert_int_equal(got.size, expected.size);
    if (expected.size)
        assert_memory_equal(got.data, expected.data, expected.size);
}

static tu_span bytes_of(const tu_vector *vector, size_t row)
{
    size_t size;
    const char *data = tu_vector_get(vector, row, &size);
    return (tu_span){size ? data : NULL, size};
}

static void expect_same_vector(const tu_vector *got, const tu_vector *expected)
{
    assert_int_equal(got->length, expected->length);
    assert_int_equal(got->null_count, expected->null_count);
    assert_int_equal(got->absent_count, expected->absent_count);
    assert_int_equal(got->unfit_count, expected->unfit_count);
    for (size_t row = 0; row < expected->length; row++) {
        tu_span got_text = {0}, text = {0};
        assert_int_equal(tu_vector_is_valid(got, row), tu_vector_is_valid(expected, row));
        assert_int_equal(tu_vector_is_absent(got, row), tu_vector_is_absent(expected, row));
        assert_ptr_equal(tu_vector_exact(got, row, &got_text),
                         tu_vector_exact(expected, row, &text));
        expect_same_span(got_text, text);
        expect_same_span(tu_vector_spelling(got, row), tu_vector_spelling(expected, row));
        if (expected->elements)
            assert_int_equal(got->offsets[row + 1], expected->offsets[row + 1]);
        else
            expect_same_span(bytes_of(got, row), bytes_of(expected, row));
    }
    if (expected->elements)
        expect_same_vector(got->elements, expected->elements);
}

static void expect_same_batch(const tu_batch *got, const tu_batch *expected)
{
    assert_int_equal(got->rows, expected->rows);
    for (size_t row = 0; row < expected->rows; row++) {
        assert_int_equal(got->ops[row], expected->ops[row]);
        assert_int_equal(got->versions[row], expected->versions[row]);
        assert_int_equal(got->ordinals[row], expected->ordinals[row]);
        assert_memory_equal(&got->origins[row], &expected->origins[row], sizeof(tu_origin));
    }
    for (size_t i = 0; i < expected->schema->column_count; i++)
        expect_same_vector(got->vectors[i], expected->vectors[i]);
}

/* The batches lie one after another in one buffer, as those of a lane do. */
static void expect_round_trip(const tu_schema *schema, uint64_t seed)
{
    static const size_t rows[] = {1, 0, 7, 8, 9, 300};
    tu_batch *batches[TU_COUNT(rows)];
    tu_buffer packed = {0};
    for (size_t i = 0; i < TU_COUNT(rows); i++) {
        batches[i] = random_batch(schema, rows[i], &seed);
        batch_pack(&packed, batches[i]);
    }
    const char *at = packed.data;
    for (size_t i = 0; i < TU_COUNT(rows); i++) {
        tu_batch *got = batch_unpack(&at, schema);
        expect_same_batch(got, batches[i]);
        tu_batch_free(got);
        tu_batch_free(batches[i]);
    }
    assert_ptr_equal(at, packed.data + packed.size);
    tu_buffer_free(&packed);
}

static void values_of_every_type_come_back(void **state)
{
    tu_schema *schema = schema_of_all_types();
    (void)state;
    for (uint64_t seed = 1; seed <= 20; seed++)
        expect_round_trip(schema, seed);
    tu_schema_unref(schema);
}

static void rows_without_columns_come_back(void **state)
{
    tu_schema *schema = tu_schema_new("public", "nothing", 0);
    (void)state;
    expect_round_trip(schema, 1);
    tu_schema_unref(schema);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(values_of_every_type_come_back),
                                       cmocka_unit_test(rows_without_columns_come_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
