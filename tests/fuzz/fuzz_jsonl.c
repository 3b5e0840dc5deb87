/* A file of JSON Lines on its way to typed columns. Its first line is also read as a position, and
 * as a template of the route transform. */
#include "fuzz/fuzz.h"
#include "source/jsonl/source.h"
#include "stages/stages.h"
#include "transform/route/template.h"

#include <jansson.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LONGEST_LINE = 1024 };

static const source_config no_key = {0};

/* What another parser takes for a record is one. */
static void add_line(records *r, tu_span text, int64_t number)
{
    json_t *peer = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    bool is_record = json_is_object(peer) && !memchr(text.data, 0, text.size);
    json_decref(peer);
    REQUIRE(records_add(r, &no_key, text, number) || !is_record);
}

static tu_batch *read_records(const uint8_t *data, size_t size)
{
    int fd = memfd_create("records", 0);
    records r = {0};
    lines l;
    line found;
    REQUIRE(write(fd, data, size) == (ssize_t)size);
    lines_open(&l, fd, 0, (int64_t)size, LONGEST_LINE);
    for (int64_t number = 1, end = 0; lines_next(&l, &found) > 0; number++, end = found.end) {
        REQUIRE(found.end > end && found.end <= (int64_t)size);
        if (!found.is_too_long)
            add_line(&r, found.text, number);
    }
    lines_close(&l);
    return records_take(&r, &no_key, "in/r.jsonl");
}

/* An inferred type holds every value. */
static void type_fields(tu_transform_output *output, tu_batch *batch)
{
    tu_schema *schema;
    tu_batch *typed;
    tu_error err = {0};
    (void)output;
    if (fields_learn(&(field_rules){0}, NULL, batch, &schema, &err) == TU_OK) {
        REQUIRE(fields_conform(batch, schema, &typed, &err) == TU_OK);
        require_batch(typed);
        tu_batch_free(typed);
        tu_schema_unref(schema);
        fuzz_reached();
    }
    tu_batch_free(batch);
}

static void set_option(const tu_plugin *plugin, char *config, const char *name, const void *value,
                       size_t size)
{
    const tu_option *option = plugin->options;
    while (strcmp(option->name, name) != 0)
        option++;
    memcpy(config + option->offset, value, size);
}

static void flatten(const tu_batch *batch)
{
    const tu_plugin *plugin = tu_plugin_describe();
    const tu_transform_ops *ops = plugin->ops;
    const char *separator = "_";
    char *config = tu_alloc(plugin->config_size);
    tu_error err = {0};
    void *handle;
    set_option(plugin, config, "separator", (const void *)&separator, sizeof(const char *));
    set_option(plugin, config, "depth", &(int64_t){3}, sizeof(int64_t));
    REQUIRE(plugin->open(&fuzz_host, config, &handle, &err) == TU_OK);
    tu_transform_output output = {sizeof output, type_fields};
    tu_status st = ops->apply(handle, batch, &output, &err);
    REQUIRE(st == TU_OK || st == TU_E_TABLE);
    plugin->close(handle);
    free(config);
}

static void fill_template(tu_arena *arena, const char *text, const tu_batch *batch)
{
    name_template t = {0};
    tu_buffer name = {0};
    if (template_read(arena, text, batch->schema, &t, &(tu_error){0}) == TU_OK)
        for (size_t row = 0; row < batch->rows; row++)
            template_fill(&t, batch, row, &name);
    template_free(&t);
    tu_buffer_free(&name);
}

static void print_again(const char *text, tu_buffer *out)
{
    file_list files = {0};
    files_read(&files, text);
    files_print(&files, out);
    files_free(&files);
}

static void read_position(const char *text)
{
    tu_buffer once = {0}, twice = {0};
    print_again(sweep_offsets(text), &once);
    print_again(tu_buffer_text(&once), &twice);
    REQUIRE(strcmp(tu_buffer_text(&once), tu_buffer_text(&twice)) == 0);
    tu_buffer_free(&once);
    tu_buffer_free(&twice);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_input in = fuzz_open(data, size);
    const char *first = fuzz_line(&in);
    tu_batch *batch = read_records(data, size);
    read_position(first);
    if (batch) {
        fill_template(in.arena, first, batch);
        flatten(batch);
    }
    tu_batch_free(batch);
    tu_arena_free(in.arena);
    return 0;
}
