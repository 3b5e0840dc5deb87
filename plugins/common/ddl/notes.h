/* What a parser remembers about named objects during one call, beyond the schemas that the receiver
 * keeps. A dialect's own note begins with a ddl_note. Notes live as long as the arena. */
#ifndef COMMON_DDL_NOTES_H
#define COMMON_DDL_NOTES_H

#include <trueup/arena.h>

typedef struct ddl_note {
    const char *space, *name;
    bool gone;        /* dropped, so its name no longer finds this note */
    bool skipped;     /* a view, a sequence, a temporary or foreign table */
    bool partial;     /* what the receiver has of it may lack columns */
    uint32_t highest; /* of all column ids so far, so that a dropped one is not reused */
} ddl_note;

typedef struct ddl_notes {
    tu_arena *arena;
    size_t note_size;
    void *tree;
    ddl_note **all; /* in the order of creation, including dropped ones */
    size_t count;
} ddl_notes;

void ddl_notes_free(ddl_notes *notes);
void *ddl_note_find(const ddl_notes *notes, const char *space, const char *name);
/* Makes a zeroed one if there is none. */
void *ddl_note_get(ddl_notes *notes, const char *space, const char *name) TU_NONNULL;
/* A zeroed one, in the place of any other of that name. */
void *ddl_note_renew(ddl_notes *notes, const char *space, const char *name) TU_NONNULL;
void ddl_note_forget(ddl_notes *notes, ddl_note *note);
void ddl_note_move(ddl_notes *notes, ddl_note *note, const char *space, const char *name);
/* Moves all notes of a space to another, or with NULL forgets them. */
void ddl_notes_move_space(ddl_notes *notes, const char *from, const char *to);

#endif
