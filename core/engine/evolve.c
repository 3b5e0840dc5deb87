/* What a change of the source does to a table and its outputs. It only writes intents down;
 * settle.c carries them out. All of this runs under pipeline_hold. */
#include "engine/echo.h"
#include "engine/session.h"
#include "engine/shape.h"
#include "util/text.h"

#include <stdlib.h>

static output *own_output(const table *t)
{
    return table_output(t, t->name);
}

static output *output_named(const pipeline *p, const char *name)
{
    int64_t index = tu_map_get_text(&p->output_index, name);
    return index < 0 ? NULL : p->outputs[index];
}

/* The caller frees it. */
static char *target_after(const pipeline *p, const table *t, const tu_schema *whole)
{
    table renamed = {.name = (char *)whole->qualified,
                     .config = config_table(p->config, whole->qualified)};
    if (!renamed.config->target && t->schema &&
        p->config->policies[DDL_RENAME_TABLE] == POLICY_KEEP)
        return output_name(p, t, t->schema);
    return output_name(p, &renamed, whole);
}

bool table_can_move(pipeline *p, const table *t, const tu_schema *whole)
{
    char *target = target_after(p, t, whole);
    const output *o = output_named(p, target);
    free(target);
    return !table_find_live(p, whole->qualified) &&
           (!o || o == own_output(t) ||
            (!o->saved && (!o->table || o->table->phase == TABLE_LEFT)));
}

static void rename_schema(tu_schema **schema, const tu_schema *like)
{
    tu_schema *renamed = *schema ? schema_named(*schema, like) : NULL;
    tu_schema_unref(*schema);
    *schema = renamed;
}

static output *move_output(pipeline *p, output *o, const char *name, const tu_schema *whole)
{
    rename_schema(&o->given, whole);
    rename_schema(&o->saved, whole);
    if (strcmp(o->name, name) == 0)
        return o;
    output *moved = output_named(p, name);
    moved = moved ? moved : output_add(p, name, whole->qualified);
    schema_replace(&moved->given, o->given);
    schema_replace(&moved->saved, o->saved);
    schema_replace(&moved->replaced, o->replaced);
    schema_replace(&moved->needs, o->needs);
    text_replace(&moved->former_name, o->saved ? o->name : NULL);
    moved->shadowed = o->shadowed;
    moved->upgrade_due = o->upgrade_due;
    moved->predicted = o->predicted;
    moved->copy_version = o->copy_version;
    moved->changes = moved->changes_pending = o->changes;

    schema_replace(&o->saved, NULL);
    o->shadowed = false;
    o->table = NULL;
    output_save(p, o);
    return moved;
}

table *table_move(pipeline *p, table *t, const tu_schema *whole)
{
    const output *own = own_output(t);
    char *target = target_after(p, t, whole);
    table *moved = table_add(p, whole->qualified);
    log_message(TU_LOG_INFO, "table %s is now %s", t->name, moved->name);
    moved->config = lineage_options(p, t->id, moved->name);
    moved->fingerprint = t->fingerprint;
    moved->unfit_policy = t->unfit_policy;
    moved->id = tu_strdup(t->id);
    moved->stream = tu_strdup(t->stream);
    moved->origin = tu_strdup(t->origin);
    moved->after = tu_strdup(t->after);
    moved->resumed_at = tu_strdup(t->resumed_at);
    moved->target = p->config->policies[DDL_RENAME_TABLE] == POLICY_KEEP ? tu_strdup(target) : NULL;
    moved->copy_version = t->copy_version;
    moved->copied = t->copied;
    moved->replace = t->replace;
    moved->rekeyed = t->rekeyed;
    moved->keeps_rows = t->keeps_rows;
    moved->listed = moved->noticed = true;
    moved->rows_copied = t->rows_copied;
    moved->changes = t->changes;
    moved->unfit_values = t->unfit_values;
    moved->widened_keys = json_deep_copy(t->widened_keys);
    table_reshape(moved, t->whole, t->schema, t->mark);
    rename_schema(&moved->whole, whole);
    rename_schema(&moved->schema, whole);

    for (size_t i = 0; i < t->output_count; i++) {
        output *o =
            t->outputs[i] == own ? move_output(p, t->outputs[i], target, whole) : t->outputs[i];
        o->table = moved;
        o->open = o->examined = false;
        text_replace(&o->table_name, moved->name);
        TU_PUSH(moved->outputs, moved->output_count, o);
        output_save(p, o);
    }
    t->output_count = 0;
    t->listed = false;
    table_enter(p, moved, t->phase);
    table_enter(p, t, TABLE_LEFT);
    verified_move(p, t->name, moved->name);
    free(target);
    return moved;
}

tu_status table_vanish(pipeline *p, table *t, tu_error *err)
{
    bool drops = p->config->policies[DDL_DROP_TABLE] == POLICY_APPLY;
    const char *what = "it was dropped, or renamed to a name that is not included";
    if (t->copy_version && !t->replace && verdict_on_kind(p->config, DDL_DROP_TABLE, what, err))
        return tu_error_hint(
            err, "Its target is kept. `trueup resync` removes a dropped table from the pipeline.");
    if (t->output_count)
        log_message(TU_LOG_WARNING, "table %s is gone from the source; its target is %s", t->name,
                    drops ? "dropped" : "kept");
    table_leave(p, t, drops);
    return TU_OK;
}

/* The shape that the transforms now give the output, if it can be altered into it. */
static const tu_schema *shape_for(const output *o, const batch_list *shapes, const table *t,
                                  const tu_schema *shaped, bool is_echo)
{
    const char *name = o == own_output(t) ? shaped->qualified : o->given->qualified;
    const tu_schema *found = NULL;
    for (size_t i = 0; i < shapes->count; i++)
        if (strcmp(shapes->items[i]->schema->qualified, name) == 0)
            found = shapes->items[i]->schema;
    if (!found || !o->saved || (found->flags & TU_SCHEMA_DRIFTS) ||
        (!is_echo && (schema_diff(o->saved, found, NULL) & 1U << DDL_CHANGE_KEY)))
        return NULL;
    /* Of a column that a transform computes, the old rows' values are not known. */
    for (size_t i = 0; i < found->column_count; i++) {
        const tu_column *column = found->columns[i];
        int old = tu_schema_find_id(o->saved, column->id),
            own = tu_schema_find_id(shaped, column->id);
        bool stays = old >= 0 && tu_type_equal(o->saved->columns[old]->type, column->type);
        if (!stays && (own < 0 || !tu_type_equal(shaped->columns[own]->type, column->type)))
            return NULL;
    }
    return found;
}

/* In another type, a value may fit that did not, or have another text. NaN stays what it is. */
static tu_status check_unfit_values(const output *o, const tu_schema *wanted, tu_error *err)
{
    for (size_t i = 0; i < o->saved->column_count; i++) {
        const tu_column *was = o->saved->columns[i];
        int now = was->flags & TU_COLUMN_PRESERVED ? tu_schema_find_id(wanted, was->id) : -1;
        if (now >= 0 && !tu_type_equal(was->type, wanted->columns[now]->type) &&
            (was->type.id != TU_DECIMAL || was->type.array))
            return tu_error_set(err, TU_E_RECOPY,
                                "column \"%s\" changed its type, and has preserved values that did "
                                "not fit the old type",
                                wanted->columns[now]->name);
    }
    return TU_OK;
}

static tu_status alter_in_place(worker *w, table **t, const tu_schema *whole,
                                const tu_schema *shaped, bool is_echo, tu_error *err)
{
    pipeline *p = w->pipeline;
    batch_list shapes = {0};
    tu_batch *empty = tu_batch_new(shaped);
    const tu_schema **wanted = tu_alloc((*t)->output_count * sizeof(tu_schema *));
    table renamed = {.name = (char *)shaped->qualified,
                     .config = lineage_options(p, (*t)->id, shaped->qualified)};
    tu_status st = worker_transform(w, &renamed, empty, &shapes, err);
    for (size_t i = 0; i < (*t)->output_count && st == TU_OK; i++)
        if (!(wanted[i] = shape_for((*t)->outputs[i], &shapes, *t, shaped, is_echo)))
            st = tu_error_set(
                err, TU_E_RECOPY,
                "target \"%s\" cannot be altered to the schema that the transforms now produce",
                (*t)->outputs[i]->name);
        else
            st = check_unfit_values((*t)->outputs[i], wanted[i], err);
    if (st == TU_OK && strcmp((*t)->name, whole->qualified) != 0)
        *t = table_move(p, *t, whole);
    for (size_t i = 0; i < (*t)->output_count && st == TU_OK; i++) {
        output *o = (*t)->outputs[i];
        output_set_given(o, wanted[i]);
        schema_replace(&o->wanted, o->given);
        output_save(p, o);
    }
    if (st == TU_OK && is_echo)
        echo_settle(p, *t);
    free(wanted);
    tu_batch_free(empty);
    batch_list_free(&shapes);
    return st;
}

static tu_status check_outdated(pipeline *p, const table *t, const tu_schema *whole, tu_error *err)
{
    if (!table_is_outdated(p, t, lineage_options(p, t->id, whole->qualified), whole->qualified))
        return TU_OK;
    if (p->source_ops->begin_snapshot)
        return tu_error_set(err, TU_E_RECOPY,
                            "the configuration of its columns or transforms has changed");
    log_message(TU_LOG_WARNING, OUTDATED_FOR_GOOD, t->name);
    return TU_OK;
}

static tu_status take_shape(worker *w, table *t, const event *e, const tu_schema *whole,
                            const tu_schema *shaped, tu_error *err)
{
    pipeline *p = w->pipeline;
    bool moves = strcmp(t->name, whole->qualified) != 0;
    bool differs = moves || schema_diff(t->schema, shaped, NULL);
    if (!e->is_echo) {
        TU_TRY(verdict_on_policy(p->config, t, shaped, e->unseen, err));
        TU_TRY(verdict_on_rows(p, t, whole, shaped, e->unseen, err));
    }
    TU_TRY(check_outdated(p, t, whole, err));
    if (differs && t->phase != TABLE_STREAMING)
        return tu_error_set(err, TU_E_RECOPY, "it was altered during its snapshot");
    if (moves && !table_can_move(p, t, whole))
        return tu_error_set(err, TU_E_RECOPY,
                            "it was renamed to %s, whose target is already in use",
                            whole->qualified);
    if (differs)
        TU_TRY(alter_in_place(w, &t, whole, shaped, e->is_echo, err));

    tu_buffer words = {0};
    schema_diff(t->schema, shaped, &words);
    if (words.size)
        log_message(TU_LOG_INFO, "table %s: %s", t->name, tu_buffer_text(&words));
    tu_buffer_free(&words);
    t->keeps_rows |= verdict_keeps_rows(p->config, e->unseen);
    /* A source may hold rows of the schema that it has, so that one stays where it can. */
    table_reshape(t, whole, differs || !p->in_session ? shaped : t->schema,
                  e->mark ? e->mark : t->mark);
    table_note_configuration(p, t);
    table_save(p, t);
    return TU_OK;
}

static tu_status evolve(worker *w, const event *e, tu_error *err)
{
    pipeline *p = w->pipeline;
    table *t = e->table;
    const tu_schema *whole = e->after ? e->after : t->whole;
    if (e->kind == TU_CHANGE_DROP || (e->after && strcmp(whole->qualified, t->name) != 0 &&
                                      !config_selects(p->config, whole->qualified))) {
        /* Copiers may still be at work on it, so it is left to the next plan. */
        if (t->phase != TABLE_STREAMING)
            return tu_error_set(err, TU_E_RECOPY, "it was dropped or renamed during its snapshot");
        if (!e->is_echo)
            return table_vanish(p, t, err);
        table_leave(p, t, false);
        return TU_OK;
    }
    if (strcmp(whole->qualified, t->name) != 0) {
        lineage_note(p, t->id, t->name);
        TU_TRY(lineage_guard(p, t, t->id, whole, ARRIVAL_NONE, err));
    }
    tu_schema *shaped;
    TU_TRY(shape_table(p->config, t, whole, &shaped, err));
    tu_status st = take_shape(w, t, e, whole, shaped, err);
    tu_schema_unref(shaped);
    return st;
}

/* What the source did, in words. Gives whether `schema_changes` keeps some of it from the sink. */
static bool describe(const config *c, const event *e, tu_buffer *words)
{
    const table *t = e->table;
    uint32_t kinds = e->after && t->whole ? schema_diff(t->whole, e->after, words) : 0;
    if (e->kind == TU_CHANGE_DROP) {
        kinds = 1U << DDL_DROP_TABLE;
        tu_buffer_add_text(words, "it was dropped");
    } else if (e->after && strcmp(e->after->qualified, t->name) != 0) {
        kinds |= 1U << (config_selects(c, e->after->qualified) ? DDL_RENAME_TABLE : DDL_DROP_TABLE);
        tu_buffer_printf(words, "%sit was renamed to %s", words->size ? "; " : "",
                         e->after->qualified);
    }
    bool kept = verdict_keeps_rows(c, e->unseen);
    if (kept && !words->size)
        tu_buffer_add_text(words, "its partitions, or the labels of an enum, have changed");
    for (ddl_kind kind = 0; kind < DDL_KINDS; kind++)
        kept |= (kinds & 1U << kind) && c->policies[kind] == POLICY_KEEP;
    return kept;
}

tu_status table_evolve(worker *w, const event *e, tu_error *err)
{
    if (!table_flows(w->pipeline, e->table))
        return TU_OK;
    tu_buffer words = {0};
    bool kept = describe(w->pipeline->config, e, &words);
    tu_status st = evolve(w, e, err);
    /* The next plan judges what has happened since this mark. */
    if (st == TU_E_TABLE || st == TU_E_RECOPY) {
        e->table->rekeyed |= (e->unseen & TU_UNSEEN_KEYS) != 0;
        if (e->mark)
            text_replace(&e->table->mark, e->mark);
    }
    const char *reason = st == TU_OK ? NULL : err->message;
    const char *change = words.size ? tu_buffer_text(&words) : reason;
    st = table_absorb(w->pipeline, e->table, st, err);
    if (st == TU_OK && change)
        journal_add_outcome(w->pipeline, e->table, change, kept, reason);
    tu_buffer_free(&words);
    return st;
}
