/* The messages of pgoutput, and the event trigger's rows among them. Each line is one message.
 *
 * The target plays the engine's part: a table takes the mark that a change gives it. */
#include "fuzz/fuzz.h"
#include "fuzz/marks.h"
#include "source/postgres/pgoutput.h"

enum { TABLES = 3, EVENT_LOG = 9 };

/* A plain table, a partitioned one, and one without a key that has a type with no binary form. */
static const char *const first_marks[TABLES] = {
    TABLE(1, 2, ",\"labels\":{\"50\":{\"51\":\"7\"}}", KEY "," COLUMN(2, "v", 25, ""),
          LEAF(1, "d")),
    TABLE(2, 2, ",\"partitioned\":true", KEY "," COLUMN(2, "n", 1700, ",\"array\":true"),
          LEAF(21, "d") "," LEAF(22, "f")),
    TABLE(3, 2, "", COLUMN(1, "at", 1184, "") "," COLUMN(2, "span", 1186, ""), LEAF(3, "f")),
};

typedef struct engine {
    tu_emitter public;
    tu_arena *arena;
    const char *marks[TABLES];
    tu_schema *schemas[TABLES];
    relations set;
    position last;
} engine;

/* There is no server: a commit is visible at once, and its catalog has the tables as they began. */
tu_status source_control(source *s, tu_error *err)
{
    (void)s;
    (void)err;
    return TU_OK;
}

tu_status await_visible(pg_link *link, const tu_origin *origins, size_t count, tu_error *err)
{
    (void)link;
    (void)origins;
    (void)count;
    (void)err;
    return TU_OK;
}

tu_status catalog_read_some(pg_link *link, const char *publication, const Oid *oids, size_t count,
                            pg_catalog **catalog, tu_error *err)
{
    (void)link;
    (void)publication;
    (void)err;
    REQUIRE(count == 1 && *oids >= 1 && *oids <= TABLES);
    *catalog = tu_alloc(sizeof **catalog);
    (*catalog)->tables = tu_alloc(sizeof(pg_table));
    (*catalog)->table_count = descriptor_parse(first_marks[*oids - 1], (*catalog)->tables);
    return TU_OK;
}

void catalog_free(pg_catalog *catalog)
{
    descriptor_free(catalog->tables);
    free(catalog->tables);
    free(catalog);
}

tu_status __wrap_names_admit(pg_link *link, const pg_table *table, const pg_column *column,
                             const char *value, json_t *descriptor, tu_error *err);
tu_status __wrap_names_admit(pg_link *link, const pg_table *table, const pg_column *column,
                             const char *value, json_t *descriptor, tu_error *err)
{
    (void)link;
    (void)table;
    (void)column;
    (void)value;
    (void)descriptor;
    (void)err;
    return TU_OK;
}

static tu_status give_echo_after(tu_emitter *emitter, const char *qualified, const char *origin,
                                 uint64_t *offset, tu_error *err)
{
    (void)emitter;
    (void)qualified;
    (void)err;
    *offset = strlen(origin) % 2 ? 0 : UINT64_MAX;
    return TU_OK;
}

static void take_batch(tu_emitter *emitter, tu_batch *batch)
{
    (void)emitter;
    require_batch(batch);
    for (size_t row = 0; row < batch->rows; row++)
        REQUIRE(batch->ops[row] != TU_OP_BEFORE ||
                (row + 1 < batch->rows && batch->ops[row + 1] == TU_OP_UPDATE));
    fuzz_reached();
    tu_batch_free(batch);
}

static void take_position(tu_emitter *emitter, const char *text, bool whole)
{
    engine *e = (engine *)emitter;
    REQUIRE(position_compare(position_print(e->last).text, text) <= 0);
    REQUIRE(position_parse(text, &e->last) && whole == !e->last.changes);
}

static void take_change(tu_emitter *emitter, const tu_change *change)
{
    engine *e = (engine *)emitter;
    REQUIRE(change->table && !change->mark == !change->after);
    for (size_t i = 0; change->mark && i < TABLES; i++)
        if (change->before == e->set.tables[i].table.schema)
            e->marks[i] = tu_arena_strdup(e->arena, change->mark);
}

static void take_fault(tu_emitter *emitter, const char *qualified, const tu_error *fault)
{
    (void)emitter;
    REQUIRE(qualified && fault->status == TU_E_TABLE);
}

/* Every mark that a change has given must be one that can be followed. */
static void follow(engine *e)
{
    tu_source_table tables[TABLES], *list[TABLES];
    tu_schema *former[TABLES];
    tu_error err;
    for (size_t i = 0; i < TABLES; i++) {
        pg_table table;
        REQUIRE(descriptor_parse(e->marks[i], &table));
        former[i] = e->schemas[i];
        e->schemas[i] = tu_schema_ref(table.schema);
        tables[i] = (tu_source_table){sizeof tables[i], e->schemas[i], e->marks[i],
                                      i == TABLES - 1 ? "0/80" : NULL};
        list[i] = &tables[i];
        descriptor_free(&table);
    }
    REQUIRE(relations_set_tables(&e->set, &(tu_setup){sizeof(tu_setup), 0, TABLES, list}, &err) ==
            TU_OK);
    for (size_t i = 0; i < TABLES; i++)
        tu_schema_unref(former[i]);
}

/* False if the stream ends here. A row that still does not fit after an update is given up. */
static bool take(engine *e, decoder *d, fuzz_bytes message)
{
    tu_host host = fuzz_host;
    host.parse = fuzz_parse;
    for (int attempt = 0; attempt < 2; attempt++) {
        schema_event found = {0};
        bool emitted = false;
        tu_error err;
        if (decoder_take(d, message.data, message.size, &e->public, &emitted, &found, &err) !=
            TU_OK)
            return false;
        if (!found.kind)
            break;
        REQUIRE(changes_emit(&(source){.host = &host}, &e->set, &found, &e->public, &err) == TU_OK);
        decoder_flush(d, &e->public);
        follow(e);
        if (found.kind == SCHEMA_TRIGGER_ROW)
            break;
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_input in = fuzz_open(data, size);
    engine e = {{sizeof(tu_emitter), take_batch, take_position, take_change, take_fault,
                 .echo_after = give_echo_after},
                in.arena};
    memcpy(e.marks, first_marks, sizeof e.marks);
    follow(&e);
    /* The first line is the position to start from. */
    position_parse(fuzz_line(&in), &e.last);
    decoder *d = decoder_new(&e.set, EVENT_LOG, e.last, 256);
    bool good = true;
    while (good && in.at < in.end)
        good = take(&e, d, fuzz_binary_line(&in, true));
    if (good && decoder_can_flush(d))
        decoder_flush(d, &e.public);
    decoder_free(d);
    relations_free(&e.set);
    for (size_t i = 0; i < TABLES; i++)
        tu_schema_unref(e.schemas[i]);
    tu_arena_free(in.arena);
    return 0;
}
