/* The pipeline's state, in a table beside the targets. A removed record stays as a NULL. */
#include "common/warehouse/warehouse.h"

#include <inttypes.h>
#include <stdlib.h>

void records_print(tu_buffer *out, const tu_record *records, size_t count)
{
    for (const tu_record *r = records; r < records + count; r++) {
        tu_buffer_add_text(out, "{\"name\":");
        tu_buffer_add_json(out, r->key, strlen(r->key));
        tu_buffer_add_text(out, r->value ? ",\"value\":" : ",\"value\":null");
        if (r->value)
            tu_buffer_add_json(out, r->value, strlen(r->value));
        tu_buffer_printf(out, ",\"sequence\":\"%" PRIu64 "\"}\n", r->sequence);
    }
}

typedef struct loading {
    cells public;
    tu_records *records;
} loading;

static tu_status take_record(cells *self, const tu_span *row, size_t count, tu_error *err)
{
    tu_records *records = ((loading *)self)->records;
    (void)count;
    if (!row[0].data || !row[2].data)
        return tu_error_set(err, TU_E_FAILED, "a state record is damaged");
    records->add(records, &(tu_record){row[0].data, row[1].data, strtoull(row[2].data, NULL, 10)});
    return TU_OK;
}

static tu_status load(warehouse *w, tu_arena *arena, table *state, tu_records *records,
                      tu_error *err)
{
    loading l = {{take_record}, records};
    TU_TRY(w->dialect->describe(w, arena, state, err));
    const field *fields[] = {field_named(state, "name"), field_named(state, "value"),
                             field_named(state, "sequence")};
    if ((w->lacks_state = !state->exists))
        return TU_OK;
    if (!fields[0] || !fields[1] || !fields[2])
        return tu_error_set(err, TU_E_FAILED, "%s is not a trueup state table", state->sql);
    if (w->dialect->list_rows && state->count == TU_COUNT(fields))
        return w->dialect->list_rows(w, state, &l.public, err);
    return select_table(w, state, fields, TU_COUNT(fields), 1, &l.public, err);
}

tu_status records_load(void *handle, tu_records *records, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    table state = table_of_pipeline(handle, arena, "state", "");
    tu_status st = load(handle, arena, &state, records, err);
    tu_arena_free(arena);
    return st == TU_E_TABLE ? err->status = TU_E_RETRY : st;
}

tu_status records_newest(warehouse *w, uint64_t *sequence, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    const char *highest;
    tu_status st =
        select_one(w, arena, &highest, err, "SELECT CAST(MAX(`sequence`) AS STRING) FROM %s",
                   table_of_pipeline(w, arena, "state", "").sql);
    *sequence = highest ? strtoull(highest, NULL, 10) : 0;
    tu_arena_free(arena);
    return st;
}

void records_prune(warehouse *w, const char *condition, ...)
{
    tu_arena *arena = tu_arena_new();
    tu_buffer sql = {0};
    tu_error err = {0};
    tu_buffer_printf(&sql, "DELETE FROM %s ", table_of_pipeline(w, arena, "state", "").sql);
    ADD_FORMATTED(&sql, condition);
    if (w->dialect->select(w, keep_text(arena, &sql), NULL, &err) != TU_OK)
        tu_log(w->host, TU_LOG_DEBUG, "could not delete old state records: %s", err.message);
    tu_arena_free(arena);
}

typedef struct target_list {
    tu_records public;
    json_t *names;
} target_list;

static void note_target(tu_records *records, const tu_record *record)
{
    static const char prefix[] = "target/";
    if (strncmp(record->key, prefix, strlen(prefix)) == 0)
        json_object_set_new_nocheck(((target_list *)records)->names, record->key + strlen(prefix),
                                    json_true());
}

tu_status records_targets(warehouse *w, tu_arena *arena, table *state, json_t *names, tu_error *err)
{
    target_list targets = {{sizeof(tu_records), note_target}, names};
    return load(w, arena, state, &targets.public, err);
}

static tu_status drop_state(task *job, json_t *targets, bool really, tu_report *report,
                            tu_error *err)
{
    table state = table_of_pipeline(job->w, job->arena, "state", "");
    TU_TRY(records_targets(job->w, job->arena, &state, targets, err));
    for (void *at = json_object_iter(targets); at; at = json_object_iter_next(targets, at)) {
        table shadow = table_for(job->w, job->arena, json_object_iter_key(at), true);
        TU_TRY(job->w->dialect->describe(job->w, job->arena, &shadow, err));
        if (shadow.exists)
            report_shadow_drop(report, json_object_iter_key(at));
        if (shadow.exists && really)
            TU_TRY(task_run(job, err, "DROP TABLE IF EXISTS %s", shadow.sql));
    }
    if (state.exists)
        report_state_drop(report, state.sql);
    return state.exists && really ? task_run(job, err, "DROP TABLE IF EXISTS %s", state.sql)
                                  : TU_OK;
}

tu_status records_drop(void *handle, bool really, tu_report *report, tu_error *err)
{
    task job = {handle, tu_arena_new()};
    json_t *targets = json_object();
    tu_status st = drop_state(&job, targets, really, report, err);
    json_decref(targets);
    tu_arena_free(job.arena);
    return st;
}
