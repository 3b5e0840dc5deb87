#include "sink/internal.h"

#include <stdlib.h>

enum { TICK_MS = 20 };

tu_status echo_after(worker *w, const char *qualified, const char *origin, uint64_t *offset,
                     tu_error *err)
{
    context *cx = w->cx;
    TU_TRY(worker_open_sink(w, &w->sink_aside, err));
    engine_lock(cx);
    table *t = catalog_find_live(side_of(cx)->catalog, qualified);
    /* The swap changes the answer. */
    while (t && t->state.phase == TABLE_SWAPPING && !*w->cancel)
        engine_wait(cx, TICK_MS);
    const target *own = t ? table_find_target(t, qualified) : NULL;
    char *name = own ? tu_strdup(own->name) : NULL;
    tu_target described = {.size = sizeof described,
                           .name = name,
                           .schema = name ? tu_schema_ref(t->projected_schema) : NULL,
                           .config = name ? t->options->sink_config : NULL,
                           .origin = origin};
    engine_unlock(cx);

    tu_target_facts facts = {.size = sizeof facts};
    tu_status st = *w->cancel ? tu_error_set(err, TU_E_CANCELLED, "cancelled") : TU_OK;
    if (st == TU_OK && name && cx->sink_ops->inspect)
        st = cx->sink_ops->inspect(w->sink_aside->self, &described, false, &facts, err);
    /* The changes of a table that is stopped here are dropped. */
    *offset = facts.is_origin || st != TU_OK ? facts.echo_after : UINT64_MAX;
    tu_schema_unref(described.schema);
    free(name);
    return t ? table_on_error(t, st, err) : st;
}

void echo_skip_snapshot(target *tg)
{
    table *t = tg->table;
    bool is_own_snapshot =
        tg->is_origin && tg->facts.has_rows && !tg->applied_schema && !t->state.may_replace;
    if (!t->has_snapshot || t->target_count > 1 || !is_own_snapshot)
        return;
    log_message(TU_LOG_WARNING,
                "table %s gets no snapshot, because another pipeline has filled it from \"%s\". If "
                "the application has written to it before now, `trueup verify` finds those rows",
                t->name, tg->name);
    t->has_snapshot = false;
    table_forget_chunks(t);
}

bool echo_may_follow(const target *tg, tu_status st)
{
    return tg->is_origin && (st == TU_E_TABLE || st == TU_E_RECOPY);
}

tu_status echo_protect(const target *tg, tu_status st, tu_error *err)
{
    if (st != TU_E_RECOPY || !tg->is_origin)
        return st;
    tu_error_advise(
        err,
        "Another pipeline replicates that table to this source, so it gets no automatic "
        "re-snapshot. Give both tables the same columns, or leave the table out with \"exclude\".");
    return err->status = TU_E_TABLE;
}
