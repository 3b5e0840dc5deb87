#include "common/ddl/syntax.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct ddl_entry {
    const char *text;
    size_t size;
    int symbol;
};

ddl_list ddl_list_add(tu_arena *arena, ddl_list list, ddl_name name)
{
    ddl_name *item = tu_arena_alloc(arena, sizeof *item);
    *item = name;
    item->next = NULL;
    if (list.last)
        list.last->next = item;
    return (ddl_list){list.first ? list.first : item, item};
}

static int compare(const void *left, const void *right)
{
    const struct ddl_entry *a = left, *b = right;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return strncasecmp(a->text, b->text, a->size);
}

void ddl_vocabulary_add(ddl_vocabulary *v, const char *name, int symbol)
{
    struct ddl_entry entry = {name, strlen(name), symbol};
    TU_PUSH(v->entries, v->count, entry);
    size_t place = v->count - 1;
    for (; place > 0 && compare(&v->entries[place - 1], &entry) > 0; place--)
        v->entries[place] = v->entries[place - 1];
    v->entries[place] = entry;
}

void ddl_vocabulary_free(ddl_vocabulary *v)
{
    free(v->entries);
}

int ddl_vocabulary_find(const ddl_vocabulary *v, const ddl_reader *r, size_t at, int otherwise)
{
    const ddl_token *token = ddl_token_at(r, at);
    if (token->kind == DDL_WORD && at > 0 && ddl_is(r, at - 1, "."))
        return otherwise;
    struct ddl_entry wanted = {r->text + token->offset, token->size, 0};
    const struct ddl_entry *found = bsearch(&wanted, v->entries, v->count, sizeof wanted, compare);
    return found ? found->symbol : otherwise;
}
