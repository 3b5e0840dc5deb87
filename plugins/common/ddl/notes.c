#include "common/ddl/notes.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *left, const void *right)
{
    const ddl_note *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->space, b->space);
}

void ddl_notes_free(ddl_notes *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        ddl_note_forget(notes, notes->all[i]);
    free(notes->all);
}

void *ddl_note_find(const ddl_notes *notes, const char *space, const char *name)
{
    void **found = tfind(&(ddl_note){.space = space, .name = name}, &notes->tree, compare);
    return found ? *found : NULL;
}

static void enter(ddl_notes *notes, ddl_note *note, const char *space, const char *name)
{
    ddl_note *other = ddl_note_find(notes, space, name);
    if (other)
        ddl_note_forget(notes, other);
    note->space = tu_arena_strdup(notes->arena, space);
    note->name = tu_arena_strdup(notes->arena, name);
    note->gone = false;
    if (!tsearch(note, &notes->tree, compare))
        abort(); /* out of memory, which ends the process as in tu_alloc */
}

void *ddl_note_renew(ddl_notes *notes, const char *space, const char *name)
{
    ddl_note *note = tu_arena_alloc(notes->arena, notes->note_size);
    enter(notes, note, space, name);
    TU_PUSH(notes->all, notes->count, note);
    return note;
}

void *ddl_note_get(ddl_notes *notes, const char *space, const char *name)
{
    void *note = ddl_note_find(notes, space, name);
    return note ? note : ddl_note_renew(notes, space, name);
}

void ddl_note_forget(ddl_notes *notes, ddl_note *note)
{
    if (!note->gone)
        tdelete(note, &notes->tree, compare);
    note->gone = true;
}

void ddl_note_move(ddl_notes *notes, ddl_note *note, const char *space, const char *name)
{
    ddl_note_forget(notes, note);
    enter(notes, note, space, name);
}

void ddl_notes_move_space(ddl_notes *notes, const char *from, const char *to)
{
    for (size_t i = 0; i < notes->count; i++) {
        ddl_note *note = notes->all[i];
        if (note->gone || strcmp(note->space, from) != 0)
            continue;
        if (to)
            ddl_note_move(notes, note, to, note->name);
        else
            ddl_note_forget(notes, note);
    }
}
