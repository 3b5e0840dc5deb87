/* The owner of the run's state machine (model/run_state.h), and retries. */
#ifndef RUN_RUN_H
#define RUN_RUN_H

#include "model/run_state.h"
#include "run/context.h"

/* Applies an event, and sets the context's signals. */
LOCKED void run_dispatch(context *cx, run_event event);
LOCKED const run_state *run_get_state(const context *cx);
/* Whether a session's threads are running, so that tables and streams are that session's. */
LOCKED bool run_in_session(const context *cx);
/* What follows a session that has failed with `st`. */
LOCKED run_verdict run_verdict_for(const context *cx, tu_status st);

/* Ends the session, or the next if none is running. The first failure is the one that counts. */
LOCKED void run_note_failure(context *cx, const tu_error *err);
UNLOCKED void run_fail(context *cx, const tu_error *err);
/* Dispatches RUN_SESSION_ENDED, and gives what run_fail has been told since the last time. */
LOCKED tu_status run_end_session(context *cx, tu_error *err);

/* Whether the pipeline has never had a checkpoint or a snapshot. */
bool run_is_first(const context *cx);
/* Whether a table that waits gets a snapshot. `start` decides that only in the first run. */
bool run_takes_snapshots(const context *cx);

/* The failure that is being retried, or NULL. */
LOCKED const tu_error *run_trouble(const context *cx);
/* NULL says that there is none. */
LOCKED void run_set_trouble(context *cx, const tu_error *err);

/* The failures of one piece of work in a row. A zeroed struct has had none. */
typedef struct retry {
    int64_t since; /* the first of them */
    int64_t delay, due_at, logged_at;
} retry;

/* Logs a failure that may pass, and sets `due_at`, by a delay that grows. False, with `err` turned
 * into TU_E_FAILED, when the time for retries is up. */
LOCKED bool retry_schedule(context *cx, retry *r, tu_error *err);
/* The same, and then waits until `due_at`. Also false, with TU_E_CANCELLED, if `cancel` is set. */
UNLOCKED bool retry_wait(context *cx, retry *r, const atomic_bool *cancel, tu_error *err);
/* retry_wait after a TU_E_RETRY, and false after any other failure. */
UNLOCKED bool retry_again(context *cx, retry *r, const atomic_bool *cancel, tu_error *err);
/* After a success. */
LOCKED void retry_reset(context *cx, retry *r);

#endif
