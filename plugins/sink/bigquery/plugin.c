#include "sink/bigquery/sink.h"

#include <stdlib.h>

#define AT(member) .offset = offsetof(sink_config, member)
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* A project has 100,000 load jobs a day, which is one in 0.864 s. So each table in an epoch adds a
 * sixtieth of the interval to it. */
enum { TABLES_AN_INTERVAL = 60, MOST_INTERVALS = 180 };
/* A chunk is a load job, of which a table gets 1,500 a day. */
enum { MOST_CHUNKS = 1000 };

static const tu_option options[] = {
    {"dataset", TU_OPT_STRING, TU_OPT_REQUIRED, AT(dataset),
     .help = "Holds the targets and the pipeline's state. It is created if it is missing."},
    {"credentials", TU_OPT_PATH, AT(credentials),
     .help = "A JSON file of Google's credentials. The default is the one in "
             "GOOGLE_APPLICATION_CREDENTIALS, or else gcloud's."},
    {"metadata_url", TU_OPT_URL, AT(metadata_url),
     .help = "The metadata service that may be asked for tokens; on Google Cloud, "
             "http://metadata.google.internal. Without it, none is asked."},
    {"project", TU_OPT_STRING, AT(project),
     .help = "The project that holds the dataset and pays for the jobs. The default is the key's, "
             "GOOGLE_CLOUD_PROJECT, or the metadata service's."},
    {"location", TU_OPT_STRING, AT(location),
     .help = "The dataset's location, such as EU or us-east1. By default a new dataset is in US."},
    {"mode", TU_OPT_CHOICE, AT(mode), .fallback = "upsert",
     .choices = (const char *const[]){"upsert", "append", NULL},
     .help = "With append, every change is added as a row, and none is changed or removed."},
    {"deletes", TU_OPT_CHOICE, AT(deletes), .fallback = "hard",
     .choices = (const char *const[]){"hard", "soft", NULL},
     .help = "With soft, a deleted row stays, and is marked in `__deleted`."},
    {"flush_interval", TU_OPT_DURATION, AT(flush_interval), .fallback = "1m", .min = 10,
     .max = 86400000,
     .help = "How long changes are batched. Each additional table with changes adds a sixtieth of "
             "this interval."},
    {"target_type", TU_OPT_CHOICE, AT(target_type), .fallback = "view",
     .choices = (const char *const[]){"view", "table", NULL},
     .help = "With table, each flush is merged into a plain table, and billed for all of it."},
    {"merge_interval", TU_OPT_DURATION, AT(merge_interval), .fallback = "24h", .min = 10,
     .max = INT64_C(365) * 86400000,
     .help = "How often the changes behind a view are merged into its base table."},
    {"maximum_bytes_billed", TU_OPT_SIZE, AT(maximum_bytes_billed),
     .help = "A statement that would cost more is not run, and the pipeline stops."},
    {"url", TU_OPT_URL, AT(server.url), .fallback = GOOGLE_URL,
     .help = "The API's base URL, for a private endpoint or an emulator."},
    {"ca_file", TU_OPT_PATH, AT(server.ca_file),
     .help = "The CA certificates to trust, instead of the system's."},
    {"timeout", TU_OPT_DURATION, AT(server.timeout), .fallback = "1m", .min = 1000,
     .help = "After this much silence a request is abandoned and retried."},
    {0},
};

static const tu_option table_options[] = {
    {"partition_by", TU_OPT_STRING, .offset = offsetof(table_config, partition_by),
     .help = "A column of dates or timestamps, for daily partitions; or hour(COLUMN), "
             "month(COLUMN), year(COLUMN)."},
    {"target_type", TU_OPT_CHOICE, .offset = offsetof(table_config, target_type),
     .fallback = "default", .choices = (const char *const[]){"default", "view", "table", NULL},
     .help = "Overrides the sink's option of the same name."},
    {0},
};

static tu_status check_name(const char *option, const char *name, const char *allowed,
                            tu_error *err)
{
    if (!name || (*name && !name[strspn(name, allowed)]))
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID, "\"%s\" is not a valid name for a %s", name, option);
    return tu_error_hint(err, "Give \"%s\" only letters, digits and %s.", option,
                         strchr(allowed, '_'));
}

static tu_status validate(const void *config, tu_error *err)
{
    const sink_config *c = config;
    TU_TRY(http_check_url(c->server.url, err));
    TU_TRY(check_name("dataset", c->dataset, WORD, err));
    TU_TRY(check_name("project", c->project, WORD "-.:", err));
    TU_TRY(check_name("location", c->location, WORD "-", err));
    if (!c->metadata_url || http_check_url(c->metadata_url, err) == TU_OK)
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID, "\"metadata_url\" is not an HTTP address");
    return tu_error_hint(err, "Write http://HOST or http://HOST:PORT.");
}

static void traits(const void *config, tu_sink_traits *t)
{
    const sink_config *c = config;
    t->flags = TU_SINK_PARALLEL | TU_SINK_SLOW | TU_SINK_SPLIT_KEYS | TU_SINK_FILL |
               TU_SINK_FIXED_KEY | TU_SINK_ALTERS_SHADOW | TU_SINK_BILLS_READS |
               (c->mode == MODE_APPEND ? TU_SINK_APPENDS | TU_SINK_CHANGE_LOG
                                       : TU_SINK_LAST_ROW | TU_SINK_ROW_IDENTITY);
    if (c->mode == MODE_UPSERT && c->deletes == DELETES_SOFT)
        t->flags |= TU_SINK_LAST_VALUES;
    t->most_chunks = MOST_CHUNKS;
    t->interval_ms = c->flush_interval;
    t->table_interval_ms = c->flush_interval / TABLES_AN_INTERVAL;
    t->max_interval_ms = c->flush_interval * MOST_INTERVALS;
}

static void close_sink(void *handle)
{
    sink *s = handle;
    sink_abort(s);
    http_free(s->http);
    http_body_free(&s->body);
    tu_buffer_free(&s->pending);
    tu_map_free(&s->spent_until);
    tu_map_free(&s->warned);
    free(s->token);
    free(s->quota_project);
    warehouse_close(&s->w);
    free(s);
}

static tu_status open_sink(const tu_host *host, const void *config, void **handle, tu_error *err)
{
    sink *s = tu_alloc(sizeof *s);
    warehouse_open(&s->w, host, &bigquery);
    s->config = config;
    s->w.appends = s->config->mode == MODE_APPEND;
    s->w.keeps_deleted = s->config->deletes == DELETES_SOFT && !s->w.appends;
    s->body.encoding = HTTP_PLAIN;
    if (project_find(s, err) != TU_OK ||
        check_name("project", s->project, WORD "-.:", err) != TU_OK) {
        close_sink(s);
        return tu_error_status(err);
    }
    s->w.space = tu_arena_format(s->w.arena, "%s.%s", sql_name(&s->w, s->w.arena, s->project),
                                 sql_name(&s->w, s->w.arena, s->config->dataset));
    s->http = http_new(host, &s->config->server);
    *handle = s;
    return TU_OK;
}

static tu_status check(void *handle, tu_report *report, tu_error *err)
{
    sink *s = handle;
    bool exists = true;
    TU_TRY(dataset_find(s, &exists, err));
    /* This needs the right to run jobs. */
    TU_TRY(sink_select(&s->w, "SELECT 1", NULL, err));
    if (!exists)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "create the dataset %s in %s",
                      s->w.space, s->location);
    if (s->config->flush_interval < 60000)
        tu_report_add(
            report, TU_FINDING_WARNING,
            "Leave \"flush_interval\" at a minute or more if many tables are busy.", NULL,
            "each flush costs a load job and a statement for each table, and a project has "
            "100,000 load jobs a day");
    if (s->token && !http_is_secure(s->config->server.url))
        tu_report_add(report, TU_FINDING_WARNING, "Use an https:// URL.", NULL,
                      "the token goes to BigQuery unencrypted");
    return TU_OK;
}

static tu_status take_over(void *handle, uint64_t sequence, tu_error *err)
{
    TU_TRY(state_take_over(handle, sequence, err));
    changes_schedule();
    return tables_clear_expiry(handle, err);
}

static const tu_reader_ops reader = {
    .size = sizeof reader, .scan = warehouse_scan, .fetch = warehouse_scan};

static const tu_sink_ops ops = {
    .size = sizeof ops,
    .traits = traits,
    .begin = sink_begin,
    .write = sink_write,
    .commit = sink_commit,
    .abort = sink_abort,
    .load_state = records_load,
    .newest_record = state_newest,
    .drop_state = state_drop,
    .take_over = take_over,
    .inspect = warehouse_inspect,
    .bind = warehouse_bind,
    .apply = sink_apply,
    .upgrade = sink_upgrade,
    .check_target = sink_check_target,
    .begin_chunk = sink_begin_chunk,
    .end_snapshot = sink_end_snapshot,
    .check = check,
    .query = sink_query,
    .reader = &reader,
};

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,
        .kind = TU_PLUGIN_SINK,
        .name = "bigquery",
        .version = PACKAGE_VERSION,
        .summary = "Google BigQuery, by load jobs and MERGE",
        .open = open_sink,
        .close = close_sink,
        .ops = &ops,
        .options = options,
        .config_size = sizeof(sink_config),
        .validate = validate,
        .table_options = table_options,
        .table_config_size = sizeof(table_config),
    };
    return &plugin;
}
