/* Adds columns that say where a row comes from, and constants. */
#include "common/facts/facts.h"

#include <stdlib.h>

typedef struct config {
    const tu_node *add, *names, *constants;
    const char *prefix;
} config;

#define AT(member) .offset = offsetof(config, member)

static const tu_option options[] = {
    {"add", TU_OPT_LIST, AT(add),
     .help = "Any of op, table, schema, commit_time, transaction, log_offset, and the source's own "
             "metadata, such as file and line."},
    {"prefix", TU_OPT_STRING, AT(prefix), .fallback = "_",
     .help = "The prefix of those columns' names."},
    {"names", TU_OPT_MAP, AT(names),
     .help = "Other names for those columns, such as {commit_time: changed_at}."},
    {"constants", TU_OPT_MAP, AT(constants),
     .help = "Text columns with a constant value, by name."},
    {0},
};

static size_t count_of(const tu_node *node)
{
    return node ? node->count : 0;
}

static tu_status validate(const void *settings, tu_error *err)
{
    const config *c = settings;
    for (size_t i = 0; i < count_of(c->names); i++) {
        bool is_added = false;
        for (size_t j = 0; j < count_of(c->add); j++)
            is_added |= strcmp(c->add->items[j]->text, c->names->items[i]->key) == 0;
        if (!is_added)
            return tu_error_set(err, TU_E_INVALID, "\"names\" has \"%s\", which \"add\" lacks",
                                c->names->items[i]->key);
    }
    return count_of(c->add) + count_of(c->constants)
               ? TU_OK
               : tu_error_set(err, TU_E_INVALID, "it needs \"add\" or \"constants\"");
}

static tu_status add_column(tu_schema *schema, const char *name, tu_type type, uint32_t flags,
                            tu_error *err)
{
    uint32_t id = tu_column_id_for(name);
    for (size_t i = 0; i < schema->column_count; i++) {
        const tu_column *other = schema->columns[i];
        if (other->id == id || (strcmp(other->name, name) == 0 &&
                                !(other->flags & (TU_COLUMN_METADATA | TU_COLUMN_FIELD)))) {
            tu_error_fill(err, TU_E_TABLE, "%s has a column \"%s\" already", schema->qualified,
                          other->name);
            return tu_error_hint(err, "Choose another name, by \"prefix\" or \"names\".");
        }
    }
    tu_schema_add(schema, name, NULL, id, type)->flags = flags | TU_COLUMN_NULLABLE;
    return TU_OK;
}

static tu_status add_fact(const config *c, tu_schema *schema, const char *what, fact *f,
                          tu_error *err)
{
    TU_TRY(fact_find(schema, what, f, err));
    char *usual = tu_format("%s%s", c->prefix, what);
    const char *name = usual;
    for (size_t i = 0; i < count_of(c->names); i++)
        name = strcmp(c->names->items[i]->key, what) == 0 ? c->names->items[i]->text : name;
    tu_status st =
        add_column(schema, name, f->type, fact_is_fixed(*f) ? 0U : TU_COLUMN_PROVENANCE, err);
    free(usual);
    return st;
}

static tu_batch *extend(const config *c, const tu_batch *batch, const tu_schema *schema,
                        const fact *facts)
{
    tu_batch *out = tu_batch_new(schema);
    tu_vector **added = out->vectors + batch->schema->column_count;
    for (size_t i = 0; i < batch->schema->column_count; i++)
        tu_vector_append(out->vectors[i], batch->vectors[i], 0, batch->rows);
    for (size_t row = 0; row < batch->rows; row++) {
        tu_batch_add_row(out, batch->ops[row], batch->versions[row], &batch->origins[row]);
        for (size_t i = 0; i < count_of(c->add); i++)
            fact_put(facts[i], batch, row, added[i]);
        for (size_t i = 0; i < count_of(c->constants); i++) {
            const char *text = c->constants->items[i]->text;
            tu_vector_put_bytes(added[count_of(c->add) + i], text, strlen(text));
        }
    }
    return out;
}

static tu_status apply(void *handle, const tu_batch *batch, tu_transform_output *output,
                       tu_error *err)
{
    const config *c = ((tu_context *)handle)->config;
    tu_schema *schema = tu_schema_copy(batch->schema, NULL);
    fact *facts = tu_alloc(count_of(c->add) * sizeof *facts);
    tu_status st = TU_OK;
    for (size_t i = 0; i < count_of(c->add) && st == TU_OK; i++)
        st = add_fact(c, schema, c->add->items[i]->text, &facts[i], err);
    for (size_t i = 0; i < count_of(c->constants) && st == TU_OK; i++)
        st = add_column(schema, c->constants->items[i]->key, tu_type_of(TU_TEXT), 0, err);
    if (st == TU_OK)
        output->emit(output, extend(c, batch, schema, facts));
    tu_schema_unref(schema);
    free(facts);
    return st;
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_transform_ops ops = {
        .size = sizeof ops, .apply = apply, .flags = TU_TRANSFORM_PASSES_ABSENT};
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,
        .kind = TU_PLUGIN_TRANSFORM,
        .name = "metadata",
        .version = PACKAGE_VERSION,
        .summary = "Adds the operation, table, commit time, source metadata or constants",
        .ops = &ops,
        .options = options,
        .config_size = sizeof(config),
        .validate = validate,
    };
    return &plugin;
}
