/* Looks up entries, and converts them by the tables of rules. */
#include "import/importer.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

const char *keep(importer *im, tu_buffer *text)
{
    const char *kept = tu_arena_strdup(im->arena, tu_buffer_text(text));
    tu_buffer_free(text);
    return kept;
}

void texts_add(importer *im, texts *list, const char *text)
{
    /* The room doubles whenever the count is a power of two. */
    if (!(list->count & (list->count - 1))) {
        const char **items = tu_arena_alloc(im->arena, (2 * list->count + 1) * sizeof *items);
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        list->items = items;
    }
    list->items[list->count++] = text;
}

texts texts_split(importer *im, const char *text, char separator)
{
    texts parts = {0};
    while (text && *text) {
        size_t size = 0;
        text += strspn(text, " \t\r\n");
        for (int depth = 0; text[size] && (depth > 0 || text[size] != separator); size++) {
            depth += (strchr("([{", text[size]) != NULL) - (strchr(")]}", text[size]) != NULL);
            size += text[size] == '\\' && text[size + 1];
        }
        const char *next = text + size + (text[size] != '\0');
        while (size && isspace((uint8_t)text[size - 1]))
            size--;
        if (size)
            texts_add(im, &parts, tu_arena_strndup(im->arena, text, size));
        text = next;
    }
    return parts;
}

static entry *find(const importer *im, const char *keys)
{
    for (size_t size; *keys; keys += size + (keys[size] == ' ')) {
        size = strcspn(keys, " ");
        const int64_t *place = tu_map_find(&im->by_key, keys, size);
        if (place && *im->entries[*place].value)
            return &im->entries[*place];
    }
    return NULL;
}

const char *peek(const importer *im, const char *keys)
{
    const entry *e = find(im, keys);
    return e ? e->value : NULL;
}

const char *take(importer *im, const char *keys)
{
    entry *e = find(im, keys);
    if (e && e->status == ENTRY_PENDING)
        e->status = ENTRY_IMPORTED;
    return e ? e->value : NULL;
}

bool is_set(const importer *im, const char *keys, const char *value)
{
    const char *found = peek(im, keys);
    return found && strcasecmp(found, value) == 0;
}

const char *take_or_ask(importer *im, const char *keys, const char *variable, const char *what)
{
    const char *value = take(im, keys);
    if (value)
        return value;
    add_task(im, "replace ${%s} by %s", variable, what);
    return tu_arena_format(im->arena, "${%s}", variable);
}

static void set_status(entry *e, entry_status how, const char *why)
{
    e->status = how;
    e->why = why;
}

void mark_not_imported(importer *im, const char *keys, const char *why)
{
    entry *e = find(im, keys);
    if (e)
        set_status(e, ENTRY_NOT_IMPORTED, why);
}

void add_task(importer *im, const char *format, ...)
{
    tu_buffer line = {0};
    va_list arguments;
    tu_buffer_add_text(&line, "to do: ");
    va_start(arguments, format);
    tu_buffer_vprintf(&line, format, arguments);
    va_end(arguments);
    tu_buffer_add_char(&line, '\n');
    if (!strstr(tu_buffer_text(&im->tasks), tu_buffer_text(&line)))
        tu_buffer_add(&im->tasks, line.data, line.size);
    tu_buffer_free(&line);
}

static void import_choice(importer *im, const rule *r, const char *path, entry *e)
{
    texts values = texts_split(im, r->values, ' ');
    set_status(e, ENTRY_NOT_IMPORTED, r->why ? r->why : "trueup has no equivalent for its value");
    for (size_t i = 0; i < values.count; i++) {
        const char *theirs = values.items[i], *ours = theirs + strcspn(theirs, "=");
        if (fnmatch(tu_arena_strndup(im->arena, theirs, (size_t)(ours - theirs)), e->value,
                    FNM_CASEFOLD) != 0)
            continue;
        set_status(e, *ours ? ENTRY_IMPORTED : ENTRY_NEEDLESS, NULL);
        if (*ours)
            result_set(im, path, ours + 1);
        return;
    }
}

static void import_number(importer *im, const rule *r, const char *path, entry *e)
{
    const char *unit = r->conversion == AS_MILLISECONDS ? "ms"
                       : r->conversion == AS_SECONDS    ? "s"
                                                        : "";
    int64_t max = r->max ? r->max : INT32_MAX;
    char *end;
    int64_t number = strtoll(e->value, &end, 10);
    if (*end || number < r->min || number > max)
        set_status(e, ENTRY_NOT_IMPORTED,
                   tu_arena_format(im->arena, "trueup takes a number from %" PRId64 " to %" PRId64,
                                   r->min, max));
    else
        result_set(im, path, tu_arena_format(im->arena, "%" PRId64 "%s", number, unit));
}

/* Imports the first of several URLs, without its login and its query, which may hold a secret. */
static void import_url(importer *im, const char *path, entry *e)
{
    const char *start = strstr(e->value, "://"), *sign = strrchr(e->value, '@');
    start = start ? start + strlen("://") : e->value;
    const char *host = sign && sign >= start ? sign + 1 : start;
    size_t size = strcspn(host, ",?");
    result_set(
        im, path,
        tu_arena_format(im->arena, "%.*s%.*s", (int)(start - e->value), e->value, (int)size, host));
    if (host != start || host[size])
        set_status(e, ENTRY_NOT_IMPORTED,
                   "trueup has taken its first address, without any login or query");
}

static void apply_rule(importer *im, const rule *r, const char *section, entry *e)
{
    const char *path = tu_arena_format(im->arena, "%s/%s", section, r->to ? r->to : "");
    e->status = ENTRY_IMPORTED;
    if (r->conversion == NEEDLESS || !*e->value)
        e->status = ENTRY_NEEDLESS;
    else if (r->conversion == AS_TEXT)
        result_set(im, path, e->value);
    else if (r->conversion == AS_LIST)
        result_set_list(im, path, texts_split(im, e->value, ','));
    else if (r->conversion == AS_URL)
        import_url(im, path, e);
    else if (r->conversion == AS_SECRET)
        result_set_secret(im, path, e->value, e->key);
    else if (r->conversion == AS_CHOICE)
        import_choice(im, r, path, e);
    else
        import_number(im, r, path, e);
}

void rules_apply(importer *im, const char *section, const rule *rules)
{
    for (const rule *r = rules; r->keys; r++) {
        texts keys = texts_split(im, r->keys, ' ');
        for (size_t k = 0; k < keys.count; k++)
            for (entry *e = im->entries; e < im->entries + im->count; e++)
                if (e->status == ENTRY_PENDING && fnmatch(keys.items[k], e->key, 0) == 0)
                    apply_rule(im, r, section, e);
    }
}
