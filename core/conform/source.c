/* The checks of a source's tables and snapshots. stream.c checks its changes. */
#include "conform/source.h"

#include <stdlib.h>

enum { MAX_TABLES = 20, MAX_CHUNKS = 8, CHUNK_ROWS = 20000, LEAVE_MS = 5000 };

#define EXISTING_PIPELINE_HINT                                                                     \
    "Take the names of slots or groups out of the configuration, or run `trueup drop` with "       \
    "`name: " TRIAL_PIPELINE "`."

static bool wants(tu_table_visitor *visitor, const char *qualified)
{
    return config_selects(&((source_probe *)visitor)->trial->config, qualified);
}

static void found(tu_table_visitor *visitor, const tu_table_info *info)
{
    source_probe *s = (source_probe *)visitor;
    tu_buffer line = {0};
    if (info->size < offsetof(tu_table_info, parts))
        trial_fail("`tables` did not set the `size` of a tu_table_info");
    schema_validate(info->schema, "tables");
    if (!wants(visitor, info->schema->qualified))
        trial_fail("`tables` gave %s, which `wants` refuses", info->schema->qualified);
    tu_buffer_printf(&line, "%s %s", info->schema->qualified, info->id ? info->id : "");
    for (size_t i = 0; i < info->schema->column_count; i++) {
        const tu_column *column = info->schema->columns[i];
        tu_buffer_printf(&line, ", %u %s %s", column->id, column->name,
                         tu_type_print(column->type).text);
    }
    TU_PUSH(s->listing.items, s->listing.count, tu_buffer_take(&line));
    if (s->setup.table_count == MAX_TABLES)
        return;
    tu_source_table *entry = tu_alloc(sizeof *entry);
    *entry = (tu_source_table){sizeof *entry, tu_schema_ref(info->schema), tu_strdup(info->mark),
                               .fault = tu_alloc(sizeof(tu_error))};
    TU_PUSH(s->setup.tables, s->setup.table_count, entry);
}

/* The last check's connection may take a moment to end. */
static source_probe claim(trial *t)
{
    source_probe s = {{sizeof(tu_table_visitor), false, wants, found},
                      t,
                      trial_open(t),
                      &t->plugin->source,
                      {.size = sizeof(tu_setup)}};
    tu_error err = {0};
    char *identity = NULL;
    for (int64_t end = tu_clock_ms() + LEAVE_MS;
         s.ops->claim &&
         TRIAL_CALL("claim", &err, s.ops->claim(s.owner->self, &identity, &err)) == TU_E_BUSY &&
         tu_clock_ms() < end;)
        tu_sleep(&s.owner->host, 50, &err);
    trial_need(err.status, &err);
    free(identity);
    return s;
}

static source_probe list_tables(trial *t)
{
    source_probe s = claim(t);
    tu_error err;
    if (s.ops->tables)
        TRIAL_NEED("tables", &err, s.ops->tables(s.owner->self, &s.public, &err));
    lines_sort(&s.listing);
    return s;
}

source_probe source_prepare(trial *t, uint32_t flags)
{
    source_probe s = list_tables(t);
    tu_error err;
    size_t kept = 0;
    s.setup.flags = flags;
    trial_needs_cleanup(true);
    if (s.ops->prepare)
        TRIAL_NEED("prepare", &err, s.ops->prepare(s.owner->self, &s.setup, &err));
    for (size_t i = 0; i < s.setup.table_count; i++) {
        s.setup.tables[kept] = s.setup.tables[i];
        kept += s.setup.tables[i]->fault->status == TU_OK;
        s.setup.tables[i]->fault = NULL;
    }
    s.setup.table_count = kept;
    return s;
}

typedef struct findings {
    tu_report public;
    tu_finding fatal;
} findings;

static void note_finding(tu_report *report, tu_finding finding, const char *message,
                         const char *remedy, const char *sql)
{
    (void)sql;
    if (finding == TU_FINDING_PLAN && ((findings *)report)->fatal == finding)
        trial_fail("a pipeline already exists, and the checks would %s. " EXISTING_PIPELINE_HINT,
                   message);
    if (finding == ((findings *)report)->fatal)
        trial_fail("%s. %s", message, remedy ? remedy : "");
}

static void drop(const source_probe *s, bool really)
{
    findings f = {{sizeof(tu_report), note_finding}, really ? TU_FINDING_PROBLEM : TU_FINDING_PLAN};
    tu_error err;
    if (s->ops->drop)
        TRIAL_NEED("drop", &err, s->ops->drop(s->owner->self, really, &f.public, &err));
}

static void expect_no_pipeline(const source_probe *s)
{
    json_t *names;
    tu_error err;
    drop(s, false);
    TRIAL_NEED("streams", &err, streams_list(s->owner, &names, &err));
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        tu_lag lag = {sizeof lag, -1, -1};
        if (s->ops->establish)
            TRIAL_NEED("establish", &err,
                       s->ops->establish(s->owner->self, name, TU_ESTABLISH_PROBE, NULL, &err));
        if (s->ops->measure)
            TRIAL_NEED("measure", &err, s->ops->measure(s->owner->self, name, NULL, &lag, &err));
        /* Streaming from now on would release log that the existing pipeline has not read yet. */
        if (lag.retained_bytes >= 0)
            trial_fail("a pipeline already exists: the source retains its log for the stream "
                       "\"%s\". " EXISTING_PIPELINE_HINT,
                       name);
    }
    json_decref(names);
}

static void clean_up(trial *t)
{
    source_probe s = claim(t);
    drop(&s, true);
    trial_needs_cleanup(false);
    trial_close(s.owner);
}

void source_finish(source_probe *s)
{
    trial_close(s->owner);
    clean_up(s->trial);
}

static void is_ready(trial *t)
{
    source_probe s = claim(t);
    expect_no_pipeline(&s);
    trial_close(s.owner);
}

static void lists_tables(trial *t)
{
    if (!t->plugin->source.tables)
        trial_skip("it has no `tables`");
    source_probe first = list_tables(t);
    trial_close(first.owner);
    source_probe second = list_tables(t);
    trial_close(second.owner);
    lines_expect(&second.listing, &first.listing, "a second handle lists other tables or ids");
    if (!first.listing.count)
        trial_skip("it has no table that the configuration includes");
}

typedef struct chunk_list {
    tu_texts public;
    lines chunks;
} chunk_list;

static void add_chunk(tu_texts *texts, const char *text)
{
    lines *chunks = &((chunk_list *)texts)->chunks;
    TU_PUSH(chunks->items, chunks->count, tu_strdup(text));
}

static bool keep_waiting(tu_waiting *waiting, const char *name, const char *position)
{
    (void)waiting;
    (void)name;
    (void)position;
    return true;
}

static void expect_fetch(handle *reader, tu_read read, const tu_batch *sample)
{
    tu_schema *key = tu_schema_of_key(read.schema);
    row_list fetched = row_list_new();
    lines expected = {0};
    tu_batch *keys;
    tu_error err;
    trial_need(tu_batch_cast(sample, key, &keys, &err), &err);
    read.chunk = NULL;
    read.keys = keys;
    TRIAL_NEED("fetch", &err,
               reader->plugin->reader.fetch(reader->self, &read, &fetched.public, &err));
    lines_add_rows(&expected, sample);
    lines_sort(&expected);
    lines_sort(&fetched.lines);
    lines_expect(&fetched.lines, &expected, "`fetch` and `scan` return different rows");
    lines_free(&expected);
    row_list_free(&fetched);
    tu_batch_free(keys);
    tu_schema_unref(key);
}

/* Returns the rows of the first few chunks, sorted. Sets `*is_whole` if the table has no more
 * chunks. */
static lines snapshot_table(const source_probe *s, const tu_source_table *entry,
                            const char *snapshot, uint64_t chunk_rows, bool *is_whole)
{
    chunk_list list = {{sizeof(tu_texts), add_chunk}};
    tu_source_table wanted = *entry;
    handle *reader = trial_open(s->trial);
    const tu_reader_ops *ops = &reader->plugin->reader;
    char *after = NULL;
    lines all = {0};
    tu_error err;
    if (s->ops->locate_table)
        TRIAL_NEED("locate_table", &err, s->ops->locate_table(s->owner->self, entry, &after, &err));
    wanted.after = after;
    TRIAL_NEED("split", &err,
               s->ops->split(s->owner->self, &wanted, chunk_rows, &list.public, &err));
    for (size_t i = 0; i < TU_MIN(list.chunks.count, MAX_CHUNKS); i++) {
        tu_read read = {sizeof read, entry->schema, .mark = entry->mark, .snapshot = snapshot,
                        .chunk = list.chunks.items[i]};
        row_list first = row_list_new(), again = row_list_new();
        TRIAL_NEED("scan", &err, ops->scan(reader->self, &read, &first.public, &err));
        TRIAL_NEED("scan", &err, ops->scan(reader->self, &read, &again.public, &err));
        lines_expect(&again.lines, &first.lines, "a second scan of a chunk returns different rows");
        if (first.sample && ops->fetch && entry->schema->key_count)
            expect_fetch(reader, read, first.sample);
        for (size_t row = 0; row < first.lines.count; row++)
            TU_PUSH(all.items, all.count, tu_strdup(first.lines.items[row]));
        row_list_free(&first);
        row_list_free(&again);
    }
    *is_whole = list.chunks.count <= MAX_CHUNKS;
    lines_sort(&all);
    for (size_t i = 1; i < all.count && entry->schema->key_count; i++)
        if (strcmp(all.items[i - 1], all.items[i]) == 0)
            trial_fail("the chunks of %s have a row twice", entry->schema->qualified);
    lines_free(&list.chunks);
    free(after);
    trial_close(reader);
    return all;
}

static void snapshots_tables(trial *t)
{
    if (!t->plugin->source.begin_snapshot)
        trial_skip("it has no `begin_snapshot`");
    source_probe s = source_prepare(t, 0);
    tu_waiting waiting = {sizeof waiting, keep_waiting};
    char *snapshot = NULL;
    size_t rows = 0;
    tu_error err;
    TRIAL_NEED("begin_snapshot", &err,
               s.ops->begin_snapshot(s.owner->self, 0, &waiting, &snapshot, &err));
    for (size_t i = 0; i < s.setup.table_count; i++) {
        bool coarse_is_whole, fine_is_whole;
        lines coarse =
            snapshot_table(&s, s.setup.tables[i], snapshot, CHUNK_ROWS, &coarse_is_whole);
        lines fine = snapshot_table(&s, s.setup.tables[i], snapshot,
                                    TU_MIN(coarse.count / 3 + 1, CHUNK_ROWS), &fine_is_whole);
        if (coarse_is_whole && fine_is_whole)
            lines_expect(&fine, &coarse, "smaller chunks return different rows than larger ones");
        rows += coarse.count;
        lines_free(&coarse);
        lines_free(&fine);
    }
    trial_enter("end_snapshot", NULL);
    s.ops->end_snapshot(s.owner->self);
    trial_leave(TU_OK, NULL);
    free(snapshot);
    source_finish(&s);
    if (!rows)
        trial_skip("its tables have no rows");
}

static void drops_all(trial *t)
{
    if (!t->plugin->source.establish)
        trial_skip("it has no `establish`");
    source_probe s = source_prepare(t, TU_SETUP_STREAM);
    json_t *names;
    char *position = NULL;
    tu_error err;
    trial_need(streams_list(s.owner, &names, &err), &err);
    const char *name = json_string_value(json_array_get(names, 0));
    TRIAL_NEED("establish", &err,
               s.ops->establish(s.owner->self, name, TU_ESTABLISH_ANEW, &position, &err));
    free(position);
    json_decref(names);
    source_finish(&s);
    is_ready(t);
}

static void list_and_close(trial *t)
{
    source_probe s = list_tables(t);
    trial_close(s.owner);
}

static void closes_files(trial *t)
{
    size_t counts[4];
    for (size_t i = 0; i < TU_COUNT(counts); i++) {
        list_and_close(t);
        counts[i] = trial_count_descriptors();
    }
    if (counts[1] < counts[2] && counts[2] < counts[3])
        trial_fail("each handle leaves %zu descriptors open", counts[3] - counts[2]);
}

static const check checks[] = {
    {"is ready, and has no pipeline of this name", is_ready, NULL, true},
    {"lists its tables", lists_tables},
    {"snapshots each row once, however the table is split", snapshots_tables},
    {"streams whole batches and increasing positions", stream_keeps_rules},
    {"replays the same changes from a position", stream_resumes},
    {"drops what it has established", drops_all},
    {"closes what it opens", closes_files},
    {0},
};

const suite source_suite = {checks, clean_up};
