#include "conform/readback.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdlib.h>

enum { FETCHED_IDS = 60, LARGEST_FILE = 256 << 20 };

/* The source's columns, in the types that the sink stores. */
static tu_schema *schema_to_read(const target *tg)
{
    const tu_schema *stored = tg->bound.stored, *given = tg->desired_schema;
    tu_schema *schema = tu_schema_new(given->space, given->name, given->flags);
    for (size_t i = 0; i < given->column_count; i++)
        tu_schema_add_copy(schema,
                           stored->columns[tu_schema_find_id(stored, given->columns[i]->id)])
            ->on_unfit = TU_UNFIT_SET_NULL;
    if (given->key_count)
        tu_schema_add_key(schema, 0);
    return schema;
}

static void expect_rows(row_list *found, const story *s, const tu_schema *schema, int last_id,
                        const char *call, const char *when)
{
    tu_schema *own = story_schema(s);
    tu_batch *rows = story_rows(s, own, last_id), *cast;
    char *what = tu_format("%s, `%s` returns rows that differ from the source's", when, call);
    lines expected = {0};
    tu_error err;
    trial_need(tu_batch_cast(rows, schema, &cast, &err), &err);
    lines_add_rows(&expected, cast);
    lines_sort(&expected);
    lines_sort(&found->lines);
    lines_expect(&found->lines, &expected, what);
    lines_free(&expected);
    free(what);
    tu_batch_free(cast);
    tu_batch_free(rows);
    tu_schema_unref(own);
}

static void expect_fetch(handle *sink, tu_read read, const story *s, const char *when)
{
    tu_schema *key = tu_schema_of_key(read.schema);
    tu_batch *keys = tu_batch_new(key);
    row_list found = row_list_new();
    tu_error err;
    for (int id = 0; id <= FETCHED_IDS; id++) {
        char text[16];
        tu_batch_add_row(keys, TU_OP_COPY, 0, NULL);
        int size = snprintf(text, sizeof text, "%d", id);
        trial_need(tu_value_put_text(keys->vectors[0], text, (size_t)size, &err), &err);
    }
    read.keys = keys;
    TRIAL_NEED("fetch", &err, sink->plugin->reader.fetch(sink->self, &read, &found.public, &err));
    expect_rows(&found, s, read.schema, FETCHED_IDS, "fetch", when);
    row_list_free(&found);
    tu_batch_free(keys);
    tu_schema_unref(key);
}

static void expect_facts(handle *sink, const target *tg, const tu_read *read, size_t count)
{
    const plugin *p = sink->plugin;
    tu_target_facts facts = {.size = sizeof facts};
    tu_digest digest = {0};
    tu_error err;
    if (p->sink.inspect) {
        trial_need(p->sink.inspect(sink->self, &tg->bound, true, &facts, &err), &err);
        if (count && !facts.has_rows)
            trial_fail("`inspect` finds no rows in a table that has some");
        if (count && (sink->cx->traits.flags & TU_SINK_VERSIONED) &&
            facts.max_version < tg->snapshot_version)
            trial_fail("`inspect` gives a `max_version` below those of the rows");
    }
    if (!p->reader.digest ||
        TRIAL_CALL("digest", &err,
                   p->reader.digest(sink->self, read, TU_DIGEST_MD5, &digest, &err)) == TU_E_UNABLE)
        return;
    trial_need(err.status, &err);
    if (digest.rows != count)
        trial_fail("`digest` counts %" PRIu64 " rows, and `scan` gives %zu", digest.rows, count);
}

static row_list scan(handle *sink, const tu_read *read)
{
    row_list found = row_list_new();
    tu_error err;
    TRIAL_NEED("scan", &err, sink->plugin->reader.scan(sink->self, read, &found.public, &err));
    return found;
}

void readback_rows(handle *sink, const target *tg, const story *s, const char *when)
{
    tu_read read = {sizeof read, schema_to_read(tg), &tg->bound};
    row_list found = scan(sink, &read);
    expect_rows(&found, s, read.schema, STORY_IDS, "scan", when);
    if (sink->plugin->reader.fetch && read.schema->key_count)
        expect_fetch(sink, read, s, when);
    expect_facts(sink, tg, &read, found.lines.count);
    row_list_free(&found);
    tu_schema_unref(read.schema);
}

static tu_buffer haystack;

/* Skips binary files, in which a value may be stored without its text. */
static int add_text_file(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    size_t size = haystack.size;
    (void)place;
    if (kind == FTW_F && S_ISREG(facts->st_mode) && size + (size_t)facts->st_size < LARGEST_FILE &&
        tu_buffer_add_file(&haystack, path) && haystack.size > size &&
        memchr(haystack.data + size, 0, haystack.size - size))
        haystack.size = size;
    return 0;
}

static void add_files(const plugin_use *use)
{
    for (const tu_option *tg = use->plugin->about.options; tg->name; tg++) {
        const char *path = NULL;
        if (tg->type == TU_OPT_PATH)
            memcpy(&path, (const char *)use->config + tg->offset, sizeof path);
        if (path)
            nftw(path, add_text_file, 16, 0);
    }
}

bool readback_marks(const trial *t, handle *sink, const target *tg, const story *s,
                    const char *when)
{
    haystack.size = 0;
    if (sink->plugin->reader.scan) {
        tu_read read = {sizeof read, schema_to_read(tg), &tg->bound};
        row_list found = scan(sink, &read);
        for (size_t i = 0; i < found.lines.count; i++)
            tu_buffer_add_text(&haystack, found.lines.items[i]);
        row_list_free(&found);
        tu_schema_unref(read.schema);
    } else {
        add_files(t->request->use);
    }
    const char *text = tu_buffer_text(&haystack), *lost = NULL;
    char *any = tu_format("m%sx", s->tag);
    bool is_visible = sink->plugin->reader.scan || strstr(text, any);
    lines marks = story_marks(s);
    size_t missing = 0;
    for (size_t i = 0; i < marks.count && is_visible; i++)
        if (!strstr(text, marks.items[i]) && !missing++)
            lost = marks.items[i];
    if (missing)
        trial_fail("%s, it lacks %zu of %zu rows, such as the one with the value %s", when, missing,
                   marks.count, lost);
    lines_free(&marks);
    free(any);
    return is_visible;
}
