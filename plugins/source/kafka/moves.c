/* A key's partition follows from its bytes and the number of partitions. When either changes, the
 * key moves to a partition whose messages are not ordered against those left in its old one. */
#include "source/kafka/source.h"

#include "common/kafka/debezium.h"

#include <inttypes.h>

static tu_status on_moved_keys(source *s, partition *p, tu_error *err)
{
    tu_error_prefix(err, "the changes of a key in topic %s may be out of order", p->topic->name);
    if (!s->config->takes_moved_keys)
        return tu_error_hint(err,
                             "Set `on_moved_keys: go_on`. Unless all of the topic had been read "
                             "by then, have its producer send the table again.");
    tu_log(s->host, TU_LOG_WARNING, "%s", err->message);
    /* Its versions continue above all that the sink has by then. */
    p->now.has_base = p->now.waits != 0;
    s->drains = true;
    return TU_OK;
}

tu_status moves_check_count(source *s, partition *p, tu_error *err)
{
    int count = (int)p->topic->count;
    if (!p->owned || !p->now.partitions || p->now.partitions >= count)
        return TU_OK;
    tu_error_fill(err, TU_E_FAILED, "it has %d partitions, and had %d", count, p->now.partitions);
    TU_TRY(on_moved_keys(s, p, err));
    p->now.partitions = count;
    return TU_OK;
}

/* A schema that a header names is no part of the key's bytes, whatever those begin with. */
static uint32_t form_of(const rd_kafka_message_t *m)
{
    return key_form(m->key, has_header(m, KEY_SCHEMA_HEADER) ? 0 : m->key_len);
}

/* Of this partition, or else of another since the same truncation; 0 if none has had a key. */
static uint32_t known_form(const partition *p)
{
    for (size_t i = 0; i < p->topic->count && !p->now.key_form; i++) {
        const partition *other = p->topic->partitions[i];
        const partition_state *m = other->owned ? &other->now : &other->committed;
        if (m->key_form && m->passed == p->now.passed)
            return m->key_form;
    }
    return p->now.key_form;
}

tu_status moves_check_key(source *s, partition *p, const rd_kafka_message_t *m, tu_error *err)
{
    uint32_t known = m->key_len ? known_form(p) : 0;
    if (!known || known == form_of(m))
        return TU_OK;
    tu_error_fill(err, TU_E_FAILED,
                  "keys have a different schema from partition %d, offset %" PRId64 " on", p->id,
                  m->offset);
    TU_TRY(on_moved_keys(s, p, err));
    p->now.key_form = form_of(m);
    return TU_OK;
}

void moves_note(const source *s, partition *p, const rd_kafka_message_t *m)
{
    if (!p->now.partitions)
        p->now.partitions = (int)p->topic->count;
    if (!p->now.key_form && !s->config->decoding.key && p->topic->count > 1)
        p->now.key_form = form_of(m);
}
