/* What the grammar's actions call. */
#include "parser/postgres/tree.h"

pg_action *pg_add_action(ddl_reader *r, pg_statement *s, pg_verb verb, ddl_name column)
{
    pg_action *action = tu_arena_alloc(r->arena, sizeof *action);
    action->verb = verb;
    action->column = column;
    *(s->last ? &s->last->next : &s->first) = action;
    s->last = action;
    return action;
}

pg_action *pg_add_column(ddl_reader *r, pg_statement *s, ddl_name column)
{
    s->constraint = NULL;
    s->column = pg_add_action(r, s, PG_ADD_COLUMN, column);
    return s->column;
}

pg_action *pg_add_constraint(ddl_reader *r, pg_statement *s, pg_verb verb, size_t at)
{
    pg_action *action = pg_add_action(r, s, verb, (ddl_name){.at = at});
    action->constraint = s->constraint;
    s->constraint = NULL;
    return action;
}

void pg_add_inline(ddl_reader *r, pg_statement *s, pg_verb verb)
{
    pg_action *action = pg_add_constraint(r, s, verb, 0);
    action->owner = s->column;
    action->column = s->column->column;
    action->columns = ddl_list_add(r->arena, action->columns, action->column);
}

size_t pg_default_end(const ddl_reader *r, size_t at)
{
    static const char constraints[] =
        "CHECK COLLATE CONSTRAINT DEFAULT GENERATED NOT NULL PRIMARY REFERENCES UNIQUE";
    int cases = 0;
    bool wants_operand = true;
    for (; at < r->count && !ddl_is(r, at, ", )"); at = ddl_next(r, at)) {
        if (!cases && !wants_operand && ddl_is(r, at, constraints))
            break;
        if (!ddl_is(r, at - 1, "."))
            cases += ddl_is(r, at, "CASE") - (cases && ddl_is(r, at, "END"));
        wants_operand =
            ddl_is(r, at, "IS FROM") || (ddl_kind_at(r, at) == DDL_SIGN && !ddl_is(r, at, "( ["));
    }
    return at;
}

size_t pg_find_into(const ddl_reader *r)
{
    size_t at = ddl_find(r, 1, "INTO");
    while (at < r->count && ddl_is(r, at - 1, "INSERT MERGE AS ."))
        at = ddl_find(r, at + 1, "INTO");
    return at;
}

ddl_name pg_index_column(const ddl_reader *r, ddl_span element)
{
    ddl_kind kind = ddl_kind_at(r, element.first);
    bool plain = (kind == DDL_WORD || kind == DDL_QUOTED) && !ddl_is(r, element.first + 1, "( .");
    return (ddl_name){.name = plain ? pg_name(r, element.first) : NULL, .at = element.first};
}

tu_status pg_expect_no_table(const ddl_reader *r, size_t at)
{
    for (at = ddl_find(r, at, "TABLE"); at < r->count; at = ddl_find(r, at + 1, "TABLE"))
        if (ddl_is(r, at - 1, "CREATE UNLOGGED"))
            return ddl_fail(r, at, "a table inside CREATE SCHEMA is not read; create it by itself");
    return TU_OK;
}
