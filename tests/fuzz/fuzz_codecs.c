/* PostgreSQL's values, in text and in binary.
 *
 * The first line is a type's oid and modifier, with [] for an array. The second is the logical type
 * that is wanted, or no type for the natural one. Each further line is a value, read in both ways.
 */
#include "common/pg/codec.h"
#include "common/pg/wire.h"
#include "fuzz/fuzz.h"

enum { MAX_VALUES = 8 }; /* they do not bear on each other, so more only take time */

typedef tu_status decode(const pg_codec *, tu_vector *, const char *, size_t, tu_error *);

/* NULL if it is refused. */
static tu_batch *read_value(decode *how, const pg_codec *codec, tu_column column, fuzz_bytes value)
{
    tu_batch *batch = fuzz_batch(column);
    tu_error err;
    tu_batch_add_row(batch, TU_OP_COPY, 0, NULL);
    tu_status st = how(codec, batch->vectors[0], value.data, value.size, &err);
    REQUIRE(st == TU_OK || st == TU_E_TABLE);
    if (st == TU_OK) {
        require_batch(batch);
        return batch;
    }
    tu_batch_free(batch);
    return NULL;
}

static void print_array(tu_buffer *out, const tu_vector *elements)
{
    tu_buffer text = {0};
    tu_buffer_add_char(out, '{');
    for (size_t i = 0; i < elements->length; i++) {
        tu_buffer_add_text(out, i ? "," : "");
        if (!tu_vector_is_valid(elements, i)) {
            tu_buffer_add_text(out, "NULL");
            continue;
        }
        text.size = 0;
        tu_value_print(&text, elements, i);
        tu_buffer_add_char(out, '"');
        for (size_t j = 0; j < text.size; j++) {
            tu_buffer_add_text(out, text.data[j] == '"' || text.data[j] == '\\' ? "\\" : "");
            tu_buffer_add_char(out, text.data[j]);
        }
        tu_buffer_add_char(out, '"');
    }
    tu_buffer_add_char(out, '}');
    tu_buffer_free(&text);
}

/* From its digits, so that it does not depend on what the decoder has made of them. */
static void print_numeric(tu_buffer *out, cursor w)
{
    int count = cursor_be16(&w), weight = (int16_t)cursor_be16(&w);
    tu_buffer_add_text(out, cursor_be16(&w) ? "-0." : "0.");
    cursor_be16(&w);
    for (int i = 0; i < count; i++)
        tu_buffer_printf(out, "%04u", cursor_be16(&w));
    tu_buffer_printf(out, "e%d", 4 * (weight + 1));
}

/* The copy reads in binary what the stream may read as text, and the two must agree. */
static void require_same_in_text(const pg_codec *codec, const tu_vector *vector, fuzz_bytes binary)
{
    tu_buffer text = {0};
    cursor w = cursor_over(binary.data, binary.size);
    if (vector->elements)
        print_array(&text, vector->elements);
    else if (codec->kind == PG_NUMERIC && !(binary.data[4] & 0x80))
        print_numeric(&text, w);
    else
        tu_value_print(&text, vector, 0);
    tu_batch *again = read_value(pg_decode_text, codec, *vector->column,
                                 (fuzz_bytes){tu_buffer_text(&text), text.size});
    if (codec->kind == PG_DATE && !vector->elements) /* it is only moved, from 2000 to 1970 */
        REQUIRE(tu_vector_get_int(vector, 0) >= (int32_t)cursor_be32(&w));
    REQUIRE(again && fuzz_same(vector, 0, again->vectors[0], 0));
    fuzz_reached();
    tu_batch_free(again);
    tu_buffer_free(&text);
}

/* The exact text of a numeric, or of an array of them, must read back as the same stand-in. */
static void require_same_exact(const pg_codec *codec, const tu_vector *vector, tu_span exact)
{
    if (codec->kind != PG_NUMERIC)
        return;
    tu_batch *again =
        read_value(pg_decode_text, codec, *vector->column, (fuzz_bytes){exact.data, exact.size});
    REQUIRE(again && fuzz_same(vector, 0, again->vectors[0], 0));
    tu_batch_free(again);
}

static void try_value(const pg_codec *codec, tu_column column, fuzz_bytes value)
{
    tu_batch_free(read_value(pg_decode_text, codec, column, value));
    if (!pg_codec_reads_binary(codec, column.type))
        return;
    tu_batch *batch = read_value(pg_decode_binary, codec, column, value);
    tu_span exact;
    if (batch && tu_vector_exact(batch->vectors[0], 0, &exact))
        require_same_exact(codec, batch->vectors[0], exact);
    else if (batch && tu_vector_is_valid(batch->vectors[0], 0))
        require_same_in_text(codec, batch->vectors[0], value);
    tu_batch_free(batch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_input in = fuzz_open(data, size);
    char *rest;
    uint32_t oid = (uint32_t)strtoul(fuzz_line(&in), &rest, 10);
    int32_t modifier = (int32_t)strtol(rest, &rest, 0);
    pg_codec codec = pg_codec_for(oid, modifier, !oid, 2);
    codec.is_array = codec.natural.array = strstr(rest, "[]") != NULL;
    tu_column column = {.flags = TU_COLUMN_NULLABLE};
    tu_error err;
    if (tu_type_parse(fuzz_line(&in), &column.type, &err) != TU_OK)
        column.type = codec.natural;
    for (int i = 0; i < MAX_VALUES && in.at < in.end; i++) {
        fuzz_bytes value = fuzz_binary_line(&in, true);
        for (column.on_unfit = TU_UNFIT_PARK; column.on_unfit <= TU_UNFIT_PRESERVE;
             column.on_unfit++)
            try_value(&codec, column, value);
    }
    tu_arena_free(in.arena);
    return 0;
}
