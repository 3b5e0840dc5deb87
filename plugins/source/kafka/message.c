/* Classifies a message: its serialization, its kind, its key and its operation. */
#include "source/kafka/message.h"

#include "common/kafka/debezium.h"

#include <endian.h>
#include <stdlib.h>

enum { GUID_FRAME_BYTES = 17 };

/* A message's key or its value. */
typedef struct part {
    const char *topic, *name;
    tu_span bytes, header;
} part;

static bool is_framed(tu_span bytes)
{
    return bytes.data && bytes.size >= AVRO_FRAME_BYTES && !*bytes.data;
}

/* The bytes that name its schema: a zero and an id, or in a header also a one and a GUID. `data` is
 * NULL if it names none. */
static tu_span frame_of(const part *p)
{
    if (p->header.data && p->header.size >= GUID_FRAME_BYTES && *p->header.data == 1)
        return (tu_span){p->header.data, GUID_FRAME_BYTES};
    const char *start = is_framed(p->header)  ? p->header.data
                        : is_framed(p->bytes) ? p->bytes.data
                                              : NULL;
    return (tu_span){start, start ? AVRO_FRAME_BYTES : 0};
}

static void print_id(tu_buffer *out, tu_span frame)
{
    uint32_t id;
    memcpy(&id, frame.data + 1, sizeof id);
    if (frame.size == AVRO_FRAME_BYTES)
        tu_buffer_printf(out, "%u", be32toh(id));
    for (size_t i = 1; frame.size == GUID_FRAME_BYTES && i < frame.size; i++)
        tu_buffer_printf(out, "%s%02x", i >= 5 && i <= 11 && i % 2 ? "-" : "",
                         (uint8_t)frame.data[i]);
}

/* An id is unique only in the registry's context of its subject. */
static tu_status find_avro(decoder *d, const part *p, const avro_schema **found, tu_error *err)
{
    tu_buffer name = {0};
    char *text = NULL;
    print_id(&name, frame_of(p));
    tu_buffer_add_char(&name, 0);
    size_t subject = name.size;
    tu_buffer_printf(&name, "%s-%s", p->topic, p->name);
    const int64_t *known = tu_map_find(&d->schema_index, name.data, name.size);
    tu_status st =
        known ? TU_OK : d->fetch_schema(d, name.data, tu_buffer_text(&name) + subject, &text, err);
    avro_schema *schema = known ? d->schemas[*known] : text ? avro_parse(text) : NULL;
    if (text && !schema)
        st =
            tu_error_set(err, TU_E_TABLE,
                         "schema %s is not an Avro schema, or refers to another schema", name.data);
    if (st == TU_OK && !known) {
        *tu_map_put(&d->schema_index, name.data, name.size) = (int64_t)d->schema_count;
        TU_PUSH(d->schemas, d->schema_count, schema);
    }
    *found = schema;
    d->lacks_schema = st == TU_E_TABLE;
    tu_buffer_free(&name);
    free(text);
    return st;
}

static part value_of(const raw_message *l)
{
    return (part){l->topic, "value", l->value, l->value_schema_id};
}

tu_status decoder_find_schema(decoder *d, const raw_message *l, bool *names_schema, tu_error *err)
{
    const part value = value_of(l);
    const avro_schema *unused;
    *names_schema = frame_of(&value).data;
    return *names_schema ? find_avro(d, &value, &unused, err) : TU_OK;
}

/* Takes ownership of `schema`. */
static void set_wrapping(wrapping *s, tu_span start, json_t *schema, const avro_schema *avro)
{
    json_decref(s->schema);
    s->schema = schema;
    s->avro = avro;
    s->start.size = 0;
    if (start.size)
        tu_buffer_add(&s->start, start.data, start.size);
}

/* {"schema": …, "payload": …}, or else the JSON is the payload. */
static tu_status unwrap_json(decoder *d, wrapping *s, tu_span bytes, tu_span *payload,
                             tu_error *err)
{
    tu_json json = tu_json_over(bytes);
    tu_span schema = {0}, inner = {0};
    for (tu_span value; json.members < 3 && tu_json_member(&json, &d->name, &value);) {
        if (span_is(span_of(&d->name), "schema"))
            schema = value;
        else if (span_is(span_of(&d->name), "payload"))
            inner = value;
        else
            break;
    }
    bool has_both = !json.fault && json.members == 2 && schema.data && inner.data;
    json_t *parsed = has_both ? json_loadb(schema.data, schema.size, JSON_ALLOW_NUL, NULL) : NULL;
    if (has_both && (*schema.data == 'n' || *text_in(parsed, "type"))) {
        *payload = inner;
        set_wrapping(
            s,
            (tu_span){bytes.data, schema.data < inner.data ? (size_t)(inner.data - bytes.data) : 0},
            parsed, NULL);
        return TU_OK;
    }
    json_decref(parsed);
    set_wrapping(s, (tu_span){0}, NULL, NULL);
    json = tu_json_over(bytes);
    if (tu_json_value(&json, payload))
        return TU_OK;
    return tu_error_set(err, TU_E_TABLE, "it is not JSON: %s, at byte %td", json.fault,
                        json.at - bytes.data + 1);
}

/* Gives JSON that has been checked. Most messages start as the last did, so their schemas are not
 * read again. */
static tu_status unwrap(decoder *d, wrapping *s, const part *p, tu_buffer *out, tu_span *payload,
                        tu_error *err)
{
    tu_span bytes = p->bytes, frame = frame_of(p), start = frame.data ? frame : bytes;
    const avro_schema *avro = s->avro;
    bool is_known = s->start.size && start.size >= s->start.size && !avro == !frame.data &&
                    memcmp(start.data, s->start.data, s->start.size) == 0;
    if (!frame.data) {
        if (!is_known || bytes.size == s->start.size || bytes.data[bytes.size - 1] != '}')
            return unwrap_json(d, s, bytes, payload, err);
        tu_json json =
            tu_json_over((tu_span){bytes.data + s->start.size, bytes.size - s->start.size - 1});
        return tu_json_value(&json, payload) ? TU_OK : unwrap_json(d, s, bytes, payload, err);
    }
    if (!is_known) {
        tu_status st = find_avro(d, p, &avro, err);
        /* JSON with the id of its JSON Schema in a header can do without a registry. */
        if (st == TU_E_TABLE && !d->has_registry && frame.data != bytes.data &&
            unwrap_json(d, s, bytes, payload, &(tu_error){0}) == TU_OK && *payload->data == '{') {
            d->lacks_schema = false;
            return TU_OK;
        }
        TU_TRY(st);
        if (!avro)
            return unwrap_json(d, s, bytes, payload, err);
        set_wrapping(s, frame, avro_describe(avro), avro);
    }
    size_t skipped = frame.data == bytes.data ? frame.size : 0;
    out->size = 0;
    if (!avro_read(avro, (tu_span){bytes.data + skipped, bytes.size - skipped}, out))
        return tu_error_set(err, TU_E_TABLE, "it does not match its Avro schema");
    tu_buffer_text(out);
    *payload = span_of(out);
    return TU_OK;
}

/* The members of a value that say what it is. */
typedef struct outline {
    tu_span before, after, source, op, deleted, added_op;
} outline;

static tu_status read_outline(decoder *d, tu_span payload, outline *o, tu_error *err)
{
    static const char *const names[] = {"before", "after", "source", "op", "__deleted", "__op"};
    tu_span *const places[] = {&o->before, &o->after,   &o->source,
                               &o->op,     &o->deleted, &o->added_op};
    tu_json json = tu_json_over(payload);
    for (tu_span value; tu_json_member(&json, &d->name, &value);)
        for (size_t i = 0; i < TU_COUNT(names); i++)
            if (span_is(span_of(&d->name), names[i]))
                *places[i] = value;
    return json.fault
               ? tu_error_set(err, TU_E_TABLE, "its value is not a JSON object: %s", json.fault)
               : TU_OK;
}

static bool is_named(const wrapping *s, const char *ending)
{
    const char *dot = strrchr(text_in(s->schema, "name"), '.');
    return dot && strcmp(dot + 1, ending) == 0;
}

static bool is_object(tu_span value)
{
    return value.data && *value.data == '{';
}

/* A key may serve only to choose a partition, so it is the row's key only if Debezium wrote it. */
static tu_status choose_kind(const decoder *d, const rows *r, const outline *o, payload_kind *g,
                             tu_error *err)
{
    int format = d->config->format;
    bool is_envelope = o->op.size == 3 && *o->op.data == '"' && is_object(o->source) &&
                       (o->before.data || o->after.data || strchr("tm", o->op.data[1]));
    if (format == FORMAT_DEBEZIUM && !is_envelope)
        return tu_error_set(err, TU_E_TABLE, "it has no Debezium envelope");
    *g = format <= FORMAT_DEBEZIUM && is_envelope ? PAYLOAD_ENVELOPE
         : format == FORMAT_FLATTENED ||
                 (format == FORMAT_AUTO && (o->deleted.data || is_named(&r->value, "Value")))
             ? PAYLOAD_FLATTENED
             : PAYLOAD_RECORD;
    return TU_OK;
}

static const json_t *fields_of_row(const wrapping *value, payload_kind g)
{
    const json_t *list = json_object_get(value->schema, "fields"), *node;
    size_t i;
    json_array_foreach (g == PAYLOAD_ENVELOPE ? list : NULL, i, node)
        if (strcmp(text_in(node, "field"), "after") == 0 ||
            strcmp(text_in(node, "field"), "before") == 0)
            return json_object_get(node, "fields");
    return g == PAYLOAD_ENVELOPE ? NULL : list;
}

static tu_status list_key(decoder *d, payload_kind g, const content *c, size_t *count,
                          tu_error *err)
{
    const tu_node *chosen = d->config->key;
    d->key_names.size = *count = 0;
    for (; chosen && *count < chosen->count; ++*count)
        tu_buffer_add(&d->key_names, chosen->items[*count]->text,
                      strlen(chosen->items[*count]->text) + 1);
    if (chosen || g == PAYLOAD_RECORD || !c->message->key.data ||
        (c->key.data && *c->key.data == 'n'))
        return TU_OK;
    tu_json json = tu_json_over(c->key.data ? c->key : (tu_span){"", 0});
    for (tu_span value; tu_json_member(&json, &d->name, &value); ++*count) {
        if (strlen(tu_buffer_text(&d->name)) != d->name.size)
            json.at = json.end;
        tu_buffer_add(&d->key_names, d->name.data, d->name.size + 1);
    }
    if (!json.fault)
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE, "its key is not a JSON object");
    return tu_error_hint(err, "Name the fields of the key as \"key\".");
}

/* Updates the layout to match this message. */
static tu_status update_layout(decoder *d, rows *r, payload_kind g, const content *c, tu_error *err)
{
    layout *l = &r->layout;
    const json_t *row = fields_of_row(&r->value, g),
                 *key = c->key.data ? json_object_get(r->key.schema, "fields") : NULL;
    size_t count;
    TU_TRY(list_key(d, g, c, &count, err));
    if (l->schema && l->kind == g && l->row == row && l->key == key &&
        l->key_names.size == d->key_names.size &&
        (!count || memcmp(l->key_names.data, d->key_names.data, d->key_names.size) == 0))
        return TU_OK;
    tu_batch *batch = rows_take(r);
    if (batch)
        d->emit(d, batch);
    layout_free(l);
    *l = (layout){json_incref((json_t *)row), json_incref((json_t *)key), g, d->key_names, count};
    d->key_names = (tu_buffer){0};
    if (layout_make(l, d->config, r->table, err) == TU_OK)
        return TU_OK;
    layout_free(l);
    return tu_error_status(err);
}

/* A key that is neither JSON nor Avro is an error only if its fields are needed. */
static tu_status read_key(decoder *d, rows *r, bool is_needed, content *c, tu_error *err)
{
    tu_span key = c->message->key;
    const part p = {c->message->topic, "key", key, c->message->key_schema_id};
    bool is_binary = is_framed(key) && !p.header.data;
    /* A binary number looks like Avro too, and the registry must not be queried for each one. */
    if (!key.size || (!is_needed && !d->config->key && !d->config->add_columns) ||
        (is_binary && !is_needed && (!r->value.avro || r->has_binary_keys)))
        return TU_OK;
    tu_status st = unwrap(d, &r->key, &p, &d->key_json, &c->key, err);
    if (st != TU_OK)
        c->key = (tu_span){0};
    r->has_binary_keys |= is_binary && st == TU_E_TABLE;
    if (st != TU_OK && (st != TU_E_TABLE || (is_needed && !d->config->key)))
        return tu_error_wrap(err, "its key");
    d->lacks_schema = false;
    return TU_OK;
}

static void read_time(decoder *d, tu_span source, content *c)
{
    tu_json json = tu_json_over(source);
    int64_t micros;
    for (tu_span value; tu_json_member(&json, &d->name, &value);)
        if (span_is(span_of(&d->name), "ts_ms")) {
            if (!__builtin_mul_overflow(strtoll(value.data, NULL, 10), 1000, &micros) && micros > 0)
                c->origin.commit_time = micros;
            return;
        }
}

static tu_status add_event(decoder *d, rows *r, content *c, const outline *o, uint64_t version,
                           uint64_t step, tu_error *err)
{
    char op = o->op.data[1];
    bool has_key = r->layout.key_count, needs_before = !has_key && (op == 'u' || op == 'd');
    if (!strchr("rcud", op) || (op != 'd' && !is_object(o->after)))
        return tu_error_set(err, TU_E_TABLE, "its operation is not known, or it has no row");
    if (needs_before && !is_object(o->before))
        return tu_error_set(err, TU_E_TABLE,
                            "it changes a row, but has neither its key nor the old row");
    /* trueup sends all such rows to partition 0. */
    if (needs_before && c->message->partition)
        return tu_error_set(
            err, TU_E_TABLE,
            "it changes a row without a key, and such changes cannot be ordered across partitions");
    /* Debezium emits a delete and an insert only when its own key changes. */
    needs_before |= has_key && d->config->key && is_object(o->before);
    read_time(d, o->source, c);
    c->may_lack_values = op != 'r';
    if (op == 'd')
        return rows_add(d, r, c, is_object(o->before) ? o->before : (tu_span){0}, TU_OP_DELETE,
                        version, err);
    if (needs_before && op == 'u')
        TU_TRY(rows_add(d, r, c, o->before, TU_OP_BEFORE, version - step, err));
    return rows_add(d, r, c, o->after, op == 'u' ? TU_OP_UPDATE : TU_OP_INSERT, version, err);
}

/* A value that an insert omits cannot be looked up by its key, so inserts must be told from
 * updates. */
static tu_op op_of_row(const rows *r, const outline *o, const raw_message *l)
{
    if (!r->layout.key_count)
        return TU_OP_INSERT;
    if (r->layout.kind == PAYLOAD_FLATTENED &&
        (span_is(o->deleted, "\"true\"") || span_is(o->deleted, "true")))
        return TU_OP_DELETE;
    return l->has_new_key || span_is(o->added_op, "\"c\"") || span_is(o->added_op, "\"r\"")
               ? TU_OP_INSERT
               : TU_OP_UPDATE;
}

static tu_status take_tombstone(decoder *d, rows *r, content *c, uint64_t version,
                                decode_result *what, tu_error *err)
{
    const decoding *config = d->config;
    /* The tombstone may be a run's first message. If no keyed row preceded it, there is nothing to
     * delete. */
    bool is_of_debezium = config->format == FORMAT_AUTO ? c->message->follows_keys && !config->key
                                                        : config->format != FORMAT_RECORDS;
    payload_kind g = r->layout.schema ? r->layout.kind
                     : is_of_debezium ? PAYLOAD_FLATTENED
                                      : PAYLOAD_RECORD;
    if (!c->message->key.data || (g == PAYLOAD_RECORD && !(config->key && config->key->count)))
        return TU_OK;
    TU_TRY(read_key(d, r, true, c, err));
    TU_TRY(update_layout(d, r, g, c, err));
    if (!r->layout.key_count)
        return TU_OK;
    *what = DECODED_ROWS;
    size_t first = r->batch ? r->batch->rows : 0;
    tu_status st = rows_add(d, r, c, (tu_span){0}, TU_OP_DELETE, version, err);
    if (st != TU_OK)
        rows_undo(r, first);
    return st;
}

tu_status decoder_take(decoder *d, rows *r, const raw_message *l, uint64_t version, uint64_t step,
                       decode_result *what, tu_error *err)
{
    content c = {l, .origin = {.commit_time = l->time, .log_offset = (uint64_t)l->offset}, true};
    tu_span payload = {0};
    outline o = {0};
    payload_kind g;
    const part value = value_of(l);
    *what = DECODED_NONE;
    d->lacks_schema = false;
    if (l->value.data)
        TU_TRY(unwrap(d, &r->value, &value, &d->value_json, &payload, err));
    if (!payload.data || *payload.data == 'n')
        return take_tombstone(d, r, &c, version, what, err);
    if (d->config->format != FORMAT_RECORDS)
        TU_TRY(read_outline(d, payload, &o, err));
    TU_TRY(choose_kind(d, r, &o, &g, err));
    if (g == PAYLOAD_ENVELOPE && strchr("tm", o.op.data[1])) {
        *what = o.op.data[1] == 't' ? DECODED_TRUNCATE : DECODED_NONE;
        return TU_OK;
    }
    TU_TRY(read_key(d, r, g != PAYLOAD_RECORD, &c, err));
    TU_TRY(update_layout(d, r, g, &c, err));
    size_t first = r->batch ? r->batch->rows : 0;
    tu_status st = g == PAYLOAD_ENVELOPE
                       ? add_event(d, r, &c, &o, version, step, err)
                       : rows_add(d, r, &c, payload, op_of_row(r, &o, l), version, err);
    if (st != TU_OK)
        rows_undo(r, first);
    *what = DECODED_ROWS;
    return st;
}

void decoder_free(decoder *d)
{
    tu_buffer *const buffers[] = {&d->key_json, &d->value_json, &d->key_names,  &d->name,
                                  &d->place,    &d->spare.text, &d->spare.bytes};
    for (size_t i = 0; i < TU_COUNT(buffers); i++)
        tu_buffer_free(buffers[i]);
    for (size_t i = 0; i < TU_COUNT(d->placeholders); i++)
        tu_buffer_free(&d->placeholders[i]);
    for (size_t i = 0; i < d->schema_count; i++)
        if (d->schemas[i])
            avro_free(d->schemas[i]);
    free(d->schemas);
    tu_map_free(&d->schema_index);
}
