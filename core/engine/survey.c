/* What the source has, held against what the pipeline knows. */
#include "engine/session.h"
#include "util/text.h"

#include <stdlib.h>

typedef struct survey {
    tu_table_visitor public;
    pipeline *pipeline;
    bool fresh;
    tu_report *report;
    tu_table_info *found; /* with copies of their strings, and references to their schemas */
    size_t count;
    tu_arena *arena;
} survey;

static bool lists(const tu_node *list, const char *name)
{
    for (size_t i = 0; list && i < list->count; i++)
        if (strcmp(list->items[i]->text, name) == 0)
            return true;
    return false;
}

static tu_status check_column(const tu_schema *schema, const char *option, const char *name,
                              tu_error *err)
{
    if (tu_schema_find(schema, name) >= 0)
        return TU_OK;
    const char *nearest = "";
    for (size_t i = 0; i < schema->column_count; i++)
        if (!i || edit_distance(name, schema->columns[i]->name) < edit_distance(name, nearest))
            nearest = schema->columns[i]->name;
    tu_error_fill(err, TU_E_TABLE, "\"%s\" names the column \"%s\", which %s does not have", option,
                  name, schema->qualified);
    return tu_error_hint(err, "The nearest is \"%s\".", nearest);
}

static tu_status check_columns(const table_config *c, const tu_schema *schema, tu_error *err)
{
    for (size_t i = 0; c->types && i < c->types->count; i++)
        TU_TRY(check_column(schema, "types", c->types->items[i]->key, err));
    for (size_t i = 0; c->exclude_columns && i < c->exclude_columns->count; i++) {
        const char *name = c->exclude_columns->items[i]->text;
        TU_TRY(check_column(schema, "exclude_columns", name, err));
        if (tu_schema_is_key(schema, (size_t)tu_schema_find(schema, name))) {
            tu_error_fill(err, TU_E_TABLE, "\"exclude_columns\" names \"%s\", a key column of %s",
                          name, schema->qualified);
            return tu_error_hint(err, "Rows cannot be told apart without it; keep it.");
        }
    }
    return TU_OK;
}

static void shape_column(const table_config *c, tu_column *column, bool is_key)
{
    tu_error checked_on_loading;
    int id = column->type.id;
    bool may_not_fit =
        id == TU_DECIMAL || id == TU_DATE || id >= TU_TIMESTAMP || column->type.array;
    for (size_t i = 0; c->types && i < c->types->count; i++)
        if (strcmp(c->types->items[i]->key, column->name) == 0) {
            tu_type_parse(c->types->items[i]->text, &column->type, &checked_on_loading);
            may_not_fit = true;
        }
    /* Two keys must never become one. */
    column->on_unfit = is_key ? TU_UNFIT_PARK : (tu_unfit)c->on_unfit;
    if (may_not_fit && column->on_unfit == TU_UNFIT_SET_NULL)
        column->flags |= TU_COLUMN_NULLABLE;
}

/* The table as the configuration wants it. */
static tu_status shape(const table_config *c, const tu_schema *schema, tu_schema **shaped,
                       tu_error *err)
{
    TU_TRY(check_columns(c, schema, err));
    *shaped = tu_schema_new(schema->space, schema->name, schema->flags);
    for (size_t i = 0; i < schema->column_count; i++)
        if (!lists(c->exclude_columns, schema->columns[i]->name))
            shape_column(c, tu_schema_add_copy(*shaped, schema->columns[i]),
                         tu_schema_is_key(schema, i));
    for (size_t i = 0; i < schema->key_count; i++)
        tu_schema_add_key(*shaped,
                          (size_t)tu_schema_find_id(*shaped, schema->columns[schema->key[i]]->id));
    return TU_OK;
}

static tu_status compare(survey *s, table *t, const tu_schema *shaped, const char *mark,
                         tu_error *err)
{
    pipeline *p = s->pipeline;
    tu_buffer how = {0};
    tu_status st = TU_OK;
    if (tu_schema_differs(t->schema, shaped, &how))
        st = tu_error_set(err, t->phase == TABLE_COPYING && s->fresh ? TU_E_RECOPY : TU_E_TABLE,
                          "its schema changed: %s", tu_buffer_text(&how));
    else if (p->source_ops->judge && t->mark && mark && strcmp(t->mark, mark) != 0)
        st = p->source_ops->judge(p->source->self, t->mark, mark, err);
    tu_buffer_free(&how);
    return st;
}

static tu_status take_in(survey *s, table *t, const tu_table_info *info, tu_error *err)
{
    pipeline *p = s->pipeline;
    tu_schema *shaped = NULL;
    tu_status st = shape(t->config, info->schema, &shaped, err);
    if (st != TU_OK && s->report && !t->copy_version) {
        tu_report_add(s->report, TU_FINDING_PROBLEM, err->hint, NULL, "%s", err->message);
        t->listed = false;
        t->phase = TABLE_LEFT;
        return TU_OK;
    }
    /* Rows that were copied once and for all stay as they are. */
    bool follows = config_follows_log(p->config) || t->phase != TABLE_STREAMING;
    if (st == TU_OK && table_flows(p, t) && follows)
        st = compare(s, t, shaped, info->mark, err);
    st = table_absorb(p, t, st, err);

    pipeline_lock(p);
    bool changed = !tu_text_equal(t->mark, info->mark);
    if (shaped && (!t->schema || (s->fresh && (follows || !table_flows(p, t))))) {
        tu_schema_unref(t->schema);
        t->schema = tu_schema_ref(shaped);
    }
    text_replace(&t->mark, info->mark);
    text_replace(&t->stream, info->stream);
    t->row_estimate = info->row_estimate;
    if (changed && t->phase != TABLE_WAITING)
        table_save(p, t);
    pipeline_unlock(p);
    tu_schema_unref(shaped);

    if (info->notice && s->report && !t->noticed)
        tu_report_add(s->report, TU_FINDING_WARNING, NULL, NULL, "%s: %s", t->name, info->notice);
    else if (info->notice && !t->noticed && t->phase == TABLE_WAITING)
        log_message(TU_LOG_WARNING, "%s: %s", t->name, info->notice);
    t->noticed = true;
    return st;
}

static bool wants(tu_table_visitor *visitor, const char *qualified)
{
    return config_selects(((survey *)visitor)->pipeline->config, qualified);
}

static void found(tu_table_visitor *visitor, const tu_table_info *info)
{
    survey *s = (survey *)visitor;
    tu_table_info copy = {0};
    memcpy(&copy, info, TU_MIN(sizeof copy, info->size));
    copy.schema = tu_schema_ref(copy.schema);
    copy.stream = tu_arena_strdup(s->arena, copy.stream);
    copy.mark = tu_arena_strdup(s->arena, copy.mark);
    copy.notice = tu_arena_strdup(s->arena, copy.notice);
    TU_PUSH(s->found, s->count, copy);
}

static void note_missing(pipeline *p, table *t)
{
    tu_error why;
    if (t->phase == TABLE_LEFT)
        return;
    if (!config_selects(p->config, t->name) || !t->copy_version ||
        (t->replace && t->phase == TABLE_WAITING)) {
        if (t->copy_version)
            log_message(TU_LOG_INFO, "table %s has left the pipeline; its target is kept", t->name);
        table_enter(p, t, TABLE_LEFT);
    } else if (config_follows_log(p->config) || t->phase != TABLE_STREAMING) {
        tu_error_fill(&why, TU_E_TABLE, "it was dropped or renamed in the source");
        tu_error_advise(&why, "Its target is kept, and `resync` forgets a table that is gone.");
        table_absorb(p, t, TU_E_TABLE, &why);
    }
}

static void check_names(survey *s)
{
    const config *c = s->pipeline->config;
    for (size_t i = 0; i < c->table_count; i++)
        if (!table_find(s->pipeline, c->tables[i].name) && config_selects(c, c->tables[i].name))
            tu_report_add(s->report, TU_FINDING_PROBLEM,
                          "Write its name as schema.table, in the source's own case.", NULL,
                          "\"tables\" names %s, which the source does not have", c->tables[i].name);
    for (size_t i = 0; c->include && i < c->include->count; i++) {
        tu_node one = {.count = 1, .items = &c->include->items[i]};
        bool matches = false;
        for (size_t j = 0; j < s->count && !matches; j++)
            matches = globs_match(&one, s->found[j].schema->qualified);
        if (!matches)
            tu_report_add(s->report,
                          s->pipeline->table_count ? TU_FINDING_WARNING : TU_FINDING_PROBLEM,
                          "A glob is held against schema.table, such as public.*.", NULL,
                          "\"%s\" of \"include\" selects no table", one.items[0]->text);
    }
}

static tu_status merge(survey *s, tu_error *err)
{
    pipeline *p = s->pipeline;
    for (size_t i = 0; i < p->table_count; i++)
        p->tables[i]->listed = false;
    for (size_t i = 0; i < s->count; i++) {
        const char *name = s->found[i].schema->qualified;
        table *t = table_find(p, name);
        t = t ? t : table_add(p, name);
        pipeline_lock(p);
        t->phase = t->phase == TABLE_LEFT ? TABLE_WAITING : t->phase;
        t->listed = true;
        pipeline_unlock(p);
        TU_TRY(take_in(s, t, &s->found[i], err));
    }
    for (size_t i = 0; i < p->table_count; i++)
        if (!p->tables[i]->listed)
            note_missing(p, p->tables[i]);
    if (s->report)
        check_names(s);
    return TU_OK;
}

tu_status survey_tables(pipeline *p, bool fresh, tu_report *report, tu_error *err)
{
    if (!p->source_ops->tables)
        return TU_OK;
    survey s = {
        {sizeof(tu_table_visitor), wants, found}, p, fresh, report, NULL, 0, tu_arena_new()};
    tu_status st = p->source_ops->tables(p->source->self, &s.public, err);
    if (st == TU_OK)
        st = merge(&s, err);
    for (size_t i = 0; i < s.count; i++)
        tu_schema_unref(s.found[i].schema);
    free(s.found);
    tu_arena_free(s.arena);
    return st;
}
