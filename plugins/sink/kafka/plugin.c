/* The sink's options, and its epochs. */
#include "sink/kafka/sink.h"

#include "common/kafka/registry.h"

#include <stdlib.h>

#define AT(member) .offset = offsetof(sink_config, member)
#define CHOICES(...)                                                                               \
    .choices = (const char *const[])                                                               \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }

static const tu_option options[] = {
    KAFKA_OPTIONS,
    {"topic_prefix", TU_OPT_STRING, AT(format.prefix),
     .help =
         "Topics are PREFIX.SCHEMA.TABLE, or a table's `target`. Default: the pipeline's name."},
    {"format", TU_OPT_CHOICE, AT(format.avro), .fallback = "json", CHOICES("json", "avro"),
     .help = "The format of keys and values. Avro needs `registry_url`."},
    {"key_schemas", TU_OPT_BOOL, AT(format.key_schemas), .fallback = "true",
     .help = "Include the schema in each JSON key."},
    {"value_schemas", TU_OPT_BOOL, AT(format.value_schemas), .fallback = "true",
     .help = "Include the schema in each JSON value."},
    {"decimal_handling", TU_OPT_CHOICE, AT(format.decimals), .fallback = "precise",
     CHOICES("precise", "double", "string"),
     .help = "Debezium's decimal.handling.mode. double rounds."},
    {"time_precision", TU_OPT_CHOICE, AT(format.times), .fallback = "adaptive",
     CHOICES("adaptive", "adaptive_time_microseconds", "connect", "isostring", "microseconds",
             "nanoseconds"),
     .help = "Debezium's time.precision.mode. connect cuts times to milliseconds."},
    {"binary_handling", TU_OPT_CHOICE, AT(format.binary), .fallback = "bytes",
     CHOICES("bytes", "base64", "base64-url-safe", "hex"),
     .help = "Debezium's binary.handling.mode."},
    {"interval_handling", TU_OPT_CHOICE, AT(format.string_intervals), .fallback = "numeric",
     CHOICES("numeric", "string"), .help = "Debezium's interval.handling.mode."},
    {"bigint_unsigned_handling", TU_OPT_CHOICE, AT(format.precise_unsigned), .fallback = "long",
     CHOICES("long", "precise"), .help = "With long, values of 2^63 and above do not fit."},
    {"unchanged_values", TU_OPT_CHOICE, AT(reads_unchanged), .fallback = "placeholder",
     CHOICES("placeholder", "read"),
     .help = "What to send for an unchanged (TOAST) value that the source's log omits: Debezium's "
             "placeholder, or the value, read from the source if its row is still as the change "
             "left it."},
    {"tombstones", TU_OPT_BOOL, AT(tombstones), .fallback = "true",
     .help = "Send a tombstone (a message without a value) after each delete."},
    {"truncates", TU_OPT_CHOICE, AT(skips_truncates), .fallback = "send", CHOICES("send", "skip"),
     .help = "The event that signals a TRUNCATE or the start of a re-snapshot. Debezium's default "
             "is skip."},
    {"on_alter", TU_OPT_CHOICE, AT(recopies), .fallback = "recopy", CHOICES("warn", "recopy"),
     .help = "After a change that leaves earlier messages out of date, such as a rename or a new "
             "column with a default: continue as Debezium does, or re-snapshot the table."},
    {"unwrap", TU_OPT_BOOL, AT(format.unwrap), .fallback = "false",
     .help = "A message's value is only the row, as after Debezium's ExtractNewRecordState."},
    {"add_fields", TU_OPT_LIST, AT(format.add_fields),
     .help = "With `unwrap`: fields of the envelope, such as op, table and source.ts_ms, to add as "
             "__op and so on. FIELD:NAME renames one."},
    {"rewrite_deletes", TU_OPT_BOOL, AT(format.rewrite_deletes), .fallback = "false",
     .help = "With `unwrap`: a delete is sent as its old row, and every row has __deleted."},
    {"transactions", TU_OPT_BOOL, AT(transactions), .fallback = "true",
     .help = "Commit messages and the checkpoint in one transaction, and fence off a process that "
             "was replaced."},
    {"partitions", TU_OPT_INT, AT(partitions), .min = 1, .max = 100000,
     .help = "The number of partitions of new topics. Default: the brokers' setting."},
    {"replication_factor", TU_OPT_INT, AT(replication_factor), .min = 1, .max = 1000,
     .help = "The replication factor of new topics. Default: one for each broker, up to 3. With 1, "
             "`min_insync_replicas` is 1 too."},
    {"topic_config", TU_OPT_MAP, AT(topic_config),
     .help = "Settings of new topics, such as retention.ms."},
    {"max_message_size", TU_OPT_SIZE, AT(max_message_size), .fallback = "64MiB", .min = 1024,
     .max = 900000000,
     .help = "A larger message parks its table. New topics get this size as max.message.bytes, or "
             "8MiB if the cluster refuses that."},
    {0},
};

static tu_status validate(const void *config, tu_error *err)
{
    const sink_config *c = config;
    const format *fm = &c->format;
    TU_TRY(kafka_validate(&c->server, err));
    if (fm->avro && !c->server.registry.url)
        return tu_error_set(err, TU_E_INVALID, "`format: avro` needs \"registry_url\"");
    if (!fm->unwrap && (fm->add_fields || fm->rewrite_deletes))
        return tu_error_set(err, TU_E_INVALID, "\"%s\" needs `unwrap: true`",
                            fm->add_fields ? "add_fields" : "rewrite_deletes");
    return TU_OK;
}

static void traits(const void *config, tu_sink_traits *t)
{
    const sink_config *c = config;
    t->flags = TU_SINK_DETAILS | TU_SINK_CHANGE_LOG | (c->reads_unchanged ? TU_SINK_FILL : 0U) |
               (c->transactions ? TU_SINK_ATOMIC : 0U);
    if (c->skips_truncates || (c->format.unwrap && !c->tombstones))
        t->flags |= TU_SINK_SKIPS_TRUNCATES;
    t->interval_ms = 50;
}

static tu_status open_sink(const tu_host *host, const void *config, void **handle, tu_error *err)
{
    TU_TRY(envelope_check(&((const sink_config *)config)->format, host->source_dialect, err));
    sink *s = *handle = tu_alloc(sizeof *s);
    *s = (sink){host, config, producer_share(host, config)};
    return TU_OK;
}

static void abort_epoch(void *handle)
{
    sink *s = handle;
    if (s->in_epoch)
        chunk_end(s->producer, false);
    producer_abort(s);
    producer_leave(s);
}

static void close_sink(void *handle)
{
    sink *s = handle;
    abort_epoch(s);
    producer_release(s->producer);
    tu_buffer_free(&s->key);
    tu_buffer_free(&s->value);
    tu_buffer_free(&s->other_key);
    tu_buffer_free(&s->unavailable);
    free(s);
}

static tu_status begin(void *handle, tu_error *err)
{
    TU_TRY(producer_enter(handle, err));
    return producer_begin(handle, err);
}

static tu_status commit(void *handle, const tu_record *records, size_t count, tu_error *err)
{
    sink *s = handle;
    if (s->producer->is_discarded)
        return tu_error_set(err, TU_E_RETRY,
                            "a chunk of the snapshot has rows for new topics, and is sent again "
                            "once the state lists those topics");
    TU_TRY(state_save(s, records, count, err));
    s->producer->has_unsaved_target &= !count;
    chunk_end(s->producer, true);
    producer_leave(s);
    return TU_OK;
}

static tu_status check_transactions(kafka *k, tu_report *report, tu_error *err)
{
    kafka_cluster cluster;
    TU_TRY(kafka_describe_cluster(k, &cluster, err));
    if (cluster.transaction_replicas == 1 && cluster.brokers > 1)
        tu_report_add(report, TU_FINDING_WARNING,
                      "Give that topic more replicas, with kafka-reassign-partitions.sh.", NULL,
                      "Kafka's topic __transaction_state has one replica, so the loss of a broker "
                      "can leave a transaction unfinished");
    return TU_OK;
}

static tu_status check_target(void *handle, const tu_target *target, bool upgrades, uint64_t floor,
                              tu_report *report, tu_error *err)
{
    sink *s = handle;
    char *name = topic_name(s->producer->format.prefix, target->name, target->schema);
    const kafka_topic topic = topic_wanted(s->config, name);
    (void)upgrades;
    (void)floor;
    tu_status st = producer_enter(s, err);
    if (st == TU_OK)
        st = kafka_secure_topic(&s->producer->client, &topic, report, err);
    producer_leave(s);
    free(name);
    return st;
}

static tu_status check(void *handle, tu_report *report, tu_error *err)
{
    sink *s = handle;
    const format *fm = &s->config->format;
    tu_status st = producer_enter(s, err);
    if (st == TU_OK)
        st = kafka_check(&s->producer->client, report, err);
    if (st == TU_OK)
        st = state_check_topic(s, report, err);
    if (st == TU_OK && s->config->transactions)
        st = check_transactions(&s->producer->client, report, err);
    if (st == TU_OK && fm->avro)
        st = registry_check(&s->producer->client, report, err);
    producer_leave(s);
    if (fm->unwrap && !fm->rewrite_deletes && !s->config->tombstones)
        tu_report_add(report, TU_FINDING_WARNING, "Set \"rewrite_deletes\" or \"tombstones\".",
                      NULL, "deletes will produce no message");
    return st;
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_sink_ops ops = {
        .size = sizeof ops,
        .traits = traits,
        .begin = begin,
        .write = sink_write,
        .commit = commit,
        .abort = abort_epoch,
        .load_state = state_load,
        .drop_state = state_drop,
        .bind = sink_bind,
        .apply = sink_apply,
        .check = check,
        .check_target = check_target,
    };
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,
        .kind = TU_PLUGIN_SINK,
        .name = "kafka",
        .version = PACKAGE_VERSION,
        .summary = "Kafka topics, with Debezium's messages in JSON or Avro",
        .open = open_sink,
        .close = close_sink,
        .ops = &ops,
        .options = options,
        .config_size = sizeof(sink_config),
        .validate = validate,
        .url_schemes = "kafka",
    };
    return &plugin;
}
