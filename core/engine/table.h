/* A table of the source, and the outputs, tables of the sink, that it feeds. The pipeline's lock
 * guards their members; they are freed only between sessions. */
#ifndef ENGINE_TABLE_H
#define ENGINE_TABLE_H

#include "config/config.h"
#include "stages/stages.h"

#include <jansson.h>
#include <stdio.h>

typedef struct pipeline pipeline;
typedef struct handle handle;
typedef struct table table;

typedef enum table_phase {
    TABLE_WAITING,  /* for a snapshot; its changes are dropped, as the copy will hold them */
    TABLE_COPYING,  /* its changes flow beside the copy */
    TABLE_SWAPPING, /* the copy is whole, and is being put in the target's place */
    TABLE_STREAMING,
    TABLE_PARKED,
    TABLE_LEFT /* no longer part of the pipeline; has no record */
} table_phase;

typedef enum doom { DOOM_NONE, DOOM_SHADOW, DOOM_TARGET } doom;

typedef struct output {
    table *table;     /* NULL if the table that fed it has left */
    char *table_name; /* of that table */
    char *name;       /* in the sink */
    tu_schema *given; /* what the source and the transforms make */
    tu_schema *saved; /* what the sink's table was made for; NULL if trueup never wrote to it */
    bool shadowed;    /* `saved` is the shadow's, and `replaced` that of the table in front of it */
    tu_schema *replaced;
    uint64_t copy_version; /* the table's when this was started */
    tu_target target;      /* whole once `open` */
    bool open;
    bool examined;
    bool predicted; /* known before any row led to it */
    tu_target_facts facts;
    bool is_origin;   /* see echo.h; as of the last time that it was opened */
    tu_schema *needs; /* `given` with the flags that unfit values need and it lacks; or NULL */
    tu_schema *grown; /* what drifting rows need, and only a new copy can give it; or NULL */

    bool has_lost_moved_rows; /* and the log has said so; only the writer uses it */
    bool upgrade_due; /* version 1.0 made the sink's table, and outputs_upgrade has not seen it */

    /* What outputs_settle is still to do in the sink, in this order. */
    bool swap_due;
    char *former_name;
    tu_schema *wanted;
    doom doom;

    /* Tables without a key. Only the writer uses these. */
    uint64_t changes, changes_pending; /* numbered so far: saved, and with the epoch in hand */
    int deferred;                      /* removals that wait for the end of the copy */
    size_t deferred_count;             /* of them, those whose epochs are committed */

    uint64_t lane_epoch; /* the queue's note of where this output's batches are */
    size_t lane;
} output;

/* A change of a table on its way to the writer. It owns `after` and `mark`. */
typedef struct event {
    table *table;
    tu_change_kind kind;
    tu_schema *after;
    char *mark;
    uint32_t unseen;
    uint64_t floor; /* of a truncation, if the source gives the versions */
    bool is_echo;   /* the target has it already */
} event;

void event_clear(event *e);

typedef struct chunk {
    char *token;
    bool taken, done;
    bool is_unread; /* it was split under the present snapshot, and no copier has begun it */
} chunk;

struct table {
    char *name;
    const table_config *config;
    table_phase phase;
    char *id;
    tu_schema *whole;  /* as the source has it; this and `mark` hold at the stream's position */
    tu_schema *schema; /* as it is asked of the source; NULL before the first survey */
    char *mark;
    char *target; /* the name that its target kept through a rename, or NULL */
    char *stream;
    char *origin; /* as the last catalog poll gave it; it is not saved */
    char *after;  /* the position of its copy's snapshot */
    /* That of the later snapshot under which the copy went on, if the sink logs changes. A row that
     * was updated in between may be in neither. */
    char *resumed_at;
    uint64_t copy_version; /* of its copied rows; 0 if it never had a target */
    bool copied;           /* its outputs hold all of its rows, not only those that changed */
    bool replace;          /* the user has allowed a new copy to replace rows in the sink */
    bool rekeyed;          /* its keys may not mean the rows that they do in its outputs */
    bool keeps_rows;       /* its outputs differ from it, as `schema_changes` asked */
    bool listed;           /* by the last survey */
    bool declined;         /* it is new, and `schema_changes` does not let it in by itself */
    bool noticed;
    json_t *widened_keys; /* by column id, the type that a key's value did not fit; or NULL */
    int copiers;          /* how many are writing to its outputs */
    bool starts_over;     /* its snapshot was given up in this session, with rows already read */
    /* The configuration under which its rows were written. Both are 0 if that is not known. */
    uint64_t fingerprint; /* config_fingerprint */
    int unfit_policy;     /* its tu_unfit, plus 1 */

    /* What a survey saw and the stream has not told; `kind` is 0 if there is nothing. It counts
     * once the stream has passed `drift_at`, unless the stream tells of a change before that. */
    event drift;
    char *drift_at;
    char *seen;       /* the mark at the last survey, if that was not `mark` */
    bool undisturbed; /* the stream has told of none since the survey began */

    chunk *chunks;
    size_t chunk_count, chunks_done;
    uint64_t row_estimate, rows_copied, changes, unfit_values;
    int64_t read_back_at; /* tu_clock_ms, when the source last gave values that its log lacked */
    int64_t parked_since;
    char *parked_reason, *parked_hint;
    output **outputs;
    size_t output_count;
};

table *table_find(pipeline *p, const char *name);
/* NULL also for one that has left. */
table *table_find_live(pipeline *p, const char *name);
/* A new table starts out waiting, and takes the place of one of its name that has left. */
table *table_add(pipeline *p, const char *name);
void table_free(table *t);
/* Whether its changes are wanted. */
bool table_flows(pipeline *p, const table *t);
/* Whether its copy can go on under a later snapshot. */
bool table_is_resumable(const pipeline *p, const table *t);
/* Whether all of its chunks are in the sink, and the writer is yet to end the copy. */
bool table_is_copied(const table *t);
size_t tables_in(pipeline *p, table_phase phase);

/* Each of these puts the table's record. */
void table_save(pipeline *p, const table *t);
void table_enter(pipeline *p, table *t, table_phase phase);
/* Parks it for TU_E_TABLE, and has it copied again for TU_E_RECOPY. Gives TU_OK for these two
 * and for TU_OK, and any other status as it is; these two as well, if the source cannot copy. */
tu_status table_absorb(pipeline *p, table *t, tu_status st, const tu_error *err);
/* Takes it out of the pipeline. Its targets are dropped if `drops`, else kept. */
void table_leave(pipeline *p, table *t, bool drops);
/* Puts the shape that the source has given, and the one that was made of it. */
void table_reshape(table *t, const tu_schema *whole, const tu_schema *shaped, const char *mark);
/* Whether its rows would differ if they were written under these options and this name. */
bool table_is_outdated(const pipeline *p, const table *t, const table_config *options,
                       const char *qualified);
/* Notes that its rows are those of the present configuration. */
void table_note_configuration(const pipeline *p, table *t);
void table_forget_drift(pipeline *p, table *t);
char *chunk_key(const table *t, size_t index);

/* The output for rows of this schema. It asks nothing of the sink. */
tu_status output_for(pipeline *p, table *t, const tu_schema *schema, output **found, tu_error *err);
/* The output that `t` has for rows of this name, or NULL. `t` may be NULL. It needs the lock. */
output *table_output(const table *t, const char *qualified);
output *output_add(pipeline *p, const char *name, const char *table_name);
void output_free(output *o);
void output_save(pipeline *p, const output *o);
/* Replaces `given`. Its columns keep what they have gained for unfit values. It needs the lock. */
void output_set_given(output *o, const tu_schema *schema);
char *output_name(const pipeline *p, const table *t, const tu_schema *schema);
/* Whether the sink's table was made for the table's present copy. It needs the lock. */
bool output_is_started(const output *o);
bool output_has_identity(const output *o);
/* Makes `target` say what the output now is. */
void output_describe(pipeline *p, output *o);
/* TU_E_TABLE if a target's highest version leaves too few above it. */
tu_status output_judge_version(const char *name, uint64_t version, tu_error *err);
/* Looks at the sink's table before a new copy, and lifts the versions above what it holds. */
tu_status output_examine(handle *sink, output *o, tu_error *err);
/* What a new copy would do, or TU_E_TABLE. `copies` is false for a table that is only followed. */
tu_status output_first_step(const pipeline *p, const output *o, bool copies, tu_change_kind *kind,
                            tu_error *err);
/* Replaces `target->stored` with what the sink answers. */
tu_status target_bind(handle *sink, tu_target *target, tu_error *err);
tu_status output_bind(handle *sink, output *o, tu_error *err);
/* Makes it ready for rows: created, adopted or shadowed if the table's copy is new to it. */
tu_status output_open(handle *sink, output *o, tu_error *err);
/* Notes that the sink's table is about to be created, so that it is known for ours after a crash.
 */
void output_announce(pipeline *p, output *o);
/* Binds an open output anew, after the sink's table may have been altered by someone else. */
tu_status output_recheck(handle *sink, output *o, tu_error *err);
/* Gives the change to the sink. Its schemas are those of the source and the transforms. */
tu_status output_apply(handle *sink, output *o, tu_change change, tu_error *err);
bool output_is_settled(const output *o);
/* Saves what is due to the sink's tables, and does it. Not for two threads at once. */
tu_status outputs_settle(handle *sink, tu_error *err);

/* Has the sink upgrade the tables that an earlier release made. Only a plan calls this. */
tu_status outputs_upgrade(handle *sink, tu_error *err);
/* The same for one output. A fault of its table is logged, and leaves the upgrade due. */
tu_status output_upgrade(handle *sink, output *o, tu_error *err);
/* Reports what the sink has to say of the output's table, and of its upgrade. */
tu_status output_check_target(handle *sink, const output *o, tu_report *report, tu_error *err);

/* For a pipeline that is `shared`. The second raises `*version` to the highest in that target. */
tu_status shared_open(handle *sink, output *o, tu_error *err);
tu_status shared_highest(handle *sink, const tu_schema *schema, uint64_t *version, tu_error *err);
tu_status shared_truncate(handle *sink, const tu_schema *schema, uint64_t floor, tu_error *err);

/* For schemas that drift. The first gives the output a shape before any row is seen. */
tu_status drift_meet(pipeline *p, output *o, const tu_schema *schema, tu_error *err);
/* Has the output's shape take these rows. An ALTER may then be due, for outputs_settle. */
tu_status drift_admit(pipeline *p, output *o, const batch_list *batches, tu_error *err);
/* Whether its copy now only learns the shape of its rows, for the next. */
bool table_is_outgrown(pipeline *p, const table *t);

/* A schema as the sink is told of it, with the columns that the engine adds. The caller unrefs it.
 */
tu_schema *schema_for_sink(const pipeline *p, const tu_schema *schema);
/* Unrefs `*place`, and stores a reference to `schema` there. */
void schema_replace(tu_schema **place, const tu_schema *schema);

/* Records, to and from JSON. */
json_t *table_to_json(const table *t);
json_t *output_to_json(const output *o);
tu_status table_from_json(table *t, const json_t *json, tu_error *err);
tu_status output_from_json(output *o, const json_t *json, tu_error *err);

#endif
