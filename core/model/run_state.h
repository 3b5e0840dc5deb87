/* The life cycle of a run: one process's work on a pipeline, as a loop of sessions. A session loads
 * the state, makes a plan, and runs its threads. docs/architecture.md has the diagram. */
#ifndef MODEL_RUN_STATE_H
#define MODEL_RUN_STATE_H

#include <trueup/base.h>

typedef enum run_phase {
    RUN_IDLE, /* before the first session, between two, and after the last */
    RUN_PLANNING,
    RUN_RUNNING,
    RUN_DRAINING,  /* nothing more is read, and what has been is written */
    RUN_ABANDONING /* the time for that is up, so calls to the sink are cancelled */
} run_phase;

typedef struct run_state {
    run_phase phase;
    int stop_requests;
    bool has_failed;       /* the session, or the next one if none is running */
    bool has_planned;      /* some session of this run has had a plan */
    bool has_claimed;      /* some session of this run has owned the source */
    bool owns_source;      /* no other process had it when it was last claimed */
    bool is_other_source;  /* it is not the server that the state belongs to */
    bool is_position_lost; /* the next plan is to start the streams anew */
} run_state;

typedef enum run_event {
    RUN_SESSION_BEGUN,
    RUN_PLAN_MADE,
    RUN_SESSION_CLOSING, /* its work is done, or it needs a new plan */
    RUN_DRAIN_TIMED_OUT,
    RUN_SESSION_ENDED,
    RUN_FAILED,
    RUN_STOP_ASKED, /* the second gives up the last commit */
    RUN_FINISHED,
    RUN_SOURCE_CLAIMED,
    RUN_SOURCE_TAKEN, /* by another process */
    RUN_SOURCE_IS_SAME,
    RUN_SOURCE_IS_OTHER,
    RUN_POSITION_LOST,
    RUN_STATE_IS_NEWER, /* another process has gone on since, so an earlier loss says nothing */
    RUN_EVENTS
} run_event;

/* Which threads are to give up their work. */
typedef struct run_signals {
    bool is_stopping;  /* the run is to end */
    bool is_ending;    /* the session is to end: streams and snapshots stop */
    bool is_abandoned; /* writes stop too */
} run_signals;

typedef enum run_verdict { VERDICT_EXIT, VERDICT_RETRY, VERDICT_RESNAPSHOT_ALL } run_verdict;

typedef struct run_rules {
    bool may_resnapshot; /* `on_position_lost: resync`, and the source has snapshots */
    bool is_first;       /* the pipeline has never made a slot or a snapshot */
} run_rules;

/* All are pure. False if the event cannot happen in this phase; nothing has changed then. */
bool run_step(run_state *state, run_event event);
run_signals run_signals_of(const run_state *state);
/* What follows a session that has failed with `st`. */
run_verdict run_verdict_on(const run_state *state, tu_status st, run_rules rules);

#endif
