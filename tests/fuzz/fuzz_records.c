/* The pipeline's state: a state file if the input starts with {, else a sink's records, each a line
 * with its key and one with its value. */
#include "catalog/target.h"
#include "fuzz/fuzz.h"

static fuzz_input in;

bool __wrap_tu_buffer_add_file(tu_buffer *buffer, const char *path)
{
    (void)path;
    tu_buffer_add_text(buffer, fuzz_rest(&in));
    return true;
}

static tu_status give_records(void *sink, tu_records *records, tu_error *err)
{
    (void)sink;
    (void)err;
    while (in.at < in.end) {
        const char *key = fuzz_line(&in), *value = fuzz_line(&in);
        records->add(records, &(tu_record){key, *value ? value : NULL, 1});
    }
    return TU_OK;
}

/* Both read a record and write it again. NULL if it is refused. */
static json_t *through_table(const json_t *record)
{
    table *t = tu_alloc(sizeof *t);
    tu_error err;
    t->name = tu_strdup("t");
    json_t *written = table_from_json(t, record, &err) == TU_OK ? table_to_json(t) : NULL;
    table_free(t);
    return written;
}

static json_t *through_target(const json_t *record)
{
    target *o = tu_alloc(sizeof *o);
    tu_error err;
    o->name = tu_strdup("t");
    o->table_name = tu_strdup(json_string_value(json_object_get(record, "table")));
    json_t *written = target_from_json(o, record, &err) == TU_OK ? target_to_json(o) : NULL;
    target_free(o);
    return written;
}

static void require_same_key(const json_t *schema, const json_t *written)
{
    const json_t *key = json_object_get(schema, "key");
    REQUIRE(!schema || json_equal(key, json_object_get(written, "key")));
}

/* A record that is accepted loses none of `members` in silence, and reads the same once saved. */
static void try_records(state *s, const char *prefix, json_t *(*through)(const json_t *),
                        const char *const *members)
{
    json_t *records, *record;
    const char *name;
    tu_error err;
    state_get_all(s, prefix, &records, &err);
    json_object_foreach (records, name, record) {
        json_t *once = through(record);
        if (!once)
            continue;
        json_t *twice = through(once);
        REQUIRE(json_equal(once, twice));
        for (const char *const *member = members; *member; member++)
            REQUIRE(!json_object_get(record, *member) == !json_object_get(once, *member));
        require_same_key(json_object_get(record, "schema"), json_object_get(once, "schema"));
        fuzz_reached();
        json_decref(once);
        json_decref(twice);
    }
    json_decref(records);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const tu_sink_ops ops = {.load_state = size && *data == '{' ? NULL : give_records};
    state *s = state_new();
    tu_error err;
    in = fuzz_open(data, size);
    if (state_load(s, &ops, NULL, "", &err) == TU_OK) {
        try_records(s, "table/", through_table, (const char *const[]){"schema", "whole", NULL});
        try_records(s, "target/", through_target,
                    (const char *const[]){"schema", "alter_to", "drop", NULL});
    }
    state_free(s);
    tu_arena_free(in.arena);
    return 0;
}
