/* The end of a table's snapshot, when no thread is writing to its targets. */
#include "destination/internal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { REMOVALS_AT_ONCE = 32768 };

static tu_status spill_failed(const target *tg, tu_error *err)
{
    tu_error_fill(err, tu_write_status(errno) == TU_E_RETRY ? TU_E_RETRY : TU_E_TABLE,
                  "cannot buffer the deletes of \"%s\" in %s until its snapshot ends: %s", tg->name,
                  tg->cx->config->state_dir, strerror(errno));
    err->subject = &tg->bound;
    return tu_error_status(err);
}

/* The file need not outlive the process: such a table's snapshot starts over after a crash. */
tu_status removals_defer(destination *d, lane *l, const removal_list *removals, tu_error *err)
{
    tu_buffer record = {(char *)removals->items, removals->count * sizeof(removal)};
    scratch_place place = {0};
    if (record.size && !scratch_add(d->removals, &record, &place))
        return spill_failed(l->backlog->target, err);
    engine_lock(d->cx);
    l->removals = place;
    engine_unlock(d->cx);
    return TU_OK;
}

void destination_forget_removals(destination *d, const table *t)
{
    for (size_t i = 0; i < t->target_count; i++)
        if (t->targets[i]->index < d->backlog_count && d->backlogs[t->targets[i]->index])
            d->backlogs[t->targets[i]->index]->removal_count = 0;
}

static tu_status apply_removals(destination *d, worker *w, target *tg, removal_list removals,
                                tu_error *err)
{
    numbering n = {.removals = removals};
    uint64_t version, unfit = 0;
    TU_TRY(versions_take(w->sink, removals.count, &version, err));
    for (size_t i = 0; i < removals.count; i++)
        removals.items[i].version = version + i;
    tu_status st = sink_begin(w->sink, err);
    if (st == TU_OK)
        st = destination_deliver(d, w, tg, &(batch_list){0}, &n, &unfit, err);
    return sink_end(w->sink, st, NULL, 0, err);
}

/* Starting over after a failure does no harm: a removal picks the same row each time. */
static tu_status apply_deferred(destination *d, worker *w, target *tg, tu_error *err)
{
    tu_buffer read = {0};
    tu_status st = TU_OK;
    engine_lock(d->cx);
    const backlog *b = tg->index < d->backlog_count ? d->backlogs[tg->index] : NULL;
    engine_unlock(d->cx);
    for (size_t i = 0; b && i < b->removal_count && st == TU_OK; i++) {
        if (!scratch_get(d->removals, b->removals[i], &read))
            st = spill_failed(tg, err);
        size_t count = read.size / sizeof(removal);
        if (count < REMOVALS_AT_ONCE && i + 1 < b->removal_count)
            continue;
        for (size_t done = 0; done < count && st == TU_OK; done += REMOVALS_AT_ONCE) {
            removal_list slice = {(removal *)read.data + done,
                                  TU_MIN(count - done, REMOVALS_AT_ONCE)};
            st = apply_removals(d, w, tg, slice, err);
        }
        read.size = 0;
    }
    tu_buffer_free(&read);
    return st;
}

/* Gives whether some target has a shadow, in `*is_shadowed`. */
static tu_status complete_targets(destination *d, worker *w, table *t, bool *is_shadowed,
                                  tu_error *err)
{
    const context *cx = d->cx;
    for (size_t i = 0;; i++) {
        engine_lock(cx);
        target *tg = i < t->target_count ? t->targets[i] : NULL;
        engine_unlock(cx);
        if (!tg)
            return TU_OK;
        /* A target that got no row in this snapshot must still lose its old ones. */
        TU_TRY(target_open(w->sink, tg, err));
        if (cx->sink_ops->end_snapshot) {
            TU_TRY(sink_confirm(w->sink, err));
            TU_TRY(cx->sink_ops->end_snapshot(w->sink->self, &tg->bound, err));
        }
        TU_TRY(apply_deferred(d, w, tg, err));
        *is_shadowed |= tg->state.is_shadowed;
    }
}

static LOCKED void want_swap(table *t)
{
    table_dispatch(t, EVENT_SHADOW_LOADED, NULL);
    for (size_t i = 0; t->state.phase == TABLE_SWAPPING && i < t->target_count; i++) {
        target_dispatch(t->targets[i], TARGET_SWAP_WANTED);
        target_save(t->targets[i]);
    }
}

tu_status destination_end_snapshot(destination *d, worker *w, table *t, tu_error *err)
{
    const context *cx = d->cx;
    bool is_shadowed = false;
    TU_TRY(worker_open_sink(w, &w->sink, err));
    engine_lock(cx);
    bool is_swapping = t->state.phase == TABLE_SWAPPING, is_outgrown = table_is_outgrown(t);
    engine_unlock(cx);
    if (is_outgrown)
        return tu_error_set(
            err, TU_E_RECOPY,
            "later rows have fields that the first rows of its snapshot did not have");
    if (!is_swapping)
        TU_TRY(complete_targets(d, w, t, &is_shadowed, err));
    engine_lock(cx);
    if (is_shadowed)
        want_swap(t);
    engine_unlock(cx);
    if (is_swapping || is_shadowed)
        TU_TRY(table_apply_ddl(w->sink, t, err));
    engine_lock(cx);
    table_dispatch(t, EVENT_SNAPSHOT_FINISHED, NULL);
    if (t->state.phase == TABLE_STREAMING)
        log_message(TU_LOG_INFO, "snapshot of table %s is complete: %" PRIu64 " rows", t->name,
                    t->snapshot_rows);
    engine_unlock(cx);
    return TU_OK;
}
