/* What the engine's threads share. README.md in this folder gives the threads and the rules. */
#ifndef ENGINE_PIPELINE_H
#define ENGINE_PIPELINE_H

#include "config/config.h"
#include "engine/durability.h"
#include "engine/journal.h"
#include "engine/lag.h"
#include "engine/lineage.h"
#include "engine/queue.h"
#include "engine/state.h"
#include "engine/table.h"
#include "engine/tally.h"
#include "engine/verified.h"
#include "runtime/files.h"
#include "runtime/thread.h"
#include "util/json.h"
#include "util/log.h"

#include <stdatomic.h>

typedef struct handle handle;

typedef struct stream {
    pipeline *pipeline;
    char *name;
    char *saved;                /* the position that the sink holds; NULL before the first */
    char *read;                 /* the position up to which changes are queued */
    bool whole;                 /* `read` lies between two transactions */
    bool live;                  /* connected to the source */
    char *goal;                 /* what a flush waits for */
    char *limit;                /* a hold lets it read no further */
    bool polling, polls_freely; /* it is in a `poll`; in one that has no limit */
    bool altering;              /* it waits for the writer to carry out its changes */
    stream_lag lag;
    stream_durability durability;
    thread *runner;
} stream;

struct pipeline {
    config *config;
    const tu_source_ops *source_ops;
    const tu_sink_ops *sink_ops;
    tu_sink_traits traits;
    bool shared;               /* other processes may fill the same targets: share.c */
    tu_sink_ops stateless_ops; /* the sink's then, so that the state stays in state_dir */
    int64_t reread_at;         /* when the writer last had rows read again, in place of failing */
    bool until_caught_up;
    bool is_check; /* it only reports what a run would do */
    int lock_file;

    atomic_bool stopping;  /* the run is to end */
    atomic_bool ending;    /* the session is to end: reading and copying stop */
    atomic_bool abandoned; /* the writer's time to finish is up */

    state state;
    _Atomic int64_t state_checked_at; /* when the sink was last seen to have it */
    _Atomic int64_t committed_at;     /* when it last took a commit of the state */
    lock *sink_turn;                  /* held through an epoch, if the sink takes one at a time */
    lock *outputs_lock;               /* held while an output is opened */
    handle *source, *sink;            /* the supervisor's */

    lock *lock; /* guards all below; recursive */
    condition *changed;
    table **tables;
    size_t table_count;
    tu_map table_index;
    output **outputs;
    size_t output_count;
    tu_map output_index;
    stream *streams;
    size_t stream_count;
    queue queue;
    lineage lineage;
    durability durability;

    bool loaded_once;    /* the state has been read, so the tables are known */
    bool planned_once;   /* in this process */
    bool has_claimed;    /* the source, in this process */
    bool owns_source;    /* no other process had it, when it was last claimed */
    bool source_differs; /* it is not the one that the state belongs to */
    bool position_lost;  /* and the next plan is to start the streams anew */
    bool in_session;     /* tables and streams are those of a running session */
    bool reading;        /* this session reads the streams */
    bool writer_done;    /* it commits no more epochs */
    bool writer_gone;
    tu_error failure;         /* why the session ends, if not by wish */
    tu_error trouble;         /* what is being retried */
    int64_t stalled_since;    /* when the writer began to fail, or 0 */
    int64_t working_since;    /* when it began what it has in hand */
    int64_t planning_since;   /* when the plan that is being made was begun, or 0 */
    int64_t unanswered_since; /* since when the source owes the supervisor its head, or 0 */
    uint64_t flushes_asked, flushes_done;
    /* A flush for which a source that polls has been read, in an earlier session. It only waits for
     * snapshots: another poll could ask for another re-snapshot, and so on without end. */
    uint64_t flush_polled;
    uint64_t last_flush; /* the run ends with this one; 0 if it does not end by itself */
    bool hurry;          /* a flush waits: commit without delay */
    json_t *resyncs;     /* asked of the running pipeline: table names, or true for all */
    json_t *own_tables;  /* those that the last session filled, until the next has begun */
    config *reloaded;    /* read on SIGHUP, for the next plan */
    size_t drift_count;  /* of tables that have some */
    bool survey_due;     /* the stream has told of a new table */
    bool prepare_due;    /* a survey has seen a change that the stream has not told */
    int64_t snapshot_patience;
    int64_t snapshot_backoff;    /* the last wait of tables that started over after a yield */
    uint64_t holds_made, holder; /* the number of the hold that is on, or 0 */
    int64_t hold_until;
    bool hold_pinned;     /* its holder is writing to the sink, so nothing may end it */
    bool halted;          /* the hold wants the streams to stop where they are */
    int64_t paused_until; /* by the operator; 0 if it is not paused */
    size_t chunks_in_hand;
    bool verifying;
    atomic_bool repair_pending; /* values in the sink may be wrong, so no change takes one over */
    verified verified;
    json_t *counters;
    tally tally;
    journal journal;
};

pipeline *pipeline_new(config *c);
void pipeline_free(pipeline *p);

/* Takes the lock in state_dir. TU_E_BUSY if another process has it. Without `create`, a state_dir
 * that does not exist is left so. */
tu_status pipeline_take_lock(pipeline *p, bool create, tu_error *err);
/* Becomes the owner on the source, which also keeps out processes of other folders and hosts.
 * The caller frees `identity`, which is NULL if the source has none. */
tu_status pipeline_claim(pipeline *p, char **identity, tu_error *err);
/* Tells this state_dir from those of other processes, also on other hosts. */
json_t *pipeline_home(const pipeline *p);
/* Asks the source how it compares names. It comes before any use of the configuration's names. */
tu_status pipeline_learn_name_rules(pipeline *p, tu_error *err);
/* Reads the state from the sink, in place of the tables and streams in memory. */
tu_status pipeline_load(pipeline *p, tu_error *err);
void pipeline_unload(pipeline *p);
/* Opens p->source and p->sink where they are not open. */
tu_status pipeline_open(pipeline *p, tu_error *err);

/* Runs sessions until the pipeline is stopped, has done its work, or fails. */
tu_status pipeline_run(pipeline *p, tu_error *err);
/* Safe in any thread. The second call gives up the last commit. */
void pipeline_stop(pipeline *p);
/* Returns when all that the source had committed is in the sink, or a table is parked; or when the
 * socket `asker` is closed at its other end. */
tu_status pipeline_flush(pipeline *p, int asker, tu_error *err);
/* Returns when nothing more is read, and all that was is in the sink. 0 is for no time limit. */
tu_status pipeline_pause(pipeline *p, int64_t milliseconds, tu_error *err);
tu_status pipeline_resume(pipeline *p, tu_error *err);
bool pipeline_is_paused(pipeline *p);
/* A pause as it outlives the process. The first two need the lock; `pause_end` is in milliseconds
 * since 1970, for a pause that has one. */
void pause_save(const pipeline *p);
int64_t pause_end(const pipeline *p);
void pause_recall(pipeline *p);
tu_status pause_forget(const pipeline *p, tu_error *err);
/* `tables` is a list of names, or true for all. */
tu_status pipeline_resync(pipeline *p, const json_t *tables, tu_error *err);
tu_status pipeline_resync_stopped(pipeline *p, const json_t *tables, tu_error *err);
/* Reads the configuration's file again, and has the next plan take its tables. */
void pipeline_reload(pipeline *p);
void pipeline_apply_resync(pipeline *p, const json_t *tables);
tu_status pipeline_query(pipeline *p, const char *sql, bool pretty, tu_buffer *out, tu_error *err);
/* The document of `trueup status --json`. With `ask_source` it waits for the source's figures. */
json_t *pipeline_status(pipeline *p, bool running, bool ask_source);
/* In a word, why a running pipeline cannot do its work, or NULL. It needs the lock. */
const char *pipeline_unreadiness(const pipeline *p);
/* Its parts, for one who asks often. The first gives only `streams` and `problems`, as they are
 * known without the source. The second adds the source's figures to a document, and opens `*source`
 * if it must. The third takes them from another document. The last sums the streams up. */
json_t *status_outline(pipeline *p);
void status_measure(pipeline *p, handle **source, const atomic_bool *cancel, json_t *status);
void status_take_figures(json_t *status, const json_t *measured);
void status_conclude(json_t *status);
void pipeline_check(pipeline *p, tu_report *report);

void pipeline_lock(pipeline *p);
void pipeline_unlock(pipeline *p);
/* The lock, and more: all records that are put until the release are saved together. */
void pipeline_hold(pipeline *p);
void pipeline_release(pipeline *p);
/* Every wait has a timeout, so waking only saves time. */
void pipeline_wake(pipeline *p);
/* Waits for a change, with the lock held once. */
void pipeline_wait(pipeline *p, int64_t milliseconds);
/* Ends the session. The first failure is the one that counts. */
void pipeline_fail(pipeline *p, const tu_error *err);
/* TU_E_TABLE if any table is parked. */
tu_status pipeline_judge_parked(pipeline *p, tu_error *err);
/* Whether `run` would answer this failure by copying every table anew. */
bool pipeline_mends(pipeline *p, tu_status st);
/* Adds the `resync` remedy to a TU_E_POSITION_LOST. */
void pipeline_advise(pipeline *p, tu_error *err);
/* "trueup resync FILE TABLE", or with --all for NULL. The caller frees it. */
char *pipeline_resync_command(const pipeline *p, const char *table_name);

/* The thread that holds the source's log against `max_retained_log`, until the run ends. */
void *retention_main(void *argument);
/* TU_E_RANGE if the source keeps more for a stream than it may. */
tu_status retention_judge(const pipeline *p, const tu_lag *lag, tu_error *err);

/* The names of the streams, which the caller unrefs whatever the result. `source` may be NULL. */
tu_status streams_list(handle *source, json_t **names, tu_error *err);
/* The first stream if there is none of that name. */
stream *stream_find(pipeline *p, const char *name);

/* Whether a hold or a pause keeps it from reading on. It needs the lock. */
bool stream_is_held(const stream *s);

typedef struct retry {
    int64_t since, delay, logged_at, tried_at;
} retry;

/* After a TU_E_RETRY: logs, waits, and gives true. Gives false for any other failure, when
 * `cancel` is set, or when the time for retries is up; `err` then says which. */
bool retry_again(pipeline *p, retry *r, const atomic_bool *cancel, tu_error *err);
/* After a success. */
void retry_reset(pipeline *p, retry *r);

#endif
