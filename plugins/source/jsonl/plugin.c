#include "source/jsonl/source.h"

#include <stdlib.h>

#define AT(member) .offset = offsetof(source_config, member)

static const tu_option options[] = {
    {"path", TU_OPT_PATHS, TU_OPT_REQUIRED, AT(paths),
     .help = "Files, globs and folders, which are followed; or \"-\" for standard input."},
    {"table", TU_OPT_STRING, AT(table),
     .help = "The table for all records. Default: the file's name, up to its first dot."},
    {"key", TU_OPT_LIST, AT(key),
     .help = "The key fields: a record replaces an earlier one with the same key. Default: every "
             "record is appended."},
    {"dead_letters", TU_OPT_PATH, AT(dead_letters),
     .help =
         "The file to which malformed lines are written. Default: a malformed line stops the run."},
    {"on_replace", TU_OPT_CHOICE, AT(on_replace), .fallback = "stop",
     .choices = (const char *const[]){"stop", "read", NULL},
     .help = "What to do, without a key, when a file's beginning has changed and its old content "
             "is not found: stop, or read it as a new file."},
    {"on_copy", TU_OPT_CHOICE, AT(on_copy), .fallback = "skip",
     .choices = (const char *const[]){"skip", "read", NULL},
     .help = "For a file that is a copy of one that was read into the same table: "
             "load only the records that it adds, or all of them."},
    {"interval", TU_OPT_DURATION, AT(interval), .fallback = "500ms", .min = 20,
     .help = "How often the files are polled."},
    {"max_record_size", TU_OPT_SIZE, AT(max_record_size), .fallback = "64MiB", .min = 1024,
     .max = INT64_C(1) << 30, .help = "A longer line counts as malformed."},
    {"max_files", TU_OPT_INT, AT(max_files), .fallback = "10000", .min = 1,
     .help = "The run stops if more files match. Every checkpoint lists them all."},
    {0},
};

static tu_status validate(const void *config, tu_error *err)
{
    const source_config *c = config;
    if (!c->paths->count || (c->key && !c->key->count))
        return tu_error_set(err, TU_E_INVALID, "\"%s\" is empty", c->paths->count ? "key" : "path");
    for (size_t i = 0; c->paths->count > 1 && i < c->paths->count; i++)
        if (strcmp(c->paths->items[i]->text, "-") == 0)
            return tu_error_set(err, TU_E_INVALID,
                                "standard input cannot be read together with files");
    for (size_t i = 0; c->key && i < c->key->count; i++)
        for (size_t j = 0; j < i; j++)
            if (strcmp(c->key->items[i]->text, c->key->items[j]->text) == 0)
                return tu_error_set(err, TU_E_INVALID, "\"key\" names \"%s\" twice",
                                    c->key->items[i]->text);
    return TU_OK;
}

static tu_status open_source(const tu_host *host, const void *config, void **handle, tu_error *err)
{
    source *s = *handle = tu_alloc(sizeof *s);
    (void)err;
    *s = (source){.host = host, .config = config, .dead_letters = -1};
    return TU_OK;
}

/* Files are read from their starts, so there is nothing to prepare but to refuse any other start.
 */
static tu_status prepare(void *handle, const tu_setup *setup, tu_error *err)
{
    (void)handle;
    if ((setup->flags & TU_SETUP_STREAM) && !(setup->flags & (TU_SETUP_PAST | TU_SETUP_LATEST)))
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID, "files are always read from their start");
    return tu_error_hint(err,
                         "Leave \"start\" out; `--until-caught-up` ends the run at their end.");
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_source_ops ops = {
        .size = sizeof ops,
        .check = listing_check,
        .prepare = prepare,
        .locate = sweep_locate,
        .compare = sweep_compare,
        .peek_head = sweep_peek_head,
        .start = stream_start,
        .poll = stream_poll,
        .acknowledge = stream_acknowledge,
        .stop = stream_stop,
        .repeats_records = true,
    };
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,
        .kind = TU_PLUGIN_SOURCE,
        .name = "jsonl",
        .version = PACKAGE_VERSION,
        .summary = "Records in JSON Lines, from files, folders or standard input",
        .open = open_source,
        .close = free,
        .ops = &ops,
        .options = options,
        .config_size = sizeof(source_config),
        .validate = validate,
    };
    return &plugin;
}
