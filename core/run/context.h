/* What every part of one pipeline's engine needs: the configuration, the plugins' tables, the
 * state, and the engine lock. */
#ifndef RUN_CONTEXT_H
#define RUN_CONTEXT_H

#include "checkpoint/state.h"
#include "config/config.h"
#include "model/status.h"
#include "run/tally.h"
#include "runtime/lock.h"
#include "util/json.h"
#include "util/log.h"

#include <assert.h>
#include <stdatomic.h>

/* LOCKED marks a function whose caller holds the engine lock, and UNLOCKED one whose caller must
 * not, because it takes that lock or waits. scripts/lint has clang check both. */
#ifdef __clang__
#define LOCK_RULE(rule) __attribute__((rule))
extern struct __attribute__((capability("mutex"))) lock_capability {
    char unused;
} the_engine_lock;
#else
#define LOCK_RULE(rule)
#endif
#define LOCKED LOCK_RULE(requires_capability(the_engine_lock))
#define UNLOCKED LOCK_RULE(locks_excluded(the_engine_lock))
#define assert_locked(cx) assert(lock_is_held((cx)->lock))

/* What a sink plugin can ask of the engine through its tu_host. core/sink implements it. */
typedef struct sink_hooks {
    tu_status (*confirm)(const tu_host *host, tu_error *err);
    void (*under_replicated)(const tu_host *host);
} sink_hooks;

typedef struct context {
    /* These do not change once threads run, but for config_reload, which needs the lock. */
    config *config;
    const tu_source_ops *source_ops; /* NULL if the configuration has no source */
    const tu_sink_ops *sink_ops;
    tu_sink_traits traits;
    bool is_shared; /* other processes may fill the same targets: sink/shared.c */
    bool until_caught_up;
    bool is_check; /* it only reports what a run would do */
    state *state;
    sink_hooks *sink_hooks;

    /* The run_signals, which threads and plugins poll. run.c sets them. */
    atomic_bool stopping, ending, abandoned;

    lock *lock;
    condition *changed;
    tally tally; /* the lock guards it */

    /* Private to this folder. */
    struct run *run;
    struct journal *journal;
    tu_sink_ops stateless_sink_ops;
} context;

context *context_new(config *c);
void context_free(context *cx);

LOCK_RULE(acquire_capability(the_engine_lock)) void engine_lock(const context *cx);
LOCK_RULE(release_capability(the_engine_lock)) void engine_unlock(const context *cx);
/* Releases the lock until engine_wake or the timeout. Every wait of the engine has one. */
LOCKED void engine_wait(const context *cx, int64_t milliseconds);
void engine_wake(const context *cx);

/* Whether the configuration selects that table, for a thread that may race with a reload. */
UNLOCKED bool context_selects(const context *cx, const char *qualified);
/* "trueup resync FILE TABLE", or with --all for NULL. The caller frees it. */
char *resync_command(const context *cx, const char *table_name);
/* What one plugin handle may hold in memory, and what one epoch may. */
size_t handle_budget(const config *c);
size_t epoch_budget(const config *c);

#endif
