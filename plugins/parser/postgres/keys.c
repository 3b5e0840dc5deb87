/* Unique indexes and named constraints, and the key that follows from them. */
#include "parser/postgres/parser.h"

#include <strings.h>

enum { MAX_KEY_COLUMNS = 32 };

pg_index *pg_note_index(pg_parser *p, pg_relation *table, pg_verb verb, const char *name,
                        ddl_list columns)
{
    tu_arena *arena = p->call.arena;
    pg_index *index = tu_arena_alloc(arena, sizeof *index);
    *index = (pg_index){.verb = verb, .name = tu_arena_strdup(arena, name), .next = table->indexes};
    for (const ddl_name *column = columns.first; column; column = column->next)
        index->columns = ddl_list_add(arena, index->columns,
                                      (ddl_name){.name = tu_arena_strdup(arena, column->name)});
    table->indexes = index;
    return index;
}

/* Of a table that the text did not create, the receiver's key is taken for the primary key. */
static void learn_key(pg_parser *p, pg_relation *table)
{
    const tu_schema *schema = table->indexes_known ? NULL : ddl_schema(&p->call, &table->note);
    ddl_list columns = {0};
    for (size_t i = 0; schema && i < schema->key_count; i++)
        columns = ddl_list_add(p->r->arena, columns,
                               (ddl_name){.name = schema->columns[schema->key[i]]->name});
    if (columns.first)
        pg_note_index(p, table, PG_ADD_PRIMARY, NULL, columns);
    table->indexes_known = true;
}

ddl_draft pg_open_table(pg_parser *p, pg_relation *table)
{
    learn_key(p, table);
    return ddl_draft_alter(&p->call, &table->note);
}

static ddl_name *find_column(ddl_list columns, const char *name)
{
    ddl_name *column = columns.first;
    while (column && strcmp(column->name, name) != 0)
        column = column->next;
    return column;
}

static pg_index *find_primary(const pg_relation *table)
{
    pg_index *index = table->indexes;
    while (index && index->verb != PG_ADD_PRIMARY)
        index = index->next;
    return index;
}

/* As the source chooses: the primary key, unless the replica identity does not cover it. */
static const pg_index *choose_key(const pg_relation *table)
{
    const pg_index *primary = find_primary(table), *identity = table->indexes;
    while (identity && !identity->identity)
        identity = identity->next;
    primary = primary && !primary->deferrable ? primary : NULL;
    if (!identity || table->partitioned)
        return primary;
    for (const ddl_name *c = primary ? primary->columns.first : NULL; c; c = c->next)
        if (!find_column(identity->columns, c->name))
            return identity;
    return primary ? primary : identity;
}

tu_status pg_close_table(pg_parser *p, ddl_draft *d, tu_status status)
{
    const pg_index *key = choose_key((pg_relation *)d->table);
    for (size_t i = 0; i < d->count; i++) {
        ddl_column *column = d->columns[i];
        if (column->key_place && !(key && find_column(key->columns, column->is.name)))
            column->is.type = pg_natural_type(p, &column->is);
    }
    ddl_draft_clear_key(d);
    size_t place = 0;
    for (const ddl_name *name = key ? key->columns.first : NULL; name; name = name->next) {
        ddl_column *column = ddl_draft_find(d, name->name);
        if (!column)
            continue;
        column->key_place = ++place;
        if (column->is.type.array) {
            column->is.type = tu_type_of(TU_TEXT);
            column->is.fill = column->is.fill ? "{}" : NULL;
        }
    }
    return ddl_draft_close(d, status);
}

/* The name that the server generates. If it is too long, the longer part is truncated. */
const char *pg_made_name(pg_parser *p, const char *table, ddl_list columns, const char *suffix)
{
    const char *middle = "";
    for (const ddl_name *c = columns.first; c && strlen(middle) <= PG_NAME_BYTES; c = c->next)
        middle = tu_arena_format(p->r->arena, "%s%s%s", middle, *middle ? "_" : "", c->name);
    size_t first = strlen(table), second = strlen(middle);
    size_t room = PG_NAME_BYTES - strlen(suffix) - (second ? 2 : 1);
    while (first + second > room)
        --*(first > second ? &first : &second);
    return tu_arena_format(p->r->arena, "%.*s%s%.*s_%s", (int)pg_clip(table, first), table,
                           second ? "_" : "", (int)pg_clip(middle, second), middle, suffix);
}

static pg_index **find_index(pg_relation *table, const char *name)
{
    pg_index **place = &table->indexes;
    while (*place && !tu_text_equal((*place)->name, name))
        place = &(*place)->next;
    return place;
}

/* A primary key whose name was not seen is recognized by the names that the server and tools
 * give. */
static pg_index **find_constraint(pg_relation *table, const char *name)
{
    pg_index **place = find_index(table, name);
    const char *ending = strrchr(name, '_');
    bool primary = strncasecmp(name, "pk_", 3) == 0 ||
                   (ending && ddl_among(ending, strlen(ending), "_pkey _pkey1 _pk"));
    return *place || !primary ? place : find_index(table, NULL);
}

static pg_index *use_index(pg_parser *p, pg_relation *table, const char *name)
{
    pg_index *index = *find_constraint(table, name);
    if (!index)
        tu_log(p->call.host, TU_LOG_WARNING,
               "line %u: index \"%s\" is not created in this text, so the key of \"%s\" is not "
               "known",
               ddl_line(p->r), name, ddl_qualify(&p->call, table->note.space, table->note.name));
    return index;
}

static tu_status need_columns(ddl_draft *d, const pg_index *index, const pg_action *action)
{
    const ddl_name *written = action->columns.first;
    size_t count = 0;
    for (const ddl_name *name = index->columns.first; name; name = name->next) {
        ddl_name wanted = {.name = name->name, .at = written ? written->at : action->column.at};
        ddl_column *column;
        if (++count > MAX_KEY_COLUMNS)
            return ddl_fail(&d->call->reader, wanted.at, "an index has at most %d columns",
                            MAX_KEY_COLUMNS);
        TU_TRY(ddl_draft_need(d, &wanted, &column));
        if (action->verb != PG_ADD_UNIQUE)
            ddl_column_set_nullable(column, false);
        written = written ? written->next : NULL;
    }
    return TU_OK;
}

static tu_status add_key(pg_parser *p, ddl_draft *d, const pg_action *action)
{
    pg_relation *table = (pg_relation *)d->table;
    bool primary = action->verb == PG_ADD_PRIMARY;
    const char *name = action->constraint;
    pg_index *index, *former = primary ? find_primary(table) : NULL;
    if (former && !d->before)
        return ddl_fail(p->r, action->column.at, "a table has only one primary key");
    if (former) /* it must have been dropped, under a name that was not recognised */
        former->verb = PG_ADD_OTHER;
    if (action->other.name) {
        index = primary ? use_index(p, table, action->other.name)
                        : *find_index(table, action->other.name);
        if (!index)
            return TU_OK;
        index->verb = action->verb;
        index->name = name ? tu_arena_strdup(p->call.arena, name) : index->name;
    } else {
        if (!name)
            name = pg_made_name(p, d->name, primary ? (ddl_list){0} : action->columns,
                                primary ? "pkey" : "key");
        index = pg_note_index(p, table, action->verb, name, action->columns);
    }
    index->deferrable = action->deferrable;
    return need_columns(d, index, action);
}

static tu_status set_identity(pg_parser *p, ddl_draft *d, const pg_action *action)
{
    pg_relation *table = (pg_relation *)d->table;
    const pg_index *chosen = action->other.name ? use_index(p, table, action->other.name) : NULL;
    for (pg_index *index = table->indexes; index; index = index->next)
        index->identity = index == chosen;
    return chosen ? need_columns(d, chosen, action) : TU_OK;
}

static void drop_constraint(ddl_draft *d, pg_index **place)
{
    const pg_index *index = *place;
    if (!index)
        return;
    *place = index->next;
    if (index->verb != PG_SET_NOT_NULL)
        return;
    ddl_column *column = ddl_draft_find(d, index->columns.first->name);
    if (column)
        ddl_column_set_nullable(column, true);
}

tu_status pg_apply_constraint(pg_parser *p, ddl_draft *d, const pg_action *action)
{
    pg_relation *table = (pg_relation *)d->table;
    pg_index *index;
    switch (action->verb) {
    case PG_ADD_PRIMARY:
    case PG_ADD_UNIQUE:
        return add_key(p, d, action);
    case PG_IDENTITY:
        return set_identity(p, d, action);
    case PG_DROP_CONSTRAINT:
        drop_constraint(d, find_constraint(table, action->constraint));
        break;
    case PG_RENAME_CONSTRAINT:
        index = *find_constraint(table, action->constraint);
        if (index)
            index->name = tu_arena_strdup(p->call.arena, action->other.name);
        break;
    default:
        if (action->constraint)
            pg_note_index(p, table, PG_ADD_OTHER, action->constraint, (ddl_list){0});
    }
    return TU_OK;
}

void pg_copy_key(pg_parser *p, pg_relation *from, pg_relation *to)
{
    learn_key(p, from);
    const pg_index *primary = find_primary(from);
    if (!primary)
        return;
    const char *name = pg_made_name(p, to->note.name, (ddl_list){0}, "pkey");
    pg_note_index(p, to, PG_ADD_PRIMARY, name, primary->columns)->deferrable = primary->deferrable;
}

void pg_follow_column(pg_parser *p, pg_relation *table, const char *name, const char *to)
{
    to = tu_arena_strdup(p->call.arena, to);
    for (pg_index **place = &table->indexes; *place;) {
        ddl_name *column = find_column((*place)->columns, name);
        if (column && !to) {
            *place = (*place)->next;
            continue;
        }
        if (column)
            column->name = to;
        place = &(*place)->next;
    }
    ddl_name *own = find_column(table->own_columns, name);
    if (own)
        own->name = to ? to : "";
}

void pg_create_index(pg_parser *p, const pg_statement *s)
{
    for (const ddl_name *column = s->names.first; column; column = column->next)
        if (!column->name)
            return;
    pg_relation *table = pg_find_table(p, &s->name);
    const char *name = s->to.name ? s->to.name : pg_made_name(p, s->name.name, s->names, "idx");
    if (!*find_index(table, name))
        pg_note_index(p, table, PG_ADD_UNIQUE, name, s->names);
}

static pg_relation *find_indexed(pg_parser *p, const ddl_name *name)
{
    for (size_t i = 0; i < p->call.tables.count; i++) {
        pg_relation *table = (pg_relation *)p->call.tables.all[i];
        const char *space = table->note.space;
        if (!table->note.gone && *find_index(table, name->name) &&
            (name->space ? strcmp(space, name->space) == 0 : find_column(p->path, space) != NULL))
            return table;
    }
    return NULL;
}

void pg_alter_index(pg_parser *p, const pg_statement *s)
{
    pg_relation *table = s->to.name ? find_indexed(p, &s->name) : NULL;
    pg_index *index = table ? *find_index(table, s->name.name) : NULL;
    if (index)
        index->name = tu_arena_strdup(p->call.arena, s->to.name);
}

tu_status pg_drop_indexes(pg_parser *p, const pg_statement *s)
{
    for (const ddl_name *name = s->names.first; name; name = name->next) {
        pg_relation *table = find_indexed(p, name);
        pg_index **place = table ? find_index(table, name->name) : NULL;
        if (!place || !*place)
            continue;
        bool was_identity = (*place)->identity;
        *place = (*place)->next;
        if (was_identity && !table->partition_of) {
            ddl_draft d = pg_open_table(p, table);
            TU_TRY(pg_close_table(p, &d, TU_OK));
        }
    }
    return TU_OK;
}
