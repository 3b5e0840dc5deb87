/* The changes of a partial JSON update: each replaces, inserts or removes what a path names. */
#include "source/mysql/json.h"

#include <ctype.h>
#include <jansson.h>

enum { DIFF_REPLACE, DIFF_INSERT, DIFF_REMOVE };

/* One step of a path: a key, or an index. */
typedef struct leg {
    bool is_key;
    bytes key;
    uint64_t index;
    bool from_end;
} leg;

static bool accept(bytes *path, const char *word)
{
    size_t size = strlen(word);
    if (bytes_left(path) < size || memcmp(path->at, word, size) != 0)
        return false;
    path->at += size;
    return true;
}

static bool read_quoted(tu_arena *arena, bytes *path, bytes *key)
{
    const uint8_t *start = path->at++;
    while (bytes_left(path) && *path->at != '"')
        bytes_take(path, *path->at == '\\' ? 2 : 1);
    bytes_take(path, 1);
    json_t *text = json_loadb((const char *)start, (size_t)(path->at - start),
                              JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (!text)
        return false;
    size_t size = json_string_length(text);
    *key = bytes_over(memcpy(tu_arena_alloc(arena, size + 1), json_string_value(text), size), size);
    json_decref(text);
    return true;
}

static bool read_leg(tu_arena *arena, bytes *path, leg *l)
{
    *l = (leg){.is_key = accept(path, ".")};
    if (l->is_key && bytes_left(path) && *path->at == '"')
        return read_quoted(arena, path, &l->key);
    if (l->is_key) {
        size_t size = 0;
        while (size < bytes_left(path) && path->at[size] != '.' && path->at[size] != '[')
            size++;
        l->key = bytes_take(path, size);
        return true;
    }
    if (!accept(path, "["))
        return false;
    l->from_end = accept(path, "last-") || accept(path, "last");
    while (bytes_left(path) && isdigit(*path->at) && l->index <= UINT32_MAX)
        l->index = l->index * 10 + (uint64_t)(bytes_u8(path) - '0');
    return accept(path, "]");
}

/* Members are in the order of their keys' lengths, then of their bytes. */
static bool key_precedes(bytes a, bytes b)
{
    return bytes_left(&a) != bytes_left(&b) ? bytes_left(&a) < bytes_left(&b)
                                            : memcmp(a.at, b.at, bytes_left(&a)) < 0;
}

/* The link to the member that a leg names, or to the place where it would be put. */
static node **seek(node *parent, const leg *l, bool *found)
{
    node **link = &parent->first;
    uint64_t count = 0, index = l->index;
    for (const node *member = *link; member && l->from_end; member = member->next)
        count++;
    if (l->from_end)
        index = index < count ? count - 1 - index : 0;
    for (; *link && (l->is_key ? key_precedes((*link)->key, l->key) : index > 0); index--)
        link = &(*link)->next;
    *found =
        *link && (l->is_key ? bytes_equal((*link)->key, l->key) : !l->from_end || l->index < count);
    return link;
}

static bool apply(tu_arena *arena, node *at, uint8_t operation, bytes path, node *value)
{
    node **link = NULL;
    if (!accept(&path, "$"))
        return false;
    while (bytes_left(&path)) {
        leg l;
        bool found;
        if (!read_leg(arena, &path, &l))
            return false;
        /* What is no array counts as its own first element. */
        if (!l.is_key && at->kind != NODE_ARRAY && !l.index)
            continue;
        if (at->kind != (l.is_key ? NODE_OBJECT : NODE_ARRAY))
            return false;
        link = seek(at, &l, &found);
        if (operation == DIFF_INSERT && !bytes_left(&path)) {
            value->key = l.key;
            value->next = *link;
            *link = value;
            return !l.is_key || !found;
        }
        if (!found)
            return false;
        at = *link;
    }
    if (operation == DIFF_REMOVE && link)
        *link = at->next;
    else if (operation == DIFF_REPLACE)
        *at = (node){value->kind, value->type, value->value, at->key, value->first, at->next};
    else
        return false;
    return true;
}

bool node_patch(tu_arena *arena, node *root, bytes diffs)
{
    while (bytes_left(&diffs)) {
        uint8_t operation = bytes_u8(&diffs);
        bytes path = bytes_take(&diffs, bytes_packed(&diffs));
        node *value = node_read(
            arena, bytes_take(&diffs, operation == DIFF_REMOVE ? 0 : bytes_packed(&diffs)));
        if (diffs.broken || !value || !apply(arena, root, operation, path, value))
            return false;
    }
    return true;
}
