/* A story is a scripted history of one table. A source replays it to the engine. */
#ifndef CONFORM_STORY_H
#define CONFORM_STORY_H

#include "conform/trial.h"

enum { STORY_IDS = 400 };

typedef enum action {
    DO_END,
    /* To the rows `first` to `last`. */
    DO_INSERT,
    DO_UPDATE,
    DO_TOUCH, /* an update that leaves a value out */
    DO_MOVE,  /* the same, to a key that is STORY_IDS / 2 higher */
    DO_DELETE,
    DO_VANISH, /* a delete that the log does not show */
    /* To the table. */
    DO_TRUNCATE,
    DO_ADD_COLUMN,
    DO_RENAME_COLUMN,
    DO_WIDEN_COLUMN,
    DO_DROP_COLUMN,
    DO_RENAME_TABLE,
    DO_RUN /* a pipeline catches up, with the injected fault `first` */
} action;

typedef struct step {
    action action;
    int first, last;
} step;

typedef struct story {
    const step *steps;
    const char *tag;
    bool keyless, all_types;
    size_t now; /* the number of steps applied; positions are such numbers too */
} story;

/* The table as it is now. The caller unrefs it. */
tu_schema *story_schema(const story *s);
/* The table's rows with ids up to `last_id`, in the columns of `schema`. */
tu_batch *story_rows(const story *s, const tu_schema *schema, int last_id);
/* For each row, a marker text that occurs in its current version and in no earlier one. */
lines story_marks(const story *s);
/* The source plugin, whose configuration is the story. With `dies`, the process is killed as soon
 * as the story's end is acknowledged. */
const plugin *story_source(bool dies);

#endif
