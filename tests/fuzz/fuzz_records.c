/* The pipeline's state: a state file if the input starts with {, else a sink's records, each a line
 * with its key and one with its value. It is loaded as a session loads it, and then written again.
 */
#include "destination/internal.h"
#include "fuzz/fuzz.h"

static fuzz_input in;
/* If it is set, the sink has these records in place of the input's. */
static json_t *saved;

bool __wrap_tu_buffer_add_file(tu_buffer *buffer, const char *path)
{
    (void)path;
    tu_buffer_add_text(buffer, fuzz_rest(&in));
    return true;
}

static tu_status give_records(void *sink, tu_records *records, tu_error *err)
{
    const char *key, *value;
    json_t *record;
    (void)sink;
    (void)err;
    json_object_foreach (saved, key, record) {
        char *text = json_dumps(record, JSON_COMPACT);
        records->add(records, &(tu_record){key, text, 1});
        free(text);
    }
    while (!saved && in.at < in.end) {
        key = fuzz_line(&in);
        value = fuzz_line(&in);
        records->add(records, &(tu_record){key, *value ? value : NULL, 1});
    }
    return TU_OK;
}

static void add_record(json_t *records, const char *prefix, const char *name, json_t *record)
{
    char *key = tu_format("%s%s", prefix, name);
    json_object_set_new_nocheck(records, key, record);
    free(key);
}

static void require_same_key(const json_t *schema, const json_t *written)
{
    const json_t *key = json_object_get(schema, "key");
    REQUIRE(!schema || json_equal(key, json_object_get(written, "key")));
}

/* A record that is accepted loses none of `members` in silence. */
static json_t *checked(const json_t *record, json_t *written, const char *const *members)
{
    for (; *members; members++)
        REQUIRE(!json_object_get(record, *members) == !json_object_get(written, *members));
    require_same_key(json_object_get(record, "schema"), json_object_get(written, "schema"));
    return written;
}

static LOCKED void write_catalog(const destination *d, json_t *written)
{
    static const char *const of_table[] = {"schema", "whole", NULL};
    static const char *const of_target[] = {"schema", "alter_to", "drop", NULL};
    json_t *tables, *targets;
    const table *t;
    const target *tg;
    tu_error err;
    REQUIRE(state_get_all(d->cx->state, "table/", &tables, &err) == TU_OK);
    REQUIRE(state_get_all(d->cx->state, "target/", &targets, &err) == TU_OK);
    for (size_t i = 0; (t = catalog_table_at(d->catalog, i)); i++)
        add_record(written, "table/", t->name,
                   checked(json_object_get(tables, t->name), table_to_json(t), of_table));
    for (size_t i = 0; (tg = catalog_target_at(d->catalog, i)); i++)
        add_record(written, "target/", tg->name,
                   checked(json_object_get(targets, tg->name), target_to_json(tg), of_target));
    REQUIRE(json_object_size(written) == json_object_size(tables) + json_object_size(targets));
    json_decref(tables);
    json_decref(targets);
}

/* What the stream's record says of a table that flows is written again, and not made up. */
static LOCKED void require_same_progress(const target *tg, const json_t *record,
                                         const json_t *written)
{
    const char *own = json_get_text(json_object_get(record, "tables"), tg->table->name);
    if (!table_flows(tg->table) || (own && strcmp(own, json_get_text(record, "position")) <= 0))
        own = NULL;
    REQUIRE(tu_text_equal(own, json_get_text(json_object_get(written, "tables"), tg->table->name)));
    int64_t changes = json_get_int(json_object_get(record, "changes"), tg->name);
    REQUIRE(!changes || changes == json_get_int(json_object_get(written, "changes"), tg->name));
    const json_t *ordinals = json_object_get(json_object_get(record, "ordinals"), tg->name);
    REQUIRE(!ordinals ||
            tg->counts.transaction == (uint64_t)json_integer_value(json_array_get(ordinals, 0)));
    if (own)
        fuzz_reached();
}

static LOCKED void write_stream(const destination *d, const json_t *streams, json_t *written)
{
    const stream *s = capture_stream_at(d->capture, 0);
    const target *tg;
    if (!stream_checkpoint(s))
        return;
    tu_record record = checkpoint_record(d, s, stream_checkpoint(s), 1);
    json_t *json = json_loads(record.value, 0, NULL);
    REQUIRE(tu_text_equal(json_get_text(json, "position"), stream_checkpoint(s)));
    for (size_t i = 0; json_object_size(streams) == 1 && (tg = catalog_target_at(d->catalog, i));
         i++)
        if (tg->table)
            require_same_progress(tg, json_object_get(streams, stream_name(s)), json);
    json_object_set_new(written, record.key, json);
    free((char *)record.key);
    free((char *)record.value);
}

/* The records of the tables, the targets and the stream. NULL if the state is refused. */
static json_t *load_and_write(bool is_file)
{
    config settings = {.state_dir = ""};
    const tu_sink_ops sink = {.load_state = is_file ? NULL : give_records};
    const tu_source_ops source = {.compare = strcmp};
    destination d = {context_new(&settings)};
    json_t *names = json_pack("[s]", "main"), *streams = NULL, *written = NULL;
    tu_error err;
    d.cx->source_ops = &source;
    d.capture = capture_new(d.cx);
    d.catalog = catalog_new(d.cx, d.capture);
    bool is_read = state_load(d.cx->state, &sink, NULL, "", &err) == TU_OK &&
                   state_get_all(d.cx->state, "stream/", &streams, &err) == TU_OK;
    engine_lock(d.cx);
    if (is_read && catalog_load(d.catalog, &err) == TU_OK) {
        checkpoint_restore(&d, streams);
        capture_load(d.capture, names, streams);
        written = json_object();
        write_catalog(&d, written);
        write_stream(&d, streams, written);
    }
    engine_unlock(d.cx);
    json_decref(streams);
    json_decref(names);
    catalog_free(d.catalog);
    capture_free(d.capture);
    context_free(d.cx);
    return written;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    in = fuzz_open(data, size);
    saved = load_and_write(size && *data == '{');
    if (saved) {
        json_t *again = load_and_write(false);
        REQUIRE(json_equal(saved, again));
        json_decref(again);
    }
    json_decref(saved);
    saved = NULL;
    tu_arena_free(in.arena);
    return 0;
}
