/* An atomic sink that wants rows in the source's order, with their before-images. It can be made
 * slow or flaky. Each commit appends "TABLE OP ID N" for its rows, "= SEQUENCE KEY VALUE" for its
 * records, and "commit"; what follows the last "commit" never happened. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <trueup/trueup.h>
#include <unistd.h>

typedef struct config {
    const char *path;
    int64_t delay, fail_every;
    bool last_row;
} config;

typedef struct line {
    uint64_t version;
    char text[64];
} line;

typedef struct ledger {
    const tu_host *host;
    const config *config;
    line *lines;
    size_t count;
    int64_t commits;
} ledger;

static const tu_option options[] = {
    {"path", TU_OPT_PATH, TU_OPT_REQUIRED, offsetof(config, path)},
    {"delay", TU_OPT_DURATION, .offset = offsetof(config, delay)},
    {"fail_every", TU_OPT_INT, .offset = offsetof(config, fail_every)},
    {"last_row", TU_OPT_BOOL, .offset = offsetof(config, last_row)},
    {0},
};

static void traits(const void *settings, tu_sink_traits *t)
{
    t->flags = TU_SINK_ATOMIC | (((const config *)settings)->last_row ? TU_SINK_LAST_ROW : 0);
    t->interval_ms = 20;
}

static tu_status open_ledger(const tu_host *host, const void *settings, void **handle,
                             tu_error *err)
{
    ledger *l = *handle = tu_alloc(sizeof *l);
    (void)err;
    *l = (ledger){host, settings};
    return TU_OK;
}

static void forget(void *handle)
{
    ledger *l = handle;
    free(l->lines);
    l->lines = NULL;
    l->count = 0;
}

static void close_ledger(void *handle)
{
    forget(handle);
    free(handle);
}

static tu_status write_rows(void *handle, const tu_target *target, const tu_batch *batch,
                            tu_error *err)
{
    static const char *const ops[] = {"copy", "insert", "update", "delete", "before"};
    ledger *l = handle;
    (void)err;
    for (size_t row = 0; row < batch->rows; row++) {
        line entry = {batch->versions[row]};
        snprintf(entry.text, sizeof entry.text, "%s %s %" PRId64 " %" PRId64 "\n", target->name,
                 ops[batch->ops[row]], tu_vector_get_int(batch->vectors[0], row),
                 tu_vector_get_int(batch->vectors[1], row));
        TU_PUSH(l->lines, l->count, entry);
    }
    return TU_OK;
}

static int by_version(const void *left, const void *right)
{
    const line *a = left, *b = right;
    return (a->version > b->version) - (a->version < b->version);
}

static tu_status commit(void *handle, const tu_record *records, size_t count, tu_error *err)
{
    ledger *l = handle;
    TU_TRY(tu_sleep(l->host, l->config->delay, err));
    if (l->count && l->config->fail_every && ++l->commits % l->config->fail_every == 0)
        return tu_error_set(err, TU_E_RETRY, "the ledger is flaky");
    tu_buffer text = {0};
    if (l->lines)
        qsort(l->lines, l->count, sizeof *l->lines, by_version);
    for (size_t i = 0; i < l->count; i++)
        tu_buffer_add_text(&text, l->lines[i].text);
    for (size_t i = 0; i < count; i++)
        tu_buffer_printf(&text, "= %" PRIu64 " %s %s\n", records[i].sequence, records[i].key,
                         records[i].value ? records[i].value : "");
    tu_buffer_add_text(&text, "commit\n");
    int fd = open(l->config->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    bool written = tu_buffer_write(&text, fd);
    close(fd);
    tu_buffer_free(&text);
    forget(l);
    return written ? TU_OK : tu_error_set(err, TU_E_FAILED, "cannot write the ledger");
}

static tu_status load_state(void *handle, tu_records *records, tu_error *err)
{
    const char *path = ((ledger *)handle)->config->path;
    tu_buffer text = {0};
    size_t whole = 0;
    tu_buffer_add_file(&text, path);
    for (const char *at = tu_buffer_text(&text); (at = strstr(at, "commit\n"));)
        whole = (size_t)((at += strlen("commit\n")) - text.data);
    bool good = whole == text.size || truncate(path, (off_t)whole) == 0;
    text.data[whole] = '\0';
    for (char *rest = text.data; rest;) {
        char *entry = strsep(&rest, "\n");
        if (*entry != '=')
            continue;
        uint64_t sequence = strtoull(entry + 1, &entry, 10);
        entry++;
        const char *key = strsep(&entry, " ");
        records->add(records, &(tu_record){key, entry && *entry ? entry : NULL, sequence});
    }
    tu_buffer_free(&text);
    return good ? TU_OK : tu_error_set(err, TU_E_FAILED, "cannot mend the ledger");
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_sink_ops ops = {.size = sizeof ops,
                                    .traits = traits,
                                    .write = write_rows,
                                    .commit = commit,
                                    .abort = forget,
                                    .load_state = load_state};
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,    .kind = TU_PLUGIN_SINK,        .name = "ledger",
        .open = open_ledger, .close = close_ledger,         .ops = &ops,
        .options = options,  .config_size = sizeof(config),
    };
    return &plugin;
}
