#include "run/internal.h"
#include "runtime/faults.h"

enum {
    FIRST_DELAY_MS = 100,
    LONGEST_DELAY_MS = 5000,
    LOG_AGAIN_MS = 30000,
    /* How long a run that ends by itself retries: before it has ever had a plan, and after. */
    FIRST_CONTACT_MS = 5000,
    PATIENCE_MS = 60000
};

void run_dispatch(context *cx, run_event event)
{
    assert_locked(cx);
    bool is_legal = run_step(&cx->run->state, event);
    assert(is_legal);
    (void)is_legal;
    run_signals signals = run_signals_of(&cx->run->state);
    /* A signal handler, which can take no lock, may have set it. */
    if (signals.is_stopping)
        cx->stopping = true;
    cx->ending = signals.is_ending;
    cx->abandoned = signals.is_abandoned;
    engine_wake(cx);
}

const run_state *run_get_state(const context *cx)
{
    assert_locked(cx);
    return &cx->run->state;
}

bool run_in_session(const context *cx)
{
    run_phase phase = run_get_state(cx)->phase;
    return phase != RUN_IDLE && phase != RUN_PLANNING;
}

run_verdict run_verdict_for(const context *cx, tu_status st)
{
    run_rules rules = {.may_resnapshot = cx->config->on_position_lost == LOST_RESYNC &&
                                         cx->source_ops && cx->source_ops->begin_snapshot,
                       .is_first =
                           run_is_first(cx) && !state_header_flag(cx->state, "establishing")};
    return run_verdict_on(run_get_state(cx), st, rules);
}

void run_note_failure(context *cx, const tu_error *err)
{
    if (cx->run->failure.status == TU_OK && err->status != TU_E_CANCELLED)
        cx->run->failure = *err;
    run_dispatch(cx, RUN_FAILED);
}

void run_fail(context *cx, const tu_error *err)
{
    engine_lock(cx);
    run_note_failure(cx, err);
    engine_unlock(cx);
}

tu_status run_end_session(context *cx, tu_error *err)
{
    tu_status st = cx->run->failure.status;
    if (st != TU_OK)
        *err = cx->run->failure;
    cx->run->failure.status = TU_OK;
    run_dispatch(cx, RUN_SESSION_ENDED);
    return st;
}

bool run_is_first(const context *cx)
{
    return !state_header_flag(cx->state, "begun") && !state_header_flag(cx->state, "resync_all");
}

bool run_takes_snapshots(const context *cx)
{
    int start = cx->config->start;
    return cx->source_ops->begin_snapshot &&
           (!run_is_first(cx) || start == START_INITIAL || start == START_SNAPSHOT_ONLY);
}

const tu_error *run_trouble(const context *cx)
{
    assert_locked(cx);
    return cx->run->trouble.status == TU_OK ? NULL : &cx->run->trouble;
}

void run_set_trouble(context *cx, const tu_error *err)
{
    assert_locked(cx);
    if (err)
        cx->run->trouble = *err;
    else
        cx->run->trouble.status = TU_OK;
}

static LOCKED int64_t patience(const context *cx)
{
    if (cx->config->retry_for)
        return cx->config->retry_for;
    if (!cx->until_caught_up && cx->config->start != START_SNAPSHOT_ONLY)
        return INT64_MAX;
    return run_get_state(cx)->has_planned ? paced(PATIENCE_MS) : FIRST_CONTACT_MS;
}

bool retry_schedule(context *cx, retry *r, tu_error *err)
{
    int64_t now = tu_clock_ms();
    r->since = r->since ? r->since : now;
    if (now - r->since >= patience(cx)) {
        err->status = TU_E_FAILED;
        tu_error_prefix(err, "gave up after %d s", (int)((now - r->since) / 1000));
        return false;
    }
    const tu_error *known = run_trouble(cx);
    if (!known || strcmp(known->message, err->message) != 0 || now - r->logged_at >= LOG_AGAIN_MS) {
        log_error(TU_LOG_WARNING, "will try again", err);
        r->logged_at = now;
    }
    run_set_trouble(cx, err);
    cx->run->trouble.status = TU_E_RETRY;
    cx->tally.retries++;
    r->delay = r->delay ? TU_MIN(r->delay * 2, paced(LONGEST_DELAY_MS)) : FIRST_DELAY_MS;
    r->due_at = now + r->delay;
    return true;
}

bool retry_wait(context *cx, retry *r, const atomic_bool *cancel, tu_error *err)
{
    engine_lock(cx);
    bool has_time = *cancel || retry_schedule(cx, r, err);
    while (has_time && !*cancel && tu_clock_ms() < r->due_at)
        engine_wait(cx, TU_MIN(r->due_at - tu_clock_ms(), FIRST_DELAY_MS));
    engine_unlock(cx);
    if (has_time && *cancel)
        err->status = TU_E_CANCELLED;
    return has_time && err->status != TU_E_CANCELLED;
}

bool retry_again(context *cx, retry *r, const atomic_bool *cancel, tu_error *err)
{
    return err->status == TU_E_RETRY && retry_wait(cx, r, cancel, err);
}

void retry_reset(context *cx, retry *r)
{
    if (r->since)
        run_set_trouble(cx, NULL);
    *r = (retry){0};
}
