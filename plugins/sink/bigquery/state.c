/* The pipeline's state, in a table that is only added to: an INSERT of values is not billed, and
 * conflicts with no other statement. Neither is a list of its rows billed, as a query would be. Now
 * and then the records that later ones have replaced are removed. */
#include "sink/bigquery/sink.h"

#include <inttypes.h>
#include <stdlib.h>

/* A statement may have 1 MB, and one with thousands of rows may be too complex to plan. More goes
 * by a load job, of which a table gets 1,500 a day. */
enum { STATEMENT_BYTES = 500 * 1000, STATEMENT_RECORDS = 1000 };
enum { SAVES_BETWEEN_PRUNINGS = 200, FEW_RECORDS = 1000 };

static json_t *state_fields(void)
{
    return json_pack("[ooo]", field_json("name", "STRING", false),
                     field_json("value", "STRING", false), field_json("sequence", "INT64", false));
}

typedef struct row_list {
    item_taker public;
    cells *out;
    tu_status status;
    tu_error *err;
} row_list;

static void take_row(item_taker *self, const json_t *row)
{
    row_list *list = (row_list *)self;
    if (list->status == TU_OK)
        list->status = cells_take_json(list->out, json_object_get(row, "f"), list->err);
}

/* `parameters` is empty, or ends in &. */
static tu_status list_columns(sink *s, const table *t, const char *parameters, cells *out,
                              tu_error *err)
{
    row_list list = {{take_row}, out, TU_OK, err};
    char *path =
        tu_format("datasets/%s/tables/%s/data?%s", s->config->dataset, t->name, parameters);
    tu_status st = api_list(s, path, "rows", &list.public, err);
    free(path);
    return st == TU_OK ? list.status : st;
}

tu_status list_rows(warehouse *w, const table *t, cells *out, tu_error *err)
{
    return list_columns((sink *)w, t, "", out, err);
}

typedef struct sequences {
    cells public;
    uint64_t highest;
    size_t count;
} sequences;

static tu_status take_sequence(cells *self, const tu_span *row, size_t count, tu_error *err)
{
    sequences *seen = (sequences *)self;
    (void)err;
    if (count && row->data)
        seen->highest = TU_MAX(seen->highest, (uint64_t)strtoull(row->data, NULL, 10));
    seen->count++;
    return TU_OK;
}

tu_status state_newest(void *handle, uint64_t expected, uint64_t *sequence, tu_error *err)
{
    sink *s = handle;
    tu_arena *arena = tu_arena_new();
    table state = table_of_pipeline(&s->w, arena, "state", "");
    sequences seen = {{take_sequence}};
    tu_status st = list_columns(s, &state, "selectedFields=sequence&", &seen.public, err);
    tu_arena_free(arena);
    *sequence = seen.highest;
    s->state_rows = seen.count;
    (void)expected;
    if (st == TU_OK || api_failed_with(s, "notFound"))
        return TU_OK;
    err->status = st == TU_E_TABLE ? TU_E_FAILED : st;
    return tu_error_wrap(err, "cannot read the state");
}

static const char *string_or_null(const sink *s, const char *text)
{
    return text ? sql_string(&s->w, s->epoch, (tu_span){text, strlen(text)}) : "NULL";
}

static tu_status load_records(sink *s, const table *state, const tu_record *records, size_t count,
                              tu_error *err)
{
    http_body body = {HTTP_PLAIN};
    job load = {tu_arena_format(s->epoch, "%s_%s", state->name, random_name(s->epoch)), 0,
                load_configuration(s, state->name, state_fields())};
    records_print(&body.bytes, records, count);
    tu_status st = job_start(s, &load, &body, err);
    if (st == TU_OK)
        st = job_finish(s, &load, err);
    job_clear(&load);
    http_body_free(&body);
    return st;
}

static tu_status save(sink *s, const tu_record *records, size_t count, tu_error *err)
{
    table state = table_of_pipeline(&s->w, s->epoch, "state", "");
    tu_buffer sql = {0};
    if (s->w.lacks_state) {
        TU_TRY(dataset_find(s, NULL, err));
        TU_TRY(table_insert(s, state.name, json_pack("{s{so}}", "schema", "fields", state_fields()),
                            err));
    }
    s->w.lacks_state = false;
    tu_buffer_printf(&sql, "INSERT INTO %s (name, value, sequence) VALUES ", state.sql);
    for (size_t i = 0; i < count && sql.size <= STATEMENT_BYTES; i++)
        tu_buffer_printf(&sql, "%s(%s, %s, %" PRIu64 ")", i ? ", " : "",
                         string_or_null(s, records[i].key), string_or_null(s, records[i].value),
                         records[i].sequence);
    tu_status st = sql.size > STATEMENT_BYTES || count > STATEMENT_RECORDS
                       ? load_records(s, &state, records, count, err)
                       : sink_select(&s->w, tu_buffer_text(&sql), NULL, err);
    tu_buffer_free(&sql);
    if (st == TU_OK && !s->in_chunk && ++s->saves % SAVES_BETWEEN_PRUNINGS == 0)
        records_prune(&s->w,
                      "AS o WHERE EXISTS (SELECT 1 FROM %s AS n WHERE n.name = o.name AND "
                      "n.sequence > o.sequence)",
                      state.sql);
    return st;
}

tu_status state_save(sink *s, const tu_record *records, size_t count, tu_error *err)
{
    tu_status st = save(s, records, count, err);
    if (st == TU_E_TABLE)
        err->status = api_failed_with(s, "notFound") ? TU_E_BUSY : TU_E_FAILED;
    return st == TU_OK ? st : tu_error_wrap(err, "cannot save the state");
}

tu_status state_take_over(void *handle, uint64_t sequence, tu_error *err)
{
    if (((sink *)handle)->state_rows > FEW_RECORDS)
        records_prune(handle, "WHERE sequence < %" PRIu64, sequence);
    return stages_sweep(handle, err);
}

tu_status state_drop(void *handle, bool really, tu_report *report, tu_error *err)
{
    if (really) {
        TU_TRY(stages_sweep(handle, err));
        TU_TRY(changes_drop_unfinished(handle, err));
    }
    return records_drop(handle, really, report, err);
}
