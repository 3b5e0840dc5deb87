/* An example sink. Each batch of changes becomes a file, FOLDER/TABLE.VERSION.TIME.csv. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <trueup/trueup.h>
#include <unistd.h>

typedef struct config {
    const char *folder;
} config;

/* This table is the parser, the help and the error messages of the plugin's options. */
static const tu_option options[] = {
    {.name = "folder",
     .type = TU_OPT_PATH,
     .flags = TU_OPT_REQUIRED,
     .offset = offsetof(config, folder),
     .help = "Where the files go."},
    {0},
};

/* With these flags the engine sends only full rows, and never asks for a table to be emptied. */
static void traits(const void *settings, tu_sink_traits *t)
{
    (void)settings;
    t->flags = TU_SINK_SPLIT_KEYS | TU_SINK_FILL | TU_SINK_APPENDS;
    t->interval_ms = 1000;
}

/* A field in quotes, so that it differs from a NULL, which is left empty. */
static void add_field(tu_buffer *csv, const char *text, size_t size)
{
    tu_buffer_add_char(csv, '"');
    for (size_t i = 0; i < size; i++)
        tu_buffer_add(csv, text[i] == '"' ? "\"\"" : &text[i], text[i] == '"' ? 2 : 1);
    tu_buffer_add_char(csv, '"');
}

static void add_batch(tu_buffer *csv, const tu_batch *batch)
{
    static const char *const ops[] = {"copy", "insert", "update", "delete"};
    const tu_schema *schema = batch->schema;
    tu_buffer value = {0};
    tu_buffer_add_text(csv, "_op,_version");
    for (size_t i = 0; i < schema->column_count; i++) {
        tu_buffer_add_char(csv, ',');
        add_field(csv, schema->columns[i]->name, strlen(schema->columns[i]->name));
    }
    for (size_t row = 0; row < batch->rows; row++) {
        tu_buffer_printf(csv, "\n%s,%" PRIu64, ops[batch->ops[row]], batch->versions[row]);
        for (size_t i = 0; i < schema->column_count; i++) {
            tu_buffer_add_char(csv, ',');
            if (!tu_vector_is_valid(batch->vectors[i], row))
                continue;
            value.size = 0;
            tu_value_print(&value, batch->vectors[i], row);
            add_field(csv, value.data, value.size);
        }
    }
    tu_buffer_add_char(csv, '\n');
    tu_buffer_free(&value);
}

/* Writes `data`, if there is any, and fsyncs. A full disk is TU_E_RETRY. */
static tu_status save(const char *path, int flags, const tu_buffer *data, tu_error *err)
{
    tu_status st = TU_OK;
    int fd = open(path, flags, 0666);
    if (fd < 0 || (data && !tu_buffer_write(data, fd)) || fsync(fd) != 0)
        st =
            tu_error_set(err, tu_write_status(errno), "cannot write %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return st;
}

/* A file is renamed into place once it is complete. After a crash, the last rows may be repeated in
 * a second file. */
static tu_status write_batch(void *handle, const tu_target *target, const tu_batch *batch,
                             tu_error *err)
{
    const config *c = ((tu_context *)handle)->config;
    char *draft = tu_format("%s/.draft", c->folder);
    tu_buffer csv = {0}, path = {0};
    tu_buffer_printf(&path, "%s/", c->folder);
    for (const unsigned char *at = (const unsigned char *)target->name; *at; at++)
        tu_buffer_printf(&path, isalnum(*at) || *at == '_' ? "%c" : "%%%02X", *at);
    tu_buffer_printf(&path, ".%020" PRIu64 ".%" PRId64 ".csv", batch->versions[0],
                     tu_wall_micros());
    add_batch(&csv, batch);
    mkdir(c->folder, 0777);
    tu_status st = save(draft, O_WRONLY | O_CREAT | O_TRUNC, &csv, err);
    if (st == TU_OK && rename(draft, tu_buffer_text(&path)) != 0)
        st = tu_error_set(err, TU_E_FAILED, "cannot make %s: %s", path.data, strerror(errno));
    tu_buffer_free(&csv);
    tu_buffer_free(&path);
    free(draft);
    return st;
}

/* Once this returns TU_OK the source may discard the rows, so the files' names must be on disk too.
 * A sink without `load_state` gets no records: the engine keeps them in its state_dir. */
static tu_status commit(void *handle, const tu_record *records, size_t count, tu_error *err)
{
    const config *c = ((tu_context *)handle)->config;
    (void)records;
    (void)count;
    mkdir(c->folder, 0777);
    return save(c->folder, O_RDONLY, NULL, err);
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_sink_ops ops = {
        .size = sizeof ops, .traits = traits, .write = write_batch, .commit = commit};
    static const tu_plugin plugin = {TU_PLUGIN_HEADER,
                                     .kind = TU_PLUGIN_SINK,
                                     .name = "csv",
                                     .version = "1.0",
                                     .summary = "Changes as CSV files",
                                     .ops = &ops,
                                     .options = options,
                                     .config_size = sizeof(config)};
    return &plugin;
}
