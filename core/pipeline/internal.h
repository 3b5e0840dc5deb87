/* The pipeline's members, and the calls between the files of this folder. */
#ifndef PIPELINE_INTERNAL_H
#define PIPELINE_INTERNAL_H

#include "capture/barrier.h"
#include "capture/lag.h"
#include "pipeline/pipeline.h"
#include "run/run.h"
#include "runtime/faults.h"
#include "runtime/thread.h"
#include "sink/durability.h"
#include "sink/targets.h"

struct pipeline {
    context *cx;
    capture *capture;
    catalog *catalog;
    sink_side *side;
    destination *destination;
    int lock_file;

    /* Only the supervisor, which is the thread that runs the pipeline, uses these. */
    handle *source, *sink;
    json_t *own_tables;        /* those that the last session filled, until the next has begun */
    int64_t snapshot_patience; /* how long the last try to get a snapshot was allowed */
    int64_t snapshot_backoff;  /* the last wait of tables that started over */
    /* A flush for which a source that polls has been read, in an earlier session. It only waits for
     * snapshots: another poll could ask for another re-snapshot, and so on without end. */
    uint64_t flush_polled;

    /* The engine lock guards these. */
    json_t *resyncs;        /* asked of the running pipeline: table names, or true for all */
    config *reloaded;       /* read on SIGHUP, for the next plan */
    int64_t planning_since; /* when the plan that is being made was begun, or 0 */
    bool is_verifying;
};

/* For the supervisor's loops, whose bodies wait for servers. Both give NULL past the last. */
UNLOCKED table *table_at(const pipeline *p, size_t index);
UNLOCKED stream *stream_at(const pipeline *p, size_t index);
/* Tells this state_dir from those of other processes, also on other hosts. */
json_t *pipeline_home(const pipeline *p);
/* TU_E_TABLE if any table is parked. */
UNLOCKED tu_status pipeline_check_parked(const pipeline *p, tu_error *err);

/* ---- session.c ---- */

typedef struct session_outcome {
    bool is_done; /* else a new plan is needed */
    bool has_run; /* it came as far as starting its threads */
} session_outcome;

UNLOCKED tu_status session_run(pipeline *p, session_outcome *outcome, tu_error *err);

/* ---- plan.c ---- */

/* Brings state, source and sink to where the threads can start. `*snapshot` names the snapshot that
 * p->source then holds, or is NULL; the caller frees it. */
UNLOCKED tu_status session_plan(pipeline *p, char **snapshot, tu_error *err);

/* ---- review.c: the steps of a plan that change only what is in memory, which `check` takes too
 * ---- */

/* Forgets the checkpoints that are no longer to be used. `*starts_streams` says that some stream
 * then has none. */
LOCKED void review_checkpoints(pipeline *p, bool *starts_streams);
/* Asks the source whether each stream can start where its plan says. */
UNLOCKED tu_status review_streams(pipeline *p, tu_error *err);
/* Sends the tables back to waiting whose snapshots cannot be built on. */
LOCKED void review_tables(pipeline *p, bool starts_streams);
LOCKED stream_plan review_stream(const pipeline *p, const stream *s);
/* Applies a change of the configuration to a table. */
UNLOCKED tu_status review_configuration(worker *w, table *t, tu_error *err);
/* TU_E_RECOPY if the target of a table that flows is not the one that its snapshot has filled. */
LOCKED tu_status review_target(const target *tg, tu_error *err);

/* ---- drop.c ---- */

/* At the start of a plan, with the state loaded: what `trueup drop` has retained for a target that
 * has since been emptied is forgotten, so that its records are read again. */
UNLOCKED tu_status dropped_review(pipeline *p, tu_error *err);

/* ---- retention.c ---- */

/* The thread that compares the source's log with `max_retained_log`, until the run ends. */
void *retention_main(void *argument);
/* TU_E_RANGE if the source keeps more for a stream than it may. */
tu_status retention_check(const config *c, const tu_lag *lag, tu_error *err);

#endif
