/* Makes sure that a message which Kafka has acknowledged survives the loss of a broker. Producers
 * wait for all in-sync replicas, and that is only one unless the topic's min.insync.replicas says
 * otherwise. */
#include "common/kafka/client.h"

#include <stdlib.h>

enum { WATCH_MS = 10000, WATCH_WAIT_MS = 1000 };

#define OPT_OUT "To accept the loss of messages with a broker, set `min_insync_replicas: 1`."

static void add_broker(tu_map *brokers, int32_t id, int *count)
{
    int64_t *seen = tu_map_put(brokers, &id, sizeof id);
    *count += *seen < 0;
    *seen = 1;
}

tu_status kafka_describe_cluster(kafka *k, kafka_cluster *cluster, tu_error *err)
{
    static const char *const internal[] = {"__consumer_offsets", "__transaction_state"};
    tu_map brokers = {0};
    tu_status st = TU_OK;
    *cluster = (kafka_cluster){0};
    for (size_t i = 0; i < TU_COUNT(internal); i++) {
        const rd_kafka_metadata_t *m = NULL;
        if ((st = kafka_metadata(k, internal[i], &m, err)) != TU_OK)
            break;
        cluster->live_broker =
            m->orig_broker_id >= 0 || !m->broker_cnt ? m->orig_broker_id : m->brokers[0].id;
        for (int b = 0; b < m->broker_cnt; b++)
            add_broker(&brokers, m->brokers[b].id, &cluster->brokers);
        cluster->transaction_replicas = 0;
        for (int j = 0; m->topic_cnt && j < m->topics->partition_cnt; j++) {
            const rd_kafka_metadata_partition_t *p = &m->topics->partitions[j];
            cluster->transaction_replicas = p->replica_cnt;
            for (int r = 0; r < p->replica_cnt; r++)
                add_broker(&brokers, p->replicas[r], &cluster->brokers);
        }
        rd_kafka_metadata_destroy(m);
    }
    tu_map_free(&brokers);
    return st;
}

/* How many brokers must have a message. `replicas` is the fewest that any partition has. */
static tu_status count_needed(kafka *k, const kafka_topic *topic, int replicas, int *needed,
                              tu_error *err)
{
    kafka_cluster cluster;
    *needed = topic->replicas == 1 ? 1 : KAFKA_SAFE_COPIES;
    for (size_t i = 0; topic->config && i < topic->config->count; i++)
        if (strcmp(topic->config->items[i]->key, KAFKA_MIN_INSYNC) == 0 &&
            strcmp(topic->config->items[i]->text, "1") == 0)
            *needed = 1;
    if (k->server->min_insync_replicas) {
        *needed = (int)k->server->min_insync_replicas;
    } else if (replicas < *needed) {
        TU_TRY(kafka_describe_cluster(k, &cluster, err));
        *needed = TU_MIN(*needed, cluster.brokers);
    }
    return TU_OK;
}

/* Other producers of the topic get the setting too. So it is raised only if nobody has chosen it
 * for this topic, and if writes can still go on with a broker down. */
static tu_status raise_min_insync(kafka *k, const char *topic, kafka_settings *settings,
                                  int replicas, int needed, tu_report *report, tu_error *err)
{
    bool may_raise = replicas > needed && !json_object_get(settings->own, KAFKA_MIN_INSYNC);
    if (may_raise && report) {
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL,
                      "raise min.insync.replicas of the topic %s to %d", topic, needed);
        return TU_OK;
    }
    json_object_set_new(settings->own, KAFKA_MIN_INSYNC, json_sprintf("%d", needed));
    rd_kafka_resp_err_t code = may_raise ? kafka_request_settings(k, topic, settings->own)
                                         : RD_KAFKA_RESP_ERR_POLICY_VIOLATION;
    if (!code) {
        tu_log(k->host, TU_LOG_INFO, "raised min.insync.replicas of the topic %s to %d", topic,
               needed);
        return TU_OK;
    }
    if (kafka_may_pass(code))
        return kafka_fail(k, code, "raise a topic's min.insync.replicas", err);
    tu_error_fill(err, TU_E_FAILED,
                  "the topic %s has min.insync.replicas=%s, so Kafka may acknowledge a message "
                  "that fewer than %d brokers have",
                  topic, json_string_value(json_object_get(settings->all, KAFKA_MIN_INSYNC)),
                  needed);
    return tu_error_hint(err,
                         "Set it to %d, with kafka-configs.sh --alter --topic %s --add-config "
                         "min.insync.replicas=%d. " OPT_OUT,
                         needed, topic, needed);
}

/* `*needed` becomes what the brokers ask for, if that is more. */
static tu_status check_min_insync(kafka *k, const char *topic, int replicas, int *needed,
                                  tu_report *report, tu_error *err)
{
    kafka_settings settings;
    TU_TRY(kafka_read_settings(k, RD_KAFKA_RESOURCE_TOPIC, topic, &settings, err));
    /* Brokers that replicate by majority, such as Redpanda, have no such setting. */
    const char *text = json_string_value(json_object_get(settings.all, KAFKA_MIN_INSYNC));
    int present = text ? (int)strtol(text, NULL, 10) : *needed;
    if (!settings.all)
        tu_log(k->host, TU_LOG_WARNING,
               "without DescribeConfigs on the topic %s, its min.insync.replicas is not known",
               topic);
    tu_status st = present < *needed
                       ? raise_min_insync(k, topic, &settings, replicas, *needed, report, err)
                       : TU_OK;
    *needed = TU_MAX(*needed, TU_MIN(present, replicas));
    kafka_settings_free(&settings);
    return st;
}

/* TU_E_RETRY if a partition cannot be written. `lagging` gets the first that lacks a replica. */
static tu_status check_in_sync(const rd_kafka_metadata_topic_t *t, int needed, tu_buffer *lagging,
                               tu_error *err)
{
    for (const rd_kafka_metadata_partition_t *p = t->partitions;
         p < t->partitions + t->partition_cnt; p++) {
        int in_sync = p->leader < 0 ? 0 : p->isr_cnt;
        if (in_sync < needed) {
            tu_error_fill(err, TU_E_RETRY,
                          "topic %s, partition %d has %d of its %d replicas in sync, and a write "
                          "needs %d",
                          t->topic, p->id, in_sync, p->replica_cnt, needed);
            return tu_error_hint(err, "Start the brokers that are down. The source keeps its "
                                      "changes until they are written.");
        }
        if (in_sync < p->replica_cnt && !lagging->size)
            tu_buffer_printf(lagging,
                             "a broker is down or behind: topic %s, partition %d has %d of its %d "
                             "replicas in sync; writes continue while it has %d",
                             t->topic, p->id, in_sync, p->replica_cnt, needed);
    }
    return TU_OK;
}

static void note_lagging(kafka *k, tu_buffer *lagging)
{
    if (lagging->size && !k->lacks_replicas)
        tu_log(k->host, TU_LOG_WARNING, "%s", tu_buffer_text(lagging));
    k->lacks_replicas |= lagging->size != 0;
}

static tu_status secure(kafka *k, const kafka_topic *topic, const rd_kafka_metadata_topic_t *found,
                        tu_report *report, tu_error *err)
{
    tu_buffer lagging = {0};
    int replicas = INT32_MAX, needed;
    for (int i = 0; i < found->partition_cnt; i++)
        replicas = TU_MIN(replicas, found->partitions[i].replica_cnt);
    TU_TRY(count_needed(k, topic, replicas, &needed, err));
    if (replicas < needed) {
        tu_error_fill(err, TU_E_FAILED,
                      "the topic %s has a replication factor of %d, but a message must be on %d "
                      "brokers",
                      topic->name, replicas, needed);
        return tu_error_hint(err,
                             "Give it more replicas, with kafka-reassign-partitions.sh. " OPT_OUT);
    }
    if (needed > 1)
        TU_TRY(check_min_insync(k, topic->name, replicas, &needed, report, err));
    tu_status st = check_in_sync(found, needed, &lagging, err);
    if (report && lagging.size)
        tu_report_add(report, TU_FINDING_WARNING, NULL, NULL, "%s", tu_buffer_text(&lagging));
    if (!report && st == TU_OK) {
        tu_map_set_text(&k->written, topic->name, (size_t)needed);
        note_lagging(k, &lagging);
    }
    tu_buffer_free(&lagging);
    return st;
}

tu_status kafka_secure_topic(kafka *k, const kafka_topic *topic, tu_report *report, tu_error *err)
{
    const rd_kafka_metadata_t *m = NULL;
    TU_TRY(kafka_metadata(k, topic->name, &m, err));
    bool exists = m->topic_cnt == 1 && m->topics->partition_cnt;
    tu_status st = exists ? secure(k, topic, m->topics, report, err)
                   : report
                       ? TU_OK
                       : tu_error_set(err, TU_E_RETRY,
                                      "the brokers do not yet agree on the topic %s", topic->name);
    rd_kafka_metadata_destroy(m);
    return st;
}

tu_status kafka_watch_replicas(kafka *k, bool at_once, tu_error *err)
{
    const rd_kafka_metadata_t *m = NULL;
    tu_buffer lagging = {0};
    tu_status st = TU_OK;
    if (!at_once && tu_clock_ms() < k->watch_at)
        return TU_OK;
    k->watch_at = tu_clock_ms() + WATCH_MS;
    /* The brokers enforce the rule and this only explains it, so a missing answer is not an
     * error. */
    if (rd_kafka_metadata(k->rk, 0, NULL, &m, WATCH_WAIT_MS))
        return TU_OK;
    for (int i = 0; i < m->topic_cnt && st == TU_OK; i++) {
        int64_t needed = tu_map_get_text(&k->written, m->topics[i].topic);
        if (needed > 0)
            st = check_in_sync(&m->topics[i], (int)needed, &lagging, err);
    }
    if (st != TU_OK) {
        k->watch_at = 0;
    } else if (lagging.size) {
        note_lagging(k, &lagging);
    } else if (k->lacks_replicas) {
        tu_log(k->host, TU_LOG_INFO, "all replicas are in sync again");
        k->lacks_replicas = false;
    }
    tu_buffer_free(&lagging);
    rd_kafka_metadata_destroy(m);
    return st;
}
