/* The settings that affect how a text is read, and the lookup of names along the search path. */
#include "parser/postgres/parser.h"

enum { MAX_PATH = 100 };

static void extend_path(pg_parser *p, ddl_list *path, const char *space)
{
    if (*space && strcmp(space, "$user") != 0 && strcmp(space, "pg_catalog") != 0 &&
        strcmp(space, "pg_temp") != 0)
        *path = ddl_list_add(p->call.arena, *path,
                             (ddl_name){.name = tu_arena_strdup(p->call.arena, space)});
}

static ddl_list default_path(pg_parser *p)
{
    return ddl_list_add(p->call.arena, (ddl_list){0}, (ddl_name){.name = p->default_space});
}

void pg_reset_path(pg_parser *p)
{
    p->path = p->session_path = default_path(p);
}

/* A name, or a string that stands for one. */
static const char *value_at(const pg_parser *p, const ddl_reader *r, size_t at)
{
    if (ddl_kind_at(r, at) == DDL_STRING)
        return pg_string(r, at, p->scanner.backslashes);
    return pg_name(r, at);
}

static void set_path(pg_parser *p, const ddl_reader *r, size_t at, bool local)
{
    ddl_list path = {0};
    for (int i = 0; i < MAX_PATH && at < r->count && !ddl_is(r, at, "DEFAULT"); i++, at += 2)
        extend_path(p, &path, value_at(p, r, at));
    /* With an empty path the server would refuse bare names, so any choice will do. */
    p->path = path.first ? path : default_path(p);
    if (!local)
        p->session_path = p->path;
}

static void follow_set(pg_parser *p)
{
    const ddl_reader *r = p->r;
    bool local = ddl_is(r, 1, "LOCAL");
    size_t at = local || ddl_is(r, 1, "SESSION") ? 2 : 1;
    const char *setting = pg_name(r, at);
    if (strcmp(setting, "schema") == 0) {
        set_path(p, r, at + 1, local);
    } else if (strcmp(setting, "search_path") == 0 && ddl_is(r, at + 1, "TO =")) {
        set_path(p, r, at + 2, local);
    } else if (strcmp(setting, "standard_conforming_strings") == 0) {
        const char *value = value_at(p, r, at + 2);
        p->scanner.backslashes = ddl_among(value, strlen(value), "off false no 0");
    }
}

/* SELECT set_config('search_path', 'a, b', false), whose second string is a list of names. */
static void follow_set_config(pg_parser *p)
{
    const ddl_reader *r = p->r;
    size_t at = ddl_is(r, 1, "pg_catalog") ? 3 : 1;
    if (!ddl_is(r, at, "set_config") || ddl_kind_at(r, at + 4) != DDL_STRING ||
        strcmp(value_at(p, r, at + 2), "search_path") != 0)
        return;
    const char *names = value_at(p, r, at + 4);
    ddl_reader inner;
    pg_scanner scanner = {0};
    tu_error unwanted;
    if (ddl_reader_open(&inner, names, strlen(names), &unwanted) == TU_OK &&
        pg_scan(&scanner, &inner) == TU_OK)
        set_path(p, &inner, ddl_is(&inner, 0, "$") ? 3 : 0, ddl_is(r, at + 6, "TRUE"));
    pg_scanner_free(&scanner);
    ddl_reader_close(&inner);
}

static void end_transaction(pg_parser *p)
{
    p->path = p->session_path;
    for (size_t i = 0; p->drops_at_commit && i < p->call.tables.count; i++)
        if (((pg_relation *)p->call.tables.all[i])->ends_at_commit)
            ddl_note_forget(&p->call.tables, p->call.tables.all[i]);
    p->drops_at_commit = false;
}

static void warn_of_block(pg_parser *p)
{
    for (size_t at = 1; at < p->r->count; at++)
        if (ddl_kind_at(p->r, at) == DDL_STRING && strcasestr(ddl_text(p->r, at), "TABLE")) {
            tu_log(p->call.host, TU_LOG_WARNING,
                   "line %u: a DO block is skipped; what it does to tables cannot be known",
                   ddl_line(p->r));
            return;
        }
}

void pg_follow_session(pg_parser *p)
{
    const ddl_reader *r = p->r;
    if (ddl_is(r, 0, "SET"))
        follow_set(p);
    else if (ddl_is(r, 0, "SELECT"))
        follow_set_config(p);
    else if (ddl_is(r, 0, "RESET DISCARD") && ddl_is(r, 1, "search_path ALL"))
        pg_reset_path(p);
    else if (ddl_is(r, 0, "COMMIT END ROLLBACK ABORT") && ddl_find(r, 0, "TO") == r->count)
        end_transaction(p);
    else if (ddl_is(r, 0, "DO"))
        warn_of_block(p);
}

const char *pg_space_for(const pg_parser *p, const ddl_name *name)
{
    if (name->space)
        return name->space;
    return p->path.first ? p->path.first->name : p->default_space;
}

static bool is_there(pg_parser *p, const char *space, const char *name)
{
    const pg_relation *noted = ddl_note_find(&p->call.tables, space, name);
    return (noted && (noted->note.skipped || noted->note.partial || noted->partition_of)) ||
           ddl_lookup(&p->call, space, name);
}

pg_relation *pg_find_table(pg_parser *p, const ddl_name *name)
{
    const char *space = name->space;
    if (!space && ddl_note_find(&p->call.tables, "pg_temp", name->name))
        space = "pg_temp";
    for (const ddl_name *step = p->path.first; step && !space; step = step->next)
        if (is_there(p, step->name, name->name))
            space = step->name;
    space = space ? space : pg_space_for(p, name);
    pg_relation *table = ddl_note_get(&p->call.tables, space, name->name);
    table->note.skipped |= strcmp(space, "pg_temp") == 0;
    return table;
}

pg_custom *pg_find_type(pg_parser *p, const ddl_name *name)
{
    for (const ddl_name *step = p->path.first; step && !name->space; step = step->next) {
        pg_custom *type = ddl_note_find(&p->types, step->name, name->name);
        if (type)
            return type;
    }
    return ddl_note_get(&p->types, pg_space_for(p, name), name->name);
}
