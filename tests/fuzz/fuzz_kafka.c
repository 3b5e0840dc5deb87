/* Messages for the Kafka source. An input is a line of options, an Avro schema that has every id,
 * and then pairs of lines: a key and a value, where an empty line is none. With the option h, the
 * key is also the header that names the value's schema. */
#include "fuzz/fuzz.h"
#include "source/kafka/source.h"
#include "stages/stages.h"

typedef struct trial {
    decoder decoder;
    const char *schema;
    tu_schema *known;
} trial;

static tu_status give_schema(decoder *d, const char *id, const char *subject, char **text,
                             tu_error *err)
{
    (void)id;
    (void)subject;
    (void)err;
    *text = tu_strdup(((trial *)d)->schema);
    return TU_OK;
}

static void take_batch(decoder *d, tu_batch *batch)
{
    trial *t = (trial *)d;
    tu_schema *grown;
    tu_batch *typed;
    tu_error err;
    for (size_t i = 0; i < batch->schema->column_count; i++) {
        require_type(batch->schema->columns[i]->type);
        REQUIRE(batch->vectors[i]->length == batch->rows);
    }
    for (size_t k = 0; k < batch->schema->key_count; k++)
        for (size_t row = 0; row < batch->rows; row++)
            REQUIRE(tu_vector_is_valid(batch->vectors[batch->schema->key[k]], row));
    if (fields_learn(&(field_rules){.of_records = true}, t->known, batch, &grown, &err) == TU_OK) {
        tu_schema_unref(t->known);
        t->known = grown;
        if (fields_conform(batch, grown, &typed, &err) == TU_OK)
            fuzz_reached();
        tu_batch_free(typed);
    }
    tu_batch_free(batch);
}

static tu_span next_bytes(fuzz_input *in)
{
    fuzz_bytes bytes = fuzz_binary_line(in, true);
    return (tu_span){bytes.size ? bytes.data : NULL, bytes.size};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const tu_node id = {TU_NODE_TEXT, "key", "id"}, offset = {TU_NODE_TEXT, "offset", "at"};
    const tu_node *items[] = {&id, &offset}, key = {TU_NODE_LIST, .count = 1, .items = items},
                  added = {TU_NODE_MAP, .count = 2, .items = items};
    fuzz_input in = fuzz_open(data, size);
    const char *options = fuzz_line(&in);
    decoding config = {*options & 3, strchr(options, 'k') ? &key : NULL,
                       strchr(options, 'a') ? &added : NULL, "?"};
    trial t = {{&config, give_schema, take_batch}, fuzz_line(&in), NULL};
    rows r = {tu_schema_new("", "t", TU_SCHEMA_DRIFTS)};
    REQUIRE(position_compare(t.schema, "") >= 0);
    for (uint64_t version = 2; in.at < in.end; version += 2) {
        raw_message l = {"t", .key = next_bytes(&in)};
        tu_error err;
        decode_result what;
        l.value = next_bytes(&in);
        l.value_schema_id = strchr(options, 'h') ? l.key : l.value_schema_id;
        decoder_take(&t.decoder, &r, &l, version, 1, &what, &err);
    }
    tu_batch *last = rows_take(&r);
    if (last)
        take_batch(&t.decoder, last);
    rows_free(&r);
    decoder_free(&t.decoder);
    tu_schema_unref(t.known);
    tu_arena_free(in.arena);
    return 0;
}
