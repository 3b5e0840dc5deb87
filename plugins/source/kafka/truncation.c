/* A truncate event is written to every partition. Each partition waits at it; when all do, the
 * owner of partition 0 has the target emptied, and then all continue above that fencing version. */
#include "source/kafka/source.h"

#include "common/kafka/debezium.h"

#include <stdlib.h>

enum { WARN_MS = 60000 };

void partition_pause(source *s, const partition *p, bool pauses)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, p->topic->name, p->id);
    (pauses ? rd_kafka_pause_partitions : rd_kafka_resume_partitions)(s->client.rk, list);
    rd_kafka_topic_partition_list_destroy(list);
}

tu_status truncation_on_event(source *s, partition *p, const rd_kafka_message_t *m, tu_error *err)
{
    rd_kafka_headers_t *headers;
    const void *text;
    size_t size, count = 1;
    int64_t id = m->offset + 1;
    if (!rd_kafka_message_headers(m, &headers) &&
        !rd_kafka_header_get_last(headers, TRUNCATE_HEADER, &text, &size) && text) {
        char *end;
        id = strtoll(text, &end, 10);
        count = strtoull(end, NULL, 10);
    }
    if (count != p->topic->count || id <= 0 || (s->config->table && s->topic_count > 1)) {
        tu_error_fill(
            err, TU_E_TABLE,
            "it is a truncate event, which cannot be ordered against the rows of other %s",
            count != p->topic->count ? "partitions" : "topics");
        return tu_error_hint(err, "To skip it and keep the rows, set `truncates: skip`.");
    }
    if (s->shared && !p->now.has_base) {
        tu_batch *empty = tu_batch_new(p->topic->rows.table);
        tu_status st = stream_choose_base(s, p, empty, err);
        tu_batch_free(empty);
        TU_TRY(st);
    }
    p->now.waits = id;
    p->warn_at = tu_clock_ms() + WARN_MS;
    partition_pause(s, p, true);
    return TU_OK;
}

static void resume_partition(source *s, partition *p)
{
    p->now.offset++;
    p->now.waits = 0;
    partition_pause(s, p, false);
}

static void pass(source *s, partition *p, uint64_t floor)
{
    p->now.passed = p->now.waits;
    p->now.floor = floor;
    p->now.key_form = 0;
    p->now.serial++;
    resume_partition(s, p);
    if (s->shared)
        rebase(&p->now, floor);
}

static tu_status truncate_table(source *s, partition *first, tu_error *err)
{
    const topic *t = first->topic;
    uint64_t floor = 0;
    for (size_t i = 0; s->shared && i < t->count; i++)
        floor = TU_MAX(floor, version_at(&t->partitions[i]->committed));
    TU_TRY(stream_emit(s, err));
    s->emitter->change(s->emitter,
                       &(tu_change){sizeof(tu_change), TU_CHANGE_TRUNCATE, t->rows.table->qualified,
                                    .after = t->rows.table, .floor = floor});
    s->has_emitted = true;
    pass(s, first, floor);
    return stream_emit(s, err);
}

static tu_status advance_topic(source *s, partition *p, tu_error *err)
{
    truncation_step step = truncation_next(p, s->shared);
    if (step.kind == TRUNCATION_APPLY)
        return truncate_table(s, p, err);
    if (step.kind == TRUNCATION_PASS) {
        pass(s, p, step.floor);
    } else if (step.kind == TRUNCATION_SKIP) {
        resume_partition(s, p);
    } else if (step.other && tu_clock_ms() > p->warn_at) {
        p->warn_at = tu_clock_ms() + WARN_MS;
        tu_log(s->host, TU_LOG_WARNING,
               "topic %s: partition %d waits at a truncate event for partition %d. If that "
               "partition no longer has the event, `truncates: skip` skips it",
               p->topic->name, p->id, step.other->id);
    }
    return TU_OK;
}

tu_status truncations_advance(source *s, tu_error *err)
{
    for (size_t i = 0; i < s->topic_count; i++)
        for (size_t j = 0; j < s->topics[i]->count; j++)
            if (s->topics[i]->partitions[j]->owned && s->topics[i]->partitions[j]->now.waits)
                TU_TRY(advance_topic(s, s->topics[i]->partitions[j], err));
    return TU_OK;
}

bool truncations_wait(const source *s)
{
    for (size_t i = 0; i < s->topic_count; i++)
        for (size_t j = 0; j < s->topics[i]->count; j++)
            if (s->topics[i]->partitions[j]->owned && s->topics[i]->partitions[j]->now.waits)
                return true;
    return false;
}
