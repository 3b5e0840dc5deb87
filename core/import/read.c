/* Reads a file in YAML, JSON or Java's properties into entries. trueup's own YAML reader does not
 * fit: it expands variables, and refuses the duplicate keys that these files often have. */
#include "import/importer.h"

#include <ctype.h>
#include <yaml.h>

enum { MAX_DEPTH = 16, MAX_ENTRIES = 10000, MAX_KEY = 1000, MAX_FILE_MIB = 1 };

/* Java reads properties as Latin-1, so text that is not UTF-8 is treated as Latin-1. */
static const char *as_utf8(importer *im, const char *text)
{
    tu_buffer out = {0};
    json_t *valid = json_string(text);
    json_decref(valid);
    for (const char *at = text; !valid && *at; at++)
        tu_buffer_add_code_point(&out, (uint8_t)*at);
    return out.size ? keep(im, &out) : text;
}

static const char *tidy(importer *im, const char *text)
{
    text += strspn(text, " \t\r\n\f");
    size_t size = strlen(text);
    while (size && isspace((uint8_t)text[size - 1]))
        size--;
    return as_utf8(im, tu_arena_strndup(im->arena, text, size));
}

/* Without what Kafka Connect's REST API and Strimzi put around a connector's keys. */
static const char *plain_key(const char *key)
{
    static const char *const wrappers[] = {"config.", "spec.config."};
    static const char *const names[][2] = {{"spec.class", "connector.class"},
                                           {"metadata.name", "name"}};
    for (size_t i = 0; i < TU_COUNT(names); i++)
        if (strcmp(key, names[i][0]) == 0)
            return names[i][1];
    for (size_t i = 0; i < TU_COUNT(wrappers); i++)
        if (strncmp(key, wrappers[i], strlen(wrappers[i])) == 0)
            return key + strlen(wrappers[i]);
    return key;
}

tu_status entries_add(importer *im, entry e, tu_error *err)
{
    if (im->count == MAX_ENTRIES || strlen(e.key) > MAX_KEY)
        return tu_error_set(err, TU_E_INVALID, "%s: more than %d keys, or one of over %d bytes",
                            e.file->name, MAX_ENTRIES, MAX_KEY);
    e.key = plain_key(tidy(im, e.key));
    e.value = tidy(im, e.value);
    TU_PUSH(im->entries, im->count, e);
    return TU_OK;
}

static const char *key_below(importer *im, const char *parent, const char *key)
{
    return tu_arena_format(im->arena, "%.*s%s%s", MAX_KEY + 1, parent, *parent ? "." : "", key);
}

static tu_status too_deep(const import_file *file, tu_error *err)
{
    return tu_error_set(err, TU_E_INVALID, "%s is nested more than %d deep", file->name, MAX_DEPTH);
}

static void add_json_scalar(tu_buffer *out, const json_t *value)
{
    if (json_is_string(value))
        tu_buffer_add_text(out, json_string_value(value));
    else if (json_is_integer(value))
        tu_buffer_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        tu_buffer_printf(out, "%.17g", json_real_value(value));
    else if (json_is_boolean(value))
        tu_buffer_add_text(out, json_is_true(value) ? "true" : "false");
}

static tu_status walk_json(importer *im, entry e, json_t *value, int depth, tu_error *err)
{
    const char *name;
    size_t i;
    json_t *item;
    tu_buffer text = {0};
    bool has_parts = false;
    if (depth > MAX_DEPTH)
        return too_deep(e.file, err);
    json_object_foreach (value, name, item)
        TU_TRY(walk_json(im, (entry){key_below(im, e.key, name), .file = e.file}, item, depth + 1,
                         err));
    json_array_foreach (value, i, item)
        if (json_is_object(item) || json_is_array(item)) {
            TU_TRY(walk_json(im, e, item, depth + 1, err));
            has_parts = true;
        }
    if (json_is_object(value) || has_parts)
        return TU_OK;
    add_json_scalar(&text, value);
    json_array_foreach (value, i, item) {
        tu_buffer_add_text(&text, i ? "," : "");
        add_json_scalar(&text, item);
    }
    e.value = keep(im, &text);
    return entries_add(im, e, err);
}

static tu_status read_json(importer *im, const import_file *file, const char *text, tu_error *err)
{
    json_error_t fault;
    json_t *root = json_loads(text, 0, &fault);
    /* Jansson's own message quotes the text, which may be a secret. */
    if (!root) {
        tu_error_fill(err, TU_E_INVALID, "%s:%d:%d: this is not JSON", file->name, fault.line,
                      fault.column);
        return tu_error_hint(err, "Look for a missing quote, a comment, or a comma too many.");
    }
    tu_status st = walk_json(im, (entry){"", .file = file}, root, 0, err);
    json_decref(root);
    return st;
}

typedef struct yaml_reader {
    importer *im;
    const import_file *file;
    yaml_parser_t parser;
    /* The current event. */
    yaml_event_type_t type;
    const char *text;
    unsigned line;
    texts anchors; /* names and values in turn */
    size_t aliased_bytes;
} yaml_reader;

static const char *scalar_of(yaml_reader *r, const yaml_event_t *event)
{
    const char *text = tu_arena_strdup(r->im->arena, (const char *)event->data.scalar.value);
    if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
        (strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0))
        text = "";
    if (event->data.scalar.anchor) {
        texts_add(r->im, &r->anchors,
                  tu_arena_strdup(r->im->arena, (const char *)event->data.scalar.anchor));
        texts_add(r->im, &r->anchors, text);
    }
    return text;
}

static const char *anchored(yaml_reader *r, const char *name)
{
    for (size_t i = r->anchors.count; i > 0; i -= 2)
        if (strcmp(r->anchors.items[i - 2], name) == 0) {
            r->aliased_bytes += strlen(r->anchors.items[i - 1]);
            return r->aliased_bytes > MAX_FILE_MIB << 20 ? NULL : r->anchors.items[i - 1];
        }
    return NULL;
}

static tu_status advance(yaml_reader *r, tu_error *err)
{
    yaml_event_t event;
    if (!yaml_parser_parse(&r->parser, &event)) {
        tu_error_fill(err, TU_E_INVALID, "%s:%zu: this is not YAML: %s", r->file->name,
                      r->parser.problem_mark.line + 1, r->parser.problem);
        return tu_error_hint(err, "Save it as UTF-8. If it holds Java's properties, let its name "
                                  "end in .properties.");
    }
    bool is_alias = event.type == YAML_ALIAS_EVENT;
    r->type = is_alias ? YAML_SCALAR_EVENT : event.type;
    r->line = (unsigned)event.start_mark.line + 1;
    r->text = is_alias                       ? anchored(r, (const char *)event.data.alias.anchor)
              : r->type == YAML_SCALAR_EVENT ? scalar_of(r, &event)
                                             : "";
    yaml_event_delete(&event);
    if (r->text)
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID, "%s:%u: an alias stands for no single, short value",
                  r->file->name, r->line);
    return tu_error_hint(err, "Write it out, or put a value that begins with * in quotes.");
}

static tu_status walk_yaml(yaml_reader *r, entry e, int depth, tu_error *err);

static tu_status walk_map(yaml_reader *r, const char *parent, int depth, tu_error *err)
{
    for (;;) {
        TU_TRY(advance(r, err));
        if (r->type == YAML_MAPPING_END_EVENT)
            return TU_OK;
        if (r->type != YAML_SCALAR_EVENT)
            return tu_error_set(err, TU_E_INVALID, "%s:%u: a key must be text", r->file->name,
                                r->line);
        entry e = {key_below(r->im, parent, r->text), .file = r->file, .line = r->line};
        TU_TRY(advance(r, err));
        TU_TRY(walk_yaml(r, e, depth + 1, err));
    }
}

static tu_status walk_yaml(yaml_reader *r, entry e, int depth, tu_error *err)
{
    tu_buffer text = {0};
    tu_status st = TU_OK;
    if (depth > MAX_DEPTH)
        return too_deep(r->file, err);
    if (r->type == YAML_MAPPING_START_EVENT)
        return walk_map(r, e.key, depth, err);
    tu_buffer_add_text(&text, r->text);
    for (bool is_list = r->type == YAML_SEQUENCE_START_EVENT; is_list && st == TU_OK &&
                                                              (st = advance(r, err)) == TU_OK &&
                                                              r->type != YAML_SEQUENCE_END_EVENT;) {
        if (r->type == YAML_SCALAR_EVENT)
            tu_buffer_printf(&text, "%s%s", text.size ? "," : "", r->text);
        else
            st = walk_yaml(r, e, depth + 1, err);
    }
    e.value = keep(r->im, &text);
    return st == TU_OK && depth ? entries_add(r->im, e, err) : st;
}

static tu_status read_yaml(importer *im, const import_file *file, const char *text, tu_error *err)
{
    yaml_reader r = {im, file};
    tu_status st = TU_OK;
    yaml_parser_initialize(&r.parser);
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)text, strlen(text));
    while (st == TU_OK && (st = advance(&r, err)) == TU_OK && r.type != YAML_STREAM_END_EVENT)
        if (r.type == YAML_MAPPING_START_EVENT || r.type == YAML_SEQUENCE_START_EVENT)
            st = walk_yaml(&r, (entry){"", .file = file}, 0, err);
    yaml_parser_delete(&r.parser);
    return st;
}

/* Decides by the file's name, or otherwise by its first line that is not a comment. */
static bool holds_properties(const char *name, const char *text)
{
    const char *ending = strrchr(name, '.');
    if (ending && strcasecmp(ending, ".properties") == 0)
        return true;
    while (*text == '#' || isspace((uint8_t)*text))
        text += *text == '#' ? strcspn(text, "\r\n") : 1;
    return *text == '!' || text[strcspn(text, "=:\r\n")] == '=';
}

tu_status entries_read(importer *im, const import_file *file, tu_error *err)
{
    const char *bytes = file->contents.data;
    size_t size = file->contents.size;
    tu_buffer decoded = {0};
    if (size > MAX_FILE_MIB << 20)
        return tu_error_set(err, TU_E_INVALID,
                            "%s is larger than %d MiB, which is too large for a configuration",
                            file->name, MAX_FILE_MIB);
    if (size >= 2 && (memcmp(bytes, "\xFF\xFE", 2) == 0 || memcmp(bytes, "\xFE\xFF", 2) == 0))
        tu_buffer_add_utf16(&decoded, bytes, size, *bytes == '\xFE');
    else
        tu_buffer_add(&decoded, bytes, size);
    size = decoded.size;
    const char *text = keep(im, &decoded);
    if (strlen(text) != size) {
        tu_error_fill(err, TU_E_INVALID, "%s holds the character NUL", file->name);
        return tu_error_hint(err, "Save it as text in UTF-8.");
    }
    text += strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    const char *first = text + strspn(text, " \t\r\n");
    if (*first == '{' || *first == '[')
        return read_json(im, file, text, err);
    if (holds_properties(file->name, text))
        return properties_read(im, file, as_utf8(im, text), err);
    return read_yaml(im, file, text, err);
}
