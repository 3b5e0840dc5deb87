/* The changes of a partial JSON update: each replaces, inserts or removes what a path names. */
#include "source/mysql/json.h"

#include <ctype.h>
#include <jansson.h>

enum { DIFF_REPLACE, DIFF_INSERT, DIFF_REMOVE };

/* One step of a path: a key, or an index. */
typedef struct leg {
    bool is_key;
    cursor key;
    uint64_t index;
    bool from_end;
} leg;

static bool read_quoted(tu_arena *arena, cursor *path, cursor *key)
{
    const uint8_t *start = path->at++;
    while (cursor_left(path) && *path->at != '"')
        cursor_take(path, *path->at == '\\' ? 2 : 1);
    cursor_take(path, 1);
    json_t *text = json_loadb((const char *)start, (size_t)(path->at - start),
                              JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (!text)
        return false;
    size_t size = json_string_length(text);
    *key =
        cursor_over(memcpy(tu_arena_alloc(arena, size + 1), json_string_value(text), size), size);
    json_decref(text);
    return true;
}

static bool read_leg(tu_arena *arena, cursor *path, leg *l)
{
    *l = (leg){.is_key = cursor_accept(path, ".")};
    if (l->is_key && cursor_left(path) && *path->at == '"')
        return read_quoted(arena, path, &l->key);
    if (l->is_key) {
        size_t size = 0;
        while (size < cursor_left(path) && path->at[size] != '.' && path->at[size] != '[')
            size++;
        l->key = cursor_take(path, size);
        return true;
    }
    if (!cursor_accept(path, "["))
        return false;
    l->from_end = cursor_accept(path, "last-") || cursor_accept(path, "last");
    cursor_decimal(path, UINT32_MAX, &l->index); /* "last" may have no number */
    return cursor_accept(path, "]");
}

/* Members are in the order of their keys' lengths, then of their bytes. */
static bool key_precedes(cursor a, cursor b)
{
    return cursor_left(&a) != cursor_left(&b) ? cursor_left(&a) < cursor_left(&b)
                                              : memcmp(a.at, b.at, cursor_left(&a)) < 0;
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
    *found = *link &&
             (l->is_key ? cursor_equal((*link)->key, l->key) : !l->from_end || l->index < count);
    return link;
}

static bool apply(tu_arena *arena, node *at, uint8_t operation, cursor path, node *value)
{
    node **link = NULL;
    if (!cursor_accept(&path, "$"))
        return false;
    while (cursor_left(&path)) {
        leg l;
        bool found;
        if (!read_leg(arena, &path, &l))
            return false;
        /* A value that is not an array counts as its own first element. */
        if (!l.is_key && at->kind != NODE_ARRAY && !l.index)
            continue;
        if (at->kind != (l.is_key ? NODE_OBJECT : NODE_ARRAY))
            return false;
        link = seek(at, &l, &found);
        if (operation == DIFF_INSERT && !cursor_left(&path)) {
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

bool node_patch(tu_arena *arena, node *root, cursor diffs)
{
    while (cursor_left(&diffs)) {
        uint8_t operation = cursor_u8(&diffs);
        cursor path = cursor_take(&diffs, cursor_lenenc(&diffs));
        node *value = node_read(
            arena, cursor_take(&diffs, operation == DIFF_REMOVE ? 0 : cursor_lenenc(&diffs)));
        if (diffs.failed || !value || !apply(arena, root, operation, path, value))
            return false;
    }
    return true;
}
