/* What the source has, held against what the pipeline knows. */
#include "config/selection.h"
#include "engine/inventory.h"
#include "engine/session.h"
#include "engine/shape.h"
#include "util/text.h"

#include <stdlib.h>

#define CREATED "it was created"
#define TOO_MANY_TABLES                                                                            \
    "Raise \"max_tables\", or split the tables among several pipelines with \"include\"."

typedef struct survey {
    tu_table_visitor public;
    pipeline *pipeline;
    survey_kind kind;
    tu_report *report;
    tu_table_info *found; /* with copies of their strings, and references to their schemas */
    size_t count;
    tu_map by_id, by_name;
    bool *claimed; /* for each that was found: whether a table of the pipeline stands for it */
    inventory all;
    tu_arena *arena;
} survey;

static bool wants(tu_table_visitor *visitor, const char *qualified)
{
    survey *s = (survey *)visitor;
    inventory_add(&s->all, qualified, NULL);
    return config_selects(s->pipeline->config, qualified);
}

static void found(tu_table_visitor *visitor, const tu_table_info *info)
{
    survey *s = (survey *)visitor;
    tu_table_info copy = {0};
    memcpy(&copy, info, TU_MIN(sizeof copy, info->size));
    copy.schema = tu_schema_ref(copy.schema);
    copy.id = tu_arena_strdup(s->arena, copy.id ? copy.id : copy.schema->qualified);
    copy.stream = tu_arena_strdup(s->arena, copy.stream);
    copy.mark = tu_arena_strdup(s->arena, copy.mark);
    copy.origin = tu_arena_strdup(s->arena, copy.origin);
    copy.notice = tu_arena_strdup(s->arena, copy.notice);
    inventory_add(&s->all, copy.schema->qualified, copy.id);
    TU_PUSH(s->found, s->count, copy);
}

/* Indexes what was found, but for the tables that stay excluded under a new name. */
static void index_found(survey *s)
{
    size_t count = s->count;
    s->count = 0;
    for (size_t i = 0; i < count; i++) {
        const tu_table_info *info = &s->found[i];
        const char *former = lineage_exclusion(s->pipeline, info->id, info->schema->qualified);
        if (former && s->report && s->pipeline->is_check)
            tu_report_add(s->report, TU_FINDING_PLAN, NULL, NULL,
                          "leave out %s, whose rows come from the excluded %s",
                          info->schema->qualified, former);
        if (former) {
            tu_schema_unref(info->schema);
            continue;
        }
        tu_map_set_text(&s->by_id, info->id, s->count);
        tu_map_set_text(&s->by_name, info->schema->qualified, s->count);
        s->found[s->count++] = *info;
    }
}

/* What was found under this key, unless another table stands for it. */
static const tu_table_info *look_up(const survey *s, const tu_map *index, const char *key)
{
    int64_t place = key ? tu_map_get_text(index, key) : -1;
    return place < 0 || s->claimed[place] ? NULL : &s->found[place];
}

static void claim(survey *s, table *t, const tu_table_info *info)
{
    t->listed = info != NULL;
    if (!info)
        return;
    s->claimed[info - s->found] = true;
    t->row_estimate = info->row_estimate;
    text_replace(&t->origin, info->origin);
    bool unexplained = !tu_text_equal(info->mark, t->mark);
    s->pipeline->prepare_due |=
        s->kind == SURVEY_RUNNING && unexplained && !tu_text_equal(info->mark, t->seen);
    text_replace(&t->seen, unexplained && s->kind == SURVEY_RUNNING ? info->mark : NULL);
    if (info->notice && s->report && !t->noticed)
        tu_report_add(s->report, TU_FINDING_WARNING, NULL, NULL, "%s: %s", t->name, info->notice);
    else if (info->notice && !t->noticed && t->phase == TABLE_WAITING)
        log_message(TU_LOG_WARNING, "%s: %s", t->name, info->notice);
    t->noticed = true;
}

/* The list of a former name may be right for another table, so it is never a problem here. */
static void report_names(const survey *s, const table *t, const tu_schema *whole)
{
    const pipeline *p = s->pipeline;
    tu_error err;
    bool is_own =
        shape_check_names(p->config, config_table(p->config, t->name), whole, &err) != TU_OK;
    if (is_own || shape_check_names(p->config, t->config, whole, &err) != TU_OK)
        tu_report_add(s->report, is_own && p->is_check ? TU_FINDING_PROBLEM : TU_FINDING_WARNING,
                      err.hint, NULL, "%s", err.message);
}

static void watch(survey *s, table *t, const tu_table_info *info)
{
    pipeline *p = s->pipeline;
    if (info && s->report)
        report_names(s, t, info->schema);
    /* Rows that were copied once and for all stay as they are. */
    if (s->kind != SURVEY_RUNNING || !config_follows_log(p->config) || !t->undisturbed)
        return;
    /* A stream that is far behind must not be sent after a goal that keeps moving. */
    if (t->drift.kind && !p->hurry)
        return;
    table_forget_drift(p, t);
    if (info && strcmp(info->schema->qualified, t->name) == 0 &&
        tu_text_equal(info->mark, t->mark) && !schema_diff(t->whole, info->schema, NULL))
        return;
    t->drift =
        info ? (event){t, TU_CHANGE_ALTER, tu_schema_ref(info->schema), tu_strdup(info->mark), 0}
             : (event){.table = t, .kind = TU_CHANGE_DROP};
    p->drift_count++;
}

/* The stream does not tell what becomes of a table while it waits or is parked. */
static void note_new_shape(pipeline *p, const table *t, const tu_schema *whole)
{
    tu_buffer words = {0};
    schema_diff(t->whole, whole, &words);
    if (words.size)
        journal_add_finding(p, t->name, tu_buffer_text(&words), JOURNAL_RECOPY);
    tu_buffer_free(&words);
}

/* A table that waits has no place in the log, so it takes the shape that the source gives. */
static tu_status take_in(survey *s, table **place, const tu_table_info *info, tu_error *err)
{
    pipeline *p = s->pipeline;
    table *t = *place;
    tu_schema *shaped;
    bool same = tu_text_equal(t->id, info->id);
    const table_config *options = lineage_options(p, info->id, info->schema->qualified);
    if (!t->copy_version || !same)
        TU_TRY(shape_check_names(p->config, config_table(p->config, info->schema->qualified),
                                 info->schema, err));
    TU_TRY(
        shape_table(p->config, same ? t : &(table){.config = options}, info->schema, &shaped, err));
    tu_status st = TU_OK;
    if (t->copy_version && t->schema && !t->replace)
        st = same ? verdict_on_policy(p->config, t, shaped, 0, err)
                  : verdict_on_kind(p->config, DDL_DROP_TABLE, "another table has its name", err);
    if (st == TU_OK && strcmp(t->name, shaped->qualified) != 0)
        t = *place = table_move(p, t, info->schema);
    if (st == TU_OK && same && t->copy_version && t->whole)
        note_new_shape(p, t, info->schema);
    if (st == TU_OK) {
        t->rekeyed |= t->copy_version &&
                      (!same || (p->source_ops->judge && !tu_text_equal(t->mark, info->mark) &&
                                 (p->source_ops->judge(t->mark, info->mark) & TU_UNSEEN_KEYS)));
        t->config = options;
        text_replace(&t->id, info->id);
        text_replace(&t->stream, info->stream);
        table_reshape(t, info->schema, shaped, info->mark);
    }
    tu_schema_unref(shaped);
    return st;
}

static bool was_in(const config *c, const json_t *globs, const char *qualified)
{
    size_t i;
    const json_t *glob;
    json_array_foreach (globs, i, glob)
        if (json_is_string(glob) && pattern_matches(c, json_string_value(glob), qualified))
            return true;
    return false;
}

/* Whether a table is new to the source, not only to the configuration. */
static bool was_created(pipeline *p, const char *qualified)
{
    json_t *selection = state_header_get(&p->state, "selection");
    const json_t *include = json_object_get(selection, "include");
    bool created = selection && (!include || was_in(p->config, include, qualified)) &&
                   !was_in(p->config, json_object_get(selection, "exclude"), qualified);
    json_decref(selection);
    return created;
}

/* Whether the configuration may let more of the table through than when its rows were written. */
static bool may_show_more(pipeline *p, const table *t)
{
    const table_config *options = lineage_options(p, t->id, t->name);
    for (size_t i = 0; t->whole && i < t->whole->column_count; i++) {
        const tu_column *column = t->whole->columns[i];
        if (tu_schema_find_id(t->schema, column->id) < 0 &&
            !options_exclude_column(p->config, options, column->name))
            return true;
    }
    return table_is_outdated(p, t, options, t->name);
}

static arrival arrival_of(pipeline *p, const table *t, const tu_table_info *info)
{
    if (!t->copy_version)
        return was_created(p, info->schema->qualified) ? ARRIVAL_UNEXPLAINED : ARRIVAL_SELECTED;
    /* A source without lasting ids only guesses which table was renamed. */
    if (t->rekeyed || !tu_text_equal(t->id, info->id) ||
        strcmp(t->name, info->schema->qualified) != 0)
        return ARRIVAL_UNEXPLAINED;
    return may_show_more(p, t) ? ARRIVAL_SELECTED : ARRIVAL_NONE;
}

static void admit(survey *s, table *t, const tu_table_info *info)
{
    tu_error err;
    if (!t->mark)
        t->mark = tu_strdup(info->mark);
    claim(s, t, info);
    lineage_note(s->pipeline, t->id, t->name);
    tu_status st = lineage_guard(s->pipeline, t, info->id, info->schema,
                                 arrival_of(s->pipeline, t, info), &err);
    if (st == TU_OK && (st = take_in(s, &t, info, &err)) != TU_OK && s->report &&
        !t->copy_version) {
        tu_report_add(s->report, TU_FINDING_PROBLEM, err.hint, NULL, "%s", err.message);
        t->listed = false;
        t->phase = TABLE_LEFT;
    } else {
        table_absorb(s->pipeline, t, st, &err);
    }
}

/* For a table that waits, and whose name the source no longer has. */
static void trace(survey *s, table *t)
{
    pipeline *p = s->pipeline;
    int64_t place = t->id ? tu_map_get_text(&s->by_id, t->id) : -1;
    const tu_table_info *info = place < 0 ? NULL : &s->found[place];
    tu_error err;
    if (!info && !config_selects(p->config, t->name)) {
        table_leave(p, t, false);
    } else if (!info) {
        table_absorb(p, t, table_vanish(p, t, &err), &err);
    } else if (!s->claimed[place] && table_can_move(p, t, info->schema)) {
        admit(s, t, info);
    } else {
        /* Its rows are copied into the target that its new name has already. */
        bool drops = p->config->policies[DDL_DROP_TABLE] == POLICY_APPLY;
        log_message(TU_LOG_WARNING,
                    "table %s was renamed to %s, which already has a target; its old target is %s",
                    t->name, info->schema->qualified, drops ? "dropped" : "kept");
        table_leave(p, t, drops);
    }
}

/* Under its new name it may be taken for another table, which knows nothing of what it left out. */
static void guard_renamed(survey *s, table *t)
{
    const tu_table_info *info = look_up(s, &s->by_id, t->id);
    tu_schema *shaped = NULL;
    tu_error err;
    if (info && strcmp(info->schema->qualified, t->name) != 0)
        table_absorb(s->pipeline, t,
                     shape_table(s->pipeline->config, t, info->schema, &shaped, &err), &err);
    tu_schema_unref(shaped);
}

static void meet_waiting(survey *s, table *t)
{
    const tu_table_info *info = look_up(s, &s->by_name, t->name);
    if (s->kind == SURVEY_RUNNING)
        claim(s, t, look_up(s, &s->by_id, t->id));
    else if (info && (s->kind == SURVEY_PLAN || tu_text_equal(info->id, t->id)))
        admit(s, t, info);
}

static void meet_settled(survey *s, table *t)
{
    pipeline *p = s->pipeline;
    const tu_table_info *info =
        t->id ? look_up(s, &s->by_id, t->id) : look_up(s, &s->by_name, t->name);
    claim(s, t, info);
    if (!info && !config_selects(p->config, t->name)) {
        if (s->kind == SURVEY_PLAN && t->copy_version)
            log_message(TU_LOG_INFO, "table %s has left the pipeline; its target is kept", t->name);
        if (s->kind == SURVEY_PLAN)
            table_leave(p, t, false);
    } else if (t->phase != TABLE_PARKED) {
        tu_error err;
        if (s->kind == SURVEY_PLAN)
            t->config = lineage_options(p, t->id, t->name);
        if (info && lineage_guard(p, t, t->id, info->schema, ARRIVAL_NONE, &err) != TU_OK)
            table_absorb(p, t, TU_E_TABLE, &err);
        else
            watch(s, t, info);
    } else if (!info && tu_map_get_text(&s->by_name, t->name) < 0 &&
               (!t->copy_version || p->config->policies[DDL_DROP_TABLE] != POLICY_PARK)) {
        /* Nothing is left to mend, and the next plan lets it go. */
        table_enter(p, t, TABLE_WAITING);
    }
}

static void set_globs(json_t *selection, const char *member, const tu_node *globs)
{
    if (globs)
        json_object_set_new(selection, member, json_array());
    for (size_t i = 0; globs && i < globs->count; i++)
        json_array_append_new(json_object_get(selection, member), json_text(globs->items[i]->text));
}

void survey_note_selection(pipeline *p)
{
    json_t *selection = json_object();
    set_globs(selection, "include", p->config->include);
    set_globs(selection, "exclude", p->config->exclude);
    state_header_set(&p->state, "selection", selection);
}

static void meet_new(survey *s, const tu_table_info *info)
{
    pipeline *p = s->pipeline;
    const char *name = info->schema->qualified;
    bool created = was_created(p, name);
    int policy = created ? p->config->policies[DDL_CREATE_TABLE] : POLICY_APPLY;
    tu_error err;
    /* The name is free only once the stream has told what became of the table that had it. */
    if (table_find_live(p, name))
        return;
    if (policy == POLICY_KEEP) {
        table *t = table_find(p, name);
        /* Such a table has no record, so each plan meets it again. */
        if (!t && s->kind == SURVEY_RUNNING)
            journal_add_finding(p, name, CREATED, JOURNAL_KEEP);
        t = t ? t : table_add(p, name);
        t->phase = TABLE_LEFT;
        t->declined = true;
        return;
    }
    table *t = table_add(p, name);
    admit(s, t, info);
    if (s->count > (size_t)p->config->max_tables && t->phase == TABLE_WAITING) {
        tu_error_fill(&err, TU_E_TABLE, "adding it would exceed \"max_tables\"");
        t->declined = true;
        table_absorb(p, t, tu_error_hint(&err, TOO_MANY_TABLES), &err);
    } else if (policy == POLICY_PARK && t->phase == TABLE_WAITING) {
        t->declined = true;
        table_absorb(p, t, verdict_on_kind(p->config, DDL_CREATE_TABLE, "it is new", &err), &err);
    } else if (t->phase == TABLE_WAITING && p->config->policies[DDL_CREATE_TABLE] != POLICY_APPLY) {
        table_save(p, t);
    }
    if (created)
        journal_add_finding(p, name, CREATED,
                            t->phase == TABLE_PARKED ? JOURNAL_PARK : JOURNAL_APPLY);
}

/* A pipeline that has begun is not ended by tables that are created; they are parked. */
static tu_status check_count(const survey *s, tu_error *err)
{
    int64_t limit = s->pipeline->config->max_tables;
    if (s->count <= (size_t)limit || !pipeline_is_new(s->pipeline))
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID, "%zu tables are selected, and \"max_tables\" is %lld",
                  s->count, (long long)limit);
    return tu_error_hint(err, TOO_MANY_TABLES);
}

static void merge(survey *s)
{
    pipeline *p = s->pipeline;
    size_t count = p->table_count;
    if (s->kind != SURVEY_SNAPSHOT)
        lineage_update(p, &s->all);
    index_found(s);
    s->claimed = tu_arena_alloc(s->arena, s->count * sizeof(bool));
    for (size_t i = 0; i < count && s->kind == SURVEY_PLAN; i++)
        if (p->tables[i]->phase == TABLE_WAITING)
            guard_renamed(s, p->tables[i]);
    for (size_t i = 0; i < count; i++)
        if (p->tables[i]->phase != TABLE_WAITING && p->tables[i]->phase != TABLE_LEFT)
            meet_settled(s, p->tables[i]);
    for (size_t i = 0; i < count; i++)
        if (p->tables[i]->phase == TABLE_WAITING) {
            p->tables[i]->listed = false;
            meet_waiting(s, p->tables[i]);
        }
    for (size_t i = 0; i < count && s->kind == SURVEY_PLAN; i++)
        if (p->tables[i]->phase == TABLE_WAITING && !p->tables[i]->listed)
            trace(s, p->tables[i]);
    for (size_t i = 0; i < s->count && s->kind != SURVEY_SNAPSHOT; i++)
        if (!s->claimed[i])
            meet_new(s, &s->found[i]);
    if (s->report)
        inventory_check_names(p, &s->all, s->count, s->report);
}

/* All that the survey saw was committed before the head that is asked for after it. */
static tu_status place_drift(pipeline *p, tu_error *err)
{
    for (size_t i = 0; i < p->stream_count; i++) {
        char *head = NULL;
        TU_TRY(
            p->source_ops->locate(p->source->self, p->streams[i].name, TU_PLACE_HEAD, &head, err));
        pipeline_lock(p);
        for (size_t j = 0; j < p->table_count; j++) {
            table *t = p->tables[j];
            if (t->drift.kind && !t->drift_at && stream_find(p, t->stream) == &p->streams[i])
                t->drift_at = tu_strdup(head);
        }
        pipeline_unlock(p);
        free(head);
    }
    return TU_OK;
}

tu_status survey_tables(pipeline *p, survey_kind kind, tu_report *report, tu_error *err)
{
    if (!p->source_ops->tables)
        return TU_OK;
    survey s = {.public = {sizeof(tu_table_visitor), kind == SURVEY_SNAPSHOT, wants, found},
                .pipeline = p,
                .kind = kind,
                .report = report,
                .all = inventory_new(p->config),
                .arena = tu_arena_new()};
    pipeline_lock(p);
    for (size_t i = 0; i < p->table_count; i++)
        p->tables[i]->undisturbed = true;
    setup_tell_known(p, &s.public, s.arena);
    pipeline_unlock(p);
    tu_status st = kind == SURVEY_SNAPSHOT ? TU_OK : inventory_read(p, &s.all, err);
    if (st == TU_OK)
        st = p->source_ops->tables(p->source->self, &s.public, err);
    if (st == TU_OK)
        st = check_count(&s, err);
    pipeline_hold(p);
    if (st == TU_OK)
        merge(&s);
    bool drifts = p->drift_count;
    pipeline_release(p);

    for (size_t i = 0; i < s.count; i++)
        tu_schema_unref(s.found[i].schema);
    free(s.found);
    inventory_free(&s.all);
    tu_map_free(&s.by_id);
    tu_map_free(&s.by_name);
    tu_arena_free(s.arena);
    return st == TU_OK && drifts ? place_drift(p, err) : st;
}
