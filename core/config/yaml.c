#include "config/reading.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

/* Aliases can make a short file expand without limit. */
enum { MAX_DEPTH = 32, MAX_NODES = 1000000, MAX_TEXT_MIB = 16 };

typedef struct converter {
    reading *r;
    yaml_document_t *document;
    size_t nodes, text_bytes; /* of all documents so far */
} converter;

void reading_error(reading *r, const tu_node *where, const char *remedy, const char *format, ...)
{
    tu_buffer text = {0};
    tu_buffer_add_text(&text, r->file);
    if (where && where->line)
        tu_buffer_printf(&text, ":%u:%u", where->line, where->column);
    tu_buffer_add_text(&text, ": ");
    va_list arguments;
    va_start(arguments, format);
    tu_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    tu_report_add(r->report, TU_FINDING_PROBLEM, remedy, NULL, "%s", tu_buffer_text(&text));
    tu_buffer_free(&text);
    r->mistakes++;
}

const tu_node *node_find(const tu_node *map, const char *key)
{
    for (size_t i = 0; map && map->kind == TU_NODE_MAP && i < map->count; i++)
        if (strcmp(map->items[i]->key, key) == 0)
            return map->items[i];
    return NULL;
}

/* Appends the value of the variable at `text`, which is past "${", and returns what follows it. */
static const char *expand_variable(reading *r, const tu_node *node, const char *text,
                                   tu_buffer *out)
{
    size_t length = 0;
    while (isalnum((uint8_t)text[length]) || text[length] == '_')
        length++;
    const char *end = strchr(text, '}');
    bool has_default = strncmp(text + length, ":-", 2) == 0;
    if (!length || !end || (!has_default && end != text + length)) {
        reading_error(r, node, "Write ${NAME} or ${NAME:-default}, or $${ for a literal ${.",
                      "a value holds \"${\" that starts no variable");
        return text;
    }
    const char *name = tu_arena_strndup(r->arena, text, length);
    const char *value = getenv(name);
    if (value && (*value || !has_default))
        tu_buffer_add_text(out, value);
    else if (has_default)
        tu_buffer_add(out, text + length + 2, (size_t)(end - text) - length - 2);
    else
        reading_error(r, node, "Set it, or give a default: ${NAME:-default}.",
                      "the environment variable %s is not set", name);
    return end + 1;
}

static const char *expand(reading *r, const tu_node *node, const char *text)
{
    tu_buffer out = {0};
    while (*text) {
        if (strncmp(text, "$${", 3) == 0) {
            tu_buffer_add_text(&out, "${");
            text += 3;
        } else if (strncmp(text, "${", 2) == 0) {
            text = expand_variable(r, node, text + 2, &out);
        } else {
            size_t plain = 1 + strcspn(text + 1, "$");
            tu_buffer_add(&out, text, plain);
            text += plain;
        }
    }
    const char *result = tu_arena_strdup(r->arena, tu_buffer_text(&out));
    tu_buffer_free(&out);
    return result;
}

static bool is_null(const yaml_node_t *scalar)
{
    static const char *const spellings[] = {"", "~", "null", "Null", "NULL"};
    for (size_t i = 0; i < TU_COUNT(spellings); i++)
        if (strcmp((const char *)scalar->data.scalar.value, spellings[i]) == 0)
            return scalar->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    return false;
}

static void place(tu_node *node, yaml_mark_t mark)
{
    node->line = (unsigned)mark.line + 1;
    node->column = (unsigned)mark.column + 1;
}

/* Returns the scalar's text, and counts it against the file's size limit. */
static const char *scalar_text(converter *c, const yaml_node_t *scalar, const tu_node *where)
{
    const char *text = (const char *)scalar->data.scalar.value;
    c->text_bytes += scalar->data.scalar.length;
    if (strlen(text) != scalar->data.scalar.length)
        reading_error(c->r, where, "In single quotes, a backslash stands for itself.",
                      "a key or a value cannot hold the character NUL");
    return text;
}

static tu_node *convert(converter *c, int index, int depth);

static bool convert_map(converter *c, const yaml_node_t *from, tu_node *map, int depth)
{
    const yaml_node_pair_t *pairs = from->data.mapping.pairs.start;
    size_t count = (size_t)(from->data.mapping.pairs.top - pairs);
    map->kind = TU_NODE_MAP;
    map->items = tu_arena_alloc(c->r->arena, count * sizeof(tu_node *));
    for (size_t i = 0; i < count; i++) {
        const yaml_node_t *key = yaml_document_get_node(c->document, pairs[i].key);
        tu_node *item = convert(c, pairs[i].value, depth + 1);
        if (!item)
            return false;
        place(item, key->start_mark);
        if (key->type != YAML_SCALAR_NODE) {
            reading_error(c->r, item, NULL, "a key must be text");
            continue;
        }
        item->key = tu_arena_strdup(c->r->arena, scalar_text(c, key, item));
        const tu_node *twin = node_find(map, item->key);
        if (twin)
            reading_error(c->r, item, "Keep one of them.", "\"%s\" was already given on line %u",
                          item->key, twin->line);
        else
            map->items[map->count++] = item;
    }
    return true;
}

static tu_node *convert(converter *c, int index, int depth)
{
    const yaml_node_t *from = yaml_document_get_node(c->document, index);
    tu_node *node = tu_arena_alloc(c->r->arena, sizeof *node);
    place(node, from->start_mark);
    if (depth > MAX_DEPTH || ++c->nodes > MAX_NODES || c->text_bytes > MAX_TEXT_MIB << 20) {
        reading_error(
            c->r, node, "Look for an alias that refers to itself.",
            "the file is nested more than %d deep, or has over %d values or %d MiB of text",
            MAX_DEPTH, MAX_NODES, MAX_TEXT_MIB);
        return NULL;
    }
    if (from->type == YAML_MAPPING_NODE)
        return convert_map(c, from, node, depth) ? node : NULL;
    if (from->type == YAML_SEQUENCE_NODE) {
        const yaml_node_item_t *items = from->data.sequence.items.start;
        node->kind = TU_NODE_LIST;
        node->count = (size_t)(from->data.sequence.items.top - items);
        node->items = tu_arena_alloc(c->r->arena, node->count * sizeof(tu_node *));
        for (size_t i = 0; i < node->count; i++) {
            node->items[i] = convert(c, items[i], depth + 1);
            if (!node->items[i])
                return NULL;
        }
    } else if (!is_null(from)) {
        node->kind = TU_NODE_TEXT;
        node->text = expand(c->r, node, scalar_text(c, from, node));
    }
    return node;
}

static void report_syntax(reading *r, const yaml_parser_t *parser, const char *text, size_t size)
{
    tu_node where = {.line = 1, .column = 1};
    if (parser->error != YAML_READER_ERROR) {
        place(&where, parser->problem_mark);
        reading_error(r, &where,
                      "Indent with spaces, and put a value that holds : # * or { in quotes.",
                      "this is not YAML: %s", parser->problem ? parser->problem : "");
        return;
    }
    for (size_t i = 0; i < TU_MIN(size, parser->problem_offset); i++) {
        where.line += text[i] == '\n';
        where.column = text[i] == '\n' ? 1 : where.column + 1;
    }
    reading_error(r, &where, "Save the file as UTF-8.", "%s", parser->problem);
}

/* libyaml's time is quadratic in the depth, so the depth is checked before the file is loaded.
 * Syntax errors are left to the load. */
static bool is_too_deep(reading *r, const char *text, size_t size)
{
    yaml_parser_t parser;
    yaml_event_t event;
    tu_node where = {0};
    int depth = 0;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    for (bool more = true; more && yaml_parser_parse(&parser, &event); yaml_event_delete(&event)) {
        depth += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
        depth -= event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
        place(&where, event.start_mark);
        more = event.type != YAML_STREAM_END_EVENT && depth <= MAX_DEPTH;
    }
    yaml_parser_delete(&parser);
    if (depth > MAX_DEPTH)
        reading_error(r, &where, "Look for brackets that are not closed.",
                      "the file is nested more than %d deep", MAX_DEPTH);
    return depth > MAX_DEPTH;
}

const tu_node *yaml_read(reading *r, const char *text, size_t size)
{
    yaml_parser_t parser;
    yaml_document_t document;
    const tu_node *root = NULL;
    converter c = {r, &document};
    size_t mistakes = r->mistakes;
    if (is_too_deep(r, text, size))
        return NULL;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    for (bool more = true; more;) {
        if (!yaml_parser_load(&parser, &document)) {
            report_syntax(r, &parser, text, size);
            root = NULL;
            break;
        }
        more = yaml_document_get_root_node(&document) != NULL;
        const tu_node *node = more ? convert(&c, 1, 0) : NULL;
        more = node != NULL;
        if (node && node->kind != TU_NODE_NULL) {
            if (root)
                reading_error(r, node, "One file describes one pipeline.",
                              "a second document starts here");
            else
                root = node;
        }
        yaml_document_delete(&document);
    }
    yaml_parser_delete(&parser);
    if (!root && r->mistakes == mistakes)
        reading_error(r, NULL, "`trueup init SOURCE_URL` prints a starter configuration.",
                      "the file is empty");
    return root;
}
