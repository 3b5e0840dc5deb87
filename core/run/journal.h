/* The latest schema changes and what was decided for each, for people to read. They are kept in
 * state_dir. Nothing depends on them, so a failure to keep one is no failure of the run. */
#ifndef RUN_JOURNAL_H
#define RUN_JOURNAL_H

#include "run/context.h"

typedef enum journal_action {
    JOURNAL_APPLY,
    JOURNAL_KEEP,
    JOURNAL_RECOPY,
    JOURNAL_PARK,
    JOURNAL_ACTIONS
} journal_action;

extern const char *const journal_action_names[JOURNAL_ACTIONS];

/* Reads the file. Until then, entries are not kept. */
UNLOCKED void journal_open(context *cx);
/* Writes the entries that have been added since the last call. */
UNLOCKED void journal_save(context *cx);

/* `reason` may be NULL. */
LOCKED void journal_add(context *cx, const char *name, const char *change, journal_action action,
                        const char *reason);
/* For what a catalog poll finds, which may have been found or streamed before. It is left out if
 * the table's last entry says the same. */
LOCKED void journal_add_finding(context *cx, const char *name, const char *change,
                                journal_action action);
/* A list with the newest first. */
LOCKED json_t *journal_read(const context *cx);
/* How many entries with this action the process has added. */
LOCKED uint64_t journal_count(const context *cx, journal_action action);

#endif
