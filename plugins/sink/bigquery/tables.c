/* The dataset and its tables. */
#include "sink/bigquery/sink.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

enum { MOST_CLUSTERED = 4 };

static const field own_fields[] = {
    {VERSION_COLUMN, "INT64"}, {DELETED_COLUMN, "BOOL"}, {OP_COLUMN, "STRING"}};

/* A table without a key keeps its deleted rows, by which a replayed change is known. */
static size_t own_field_count(const sink *s, const tu_schema *schema)
{
    bool is_log = tu_schema_find_id(schema, TU_COLUMN_ID_ENGINE) >= 0;
    return s->w.appends ? 3 : is_log || s->config->deletes == DELETES_SOFT ? 2 : 1;
}

const field *own_field_missing(const sink *s, const table *t, const tu_schema *schema)
{
    for (size_t i = 0; i < own_field_count(s, schema); i++)
        if (!field_named(t, own_fields[i].name))
            return &own_fields[i];
    return NULL;
}

static tu_status take_location(sink *s, const char *found, tu_error *err)
{
    const char *wanted = s->config->location;
    s->location = tu_arena_strdup(s->w.arena, *found ? found : wanted ? wanted : "US");
    if (!wanted || strcasecmp(wanted, s->location) == 0)
        return TU_OK;
    s->location = NULL;
    tu_error_fill(err, TU_E_FAILED, "the dataset %s is in %s, not in %s", s->w.space, found,
                  wanted);
    return tu_error_hint(err, "Correct \"location\", or choose another dataset.");
}

tu_status dataset_find(sink *s, bool *exists, tu_error *err)
{
    json_t *dataset;
    if (exists && s->location)
        return TU_OK;
    tu_status st = api_call(s, NULL, NULL, &dataset, err, "datasets/%s", s->config->dataset);
    bool is_missing = api_failed_with(s, "notFound");
    if (st == TU_OK || is_missing)
        st = take_location(s, text_at(dataset, "location"), err);
    s->partition_life =
        tu_arena_strdup(s->w.arena, text_at(dataset, "defaultPartitionExpirationMs"));
    json_decref(dataset);
    if (exists)
        *exists = !is_missing;
    else if (st == TU_OK && is_missing)
        st = api_call(s, NULL,
                      json_pack("{s{ss ss} ss}", "datasetReference", "projectId", s->project,
                                "datasetId", s->config->dataset, "location", s->location),
                      NULL, err, "datasets");
    if (api_failed_with(s, "duplicate"))
        return TU_OK;
    /* What is not found now is the project. */
    return st == TU_E_TABLE || (st == TU_E_RETRY && api_failed_with(s, "notFound"))
               ? err->status = TU_E_FAILED
               : st;
}

json_t *table_reference(const sink *s, const char *name)
{
    return json_pack("{ss ss ss}", "projectId", s->project, "datasetId", s->config->dataset,
                     "tableId", name);
}

json_t *field_json(const char *name, const char *type, bool required)
{
    return json_pack("{ss ss% ss}", "name", name, "type", type, strcspn(type, "("), "mode",
                     required ? "REQUIRED" : "NULLABLE");
}

tu_status table_insert(sink *s, const char *name, json_t *resource, tu_error *err)
{
    json_object_set_new(resource, "tableReference", table_reference(s, name));
    json_t *made;
    tu_status st = api_call(s, NULL, json_incref(resource), &made, err, "datasets/%s/tables",
                            s->config->dataset);
    if (st == TU_OK)
        st = expiry_remove(s, made, resource, err);
    else if (api_failed_with(s, "duplicate"))
        st = json_object_get(resource, "expirationTime") ? TU_OK : table_clear_expiry(s, name, err);
    json_decref(made);
    json_decref(resource);
    return st;
}

tu_status tables_list(sink *s, item_taker *out, tu_error *err)
{
    char *path = tu_format("datasets/%s/tables?maxResults=1000&", s->config->dataset);
    tu_status st = api_list(s, path, "tables", out, err);
    free(path);
    return api_failed_with(s, "notFound") ? TU_OK : st;
}

static json_t *fields_of(const json_t *resource)
{
    return json_object_get(json_object_get(resource, "schema"), "fields");
}

tu_status table_describe(warehouse *w, tu_arena *arena, table *t, tu_error *err)
{
    sink *s = (sink *)w;
    json_t *resource;
    tu_status st = api_call(s, NULL, NULL, &resource, err, "datasets/%s/tables/%s",
                            s->config->dataset, t->name);
    const json_t *fields = fields_of(resource);
    char *text = json_dumps(resource, JSON_COMPACT);
    t->exists = st == TU_OK;
    t->text = tu_arena_strdup(arena, t->exists ? text : "{}");
    t->fields = tu_arena_alloc(arena, json_array_size(fields) * sizeof(field));
    for (const json_t *f; (f = json_array_get(fields, t->count)); t->count++) {
        const char *default_value = text_at(f, "defaultValueExpression");
        t->fields[t->count] =
            (field){tu_arena_strdup(arena, text_at(f, "name")), type_of_field(arena, f),
                    strcmp(text_at(f, "mode"), "REQUIRED") == 0,
                    *default_value ? tu_arena_strdup(arena, default_value) : NULL};
    }
    free(text);
    json_decref(resource);
    return api_failed_with(s, "notFound") ? TU_OK : st;
}

/* The index of the column of `partition_by`, or -1. `unit` gets DAY, HOUR, MONTH or YEAR. */
static int partition_column(const tu_target *target, char unit[8])
{
    static const char *const units[] = {"hour(", "day(", "month(", "year("};
    const char *text = ((const table_config *)target->config)->partition_by;
    int index = tu_schema_find(target->schema, text);
    snprintf(unit, 8, "DAY");
    for (size_t i = 0; i < TU_COUNT(units) && index < 0; i++) {
        size_t size = strlen(units[i]);
        if (strncasecmp(text, units[i], size) != 0 || text[strlen(text) - 1] != ')')
            continue;
        char *name = tu_format("%.*s", (int)(strlen(text) - size - 1), text + size);
        index = tu_schema_find(target->schema, name);
        free(name);
        for (size_t at = 0; at < size; at++)
            unit[at] = (char)(at + 1 < size ? toupper(units[i][at]) : 0);
    }
    tu_type type = index < 0 ? (tu_type){0} : target->schema->columns[index]->type;
    return !type.array && (type.id >= TU_TIMESTAMP || (type.id == TU_DATE && *unit != 'H')) ? index
                                                                                            : -1;
}

static bool is_partitioned(const tu_target *target)
{
    return target->config && ((const table_config *)target->config)->partition_by;
}

static tu_status validate_table(warehouse *w, const tu_target *target, const table *t,
                                const char *const *key, tu_error *err)
{
    (void)key;
    if (!t->exists && is_partitioned(target) && partition_column(target, (char[8]){0}) < 0) {
        tu_error_fill(err, TU_E_TABLE,
                      "\"partition_by\" of \"%s\" names no column of dates or timestamps",
                      target->name);
        return tu_error_hint(
            err, "Write COLUMN, month(COLUMN), year(COLUMN) or, for timestamps, hour(COLUMN).");
    }
    for (size_t i = 0; i < TU_COUNT(own_fields) && !target->foreign; i++) {
        const field *f = field_named(t, own_fields[i].name);
        if (!f || strcmp(f->type, own_fields[i].type) == 0)
            continue;
        tu_error_fill(err, TU_E_TABLE,
                      "column \"%s\" of %s is %s, and trueup needs that name for one of %s",
                      f->name, t->sql, f->type, own_fields[i].type);
        return tu_error_hint(err, "Rename it, or choose another \"target\".");
    }
    if (w->appends || target->foreign || !field_named(t, OP_COLUMN))
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE,
                  "%s was filled with `mode: append`, so a key may have several rows", t->sql);
    return tu_error_hint(err, "Choose another \"target\", or drop that table.");
}

/* The plan's name for a column of the old table, or NULL. */
static const char *successor(const table *plan, const char *name)
{
    for (size_t i = 0; i < plan->count; i++)
        if (plan->fields[i].model && strcasecmp(plan->fields[i].model->name, name) == 0)
            return plan->fields[i].name;
    return NULL;
}

static void set_partitions(const task *work, const table *plan, const json_t *old, json_t *resource)
{
    static const char *const kinds[] = {"timePartitioning", "rangePartitioning"};
    char unit[8];
    if (is_partitioned(work->target)) {
        const char *name = plan->fields[partition_column(work->target, unit)].name;
        json_object_set_new(resource, kinds[0], json_pack("{ss ss}", "type", unit, "field", name));
        return;
    }
    for (size_t i = 0; i < TU_COUNT(kinds); i++) {
        json_t *kind = json_object_get(old, kinds[i]);
        const char *name = text_at(kind, "field");
        if (kind && (!*name || tu_text_equal(successor(plan, name), name)))
            json_object_set(resource, kinds[i], kind);
    }
}

/* The old table's clusters stay if its columns and key do. */
static void set_clusters(const task *work, const table *plan, const json_t *old, json_t *resource)
{
    json_t *names = json_object_get(json_object_get(old, "clustering"), "fields");
    bool stays = work->table.exists && shadow_keeps_key(work->change);
    for (size_t i = 0; stays && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        stays = name && tu_text_equal(successor(plan, name), name);
    }
    names = stays ? json_incref(names) : json_array();
    for (size_t k = 0; !stays && k < TU_MIN(plan->key_count, MOST_CLUSTERED); k++) {
        int id = type_holds(field_named(plan, plan->key[k])->type).id;
        if (id == TU_BYTES || id == TU_FLOAT64 || id == TU_TIME)
            break;
        json_array_append_new(names, json_string(plan->key[k]));
    }
    if (json_array_size(names))
        json_object_set_new(resource, "clustering", json_pack("{sO}", "fields", names));
    json_decref(names);
}

/* The members of a column by which BigQuery restricts or masks it. */
static const char *const column_guards[] = {"policyTags", "dataPolicies", "dataPolicyList"};

/* Of `f`, which is NULL or a column of `work->table`, whose resource is `old`. */
static json_t *old_field(const task *work, const json_t *old, const field *f)
{
    return f ? json_array_get(fields_of(old), (size_t)(f - work->table.fields)) : NULL;
}

/* A column that gets another type stays as restricted as it was. */
static json_t *new_field(const task *work, const json_t *old, const table *plan, const field *f)
{
    const tu_column *was = counterpart(shadow_old_schema(work->change),
                                       work->change->after->columns[f - plan->fields]);
    const json_t *model =
        was ? old_field(work, old, field_for(work->w, work->arena, &work->table, was)) : NULL;
    json_t *json = field_json(f->name, f->type, f->required);
    for (size_t i = 0; i < TU_COUNT(column_guards); i++)
        if (json_object_get(model, column_guards[i]))
            json_object_set(json, column_guards[i], json_object_get(model, column_guards[i]));
    return json;
}

/* It is a list, or an object that holds one. A column that has lost its guard keeps an empty one.
 */
static bool guard_is_set(json_t *guard)
{
    const char *name;
    json_t *list;
    json_object_foreach (guard, name, list)
        if (json_array_size(list))
            return true;
    return json_array_size(guard);
}

static bool has_guard(const json_t *column)
{
    for (size_t i = 0; i < TU_COUNT(column_guards); i++)
        if (guard_is_set(json_object_get(column, column_guards[i])))
            return true;
    return false;
}

bool has_guarded_column(const json_t *resource)
{
    for (size_t i = 0; i < json_array_size(fields_of(resource)); i++)
        if (has_guard(json_array_get(fields_of(resource), i)))
            return true;
    return false;
}

static bool is_guarded(const task *work, const field *f)
{
    json_t *old = json_loads(work->table.text, 0, NULL);
    bool guarded = has_guard(old_field(work, old, f));
    json_decref(old);
    return guarded;
}

static tu_status create(task *work, const table *plan, tu_error *err)
{
    static const char *const inherited[] = {"description", "labels", "encryptionConfiguration"};
    sink *s = (sink *)work->w;
    json_t *old = json_loads(work->table.text, 0, NULL), *fields = json_array();
    json_t *resource = json_pack("{s{so}}", "schema", "fields", fields);
    for (const field *f = plan->fields; f < plan->fields + plan->count; f++) {
        json_t *json =
            f->model ? json_copy(old_field(work, old, f->model)) : new_field(work, old, plan, f);
        json_object_set_new(json, "name", json_string(f->name));
        if (strcmp(text_at(json, "mode"), "REPEATED") != 0)
            json_object_set_new(json, "mode", json_string(f->required ? "REQUIRED" : "NULLABLE"));
        json_array_append_new(fields, json);
    }
    for (size_t i = 0; i < own_field_count(s, work->change->after); i++)
        json_array_append_new(fields, field_json(own_fields[i].name, own_fields[i].type, false));
    for (size_t i = 0; i < TU_COUNT(inherited); i++)
        if (json_object_get(old, inherited[i]))
            json_object_set(resource, inherited[i], json_object_get(old, inherited[i]));
    set_partitions(work, plan, old, resource);
    set_clusters(work, plan, old, resource);
    json_decref(old);
    bool has_view = !table_is_own(plan->name) && storage_wants_view(s, work->target);
    return table_insert(
        s, tu_arena_format(work->arena, "%s%s", has_view ? ROWS_PREFIX : "", plan->name), resource,
        err);
}

static tu_status add_column(task *work, const field *f, const char *fill, bool *is_filled,
                            tu_error *err)
{
    (void)fill;
    *is_filled = false;
    return task_run(work, err, "ALTER TABLE %s ADD COLUMN %s %s", work->table.sql,
                    task_name(work, f->name), f->type);
}

/* A column must take NULL if the source's does or is gone, or if a deleted row may lack its value.
 */
static bool must_relax(const task *work, const field *f)
{
    const tu_schema *after = work->change->after, *before = work->change->before;
    for (size_t i = 0; i < after->column_count; i++)
        if (field_for(work->w, work->arena, &work->table, after->columns[i]) == f)
            return !tu_schema_is_key(after, i) &&
                   ((after->columns[i]->flags & TU_COLUMN_NULLABLE) ||
                    field_named(&work->table, DELETED_COLUMN));
    for (size_t i = 0; before && i < before->column_count; i++)
        if (field_for(work->w, work->arena, &work->table, before->columns[i]) == f)
            return true;
    return false;
}

tu_status column_relax(task *work, const field *f, tu_error *err)
{
    return task_run(work, err, "ALTER TABLE %s ALTER COLUMN %s DROP NOT NULL", work->table.sql,
                    task_name(work, f->name));
}

/* The delete flag gets its name only once every row has it. */
static tu_status adapt(task *work, tu_error *err)
{
    for (const field *f;
         (f = own_field_missing((sink *)work->w, &work->table, work->change->after));) {
        bool is_delete_flag = strcmp(f->name, DELETED_COLUMN) == 0;
        TU_TRY(column_add(work, &(field){is_delete_flag ? "_trueup_deleted" : f->name, f->type},
                          is_delete_flag ? "false" : NULL, err));
        if (is_delete_flag)
            TU_TRY(column_rename(work, "_trueup_deleted", f->name, err));
    }
    for (const field *f = work->table.fields; f < work->table.fields + work->table.count; f++)
        if (f->required && must_relax(work, f))
            TU_TRY(column_relax(work, f, err));
    return work->change->kind == TU_CHANGE_CREATE
               ? table_clear_expiry((sink *)work->w, work->table.name, err)
               : TU_OK;
}

static tu_status retype(task *work, const field *f, const char *type, tu_error *err)
{
    int from = type_holds(f->type).id, to = type_holds(type).id;
    if ((from != TU_INT64 && from != TU_DECIMAL) || (to != TU_DECIMAL && to != TU_FLOAT64) ||
        (from == TU_DECIMAL && strcmp(type, "NUMERIC") == 0))
        /* A column that takes its place would be open to every reader. */
        return is_guarded(work, f)
                   ? tu_error_set(
                         err, TU_E_RECOPY,
                         "column \"%s\" has a policy tag or a data policy, and changes its type",
                         f->name)
                   : TU_E_UNABLE;
    return task_run(work, err, "ALTER TABLE %s ALTER COLUMN %s SET DATA TYPE %s", work->table.sql,
                    task_name(work, f->name), type);
}

/* `adapt` lets the column take NULL, and so does a shadow table. */
static tu_status default_to_null(task *work, const field *f, tu_error *err)
{
    return f->default_value ? task_run(work, err, "ALTER TABLE %s ALTER COLUMN %s DROP DEFAULT",
                                       work->table.sql, task_name(work, f->name))
                            : TU_OK;
}

static bool is_laid_out_alike(const table *a, const table *b)
{
    static const char *const parts[] = {"timePartitioning", "rangePartitioning", "clustering"};
    json_t *left = json_loads(a->text, 0, NULL), *right = json_loads(b->text, 0, NULL);
    bool alike = true;
    for (size_t i = 0; i < TU_COUNT(parts); i++) {
        const json_t *one = json_object_get(left, parts[i]),
                     *other = json_object_get(right, parts[i]);
        alike = alike && (one == other || json_equal(one, other));
    }
    json_decref(left);
    json_decref(right);
    return alike;
}

/* A copy job is free and atomic, and leaves the table its grants. It cannot change the layout. */
static tu_status replace(task *work, const table *shadow, tu_error *err)
{
    sink *s = (sink *)work->w;
    const char *policies;
    TU_TRY(row_policies(s, work->arena, &work->table, &policies, err));
    if (policies) {
        TU_TRY(replace_rows(work, shadow, policies, err));
        return task_run(work, err, "DROP TABLE IF EXISTS %s", shadow->sql);
    }
    if (!is_laid_out_alike(&work->table, shadow)) {
        TU_TRY(task_run(work, err, "DROP TABLE IF EXISTS %s", work->table.sql));
        TU_TRY(task_run(work, err, "ALTER TABLE %s RENAME TO %s", shadow->sql,
                        task_name(work, work->table.name)));
        return table_clear_expiry(s, work->table.name, err);
    }
    TU_TRY(run_guarded(s,
                       json_pack("{s{so so ss}}", "copy", "sourceTable",
                                 table_reference(s, shadow->name), "destinationTable",
                                 table_reference(s, work->table.name), "writeDisposition",
                                 "WRITE_TRUNCATE"),
                       NULL, err));
    TU_TRY(table_clear_expiry(s, work->table.name, err));
    return task_run(work, err, "DROP TABLE IF EXISTS %s", shadow->sql);
}

static tu_status run(warehouse *w, const char *sql, tu_error *err)
{
    return run_statement((sink *)w, err, "%s", sql);
}

const dialect bigquery = {
    .own = "_trueup_",
    .longest_table = 900, /* a job's id has it too */
    .longest_column = 300,
    .banned = (const char *const[]){"_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__",
                                    "_COLIDENTIFIER", "_CHANGE_TYPE", "_CHANGE_SEQUENCE_NUMBER",
                                    "_CHANGE_TIMESTAMP", NULL},
    .names_rows = true,
    .name_quoting = &sql_clickhouse_name,
    .string_quoting = &sql_bigquery_string,
    .rename_table = "RENAME TO",
    .rename_column = "TO ",
    .float_form = "%s",
    .type_for = type_for,
    .holds = type_holds,
    .literal = type_literal,
    .describe = storage_describe,
    .validate_table = validate_table,
    .select = sink_select,
    .list_rows = list_rows,
    .run = run,
    .create = create,
    .adapt = adapt,
    .add_column = add_column,
    .retype = retype,
    .default_to_null = default_to_null,
    .replace = replace,
};
