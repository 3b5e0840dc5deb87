/* The configuration that is being made, as a tree, and its text. */
#include "import/importer.h"

#include <ctype.h>
#include <yaml.h>

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"
#define LETTERS CAPITALS "abcdefghijklmnopqrstuvwxyz"

/* The length of the ${…} at `text`, or 0 if there is none. */
static size_t reference_size(const char *text)
{
    const char *end = strncmp(text, "${", 2) == 0 ? strchr(text, '}') : NULL;
    return end ? (size_t)(end - text) + 1 : 0;
}

/* The variable that ${NAME} or ${env:NAME} stands for, or NULL. */
static const char *variable_in(importer *im, const char *reference, const char *alphabet)
{
    const char *name = reference + (strncmp(reference, "${env:", 6) == 0 ? 6 : 2);
    size_t size = strspn(name, name == reference + 2 ? alphabet : LETTERS);
    return size && name[size] == '}' ? tu_arena_strndup(im->arena, name, size) : NULL;
}

static const char *as_variable(importer *im, const char *text, size_t size)
{
    char *name = tu_arena_strndup(im->arena, text, size);
    for (char *at = name; *at; at++)
        *at = (char)(isalnum((uint8_t)*at) ? toupper((uint8_t)*at) : '_');
    return size ? name : "VALUE";
}

/* Another provider's reference becomes a variable too: ${file:/etc/db.txt:user} is DB_TXT_USER. */
static void add_reference(importer *im, tu_buffer *out, const char *reference, size_t size)
{
    const char *name = variable_in(im, reference, LETTERS), *end = reference + size - 1;
    const char *slash = memrchr(reference, '/', size), *start = slash ? slash + 1 : reference + 2;
    size_t letters = strspn(reference + 2, LETTERS);
    if (letters && strncmp(reference + 2 + letters, ":-", 2) == 0) {
        tu_buffer_add(out, reference, size);
        return;
    }
    if (!name) {
        name = as_variable(im, start, (size_t)(end - start));
        add_task(im, "set the variable %s to what %.*s stood for", name, (int)size, reference);
    }
    tu_buffer_printf(out, "${%s}", name);
}

json_t *result_text(importer *im, const char *value)
{
    tu_buffer out = {0};
    for (size_t size; *value; value += size ? size : 1) {
        size = reference_size(value);
        if (size)
            add_reference(im, &out, value, size);
        else
            tu_buffer_add(&out, strncmp(value, "${", 2) == 0 ? "$$" : value,
                          strncmp(value, "${", 2) == 0 ? 2 : 1);
    }
    return json_string_nocheck(keep(im, &out));
}

json_t *result_list(importer *im, texts values)
{
    json_t *list = json_array();
    for (size_t i = 0; i < values.count; i++)
        json_array_append_new(list, result_text(im, values.items[i]));
    return list;
}

static json_t *map_in(json_t *parent, const char *key)
{
    if (!json_is_object(json_object_get(parent, key)))
        json_object_set_new_nocheck(parent, key, json_object());
    return json_object_get(parent, key);
}

json_t *result_map(importer *im, const char *path)
{
    texts keys = texts_split(im, path, '/');
    json_t *map = im->result;
    for (size_t i = 0; i < keys.count; i++)
        map = map_in(map, keys.items[i]);
    return map;
}

json_t *result_table(importer *im, const char *table)
{
    return map_in(result_map(im, "tables"), table);
}

static void put(importer *im, const char *path, json_t *value)
{
    const char *slash = strrchr(path, '/'), *key = slash ? slash + 1 : path;
    json_object_set_new(result_map(im, tu_arena_strndup(im->arena, path, (size_t)(key - path))),
                        key, value);
}

void result_set(importer *im, const char *path, const char *value)
{
    put(im, path, result_text(im, value));
}

void result_set_list(importer *im, const char *path, texts values)
{
    if (values.count)
        put(im, path, result_list(im, values));
}

void result_set_secret(importer *im, const char *path, const char *secret, const char *key)
{
    const char *name = *secret && reference_size(secret) == strlen(secret)
                           ? variable_in(im, secret, CAPITALS)
                           : NULL;
    if (!name) {
        path += *path == '/';
        name = as_variable(im, path, strlen(path));
        add_task(im, "set the variable %s to the secret of %s", name, key);
    }
    result_set(im, path, tu_arena_format(im->arena, "${%s}", name));
}

const char *url_part(importer *im, const char *text)
{
    tu_buffer out = {0};
    for (size_t size; *text; text += size ? size : 1) {
        size = reference_size(text);
        if (size || isalnum((uint8_t)*text) || strchr("-._~/", *text))
            tu_buffer_add(&out, text, size ? size : 1);
        else
            tu_buffer_printf(&out, "%%%02X", (uint8_t)*text);
    }
    return keep(im, &out);
}

const char *url_host(importer *im, const char *address, const char *port)
{
    const char *scheme = strstr(address, "://"), *sign = strrchr(address, '@');
    const char *host = sign ? sign + 1 : scheme ? scheme + strlen("://") : address;
    size_t size = 0, colons = 0;
    for (size_t step; host[size] && !strchr("/?;", host[size]); size += step ? step : 1) {
        step = reference_size(host + size);
        colons = host[size] == ']' ? 0 : colons + (host[size] == ':');
    }
    bool is_bare_ipv6 = colons > 1 && !memchr(host, ',', size);
    bool adds_port = port && (!colons || is_bare_ipv6);
    return tu_arena_format(im->arena, "%s%.*s%s%s%s", is_bare_ipv6 ? "[" : "", (int)size, host,
                           is_bare_ipv6 ? "]" : "", adds_port ? ":" : "", adds_port ? port : "");
}

static bool emit_text(yaml_emitter_t *emitter, const char *text)
{
    yaml_event_t event;
    bool looks_null = !*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0;
    return yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text, -1, 1, 1,
                                        looks_null ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                                   : YAML_ANY_SCALAR_STYLE) &&
           yaml_emitter_emit(emitter, &event);
}

static bool emit(yaml_emitter_t *emitter, json_t *node)
{
    yaml_event_t event;
    const char *key;
    json_t *item;
    size_t i;
    if (json_is_string(node))
        return emit_text(emitter, json_string_value(node));
    bool is_map = json_is_object(node);
    bool good = (is_map ? yaml_mapping_start_event_initialize(&event, NULL, NULL, 1,
                                                              YAML_BLOCK_MAPPING_STYLE)
                        : yaml_sequence_start_event_initialize(&event, NULL, NULL, 1,
                                                               YAML_BLOCK_SEQUENCE_STYLE)) &&
                yaml_emitter_emit(emitter, &event);
    json_object_foreach (node, key, item)
        good = good && emit_text(emitter, key) && emit(emitter, item);
    json_array_foreach (node, i, item)
        good = good && emit(emitter, item);
    return good &&
           (is_map ? yaml_mapping_end_event_initialize
                   : yaml_sequence_end_event_initialize)(&event) &&
           yaml_emitter_emit(emitter, &event);
}

static int append(void *buffer, unsigned char *bytes, size_t size)
{
    tu_buffer_add(buffer, bytes, size);
    return 1;
}

tu_status result_print(const importer *im, tu_buffer *yaml, tu_error *err)
{
    yaml_emitter_t emitter;
    yaml_event_t event;
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, append, yaml);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    bool good = yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING) &&
                yaml_emitter_emit(&emitter, &event) &&
                yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1) &&
                yaml_emitter_emit(&emitter, &event) && emit(&emitter, im->result) &&
                yaml_document_end_event_initialize(&event, 1) &&
                yaml_emitter_emit(&emitter, &event);
    yaml_emitter_delete(&emitter);
    return good ? TU_OK : tu_error_set(err, TU_E_INVALID, "a name cannot be written as YAML");
}
