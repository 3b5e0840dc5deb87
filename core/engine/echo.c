#include "engine/echo.h"

#include "util/text.h"

#include <stdlib.h>

enum { TICK_MS = 20 };

tu_status echo_after(worker *w, const char *qualified, const char *origin, uint64_t *offset,
                     tu_error *err)
{
    pipeline *p = w->pipeline;
    TU_TRY(worker_open_sink(w, &w->sink_aside, err));
    pipeline_lock(p);
    table *t = table_find_live(p, qualified);
    /* The swap changes the answer. */
    while (t && t->phase == TABLE_SWAPPING && !*w->cancel)
        pipeline_wait(p, TICK_MS);
    const output *own = t ? table_output(t, qualified) : NULL;
    char *name = own ? tu_strdup(own->name) : NULL;
    tu_target target = {.size = sizeof target,
                        .name = name,
                        .schema = name ? tu_schema_ref(t->schema) : NULL,
                        .config = name ? t->config->sink_config : NULL,
                        .origin = origin};
    pipeline_unlock(p);

    tu_target_facts facts = {.size = sizeof facts};
    tu_status st = *w->cancel ? tu_error_set(err, TU_E_CANCELLED, "cancelled") : TU_OK;
    if (st == TU_OK && name && p->sink_ops->inspect)
        st = p->sink_ops->inspect(w->sink_aside->self, &target, false, &facts, err);
    /* The changes of a table that is stopped here are dropped. */
    *offset = facts.is_origin || st != TU_OK ? facts.echo_after : UINT64_MAX;
    tu_schema_unref(target.schema);
    free(name);
    return table_absorb(p, t, st, err);
}

bool echo_is_snapshot(const output *o)
{
    return o->is_origin && o->facts.has_rows && !o->saved && !o->table->replace;
}

void echo_admit(pipeline *p, output *o)
{
    table *t = o->table;
    if (!t->copied || t->output_count > 1 || !echo_is_snapshot(o))
        return;
    log_message(TU_LOG_WARNING,
                "table %s gets no snapshot, because another pipeline has filled it from \"%s\". If "
                "the application has written to it before now, `trueup verify` finds those rows",
                t->name, o->name);
    pipeline_lock(p);
    t->copied = false;
    while (t->chunk_count)
        free(t->chunks[--t->chunk_count].token);
    pipeline_unlock(p);
}

void echo_settle(pipeline *p, table *t)
{
    for (size_t i = 0; i < t->output_count; i++) {
        output *o = t->outputs[i];
        schema_replace(&o->saved, o->given);
        schema_replace(&o->wanted, NULL);
        text_replace(&o->former_name, NULL);
        o->open = false;
        output_save(p, o);
    }
}

bool echo_may_follow(const output *o, tu_status st)
{
    return o->is_origin && (st == TU_E_TABLE || st == TU_E_RECOPY);
}

tu_status echo_protect(const output *o, tu_status st, tu_error *err)
{
    if (st != TU_E_RECOPY || !o->is_origin)
        return st;
    tu_error_advise(
        err,
        "Another pipeline replicates that table to this source, so it gets no automatic "
        "re-snapshot. Give both tables the same columns, or leave the table out with \"exclude\".");
    return err->status = TU_E_TABLE;
}
