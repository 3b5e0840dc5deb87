/* Unique Key tables: how they are read, made and altered. */
#include "sink/doris/sink.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#define SEQUENCE_PROPERTY "function_column.sequence_"

enum { POLL_MS = 200 };
enum { DESC_NAME, DESC_TYPE, DESC_NULL, DESC_KEY, DESC_DEFAULT, DESC_COLUMNS };
enum { JOB_STATE = 9, JOB_MESSAGE, JOB_COLUMNS };

/* Keeps the rows of a short result. */
typedef struct result {
    cells public;
    tu_arena *arena;
    size_t width, count;
    const char **cells;
} result;

static tu_status keep_row(cells *self, const tu_span *row, size_t count, tu_error *err)
{
    result *r = (result *)self;
    if (count < r->width)
        return tu_error_set(err, TU_E_FAILED, "Doris has answered with %zu columns, not %zu", count,
                            r->width);
    for (size_t i = 0; i < r->width; i++)
        TU_PUSH(r->cells, r->count,
                row[i].data ? tu_arena_strndup(r->arena, row[i].data, row[i].size) : NULL);
    return TU_OK;
}

static tu_status ask(warehouse *w, tu_arena *arena, size_t width, result *r, const char *sql,
                     tu_error *err)
{
    *r = (result){{keep_row}, arena, width};
    tu_status st = sink_select(w, sql, &r->public, err);
    const char **kept = tu_arena_alloc(arena, (r->count + width) * sizeof *kept);
    for (size_t i = 0; i < r->count; i++)
        kept[i] = r->cells[i];
    free(r->cells);
    r->cells = kept;
    return st;
}

static bool is_yes(const char *text)
{
    return text && (strcasecmp(text, "yes") == 0 || strcasecmp(text, "true") == 0);
}

static tu_status describe(warehouse *w, tu_arena *arena, table *t, tu_error *err)
{
    result made, columns;
    TU_TRY(frontend_sync((sink *)w, err));
    tu_status st =
        ask(w, arena, 2, &made, tu_arena_format(arena, "SHOW CREATE TABLE %s", t->sql), err);
    if (st == TU_OK)
        st = ask(w, arena, DESC_COLUMNS, &columns, tu_arena_format(arena, "DESC %s", t->sql), err);
    if (st != TU_OK)
        return ((sink *)w)->cause == CAUSE_MISSING ? TU_OK : st;
    t->exists = true;
    t->text = made.cells[1] ? made.cells[1] : "";
    t->fields = tu_arena_alloc(arena, columns.count * sizeof(field));
    t->key = tu_arena_alloc(arena, columns.count * sizeof *t->key);
    for (const char **row = columns.cells; row < columns.cells + columns.count;
         row += DESC_COLUMNS) {
        if (!row[DESC_NAME] || !row[DESC_TYPE] ||
            strncmp(row[DESC_NAME], "__DORIS_", strlen("__DORIS_")) == 0)
            continue;
        t->fields[t->count++] = (field){row[DESC_NAME], type_as_planned(arena, row[DESC_TYPE]),
                                        !is_yes(row[DESC_NULL]), row[DESC_DEFAULT]};
        if (is_yes(row[DESC_KEY]))
            t->key[t->key_count++] = row[DESC_NAME];
    }
    return TU_OK;
}

static bool has_key(const table *t, const char *const *key, size_t count)
{
    size_t found = 0;
    for (size_t k = 0; k < count; k++)
        for (size_t i = 0; i < t->key_count; i++)
            found += strcasecmp(t->key[i], key[k]) == 0;
    return found == count && count == t->key_count && strstr(t->text, "\nUNIQUE KEY(");
}

static tu_status validate_table(warehouse *w, const tu_target *target, const table *t,
                                const char *const *key, tu_error *err)
{
    (void)w;
    if (!target->schema->key_count) {
        tu_error_fill(err, TU_E_TABLE,
                      "it has no key, and Doris can update and delete rows only by key");
        return tu_error_hint(err, "Give the table a primary key, or list it under \"exclude\".");
    }
    if (t->exists && !has_key(t, key, target->schema->key_count)) {
        tu_error_fill(err, TU_E_TABLE,
                      "%s in the sink is not a Unique Key table with the source's key", t->sql);
        return tu_error_hint(
            err, "Drop it, so that trueup creates the table, or choose another \"target\".");
    }
    if (!t->exists || target->foreign || !strstr(t->text, "\"" SEQUENCE_PROPERTY) ||
        strstr(t->text, "\"" SEQUENCE_PROPERTY "col\" = \"" VERSION_COLUMN "\""))
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE,
                  "%s in the sink has its own sequence column, which would make it ignore deletes",
                  t->sql);
    return tu_error_hint(
        err, "Drop it, so that trueup creates the table, or choose another \"target\".");
}

static const char *string(const sink *s, tu_arena *arena, const char *text)
{
    return sql_string(&s->w, arena, (tu_span){text, strlen(text)});
}

/* Such as CURRENT_TIMESTAMP(3). In a column of another type, that is a text. */
static bool defaults_to_clock(const field *f)
{
    int id = type_holds(f->type).id;
    return (id == TU_DATE || id == TU_TIMESTAMP) &&
           strncasecmp(f->default_value, "CURRENT_", strlen("CURRENT_")) == 0;
}

static const char *definition(const sink *s, tu_arena *arena, const field *f)
{
    const char *default_value = f->default_value && !defaults_to_clock(f)
                                    ? string(s, arena, f->default_value)
                                    : f->default_value;
    return tu_arena_format(arena, "%s %s %sNULL%s%s", sql_name(&s->w, arena, f->name), f->type,
                           f->required ? "NOT " : "", default_value ? " DEFAULT " : "",
                           default_value ? default_value : "");
}

tu_status table_make(sink *s, tu_arena *arena, const table *plan, const char *sequence,
                     int64_t buckets, tu_error *err)
{
    const tu_node *properties = s->config->table_properties;
    tu_buffer sql = {0}, key = {0};
    tu_buffer_printf(&sql, "CREATE TABLE IF NOT EXISTS %s (", plan->sql);
    for (size_t k = 0; k < plan->key_count; k++) {
        tu_buffer_printf(&sql, "%s, ", definition(s, arena, field_named(plan, plan->key[k])));
        tu_buffer_printf(&key, "%s%s", k ? ", " : "", sql_name(&s->w, arena, plan->key[k]));
    }
    for (const field *f = plan->fields; f < plan->fields + plan->count; f++)
        if (!f->required)
            tu_buffer_printf(&sql, "%s, ", definition(s, arena, f));
    tu_buffer_printf(
        &sql,
        "%4$s BIGINT NULL) UNIQUE KEY(%2$s) DISTRIBUTED BY HASH(%2$s) BUCKETS %3$s PROPERTIES ("
        "'enable_unique_key_merge_on_write' = 'true', '" SEQUENCE_PROPERTY "col' = %1$s",
        string(s, arena, sequence), keep_text(arena, &key),
        buckets ? tu_arena_format(arena, "%" PRId64, buckets) : "AUTO",
        sql_name(&s->w, arena, sequence));
    for (size_t i = 0; properties && i < properties->count; i++)
        tu_buffer_printf(&sql, ", %s = %s", string(s, arena, properties->items[i]->key),
                         string(s, arena, properties->items[i]->text));
    const char *front = keep_text(arena, &sql);
    tu_status st = sink_run(
        &s->w, tu_arena_format(arena, "%s%s)", front, quorum_property(s->config, arena)), err);
    /* The database or the cluster gives its tables fewer replicas than Doris does by default. */
    if (s->cause == CAUSE_QUORUM)
        return sink_run(&s->w, tu_arena_format(arena, "%s)", front), err);
    return st;
}

/* A change of a type, and in older tables any, is a job in the background. */
static tu_status await_job(task *work, const table *t, bool is_ours, tu_error *err)
{
    const char *sql = tu_arena_format(
        work->arena,
        "SHOW ALTER TABLE COLUMN FROM %s WHERE TableName = '%s' ORDER BY CreateTime DESC LIMIT 1",
        work->w->space, t->name);
    for (int polls = 0;; polls++) {
        result job;
        TU_TRY(ask(work->w, work->arena, JOB_COLUMNS, &job, sql, err));
        const char *state = job.cells[JOB_STATE], *why = job.cells[JOB_MESSAGE];
        /* A job is also cancelled when a backend fails. */
        if (is_ours && tu_text_equal(state, "CANCELLED"))
            return tu_error_set(err, why && cause_of(why) == CAUSE_TABLE ? TU_E_TABLE : TU_E_RETRY,
                                "Doris has cancelled the change of %s: %s", t->sql, why ? why : "");
        if (!state || strcmp(state, "FINISHED") == 0 || strcmp(state, "CANCELLED") == 0)
            return TU_OK;
        if (polls == 10)
            tu_log(work->w->host, TU_LOG_INFO, "waiting for Doris to alter %s", t->sql);
        TU_TRY(tu_sleep(work->w->host, (int64_t)POLL_MS * (1 + TU_MIN(polls / 5, 24)), err));
    }
}

/* The default that gives a new column's old rows this value, or NULL if none is known to. The
 * frontend keeps a default's escapes, and the backend parses the text with rules of its own: NULL
 * is no value, and a BOOLEAN is an integer, so that "true" is 0. */
static const char *default_for(const field *f, const char *fill)
{
    static const char harmless[] = "abcdefghijklmnopqrstuvwxyz0123456789 .:+-";
    if (!fill || fill[strspn(fill, harmless)] || strstr(fill, "null") || strstr(fill, "now"))
        return NULL;
    if (type_holds(f->type).id != TU_BOOL)
        return fill;
    return strcmp(fill, "true") == 0 ? "1" : strcmp(fill, "false") == 0 ? "0" : NULL;
}

static tu_status add_column(task *work, const field *f, const char *fill, bool *is_filled,
                            tu_error *err)
{
    field added = *f;
    added.default_value = default_for(f, fill);
    *is_filled = added.default_value;
    TU_TRY(task_run(work, err, "ALTER TABLE %s ADD COLUMN %s", work->table.sql,
                    definition((sink *)work->w, work->arena, &added)));
    return await_job(work, &work->table, false, err);
}

static tu_status retype(task *work, const field *f, const char *type, tu_error *err)
{
    field now = {f->name, type, f->required, f->default_value};
    if (!type_converts(f->type, type))
        return TU_E_UNABLE;
    TU_TRY(task_run(work, err, "ALTER TABLE %s MODIFY COLUMN %s", work->table.sql,
                    definition((sink *)work->w, work->arena, &now)));
    TU_TRY(await_job(work, &work->table, false, err));
    TU_TRY(task_reread(work, err));
    const field *found = field_named(&work->table, f->name);
    if (found && strcmp(found->type, type) == 0)
        return TU_OK;
    TU_TRY(await_job(work, &work->table, true, err));
    return tu_error_set(err, TU_E_RETRY, "Doris has not yet altered column \"%s\" of %s", f->name,
                        work->table.sql);
}

/* Doris cannot change a column's default. Nor can it drop a key column, which a re-snapshot
 * creates anew. */
static tu_status default_to_null(task *work, const field *f, tu_error *err)
{
    (void)err;
    for (size_t k = 0; k < work->table.key_count; k++)
        if (strcasecmp(work->table.key[k], f->name) == 0)
            return TU_OK;
    return TU_E_UNABLE;
}

static bool stays(const table *plan, const field *old)
{
    const field *f = field_named(plan, old->name);
    return f && f->model == old;
}

/* A shadow is like its target, with its partitions, indexes and properties, unless the key differs.
 */
static tu_status create(task *work, const table *plan, tu_error *err)
{
    sink *s = (sink *)work->w;
    const table *old = &work->table;
    bool is_alike =
        old->exists && has_key(old, plan->key, plan->key_count) &&
        strstr(old->text, "col\" = \"" VERSION_COLUMN "\"") == strstr(old->text, "col\" = \"");
    for (size_t k = 0; is_alike && k < old->key_count; k++)
        is_alike = stays(plan, field_named(old, old->key[k]));
    if (!is_alike)
        return table_make(s, work->arena, plan, VERSION_COLUMN, s->config->buckets, err);
    TU_TRY(task_run(work, err, "CREATE TABLE %s LIKE %s", plan->sql, old->sql));
    for (const field *f = old->fields; f < old->fields + old->count; f++)
        if (!field_is_own(f) && !stays(plan, f)) {
            TU_TRY(task_run(work, err, "ALTER TABLE %s DROP COLUMN %s", plan->sql,
                            task_name(work, f->name)));
            TU_TRY(await_job(work, plan, false, err));
        }
    for (const field *f = plan->fields; f < plan->fields + plan->count; f++)
        if (!f->model || !stays(plan, f->model)) {
            TU_TRY(task_run(work, err, "ALTER TABLE %s ADD COLUMN %s", plan->sql,
                            definition(s, work->arena, f)));
            TU_TRY(await_job(work, plan, false, err));
        }
    return TU_OK;
}

static tu_status replace(task *work, const table *shadow, tu_error *err)
{
    return task_run(work, err, "ALTER TABLE %s REPLACE WITH TABLE %s PROPERTIES ('swap' = 'false')",
                    work->table.sql, task_name(work, shadow->name));
}

/* A schema change job of an earlier run may still be running. */
static tu_status await_changes(task *work, tu_error *err)
{
    TU_TRY(await_job(work, &work->table, false, err));
    return task_reread(work, err);
}

const dialect doris = {
    .own = "trueup_",
    .longest_table = 64,
    .longest_column = 255,
    .tables_begin_with_letters = true,
    .banned = (const char *const[]){"__DORIS_", "mv_", "mva_", NULL},
    .name_quoting = &sql_mysql_name,
    .string_quoting = &sql_doris_string,
    .rename_table = "RENAME",
    .rename_column = "",
    .float_form = "CAST(CAST(%s AS DOUBLE) AS STRING)",
    .most_rows = 10000,
    .type_for = type_for,
    .holds = type_holds,
    .literal = type_literal,
    .describe = describe,
    .validate_table = validate_table,
    .select = sink_select,
    .run = sink_run,
    .create = create,
    .await_changes = await_changes,
    .add_column = add_column,
    .retype = retype,
    .default_to_null = default_to_null,
    .replace = replace,
};
