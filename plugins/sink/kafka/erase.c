/* Empties a table for the consumers of a topic that cannot have a truncate event: reads the topic,
 * and sends a delete for each key that is left. Deleting a key twice does no harm. */
#include "sink/kafka/sink.h"

#include <stdlib.h>

enum { POLL_MS = 100, ENTRY_BYTES = 64 };

typedef struct live_key {
    size_t start, size;
    bool is_deleted;
} live_key;

typedef struct eraser {
    sink *sink;
    topic_writer *writer;
    const tu_target *target;
    kafka consumer;
    int partition;
    tu_map index;
    tu_buffer bytes;
    live_key *keys;
    size_t count;
} eraser;

static void forget_keys(eraser *e)
{
    tu_map_free(&e->index);
    tu_buffer_free(&e->bytes);
    free(e->keys);
    e->keys = NULL;
    e->count = 0;
}

static void note_key(eraser *e, const rd_kafka_message_t *m)
{
    int64_t *index = tu_map_put(&e->index, m->key, m->key_len);
    if (*index < 0) {
        *index = (int64_t)e->count;
        TU_PUSH(e->keys, e->count, ((live_key){e->bytes.size, m->key_len}));
        tu_buffer_add(&e->bytes, m->key, m->key_len);
    }
    e->keys[*index].is_deleted = !m->payload;
}

/* A key goes to the partition in which it was found, with exactly the same bytes, whatever its
 * schema is now. Each call is one transaction, so that none exceeds its time limit. */
static tu_status delete_keys(eraser *e, tu_error *err)
{
    sink *s = e->sink;
    const event deletion = {'d', &(tu_origin){0}, tu_wall_micros()};
    bool has_events = !s->config->format.unwrap;
    if (has_events)
        TU_TRY(codec_value(&e->writer->codec, &s->value, &deletion, NULL, NO_ROW, NO_ROW, err));
    for (size_t i = 0; i < e->count; i++) {
        const tu_buffer key = {e->bytes.data + e->keys[i].start, e->keys[i].size, 0};
        message m = {e->writer->handle, e->partition, &key, &s->value, .target = e->target};
        if (e->keys[i].is_deleted)
            continue;
        if (has_events)
            TU_TRY(producer_send(s, &m, err));
        m.value = NULL;
        if (s->config->tombstones)
            TU_TRY(producer_send(s, &m, err));
    }
    forget_keys(e);
    TU_TRY(producer_commit(s, err));
    return producer_begin(s, err);
}

static tu_status read_up_to(eraser *e, rd_kafka_topic_t *topic, int64_t end, tu_error *err)
{
    const tu_host *host = e->sink->host;
    tu_status st = TU_OK;
    int64_t heard_at = tu_clock_ms();
    for (int64_t next = 0; next < end && st == TU_OK;) {
        if (host->cancelled(host) || tu_clock_ms() - heard_at > e->consumer.server->timeout)
            return kafka_fail(&e->consumer, RD_KAFKA_RESP_ERR__TIMED_OUT, "read its keys", err);
        rd_kafka_message_t *m = rd_kafka_consume(topic, e->partition, POLL_MS);
        if (!m)
            continue;
        if (m->err && m->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
            st = kafka_fail(&e->consumer, m->err, "read its keys", err);
        else if (!m->err && m->key_len && m->offset < end)
            note_key(e, m);
        next = m->offset + !m->err;
        rd_kafka_message_destroy(m);
        if (st == TU_OK && 2 * e->bytes.size + e->count * ENTRY_BYTES > 4 * host->memory_budget)
            st = delete_keys(e, err);
        heard_at = tu_clock_ms();
    }
    return st == TU_OK ? delete_keys(e, err) : st;
}

static tu_status erase_partitions(eraser *e, const kafka_extent *extents, int count, tu_error *err)
{
    TU_TRY(consumer_open(e->sink, true, &e->consumer, err));
    rd_kafka_topic_t *topic = rd_kafka_topic_new(e->consumer.rk, e->writer->topic, NULL);
    tu_status st = TU_OK;
    for (; e->partition < count && st == TU_OK; e->partition++) {
        if (extents[e->partition].start == extents[e->partition].end)
            continue;
        rd_kafka_consume_start(topic, e->partition, RD_KAFKA_OFFSET_BEGINNING);
        st = read_up_to(e, topic, extents[e->partition].end, err);
        rd_kafka_consume_stop(topic, e->partition);
    }
    rd_kafka_topic_destroy(topic);
    return st;
}

tu_status erase_keys(sink *s, topic_writer *o, const tu_target *target, tu_error *err)
{
    eraser e = {s, o, target};
    kafka_extent *extents = NULL;
    int count = 0;
    bool has_expired = false;
    /* A commit becomes visible shortly after it returns, so read up to the end of all messages,
     * committed or not. */
    tu_status st = consumer_open(s, false, &e.consumer, err);
    if (st == TU_OK)
        st = kafka_extents(&e.consumer, o->topic, &extents, &count, err);
    kafka_close(&e.consumer);
    if (st == TU_OK)
        st = erase_partitions(&e, extents, count, err);
    for (int i = 0; i < count; i++)
        has_expired |= extents[i].start > 0;
    if (st == TU_OK && has_expired)
        tu_log(s->host, TU_LOG_WARNING,
               "topic %s: keys whose messages have all expired cannot be deleted", o->topic);
    kafka_close(&e.consumer);
    forget_keys(&e);
    free(extents);
    return st == TU_OK ? st : tu_error_wrap(err, "topic %s", o->topic);
}
