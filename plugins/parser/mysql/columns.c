/* Applies the elements of CREATE TABLE and the changes of ALTER TABLE to a draft.
 *
 * DROP, CHANGE and RENAME name columns as they were before the statement, so two may swap their
 * names. AFTER and keys name them as they will be. Hence the passes. */
#include "parser/mysql/parser.h"

#include <strings.h>

enum { MAX_KEY_COLUMNS = 32 };

typedef struct edit {
    my_parser *p;
    const my_statement *s;
    ddl_draft *d;
    const char *charset; /* the table's default */
} edit;

typedef tu_status pass(const edit *e, my_action *action);

static tu_status drop(const edit *e, my_action *action)
{
    ddl_column *column = NULL;
    if (action->verb == MY_DROP_PRIMARY)
        ddl_draft_clear_key(e->d);
    if (action->verb == MY_DROP_COLUMN)
        TU_TRY(ddl_draft_seek(e->d, &action->column, action->optional, &column));
    if (column)
        ddl_draft_remove(e->d, column);
    return TU_OK;
}

static tu_status find_old(const edit *e, my_action *action)
{
    if (action->verb != MY_CHANGE_COLUMN && action->verb != MY_RENAME_COLUMN)
        return TU_OK;
    return ddl_draft_seek(e->d, &action->old, action->optional, &action->target);
}

/* Outside strict mode, the server turns the NULLs into zeros. */
static void forbid_null(const edit *e, ddl_column *column)
{
    if (column->is.id && column->is.native && !column->guess &&
        (column->is.flags & TU_COLUMN_NULLABLE))
        e->d->unseen |= TU_UNSEEN_VALUES;
    ddl_column_set_nullable(column, false);
}

/* With explicit_defaults_for_timestamp off, the server makes a TIMESTAMP NOT NULL, and fills it. */
static tu_status resolve(const edit *e, const my_action *action, my_type *type)
{
    TU_TRY(my_resolve(e->p, e->p->r, &action->type, e->charset, type));
    if (type->is_doubtful ||
        (e->p->session.fills_timestamps && type->logical.id == TU_TIMESTAMPTZ &&
         !action->not_null && !action->says_null))
        e->d->unseen |= TU_UNSEEN_GAP;
    return TU_OK;
}

static tu_status change(const edit *e, my_action *action)
{
    ddl_column *column = action->target;
    my_type from, to;
    if (!column)
        return TU_OK;
    column->is.name = action->column.name;
    if (action->verb == MY_RENAME_COLUMN)
        return TU_OK;
    TU_TRY(resolve(e, action, &to));
    bool keeps = my_read_type(e->p, column->is.native, &from) ? my_retype_keeps_values(&from, &to)
                                                              : e->d->partial && !column->is.native;
    if (action->not_null || to.serial)
        forbid_null(e, column);
    else
        ddl_column_set_nullable(column, true);
    ddl_draft_retype(e->d, column, my_native(e->p, &to), to.logical,
                     keeps && !action->computed && !to.serial);
    return TU_OK;
}

static tu_status add(const edit *e, my_action *action)
{
    my_type type;
    if (action->optional && ddl_draft_find(e->d, action->column.name))
        return TU_OK;
    TU_TRY(resolve(e, action, &type));
    TU_TRY(ddl_draft_add(e->d, &action->column, &action->target));
    action->target->is.native = my_native(e->p, &type);
    action->target->is.type = type.logical;
    ddl_column_set_nullable(action->target, !action->not_null && !type.serial);
    return TU_OK;
}

static tu_status place(const edit *e, my_action *action)
{
    ddl_column *previous = NULL;
    if (action->verb == MY_ADD_COLUMN)
        TU_TRY(add(e, action));
    else if (action->target)
        TU_TRY(ddl_draft_expect_unique(e->d, action->target, action->column.at));
    if (!action->target || !action->moves)
        return TU_OK;
    if (action->after.name)
        TU_TRY(ddl_draft_need(e->d, &action->after, &previous));
    ddl_draft_move_after(e->d, action->target, previous);
    return TU_OK;
}

static tu_status add_to_key(const edit *e, const ddl_name *name, size_t *count)
{
    ddl_column *column;
    if (++*count > MAX_KEY_COLUMNS)
        return ddl_fail(e->p->r, name->at, "a key has at most %d columns", MAX_KEY_COLUMNS);
    TU_TRY(ddl_draft_need(e->d, name, &column));
    column->key_place = *count;
    forbid_null(e, column);
    return TU_OK;
}

/* In MariaDB, a period WITHOUT OVERLAPS puts its end and its start into the key. */
static const my_action *find_period(const edit *e, const ddl_name *name)
{
    const my_action *action = ddl_is(e->p->r, name->at + 1, "WITHOUT") ? e->s->first : NULL;
    while (action &&
           (action->verb != MY_PERIOD || strcasecmp(action->column.name, name->name) != 0))
        action = action->next;
    return action;
}

static tu_status add_key(const edit *e, my_action *action)
{
    size_t count = 0;
    if (action->verb != MY_ADD_PRIMARY || (action->owner && !action->owner->target))
        return TU_OK;
    for (size_t i = 0; i < e->d->count; i++) {
        if (e->d->columns[i]->key_place && action->optional)
            return TU_OK;
        if (e->d->columns[i]->key_place && !e->d->before)
            return ddl_fail(e->p->r, action->column.at, "a table has only one primary key");
    }
    ddl_draft_clear_key(e->d);
    for (const ddl_name *name = action->columns.first; name; name = name->next) {
        const my_action *period = find_period(e, name);
        TU_TRY(add_to_key(e, period ? period->columns.first : name, &count));
        if (period)
            TU_TRY(add_to_key(e, period->columns.last, &count));
    }
    return TU_OK;
}

/* The value of an added column depends on its default, which this statement may set again. */
static tu_status name_column(const edit *e, my_action *action)
{
    ddl_column *column = NULL;
    if (action->verb == MY_NAME_COLUMN)
        TU_TRY(ddl_draft_seek(e->d, &action->column, action->optional, &column));
    if (column && !column->is.id)
        e->d->unseen |= TU_UNSEEN_VALUES;
    return TU_OK;
}

static tu_status fill(const edit *e, my_action *action)
{
    my_type type;
    if (action->verb != MY_ADD_COLUMN || !action->target || !e->d->before)
        return TU_OK;
    tu_column *column = &action->target->is;
    TU_TRY(my_resolve(e->p, e->p->r, &action->type, e->charset, &type));
    if (my_known_fill(e->p, action, &type, column->flags & TU_COLUMN_NULLABLE, &column->fill) &&
        my_fill_is_certain(e->p, action, &type, column->fill))
        return TU_OK;
    column->fill = NULL;
    e->d->unseen |= TU_UNSEEN_VALUES;
    return TU_OK;
}

/* ALTER COLUMN … SET DEFAULT is not read, so this may be out of date. */
static tu_status note_default(const edit *e, my_action *action)
{
    my_type type;
    if ((action->verb != MY_ADD_COLUMN && action->verb != MY_CHANGE_COLUMN) || !action->target)
        return TU_OK;
    tu_column *column = &action->target->is;
    column->default_text = NULL;
    column->flags &= ~(uint32_t)TU_COLUMN_DEFAULT_EXPRESSION;
    if (!action->value.end || action->computed)
        return TU_OK;
    TU_TRY(my_resolve(e->p, e->p->r, &action->type, e->charset, &type));
    if (!my_known_fill(e->p, action, &type, true, &column->default_text))
        column->flags |= TU_COLUMN_DEFAULT_EXPRESSION;
    return TU_OK;
}

static void convert(const edit *e, ddl_column *column)
{
    my_type type;
    if (!my_read_type(e->p, column->is.native, &type))
        return;
    my_convert(&type, e->charset);
    const char *native = my_native(e->p, &type);
    if (strcmp(native, column->is.native) != 0)
        ddl_draft_retype(e->d, column, native, type.logical, false);
}

tu_status my_apply_actions(my_parser *p, ddl_draft *d, const my_statement *s)
{
    static pass *const passes[] = {drop,    find_old,    change, place,
                                   add_key, name_column, fill,   note_default};
    edit e = {p, s, d, ((my_note *)d->table)->charset};
    d->charset = e.charset;
    for (size_t i = 0; i < TU_COUNT(passes); i++)
        for (my_action *action = s->first; action; action = action->next)
            TU_TRY(passes[i](&e, action));
    for (size_t i = 0; i < d->count; i++) {
        if (d->columns[i]->key_place)
            ddl_column_set_nullable(d->columns[i], false);
        if (s->converts)
            convert(&e, d->columns[i]);
    }
    d->cascade = my_find_cascade(p->r);
    d->unseen |= s->unseen | (s->converts ? TU_UNSEEN_VALUES : 0);
    return TU_OK;
}
