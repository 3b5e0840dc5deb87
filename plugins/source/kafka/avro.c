/* Parses an Avro schema, and converts it to a Kafka Connect schema. */
#include "source/kafka/avro.h"

#include "common/kafka/debezium.h"

#include <stdlib.h>

enum { MAX_NESTING = 64 };

static const char *const kinds[] = {"null",   "boolean", "int",    "long",   "float",
                                    "double", "bytes",   "string", "record", "enum",
                                    "fixed",  "array",   "map"};

static const char *full_name(tu_arena *arena, const char *name, const char *space)
{
    return strchr(name, '.') || !*space ? name : tu_arena_format(arena, "%s.%s", space, name);
}

static const avro_node *find_named(const avro_schema *s, const char *name, const char *space)
{
    const char *spellings[] = {full_name(s->arena, name, space), name};
    for (size_t k = 0; k < TU_COUNT(spellings); k++)
        for (size_t i = 0; i < s->named_count; i++)
            if (strcmp(s->named[i]->name, spellings[k]) == 0)
                return s->named[i];
    return NULL;
}

static tu_span label_of(tu_arena *arena, const char *name)
{
    tu_buffer quoted = {0};
    tu_buffer_add_json(&quoted, name, strlen(name));
    tu_span label = {tu_arena_strndup(arena, quoted.data, quoted.size), quoted.size};
    tu_buffer_free(&quoted);
    return label;
}

static const avro_node *compile(avro_schema *s, const json_t *json, const char *space, int depth);

static bool compile_parts(avro_schema *s, avro_node *node, const char *space, int depth)
{
    const json_t *list =
        node->kind == AVRO_UNION
            ? node->json
            : json_object_get(node->json, node->kind == AVRO_ENUM ? "symbols" : "fields");
    bool has_one = node->kind == AVRO_ARRAY || node->kind == AVRO_MAP;
    node->count = has_one ? 1 : json_array_size(list);
    node->parts = tu_arena_alloc(s->arena, node->count * sizeof(avro_node *));
    node->labels = tu_arena_alloc(s->arena, node->count * sizeof(tu_span));
    for (size_t i = 0; i < node->count; i++) {
        const json_t *item =
            has_one ? json_object_get(node->json, node->kind == AVRO_MAP ? "values" : "items")
                    : json_array_get(list, i);
        node->labels[i] = label_of(s->arena, json_is_string(item) ? json_string_value(item)
                                                                  : text_in(item, "name"));
        if (node->kind != AVRO_ENUM &&
            !(node->parts[i] =
                  compile(s, node->kind == AVRO_RECORD ? json_object_get(item, "type") : item,
                          space, depth + 1)))
            return false;
    }
    return has_one || json_is_array(list);
}

static const avro_node *compile(avro_schema *s, const json_t *json, const char *space, int depth)
{
    const char *type = json_is_string(json) ? json_string_value(json) : text_in(json, "type");
    avro_kind kind = AVRO_NULL;
    if (!json || depth > MAX_NESTING)
        return NULL;
    while (kind < AVRO_UNION && strcmp(kinds[kind], type) != 0)
        kind++;
    if (kind == AVRO_UNION && !json_is_array(json))
        return *type ? find_named(s, type, space)
                     : compile(s, json_object_get(json, "type"), space, depth + 1);
    avro_node *node = tu_arena_alloc(s->arena, sizeof *node);
    *node = (avro_node){kind, json, ""};
    if (kind >= AVRO_RECORD && kind <= AVRO_FIXED) {
        node->name =
            full_name(s->arena, text_in(json, "name"),
                      json_object_get(json, "namespace") ? text_in(json, "namespace") : space);
        const char *dot = strrchr(node->name, '.');
        space = tu_arena_strndup(s->arena, node->name, dot ? (size_t)(dot - node->name) : 0);
        TU_PUSH(s->named, s->named_count, node);
    }
    if (kind == AVRO_FIXED)
        node->count = (size_t)json_integer_value(json_object_get(json, "size"));
    return kind < AVRO_RECORD || kind == AVRO_FIXED || compile_parts(s, node, space, depth) ? node
                                                                                            : NULL;
}

avro_schema *avro_parse(const char *text)
{
    avro_schema *s = tu_alloc(sizeof *s);
    s->arena = tu_arena_new();
    s->json = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if ((s->root = compile(s, s->json, "", 0)))
        return s;
    avro_free(s);
    return NULL;
}

void avro_free(avro_schema *schema)
{
    json_decref(schema->json);
    tu_arena_free(schema->arena);
    free(schema->named);
    free(schema);
}

/* The one branch of a union that is not null; NULL if it has several. */
static const avro_node *without_null(const avro_node *node)
{
    const avro_node *found = NULL;
    for (size_t i = 0; node->kind == AVRO_UNION && i < node->count; i++) {
        if (node->parts[i]->kind != AVRO_NULL && found)
            return NULL;
        found = node->parts[i]->kind != AVRO_NULL ? node->parts[i] : found;
    }
    return node->kind == AVRO_UNION ? found : node;
}

static void name_logical_type(const avro_node *node, json_t *out)
{
    static const char *const names[][2] = {
        {"decimal", CONNECT "Decimal"},
        {"uuid", DEBEZIUM "data.Uuid"},
        {"date", DEBEZIUM "time.Date"},
        {"time-millis", DEBEZIUM "time.Time"},
        {"time-micros", DEBEZIUM "time.MicroTime"},
        {"local-timestamp-millis", DEBEZIUM "time.Timestamp"},
        {"local-timestamp-micros", DEBEZIUM "time.MicroTimestamp"},
        {"timestamp-millis", "avro.timestamp-millis"},
        {"timestamp-micros", "avro.timestamp-micros"},
    };
    const char *logical = text_in(node->json, "logicalType");
    for (size_t i = 0; i < TU_COUNT(names); i++)
        if (strcmp(logical, names[i][0]) == 0 && (node->kind != AVRO_FIXED || !i))
            json_object_set_new(out, "name", json_string(names[i][1]));
    if (strcmp(logical, "decimal") == 0)
        json_object_set_new(
            out, "parameters",
            json_pack(
                "{so so}", "scale",
                json_sprintf("%d", (int)json_integer_value(json_object_get(node->json, "scale"))),
                "connect.decimal.precision",
                json_sprintf("%d",
                             (int)json_integer_value(json_object_get(node->json, "precision")))));
}

/* Avro gives bytes as the characters of Latin-1. */
static json_t *default_of(const avro_node *node, json_t *value)
{
    if (!json_is_string(value) || (node->kind != AVRO_BYTES && node->kind != AVRO_FIXED))
        return json_incref(value);
    tu_buffer bytes = {0}, text = {0};
    const uint8_t *at = (const uint8_t *)json_string_value(value),
                  *end = at + json_string_length(value);
    for (; at < end; at += *at < 0x80 ? 1 : 2)
        tu_buffer_add_char(&bytes, (char)(*at < 0x80 ? *at : *at << 6 | (at[1] & 63)));
    tu_buffer_add_base64(&text, bytes.data, bytes.size, false);
    value = json_string(tu_buffer_text(&text));
    tu_buffer_free(&bytes);
    tu_buffer_free(&text);
    return value;
}

static json_t *describe(const avro_node *node, int levels);

static json_t *describe_fields(const avro_node *record, int levels)
{
    json_t *list = json_array();
    for (size_t i = 0; i < record->count; i++) {
        const json_t *field = json_array_get(json_object_get(record->json, "fields"), i);
        const char *name = text_in(field, "name");
        bool is_row = strcmp(name, "before") == 0 || strcmp(name, "after") == 0;
        json_t *member = describe(record->parts[i], is_row ? levels - 1 : 0);
        const avro_node *inner = without_null(record->parts[i]);
        json_object_set_new(member, "field", json_string(name));
        if (inner && json_object_get(field, "default"))
            json_object_set_new(member, "default",
                                default_of(inner, json_object_get(field, "default")));
        json_array_append_new(list, member);
    }
    return list;
}

/* `levels` of records are given with their fields; below 0, an array is given without its items. */
static json_t *describe(const avro_node *node, int levels)
{
    static const char *const types[] = {"any",    "boolean", "int32",  "int64",  "float",
                                        "double", "bytes",   "string", "struct", "string",
                                        "bytes",  "array",   "map",    "any"};
    if (!(node = without_null(node)))
        return json_pack("{ss}", "type", "any");
    const char *own_type = text_in(node->json, "connect.type"),
               *name = text_in(node->json, "connect.name");
    json_t *out = json_pack("{ss ss}", "type",
                            node->kind == AVRO_INT && *own_type ? own_type : types[node->kind],
                            "name", node->name);
    name_logical_type(node, out);
    if (*name)
        json_object_set_new(out, "name", json_string(name));
    if (json_object_get(node->json, "connect.parameters"))
        json_object_set(out, "parameters", json_object_get(node->json, "connect.parameters"));
    if (node->kind == AVRO_RECORD && levels > 0)
        json_object_set_new(out, "fields", describe_fields(node, levels));
    if (node->kind == AVRO_ARRAY && levels >= 0)
        json_object_set_new(out, "items", describe(node->parts[0], -1));
    return out;
}

json_t *avro_describe(const avro_schema *schema)
{
    return describe(schema->root, 2);
}
