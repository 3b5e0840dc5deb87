/* Creates topics, with as many of the wanted settings as the cluster allows. */
#include "common/kafka/client.h"

#include <inttypes.h>
#include <stdlib.h>

/* What Confluent Cloud and MSK Serverless allow as max.message.bytes. */
enum { MANAGED_MESSAGE_BYTES = 8 << 20, SAFE_REPLICAS = 3 };

/* After a refusal, the next of these levels is tried. */
typedef enum demand {
    DEMAND_ALL,
    DEMAND_SMALL_MESSAGES, /* and no segment.ms */
    DEMAND_NO_MIN_INSYNC,
    DEMAND_LEAST /* only what the user has set, and compaction */
} demand;

typedef struct creation {
    const kafka_topic *topic;
    int replicas, fewest_replicas, min_insync;
    bool lacks_brokers;
    tu_buffer why;
} creation;

static int number_in(const json_t *settings, const char *name)
{
    const char *text = json_string_value(json_object_get(settings, name));
    return text ? (int)strtol(text, NULL, 10) : 0;
}

/* Kafka's own default is one replica, however many brokers there are. A cluster's own defaults
 * count where they are higher. */
static tu_status choose_replicas(kafka *k, creation *c, tu_error *err)
{
    kafka_cluster cluster;
    kafka_settings defaults;
    TU_TRY(kafka_describe_cluster(k, &cluster, err));
    char *broker = tu_format("%d", cluster.live_broker);
    tu_status st = kafka_read_settings(k, RD_KAFKA_RESOURCE_BROKER, broker, &defaults, err);
    free(broker);
    TU_TRY(st);
    c->replicas = c->fewest_replicas = c->topic->replicas;
    if (!c->replicas) {
        c->replicas = TU_MAX(number_in(defaults.all, "default.replication.factor"),
                             TU_MAX(SAFE_REPLICAS, (int)k->server->min_insync_replicas));
        c->fewest_replicas =
            TU_MAX(TU_MIN(cluster.brokers, SAFE_REPLICAS), (int)k->server->min_insync_replicas);
    }
    c->min_insync = k->server->min_insync_replicas
                        ? (int)k->server->min_insync_replicas
                        : TU_MAX(KAFKA_SAFE_COPIES, number_in(defaults.all, KAFKA_MIN_INSYNC));
    kafka_settings_free(&defaults);
    return TU_OK;
}

static json_t *choose_settings(const creation *c, demand d)
{
    const kafka_topic *t = c->topic;
    json_t *settings = json_object();
    if (t->is_compacted)
        json_object_set_new(settings, "cleanup.policy", json_string("compact"));
    /* Only closed segments are compacted. */
    if (t->is_compacted && d == DEMAND_ALL)
        json_object_set_new(settings, "segment.ms", json_string("600000"));
    if (t->max_message_size && d < DEMAND_LEAST)
        json_object_set_new(
            settings, "max.message.bytes",
            json_sprintf("%" PRId64, d == DEMAND_ALL
                                         ? t->max_message_size
                                         : TU_MIN(t->max_message_size, MANAGED_MESSAGE_BYTES)));
    if (d < DEMAND_NO_MIN_INSYNC)
        json_object_set_new(settings, KAFKA_MIN_INSYNC,
                            json_sprintf("%d", TU_MIN(c->min_insync, c->replicas)));
    for (size_t i = 0; t->config && i < t->config->count; i++)
        json_object_set_new(settings, t->config->items[i]->key,
                            json_string(t->config->items[i]->text));
    return settings;
}

/* A broker that is down is in no list of brokers, but KRaft still gives it replicas. So it asks for
 * as many as it wants, and for fewer only if the cluster is not known to have more brokers. */
static rd_kafka_resp_err_t ask(kafka *k, creation *c, demand d)
{
    for (;; c->replicas--) {
        bool leaves_replicas = d == DEMAND_LEAST && !c->topic->replicas;
        json_t *settings = choose_settings(c, d);
        c->why.size = 0;
        rd_kafka_resp_err_t code =
            kafka_request_topic(k, c->topic->name, c->topic->partitions ? c->topic->partitions : -1,
                                leaves_replicas ? -1 : c->replicas, settings, &c->why);
        json_decref(settings);
        c->lacks_brokers = code == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR;
        if (!c->lacks_brokers || c->replicas <= TU_MAX(c->fewest_replicas, 1))
            return code;
    }
}

static bool is_refusal_of_settings(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR_INVALID_CONFIG || code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION ||
           code == RD_KAFKA_RESP_ERR_INVALID_REQUEST;
}

static tu_status explain(kafka *k, creation *c, rd_kafka_resp_err_t code, tu_error *err)
{
    const kafka_topic *t = c->topic;
    if (c->lacks_brokers && !t->replicas && c->replicas > 1) {
        tu_error_fill(err, TU_E_RETRY, "too few brokers are up for its %d replicas", c->replicas);
        return tu_error_hint(err, "Start the brokers that are down, or create the topic yourself.");
    }
    bool is_forbidden = code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
                        code == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED;
    if (!is_refusal_of_settings(code) && !c->lacks_brokers && !is_forbidden &&
        code != RD_KAFKA_RESP_ERR_INVALID_PARTITIONS && code != RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION)
        return kafka_fail(k, code, "create it", err);
    tu_error_fill(err, TU_E_FAILED, "Kafka refuses to create it: %s",
                  c->why.size ? tu_buffer_text(&c->why) : rd_kafka_err2str(code));
    return tu_error_hint(err,
                         "%sreate the topic yourself, with %s3 replicas and min.insync.replicas=2.",
                         is_forbidden ? "Give the user the rights that docs/kafka.md lists, or c"
                         : t->max_message_size ? "Change \"partitions\", \"replication_factor\" or "
                                                 "\"topic_config\", or c"
                                               : "C",
                         t->is_compacted ? "one partition, cleanup.policy=compact, " : "");
}

static void report_creation(const kafka *k, const creation *c, demand d, const char *refusal)
{
    json_t *settings = choose_settings(c, d), *value;
    tu_buffer text = {0};
    const char *name;
    json_object_foreach (settings, name, value)
        tu_buffer_printf(&text, " %s=%s", name, json_string_value(value));
    if (d == DEMAND_ALL)
        tu_log(k->host, TU_LOG_INFO, "created the topic %s", c->topic->name);
    else
        tu_log(k->host, TU_LOG_WARNING,
               "created the topic %s with only%s, because Kafka refused more: %s%s", c->topic->name,
               text.size ? tu_buffer_text(&text) : " the brokers' defaults", refusal,
               c->topic->max_message_size > MANAGED_MESSAGE_BYTES
                   ? " (\"max_message_size\" sets the max.message.bytes that is asked for first)"
                   : "");
    tu_buffer_free(&text);
    json_decref(settings);
}

static tu_status create(kafka *k, const kafka_topic *topic, tu_error *err)
{
    creation c = {topic};
    demand d = DEMAND_ALL;
    TU_TRY(choose_replicas(k, &c, err));
    rd_kafka_resp_err_t code = ask(k, &c, d);
    char *first_refusal = tu_buffer_take(&c.why);
    tu_buffer_add_text(&c.why, first_refusal);
    while (is_refusal_of_settings(code) && d < DEMAND_LEAST)
        code = ask(k, &c, ++d);
    if (!code)
        report_creation(k, &c, d, first_refusal);
    tu_status st =
        code && code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS ? explain(k, &c, code, err) : TU_OK;
    free(first_refusal);
    tu_buffer_free(&c.why);
    return st == TU_OK ? st : tu_error_wrap(err, "topic %s", topic->name);
}

tu_status kafka_ensure_topic(kafka *k, const kafka_topic *topic, bool *is_created, tu_error *err)
{
    int partitions;
    TU_TRY(kafka_count_partitions(k, topic->name, &partitions, err));
    *is_created = !partitions;
    if (!partitions)
        TU_TRY(create(k, topic, err));
    /* The brokers learn of it a little later. */
    for (kafka_wait w = {0}; !partitions && kafka_waits(k, &w);)
        TU_TRY(kafka_count_partitions(k, topic->name, &partitions, err));
    if (!partitions)
        return kafka_fail(k, RD_KAFKA_RESP_ERR__TIMED_OUT, "see a new topic", err);
    return kafka_secure_topic(k, topic, NULL, err);
}
