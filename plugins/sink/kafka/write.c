/* From rows to Debezium's events. */
#include "sink/kafka/sink.h"

#include "common/kafka/debezium.h"

enum { SPLIT_EVERY = 64 /* rows */ };

typedef struct writing {
    sink *sink;
    topic_writer *writer;
    const tu_batch *batch;
    message message;
    int64_t now;
} writing;

/* Sets the headers that list the values which a new row lacks. */
static tu_status set_unavailable_headers(writing *w, size_t row, tu_error *err)
{
    sink *s = w->sink;
    tu_buffer *names = &s->unavailable;
    bool completes = w->message.target->completes;
    names->size = 0;
    w->message.is_superseded = false;
    for (size_t i = 0; row != NO_ROW && i < w->batch->schema->column_count; i++) {
        if (!tu_vector_is_absent(w->batch->vectors[i], row))
            continue;
        const field *f = &w->writer->codec.fields[i];
        w->message.is_superseded = completes;
        if (field_has_placeholder(f))
            continue;
        if (!completes) {
            tu_error_fill(err, TU_E_TABLE,
                          "the source's log omits an unchanged value of \"%s\", whose type has no "
                          "placeholder",
                          f->column->name);
            return tu_error_hint(err, "Set `unchanged_values: read`.");
        }
        tu_buffer_add_char(names, names->size ? ',' : '[');
        tu_buffer_add_json(names, f->column->name, strlen(f->column->name));
    }
    if (names->size)
        tu_buffer_add_char(names, ']');
    return TU_OK;
}

static tu_status send_event(writing *w, char op, size_t before, size_t after, tu_error *err)
{
    sink *s = w->sink;
    codec *c = &w->writer->codec;
    size_t row = after == NO_ROW ? before : after;
    const event e = {op, &w->batch->origins[row], w->now};
    TU_TRY(set_unavailable_headers(w, after, err));
    if (c->key_schema)
        TU_TRY(codec_key(c, &s->key, w->batch, row, false, err));
    if (c->key_schema && !w->writer->is_key_checked)
        TU_TRY(topic_writer_check_key(s, w->writer, err));
    if (op != 'd' || !c->format->unwrap || c->format->rewrite_deletes) {
        TU_TRY(codec_value(c, &s->value, &e, w->batch, before, after, err));
        if (s->key.size + s->value.size > (size_t)s->config->max_message_size) {
            tu_error_fill(err, TU_E_TABLE,
                          "a message of %zu bytes is larger than \"max_message_size\"",
                          s->key.size + s->value.size);
            return tu_error_hint(
                err, "Raise \"max_message_size\", and the max.message.bytes of the topic %s.",
                w->writer->topic);
        }
        w->message.value = &s->value;
        TU_TRY(producer_send(s, &w->message, err));
    }
    w->message.value = NULL;
    return op == 'd' && s->config->tombstones ? producer_send(s, &w->message, err) : TU_OK;
}

static tu_status keeps_key(writing *w, size_t row, bool *keeps, tu_error *err)
{
    sink *s = w->sink;
    *keeps = true;
    if (!w->writer->codec.key_schema)
        return TU_OK;
    TU_TRY(codec_key(&w->writer->codec, &s->key, w->batch, row - 1, true, err));
    TU_TRY(codec_key(&w->writer->codec, &s->other_key, w->batch, row, true, err));
    *keeps = s->key.size == s->other_key.size &&
             memcmp(s->key.data, s->other_key.data, s->key.size) == 0;
    return TU_OK;
}

/* A new key is a delete and an insert, each with the other's key in a header. */
static tu_status send_update(writing *w, size_t row, tu_error *err)
{
    bool keeps;
    if (!row || w->batch->ops[row - 1] != TU_OP_BEFORE)
        return send_event(w, 'u', NO_ROW, row, err);
    TU_TRY(keeps_key(w, row, &keeps, err));
    if (keeps)
        return send_event(w, 'u', row - 1, row, err);
    w->message.header = NEW_KEY_HEADER;
    TU_TRY(send_event(w, 'd', row - 1, NO_ROW, err));
    TU_TRY(codec_key(&w->writer->codec, &w->sink->other_key, w->batch, row - 1, true, err));
    w->message.header = OLD_KEY_HEADER;
    TU_TRY(send_event(w, 'c', NO_ROW, row, err));
    w->message.header = NULL;
    return TU_OK;
}

static tu_status send_rows(sink *s, const tu_target *target, const tu_batch *batch, tu_error *err)
{
    writing w = {s, NULL, batch, .now = tu_wall_micros()};
    if (s->producer->is_discarded)
        return TU_OK;
    TU_TRY(chunk_admit(s, target, batch, err));
    TU_TRY(topic_writer_open(s, target, &w.writer, err));
    bool has_key = w.writer->codec.key_schema;
    /* Without a key, only one partition keeps a row's changes in order. */
    bool spreads = has_key || (target->stored->flags & TU_SCHEMA_INSERTS_ONLY);
    w.message = (message){w.writer->handle,         spreads ? RD_KAFKA_PARTITION_UA : 0,
                          has_key ? &s->key : NULL, .header_value = &s->other_key,
                          .target = target,         .unavailable = &s->unavailable};
    s->key.size = 0;
    for (size_t row = 0; row < batch->rows && !s->producer->is_discarded; row++) {
        tu_op op = batch->ops[row];
        if (op == TU_OP_UPDATE)
            TU_TRY(send_update(&w, row, err));
        else if (op == TU_OP_DELETE)
            TU_TRY(send_event(&w, 'd', row, NO_ROW, err));
        else if (op != TU_OP_BEFORE)
            TU_TRY(send_event(&w, op == TU_OP_COPY ? 'r' : 'c', NO_ROW, row, err));
        if ((row + 1) % SPLIT_EVERY == 0)
            TU_TRY(chunk_split(s, err));
    }
    return chunk_split(s, err);
}

static bool is_below_2_63(const tu_column *column, const tu_vector *values, size_t row)
{
    (void)column;
    return tu_vector_get_int(values, row) >= 0;
}

/* `min` has the column's form, and `context` the format. */
static bool can_be_written(const tu_column *column, const tu_vector *values, size_t row)
{
    tu_buffer out = {0};
    scratch s = {0};
    const field f = {column->context, column, (form)column->min};
    bool can = value_put((pen){&out, true}, &f, values, row, &s);
    tu_buffer_free(&out);
    tu_buffer_free(&s.text);
    tu_buffer_free(&s.bytes);
    return can;
}

static void bound(tu_column *column, int64_t min, int64_t max)
{
    column->flags |= TU_COLUMN_BOUNDED;
    column->min = min;
    column->max = max;
}

/* Some of Debezium's forms hold less than their column. */
static void restrict_column(const field *f, tu_column *column)
{
    const int64_t day = INT64_C(86400000000);
    tu_type type = column->type;
    if (f->form == FORM_INT && type.id == TU_UINT64) {
        column->accepts = is_below_2_63;
    } else if (type.id == TU_TIME && (f->form == FORM_ISO || f->form == FORM_ZONED)) {
        bound(column, 0, day);
    } else if (type.id == TU_TIME && f->form == FORM_TICKS && f->unit == UNIT_MILLIS) {
        bound(column, INT32_MAX * INT64_C(-1000), INT32_MAX * INT64_C(1000));
    } else if (type.id >= TU_TIME && f->form == FORM_TICKS && f->unit == UNIT_NANOS) {
        bound(column, INT64_MIN / 1000, INT64_MAX / 1000);
    } else if (f->form == FORM_INTERVAL ||
               (type.id == TU_TEXT && (f->form == FORM_DECIMAL || f->form == FORM_FREE_DECIMAL))) {
        column->accepts = can_be_written;
        column->context = f->format;
        column->min = f->form;
    }
}

tu_status sink_bind(void *handle, const tu_target *target, tu_schema **stored, tu_error *err)
{
    const sink *s = handle;
    (void)err;
    *stored = tu_schema_copy(target->schema, NULL);
    for (size_t i = 0; i < (*stored)->column_count; i++) {
        tu_column *column = (*stored)->columns[i];
        field f;
        field_open(&f, &s->config->format, s->host->source_dialect, column, column->name);
        restrict_column(&f, column);
        field_close(&f);
    }
    return TU_OK;
}

tu_status sink_write(void *handle, const tu_target *target, const tu_batch *batch, tu_error *err)
{
    sink *s = handle;
    err->subject = NULL;
    tu_status st = send_rows(s, target, batch, err);
    if (st != TU_OK && !err->subject)
        err->subject = target;
    /* Release the buffer, so that one huge value does not keep its memory forever. */
    if (s->value.capacity > s->host->memory_budget)
        tu_buffer_free(&s->value);
    return st;
}
