/* Values as a warehouse takes and gives them: as trueup prints them, but bytes in base64, instants
 * without their zone, decimals without zeros at their end, and floats as the double that they are.
 */
#include "common/warehouse/warehouse.h"

enum { GATHER_BYTES = 64 * 1024 };

void value_spell(warehouse *w, tu_buffer *out, const tu_vector *vector, size_t row)
{
    tu_type type = vector->column->type;
    size_t size;
    if (type.array || (vector->exact && tu_vector_exact(vector, row, NULL))) {
        tu_value_print(out, vector, row);
        return;
    }
    const void *bytes = tu_vector_get(vector, row, &size);
    if (type.id == TU_BYTES) {
        tu_buffer_add_base64(out, bytes, size, false);
    } else if (type.id == TU_FLOAT32) {
        float single;
        memcpy(&single, bytes, sizeof single);
        tu_batch_clear(w->doubles);
        tu_vector_put_float(w->doubles->vectors[0], single);
        tu_value_print(out, w->doubles->vectors[0], 0);
    } else {
        tu_value_print(out, vector, row);
    }
    if (type.id == TU_TIMESTAMPTZ && memcmp(out->data + out->size - 3, "+00", 3) == 0)
        out->size -= 3;
    if (type.id == TU_DECIMAL && type.scale) {
        while (out->data[out->size - 1] == '0')
            out->size--;
        out->size -= out->data[out->size - 1] == '.';
    }
}

/* Whatever a double might round is a string. */
static void add_value(warehouse *w, tu_buffer *out, const field *f, const tu_vector *vector,
                      size_t row)
{
    int id = vector->column->type.id;
    size_t size;
    if (vector->exact && tu_vector_exact(vector, row, NULL)) {
        tu_value_print_json(out, vector, row);
    } else if (!tu_vector_is_valid(vector, row)) {
        tu_buffer_add_text(out, "null");
    } else if (id == TU_TEXT || id == TU_JSON) {
        const char *text = tu_vector_get(vector, row, &size);
        tu_buffer_add_json(out, text, size);
    } else {
        bool is_bare = id == TU_BOOL && w->dialect->holds(f->type).id == TU_BOOL;
        tu_buffer_add(out, "\"", !is_bare);
        value_spell(w, out, vector, row);
        tu_buffer_add(out, "\"", !is_bare);
    }
}

/* Whether a delete must have this column: to find its row, or for the server to accept it. */
static bool is_needed_by_deletes(const layout *l, size_t column)
{
    return tu_schema_is_key(l->stored, column) || l->fields[column]->required ||
           l->stored->columns[column]->id >= TU_COLUMN_ID_ENGINE;
}

void row_open(warehouse *w, tu_buffer *out, const layout *l, const tu_batch *batch, size_t row)
{
    bool is_tombstone = batch->ops[row] == TU_OP_DELETE && !w->keeps_deleted && !w->appends;
    tu_buffer_add_char(out, '{');
    for (size_t i = 0; i < l->stored->column_count; i++) {
        tu_buffer_add_char(out, '"');
        tu_buffer_add_text(out, l->fields[i]->name);
        tu_buffer_add_text(out, "\":");
        if (is_tombstone && !is_needed_by_deletes(l, i))
            tu_buffer_add_text(out, "null");
        else
            add_value(w, out, l->fields[i], batch->vectors[i], row);
        tu_buffer_add_char(out, ',');
    }
}

bool rows_gather(const warehouse *w, http_body *body, tu_buffer *pending, bool all)
{
    if (!pending->size || (!all && pending->size < GATHER_BYTES))
        return true;
    http_body_add(body, pending->data, pending->size);
    pending->size = 0;
    if (pending->capacity > w->host->memory_budget)
        tu_buffer_free(pending);
    return body->bytes.size <= w->host->memory_budget || http_body_spool(body, w->host->state_dir);
}

tu_status fill_spell(task *job, const tu_column *column, const char **text, tu_error *err)
{
    *text = column->fill;
    if (!column->fill || column->type.array)
        return TU_OK;
    /* If the default does not fit, a re-snapshot applies `on_unfit_value` to each row. */
    if (strstr(column->fill, "infinity") || strstr(column->fill, " BC") ||
        strspn(column->fill, "0123456789") > 4)
        if (column->type.id == TU_DATE || column->type.id >= TU_TIMESTAMP)
            return tu_error_set(err, TU_E_RECOPY,
                                "the default of \"%s\" lies outside the years 1 to 9999",
                                column->name);
    tu_schema *one = tu_schema_new("", "", 0);
    tu_schema_add_copy(one, column)->on_unfit = TU_UNFIT_PARK;
    tu_batch *batch = tu_batch_new(one);
    tu_buffer spelled = {0};
    tu_status st = tu_value_put_text(batch->vectors[0], column->fill, strlen(column->fill), err);
    if (st == TU_OK)
        value_spell(job->w, &spelled, batch->vectors[0], 0);
    *text = keep_text(job->arena, &spelled);
    tu_batch_free(batch);
    tu_schema_unref(one);
    return st;
}

tu_status value_put(warehouse *w, tu_vector *vector, tu_span cell, tu_error *err)
{
    if (!cell.data) {
        tu_vector_put_null(vector);
        return TU_OK;
    }
    if (vector->column->type.id != TU_BYTES)
        return tu_value_put_text(vector, cell.data, cell.size, err);
    w->scratch.size = 0;
    if (!tu_buffer_add_from_base64(&w->scratch, cell.data, cell.size))
        return tu_value_put_unfit(vector, "is not base64", err);
    tu_vector_put_bytes(vector, tu_buffer_text(&w->scratch), w->scratch.size);
    return TU_OK;
}

const char *sql_name(const warehouse *w, tu_arena *arena, const char *name)
{
    return sql_quoted(arena, w->dialect->name_quoting, name);
}

const char *sql_string(const warehouse *w, tu_arena *arena, tu_span text)
{
    tu_buffer out = {0};
    sql_add_quoted(&out, w->dialect->string_quoting, text.data, text.size);
    return keep_text(arena, &out);
}

const char *sql_literal(const warehouse *w, tu_arena *arena, const char *type, tu_span text)
{
    const char *bare = tu_arena_strndup(arena, text.data, text.size);
    bool is_word = strspn(bare, "0123456789.-") == text.size || strcmp(bare, "true") == 0 ||
                   strcmp(bare, "false") == 0;
    return w->dialect->literal(arena, type, is_word && text.size ? bare : NULL,
                               sql_string(w, arena, text));
}
