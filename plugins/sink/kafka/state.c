/* The pipeline's state, in a compacted topic of one partition. A message's key is a record's, and
 * its value the sequence, a space and the record's value.
 *
 * Without transactions, a commit's records first go into one message, the journal, so that they
 * land together. */
#include "sink/kafka/sink.h"

#include <inttypes.h>
#include <stdlib.h>

#define JOURNAL "#journal"

enum { FIRST_WAIT_MS = 200, OWN_COMMIT_MS = 3000 };

static void put(json_t *state, const char *key, size_t key_size, const char *value, size_t size)
{
    if (value)
        json_object_setn_new_nocheck(state, key, key_size, json_stringn_nocheck(value, size));
    else
        json_object_deln(state, key, key_size);
}

static void take(json_t *state, json_t *last_journal, const rd_kafka_message_t *m)
{
    if (m->key_len != strlen(JOURNAL) || memcmp(m->key, JOURNAL, m->key_len) != 0) {
        put(state, m->key ? m->key : "", m->key_len, m->payload, m->len);
        return;
    }
    const char *key;
    json_t *value, *journal = m->payload ? json_loadb(m->payload, m->len, 0, NULL) : NULL;
    json_object_foreach (journal, key, value)
        put(state, key, strlen(key), json_string_value(value), json_string_length(value));
    json_object_clear(last_journal);
    json_object_update(last_journal, journal);
    json_decref(journal);
}

static tu_status consume(kafka *k, rd_kafka_topic_t *topic, json_t *state, json_t *journal,
                         tu_error *err)
{
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__TIMED_OUT;
    rd_kafka_consume_start(topic, 0, RD_KAFKA_OFFSET_BEGINNING);
    for (kafka_wait w = {0}; kafka_may_pass(code) && kafka_waits(k, &w);) {
        rd_kafka_message_t *m;
        while (kafka_may_pass(code) && (m = rd_kafka_consume(topic, 0, FIRST_WAIT_MS))) {
            if (m->err) {
                code = m->err;
            } else {
                take(state, journal, m);
                w.since = tu_clock_ms();
            }
            rd_kafka_message_destroy(m);
        }
    }
    rd_kafka_consume_stop(topic, 0);
    return code == RD_KAFKA_RESP_ERR__PARTITION_EOF ? TU_OK
                                                    : kafka_fail(k, code, "read the state", err);
}

tu_status consumer_open(const sink *s, bool only_committed, kafka *k, tu_error *err)
{
    /* clang-format off */
    const char *const fixed[] = {
        "enable.partition.eof", "true",
        "isolation.level", only_committed ? "read_committed" : "read_uncommitted",
        "enable.auto.commit", "false",
        "fetch.wait.max.ms", "10",
        "fetch.error.backoff.ms", "50",
        "queued.max.messages.kbytes", "4096",
        "receive.message.max.bytes", "1100000000",
        NULL};
    /* clang-format on */
    *k = (kafka){s->host, &s->config->server};
    return kafka_open(k, RD_KAFKA_CONSUMER, kafka_configure(k, NULL, fixed), err);
}

/* `journal` receives the last journal message, and may be NULL. */
static tu_status read_state(const sink *s, json_t *state, json_t *journal, uint64_t *newest,
                            tu_error *err)
{
    kafka k;
    const char *name = s->producer->state_topic, *key;
    int partitions = 0;
    TU_TRY(consumer_open(s, true, &k, err));
    tu_status st = kafka_count_partitions(&k, name, &partitions, err);
    if (st == TU_OK && partitions) {
        rd_kafka_topic_t *topic = rd_kafka_topic_new(k.rk, name, NULL);
        st = consume(&k, topic, state, journal, err);
        rd_kafka_topic_destroy(topic);
    }
    kafka_close(&k);
    json_t *value;
    *newest = 0;
    json_object_foreach (state, key, value)
        *newest = TU_MAX(*newest, strtoull(json_string_value(value), NULL, 10));
    return st;
}

tu_status state_load(void *handle, tu_records *records, tu_error *err)
{
    sink *s = handle;
    producer *p = s->producer;
    json_t *state = json_object(), *value;
    const char *key;
    uint64_t newest = 0;
    pthread_mutex_lock(&p->turn);
    tu_status st = read_state(s, state, NULL, &newest, err);
    /* A commit becomes visible shortly after it returns. */
    for (int64_t since = tu_clock_ms(); st == TU_OK && p->is_started && newest < p->newest &&
                                        tu_clock_ms() - since < OWN_COMMIT_MS;) {
        json_object_clear(state);
        st = read_state(s, state, NULL, &newest, err);
    }
    if (st == TU_OK && p->is_started && newest != p->newest)
        producer_stop(p);
    if (st == TU_OK) {
        p->newest = newest;
        p->may_start = !p->is_started;
    }
    pthread_mutex_unlock(&p->turn);
    json_object_foreach (state, key, value) {
        char *text;
        uint64_t sequence = strtoull(json_string_value(value), &text, 10);
        if (st == TU_OK)
            records->add(records, &(tu_record){key, text + (*text == ' '), sequence});
    }
    json_decref(state);
    return st;
}

static tu_status send_record(sink *s, const char *key, bool has_value, tu_error *err)
{
    const tu_buffer name = {(char *)key, strlen(key), 0};
    return producer_send(
        s, &(message){s->producer->state_handle, 0, &name, has_value ? &s->value : NULL}, err);
}

/* A crash may have come between a journal and its records, and the next journal replaces it. */
static tu_status finish_journal(sink *s, const json_t *state, json_t *journal, tu_error *err)
{
    const char *key;
    const json_t *unused;
    s->producer->failure = RD_KAFKA_RESP_ERR_NO_ERROR;
    json_object_foreach (journal, key, unused) {
        const char *value = json_string_value(json_object_get(state, key));
        s->value.size = 0;
        tu_buffer_add_text(&s->value, value ? value : "");
        TU_TRY(send_record(s, key, value, err));
    }
    return producer_flush(s, err);
}

static kafka_topic state_topic(const sink *s)
{
    return (kafka_topic){s->producer->state_topic, 1, (int)s->config->replication_factor,
                         s->config->max_message_size, .is_compacted = true};
}

static tu_status check_compaction(sink *s, tu_error *err)
{
    producer *p = s->producer;
    char *policy;
    TU_TRY(kafka_cleanup_policy(&p->client, p->state_topic, &policy, err));
    tu_status st = TU_OK;
    if (!policy) {
        tu_log(s->host, TU_LOG_WARNING,
               "without DescribeConfigs on the topic %s, it is not known to be compacted",
               p->state_topic);
    } else if (strcmp(policy, "compact") != 0) {
        tu_error_fill(err, TU_E_FAILED,
                      "the topic %s has cleanup.policy=%s, so the pipeline's state would expire",
                      p->state_topic, policy);
        st = tu_error_hint(err, "Set its cleanup.policy to compact.");
    }
    free(policy);
    return st;
}

tu_status state_check_topic(sink *s, tu_report *report, tu_error *err)
{
    const kafka_topic topic = state_topic(s);
    int partitions;
    TU_TRY(kafka_count_partitions(&s->producer->client, topic.name, &partitions, err));
    if (!partitions)
        return TU_OK;
    TU_TRY(check_compaction(s, err));
    return kafka_secure_topic(&s->producer->client, &topic, report, err);
}

tu_status state_open_topic(sink *s, tu_error *err)
{
    producer *p = s->producer;
    const kafka_topic topic = state_topic(s);
    bool is_created;
    if (p->state_handle)
        return TU_OK;
    TU_TRY(kafka_ensure_topic(&p->client, &topic, &is_created, err));
    TU_TRY(check_compaction(s, err));
    p->state_handle = rd_kafka_topic_new(p->client.rk, topic.name, NULL);
    return TU_OK;
}

tu_status state_confirm(sink *s, tu_error *err)
{
    producer *p = s->producer;
    json_t *state = json_object(), *journal = json_object();
    uint64_t newest = 0;
    tu_status st = read_state(s, state, journal, &newest, err);
    if (st == TU_OK && newest != p->newest)
        st = tu_error_set(err, TU_E_BUSY,
                          "an earlier run's last commit has completed in the meantime");
    if (st == TU_OK && !s->config->transactions)
        st = finish_journal(s, state, journal, err);
    json_decref(state);
    json_decref(journal);
    return st;
}

static const char *print_record(tu_buffer *out, const tu_record *record)
{
    out->size = 0;
    if (record->value)
        tu_buffer_printf(out, "%" PRIu64 " %s", record->sequence, record->value);
    return record->value ? tu_buffer_text(out) : NULL;
}

static tu_status send_journal(sink *s, const tu_record *records, size_t count, tu_error *err)
{
    s->value.size = 0;
    for (size_t i = 0; i < count; i++) {
        tu_buffer_add_char(&s->value, i ? ',' : '{');
        tu_buffer_add_json(&s->value, records[i].key, strlen(records[i].key));
        tu_buffer_add_text(&s->value, records[i].value ? ":" : ":null");
        if (print_record(&s->key, &records[i]))
            tu_buffer_add_json(&s->value, s->key.data, s->key.size);
    }
    tu_buffer_add_char(&s->value, '}');
    return send_record(s, JOURNAL, true, err);
}

tu_status state_save(sink *s, const tu_record *records, size_t count, tu_error *err)
{
    if (count && !s->config->transactions) {
        TU_TRY(producer_flush(s, err));
        TU_TRY(send_journal(s, records, count, err));
    }
    for (size_t i = 0; i < count; i++)
        TU_TRY(send_record(s, records[i].key, print_record(&s->value, &records[i]), err));
    TU_TRY(producer_commit(s, err));
    for (size_t i = 0; i < count; i++)
        s->producer->newest =
            TU_MAX(s->producer->newest, records[i].value ? records[i].sequence : 0);
    return TU_OK;
}

tu_status state_drop(void *handle, bool really, tu_report *report, tu_error *err)
{
    sink *s = handle;
    producer *p = s->producer;
    int partitions = 0;
    tu_status st = producer_enter(s, err);
    if (st == TU_OK)
        st = kafka_count_partitions(&p->client, p->state_topic, &partitions, err);
    if (partitions)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "delete the topic %s", p->state_topic);
    if (partitions && really)
        st = kafka_delete_topic(&p->client, p->state_topic, err);
    producer_leave(s);
    return st;
}
