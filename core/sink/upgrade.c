/* Targets that an earlier release has made, which the sink brings to the way in which it stores
 * rows today. A target's record says whether that is still due. */
#include "sink/internal.h"

/* The caller unrefs the target's schema. */
static tu_target describe(const context *cx, const target *tg, const tu_schema *schema)
{
    const table_config *c = config_table(cx->config, tg->table_name);
    /* A schema that was saved by version 1.0 does not say which of its types the user chose. */
    tu_schema *marked = tu_schema_copy(schema, NULL);
    for (size_t i = 0; i < marked->column_count; i++)
        if (chosen_type(c->types, c->default_types, marked->columns[i], &(tu_type){0}))
            marked->columns[i]->flags |= TU_COLUMN_CHOSEN;
    tu_target described = {.size = sizeof described,
                           .name = tg->name,
                           .schema = schema_for_sink(cx->traits.flags, marked),
                           .config = c->sink_config,
                           .shadow = tg->state.is_shadowed,
                           .shared = cx->is_shared,
                           .row_estimate = tg->table ? tg->table->row_estimate : 0};
    tu_schema_unref(marked);
    return described;
}

/* A re-snapshot widens a key that does not fit. It is started only where it can neither park the
 * table nor lose a row. */
static bool may_resnapshot(const context *cx, const table *t)
{
    return t && cx->source_ops->begin_snapshot && config_follows_log(cx->config) &&
           cx->config->recopy == RECOPY_AUTO && t->options->on_unfit == TU_UNFIT_PRESERVE &&
           t->has_snapshot && !t->state.keeps_rows;
}

tu_status target_upgrade(handle *sink, target *tg, tu_error *err)
{
    context *cx = sink->cx;
    tu_status st = TU_OK;
    if (cx->sink_ops->upgrade) {
        TU_TRY(sink_check_state(sink, err));
        tu_target described =
            describe(cx, tg, cx->is_shared ? tg->desired_schema : tg->applied_schema);
        crash_point("before_upgrade");
        st = cx->sink_ops->upgrade(sink->self, &described, tg->snapshot_version, err);
        crash_point("after_upgrade");
        tu_schema_unref(described.schema);
        err->subject = NULL;
    }
    if (st != TU_OK && st != TU_E_TABLE && st != TU_E_RECOPY)
        return st;
    tg->upgrade_due = st == TU_E_TABLE;
    if (st == TU_E_RECOPY && may_resnapshot(cx, tg->table))
        return table_on_error(tg->table, st, err);
    if (st != TU_OK) {
        tu_error_prefix(err, "the upgrade of the target \"%s\" is not complete", tg->name);
        tu_error_advise(
            err, "The table is replicated as before; `trueup check` shows the remaining steps.");
        log_error(TU_LOG_WARNING, NULL, err);
    }
    return TU_OK;
}

tu_status targets_upgrade(handle *sink, tu_error *err)
{
    const context *cx = sink->cx;
    for (size_t i = 0;; i++) {
        engine_lock(cx);
        target *tg = catalog_target_at(side_of(cx)->catalog, i);
        engine_unlock(cx);
        if (!tg)
            return TU_OK;
        if (!tg->upgrade_due || !tg->applied_schema || !tg->table)
            continue;
        TU_TRY(target_upgrade(sink, tg, err));
        engine_lock(cx);
        target_save(tg);
        engine_unlock(cx);
    }
}

tu_status target_check(handle *sink, const target *tg, tu_report *report, tu_error *err)
{
    context *cx = sink->cx;
    if (!cx->sink_ops->check_target)
        return TU_OK;
    bool upgrades = tg->applied_schema && tg->upgrade_due;
    tu_target described = describe(cx, tg, upgrades ? tg->applied_schema : tg->desired_schema);
    tu_status st = cx->sink_ops->check_target(sink->self, &described, upgrades,
                                              tg->snapshot_version, report, err);
    tu_schema_unref(described.schema);
    err->subject = NULL;
    return st;
}
