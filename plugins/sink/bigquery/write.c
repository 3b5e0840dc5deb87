/* An epoch: each target's rows are loaded into a stage, statements take all stages into their
 * tables in parallel, and then the state is saved. A chunk of a snapshot is loaded straight into
 * its table, which costs nothing. */
#include "sink/bigquery/sink.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LOAD_BYTES = 1 << 30, LARGEST_ROW = 100 * 1000 * 1000, JOBS_AT_ONCE = 50 };
enum { QUOTA_FLUSHES = 60 };

tu_status sink_begin(void *handle, tu_error *err)
{
    sink *s = handle;
    s->epoch = s->epoch ? s->epoch : tu_arena_new();
    /* A job that fails spends quota too. */
    TU_TRY(tu_sleep(s->w.host, TU_MAX(s->quota_until - tu_clock_ms(), 0), err));
    return stages_clean_up(s, err);
}

void sink_begin_chunk(void *handle, bool keys_are_new)
{
    sink *s = handle;
    s->in_chunk = true;
    s->keys_are_new = keys_are_new;
}

void sink_abort(void *handle)
{
    sink *s = handle;
    for (stage *each = s->stages; each < s->stages + s->stage_count; each++) {
        if (each->table.exists)
            stage_abandon(each->table.name);
        for (size_t i = 0; i < each->load_count; i++)
            job_clear(&each->loads[i]);
        free(each->loads);
        job_clear(&each->statement);
    }
    free(s->stages);
    s->stages = NULL;
    s->in_chunk = false;
    s->stage_count = s->pending.size = 0;
    http_body_reset(&s->body);
    if (s->epoch)
        tu_arena_free(s->epoch);
    s->epoch = NULL;
}

/* A stage that is gone has expired, or was dropped by a process that has taken over. */
static tu_status blame(const sink *s, const stage *at_fault, tu_status st, tu_error *err)
{
    if (st == TU_E_TABLE && api_failed_with(s, "notFound") && at_fault->table.exists &&
        strstr(err->message, at_fault->table.name))
        return err->status = TU_E_RETRY;
    if (st != TU_OK)
        err->subject = at_fault->target;
    return st;
}

static json_t *stage_fields(const stage *of)
{
    json_t *fields = json_array();
    for (const field *f = of->table.fields; f < of->table.fields + of->table.count; f++)
        json_array_append_new(fields, field_json(f->name, f->type, false));
    return fields;
}

json_t *load_configuration(const sink *s, const char *name, json_t *fields)
{
    return json_pack("{s{so s{so} ss ss ss}}", "load", "destinationTable", table_reference(s, name),
                     "schema", "fields", fields, "sourceFormat", "NEWLINE_DELIMITED_JSON",
                     "writeDisposition", "WRITE_APPEND", "createDisposition", "CREATE_NEVER");
}

/* The rows have members for which only a stage has columns. TU_E_UNABLE if the table's daily quota
 * of load jobs or of changed partitions is spent; no statement is held to those. */
static tu_status load_directly(sink *s, const table *into, tu_error *err)
{
    if (tu_clock_ms() < tu_map_get_text(&s->spent_until, into->name))
        return TU_E_UNABLE;
    json_t *resource = json_loads(into->text, 0, NULL);
    json_t *load = load_configuration(
        s, into->name, json_incref(json_object_get(json_object_get(resource, "schema"), "fields")));
    json_decref(resource);
    json_object_set_new(json_object_get(load, "load"), "ignoreUnknownValues", json_true());
    tu_status st = run_guarded(s, load, &s->body, err);
    if (st != TU_E_RETRY || !api_failed_with(s, "quotaExceeded") ||
        !strstr(err->message, "Your table exceeded"))
        return st;
    tu_log(s->w.host, TU_LOG_INFO, "the snapshot goes into %s by INSERT for a while: %s", into->sql,
           err->message);
    tu_map_set_text(&s->spent_until, into->name,
                    (size_t)(tu_clock_ms() + QUOTA_FLUSHES * s->config->flush_interval));
    s->quota_until = 0;
    return TU_E_UNABLE;
}

static tu_status load_stage(sink *s, stage *to, tu_error *err)
{
    if (!to->table.exists) {
        table made;
        TU_TRY(stage_create(s, s->epoch, stage_fields(to), &made, err));
        to->table = (table){made.name, made.sql, true, to->table.fields, to->table.count};
    }
    job load = {tu_arena_format(s->epoch, "%s_load%zu", to->table.name, to->load_count), 0,
                load_configuration(s, to->table.name, stage_fields(to))};
    tu_status st = job_start(s, &load, &s->body, err);
    TU_PUSH(to->loads, to->load_count, load);
    return st;
}

/* In append mode, rows that landed before their commit would come twice if the chunk then failed.
 */
static tu_status upload(sink *s, bool commits, tu_error *err)
{
    rows_gather(&s->w, &s->body, &s->pending, true);
    if (!s->body.plain_size)
        return TU_OK;
    stage *to = &s->stages[s->filling];
    tu_status st =
        s->in_chunk && (commits || !s->w.appends) ? load_directly(s, &to->into, err) : TU_E_UNABLE;
    if (st == TU_E_UNABLE)
        st = load_stage(s, to, err);
    http_body_reset(&s->body);
    return blame(s, to, st, err);
}

/* A chunk that may repeat keys goes to the change table, where the last row of a key counts. */
static tu_status place_chunk(sink *s, stage *to, tu_error *err)
{
    bool may_repeat = !s->keys_are_new && !s->w.appends;
    storage found;
    storage_lock();
    tu_status st = storage_of(s, s->epoch, to->target, to->target->shadow, &found, err);
    if (st == TU_OK && (!found.rows.exists ||
                        !changes_plan(s, s->epoch, &found.rows, to->layout->stored, &to->table)))
        st = tu_error_set(err, TU_E_TABLE, "%s was altered or dropped in the sink", found.rows.sql);
    if (st == TU_OK && may_repeat)
        st = changes_prepare(s, s->epoch, &found, &to->table, err);
    storage_unlock();
    to->into = may_repeat ? found.changes : found.rows;
    return st;
}

/* The target is checked before every flush, since someone may restrict it or drop its view. */
static tu_status place_changes(sink *s, stage *to, tu_error *err)
{
    const layout *l = to->layout;
    storage found;
    changes_plan(s, s->epoch, &l->table, l->stored, &to->table);
    TU_TRY(storage_reconcile(s, s->epoch, to->target, &found, err));
    const table *into = found.takes_changes ? &found.changes : &found.rows;
    to->into = found.takes_changes ? to->table : l->table;
    to->into.name = into->name;
    to->into.sql = into->sql;
    to->is_merged = !found.takes_changes && !s->w.appends;
    return TU_OK;
}

static tu_status switch_target(sink *s, const tu_target *target, tu_error *err)
{
    size_t index = s->stage_count && s->stages[s->filling].target == target ? s->filling : 0;
    while (index < s->stage_count && s->stages[index].target != target)
        index++;
    if (index != s->filling)
        TU_TRY(upload(s, false, err));
    if (index == s->stage_count) {
        stage fresh = {target, .lowest = INT64_MAX, .highest = INT64_MIN};
        TU_TRY(layout_of(&s->w, target, &fresh.layout, err));
        const field *missing = own_field_missing(s, &fresh.layout->table, target->schema);
        if (missing)
            return tu_error_set(err, TU_E_RECOPY, "%s in the sink has no column `%s`",
                                fresh.layout->table.sql, missing->name);
        TU_TRY(s->in_chunk ? place_chunk(s, &fresh, err) : place_changes(s, &fresh, err));
        TU_PUSH(s->stages, s->stage_count, fresh);
    }
    s->filling = index;
    return TU_OK;
}

static void note_range(stage *to, const tu_batch *batch)
{
    const tu_schema *schema = to->layout->stored;
    if (!schema->key_count || type_holds(to->layout->fields[schema->key[0]]->type).id != TU_INT64)
        return;
    for (size_t row = 0; row < batch->rows; row++) {
        int64_t key = tu_vector_get_int(batch->vectors[schema->key[0]], row);
        to->lowest = TU_MIN(to->lowest, key);
        to->highest = TU_MAX(to->highest, key);
    }
}

/* A delete that has all the values which are to outlast it is an update that sets the delete
 * flag. */
static const char *op_of(const sink *s, const layout *l, const tu_batch *batch, size_t row)
{
    static const char *const names[] = {"copy", "insert", "update", "delete"};
    bool is_whole = batch->ops[row] == TU_OP_DELETE && !s->w.appends;
    for (size_t i = 0; is_whole && i < batch->schema->column_count; i++)
        is_whole = !tu_vector_is_absent(batch->vectors[i], row) ||
                   !(s->w.keeps_deleted || l->fields[i]->required);
    return names[is_whole ? TU_OP_UPDATE : batch->ops[row]];
}

static tu_status add_unchanged_column(sink *s, table *t, tu_error *err)
{
    *t = table_named(&s->w, s->epoch, t->name);
    TU_TRY(table_describe(&s->w, s->epoch, t, err));
    if (field_named(t, UNCHANGED_COLUMN))
        return TU_OK;
    TU_TRY(run_statement(
        s, err, "ALTER TABLE %s ADD COLUMN IF NOT EXISTS `" UNCHANGED_COLUMN "` STRING", t->sql));
    *t = table_named(&s->w, s->epoch, t->name);
    return table_describe(&s->w, s->epoch, t, err);
}

/* Adds the member that names the values which are not known, to a row that has any. */
static tu_status mark_unchanged(sink *s, stage *to, const tu_batch *batch, size_t row,
                                tu_error *err)
{
    tu_buffer names = {0};
    for (size_t i = 0; i < batch->schema->column_count; i++)
        if (tu_vector_is_absent(batch->vectors[i], row)) {
            const char *name = to->layout->fields[i]->name;
            tu_buffer_add_char(&names, names.size ? ',' : '[');
            tu_buffer_add_json(&names, name, strlen(name));
        }
    if (!names.size)
        return TU_OK;
    tu_buffer_add_char(&names, ']');
    tu_buffer_add_text(&s->pending, "\"" UNCHANGED_COLUMN "\":");
    tu_buffer_add_json(&s->pending, names.data, names.size);
    tu_buffer_add_char(&s->pending, ',');
    tu_buffer_free(&names);
    return field_named(&to->into, UNCHANGED_COLUMN) ? TU_OK
                                                    : add_unchanged_column(s, &to->into, err);
}

tu_status sink_write(void *handle, const tu_target *target, const tu_batch *batch, tu_error *err)
{
    sink *s = handle;
    TU_TRY(switch_target(s, target, err));
    stage *to = &s->stages[s->filling];
    note_range(to, batch);
    for (size_t row = 0; row < batch->rows; row++) {
        size_t start = s->pending.size;
        row_open(&s->w, &s->pending, to->layout, batch, row);
        if (s->w.appends && batch->ops[row] != TU_OP_DELETE)
            TU_TRY(mark_unchanged(s, to, batch, row, err));
        tu_buffer_printf(&s->pending,
                         "\"" VERSION_COLUMN "\":\"%" PRIu64 "\",\"" DELETED_COLUMN
                         "\":%s,\"" OP_COLUMN "\":\"%s\"}\n",
                         batch->versions[row], batch->ops[row] == TU_OP_DELETE ? "true" : "false",
                         op_of(s, to->layout, batch, row));
        if (s->pending.size - start > LARGEST_ROW) {
            tu_error_fill(
                err, TU_E_TABLE,
                "a row of \"%s\" has %zu bytes as JSON, and BigQuery loads at most 100 MB",
                target->name, s->pending.size - start);
            return tu_error_hint(err, "List its large column under \"exclude_columns\".");
        }
        if (!rows_gather(&s->w, &s->body, &s->pending, false) ||
            (s->body.plain_size > LOAD_BYTES && !(s->in_chunk && s->w.appends)))
            TU_TRY(upload(s, false, err));
    }
    return TU_OK;
}

static tu_status start_statement(sink *s, stage *from, tu_error *err)
{
    if (!from->table.exists)
        return TU_OK;
    for (size_t i = 0; i < from->load_count; i++)
        TU_TRY(job_finish(s, &from->loads[i], err));
    from->statement = (job){from->table.name, 0, query_configuration(s, stage_statement(s, from))};
    return job_start(s, &from->statement, NULL, err);
}

static tu_status finish_statement(sink *s, stage *from, tu_error *err)
{
    if (!from->table.exists)
        return TU_OK;
    TU_TRY(job_finish(s, &from->statement, err));
    stage_drop(s, from->table.name);
    from->table.exists = false;
    return TU_OK;
}

tu_status sink_commit(void *handle, const tu_record *records, size_t count, tu_error *err)
{
    sink *s = handle;
    TU_TRY(upload(s, true, err));
    for (size_t i = 0; i < s->stage_count + JOBS_AT_ONCE; i++) {
        if (i >= JOBS_AT_ONCE) {
            stage *due = &s->stages[i - JOBS_AT_ONCE];
            TU_TRY(blame(s, due, finish_statement(s, due, err), err));
        }
        if (i < s->stage_count)
            TU_TRY(blame(s, &s->stages[i], start_statement(s, &s->stages[i], err), err));
    }
    if (count)
        TU_TRY(state_save(s, records, count, err));
    if (!s->in_chunk)
        changes_merge_due(s);
    sink_abort(s);
    return TU_OK;
}
