#include "stages/soundness.h"

#define REMEDY "This is a bug in the plugin; its author can find out more with `trueup conform`."

static const char *column_flaw(const tu_schema *schema, size_t index)
{
    const tu_column *column = schema->columns[index];
    tu_type type = column->type;
    if (type.id < TU_BOOL || type.id > TU_TIMESTAMPTZ)
        return "has no known type";
    if (type.id == TU_DECIMAL &&
        (!type.precision || type.precision > TU_DECIMAL_MAX_DIGITS || type.scale > type.precision))
        return "is a decimal of an impossible precision or scale";
    /* The engine tells fields by their names, and gives them their ids. */
    if (column->flags & (TU_COLUMN_FIELD | TU_COLUMN_METADATA))
        return NULL;
    bool drifts = schema->flags & TU_SCHEMA_DRIFTS;
    if (!drifts && tu_schema_find(schema, column->name) != (int)index)
        return "appears twice";
    return tu_schema_find_id(schema, column->id) != (int)index ? "has the same id as another column"
                                                               : NULL;
}

tu_status columns_are_sound(const tu_schema *schema, tu_error *err)
{
    for (size_t i = 0; i < schema->column_count; i++) {
        const char *flaw = column_flaw(schema, i);
        if (!flaw)
            continue;
        tu_error_fill(err, TU_E_TABLE, "%s has a column \"%s\" that %s", schema->qualified,
                      schema->columns[i]->name, flaw);
        return tu_error_hint(err, REMEDY);
    }
    return TU_OK;
}

tu_status vectors_are_sound(const tu_batch *batch, tu_error *err)
{
    for (size_t i = 0; i < batch->schema->column_count; i++) {
        const tu_vector *v = batch->vectors[i];
        if (v->length == batch->rows)
            continue;
        tu_error_fill(err, TU_E_TABLE, "a batch of %s has %zu rows, and %zu values in \"%s\"",
                      batch->schema->qualified, batch->rows, v->length, v->column->name);
        return tu_error_hint(err, REMEDY);
    }
    return TU_OK;
}
