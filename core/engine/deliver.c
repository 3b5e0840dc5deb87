/* The way of one output's rows through the stages and into the sink. */
#include "engine/worker.h"

#include "engine/limits.h"
#include "engine/preserve.h"

#include <stdlib.h>

enum { REREAD_MS = 60000 };

typedef struct passage {
    tu_rows public;
    worker *worker;
    output *output;
    batch_list rows; /* as far as they have come; borrowed */
    batch_list made; /* the batches that stages made on the way */
    uint64_t unfit;
    bool fills; /* what is written has been made by that stage */
} passage;

uint64_t batch_count_unfit(const tu_batch *batch)
{
    uint64_t count = 0;
    for (size_t i = 0; i < batch->schema->column_count; i++)
        for (const tu_vector *v = batch->vectors[i]; v; v = v->elements)
            count += v->unfit_count;
    return count;
}

static void replace(passage *pass, size_t index, tu_batch *batch)
{
    if (!batch)
        return;
    TU_PUSH(pass->made.items, pass->made.count, batch);
    pass->rows.items[index] = batch;
}

static tu_status write_batch(tu_rows *rows, tu_batch *batch, tu_error *err)
{
    passage *pass = (passage *)rows;
    const handle *sink = pass->worker->sink;
    pass->unfit += pass->fills ? batch_count_unfit(batch) : 0;
    if (!batch->rows)
        return TU_OK;
    /* The source may have given an unfit value for one that was missing. */
    if (pass->fills)
        TU_TRY(preserve_admit(pass->worker->pipeline, pass->output, &(batch_list){&batch, 1}, err));
    pass->unfit += preserve_count(batch);
    uint32_t flags = pass->worker->pipeline->traits.flags;
    tu_batch *whole = NULL;
    if ((flags & TU_SINK_APPENDS) && (flags & (TU_SINK_FILL | TU_SINK_LAST_ROW)) &&
        !(flags & TU_SINK_CHANGE_LOG) && needs_fill(&(batch_list){&batch, 1}))
        TU_TRY(unknown_to_placeholder(batch, &whole, err));
    tu_status st =
        sink->plugin->sink.write(sink->self, &pass->output->target, whole ? whole : batch, err);
    tu_batch_free(whole);
    return st;
}

static tu_status conform(passage *pass, tu_error *err)
{
    pipeline *p = pass->worker->pipeline;
    tu_status st = TU_OK;
    pipeline_lock(p);
    tu_schema *given = tu_schema_ref(pass->output->given);
    pipeline_unlock(p);
    for (size_t i = 0; i < pass->rows.count && st == TU_OK; i++) {
        tu_batch *typed;
        if ((st = fields_conform(pass->rows.items[i], given, &typed, err)) == TU_OK)
            pass->unfit += batch_count_unfit(typed);
        replace(pass, i, typed);
    }
    tu_schema_unref(given);
    return st;
}

static tu_status assign_identity(passage *pass, numbering *n, tu_error *err)
{
    for (size_t i = 0; i < pass->rows.count; i++) {
        tu_batch *born;
        tu_schema *extended = identity_schema(pass->rows.items[i]->schema);
        tu_status st = identity_assign(pass->rows.items[i], extended,
                                       pass->worker->pipeline->shared ? NULL : &n->next, &born,
                                       &n->removals, err);
        tu_schema_unref(extended);
        TU_TRY(st);
        replace(pass, i, born);
    }
    return TU_OK;
}

static tu_status cast_to_stored(passage *pass, tu_error *err)
{
    const tu_schema *stored = pass->output->target.stored;
    for (size_t i = 0; i < pass->rows.count; i++) {
        tu_batch *cast;
        if (tu_batch_fits(pass->rows.items[i], stored))
            continue;
        TU_TRY(tu_batch_cast(pass->rows.items[i], stored, &cast, err));
        pass->unfit += batch_count_unfit(cast);
        replace(pass, i, cast);
    }
    return TU_OK;
}

static tu_status add_deletes(passage *pass, const removal_list *removals, tu_error *err)
{
    const output *o = pass->output;
    row_finder sink = sink_finder(pass->worker, o);
    tu_batch *deletes;
    size_t unmatched;
    TU_TRY(identity_remove(removals, &pass->rows, o->target.stored, &sink.public, &deletes,
                           &unmatched, err));
    TU_PUSH(pass->rows.items, pass->rows.count, deletes);
    replace(pass, pass->rows.count - 1, deletes);
    /* Without a copy, the sink rightly lacks the rows that are older than the pipeline. */
    if (unmatched && o->table->copied)
        return tu_error_set(err, TU_E_RECOPY,
                            "the source deleted a row that is not in target \"%s\"", o->name);
    if (unmatched && !pass->worker->pipeline->source_ops->tables)
        log_message(TU_LOG_WARNING, "the source has deleted %zu rows that are not in target \"%s\"",
                    unmatched, o->name);
    return TU_OK;
}

static tu_status split_all(passage *pass, tu_error *err)
{
    const tu_target *target = &pass->output->target;
    bool needs_before = target->stored->key_count > target->schema->key_count;
    for (size_t i = 0; i < pass->rows.count; i++) {
        tu_batch *split;
        TU_TRY(split_keys(pass->rows.items[i], target->stored, needs_before, &split, err));
        replace(pass, i, split);
    }
    return TU_OK;
}

static tu_status fill_and_write(passage *pass, bool last_row_only, tu_error *err)
{
    pipeline *p = pass->worker->pipeline;
    const output *o = pass->output;
    row_finder sink = unchanged_finder(pass->worker, o);
    row_finder source = source_finder(pass->worker, o->table);
    bool logs = sink_logs_changes(p);
    /* A log that began without a snapshot may lack a row's last state. */
    bool asks_sink = p->config->sink.plugin->reader.fetch && (!logs || o->table->copied) &&
                     !(p->repair_pending && p->config->source.plugin->reader.fetch);
    /* What the source gave now would bypass the transforms. */
    bool asks_source = p->source_ops->tables && !(logs && table_has_transforms(p, o->table));
    fill_job job = {o->target.stored,
                    asks_sink ? &sink.public : NULL,
                    asks_source ? &source.public : NULL,
                    last_row_only,
                    epoch_budget(p->config) / 2,
                    &pass->public,
                    p->traits.flags & TU_SINK_LAST_VALUES,
                    logs,
                    o->target.completes,
                    table_lacks_columns(p, o->table)};
    pass->fills = true;
    return fill_rows(&job, &pass->rows, err);
}

static tu_status run_stages(passage *pass, numbering *n, tu_error *err)
{
    const pipeline *p = pass->worker->pipeline;
    const output *o = pass->output;
    uint32_t flags = p->traits.flags;
    flags |= flags & TU_SINK_LAST_ROW ? TU_SINK_SPLIT_KEYS | TU_SINK_FILL : 0;

    if (o->target.schema->flags & TU_SCHEMA_DRIFTS)
        TU_TRY(conform(pass, err));
    for (size_t i = 0; i < pass->rows.count; i++)
        TU_TRY(limits_check_batch(p->config, pass->rows.items[i], err));
    if (output_has_identity(o))
        TU_TRY(assign_identity(pass, n, err));
    TU_TRY(cast_to_stored(pass, err));
    TU_TRY(preserve_admit(pass->worker->pipeline, pass->output, &pass->rows, err));
    if (n->removals.count && !n->defer)
        TU_TRY(add_deletes(pass, &n->removals, err));
    if (flags & TU_SINK_SPLIT_KEYS)
        TU_TRY(split_all(pass, err));

    bool last_row_only = (flags & TU_SINK_LAST_ROW) && o->target.stored->key_count;
    for (size_t i = 0; i < o->target.schema->column_count; i++)
        flags |= o->target.schema->columns[i]->flags & TU_COLUMN_UNLOGGED ? TU_SINK_FILL : 0;
    bool has_gaps = needs_fill(&pass->rows);
    if (has_gaps && sink_logs_changes(p))
        pass->output->target.completes = sink_needs_whole_rows(pass->worker->pipeline, o->table);
    bool fills = has_gaps && ((flags & TU_SINK_FILL) || o->target.completes);
    if (fills && sink_logs_changes(p) && table_has_transforms(p, o->table))
        fills = transforms_keep_unchanged(pass->worker->pipeline, o->table);
    if (last_row_only || fills)
        return fill_and_write(pass, last_row_only, err);
    for (size_t i = 0; i < pass->rows.count; i++)
        TU_TRY(write_batch(&pass->public, pass->rows.items[i], err));
    return TU_OK;
}

tu_status worker_deliver(worker *w, output *o, const batch_list *batches, numbering *n,
                         uint64_t *unfit, tu_error *err)
{
    passage pass = {.public = {sizeof(tu_rows), write_batch}, .worker = w, .output = o};
    if (table_is_outgrown(w->pipeline, o->table))
        return TU_OK;
    for (size_t i = 0; i < batches->count; i++)
        TU_PUSH(pass.rows.items, pass.rows.count, batches->items[i]);
    tu_status st = run_stages(&pass, n, err);
    /* Another process may have truncated the table since. If not, the same rows come once more. */
    if (st == TU_E_TABLE && pass.fills && w->pipeline->shared &&
        (!w->pipeline->reread_at || tu_clock_ms() - w->pipeline->reread_at > REREAD_MS)) {
        w->pipeline->reread_at = tu_clock_ms();
        st = err->status = TU_E_BUSY;
    }
    if (st != TU_OK && !err->subject)
        err->subject = &o->target;
    *unfit += st == TU_OK ? pass.unfit : 0;
    free(pass.rows.items);
    batch_list_free(&pass.made);
    return st;
}
