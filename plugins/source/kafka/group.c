/* The consumer group: partition assignment and offset commits. */
#include "source/kafka/source.h"

#include <stdlib.h>

enum { LEAVE_MS = 2000 };

partition *partition_at(const source *s, const rd_kafka_topic_partition_t *item)
{
    return partition_find(s, (tu_span){item->topic, strlen(item->topic)}, item->partition);
}

tu_status group_read_offsets(source *s, bool reloads, tu_error *err)
{
    rd_kafka_topic_partition_list_t *list = partitions_list(s);
    rd_kafka_resp_err_t code =
        list->cnt ? RD_KAFKA_RESP_ERR__TIMED_OUT : RD_KAFKA_RESP_ERR_NO_ERROR;
    for (kafka_wait w = {0}; kafka_may_pass(code) && kafka_waits(&s->client, &w);) {
        code = rd_kafka_committed(s->client.rk, list, w.slice_ms);
        for (int i = 0; i < list->cnt && !code; i++)
            code = list->elems[i].err;
    }
    for (const rd_kafka_topic_partition_t *item = list->elems;
         !code && item < list->elems + list->cnt; item++)
        partition_at(s, item)->committed =
            metadata_read(item->offset, item->metadata, item->metadata_size);
    rd_kafka_topic_partition_list_destroy(list);
    return code ? kafka_fail(&s->client, code, "read the group's offsets", err)
                : resume_reconcile(s, reloads, err);
}

bool group_had_offsets(const source *s)
{
    char *had = s->host->recall(s->host, HAS_OFFSETS);
    bool is_this_group = tu_text_equal(had, s->group);
    free(had);
    return is_this_group;
}

/* Kafka forgets the offsets of a group that has been empty for a week. If the sink has no
 * checkpoints either, only `state_dir` can tell. */
static tu_status check_offsets(const source *s, tu_error *err)
{
    bool has_any = !s->topic_count;
    for (size_t i = 0; i < s->topic_count; i++)
        for (size_t j = 0; j < s->topics[i]->count; j++) {
            const partition *p = s->topics[i]->partitions[j];
            has_any |= p->committed.offset >= 0 || p->saved.serial || p->is_overruled;
        }
    if (has_any || !group_had_offsets(s))
        return TU_OK;
    tu_error_fill(err, TU_E_POSITION_LOST, "the group %s no longer has offsets in these topics",
                  s->group);
    return tu_error_hint(err, "After `trueup drop`, the topics are read from the start.");
}

/* A pause outlasts the assignment, and librdkafka drops a resume that a rebalance overtakes. So in
 * a group every partition is resumed, whether it is paused or not. */
static void revoke_all(source *s)
{
    for (size_t i = 0; i < s->topic_count; i++)
        for (size_t j = 0; j < s->topics[i]->count; j++) {
            partition *p = s->topics[i]->partitions[j];
            if (p->owned && (p->now.waits || s->shared))
                partition_pause(s, p, false);
            p->owned = false;
        }
}

static void take(partition *p, const partition_state *from)
{
    p->owned = true;
    p->now = *from;
    /* The truncate event is read again. */
    p->now.waits = 0;
    p->emitted_serial = p->now.serial;
    resume_adopt(p);
}

static tu_status take_assigned(source *s, rd_kafka_topic_partition_list_t *list, tu_error *err)
{
    bool changed = false;
    TU_TRY(topics_refresh(s, &changed, err));
    TU_TRY(group_read_offsets(s, true, err));
    TU_TRY(check_offsets(s, err));
    for (rd_kafka_topic_partition_t *item = list->elems; item < list->elems + list->cnt; item++) {
        partition *p = partition_at(s, item);
        if (!p)
            return tu_error_set(err, TU_E_RETRY,
                                "the brokers do not yet agree on the partitions of %s",
                                item->topic);
        take(p, &p->committed);
    }
    TU_TRY(resume_place(s, list, err));
    /* A value that a change leaves out must not be taken from a row that was read before another
     * process had the partition. */
    s->drains = true;
    s->is_stale |= changed;
    tu_log(s->host, TU_LOG_INFO, "this process has %d of the group's partitions", list->cnt);
    return TU_OK;
}

void group_on_rebalance(rd_kafka_t *rk, rd_kafka_resp_err_t code,
                        rd_kafka_topic_partition_list_t *list, void *opaque)
{
    source *s = ((kafka *)opaque)->owner;
    revoke_all(s);
    bool takes = code == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS && s->emitter && !s->failure.status &&
                 take_assigned(s, list, &s->failure) == TU_OK;
    /* A sink may have left an error there from which it has recovered. */
    if (takes)
        s->failure.status = TU_OK;
    rd_kafka_assign(rk, takes ? list : NULL);
    /* None of them waits at a truncate event, whatever became of the resume at its revocation. */
    if (takes)
        rd_kafka_resume_partitions(rk, list);
}

/* Offsets come from the checkpoint. The group's offsets count only for a partition that it
 * lacks. */
static tu_status take_all(source *s, tu_error *err)
{
    position_entry entry;
    TU_TRY(group_read_offsets(s, true, err));
    for (const char *at = s->start; position_next(&at, &entry);) {
        partition *p = partition_find(s, entry.topic, entry.partition);
        if (p && p->now.offset < 0)
            p->now = entry.state;
    }
    revoke_all(s);
    rd_kafka_topic_partition_list_t *list = partitions_list(s);
    for (rd_kafka_topic_partition_t *item = list->elems; item < list->elems + list->cnt; item++) {
        partition *p = partition_at(s, item);
        take(p, p->now.offset < 0 ? &p->committed : &p->now);
    }
    tu_status st = resume_place(s, list, err);
    rd_kafka_resp_err_t code =
        st == TU_OK ? rd_kafka_assign(s->client.rk, list) : RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_topic_partition_list_destroy(list);
    return code ? kafka_fail(&s->client, code, "take the partitions", err) : st;
}

tu_status group_join(source *s, tu_error *err)
{
    if (!s->shared)
        return take_all(s, err);
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    for (size_t i = 0; i < s->topic_count; i++)
        if (s->topics[i]->exists)
            rd_kafka_topic_partition_list_add(list, s->topics[i]->name, RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code =
        list->cnt ? rd_kafka_subscribe(s->client.rk, list) : rd_kafka_unsubscribe(s->client.rk);
    rd_kafka_topic_partition_list_destroy(list);
    return code ? kafka_fail(&s->client, code, "join the group", err) : TU_OK;
}

/* Leaves explicitly, so that the other members need not wait for `session_timeout`. */
void group_leave(source *s)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_new(s->client.rk);
    rd_kafka_message_t *unread;
    rd_kafka_error_t *error = rd_kafka_consumer_close_queue(s->client.rk, queue);
    for (int64_t since = tu_clock_ms();
         !error && !rd_kafka_consumer_closed(s->client.rk) && tu_clock_ms() - since < LEAVE_MS;)
        if ((unread = rd_kafka_consume_queue(queue, 20)))
            rd_kafka_message_destroy(unread);
    rd_kafka_error_destroy(error);
    rd_kafka_queue_destroy(queue);
}

void commit_add(rd_kafka_topic_partition_list_t *list, const partition *p, const partition_state *m)
{
    rd_kafka_topic_partition_t *item =
        rd_kafka_topic_partition_list_add(list, p->topic->name, p->id);
    tu_buffer text = {0};
    metadata_print(&text, m);
    item->offset = m->offset;
    item->metadata_size = text.size;
    item->metadata = tu_buffer_take(&text);
}

static rd_kafka_resp_err_t send_commit(source *s, const rd_kafka_topic_partition_list_t *list)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_new(s->client.rk);
    rd_kafka_resp_err_t code = rd_kafka_commit_queue(s->client.rk, list, queue, NULL, NULL);
    rd_kafka_event_t *event = NULL;
    /* The last commit of a run comes after the host has cancelled. */
    for (int64_t since = tu_clock_ms(); !code && !event; event = rd_kafka_queue_poll(queue, 100))
        if (tu_clock_ms() - since >
            (s->host->cancelled(s->host) ? LEAVE_MS : s->config->server.timeout))
            code = RD_KAFKA_RESP_ERR__TIMED_OUT;
    const rd_kafka_topic_partition_list_t *results =
        event ? rd_kafka_event_topic_partition_list(event) : NULL;
    code = event ? rd_kafka_event_error(event) : code;
    for (int i = 0; results && i < results->cnt && !code; i++)
        code = results->elems[i].err;
    rd_kafka_event_destroy(event);
    rd_kafka_queue_destroy(queue);
    return code;
}

tu_status group_commit(source *s, rd_kafka_topic_partition_list_t *list, bool *is_taken,
                       tu_error *err)
{
    rd_kafka_resp_err_t code = list->cnt ? send_commit(s, list) : RD_KAFKA_RESP_ERR_NO_ERROR;
    for (const rd_kafka_topic_partition_t *item = list->elems;
         !code && item < list->elems + list->cnt; item++) {
        partition *p = partition_at(s, item);
        p->committed = metadata_read(item->offset, item->metadata, item->metadata_size);
        p->is_overruled = false;
        if (p->committed.serial > p->saved.serial) {
            p->saved = p->committed;
            p->is_dropped = false;
        }
    }
    if (!code && list->cnt)
        s->host->remember(s->host, HAS_OFFSETS, s->group);
    rd_kafka_topic_partition_list_destroy(list);
    *is_taken = !code;
    if (!code || code == RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS ||
        code == RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION ||
        code == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID || code == RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST)
        return TU_OK;
    return kafka_fail(&s->client, code, "commit offsets", err);
}

/* An offset must never go back, or the rows before a truncation would be delivered again. */
static bool is_newer(const partition_state *m, const partition *p)
{
    const partition_state *committed = &p->committed;
    if (m->serial != committed->serial)
        return m->serial > committed->serial;
    return m->offset > committed->offset ||
           (m->offset == committed->offset && (p->is_overruled || m->waits > committed->waits ||
                                               m->partitions > committed->partitions));
}

static bool covers_all_rows(const source *s, const char *position)
{
    return !s->has_emitted && position_serial(position) >= s->serial_of_rows;
}

void group_note_written(void *handle, const char *position)
{
    source *s = handle;
    s->is_drained = covers_all_rows(s, position);
}

tu_status group_acknowledge(void *handle, const char *position, tu_error *err)
{
    source *s = handle;
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    position_entry entry;
    bool is_taken;
    position = position ? position : "";
    /* With no rows in flight, the offsets that were skipped since can be committed too. */
    s->is_drained = covers_all_rows(s, position);
    position = s->is_drained ? tu_buffer_text(&s->emitted) : s->drains ? "" : position;
    while (position_next(&position, &entry)) {
        const partition *p = partition_find(s, entry.topic, entry.partition);
        if (p && p->owned && p->topic->exists && is_newer(&entry.state, p))
            commit_add(list, p, &entry.state);
    }
    return group_commit(s, list, &is_taken, err);
}
