#include "common/facts/facts.h"

static const struct {
    const char *name;
    tu_type_id type;
} common[FACT_OWN] = {
    [FACT_TABLE] = {"table", TU_TEXT},
    [FACT_SCHEMA] = {"schema", TU_TEXT},
    [FACT_OP] = {"op", TU_TEXT},
    [FACT_TIME] = {"commit_time", TU_TIMESTAMPTZ},
    [FACT_TRANSACTION] = {"transaction", TU_UINT64},
    [FACT_LOG] = {"log_offset", TU_UINT64},
};

tu_status fact_find(const tu_schema *schema, const char *name, fact *found, tu_error *err)
{
    tu_buffer names = {0};
    bool is_known = false;
    for (size_t i = 0; i < FACT_OWN + schema->column_count && !is_known; i++) {
        const tu_column *own = i < FACT_OWN ? NULL : schema->columns[i - FACT_OWN];
        if (own && !(own->flags & TU_COLUMN_METADATA))
            continue;
        const char *its = own ? own->name : common[i].name;
        *found = own ? (fact){FACT_OWN, i - FACT_OWN, own->type}
                     : (fact){i, 0, tu_type_of(common[i].type)};
        is_known = strcmp(its, name) == 0;
        tu_buffer_printf(&names, "%s%s", i ? ", " : "", its);
    }
    if (!is_known) {
        tu_error_fill(err, TU_E_INVALID, "the rows of %s have no metadata \"%s\"",
                      schema->qualified, name);
        tu_error_advise(err, "They have: %s.", tu_buffer_text(&names));
    }
    tu_buffer_free(&names);
    return is_known ? TU_OK : TU_E_INVALID;
}

bool fact_is_fixed(fact f)
{
    return f.kind == FACT_TABLE || f.kind == FACT_SCHEMA;
}

void fact_put(fact f, const tu_batch *batch, size_t row, tu_vector *to)
{
    /* An old row reaches a sink only as a delete. */
    static const char *const ops[] = {"copy", "insert", "update", "delete", "delete"};
    /* These also work for a batch without rows. */
    if (fact_is_fixed(f)) {
        const char *name = f.kind == FACT_TABLE ? batch->schema->name : batch->schema->space;
        tu_vector_put_bytes(to, name, strlen(name));
        return;
    }
    const tu_origin *origin = &batch->origins[row];
    const char *text = ops[batch->ops[row]];
    int64_t number = f.kind == FACT_TIME  ? origin->commit_time
                     : f.kind == FACT_LOG ? (int64_t)origin->log_offset
                                          : (int64_t)origin->transaction;
    if (f.kind == FACT_OWN)
        tu_vector_append(to, batch->vectors[f.column], row, 1);
    else if (f.type.id == TU_TEXT)
        tu_vector_put_bytes(to, text, strlen(text));
    else if (number)
        tu_vector_put_int(to, number);
    else
        tu_vector_put_null(to);
}

tu_status fact_blame(const tu_batch *batch, size_t row, tu_error *err)
{
    tu_buffer where = {0};
    for (size_t i = 0; i < batch->schema->column_count; i++) {
        const tu_vector *vector = batch->vectors[i];
        if (!(vector->column->flags & TU_COLUMN_METADATA) || !tu_vector_is_valid(vector, row))
            continue;
        tu_buffer_printf(&where, "%s%s ", where.size ? ", " : "", vector->column->name);
        tu_value_print(&where, vector, row);
    }
    if (where.size)
        tu_error_prefix(err, "%.600s", tu_buffer_text(&where));
    tu_buffer_free(&where);
    return tu_error_status(err);
}
