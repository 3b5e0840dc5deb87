/* The end of a table's copy. Only the writer comes here, between two epochs. */
#include "engine/session.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { REMOVALS_AT_ONCE = 32768 };

static tu_status spill_failed(const pipeline *p, const output *o, tu_error *err)
{
    tu_error_fill(err, tu_write_status(errno) == TU_E_RETRY ? TU_E_RETRY : TU_E_TABLE,
                  "cannot buffer the deletes of \"%s\" in %s until its snapshot ends: %s", o->name,
                  p->config->state_dir, strerror(errno));
    err->subject = &o->target;
    return tu_error_status(err);
}

tu_status finish_defer(pipeline *p, output *o, const removal_list *removals, tu_error *err)
{
    if (!removals->count)
        return TU_OK;
    /* The file need not outlive the process: such a table's copy starts over after a crash. */
    if (o->deferred <= 0)
        o->deferred = temporary_open(p->config->state_dir);
    if (o->deferred < 0 || !temporary_write(o->deferred, o->deferred_count * sizeof(removal),
                                            removals->items, removals->count * sizeof(removal)))
        return spill_failed(p, o, err);
    return TU_OK;
}

static tu_status apply_removals(worker *w, output *o, numbering *n, tu_error *err)
{
    uint64_t version, unfit = 0;
    TU_TRY(versions_take(w->sink, n->removals.count, &version, err));
    for (size_t i = 0; i < n->removals.count; i++)
        n->removals.items[i].version = version + i;
    tu_status st = sink_begin(w->sink, err);
    if (st == TU_OK)
        st = worker_deliver(w, o, &(batch_list){0}, n, &unfit, err);
    return sink_end(w->sink, st, NULL, 0, err);
}

/* Starting over after a failure does no harm: a removal picks the same row each time. */
static tu_status apply_deferred(worker *w, output *o, tu_error *err)
{
    numbering n = {.removals = {tu_alloc(REMOVALS_AT_ONCE * sizeof(removal)), 0}};
    tu_status st = TU_OK;
    for (size_t done = 0; done < o->deferred_count && st == TU_OK; done += n.removals.count) {
        n.removals.count = TU_MIN(o->deferred_count - done, REMOVALS_AT_ONCE);
        size_t size = n.removals.count * sizeof(removal);
        st = temporary_read(o->deferred, done * sizeof(removal), n.removals.items, size)
                 ? apply_removals(w, o, &n, err)
                 : spill_failed(w->pipeline, o, err);
    }
    free(n.removals.items);
    return st;
}

/* Moves on unless another thread has taken the table elsewhere meanwhile. */
static bool advance(pipeline *p, table *t, table_phase from, table_phase to)
{
    pipeline_hold(p);
    bool moves = t->phase == from;
    for (size_t i = 0; moves && to == TABLE_SWAPPING && i < t->output_count; i++) {
        t->outputs[i]->swap_due = t->outputs[i]->shadowed;
        output_save(p, t->outputs[i]);
    }
    if (moves) {
        t->replace = t->replace && to != TABLE_STREAMING;
        t->rekeyed = t->rekeyed && to != TABLE_STREAMING;
        t->keeps_rows = (t->keeps_rows && to != TABLE_SWAPPING) ||
                        (to == TABLE_STREAMING && (p->traits.flags & TU_SINK_APPENDS));
        table_enter(p, t, to);
    }
    pipeline_release(p);
    return moves;
}

static tu_status finish_outputs(worker *w, table *t, output **outputs, size_t count, bool swapping,
                                tu_error *err)
{
    pipeline *p = w->pipeline;
    bool shadowed = false;
    if (table_is_outgrown(p, t))
        return tu_error_set(
            err, TU_E_RECOPY,
            "later rows have fields that the first rows of its snapshot did not have");
    for (size_t i = 0; i < count && !swapping; i++) {
        /* An output that got no row in this copy must still lose its old ones. */
        TU_TRY(output_open(w->sink, outputs[i], err));
        if (p->sink_ops->end_snapshot) {
            TU_TRY(sink_confirm(w->sink, err));
            TU_TRY(p->sink_ops->end_snapshot(w->sink->self, &outputs[i]->target, err));
        }
        if (outputs[i]->deferred > 0)
            TU_TRY(apply_deferred(w, outputs[i], err));
        shadowed |= outputs[i]->shadowed;
    }
    if (shadowed && !advance(p, t, TABLE_COPYING, TABLE_SWAPPING))
        return TU_OK;
    swapping |= shadowed;
    if (swapping)
        TU_TRY(outputs_settle(w->sink, err));
    if (advance(p, t, swapping ? TABLE_SWAPPING : TABLE_COPYING, TABLE_STREAMING))
        log_message(TU_LOG_INFO, "snapshot of table %s is complete: %" PRIu64 " rows", t->name,
                    t->rows_copied);
    return TU_OK;
}

tu_status finish_copy(worker *w, table *t, tu_error *err)
{
    TU_TRY(worker_open_sink(w, &w->sink, err));
    pipeline_lock(w->pipeline);
    bool swapping = t->phase == TABLE_SWAPPING;
    size_t count = t->output_count;
    output **outputs = tu_alloc(count * sizeof(output *));
    for (size_t i = 0; i < count; i++)
        outputs[i] = t->outputs[i];
    pipeline_unlock(w->pipeline);
    tu_status st = finish_outputs(w, t, outputs, count, swapping, err);
    free(outputs);
    return st;
}
