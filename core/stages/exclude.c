/* `exclude_columns` for the fields of records. A name may be that of a column, of an object that
 * flatten has taken apart, or a path such as customer.card. */
#include "stages/stages.h"

static bool is_path_within(const char *path, const char *outer)
{
    size_t size = strlen(outer);
    return strncmp(path, outer, size) == 0 && (!path[size] || path[size] == '.');
}

/* Gives the length of a place's next step as a name has it, and moves past it. A step with a dot or
 * a quote is written as a JSON string. */
static size_t take_step(const char **place)
{
    const char *start = *place, *end = start + strcspn(start, ".");
    tu_buffer text = {0};
    if (*start == '"') {
        for (end = start + 1; *end && *end != '"'; end++)
            end += *end == '\\' && end[1];
        end += *end == '"';
        tu_json_add_text(&text, (tu_span){start, (size_t)(end - start)});
    }
    size_t size = *start == '"' ? text.size : (size_t)(end - start);
    tu_buffer_free(&text);
    *place = end + (*end == '.');
    return size;
}

/* Whether one of the objects around the field would have been a column of this name. The field's
 * own name is its steps with a separator between them, so their lengths tell where each ends. */
static bool is_in_object(const tu_column *field, const char *name)
{
    size_t size = strlen(name), steps = 0, letters = 0, end = 0;
    if (strncmp(field->name, name, size) != 0)
        return false;
    for (const char *at = field->native; *at; steps++)
        letters += take_step(&at);
    if (steps < 2 || letters > strlen(field->name))
        return false;
    size_t separator = (strlen(field->name) - letters) / (steps - 1);
    for (const char *at = field->native; *at && end <= size; end += separator)
        if ((end += take_step(&at)) == size)
            return true;
    return false;
}

bool field_is_excluded(const tu_node *excluded, const tu_column *field)
{
    bool has_place = (field->flags & TU_COLUMN_FIELD) && field->native;
    for (size_t i = 0; excluded && i < excluded->count; i++) {
        const char *name = excluded->items[i]->text;
        if (strcmp(name, field->name) == 0 ||
            (has_place && (is_path_within(field->native, name) || is_in_object(field, name))))
            return true;
    }
    return false;
}

static bool holds_members(const tu_vector *vector)
{
    size_t size;
    for (size_t row = 0;
         vector->column->type.id == TU_JSON && !vector->elements && row < vector->length; row++)
        if (tu_vector_is_valid(vector, row)) {
            const char *value = tu_vector_get(vector, row, &size);
            if (memchr(value, '{', size) && *value != '"')
                return true;
        }
    return false;
}

/* A column that stays must not carry an excluded member inside its JSON. */
static tu_status check_members(const tu_node *excluded, const tu_vector *vector, tu_error *err)
{
    const tu_column *column = vector->column;
    const char *place =
        (column->flags & TU_COLUMN_FIELD) && column->native ? column->native : column->name;
    for (size_t i = 0; i < excluded->count; i++) {
        const char *name = excluded->items[i]->text;
        if (!is_path_within(name, place) || !holds_members(vector))
            continue;
        tu_error_fill(
            err, TU_E_TABLE,
            "\"exclude_columns\" names \"%s\", which lies inside the JSON of column \"%s\"", name,
            column->name);
        return tu_error_hint(
            err, "Exclude all of \"%s\", or split it into columns with the flatten transform.",
            column->name);
    }
    return TU_OK;
}

static tu_batch *project(const tu_batch *batch, const tu_schema *kept)
{
    tu_batch *result = batch_of_same_rows(batch, kept);
    for (size_t from = 0, to = 0; to < kept->column_count; from++)
        if (batch->schema->columns[from]->id == kept->columns[to]->id)
            tu_vector_append(result->vectors[to++], batch->vectors[from], 0, batch->rows);
    return result;
}

tu_status fields_exclude(const tu_node *excluded, tu_batch **batch, tu_error *err)
{
    const tu_schema *all = (*batch)->schema;
    if (!excluded || !excluded->count)
        return TU_OK;
    tu_schema *kept = tu_schema_new(all->space, all->name, all->flags);
    tu_status st = TU_OK;
    for (size_t i = 0; i < all->column_count && st == TU_OK; i++) {
        const tu_column *column = all->columns[i];
        bool is_stored = !(column->flags & TU_COLUMN_METADATA);
        if (!is_stored || !field_is_excluded(excluded, column)) {
            tu_schema_add_copy(kept, column);
            st = is_stored ? check_members(excluded, (*batch)->vectors[i], err) : TU_OK;
        } else if (tu_schema_is_key(all, i)) {
            tu_error_fill(err, TU_E_TABLE, "\"exclude_columns\" names \"%s\", a key column of %s",
                          column->name, all->qualified);
            st = tu_error_hint(err, "Rows cannot be identified without that column; remove it from "
                                    "\"exclude_columns\".");
        }
    }
    for (size_t i = 0; i < all->key_count && st == TU_OK; i++)
        tu_schema_add_key(kept, (size_t)tu_schema_find_id(kept, all->columns[all->key[i]]->id));
    if (st == TU_OK && kept->column_count < all->column_count) {
        tu_batch *result = project(*batch, kept);
        tu_batch_free(*batch);
        *batch = result;
    }
    tu_schema_unref(kept);
    return st;
}
