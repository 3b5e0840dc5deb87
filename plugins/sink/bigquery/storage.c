/* Where a target's rows are. Its name belongs either to a plain table, into which each flush is
 * merged, or to a view over a table of rows and a change table. Either way that name shows every
 * committed change, or fails: no step here leaves it behind. Each step is idempotent. */
#include "sink/bigquery/sink.h"

#include <pthread.h>
#include <time.h>

/* A scheduled merge may start on any handle, and must not overlap DDL on its tables. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A merge may take minutes. The wait wakes meanwhile, so as not to look stuck. */
void storage_lock(void)
{
    while (pthread_mutex_timedlock(&lock, &(struct timespec){time(NULL) + 2}) != 0)
        continue;
}

bool storage_try_lock(void)
{
    return pthread_mutex_trylock(&lock) == 0;
}

void storage_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

bool table_is_own(const char *name)
{
    return strncmp(name, bigquery.own, strlen(bigquery.own)) == 0;
}

const char *resource_text(tu_arena *arena, const table *t, const char *object, const char *member)
{
    json_t *resource = json_loads(t->text, 0, NULL);
    const char *text = tu_arena_strdup(
        arena, text_at(object ? json_object_get(resource, object) : resource, member));
    json_decref(resource);
    return text;
}

static table part_of(const sink *s, tu_arena *arena, const char *prefix, const char *name)
{
    return table_named(&s->w, arena, tu_arena_format(arena, "%s%s", prefix, name));
}

/* All but the change table. */
static tu_status read_rows(sink *s, tu_arena *arena, const char *name, storage *out, tu_error *err)
{
    table hidden = part_of(s, arena, ROWS_PREFIX, name);
    *out = (storage){table_named(&s->w, arena, name),
                     .changes = part_of(s, arena, CHANGES_PREFIX, name)};
    TU_TRY(table_describe(&s->w, arena, &out->front, err));
    out->rows = out->front;
    if (table_is_own(name) ||
        (out->front.exists && !strstr(resource_text(arena, &out->front, "view", "query"),
                                      sql_name(&s->w, arena, hidden.name))))
        return TU_OK;
    TU_TRY(table_describe(&s->w, arena, &hidden, err));
    if ((out->is_split = hidden.exists || out->front.exists))
        out->rows = hidden;
    return TU_OK;
}

tu_status storage_read(sink *s, tu_arena *arena, const char *name, storage *out, tu_error *err)
{
    TU_TRY(read_rows(s, arena, name, out, err));
    return table_describe(&s->w, arena, &out->changes, err);
}

tu_status storage_of(sink *s, tu_arena *arena, const tu_target *target, bool shadow, storage *out,
                     tu_error *err)
{
    return storage_read(s, arena, table_for(&s->w, arena, target->name, shadow).name, out, err);
}

static bool has_key_of_changes(const storage *of)
{
    for (const field *f = of->changes.fields; f < of->changes.fields + of->changes.count; f++)
        if (f->required && !field_named(&of->rows, f->name))
            return false;
    return true;
}

/* Rows are read as readers see them, unless the view is yet to be made or updated. */
tu_status storage_describe(warehouse *w, tu_arena *arena, table *t, tu_error *err)
{
    sink *s = (sink *)w;
    storage found;
    TU_TRY(read_rows(s, arena, t->name, &found, err));
    *t = found.rows;
    if (!found.is_split || !t->exists)
        return TU_OK;
    TU_TRY(table_describe(w, arena, &found.changes, err));
    t->missing_part = found.changes.exists ? NULL : found.changes.sql;
    if (t->missing_part || !has_key_of_changes(&found))
        return TU_OK;
    const char *query = view_query(s, arena, &found);
    t->current = strcmp(query, resource_text(arena, &found.front, "view", "query")) == 0
                     ? found.front.sql
                     : tu_arena_format(arena, "(%s)", query);
    return TU_OK;
}

bool storage_wants_view(const sink *s, const tu_target *target)
{
    const table_config *own = target->config;
    int type = own && own->target_type ? own->target_type - 1 : s->config->target_type;
    return type == TARGET_VIEW && !s->w.appends;
}

/* Readers of the view would get the change table's rows without these restrictions. */
static tu_status find_restriction(sink *s, tu_arena *arena, const table *t, const char **what,
                                  tu_error *err)
{
    const char *policies;
    json_t *resource = json_loads(t->text, 0, NULL);
    *what = has_guarded_column(resource) ? "policy tags or data policies"
            : json_object_size(json_object_get(resource, "resourceTags")) ? "resource tags"
                                                                          : NULL;
    json_decref(resource);
    if (*what)
        return TU_OK;
    TU_TRY(row_policies(s, arena, t, &policies, err));
    *what = policies ? "row access policies" : NULL;
    return TU_OK;
}

static tu_status find_grants(sink *s, const table *t, const char **what, tu_error *err)
{
    json_t *policy;
    tu_status st =
        api_call(s, NULL, json_pack("{s{si}}", "options", "requestedPolicyVersion", 1), &policy,
                 err, "datasets/%s/tables/%s:getIamPolicy", s->config->dataset, t->name);
    *what = api_failed_with(s, "accessDenied") ? "grants that this account may not list"
            : json_array_size(json_object_get(policy, "bindings")) ? "grants of its own"
                                                                   : NULL;
    json_decref(policy);
    return *what ? TU_OK : st;
}

tu_status storage_obstacle(sink *s, tu_arena *arena, const storage *of, const char **what,
                           tu_error *err)
{
    TU_TRY(find_restriction(s, arena, &of->rows, what, err));
    return *what || of->is_split ? TU_OK : find_grants(s, &of->rows, what, err);
}

/* An update in place keeps the view's grants, and its condition keeps one that arrives late from
 * undoing a later one. */
static tu_status view_update(sink *s, tu_arena *arena, const storage *of, tu_error *err)
{
    const char *query = view_query(s, arena, of),
               *description = resource_text(arena, &of->rows, NULL, "description");
    if (strcmp(query, resource_text(arena, &of->front, "view", "query")) == 0)
        return TU_OK;
    json_t *view = json_pack("{s{ss sb}}", "view", "query", query, "useLegacySql", false);
    if (!of->front.exists) {
        if (*description)
            json_object_set_new(view, "description", json_string(description));
        return table_insert(s, of->front.name, view, err);
    }
    s->condition =
        tu_arena_format(arena, "If-Match: %s", resource_text(arena, &of->front, NULL, "etag"));
    tu_status st = api_call(s, "PATCH", view, NULL, err, "datasets/%s/tables/%s",
                            s->config->dataset, of->front.name);
    s->condition = NULL;
    return st;
}

static tu_status drop_view(sink *s, const storage *of, bool warns, tu_error *err)
{
    const char *grants = NULL;
    if (!of->is_split || !of->front.exists)
        return TU_OK;
    if (warns)
        TU_TRY(find_grants(s, &of->front, &grants, err));
    if (grants)
        tu_log(s->w.host, TU_LOG_WARNING,
               "the view %s has %s, which are dropped with it; grant them again on the target",
               of->front.sql, grants);
    return run_statement(s, err, "DROP VIEW IF EXISTS %s", of->front.sql);
}

static tu_status drop_changes(sink *s, const storage *of, tu_error *err)
{
    return of->changes.exists ? run_statement(s, err, "DROP TABLE IF EXISTS %s", of->changes.sql)
                              : TU_OK;
}

/* Afterwards the table of rows holds all of the target's data. Only a view needs an empty change
 * table. */
static tu_status drain_changes(sink *s, tu_arena *arena, const storage *of, tu_error *err)
{
    TU_TRY(changes_merge(s, arena, of, err));
    return of->is_split && of->rows.exists ? TU_OK : drop_changes(s, of, err);
}

/* The name is missing from the rename until the view is made. TU_E_TABLE leaves the plain table. */
static tu_status split(sink *s, tu_arena *arena, storage *of, const table *plan, tu_error *err)
{
    const char *name = of->front.name;
    TU_TRY(changes_prepare(s, arena, of, plan, err));
    TU_TRY(
        run_statement(s, err, "ALTER TABLE %s RENAME TO `" ROWS_PREFIX "%s`", of->rows.sql, name));
    tu_log(s->w.host, TU_LOG_INFO, "%s becomes a view, and its rows are in `" ROWS_PREFIX "%s`",
           of->front.sql, name);
    return TU_OK;
}

static tu_status join(sink *s, tu_arena *arena, storage *of, tu_error *err)
{
    TU_TRY(changes_merge(s, arena, of, err));
    TU_TRY(drop_view(s, of, true, err));
    TU_TRY(run_statement(s, err, "ALTER TABLE %s RENAME TO %s", of->rows.sql,
                         sql_name(&s->w, arena, of->front.name)));
    TU_TRY(drop_changes(s, of, err));
    return storage_read(s, arena, of->front.name, of, err);
}

static tu_status check_change_table(const storage *of, tu_error *err)
{
    return of->is_split && of->rows.exists && !of->changes.exists
               ? tu_error_set(err, TU_E_RECOPY, "%s is gone from the sink", of->changes.sql)
               : TU_OK;
}

/* `*refused` if BigQuery does not let the table be renamed. */
static tu_status try_split(sink *s, tu_arena *arena, storage *of, const table *plan,
                           const char **refused, tu_error *err)
{
    tu_status st = split(s, arena, of, plan, err);
    if (st != TU_OK && st != TU_E_TABLE)
        return st;
    if (st == TU_E_TABLE)
        *refused = tu_arena_format(arena, "refused to be renamed (%s)", err->message);
    return storage_read(s, arena, of->front.name, of, err);
}

/* Makes the target what the configuration asks for, as far as its restrictions allow. */
static tu_status reconcile(sink *s, tu_arena *arena, const tu_target *target, storage *of,
                           tu_error *err)
{
    bool wants_view = storage_wants_view(s, target) && !field_named(&of->rows, OP_COLUMN);
    const char *obstacle = NULL;
    table plan = {0};
    /* Binding the target says what is wrong with such a table. */
    if (!of->rows.exists || !changes_plan(s, arena, &of->rows, target->schema, &plan))
        return TU_OK;
    if (wants_view || of->is_split)
        TU_TRY(storage_obstacle(s, arena, of, &obstacle, err));
    if (wants_view && !obstacle && !of->is_split)
        TU_TRY(try_split(s, arena, of, &plan, &obstacle, err));
    else if (!wants_view && !obstacle && of->is_split)
        TU_TRY(join(s, arena, of, err));
    if (of->is_split) {
        TU_TRY(changes_prepare(s, arena, of, &plan, err));
        TU_TRY(view_update(s, arena, of, err));
    }
    of->takes_changes = of->is_split && !obstacle;
    if (obstacle && wants_view && tu_map_get_text(&s->warned, of->front.name) < 0) {
        tu_map_set_text(&s->warned, of->front.name, 1);
        tu_log(s->w.host, TU_LOG_WARNING,
               "%s has %s, so each flush is merged into it and billed for the whole table; "
               "`trueup check` estimates the cost",
               of->rows.sql, obstacle);
    }
    return of->takes_changes ? TU_OK : drain_changes(s, arena, of, err);
}

tu_status storage_reconcile(sink *s, tu_arena *arena, const tu_target *target, storage *out,
                            tu_error *err)
{
    storage_lock();
    tu_status st = storage_of(s, arena, target, target->shadow, out, err);
    if (st == TU_OK)
        st = check_change_table(out, err);
    if (st == TU_OK)
        st = target->shadow ? drain_changes(s, arena, out, err)
                            : reconcile(s, arena, target, out, err);
    storage_unlock();
    return st;
}

tu_status sink_end_snapshot(void *handle, const tu_target *target, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    tu_status st = storage_reconcile(handle, arena, target, &(storage){0}, err);
    tu_arena_free(arena);
    return st;
}

/* A target with a shadow is reconciled at the swap. */
tu_status sink_upgrade(void *handle, const tu_target *target, uint64_t floor, tu_error *err)
{
    (void)floor;
    return target->shadow ? TU_OK : sink_end_snapshot(handle, target, err);
}

static tu_status discard_shadow_changes(sink *s, tu_arena *arena, const char *target, tu_error *err)
{
    storage shadow;
    TU_TRY(storage_read(s, arena, table_for(&s->w, arena, target, true).name, &shadow, err));
    return drop_changes(s, &shadow, err);
}

/* The rows take the new name as a plain table, which is then reconciled like any other. */
static tu_status rename_target(sink *s, tu_arena *arena, const tu_target *target,
                               const tu_change *change, tu_error *err)
{
    storage from, to;
    TU_TRY(storage_read(s, arena, table_for(&s->w, arena, change->from, false).name, &from, err));
    TU_TRY(check_change_table(&from, err));
    TU_TRY(changes_merge(s, arena, &from, err));
    /* Whoever has dropped an earlier target of the new name may have left its change table. */
    TU_TRY(storage_of(s, arena, target, false, &to, err));
    if (!to.rows.exists)
        TU_TRY(drop_changes(s, &to, err));
    TU_TRY(warehouse_apply(s, target, change, err));
    TU_TRY(discard_shadow_changes(s, arena, change->from, err));
    TU_TRY(drop_view(s, &from, true, err));
    return drop_changes(s, &from, err);
}

/* Changes that cannot be merged, as after someone has altered the rows, do not keep a re-snapshot
 * from repairing the target, unless they hold deleted rows that it must keep. */
static tu_status merge_before_swap(sink *s, tu_arena *arena, const storage *of, tu_error *err)
{
    tu_status st = drain_changes(s, arena, of, err);
    return st == TU_E_TABLE && !s->w.keeps_deleted
               ? run_statement(s, err, "TRUNCATE TABLE %s", of->changes.sql)
               : st;
}

/* Readers have the old rows until a re-snapshot ends, with any columns that someone has given them.
 * A view that cannot be updated is left to the swap. */
static tu_status show_old_rows(sink *s, tu_arena *arena, const tu_target *target, tu_error *err)
{
    storage of;
    TU_TRY(storage_of(s, arena, target, false, &of, err));
    if (!of.is_split || !of.rows.exists || !of.changes.exists || !has_key_of_changes(&of))
        return TU_OK;
    tu_status st = view_update(s, arena, &of, err);
    return st == TU_E_TABLE ? TU_OK : st;
}

/* The common code changes only the table of rows. */
static tu_status change_rows(sink *s, tu_arena *arena, const tu_target *target,
                             const tu_change *change, tu_error *err)
{
    tu_change_kind kind = change->kind;
    storage of;
    if (kind == TU_CHANGE_RENAME)
        return rename_target(s, arena, target, change, err);
    if (kind == TU_CHANGE_SHADOW || kind == TU_CHANGE_DROP)
        TU_TRY(discard_shadow_changes(s, arena, target->name, err));
    if (kind == TU_CHANGE_SHADOW)
        TU_TRY(show_old_rows(s, arena, target, err));
    if (kind == TU_CHANGE_SHADOW || (kind == TU_CHANGE_DROP && target->shadow))
        return warehouse_apply(s, target, change, err);
    TU_TRY(storage_of(s, arena, target, kind == TU_CHANGE_ALTER && target->shadow, &of, err));
    if (kind == TU_CHANGE_DROP ||
        (kind == TU_CHANGE_CREATE && !of.rows.exists && !storage_wants_view(s, target)))
        TU_TRY(drop_view(s, &of, false, err));
    if (kind == TU_CHANGE_ALTER)
        TU_TRY(check_change_table(&of, err));
    if (kind == TU_CHANGE_SWAP)
        TU_TRY(merge_before_swap(s, arena, &of, err));
    else if (kind == TU_CHANGE_ALTER || kind == TU_CHANGE_CREATE)
        TU_TRY(drain_changes(s, arena, &of, err));
    TU_TRY(warehouse_apply(s, target, change, err));
    if (kind == TU_CHANGE_TRUNCATE && of.changes.exists)
        return run_statement(s, err, "TRUNCATE TABLE %s", of.changes.sql);
    return kind == TU_CHANGE_DROP ? drop_changes(s, &of, err) : TU_OK;
}

static tu_status apply(sink *s, tu_arena *arena, const tu_target *target, const tu_change *change,
                       tu_error *err)
{
    storage after;
    TU_TRY(change_rows(s, arena, target, change, err));
    if (change->kind == TU_CHANGE_DROP || change->kind == TU_CHANGE_SHADOW ||
        (change->kind == TU_CHANGE_ALTER && target->shadow))
        return TU_OK;
    TU_TRY(storage_of(s, arena, target, false, &after, err));
    return reconcile(s, arena, target, &after, err);
}

tu_status sink_apply(void *handle, const tu_target *target, const tu_change *change, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    storage_lock();
    tu_status st = apply(handle, arena, target, change, err);
    storage_unlock();
    tu_arena_free(arena);
    return st;
}
