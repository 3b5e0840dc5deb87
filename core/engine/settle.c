/* What is due to the sink's tables. Each intent is saved before it is carried out, and each step
 * before the next, so that after a crash only the last step is done again. */
#include "engine/handle.h"
#include "engine/shape.h"
#include "runtime/faults.h"
#include "stages/exact.h"
#include "util/text.h"

bool output_is_settled(const output *o)
{
    return !o->swap_due && !o->former_name && !o->wanted && !o->doom;
}

static tu_status swap(handle *sink, output *o, tu_error *err)
{
    crash_point("before_swap");
    tu_change change = {
        .kind = TU_CHANGE_SWAP, .before = o->replaced, .after = o->saved, .floor = o->copy_version};
    tu_status st = output_apply(sink, o, change, err);
    crash_point("after_swap");
    pipeline_lock(sink->pipeline);
    o->swap_due = st != TU_OK && st != TU_E_TABLE && st != TU_E_RECOPY;
    if (st == TU_OK) {
        o->shadowed = o->target.shadow = false;
        schema_replace(&o->replaced, NULL);
    }
    pipeline_unlock(sink->pipeline);
    return st;
}

static tu_status rename_target(handle *sink, output *o, tu_error *err)
{
    crash_point("before_rename");
    tu_change change = {.kind = TU_CHANGE_RENAME,
                        .after = o->shadowed && o->replaced ? o->replaced : o->saved,
                        .from = o->former_name};
    tu_status st = output_apply(sink, o, change, err);
    crash_point("after_rename");
    pipeline_lock(sink->pipeline);
    if (st == TU_OK || st == TU_E_TABLE || st == TU_E_RECOPY)
        text_replace(&o->former_name, NULL);
    /* Whatever has the new name is not ours. */
    if (st == TU_E_TABLE || st == TU_E_RECOPY) {
        schema_replace(&o->saved, NULL);
        schema_replace(&o->wanted, NULL);
        o->shadowed = false;
    }
    pipeline_unlock(sink->pipeline);
    return st;
}

/* Records cannot be read again. So a field that is called like a NAME__exact takes that column over
 * with what it holds, and NAME gets another. */
static void yield_exact_names(pipeline *p, output *o, const tu_schema *next)
{
    tu_schema *after = exact_expand(next);
    for (int column = 0; column >= 0;) {
        tu_schema *before = exact_expand(o->saved);
        if ((column = exact_find_displaced(before, after)) >= 0) {
            tu_schema *saved = tu_schema_copy(o->saved, NULL);
            saved->columns[column]->flags &= ~(uint32_t)TU_COLUMN_PRESERVED;
            pipeline_lock(p);
            schema_replace(&o->saved, saved);
            pipeline_unlock(p);
            tu_schema_unref(saved);
        }
        tu_schema_unref(before);
    }
    tu_schema_unref(after);
}

static tu_status alter(handle *sink, output *o, tu_error *err)
{
    tu_schema *next = schema_step(o->saved, o->wanted);
    if (!sink->pipeline->source_ops->begin_snapshot)
        yield_exact_names(sink->pipeline, o, next);
    tu_schema *before = exact_expand(o->saved), *after = exact_expand(next);
    tu_status st = TU_OK;
    if (exact_find_displaced(before, after) >= 0) {
        st = tu_error_set(
            err, TU_E_RECOPY,
            "a source column and a column for preserved values would swap names in \"%s\"",
            o->name);
    } else if (schema_diff(before, after, NULL) & ~(uint32_t)DIFF_FLAGS) {
        crash_point("before_alter");
        st = output_apply(
            sink, o, (tu_change){.kind = TU_CHANGE_ALTER, .before = o->saved, .after = next}, err);
        crash_point("after_alter");
    }
    pipeline_lock(sink->pipeline);
    if (st == TU_OK)
        schema_replace(&o->saved, next);
    if (o->saved == o->wanted || st == TU_E_TABLE || st == TU_E_RECOPY)
        schema_replace(&o->wanted, NULL);
    pipeline_unlock(sink->pipeline);
    tu_schema_unref(before);
    tu_schema_unref(after);
    tu_schema_unref(next);
    return st;
}

static tu_status drop(handle *sink, output *o, tu_error *err)
{
    pipeline *p = sink->pipeline;
    tu_status st = TU_OK;
    if (o->saved && (o->doom == DOOM_TARGET || p->sink_ops->inspect)) {
        crash_point("before_drop");
        st = output_apply(sink, o, (tu_change){.kind = TU_CHANGE_DROP}, err);
        crash_point("after_drop");
    }
    if (st != TU_OK && st != TU_E_TABLE && st != TU_E_RECOPY)
        return st;
    if (st != TU_OK)
        log_error(TU_LOG_ERROR, "could not drop a target", err);
    pipeline_lock(p);
    if (st == TU_OK && o->doom == DOOM_TARGET)
        schema_replace(&o->saved, NULL);
    o->doom = DOOM_NONE;
    pipeline_unlock(p);
    return TU_OK;
}

static tu_status settle(handle *sink, output *o, tu_error *err)
{
    pipeline *p = sink->pipeline;
    while (!output_is_settled(o)) {
        TU_TRY(sink_save_state(sink, err));
        tu_status st = o->swap_due      ? swap(sink, o, err)
                       : o->former_name ? rename_target(sink, o, err)
                       : o->wanted      ? alter(sink, o, err)
                                        : drop(sink, o, err);
        pipeline_hold(p);
        o->open = false;
        output_save(p, o);
        if (st == TU_E_TABLE || st == TU_E_RECOPY)
            st = o->table ? table_absorb(p, o->table, st, err) : TU_OK;
        pipeline_release(p);
        TU_TRY(st);
    }
    return TU_OK;
}

tu_status outputs_settle(handle *sink, tu_error *err)
{
    pipeline *p = sink->pipeline;
    for (size_t i = 0;; i++) {
        pipeline_lock(p);
        output *o = i < p->output_count ? p->outputs[i] : NULL;
        pipeline_unlock(p);
        if (!o)
            return sink_save_state(sink, err);
        TU_TRY(settle(sink, o, err));
    }
}
