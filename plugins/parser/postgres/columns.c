/* Applies the elements of CREATE TABLE and the actions of ALTER TABLE to a draft. */
#include "parser/postgres/parser.h"

/* One statement on one table. */
typedef struct edit {
    pg_parser *p;
    const pg_statement *s;
    ddl_draft *d;
    pg_relation *table;
    bool inherited; /* the statement names an ancestor of the table */
} edit;

static bool is_own(const pg_relation *table, const char *name)
{
    for (const ddl_name *own = table->own_columns.first; own; own = own->next)
        if (strcmp(own->name, name) == 0)
            return true;
    return false;
}

static void note_own(const edit *e, const char *name)
{
    tu_arena *arena = e->p->call.arena;
    e->table->own_columns = ddl_list_add(arena, e->table->own_columns,
                                         (ddl_name){.name = tu_arena_strdup(arena, name)});
}

/* A serial column brings a sequence, which tools rename with ALTER TABLE. */
static void note_sequence(const edit *e, const ddl_name *column)
{
    ddl_list columns = ddl_list_add(e->p->r->arena, (ddl_list){0}, *column);
    const char *name = pg_made_name(e->p, e->d->name, columns, "seq");
    if (strcmp(name, e->d->name) != 0 && !ddl_lookup(&e->p->call, e->d->space, name))
        ((ddl_note *)ddl_note_get(&e->p->call.tables, e->d->space, name))->skipped = true;
}

static tu_status add_untyped(const edit *e, const pg_action *action)
{
    ddl_column *column;
    if (!e->s->from_query && !e->s->typed)
        return ddl_fail(e->p->r, action->column.at, "column \"%s\" has no type",
                        action->column.name);
    return ddl_draft_need(e->d, &action->column, &column);
}

static tu_status add_column(const edit *e, pg_action *action)
{
    pg_resolved type;
    ddl_column *column = ddl_draft_find(e->d, action->column.name);
    if (!action->type.name.name)
        return add_untyped(e, action);
    action->skipped = column && (action->optional || e->inherited);
    if (action->skipped)
        return TU_OK;
    TU_TRY(pg_resolve(e->p, e->p->r, &action->type, &type));
    /* In a new table, a column merges with the inherited one of its name. */
    if (!column || e->d->before || !e->table->is_child || is_own(e->table, column->is.name))
        TU_TRY(ddl_draft_add(e->d, &action->column, &column));
    if (e->table->is_child && !e->inherited)
        note_own(e, column->is.name);
    column->is.native = type.native;
    column->is.type = pg_codec_of(&type).natural;
    if (type.serial || action->identity) {
        ddl_column_set_nullable(column, false);
        note_sequence(e, &action->column);
    }
    if (e->d->before && !pg_default_is_uniform(e->p, e->s, action, &type, &column->is.fill))
        e->d->unseen |= TU_UNSEEN_VALUES;
    return TU_OK;
}

static tu_status copy_columns(const edit *e, const tu_schema *from, size_t at, bool merges)
{
    for (size_t i = 0; from && i < from->column_count; i++) {
        const tu_column *model = from->columns[i];
        ddl_column *column = merges ? ddl_draft_find(e->d, model->name) : NULL;
        if (!column) {
            TU_TRY(ddl_draft_add_like(e->d, model, at, &column));
            column->is.type = pg_natural_type(e->p, model);
        }
        if (!(model->flags & TU_COLUMN_NULLABLE))
            ddl_column_set_nullable(column, false);
    }
    e->d->partial |= !from;
    return TU_OK;
}

static tu_status copy_table(const edit *e, const pg_action *action)
{
    pg_relation *model = pg_find_table(e->p, &action->other), *root = pg_root(model);
    const tu_schema *schema = model == e->table ? NULL : ddl_schema(&e->p->call, &root->note);
    e->d->partial |= root->note.partial;
    TU_TRY(copy_columns(e, schema, action->other.at, action->verb == PG_INHERIT));
    if (action->with_key)
        pg_copy_key(e->p, root, e->table);
    return TU_OK;
}

static tu_status inherit(const edit *e, const pg_action *action)
{
    pg_relation *parent = pg_find_table(e->p, &action->other);
    pg_child_link *link = tu_arena_alloc(e->p->call.arena, sizeof *link), **end = &parent->children;
    while (*end)
        end = &(*end)->next;
    link->table = e->table;
    *end = link;
    for (size_t i = 0; e->d->before && !e->table->is_child && i < e->d->count; i++)
        note_own(e, e->d->columns[i]->is.name);
    e->table->is_child = true;
    return e->d->before ? TU_OK : copy_table(e, action);
}

static void remove_inheritance(const edit *e, const pg_action *action)
{
    pg_child_link **link = &pg_find_table(e->p, &action->other)->children;
    while (*link && (*link)->table != e->table)
        link = &(*link)->next;
    if (*link)
        *link = (*link)->next;
}

static tu_status drop_column(const edit *e, const pg_action *action)
{
    ddl_column *column;
    if (e->inherited && is_own(e->table, action->column.name))
        return TU_OK;
    TU_TRY(ddl_draft_seek(e->d, &action->column, action->optional || e->inherited, &column));
    if (column) {
        pg_follow_column(e->p, e->table, column->is.name, NULL);
        ddl_draft_remove(e->d, column);
    }
    return TU_OK;
}

static tu_status retype(const edit *e, const pg_action *action, ddl_column *column)
{
    pg_resolved type;
    TU_TRY(pg_resolve(e->p, e->p->r, &action->type, &type));
    bool plain = pg_retype_is_plain(e->p, action, column, e->d->partial, &type);
    ddl_draft_retype(e->d, column, type.native, pg_codec_of(&type).natural, plain);
    return TU_OK;
}

static tu_status change_column(const edit *e, const pg_action *action)
{
    ddl_column *column;
    /* The source leaves a generated column out of a table without a key, until it is a plain one.
     */
    bool may_join = action->drops_expression && e->d->before && !e->d->before->key_count;
    TU_TRY(ddl_draft_seek(e->d, &action->column, e->inherited || may_join, &column));
    if (!column) {
        e->d->unseen |= may_join ? TU_UNSEEN_VALUES : 0U;
        return TU_OK;
    }
    switch (action->verb) {
    case PG_RETYPE:
        return retype(e, action, column);
    case PG_RENAME_COLUMN:
        pg_follow_column(e->p, e->table, column->is.name, action->other.name);
        column->is.name = action->other.name;
        return ddl_draft_expect_unique(e->d, column, action->other.at);
    case PG_RECOMPUTE:
        e->d->unseen |= TU_UNSEEN_VALUES;
        break;
    case PG_SET_NOT_NULL:
        ddl_column_set_nullable(column, false);
        if (action->constraint)
            pg_note_index(e->p, e->table, PG_SET_NOT_NULL, action->constraint,
                          ddl_list_add(e->p->r->arena, (ddl_list){0}, action->column));
        break;
    case PG_DROP_NOT_NULL:
        ddl_column_set_nullable(column, true);
        if (column->guess) /* or the change would not show */
            column->guess->flags &= ~(uint32_t)TU_COLUMN_NULLABLE;
        break;
    default:
        break;
    }
    return TU_OK;
}

/* A child table inherits no key from its parent, but the key's columns become NOT NULL in it
 * too. */
static tu_status inherit_constraint(const edit *e, const pg_action *action)
{
    for (const ddl_name *name = action->columns.first; name; name = name->next) {
        ddl_column *column = ddl_draft_find(e->d, name->name);
        if (column && action->verb == PG_ADD_PRIMARY)
            ddl_column_set_nullable(column, false);
    }
    return TU_OK;
}

static tu_status apply(const edit *e, pg_action *action)
{
    if ((action->owner && action->owner->skipped) || (e->inherited && action->stays_here))
        return TU_OK;
    switch (action->verb) {
    case PG_ADD_COLUMN:
        return add_column(e, action);
    case PG_DROP_COLUMN:
        return drop_column(e, action);
    case PG_RENAME_COLUMN:
    case PG_RETYPE:
    case PG_RECOMPUTE:
    case PG_SET_NOT_NULL:
    case PG_DROP_NOT_NULL:
    case PG_NAME_COLUMN:
        return change_column(e, action);
    case PG_LIKE:
        return copy_table(e, action);
    case PG_OF_TYPE:
        e->table->of_type = pg_find_type(e->p, &action->other);
        return copy_columns(e, e->table->of_type->altered ? NULL : e->table->of_type->attributes,
                            action->other.at, false);
    case PG_INHERIT:
        return e->inherited ? TU_OK : inherit(e, action);
    case PG_DISINHERIT:
        if (!e->inherited)
            remove_inheritance(e, action);
        return TU_OK;
    default:
        return e->inherited ? inherit_constraint(e, action)
                            : pg_apply_constraint(e->p, e->d, action);
    }
}

/* The server goes through the actions by kind, whatever their order in the statement. */
static int pass_of(pg_verb verb)
{
    switch (verb) {
    case PG_DROP_COLUMN:
    case PG_DROP_CONSTRAINT:
    case PG_INHERIT:
    case PG_OF_TYPE:
        return 0;
    case PG_RETYPE:
    case PG_DROP_NOT_NULL:
    case PG_ADD_COLUMN:
    case PG_LIKE:
        return 1;
    case PG_IDENTITY:
        return 3;
    default:
        return 2;
    }
}

tu_status pg_apply_actions(pg_parser *p, ddl_draft *d, const pg_statement *s, bool inherited)
{
    edit e = {p, s, d, (pg_relation *)d->table, inherited};
    for (int pass = 0; pass <= 3; pass++)
        for (pg_action *action = s->first; action; action = action->next)
            if (pass_of(action->verb) == pass)
                TU_TRY(apply(&e, action));
    return TU_OK;
}
