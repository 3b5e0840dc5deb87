#include "transform/route/template.h"

#include <stdlib.h>

/* A delete must be routed to the table that holds its row, so it must include the field. */
static tu_status check_field(const tu_schema *schema, const char *name, tu_error *err)
{
    int index = tu_schema_find(schema, name);
    if (index < 0 && !(schema->flags & TU_SCHEMA_DRIFTS)) {
        tu_error_fill(err, TU_E_TABLE, "%s has no column \"%s\"", schema->qualified, name);
        return tu_error_hint(err, "Name the transform's own tables under its \"tables\".");
    }
    if ((schema->flags & (TU_SCHEMA_INSERTS_ONLY | TU_SCHEMA_FULL_BEFORE)) ||
        (index >= 0 && tu_schema_is_key(schema, (size_t)index)))
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE, "the deletes of %s do not include \"%s\"", schema->qualified,
                  name);
    return tu_error_hint(err, "Route by a column of the key, or have the source log full old rows "
                              "(REPLICA IDENTITY FULL).");
}

static tu_status prepare(piece *p, const tu_schema *schema, tu_error *err)
{
    if (p->kind == PIECE_FIELD)
        return check_field(schema, p->text, err);
    if (p->kind == PIECE_TEXT)
        return TU_OK;
    TU_TRY(fact_find(schema, p->text, &p->fact, err));
    if (!fact_is_fixed(p->fact) && !(schema->flags & TU_SCHEMA_INSERTS_ONLY))
        return tu_error_set(
            err, TU_E_TABLE,
            "{@%s} would route a row of %s and its later changes to different tables", p->text,
            schema->qualified);
    tu_schema *one = tu_schema_new("", "", 0);
    tu_schema_add(one, p->text, NULL, 1, p->fact.type);
    p->value = tu_batch_new(one);
    tu_schema_unref(one);
    return TU_OK;
}

tu_status template_read(tu_arena *arena, const char *text, const tu_schema *schema,
                        name_template *t, tu_error *err)
{
    for (const char *at = text; *at;) {
        size_t plain = strcspn(at, "{}"), inside = strcspn(at + 1, "{}");
        piece p = {PIECE_TEXT, tu_arena_strndup(arena, at, plain ? plain : 1)};
        if (plain || at[1] == at[0]) {
            at += plain ? plain : 2;
        } else if (*at == '{' && inside && at[1 + inside] == '}') {
            bool is_fact = at[1] == '@';
            p = (piece){is_fact ? PIECE_FACT : PIECE_FIELD,
                        tu_arena_strndup(arena, at + 1 + is_fact, inside - is_fact)};
            at += inside + 2;
        } else {
            tu_error_fill(err, TU_E_INVALID, "\"%s\" has an unmatched brace", text);
            return tu_error_hint(err, "Write {FIELD} or {@METADATA}, and {{ or }} for a brace.");
        }
        if (schema)
            TU_TRY(prepare(&p, schema, err));
        TU_PUSH(t->pieces, t->count, p);
    }
    return TU_OK;
}

void template_free(name_template *t)
{
    for (size_t i = 0; i < t->count; i++)
        tu_batch_free(t->pieces[i].value);
    free(t->pieces);
    *t = (name_template){0};
}

bool template_is_fixed(const name_template *t)
{
    for (size_t i = 0; i < t->count; i++)
        if (t->pieces[i].kind == PIECE_FIELD ||
            (t->pieces[i].kind == PIECE_FACT && !fact_is_fixed(t->pieces[i].fact)))
            return false;
    return true;
}

bool template_can_split_key(const name_template *t, const tu_schema *schema)
{
    for (const piece *p = t->pieces; p < t->pieces + t->count; p++) {
        bool is_key = false;
        for (size_t i = 0; i < schema->key_count; i++)
            is_key |= strcmp(schema->columns[schema->key[i]]->name, p->text) == 0;
        if (p->kind == PIECE_FIELD ? !is_key : p->kind == PIECE_FACT && !fact_is_fixed(p->fact))
            return true;
    }
    return false;
}

void template_add_fixed(const name_template *t, const tu_batch *batch, tu_buffer *out)
{
    for (piece *p = t->pieces; p < t->pieces + t->count; p++)
        if (p->kind == PIECE_FACT && fact_is_fixed(p->fact) &&
            !template_fill(&(name_template){p, 1}, batch, 0, out) && out->size)
            tu_buffer_add_char(out, '/');
}

/* Two fields may have one name, if they are in different records. */
static bool add_field(const char *name, const tu_batch *batch, size_t row, tu_buffer *out)
{
    for (size_t i = 0; i < batch->schema->column_count; i++) {
        const tu_vector *vector = batch->vectors[i];
        tu_span value;
        if (!tu_vector_is_valid(vector, row) || (vector->column->flags & TU_COLUMN_METADATA) ||
            strcmp(vector->column->name, name) != 0)
            continue;
        if (!(vector->column->flags & TU_COLUMN_FIELD)) {
            tu_value_print(out, vector, row);
            return true;
        }
        value.data = tu_vector_get(vector, row, &value.size);
        tu_json_add_text(out, value);
        return *value.data != '{' && *value.data != '[';
    }
    return false;
}

const char *template_fill(const name_template *t, const tu_batch *batch, size_t row, tu_buffer *out)
{
    for (size_t i = 0; i < t->count; i++) {
        const piece *p = &t->pieces[i];
        size_t start = out->size;
        if (p->kind == PIECE_TEXT) {
            tu_buffer_add_text(out, p->text);
        } else if (p->kind == PIECE_FACT) {
            tu_batch_clear(p->value);
            fact_put(p->fact, batch, row, p->value->vectors[0]);
            if (!tu_vector_is_valid(p->value->vectors[0], 0))
                return p->text;
            tu_value_print(out, p->value->vectors[0], 0);
        } else if (!add_field(p->text, batch, row, out) || out->size == start ||
                   memchr(out->data + start, 0, out->size - start)) {
            return p->text;
        }
    }
    return NULL;
}
