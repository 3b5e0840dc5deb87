/* Targets that an earlier release has made, which the sink brings to the way in which it stores
 * rows today. An output's record says whether that is still due. */
#include "engine/handle.h"
#include "runtime/faults.h"

/* The caller unrefs the target's schema. */
static tu_target target_for(const pipeline *p, const output *o, const tu_schema *schema)
{
    const table_config *c = config_table(p->config, o->table_name);
    /* A schema that was saved by version 1.0 does not say which of its types the user chose. */
    tu_schema *marked = tu_schema_copy(schema, NULL);
    for (size_t i = 0; i < marked->column_count; i++)
        if (chosen_type(c->types, c->default_types, marked->columns[i], &(tu_type){0}))
            marked->columns[i]->flags |= TU_COLUMN_CHOSEN;
    tu_target target = {.size = sizeof target,
                        .name = o->name,
                        .schema = schema_for_sink(p, marked),
                        .config = c->sink_config,
                        .shadow = o->shadowed,
                        .shared = p->shared,
                        .row_estimate = o->table ? o->table->row_estimate : 0};
    tu_schema_unref(marked);
    return target;
}

/* A re-snapshot widens a key that does not fit. It is started only where it can neither park the
 * table nor lose a row. */
static bool may_resnapshot(const pipeline *p, const table *t)
{
    return t && p->source_ops->begin_snapshot && config_follows_log(p->config) &&
           p->config->recopy == RECOPY_AUTO && t->config->on_unfit == TU_UNFIT_PRESERVE &&
           t->copied && !t->keeps_rows;
}

tu_status output_upgrade(handle *sink, output *o, tu_error *err)
{
    pipeline *p = sink->pipeline;
    tu_status st = TU_OK;
    if (p->sink_ops->upgrade) {
        TU_TRY(sink_check_state(sink, err));
        tu_target target = target_for(p, o, p->shared ? o->given : o->saved);
        crash_point("before_upgrade");
        st = p->sink_ops->upgrade(sink->self, &target, o->copy_version, err);
        crash_point("after_upgrade");
        tu_schema_unref(target.schema);
        err->subject = NULL;
    }
    if (st != TU_OK && st != TU_E_TABLE && st != TU_E_RECOPY)
        return st;
    o->upgrade_due = st == TU_E_TABLE;
    if (st == TU_E_RECOPY && may_resnapshot(p, o->table))
        return table_absorb(p, o->table, st, err);
    if (st != TU_OK) {
        tu_error_prefix(err, "the upgrade of the target \"%s\" is not complete", o->name);
        tu_error_advise(
            err, "The table is replicated as before; `trueup check` shows the remaining steps.");
        log_error(TU_LOG_WARNING, NULL, err);
    }
    return TU_OK;
}

tu_status outputs_upgrade(handle *sink, tu_error *err)
{
    pipeline *p = sink->pipeline;
    for (size_t i = 0; i < p->output_count; i++) {
        output *o = p->outputs[i];
        if (!o->upgrade_due || !o->saved || !o->table)
            continue;
        TU_TRY(output_upgrade(sink, o, err));
        output_save(p, o);
    }
    return TU_OK;
}

tu_status output_check_target(handle *sink, const output *o, tu_report *report, tu_error *err)
{
    const pipeline *p = sink->pipeline;
    if (!p->sink_ops->check_target)
        return TU_OK;
    bool upgrades = o->saved && o->upgrade_due;
    tu_target target = target_for(p, o, upgrades ? o->saved : o->given);
    tu_status st =
        p->sink_ops->check_target(sink->self, &target, upgrades, o->copy_version, report, err);
    tu_schema_unref(target.schema);
    err->subject = NULL;
    return st;
}
