/* Where a partition resumes. The group's offset says how far it was read, the sink's checkpoint
 * whether the sink still holds those rows, and the last message whether the topic was recreated. */
#include "source/kafka/source.h"

#include "common/kafka/debezium.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SAMPLE_BYTES = 32 };

typedef struct loading {
    tu_checkpoints public;
    source *source;
} loading;

static void add_saved(tu_checkpoints *found, const tu_checkpoint *checkpoint)
{
    const char *colon = strchr(checkpoint->name, ':'), *at = checkpoint->position;
    partition *p =
        colon ? partition_find(((loading *)found)->source,
                               (tu_span){checkpoint->name, (size_t)(colon - checkpoint->name)},
                               (int)strtol(colon + 1, NULL, 10))
              : NULL;
    position_entry entry;
    if (!p)
        return;
    p->saved = at && position_next(&at, &entry) ? entry.state : NO_STATE;
    p->saved.serial = checkpoint->serial;
    p->is_dropped = checkpoint->dropped;
    p->topic->is_keyless |= checkpoint->keyless && checkpoint->position;
}

static bool is_ahead_of_sink(const partition *p)
{
    return p->committed.serial > p->saved.serial;
}

/* For a sink that holds nothing of the partition. Under the same base, a row without a key that is
 * there after all gets the same identity again. */
static partition_state rewind_to_origin(const partition *p)
{
    const partition_state *group = &p->committed;
    partition_state m = {TU_MAX(group->origin - 1, 0), .base = group->base,
                         .serial = p->saved.serial, .origin = group->origin};
    m.has_base = group->has_base && !group->passed && (int64_t)version_at(&m) > 0;
    m.offset = group->origin - 1;
    return m;
}

static partition_state reconcile(const partition *p)
{
    partition_state group = p->committed;
    if (is_ahead_of_sink(p))
        return p->saved.offset < 0 ? rewind_to_origin(p) : p->saved;
    if (p->saved.offset >= 0 && (group.offset < 0 || (group.has_serial && !group.serial)))
        return p->saved;
    if (p->saved.offset >= 0 && group.has_serial)
        return group;
    /* Someone has reset the offset. */
    if (p->topic->is_keyless && group.offset < p->saved.offset)
        return p->saved;
    group.serial = p->saved.serial;
    return group;
}

tu_status resume_reconcile(source *s, bool reloads, tu_error *err)
{
    loading l = {{sizeof(tu_checkpoints), add_saved}, s};
    if (!s->emitter || !s->emitter->checkpoints)
        return TU_OK;
    for (size_t i = 0; i < s->topic_count; i++)
        for (size_t j = 0; j < s->topics[i]->count; j++)
            reloads |= is_ahead_of_sink(s->topics[i]->partitions[j]);
    /* Read after the offsets, because offsets are committed after checkpoints. */
    tu_status st = reloads ? s->emitter->checkpoints(s->emitter, &l.public, err) : TU_OK;
    if (st != TU_OK)
        return st == TU_E_UNABLE ? TU_OK : st;
    for (size_t i = 0; i < s->topic_count; i++)
        for (size_t j = 0; j < s->topics[i]->count && s->topics[i]->exists; j++) {
            partition *p = s->topics[i]->partitions[j];
            partition_state m = reconcile(p);
            p->is_overruled = m.offset != p->committed.offset || m.serial != p->committed.serial;
            if (m.offset < p->committed.offset && !p->was_rewound)
                tu_log(s->host, TU_LOG_WARNING,
                       "the sink lacks rows of topic %s, partition %d that it had: it was restored "
                       "or emptied, so they are read again",
                       p->topic->name, p->id);
            p->was_rewound = m.offset < p->committed.offset;
            p->committed = m;
        }
    return TU_OK;
}

void resume_adopt(partition *p)
{
    if (p->now.has_serial || p->now.serial || p->now.origin || p->now.offset <= 0)
        return;
    bool has_keys = false;
    for (size_t i = 0; i < p->topic->count; i++)
        has_keys |= p->topic->partitions[i]->now.partitions ||
                    p->topic->partitions[i]->committed.partitions;
    p->topic->is_keyless = !has_keys;
    p->now.serial = 1;
}

void resume_emit(source *s, partition *p)
{
    tu_buffer position = {0};
    if (!p->owned || p->now.serial <= p->emitted_serial || !s->emitter->checkpoint)
        return;
    char *name = tu_format("%s:%d", p->topic->name, p->id);
    position_add(&position, p->topic->name, p->id, &p->now);
    s->emitter->checkpoint(s->emitter,
                           &(tu_checkpoint){sizeof(tu_checkpoint), name, p->topic->rows.table,
                                            tu_buffer_text(&position), p->now.serial,
                                            p->topic->is_keyless});
    p->emitted_serial = p->now.serial;
    s->has_emitted = true;
    tu_buffer_free(&position);
    free(name);
}

/* `trueup drop` is the remedy for a lost position, so a checkpoint that it has kept must not count
 * as lost again. */
static bool may_start_over(const partition *p)
{
    return p->is_dropped && p->now.serial == p->saved.serial;
}

static void start_over(const source *s, partition *p)
{
    tu_log(s->host, TU_LOG_WARNING,
           "topic %s, partition %d no longer has offset %" PRId64 ", and is read from its start",
           p->topic->name, p->id, p->now.offset);
    p->now = (partition_state){.offset = -1, .serial = p->now.serial};
}

static int64_t first_fetch(const partition *p)
{
    return p->verifies         ? p->now.last - 1
           : p->now.offset < 0 ? RD_KAFKA_OFFSET_BEGINNING
                               : p->now.offset;
}

tu_status resume_place(source *s, rd_kafka_topic_partition_list_t *list, tu_error *err)
{
    rd_kafka_topic_partition_list_t *starts = rd_kafka_topic_partition_list_copy(list),
                                    *ends = rd_kafka_topic_partition_list_copy(list);
    tu_status st = kafka_find_offsets(&s->client, starts, RD_KAFKA_OFFSET_BEGINNING, err);
    if (st == TU_OK)
        st = kafka_find_offsets(&s->client, ends, RD_KAFKA_OFFSET_END, err);
    for (int i = 0; i < list->cnt && st == TU_OK; i++) {
        rd_kafka_topic_partition_t *item = &list->elems[i];
        partition *p = partition_at(s, item);
        int64_t start = starts->elems[i].offset, end = ends->elems[i].offset;
        if (may_start_over(p) && p->now.offset >= 0 &&
            (p->now.offset < start || p->now.offset > end))
            start_over(s, p);
        p->verifies = p->has_last = p->now.last > start && p->now.offset <= end;
        item->offset = first_fetch(p);
    }
    rd_kafka_topic_partition_list_destroy(starts);
    rd_kafka_topic_partition_list_destroy(ends);
    /* What has happened so far needs no second check. */
    s->polled_at = tu_clock_ms();
    s->client.was_cut_off = false;
    return st;
}

bool resume_rechecks(const partition *p)
{
    return p && p->owned && p->topic->exists && !p->now.waits && p->has_last && p->now.last;
}

/* While nothing is fetched, a topic can be recreated or truncated, and then grow past the next
 * offset to fetch. librdkafka 2.0 does not notice that. */
tu_status resume_recheck(source *s, tu_error *err)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    s->client.was_cut_off = false;
    for (size_t i = 0; i < s->topic_count; i++)
        for (size_t j = 0; j < s->topics[i]->count; j++) {
            partition *p = s->topics[i]->partitions[j];
            if (!resume_rechecks(p))
                continue;
            p->verifies = true;
            rd_kafka_topic_partition_list_add(list, p->topic->name, p->id)->offset = first_fetch(p);
        }
    rd_kafka_error_t *error =
        list->cnt ? rd_kafka_seek_partitions(s->client.rk, list, (int)s->config->server.timeout)
                  : NULL;
    rd_kafka_resp_err_t code = rd_kafka_error_code(error);
    for (int i = 0; i < list->cnt && !code; i++)
        code = list->elems[i].err;
    rd_kafka_error_destroy(error);
    rd_kafka_topic_partition_list_destroy(list);
    /* librdkafka stops at an offset that is out of range, and no seek starts it again. */
    if (code == RD_KAFKA_RESP_ERR__STATE)
        return tu_error_set(err, TU_E_RETRY, "the fetching of a partition has stopped");
    return code ? kafka_fail(&s->client, code, "seek to the last messages", err) : TU_OK;
}

static uint32_t fingerprint(const rd_kafka_message_t *m)
{
    size_t size = TU_MIN(m->len, SAMPLE_BYTES);
    uint32_t tail = size ? hash_bytes((const char *)m->payload + m->len - size, size) : 0;
    return tail ^ (uint32_t)rd_kafka_message_timestamp(m, NULL) ^
           (uint32_t)((m->len + m->key_len) << 16);
}

void resume_note(partition *p, const rd_kafka_message_t *m)
{
    p->now.origin = p->now.offset < 0 ? m->offset + 1 : p->now.origin;
    p->now.offset = m->offset;
    p->now.last = m->offset + 1;
    p->now.last_hash = fingerprint(m);
    p->has_last = true;
}

tu_status resume_verify(source *s, partition *p, const rd_kafka_message_t *m, bool *is_old,
                        tu_error *err)
{
    /* Compaction may have removed the last message, but none can have come between. */
    bool is_other =
        p->verifies && (m->offset == p->now.last - 1 ? fingerprint(m) != p->now.last_hash
                                                     : m->offset < p->now.offset);
    if (p->verifies && !is_other && m->offset >= p->now.last) {
        char *policy;
        TU_TRY(kafka_cleanup_policy(&s->client, p->topic->name, &policy, err));
        is_other = policy && !strstr(policy, "compact");
        free(policy);
    }
    *is_old = is_other || m->offset < p->now.offset;
    p->verifies = false;
    if (!is_other)
        return TU_OK;
    if (may_start_over(p)) {
        start_over(s, p);
        rd_kafka_resp_err_t code =
            rd_kafka_seek(m->rkt, p->id, RD_KAFKA_OFFSET_BEGINNING, (int)s->config->server.timeout);
        return code ? kafka_fail(&s->client, code, "seek to the start of a partition", err) : TU_OK;
    }
    tu_error_fill(err, TU_E_POSITION_LOST,
                  "topic %s, partition %d has a different message at offset %" PRId64
                  " than before",
                  p->topic->name, p->id, m->offset);
    return tu_error_hint(err, "The topic was recreated, or has lost messages. After `trueup drop`, "
                              "it is read from its start.");
}
