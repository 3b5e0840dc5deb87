/* What a session does with the streams, tables and targets that the state describes. `run` carries
 * these decisions out, and `check` prints them. All are pure. */
#ifndef MODEL_PLANNER_H
#define MODEL_PLANNER_H

#include "model/table_state.h"

typedef struct stream_facts {
    bool follows_log;    /* the configuration asks for changes, not only for a snapshot */
    bool has_checkpoint; /* that is still to be used */
    bool starts_in_past; /* a new pipeline with `start: {position: ...}` */
    bool may_take_slot;  /* a slot of this name is the pipeline's, or the user has asked for it */
} stream_facts;

typedef enum stream_plan {
    STREAM_UNUSED,
    STREAM_RESUME,       /* from its checkpoint, which the source must still have */
    STREAM_START_AT,     /* from the configured position, which the source must still have */
    STREAM_CREATE,       /* a slot, unless another pipeline has left one of that name */
    STREAM_REPLACE_SLOT, /* a slot, in place of any that is there */
} stream_plan;

stream_plan plan_stream(stream_facts facts);

typedef struct table_facts {
    bool resyncs_all;
    bool has_gap;       /* a stream starts anew, so changes of the table may have been missed */
    bool is_first_plan; /* of this process */
    bool has_target;
    bool may_resume;     /* its unfinished snapshot can go on under a later one */
    bool has_lost_spool; /* which held changes that the checkpoint has passed */
} table_facts;

/* The event that the table gets, or TABLE_EVENTS if it goes on as it is. */
table_event plan_table(const table_state *state, table_facts facts);

typedef struct target_facts {
    bool takes_snapshot; /* else the table is only streamed */
    bool may_replace;    /* the pipeline made the sink's table, or the user has allowed it */
    bool can_inspect;    /* the sink; if not, the next three are not known */
    bool exists, has_rows;
    bool is_origin; /* another pipeline has filled the source's table from this one */
} target_facts;

typedef enum target_plan {
    PLAN_CREATE,
    PLAN_ADOPT,             /* the table that is there */
    PLAN_TRUNCATE,          /* for a sink that has no shadow tables */
    PLAN_SHADOW,            /* load a second table, and then swap */
    PLAN_REFUSE_ROWS,       /* it has rows that are not known to be the pipeline's */
    PLAN_REFUSE_LOST_ORIGIN /* a snapshot would rebuild the table that its own rows came from */
} target_plan;

target_plan plan_target(target_facts facts);

#endif
