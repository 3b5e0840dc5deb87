/* An example transform. It replaces the values of some text columns with ***. */
#include <trueup/trueup.h>

typedef struct config {
    const tu_node *columns;
} config;

static const tu_option options[] = {
    {.name = "columns",
     .type = TU_OPT_LIST,
     .flags = TU_OPT_REQUIRED,
     .offset = offsetof(config, columns),
     .help = "The columns to hide, in tables that have them."},
    {0},
};

static bool is_hidden(const config *c, const tu_column *column)
{
    for (size_t i = 0; i < c->columns->count; i++)
        if (strcmp(c->columns->items[i]->text, column->name) == 0)
            return true;
    return false;
}

/* A batch without rows takes the same path, which tells the engine the table's new schema. */
static tu_status apply(void *handle, const tu_batch *batch, tu_transform_output *output,
                       tu_error *err)
{
    const config *c = ((tu_context *)handle)->config;
    const tu_schema *schema = batch->schema;
    for (size_t i = 0; i < schema->column_count; i++)
        if (is_hidden(c, schema->columns[i]) &&
            (tu_schema_is_key(schema, i) ||
             !tu_type_equal(schema->columns[i]->type, tu_type_of(TU_TEXT)))) {
            tu_error_fill(err, TU_E_TABLE, "cannot hide \"%s\", which is in the key or is no text",
                          schema->columns[i]->name);
            return tu_error_hint(err, "Take it out of \"columns\".");
        }

    tu_batch *result = tu_batch_new(schema);
    for (size_t row = 0; row < batch->rows; row++)
        tu_batch_add_row(result, batch->ops[row], batch->versions[row], &batch->origins[row]);
    for (size_t i = 0; i < schema->column_count; i++) {
        bool hides = is_hidden(c, schema->columns[i]);
        for (size_t row = 0; row < batch->rows; row++)
            if (hides && tu_vector_is_valid(batch->vectors[i], row))
                tu_vector_put_bytes(result->vectors[i], "***", 3);
            else if (hides && !tu_vector_is_absent(batch->vectors[i], row))
                tu_vector_put_null(result->vectors[i]); /* an append would copy an exact text */
            else
                tu_vector_append(result->vectors[i], batch->vectors[i], row, 1);
    }
    output->emit(output, result);
    return TU_OK;
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_transform_ops ops = {.size = sizeof ops, .apply = apply};
    static const tu_plugin plugin = {TU_PLUGIN_HEADER,
                                     .kind = TU_PLUGIN_TRANSFORM,
                                     .name = "mask",
                                     .version = "1.0",
                                     .summary = "Hides the values of some columns",
                                     .ops = &ops,
                                     .options = options,
                                     .config_size = sizeof(config)};
    return &plugin;
}
