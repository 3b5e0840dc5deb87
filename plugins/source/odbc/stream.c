/* Polling. A cycle reads each table's highest offset, waits for `interval`, and reads the rows up
 * to that offset, or the whole table if a full scan is due. The wait catches most transactions that
 * commit after one with a higher offset, without a full scan.
 *
 * A moment is reached only when every table has been fully scanned in it, so a flush is exact. */
#include "source/odbc/source.h"

#include <stdlib.h>

/* The longest wait while a flush waits for a table's snapshot. */
enum { HURRIED_MS = 500 };

tu_status stream_start(void *handle, const char *stream, const char *position,
                       const tu_setup *setup, tu_error *err)
{
    source *s = handle;
    (void)stream;
    states_make(s, setup, position);
    index_remove_others(s->host, setup, true);
    s->sweeping = NO_MOMENT;
    s->hurried = s->reached;
    return link_open(s, err);
}

void stream_stop(void *handle)
{
    source *s = handle;
    reconcile_end(s);
    states_free(s);
    free(s->acknowledged);
    s->acknowledged = NULL;
}

tu_status stream_acknowledge(void *handle, const char *position, tu_error *err)
{
    source *s = handle;
    (void)err;
    if (!position || tu_text_equal(position, s->acknowledged))
        return TU_OK;
    free(s->acknowledged);
    s->acknowledged = tu_strdup(position);
    states_acknowledge(s, position);
    return TU_OK;
}

/* If the table is gone, the next catalog poll finds out what has become of it. */
static tu_status on_table_error(source *s, table_state *p, tu_emitter *emitter, tu_error *err)
{
    reconcile_end(s);
    tu_status st = catalog_explain(s, p->table->schema, err);
    if (st == TU_E_TABLE || st == TU_E_RECOPY)
        emitter->fault(emitter, p->table->schema->qualified, err);
    p->has_failed |= st == TU_E_TABLE || st == TU_E_RECOPY;
    p->is_out = p->has_failed || st == TU_E_UNABLE;
    return p->is_out ? TU_OK : st;
}

static tu_status read_highest_offsets(source *s, tu_emitter *emitter, tu_error *err)
{
    bool has_moved = false;
    s->sweeping = sweep_now();
    s->began = tu_wall_micros();
    s->next = 0;
    schedule_weigh(s);
    for (table_state *p = s->states; p < s->states + s->state_count; p++) {
        free(p->highest);
        p->highest = NULL;
        p->is_out = p->has_failed;
        if (p->is_out)
            continue;
        if (query_highest(s, p->table->schema, &p->highest, err) != TU_OK) {
            TU_TRY(on_table_error(s, p, emitter, err));
        } else if (!p->is_set) {
            p->offset = tu_strdup(p->highest);
            p->is_set = has_moved = true;
        }
    }
    if (has_moved)
        states_emit(s, emitter);
    s->looked_at = tu_clock_ms();
    return TU_OK;
}

/* How much longer the cycle must wait. Full scans need no wait, and satisfy any earlier moment. */
static int64_t time_left(source *s)
{
    int64_t wait = s->config->interval, now = sweep_now();
    if (s->config->reconcile && !s->next && !s->pass.batch && now > s->reached) {
        s->sweeping = now;
        s->looked_at -= now > s->hurried ? wait : 0;
        s->hurried = now;
        wait = TU_MIN(wait, HURRIED_MS);
    }
    return s->next || s->pass.batch ? 0 : s->looked_at + wait - tu_clock_ms();
}

/* Not before the cycle's end, or a busy table would starve the others. */
static void ask_for_snapshots(source *s, tu_emitter *emitter)
{
    tu_error why;
    tu_error_fill(&why, TU_E_RECOPY,
                  "a row was updated or deleted, and the table has no primary key");
    tu_error_advise(&why, "With a primary key, only that row would be replicated.");
    for (table_state *p = s->states; p < s->states + s->state_count; p++) {
        if (p->has_lost_row)
            emitter->fault(emitter, p->table->schema->qualified, &why);
        p->has_lost_row = false;
    }
}

static void end_cycle(source *s, tu_emitter *emitter, const char *until)
{
    ask_for_snapshots(s, emitter);
    int64_t moment = until ? TU_MIN(s->sweeping, sweep_moment(until)) : s->sweeping;
    for (const table_state *p = s->states; p < s->states + s->state_count && s->config->reconcile;
         p++)
        moment = p->is_out ? moment : TU_MIN(moment, p->reconciled);
    s->sweeping = NO_MOMENT;
    if (moment > s->reached) {
        s->reached = moment;
        states_emit(s, emitter);
    }
    sweep_report_end(emitter, s->began);
}

static tu_status step(source *s, tu_emitter *emitter, const char *until, int wait_ms, tu_error *err)
{
    if (s->sweeping == NO_MOMENT)
        return read_highest_offsets(s, emitter, err);
    int64_t left = time_left(s);
    if (left > 0)
        return tu_sleep(s->host, TU_MIN(left, wait_ms), err);
    if (s->next == s->state_count) {
        end_cycle(s, emitter, until);
        return TU_OK;
    }
    table_state *p = &s->states[s->next];
    bool was_baseline = s->pass.batch && s->pass.kind == PASS_BASELINE;
    tu_status st = p->is_out       ? TU_OK
                   : s->pass.batch ? reconcile_some(s, p, emitter, err)
                                   : reconcile_begin(s, p, emitter, err);
    if (st != TU_OK)
        st = on_table_error(s, p, emitter, err);
    /* A baseline only builds the index, so the table is still due. */
    s->next += !s->pass.batch && !was_baseline;
    return st;
}

tu_status stream_poll(void *handle, tu_emitter *emitter, const char *until, int wait_ms,
                      tu_error *err)
{
    return link_conclude(handle, step(handle, emitter, until, wait_ms, err));
}
