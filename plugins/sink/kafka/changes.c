/* Applies a schema change or a TRUNCATE to a table's topic. */
#include "sink/kafka/sink.h"

#include "common/kafka/debezium.h"

#include <inttypes.h>
#include <stdlib.h>

/* The plugin's state records. KEY_FORM, by topic, is the schema of its keys. LATE_COLUMNS, by
 * topic, lists the ids of the columns that its earlier messages lack. TOPIC, by target, is the
 * target's topic, which is needed after a rename. */
#define KEY_FORM "key"
#define LATE_COLUMNS "late"
#define TOPIC "topic"

static char *recall(const sink *s, const char *kind, const char *name)
{
    char *key = tu_format("%s/%s", kind, name), *value = s->host->recall(s->host, key);
    free(key);
    return value;
}

static void remember(const sink *s, const char *kind, const char *name, const char *value)
{
    char *key = tu_format("%s/%s", kind, name);
    s->host->remember(s->host, key, value);
    free(key);
}

bool can_empty(const sink *s, const tu_schema *schema)
{
    const sink_config *c = s->config;
    return !c->skips_truncates && (!c->format.unwrap || (c->tombstones && schema->key_count));
}

/* A re-snapshot would duplicate rows without a key, unless the earlier ones can be removed. */
static bool resnapshots(const sink *s, const tu_schema *schema)
{
    return s->config->recopies && !(s->host->flags & TU_HOST_NO_SNAPSHOTS) &&
           (schema->key_count || can_empty(s, schema));
}

/* A key's schema is part of the bytes that choose its partition. */
tu_status topic_writer_check_key(sink *s, topic_writer *o, tu_error *err)
{
    static const char news[] =
        "its keys have a different schema, so they go to different partitions";
    char *was = recall(s, KEY_FORM, o->topic),
         *now = tu_format("%" PRIu32, key_form(s->key.data, s->key.size));
    bool differs = was && strcmp(was, now) != 0;
    bool recopies = differs && resnapshots(s, o->schema) && can_empty(s, o->schema);
    if (!recopies)
        remember(s, KEY_FORM, o->topic, now);
    if (differs && !recopies)
        tu_log(s->host, TU_LOG_WARNING, "%s: %s", o->topic, news);
    o->is_key_checked = !recopies;
    free(was);
    free(now);
    return recopies ? tu_error_set(err, TU_E_RECOPY, "%s", news) : TU_OK;
}

static bool lists(const char *ids, const tu_column *column)
{
    char *word = tu_format(" %" PRIu32 " ", column->id);
    bool is_listed = ids && strstr(ids, word);
    free(word);
    return is_listed;
}

static void note_late_columns(const sink *s, const tu_target *target, const tu_change *change)
{
    char *topic = topic_name(s->producer->format.prefix, target->name, target->schema);
    char *known = recall(s, LATE_COLUMNS, topic);
    tu_buffer ids = {0};
    for (size_t i = 0; i < change->after->column_count; i++) {
        const tu_column *column = change->after->columns[i];
        if (lists(known, column) ||
            (!column->fill && tu_schema_find_id(change->before, column->id) < 0))
            tu_buffer_printf(&ids, " %" PRIu32 " ", column->id);
    }
    remember(s, LATE_COLUMNS, topic, ids.size ? tu_buffer_text(&ids) : NULL);
    tu_buffer_free(&ids);
    free(known);
    free(topic);
}

tu_schema *topic_writer_describe(const sink *s, const topic_writer *o, const tu_schema *stored)
{
    char *late = recall(s, LATE_COLUMNS, o->topic);
    tu_schema *schema = tu_schema_copy(stored, NULL);
    for (size_t i = 0; i < schema->column_count; i++) {
        tu_column *column = schema->columns[i];
        if ((column->flags & TU_COLUMN_NULLABLE) && lists(late, column)) {
            column->default_text = NULL;
            column->flags &= ~(uint32_t)TU_COLUMN_DEFAULT_EXPRESSION;
        }
    }
    free(late);
    return schema;
}

/* A truncate event is ordered against every key only if each partition gets one. */
static tu_status send_to_each_partition(sink *s, topic_writer *o, const tu_target *target,
                                        tu_error *err)
{
    const event e = {'t', &(tu_origin){0}, tu_wall_micros()};
    int partitions;
    TU_TRY(kafka_count_partitions(&s->producer->client, o->topic, &partitions, err));
    TU_TRY(codec_value(&o->codec, &s->value, &e, NULL, NO_ROW, NO_ROW, err));
    s->other_key.size = 0;
    tu_buffer_printf(&s->other_key, "%" PRId64 " %d", e.now, partitions);
    for (int i = 0; i < partitions; i++)
        TU_TRY(producer_send(
            s, &(message){o->handle, i, NULL, &s->value, TRUNCATE_HEADER, &s->other_key, target},
            err));
    return TU_OK;
}

/* The flattened form has no truncate event, and a compacted topic refuses it, as it has no key. */
static tu_status send_removal(sink *s, const tu_target *target, tu_error *err)
{
    topic_writer *o;
    char *policy = NULL;
    TU_TRY(topic_writer_open(s, target, &o, err));
    if (!s->config->format.unwrap)
        TU_TRY(kafka_cleanup_policy(&s->producer->client, o->topic, &policy, err));
    bool by_key = s->config->format.unwrap || (policy && strstr(policy, "compact"));
    free(policy);
    TU_TRY(by_key ? erase_keys(s, o, target, err) : send_to_each_partition(s, o, target, err));
    TU_TRY(producer_commit(s, err));
    chunk_forget(s->producer, target->name);
    remember(s, KEY_FORM, o->topic, NULL);
    remember(s, LATE_COLUMNS, o->topic, NULL);
    topic_writer_forget_schema(o);
    return TU_OK;
}

/* The engine treats the truncation as done when this returns, so it gets its own transaction, even
 * in the middle of an epoch. */
static tu_status truncate_topic(sink *s, const tu_target *target, tu_error *err)
{
    if (!can_empty(s, target->schema)) {
        tu_log(s->host, TU_LOG_WARNING,
               "the consumers of \"%s\" are not told that its earlier rows are gone", target->name);
        return TU_OK;
    }
    bool resumes = s->in_transaction;
    tu_target bound = *target;
    bound.stored = target->schema;
    if (resumes)
        TU_TRY(chunk_interrupt(s, err));
    TU_TRY(producer_begin(s, err));
    tu_status st = send_removal(s, &bound, err);
    if (st != TU_OK) {
        producer_abort(s);
        err->subject = target;
    }
    return st == TU_OK && resumes && !s->producer->is_discarded ? producer_begin(s, err) : st;
}

/* Why a column's values in earlier messages would be read wrongly, or NULL. */
static const char *find_stale_column(const format *fm, const tu_column *was, const tu_column *now)
{
    if (!was)
        return now->fill ? "its rows have a new column's default" : NULL;
    if (strcmp(was->name, now->name) != 0)
        return "a column was renamed";
    /* A field's type follows its values, so a new type does not change the values. */
    if (now->flags & TU_COLUMN_FIELD)
        return NULL;
    /* The real 1.1 is the double 1.100000023841858. */
    if (was->type.id == TU_FLOAT32 && now->type.id != TU_FLOAT32)
        return "a column's values have more digits";
    bool has_other_unit = was->type.scale != now->type.scale ||
                          (was->type.id == TU_DECIMAL) != (now->type.id == TU_DECIMAL);
    return has_other_unit && !fm->avro && !fm->value_schemas
               ? "a column's values have a different encoding"
               : NULL;
}

/* Why the messages so far do not describe the rows as they are after the change, or NULL. */
static const char *find_stale_reason(const format *fm, const tu_change *change)
{
    if (change->kind == TU_CHANGE_RENAME)
        return "it was renamed";
    for (size_t i = 0; i < change->after->column_count; i++) {
        const tu_column *now = change->after->columns[i];
        int old = tu_schema_find_id(change->before, now->id);
        const char *why = find_stale_column(fm, old < 0 ? NULL : change->before->columns[old], now);
        if (why)
            return why;
    }
    return change->after->column_count < change->before->column_count ? "a column was dropped"
                                                                      : NULL;
}

/* To the engine the new name is a new target, which needs no emptying, and the old one is gone. So
 * the sink truncates both topics itself. */
static tu_status truncate_both(sink *s, const tu_target *target, const char *from, tu_error *err)
{
    char *topic = recall(s, TOPIC, from);
    tu_target former = *target;
    former.name = topic;
    topic_writers_close(s->producer);
    tu_status st = topic ? truncate_topic(s, &former, err) : TU_OK;
    topic_writers_close(s->producer);
    if (st == TU_OK)
        remember(s, TOPIC, from, NULL);
    free(topic);
    return st == TU_OK ? truncate_topic(s, target, err) : st;
}

/* A topic that has messages of an earlier pipeline may hold rows that the table has since lost. One
 * that the user has named may have other writers, so it is left alone. */
static tu_status begin_topic(sink *s, const tu_target *target, bool snapshots, tu_error *err)
{
    topic_writer *o;
    kafka_extent *extents;
    int count;
    bool has_messages = false;
    TU_TRY(topic_writer_find(s, target, &o, err));
    remember(s, TOPIC, target->name, o->topic);
    if (!snapshots || o->is_created || strcmp(o->topic, target->name) == 0)
        return TU_OK;
    TU_TRY(kafka_extents(&s->producer->client, o->topic, &extents, &count, err));
    for (int i = 0; i < count; i++)
        has_messages |= extents[i].end > 0;
    free(extents);
    return has_messages ? truncate_topic(s, target, err) : TU_OK;
}

static tu_status apply_change(sink *s, const tu_target *target, const tu_change *change,
                              tu_error *err)
{
    TU_TRY(producer_enter(s, err));
    if (change->kind == TU_CHANGE_TRUNCATE || change->kind == TU_CHANGE_DROP)
        return truncate_topic(s, target, err);
    if (change->kind == TU_CHANGE_CREATE)
        return begin_topic(s, target, change->precedes_snapshot, err);
    if (change->kind == TU_CHANGE_ALTER)
        note_late_columns(s, target, change);
    const char *untold = find_stale_reason(&s->config->format, change);
    if (!untold)
        return TU_OK;
    if (!resnapshots(s, target->schema)) {
        tu_log(s->host, TU_LOG_WARNING, "%s: %s, which its earlier messages do not show",
               change->table, untold);
        return TU_OK;
    }
    if (change->kind == TU_CHANGE_RENAME)
        TU_TRY(truncate_both(s, target, change->from, err));
    return tu_error_set(err, TU_E_RECOPY, "%s", untold);
}

tu_status sink_apply(void *handle, const tu_target *target, const tu_change *change, tu_error *err)
{
    /* In the middle of a chunk the engine calls through a second handle, which would wait for the
     * first one's turn for ever. */
    sink *s = producer_holder(handle);
    bool in_epoch = s->in_epoch;
    tu_status st = apply_change(s, target, change, err);
    if (!in_epoch)
        producer_leave(s);
    else if (change->kind == TU_CHANGE_CREATE && change->precedes_snapshot)
        s->producer->has_unsaved_target = true;
    return st;
}
