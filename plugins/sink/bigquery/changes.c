/* Change tables. Appending to one costs what is appended, while a MERGE costs the whole table of
 * rows, so each is merged only once in `merge_interval`. It describes itself: its required columns
 * are the key, and its labels name the pipeline and the time of the last merge. */
#include "sink/bigquery/sink.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#define OWNER_LABEL "trueup_pipeline"
#define MERGED_LABEL "trueup_merged_at"

enum { RETRIES_AN_INTERVAL = 24 };

/* Guarded by storage_lock. In milliseconds since 1970. */
static int64_t next_merge_check = INT64_MAX;

static int64_t wall_ms(void)
{
    return tu_wall_micros() / 1000;
}

/* A label's value has few characters to choose from. */
static const char *owner(const sink *s, tu_arena *arena)
{
    const char *name = s->w.host->pipeline;
    return tu_arena_format(arena, "%016" PRIx64, XXH3_64bits(name, strlen(name)));
}

bool changes_plan(const sink *s, tu_arena *arena, const table *rows, const tu_schema *schema,
                  table *plan)
{
    static const field own[] = {{VERSION_COLUMN, "INT64"},
                                {DELETED_COLUMN, "BOOL"},
                                {OP_COLUMN, "STRING"},
                                {UNCHANGED_COLUMN, "STRING"}};
    plan->fields = tu_arena_alloc(arena, (schema->column_count + TU_COUNT(own)) * sizeof(field));
    plan->count = 0;
    for (size_t i = 0; i < schema->column_count; i++) {
        const field *f = field_for(&s->w, arena, rows, schema->columns[i]);
        if (!f || field_named(plan, f->name) || !type_holds(f->type).id)
            return false;
        plan->fields[plan->count++] =
            (field){f->name, tu_arena_strndup(arena, f->type, strcspn(f->type, "(")),
                    tu_schema_is_key(schema, i)};
    }
    for (size_t i = 0; i < TU_COUNT(own) - !s->w.appends; i++)
        plan->fields[plan->count++] = own[i];
    return true;
}

static tu_status label(sink *s, tu_arena *arena, const table *changes, int64_t merged_at,
                       tu_error *err)
{
    if (next_merge_check != INT64_MAX)
        next_merge_check = TU_MIN(next_merge_check, merged_at + s->config->merge_interval);
    return api_call(s, "PATCH",
                    json_pack("{s{ss so}}", "labels", OWNER_LABEL, owner(s, arena), MERGED_LABEL,
                              json_sprintf("%" PRId64, merged_at)),
                    NULL, err, "datasets/%s/tables/%s", s->config->dataset, changes->name);
}

tu_status changes_merge(sink *s, tu_arena *arena, const storage *of, tu_error *err)
{
    const char *count;
    if (!of->changes.exists || !of->rows.exists)
        return TU_OK;
    /* The caller may drop the table next. Only a query is known to see all committed DML, and this
     * one is not billed. */
    TU_TRY(select_one(&s->w, arena, &count, err, "SELECT COUNT(*) FROM %s", of->changes.sql));
    if (tu_text_equal(count, "0"))
        return TU_OK;
    TU_TRY(run_statement(s, err, "%s", merge_script(s, arena, of)));
    return label(s, arena, &of->changes, wall_ms(), err);
}

static bool has_same_columns(const table *a, const table *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++) {
        const field *f = &a->fields[i], *other = field_named(b, f->name);
        same = other && strcmp(f->type, other->type) == 0 && f->required == other->required;
    }
    return same;
}

/* In one statement, so that the view always finds the table. */
static tu_status replace(sink *s, tu_arena *arena, const storage *of, const table *plan,
                         tu_error *err)
{
    tu_buffer sql = {0};
    const char *key = resource_text(arena, &of->rows, "encryptionConfiguration", "kmsKeyName");
    tu_buffer_printf(&sql, "CREATE OR REPLACE TABLE %s (", of->changes.sql);
    for (const field *f = plan->fields; f < plan->fields + plan->count; f++)
        tu_buffer_printf(&sql, "%s%s %s%s", f == plan->fields ? "" : ", ",
                         sql_name(&s->w, arena, f->name), f->type, f->required ? " NOT NULL" : "");
    tu_buffer_add_char(&sql, ')');
    if (*key)
        tu_buffer_printf(&sql, " OPTIONS (kms_key_name = %s)",
                         sql_string(&s->w, arena, (tu_span){key, strlen(key)}));
    return run_statement(s, err, "%s", keep_text(arena, &sql));
}

tu_status changes_prepare(sink *s, tu_arena *arena, storage *of, const table *plan, tu_error *err)
{
    if (!has_same_columns(plan, &of->changes)) {
        TU_TRY(changes_merge(s, arena, of, err));
        TU_TRY(replace(s, arena, of, plan, err));
        of->changes = table_named(&s->w, arena, of->changes.name);
        TU_TRY(table_describe(&s->w, arena, &of->changes, err));
    }
    if (*resource_text(arena, &of->changes, NULL, "expirationTime"))
        TU_TRY(table_clear_expiry(s, of->changes.name, err));
    const char *merged_at = resource_text(arena, &of->changes, "labels", MERGED_LABEL);
    return strcmp(resource_text(arena, &of->changes, "labels", OWNER_LABEL), owner(s, arena)) == 0
               ? TU_OK
               : label(s, arena, &of->changes,
                       *merged_at ? strtoll(merged_at, NULL, 10) : wall_ms(), err);
}

/* The pipeline's change tables. */
typedef struct change_tables {
    item_taker public;
    const char *owner;
    json_t *merged_at; /* by the name of the target or shadow */
} change_tables;

static void note_table(item_taker *self, const json_t *resource)
{
    change_tables *list = (change_tables *)self;
    const json_t *labels = json_object_get(resource, "labels");
    const char *name = text_at(json_object_get(resource, "tableReference"), "tableId");
    if (strncmp(name, CHANGES_PREFIX, strlen(CHANGES_PREFIX)) == 0 &&
        strcmp(text_at(labels, OWNER_LABEL), list->owner) == 0)
        json_object_set_new(list->merged_at, name + strlen(CHANGES_PREFIX),
                            json_integer(strtoll(text_at(labels, MERGED_LABEL), NULL, 10)));
}

/* The caller releases `*merged_at` whatever the result. */
static tu_status list_own(sink *s, tu_arena *arena, json_t **merged_at, tu_error *err)
{
    change_tables list = {{note_table}, owner(s, arena), *merged_at = json_object()};
    return tables_list(s, &list.public, err);
}

static tu_status merge_on_schedule(sink *s, const char *name, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    storage found;
    tu_status st = storage_read(s, arena, name, &found, err);
    if (st == TU_OK)
        st = changes_merge(s, arena, &found, err);
    /* Also if it was empty. */
    if (st == TU_OK && found.changes.exists)
        st = label(s, arena, &found.changes, wall_ms(), err);
    tu_arena_free(arena);
    return st;
}

static void postpone(const sink *s, const char *what, const tu_error *err)
{
    next_merge_check =
        TU_MIN(next_merge_check, wall_ms() + s->config->merge_interval / RETRIES_AN_INTERVAL);
    if (err->status != TU_E_CANCELLED)
        tu_log(s->w.host, TU_LOG_WARNING,
               "the changes of %s are not merged yet, which makes queries cost more but leaves "
               "their results current: %s",
               what, err->message);
}

/* The stream waits meanwhile, so after one flush interval the rest is left to the next commit. */
static void merge_due(sink *s, tu_arena *arena)
{
    int64_t began = wall_ms(), interval = s->config->merge_interval;
    tu_error err = {0};
    json_t *merged_at, *at;
    const char *name;
    bool has_merged = false;
    next_merge_check = began + interval;
    if (list_own(s, arena, &merged_at, &err) != TU_OK)
        postpone(s, "the targets", &err);
    json_object_foreach (merged_at, name, at) {
        int64_t due = json_integer_value(at) + interval;
        if (table_is_own(name))
            continue;
        if (due > began || (has_merged && wall_ms() - began > s->config->flush_interval))
            next_merge_check = TU_MIN(next_merge_check, due);
        else if (merge_on_schedule(s, name, &err) != TU_OK)
            postpone(s, table_named(&s->w, arena, name).sql, &err);
        else
            has_merged = true;
    }
    json_decref(merged_at);
}

void changes_schedule(void)
{
    storage_lock();
    next_merge_check = 0;
    storage_unlock();
}

void changes_merge_due(sink *s)
{
    if (!storage_try_lock())
        return;
    if (wall_ms() >= next_merge_check) {
        tu_arena *arena = tu_arena_new();
        merge_due(s, arena);
        tu_arena_free(arena);
    }
    storage_unlock();
}

tu_status changes_drop_unfinished(sink *s, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    json_t *merged_at, *at;
    const char *name;
    tu_status st = list_own(s, arena, &merged_at, err);
    json_object_foreach (merged_at, name, at)
        if (st == TU_OK && table_is_own(name))
            st = run_statement(s, err, "DROP TABLE IF EXISTS %s.`" CHANGES_PREFIX "%s`", s->w.space,
                               name);
    json_decref(merged_at);
    tu_arena_free(arena);
    return st;
}
