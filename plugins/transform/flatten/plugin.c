/* Turns each member of a nested object into a field. The engine infers the fields' types, and
 * refuses two fields that end up with the same name. */
#include "common/facts/facts.h"
#include "common/fields/fields.h"

#include <stdlib.h>

enum { MOST_FIELDS = 4096 };

typedef struct config {
    const tu_node *columns;
    const char *separator;
    int64_t depth;
} config;

typedef struct flattener {
    const config *config;
    fields fields;
    size_t row;
    tu_buffer place, name, member;
} flattener;

#define AT(member) .offset = offsetof(config, member)

static const tu_option options[] = {
    {"columns", TU_OPT_LIST, AT(columns),
     .help = "The fields or JSON columns to flatten. Default: all except key columns."},
    {"separator", TU_OPT_STRING, AT(separator), .fallback = "_",
     .help = "The text that joins the parts of a column's name."},
    {"depth", TU_OPT_INT, AT(depth), .fallback = "8", .min = 1, .max = 64,
     .help = "How many levels are flattened. Deeper values stay JSON, as arrays do."},
    {0},
};

static tu_status open_transform(const tu_host *host, const void *settings, void **handle,
                                tu_error *err)
{
    flattener *f = *handle = tu_alloc(sizeof *f);
    (void)host;
    (void)err;
    f->config = settings;
    return TU_OK;
}

static void close_transform(void *handle)
{
    flattener *f = handle;
    tu_buffer_free(&f->place);
    tu_buffer_free(&f->name);
    tu_buffer_free(&f->member);
    free(f);
}

static bool is_flattened(const config *c, const tu_schema *schema, size_t index)
{
    const tu_column *column = schema->columns[index];
    bool is_named = !c->columns;
    for (size_t i = 0; c->columns && i < c->columns->count; i++)
        is_named |= strcmp(c->columns->items[i]->text, column->name) == 0;
    return is_named && column->type.id == TU_JSON && !column->type.array &&
           !(column->flags & TU_COLUMN_METADATA) && !tu_schema_is_key(schema, index);
}

static tu_status refuse(flattener *f, const char *why, tu_error *err)
{
    tu_error_fill(err, TU_E_TABLE, "%.300s %s", tu_buffer_text(&f->place), why);
    return tu_error_hint(err,
                         "To keep it as JSON, leave it out of \"columns\", or lower \"depth\".");
}

static tu_status walk(flattener *f, tu_span value, int64_t depth, tu_error *err)
{
    if (*value.data != '{' || depth == f->config->depth) {
        if (!fields_put(&f->fields, span_of(&f->place), span_of(&f->name), f->row, value))
            return refuse(f, "appears twice", err);
        return f->fields.count <= MOST_FIELDS ? TU_OK : refuse(f, "is one field too many", err);
    }
    size_t place_size = f->place.size, name_size = f->name.size;
    tu_json json = tu_json_over(value);
    for (tu_span inner; tu_json_member(&json, &f->member, &inner);) {
        if (strlen(tu_buffer_text(&f->member)) != f->member.size)
            return refuse(f, "has a member with U+0000 in its name", err);
        place_add(&f->place, span_of(&f->member));
        tu_buffer_add_text(&f->name, f->config->separator);
        tu_buffer_add(&f->name, f->member.data, f->member.size);
        TU_TRY(walk(f, inner, depth + 1, err));
        f->place.size = place_size;
        f->name.size = name_size;
    }
    return TU_OK;
}

static tu_status flatten_column(flattener *f, const tu_vector *vector, bool is_new, tu_error *err)
{
    const tu_column *column = vector->column;
    tu_span value;
    if (!tu_vector_is_valid(vector, f->row) && !(is_new && tu_vector_is_absent(vector, f->row)))
        return TU_OK;
    f->place.size = f->name.size = 0;
    tu_buffer_add_text(&f->name, column->name);
    if (column->flags & TU_COLUMN_FIELD)
        tu_buffer_add_text(&f->place, column->native);
    else
        place_add(&f->place, span_of(&f->name));
    if (tu_vector_is_absent(vector, f->row)) {
        tu_buffer_add_char(&f->place, '.');
        fields_put(&f->fields, span_of(&f->place), span_of(&f->place), f->row, (tu_span){"", 0});
        return TU_OK;
    }
    value.data = tu_vector_get(vector, f->row, &value.size);
    if (column->flags & TU_COLUMN_FIELD)
        return walk(f, value, 0, err);
    tu_json json = tu_json_over(value);
    if (tu_json_value(&json, &value))
        return walk(f, value, 0, err);
    tu_error_fill(err, TU_E_TABLE, "column \"%s\" cannot be read as JSON: %s", column->name,
                  json.fault);
    return tu_error_hint(err, "Leave it out of \"columns\".");
}

static tu_status check_columns(const config *c, const tu_schema *schema, tu_error *err)
{
    for (size_t i = 0; c->columns && !(schema->flags & TU_SCHEMA_DRIFTS) && i < c->columns->count;
         i++) {
        int index = tu_schema_find(schema, c->columns->items[i]->text);
        if (index >= 0 && is_flattened(c, schema, (size_t)index))
            continue;
        tu_error_fill(err, TU_E_TABLE, "%s has no JSON column \"%s\" outside its key",
                      schema->qualified, c->columns->items[i]->text);
        return tu_error_hint(err, "Name the transform's own tables under its \"tables\".");
    }
    return TU_OK;
}

static tu_batch *assemble(const flattener *f, const tu_batch *batch, const bool *apart)
{
    const tu_schema *from = batch->schema;
    tu_schema *schema = tu_schema_new(from->space, from->name, from->flags);
    for (size_t i = 0; i < from->column_count; i++) {
        schema->flags |= apart[i] ? TU_SCHEMA_DRIFTS : 0U;
        if (!apart[i])
            tu_schema_add_copy(schema, from->columns[i]);
    }
    for (size_t i = 0; i < from->key_count; i++)
        tu_schema_add_key(schema,
                          (size_t)tu_schema_find_id(schema, from->columns[from->key[i]]->id));
    fields_add_columns(&f->fields, schema);
    /* Only the path of an absent object ends in a dot. */
    for (size_t i = schema->column_count - f->fields.count; i < schema->column_count; i++) {
        tu_column *field = schema->columns[i];
        field->flags |= field->native[strlen(field->native) - 1] == '.' ? TU_COLUMN_METADATA : 0U;
    }
    tu_batch *out = tu_batch_new(schema);
    tu_schema_unref(schema);
    for (size_t row = 0; row < batch->rows; row++)
        tu_batch_add_row(out, batch->ops[row], batch->versions[row], &batch->origins[row]);
    for (size_t i = 0, kept = 0; i < from->column_count; i++)
        if (!apart[i])
            tu_vector_append(out->vectors[kept++], batch->vectors[i], 0, batch->rows);
    fields_fill(&f->fields, out);
    return out;
}

static tu_status apply(void *handle, const tu_batch *batch, tu_transform_output *output,
                       tu_error *err)
{
    flattener *f = handle;
    size_t count = batch->schema->column_count;
    TU_TRY(check_columns(f->config, batch->schema, err));
    bool *apart = tu_alloc(count * sizeof *apart);
    tu_status st = TU_OK;
    for (size_t i = 0; i < count; i++)
        apart[i] = is_flattened(f->config, batch->schema, i);
    for (f->row = 0; f->row < batch->rows && st == TU_OK; f->row++) {
        bool is_new = batch->ops[f->row] != TU_OP_DELETE && batch->ops[f->row] != TU_OP_BEFORE;
        for (size_t i = 0; i < count && st == TU_OK; i++)
            if (apart[i] && flatten_column(f, batch->vectors[i], is_new, err) != TU_OK)
                st = fact_blame(batch, f->row, err);
    }
    if (st == TU_OK)
        output->emit(output, assemble(f, batch, apart));
    fields_clear(&f->fields);
    free(apart);
    return st;
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_transform_ops ops = {
        .size = sizeof ops, .apply = apply, .flags = TU_TRANSFORM_PASSES_ABSENT};
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,
        .kind = TU_PLUGIN_TRANSFORM,
        .name = "flatten",
        .version = PACKAGE_VERSION,
        .summary = "Turns nested fields into columns",
        .open = open_transform,
        .close = close_transform,
        .ops = &ops,
        .options = options,
        .config_size = sizeof(config),
    };
    return &plugin;
}
