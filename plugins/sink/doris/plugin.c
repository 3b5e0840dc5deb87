#include "sink/doris/sink.h"

#include <stdlib.h>

#define AT(member) .offset = offsetof(sink_config, member)

static const tu_option options[] = {
    {"url", TU_OPT_URL, TU_OPT_REQUIRED, AT(server.url),
     .help = "A frontend's URL: http://HOST:8030 or https://…."},
    {"user", TU_OPT_STRING, AT(server.user), .fallback = "root", .help = "The user."},
    {"password", TU_OPT_STRING, TU_OPT_SECRET, AT(server.password), .help = "The user's password."},
    {"database", TU_OPT_STRING, TU_OPT_REQUIRED, AT(database),
     .help = "Holds the targets and the pipeline's state. It is created if it is missing."},
    {"backend_url", TU_OPT_URL, AT(backend_url),
     .help =
         "http://HOST:8040. Loads then go there, and not to the backend that the frontend names."},
    {"compute_group", TU_OPT_STRING, AT(compute_group),
     .help = "The compute group that runs the loads, if compute and storage are decoupled. "
             "Statements run in the user's default group."},
    {"table_properties", TU_OPT_MAP, AT(table_properties),
     .help = "Properties of the tables that trueup creates, such as replication_num."},
    {"buckets", TU_OPT_INT, AT(buckets), .fallback = "0", .max = 1 << 20,
     .help = "The number of buckets of the tables that trueup creates; 0 leaves it to Doris."},
    {"strict_mode", TU_OPT_BOOL, AT(strict_mode), .fallback = "true",
     .help = "Without strict mode, Doris silently truncates long values and stores NULL for those "
             "that do not fit."},
    {"max_filter_ratio", TU_OPT_STRING, AT(max_filter_ratio), .fallback = "0",
     .help = "The share of a table's rows, over ten flush intervals, that Doris may reject and "
             "leave out. Beyond it the table is parked."},
    {"flush_interval", TU_OPT_DURATION, AT(flush_interval), .fallback = "5s", .min = 10,
     .max = 86400000, .help = "How long changes are batched."},
    {"ca_file", TU_OPT_PATH, AT(server.ca_file),
     .help = "The CA certificates to trust, instead of the system's."},
    {"timeout", TU_OPT_DURATION, AT(server.timeout), .fallback = "15m", .min = 1000,
     .help = "After this much silence a load or a statement is abandoned and retried."},
    {0},
};

static tu_status invalid(tu_error *err, const char *option, const char *remedy)
{
    tu_error_fill(err, TU_E_INVALID, "\"%s\" cannot be used as it is", option);
    return tu_error_hint(err, "%s", remedy);
}

static tu_status validate(const void *config, tu_error *err)
{
    static const char word[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    const sink_config *c = config;
    TU_TRY(http_check_url(c->server.url, err));
    if (strchr(c->server.url, '@'))
        return invalid(err, "url",
                       "Give the login as \"user\" and \"password\", which the backends need too.");
    if (c->backend_url && http_check_url(c->backend_url, err) != TU_OK)
        return invalid(err, "backend_url", "Write http://HOST:PORT or https://HOST:PORT.");
    if (!*c->database || c->database[strspn(c->database, word)])
        return invalid(err, "database", "Use only letters, digits, _ and -.");
    if (c->compute_group &&
        (!*c->compute_group || c->compute_group[strspn(c->compute_group, word)]))
        return invalid(err, "compute_group", "Use only letters, digits, _ and -.");
    if (filter_ratio(c) < 0)
        return invalid(err, "max_filter_ratio", "Give a number from 0 to 1, such as 0.001.");
    for (size_t i = 0; c->table_properties && i < c->table_properties->count; i++) {
        const char *key = c->table_properties->items[i]->key;
        if (strstr(key, "function_column.") || strcmp(key, "enable_unique_key_merge_on_write") == 0)
            return invalid(err, "table_properties",
                           "Leave the sequence column and merge-on-write to trueup.");
    }
    return TU_OK;
}

/* Compaction forgets a deleted key and its version, so a snapshot must not run concurrently with
 * streaming. */
static void traits(const void *config, tu_sink_traits *t)
{
    t->flags = TU_SINK_PARALLEL | TU_SINK_SPLIT_KEYS | TU_SINK_FILL | TU_SINK_LAST_ROW |
               TU_SINK_FIXED_KEY | TU_SINK_ALTERS_SHADOW;
    t->interval_ms = t->max_interval_ms = ((const sink_config *)config)->flush_interval;
}

static tu_status open_sink(const tu_host *host, const void *config, void **handle, tu_error *err)
{
    sink *s = *handle = tu_alloc(sizeof *s);
    (void)err;
    warehouse_open(&s->w, host, &doris);
    s->config = config;
    s->w.space = sql_name(&s->w, s->w.arena, s->config->database);
    s->query_path = "/api/query/default_cluster/information_schema";
    s->frontend = http_new(host, &s->config->server);
    s->body.encoding = HTTP_PLAIN;
    return TU_OK;
}

static void close_sink(void *handle)
{
    sink *s = handle;
    http_free(s->frontend);
    peer_forget(&s->backend);
    peer_forget(&s->master);
    http_body_free(&s->body);
    tu_buffer_free(&s->pending);
    free(s->window);
    warehouse_close(&s->w);
    free(s);
}

static tu_status check(void *handle, tu_report *report, tu_error *err)
{
    sink *s = handle;
    bool exists;
    TU_TRY(database_find(s, &exists, err));
    if (!exists)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "create the database %s", s->w.space);
    replicas_check(s->config, report);
    if (!s->config->strict_mode)
        tu_report_add(
            report, TU_FINDING_WARNING, "Leave \"strict_mode\" on.", NULL,
            "Doris will silently truncate long values, and store NULL for those that do not fit");
    if (filter_ratio(s->config) > 0)
        tu_report_add(
            report, TU_FINDING_WARNING, "`trueup verify` finds them.", NULL,
            "changes that Doris rejects are left out, so their rows will be missing or stale");
    return TU_OK;
}

/* The user's tables need no database in front. */
static tu_status query(void *handle, const char *sql, bool pretty, tu_buffer *out, tu_error *err)
{
    sink *s = handle;
    TU_TRY(frontend_sync(s, err));
    s->query_path =
        tu_arena_format(s->w.arena, "/api/query/default_cluster/%s", s->config->database);
    tu_status st = warehouse_query(s, sql, pretty, out, err);
    return s->cause == CAUSE_UNKNOWN ? err->status = TU_E_FAILED : st;
}

static tu_status scan(void *handle, const tu_read *read, tu_rows *rows, tu_error *err)
{
    const layout *l;
    TU_TRY(layout_await(handle, read->target, &l, err));
    TU_TRY(frontend_sync(handle, err));
    return warehouse_scan(handle, read, rows, err);
}

static const tu_reader_ops reader = {.size = sizeof reader, .scan = scan, .fetch = scan};

static const tu_sink_ops ops = {
    .size = sizeof ops,
    .traits = traits,
    .write = sink_write,
    .commit = sink_commit,
    .abort = sink_abort,
    .load_state = records_load,
    .newest_record = state_newest,
    .drop_state = records_drop,
    .take_over = state_take_over,
    .inspect = warehouse_inspect,
    .bind = warehouse_bind,
    .apply = warehouse_apply,
    .check = check,
    .query = query,
    .reader = &reader,
    .upgrade = target_upgrade,
    .check_target = target_check,
};

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,
        .kind = TU_PLUGIN_SINK,
        .name = "doris",
        .version = PACKAGE_VERSION,
        .summary = "Apache Doris 2.1 and later, by Stream Load",
        .open = open_sink,
        .close = close_sink,
        .ops = &ops,
        .options = options,
        .config_size = sizeof(sink_config),
        .validate = validate,
    };
    return &plugin;
}
