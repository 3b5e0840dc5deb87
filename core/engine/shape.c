/* A table as the configuration wants it. */
#include "engine/shape.h"

#include "config/selection.h"
#include "engine/preserve.h"
#include "util/text.h"

static tu_status check_name(const tu_schema *schema, const char *option, const char *name,
                            tu_error *err)
{
    if (tu_schema_find(schema, name) >= 0)
        return TU_OK;
    const char *nearest = "";
    for (size_t i = 0; i < schema->column_count; i++)
        if (!i || edit_distance(name, schema->columns[i]->name) < edit_distance(name, nearest))
            nearest = schema->columns[i]->name;
    tu_error_fill(err, TU_E_TABLE, "\"%s\" names the column \"%s\", which %s does not have", option,
                  name, schema->qualified);
    return tu_error_hint(err, "The nearest is \"%s\".", nearest);
}

static tu_status check_excluded_names(const config *c, const table_config *options,
                                      const tu_schema *whole, tu_error *err)
{
    const char *absent = config_absent_exclusion(c, options, whole);
    return absent ? check_name(whole, "exclude_columns", absent, err) : TU_OK;
}

tu_status shape_check_names(const config *c, const table_config *options, const tu_schema *whole,
                            tu_error *err)
{
    const tu_node *types = options->types;
    for (size_t i = 0; types && i < types->count; i++)
        TU_TRY(check_name(whole, "types", types->items[i]->key, err));
    return check_excluded_names(c, options, whole, err);
}

typedef struct shaping {
    const config *config;
    const table_config *options;
    const table_config *inherited; /* those of the table so far, whose excluded columns stay so */
    const table *former;           /* NULL if nothing is to be kept of an earlier shape */
    const tu_schema *whole;
    tu_schema *shaped;
    bool has_details;
} shaping;

static const tu_column *column_of(const tu_schema *schema, uint32_t id)
{
    int index = tu_schema_find_id(schema, id);
    return index < 0 ? NULL : schema->columns[index];
}

static bool keeps(const shaping *s, ddl_kind kind)
{
    return s->former && s->config->policies[kind] == POLICY_KEEP;
}

static void choose_type(const shaping *s, tu_column *column, const tu_column *carried, bool is_key)
{
    const table_config *c = s->options;
    tu_type natural = column->type;
    bool is_chosen = chosen_type(c->types, c->default_types, column, &column->type);
    if (is_chosen)
        column->flags |= TU_COLUMN_CHOSEN;
    else if (carried && keeps(s, DDL_RETYPE_COLUMN))
        column->type = carried->type;
    if (is_chosen || !tu_type_equal(natural, column->type) ||
        (carried && keeps(s, DDL_RETYPE_COLUMN) && !tu_text_equal(carried->native, column->native)))
        column->flags &= ~(uint32_t)TU_COLUMN_NATIVE;
    bool may_not_fit = is_chosen || !tu_type_equal(natural, column->type) ||
                       natural.id == TU_DECIMAL || natural.id == TU_DATE ||
                       natural.id >= TU_TIMESTAMP || natural.array;
    tu_type chosen = column->type;
    column->type = is_key ? preserve_key_type(s->former, column) : chosen;
    if (!tu_type_equal(chosen, column->type))
        column->flags &= ~(uint32_t)TU_COLUMN_NATIVE;
    column->on_unfit = exact_policy((tu_unfit)c->on_unfit, is_key);
    if (may_not_fit && column->on_unfit == TU_UNFIT_SET_NULL)
        column->flags |= TU_COLUMN_NULLABLE;
}

static tu_status shape_column(const shaping *s, size_t index, tu_error *err)
{
    tu_column column = *s->whole->columns[index];
    const table *t = s->former;
    const tu_column *known = t ? column_of(t->whole, column.id) : NULL;
    const tu_column *carried = t ? column_of(t->schema, column.id) : NULL;
    bool is_key = tu_schema_is_key(s->whole, index);
    if (options_exclude_column(s->config, s->options, column.name) ||
        options_exclude_column(s->config, s->inherited, column.name)) {
        if (!is_key)
            return TU_OK;
        tu_error_fill(err, TU_E_TABLE, "\"exclude_columns\" names \"%s\", a key column of %s",
                      column.name, s->whole->qualified);
        return tu_error_hint(
            err,
            "Rows cannot be identified without that column; remove it from \"exclude_columns\".");
    }
    if (!carried && !is_key && keeps(s, DDL_ADD_COLUMN))
        return TU_OK;
    if (known && !carried && options_exclude_column(s->config, s->inherited, known->name)) {
        tu_error_fill(err, TU_E_TABLE, "the excluded column \"%s\" is now \"%s\" of %s",
                      known->name, column.name, s->whole->qualified);
        return tu_error_hint(err, "To keep it out of the sink, list it under its new name; to "
                                  "replicate it, take its old name off the list.");
    }
    /* A column is let in only by a list without mistakes: the mistake may be its name. */
    if (known && !carried) {
        TU_TRY(shape_check_names(s->config, s->options, s->whole, err));
        TU_TRY(check_excluded_names(s->config, s->inherited, s->whole, err));
    }
    choose_type(s, &column, carried, is_key);
    /* For any other sink, a change of these must not count as one of the table. */
    if (!s->has_details) {
        column.resolved = column.default_text = NULL;
        column.flags &= ~(uint32_t)TU_COLUMN_DEFAULT_EXPRESSION;
    }
    if (carried && keeps(s, DDL_RENAME_COLUMN))
        column.name = carried->name;
    if (tu_schema_find(s->shaped, column.name) >= 0) {
        tu_error_fill(err, TU_E_TABLE, "two of its columns would be called \"%s\"", column.name);
        return tu_error_hint(err, "Set \"rename_column\" to apply, or exclude one of them.");
    }
    tu_schema_add_copy(s->shaped, &column);
    return TU_OK;
}

tu_status shape_table(const config *c, const table *t, const tu_schema *whole, tu_schema **shaped,
                      tu_error *err)
{
    tu_sink_traits traits = {.size = sizeof traits};
    if (c->sink.plugin)
        c->sink.plugin->sink.traits(c->sink.config, &traits);
    shaping s = {c,
                 config_table(c, whole->qualified),
                 t ? t->config : config_table(c, whole->qualified),
                 t && t->whole && t->copy_version ? t : NULL,
                 whole,
                 tu_schema_new(whole->space, whole->name, whole->flags),
                 traits.flags & TU_SINK_DETAILS};
    for (size_t i = 0; i < whole->column_count; i++)
        if (shape_column(&s, i, err) != TU_OK) {
            tu_schema_unref(s.shaped);
            return tu_error_status(err);
        }
    for (size_t i = 0; i < whole->key_count; i++)
        tu_schema_add_key(s.shaped,
                          (size_t)tu_schema_find_id(s.shaped, whole->columns[whole->key[i]]->id));
    *shaped = s.shaped;
    return TU_OK;
}
