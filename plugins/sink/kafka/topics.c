/* From targets to topics. */
#include "sink/kafka/sink.h"

#include "common/kafka/registry.h"

#include <ctype.h>
#include <endian.h>
#include <stdlib.h>

enum { LONGEST_TOPIC = 249 };

char *topic_name(const char *prefix, const char *target, const tu_schema *schema)
{
    char *joined = tu_format("%s_%s", schema->space, schema->name);
    bool is_chosen = strcmp(target, schema->name) != 0 && strcmp(target, joined) != 0;
    char *name = is_chosen ? tu_strdup(target)
                           : tu_format("%s.%s%s%s", prefix, schema->space,
                                       *schema->space ? "." : "", schema->name);
    char *out = name;
    /* Java counts a character beyond U+FFFF as two. */
    for (const char *at = name; *at; at++) {
        uint8_t c = (uint8_t)*at;
        if (c >= 0xF0 && at[1] && at[2])
            *out++ = '_', at++;
        if ((c & 0xC0) != 0x80)
            *out++ = (char)(c < 0x80 && (isalnum(c) || strchr(".-", c)) ? c : '_');
    }
    *out = '\0';
    free(joined);
    return name;
}

kafka_topic topic_wanted(const sink_config *c, const char *name)
{
    return (kafka_topic){name, (int)c->partitions, (int)c->replication_factor, c->max_message_size,
                         .config = c->topic_config};
}

static tu_status create(sink *s, topic_writer *o, tu_error *err)
{
    const kafka_topic topic = topic_wanted(s->config, o->topic);
    TU_TRY(kafka_ensure_topic(&s->producer->client, &topic, &o->is_created, err));
    o->handle = rd_kafka_topic_new(s->producer->client.rk, o->topic, NULL);
    return TU_OK;
}

tu_status topic_writer_find(sink *s, const tu_target *target, topic_writer **found, tu_error *err)
{
    producer *p = s->producer;
    char *name = topic_name(p->format.prefix, target->name, target->schema);
    int64_t *index = tu_map_put(&p->by_topic, name, strlen(name));
    if (*index < 0) {
        topic_writer *added = tu_alloc(sizeof *added);
        *added = (topic_writer){tu_strdup(target->name), tu_strdup(name)};
        *index = (int64_t)p->writer_count;
        TU_PUSH(p->writers, p->writer_count, added);
    }
    free(name);
    topic_writer *o = *found = p->writers[*index];
    if (strlen(o->topic) > LONGEST_TOPIC || strcmp(o->target, target->name) != 0) {
        tu_error_fill(err, TU_E_TABLE, "its topic %.300s %s", o->topic,
                      strlen(o->topic) > LONGEST_TOPIC ? "has a name that is too long"
                                                       : "is also another table's topic");
        return tu_error_hint(err, "Set its topic as its \"target\" under \"tables\".");
    }
    return o->handle ? TU_OK : create(s, o, err);
}

static tu_status frame(sink *s, const topic_writer *o, const char *part, const json_t *schema,
                       tu_buffer *start, tu_error *err)
{
    char *subject = tu_format("%s-%s", o->topic, part), *text = schema_print_avro(schema);
    uint32_t id = 0;
    tu_status st = registry_add(&s->producer->client, subject, text, &id, err);
    tu_buffer_add_char(start, 0);
    tu_buffer_add(start, &(uint32_t){htobe32(id)}, sizeof id);
    free(subject);
    free(text);
    return st;
}

void topic_writer_forget_schema(topic_writer *o)
{
    codec_close(&o->codec);
    tu_schema_unref(o->schema);
    o->schema = NULL;
    o->is_key_checked = false;
}

tu_status topic_writer_open(sink *s, const tu_target *target, topic_writer **found, tu_error *err)
{
    TU_TRY(topic_writer_find(s, target, found, err));
    topic_writer *o = *found;
    codec *c = &o->codec;
    if (o->schema == target->stored)
        return TU_OK;
    topic_writer_forget_schema(o);
    o->schema = tu_schema_ref(target->stored);
    tu_schema *described = topic_writer_describe(s, o, target->stored);
    char *database = s->host->source_database(s->host);
    table_location where = {s->host->source_dialect, database, described};
    tu_status st = codec_open(c, &s->producer->format, &where, o->topic, err);
    tu_schema_unref(described);
    free(database);
    if (st == TU_OK && c->format->avro && c->key_schema)
        st = frame(s, o, "key", c->key_schema, &c->key_start, err);
    if (st == TU_OK && c->format->avro)
        st = frame(s, o, "value", c->value_schema, &c->value_start, err);
    if (st != TU_OK)
        topic_writer_forget_schema(o);
    return st;
}

void topic_writers_close(producer *p)
{
    for (size_t i = 0; i < p->writer_count; i++) {
        topic_writer *o = p->writers[i];
        if (o->handle)
            rd_kafka_topic_destroy(o->handle);
        topic_writer_forget_schema(o);
        free(o->target);
        free(o->topic);
        free(o);
    }
    free(p->writers);
    tu_map_free(&p->by_topic);
    p->writers = NULL;
    p->writer_count = 0;
}
