/* Plans an ALTER or a re-snapshot of a target table. All functions are pure: a sink reads its own
 * catalog, and writes and runs its own SQL. Results live in the arena or in the change's schemas.
 */
#ifndef COMMON_TARGET_PLAN_H
#define COMMON_TARGET_PLAN_H

#include <trueup/arena.h>
#include <trueup/change.h>

/* Appended to the name of a sink-only column when a source column needs that name. */
#define KEPT_SUFFIX "__kept"

typedef struct target_dialect {
    /* The name in the sink of a schema's column. Without this function, it is the source's name. */
    const char *(*column_name)(tu_arena *arena, const tu_schema *schema, size_t index);
    /* Optional: a second column that the sink derives from that column, or NULL. */
    const char *(*companion_name)(tu_arena *arena, const tu_schema *schema, size_t index);
    /* Optional: shortens a name to the server's limit. */
    const char *(*fit_name)(tu_arena *arena, const char *name);
    bool (*has_column)(const void *table, const char *name);
    /* Each column is modified right after its rename, so all additions come last. */
    bool modifies_in_old_order;
} target_dialect;

typedef enum step_kind {
    STEP_END,
    STEP_KEEP, /* the source has dropped the column, and the sink keeps its values */
    STEP_DROP,
    STEP_RENAME,
    STEP_MODIFY, /* for every column in both schemas: only the sink knows if its type must change */
    STEP_ADD
} step_kind;

typedef struct column_step {
    step_kind kind;
    const tu_column *was, *now; /* in `before` and `after`; NULL where the column is missing */
    size_t old_index, new_index;
} column_step;

/* The column of `schema` that has the same id, or NULL. `schema` may be NULL. */
const tu_column *counterpart(const tu_schema *schema, const tu_column *column);
/* The steps up to STEP_END. Names are freed before any column is added. */
const column_step *alter_plan(const target_dialect *d, tu_arena *arena, const tu_change *change);
/* The new name for a column of `table` that is in the way of one in the change's new schema. */
const char *alter_kept_name(const target_dialect *d, tu_arena *arena, const tu_change *change,
                            const void *table, const char *name);

/* The schema of the table that the shadow table replaces. */
const tu_schema *shadow_old_schema(const tu_change *change);
/* The old schema's column if its type is unchanged, else NULL. */
const tu_column *shadow_unchanged_column(const tu_change *change, const tu_column *now);
bool shadow_keeps_key(const tu_change *change);
/* Whether the old rows can be joined to the new ones by key, to copy what only they have. */
bool shadow_joins_by_key(const tu_change *change);
/* The column of `schema` that fills the table's column `name`, or NULL if that is sink-only. */
const tu_column *shadow_source_column(const target_dialect *d, tu_arena *arena,
                                      const tu_schema *schema, const char *name);

#endif
