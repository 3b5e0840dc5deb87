/* The supervisor: starts a session's threads, watches the source, answers flushes, and decides
 * when the session is over. */
#include "engine/session.h"
#include "engine/yield.h"
#include "runtime/faults.h"
#include "util/text.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>

enum {
    TICK_MS = 50,
    TEND_MS = 500,
    SURVEY_MS = 5000,
    SAMPLE_MS = 1000, /* how often the source is asked for its head, to know the lag */
    PROGRESS_MS = 10000,
    LAST_COMMIT_MS = 10000, /* how long the writer may take to finish */
    REPLAN_MS = 500,        /* the least time between two plans */
    /* Nothing is surveyed while a snapshot is waited for, so the wait starts short, and grows. */
    FIRST_PATIENCE_MS = 15000,
    /* What one survey finds may hide more: a name that it frees, or a change that it raced with. */
    FLUSH_SURVEYS = 3
};

typedef struct session {
    pipeline *pipeline;
    char *snapshot;
    copiers *copiers;
    int64_t tend_at, survey_at, sample_at, progress_at, replan_at;
    int64_t renew_at;  /* when the snapshot has been held for long enough */
    uint64_t flush;    /* the request that is being served, or 0 */
    int flush_surveys; /* how many more it may take */
} session;

static tu_status survey(session *s, tu_error *err)
{
    pipeline *p = s->pipeline;
    int64_t began = tu_clock_ms();
    if (p->config->start == START_SNAPSHOT_ONLY) {
        s->survey_at = began + paced(SURVEY_MS);
        return TU_OK;
    }
    pipeline_lock(p);
    p->survey_due = false;
    pipeline_unlock(p);
    TU_TRY(survey_tables(p, SURVEY_RUNNING, NULL, err));
    /* A table that has lost its key must not go on refusing the application's writes, whatever it
     * waits for. */
    if (p->prepare_due)
        TU_TRY(setup_prepare(p, err));
    /* Each session's threads leave free memory in glibc's arenas, which it would keep for ever. */
    malloc_trim(0);
    /* A large catalog is asked less often. */
    s->survey_at = tu_clock_ms() + TU_MAX(paced(SURVEY_MS), 50 * (tu_clock_ms() - began));
    return TU_OK;
}

static tu_status begin_flush(session *s, uint64_t request, tu_error *err)
{
    pipeline *p = s->pipeline;
    for (size_t i = 0; i < p->stream_count && p->reading && request != p->flush_polled; i++) {
        char *head = NULL;
        int64_t asked_at = tu_wall_micros();
        TU_TRY(
            p->source_ops->locate(p->source->self, p->streams[i].name, TU_PLACE_HEAD, &head, err));
        pipeline_lock(p);
        text_replace(&p->streams[i].goal, head);
        lag_add_head(&p->streams[i], head, asked_at);
        pipeline_unlock(p);
        free(head);
    }
    pipeline_lock(p);
    s->flush = request;
    s->flush_surveys = FLUSH_SURVEYS;
    p->hurry = true;
    pipeline_wake(p);
    pipeline_unlock(p);
    return TU_OK;
}

static bool goals_are_saved(const pipeline *p)
{
    for (size_t i = 0; i < p->stream_count; i++) {
        const stream *s = &p->streams[i];
        if (s->altering || (s->goal && p->source_ops->compare(s->saved, s->goal) < 0))
            return false;
    }
    return true;
}

static bool is_flushed(pipeline *p)
{
    if (!goals_are_saved(p))
        return false;
    for (size_t i = 0; i < p->table_count; i++)
        if (p->tables[i]->phase < TABLE_STREAMING)
            return false;
    return !p->resyncs && !p->reloaded && !p->drift_count && !state_is_dirty(&p->state);
}

/* Once the streams have arrived, a survey looks for what they have not told. */
static tu_status survey_for_flush(session *s, tu_error *err)
{
    pipeline *p = s->pipeline;
    /* A source of records may be silent, and then no commit shows that the sink was restored. */
    if (!p->source_ops->begin_snapshot)
        TU_TRY(sink_check_state(p->sink, err));
    TU_TRY(survey(s, err));
    pipeline_lock(p);
    bool clean = is_flushed(p);
    for (size_t i = 0; i < p->table_count && p->source_ops->tables && p->reading; i++)
        clean = clean && (p->tables[i]->undisturbed || p->tables[i]->phase == TABLE_LEFT);
    s->flush_surveys = clean ? 0 : s->flush_surveys - 1;
    pipeline_unlock(p);
    return TU_OK;
}

static tu_status serve_flush(session *s, tu_error *err)
{
    pipeline *p = s->pipeline;
    pipeline_lock(p);
    bool surveys = s->flush && s->flush_surveys && is_flushed(p);
    pipeline_unlock(p);
    if (surveys)
        TU_TRY(survey_for_flush(s, err));

    pipeline_lock(p);
    if (s->flush && !s->flush_surveys && is_flushed(p)) {
        p->flushes_done = s->flush;
        p->hurry = false;
        s->flush = 0;
        pipeline_wake(p);
    }
    uint64_t request = !s->flush && p->flushes_asked > p->flushes_done ? p->flushes_asked : 0;
    pipeline_unlock(p);
    return request ? begin_flush(s, request, err) : TU_OK;
}

static void log_copy_progress(pipeline *p)
{
    pipeline_lock(p);
    for (size_t i = 0; i < p->table_count; i++) {
        const table *t = p->tables[i];
        if (t->phase == TABLE_COPYING && t->rows_copied)
            log_message(TU_LOG_INFO, "snapshot of %s: %" PRIu64 " of about %" PRIu64 " rows",
                        t->name, t->rows_copied, TU_MAX(t->row_estimate, t->rows_copied));
    }
    pipeline_unlock(p);
}

static void end_copy(session *s)
{
    pipeline *p = s->pipeline;
    tu_error cause;
    copiers_join(s->copiers);
    s->copiers = NULL;
    if (!s->snapshot)
        return;
    bool yielded = yield_confirm(p->source, &cause);
    if (yielded)
        renewal_after_yield(p, &cause);
    int64_t wait = p->ending ? 0 : renewal_backoff(p, yielded);
    s->replan_at = TU_MAX(s->replan_at, tu_clock_ms() + wait);
    yield_end_snapshot(p->source);
    text_replace(&s->snapshot, NULL);
}

static tu_status tend_copy(session *s, tu_error *err)
{
    pipeline *p = s->pipeline;
    int64_t now = tu_clock_ms();
    if (copiers_are_done(s->copiers)) {
        end_copy(s);
        return TU_OK;
    }
    if (now >= s->progress_at) {
        s->progress_at = now + PROGRESS_MS;
        log_copy_progress(p);
    }
    if (yield_has_happened(p->source))
        return TU_OK;
    if (now >= s->renew_at)
        s->renew_at = renewal_try(p, s->copiers);
    if (now < s->tend_at || !p->source_ops->tend)
        return TU_OK;
    s->tend_at = now + TEND_MS;
    return p->source_ops->tend(p->source->self, err);
}

/* A table that waits, or whose snapshot has grown old, needs a new one, hence a new session, but
 * not at the price of the copies that are under way. */
static bool wants_new_plan(const session *s)
{
    pipeline *p = s->pipeline;
    bool wanted = p->resyncs, busy = s->copiers;
    if (p->holder || pipeline_is_paused(p))
        return false;
    if (json_is_true(p->resyncs) || (p->reloaded && !s->copiers))
        return true;
    for (size_t i = 0; i < p->table_count; i++) {
        const table *t = p->tables[i];
        wanted |= t->phase <= TABLE_COPYING;
        busy |= table_is_copied(t);
    }
    return wanted && !busy && !p->stalled_since && tu_clock_ms() >= s->replan_at;
}

/* Gets the next plan's snapshot while the streams still run. `*ready` is false if it must wait. */
static tu_status prepare_new_plan(session *s, bool *ready, tu_error *err)
{
    pipeline *p = s->pipeline;
    char *name = NULL;
    pipeline_lock(p);
    *ready = !p->reading || !pipeline_copies(p) || p->reloaded || json_is_true(p->resyncs);
    pipeline_unlock(p);
    if (*ready)
        return TU_OK;
    TU_TRY(survey(s, err));
    TU_TRY(setup_prepare(p, err));
    hold h = hold_new(p, &p->stopping);
    if (!hold_begin(&h))
        return TU_OK;
    p->snapshot_patience = TU_MAX(2 * p->snapshot_patience, paced(FIRST_PATIENCE_MS));
    tu_status st =
        hold_snapshot(&h, p->source, setup_copy_flags(p), p->snapshot_patience, &name, err);
    free(name);
    /* The changes of a table that waits are dropped, so no stream may pass its snapshot before the
     * session ends. */
    *ready = st == TU_OK;
    if (!*ready)
        hold_end(&h);
    p->snapshot_patience = *ready ? 0 : TU_MIN(p->snapshot_patience, INT32_MAX);
    s->replan_at = tu_clock_ms() + paced(SURVEY_MS);
    if (st == TU_E_RETRY)
        log_error(TU_LOG_WARNING, "the snapshot must wait", err);
    return st == TU_E_RETRY ? TU_OK : st;
}

static tu_status supervise(session *s, bool *done, tu_error *err)
{
    pipeline *p = s->pipeline;
    for (bool over = false, surveys = true; !over;) {
        if (s->copiers)
            TU_TRY(tend_copy(s, err));
        if (tu_clock_ms() >= s->sample_at) {
            TU_TRY(lag_sample_heads(p, err));
            s->sample_at = tu_clock_ms() + SAMPLE_MS;
        }
        if (surveys)
            TU_TRY(survey(s, err));
        TU_TRY(serve_flush(s, err));

        pipeline_lock(p);
        *done = p->stopping || (p->last_flush && p->flushes_done >= p->last_flush);
        over = *done || p->ending;
        if (p->holder && !p->hold_pinned && tu_clock_ms() > p->hold_until) {
            log_message(
                TU_LOG_WARNING,
                "a verification has blocked replication for \"max_hold\"; replication resumes");
            hold_break(p);
        }
        bool replans = !over && wants_new_plan(s);
        if (!over && !replans)
            pipeline_wait(p, TICK_MS);
        surveys = p->survey_due || tu_clock_ms() >= s->survey_at;
        pipeline_unlock(p);
        if (replans)
            TU_TRY(prepare_new_plan(s, &over, err));
    }
    return TU_OK;
}

static void wind_down(session *s, thread *writer)
{
    pipeline *p = s->pipeline;
    int64_t deadline = tu_clock_ms() + LAST_COMMIT_MS;
    p->ending = true;
    end_copy(s);
    pipeline_lock(p);
    pipeline_wake(p);
    while (!p->writer_gone && tu_clock_ms() < deadline)
        pipeline_wait(p, TICK_MS);
    pipeline_unlock(p);
    p->abandoned = true;
    thread_join(writer);
    for (size_t i = 0; i < p->stream_count && p->reading; i++)
        thread_join(p->streams[i].runner);
}

static tu_status run_threads(session *s, bool *done, tu_error *err)
{
    pipeline *p = s->pipeline;
    thread *writer = NULL, *confirmer = NULL;
    bool has_replicas = p->sink_ops->check_replicas;
    int64_t now = tu_clock_ms();
    s->progress_at = now + PROGRESS_MS;
    s->replan_at = now + paced(REPLAN_MS);
    s->renew_at = renewal_first(p);

    pipeline_lock(p);
    p->in_session = true;
    p->trouble.status = TU_OK;
    pipeline_unlock(p);
    writer = thread_start("writer", writer_main, p);
    if (has_replicas)
        confirmer = thread_start("durability", durability_main, p);
    for (size_t i = 0; i < p->stream_count && p->reading; i++)
        p->streams[i].runner = thread_start("stream", stream_main, &p->streams[i]);
    if (s->snapshot) {
        log_message(TU_LOG_INFO, "tables to snapshot: %zu", tables_in(p, TABLE_COPYING));
        s->copiers = copiers_start(p, s->snapshot);
    }
    if (supervise(s, done, err) != TU_OK)
        pipeline_fail(p, err);
    wind_down(s, writer);
    if (has_replicas)
        thread_join(confirmer);

    pipeline_lock(p);
    while (p->hold_pinned)
        pipeline_wait(p, TICK_MS);
    p->in_session = p->hurry = false;
    if (s->flush && p->source_ops->locate_table && goals_are_saved(p))
        p->flush_polled = s->flush;
    hold_break(p);
    lag_discard_queue(p);
    while (p->queue.first)
        queue_remove_first(p);
    *err = p->failure;
    pipeline_unlock(p);
    return err->status;
}

tu_status session_run(pipeline *p, bool *done, tu_error *err)
{
    session s = {.pipeline = p};
    p->failure.status = TU_OK;
    p->ending = p->abandoned = p->writer_done = p->writer_gone = false;
    tu_status st = pipeline_open(p, err);
    if (st == TU_OK)
        st = session_plan(p, &s.snapshot, err);
    if (st == TU_E_RETRY && yield_confirm(p->source, err))
        st = err->status;
    if (st == TU_OK)
        st = run_threads(&s, done, err);
    free(s.snapshot);
    /* To a process that was replaced, the other's progress looks like a lost position. */
    tu_error other;
    /* A restore that takes a shared target away looks like a fault of that table. */
    bool may_be_misled =
        st == TU_E_POSITION_LOST || (p->shared && (st == TU_E_TABLE || st == TU_E_RECOPY));
    if (may_be_misled && sink_check_state(p->sink, &other) == TU_E_BUSY)
        st = (*err = other).status;
    /* Whatever the handle holds, its claim included, may be stale after a failure. */
    if (st != TU_OK)
        handle_close(&p->source);
    return st;
}
