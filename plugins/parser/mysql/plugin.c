/* The parser plugin "mysql": scans, parses and applies one statement after another. */
#include "parser/mysql/parser.h"

static void use_database(my_parser *p, const char *name)
{
    p->database = tu_arena_strdup(p->call.arena, name);
    if (!p->home_is_chosen)
        p->call.home = p->database;
    p->home_is_chosen = true;
}

static tu_status follow_database(my_parser *p, const my_statement *s)
{
    const char *name = s->name.name ? s->name.name : p->database;
    my_note *database = ddl_note_get(&p->databases, "", name);
    if (s->kind == MY_DROP_DATABASE || s->replaces) {
        database->charset = NULL;
        TU_TRY(ddl_drop_space(&p->call, name));
    }
    if (s->charset && !(s->optional && database->charset))
        database->charset =
            strcmp(s->charset, "default") == 0 ? NULL : tu_arena_strdup(p->call.arena, s->charset);
    return TU_OK;
}

/* Migrations put DDL into blocks and prepared statements to make it conditional. */
static void warn_of_hidden(my_parser *p)
{
    const ddl_reader *r = p->r;
    bool block = ddl_is(r, 0, "BEGIN") && ddl_find(r, 0, "TABLE") < r->count;
    bool prepared =
        ddl_is(r, 0, "PREPARE") || (ddl_is(r, 0, "EXECUTE") && ddl_is(r, 1, "IMMEDIATE"));
    size_t last = r->count - 1;
    if (block || (prepared &&
                  (ddl_kind_at(r, last) != DDL_STRING || strcasestr(ddl_text(r, last), "TABLE"))))
        tu_log(p->call.host, TU_LOG_WARNING,
               "line %u: a %s is skipped; what it does to tables cannot be known", ddl_line(p->r),
               block ? "block" : "prepared statement");
}

static tu_status apply(my_parser *p, const my_statement *s)
{
    switch (s->kind) {
    case MY_SKIPPED:
        if (ddl_is(p->r, 0, "SET") && !ddl_is(p->r, 1, "STATEMENT"))
            my_follow_set(p);
        warn_of_hidden(p);
        break;
    case MY_USE:
        use_database(p, s->name.name);
        break;
    case MY_CREATE_OTHER:
        my_create_other(p, s);
        break;
    case MY_CREATE_DATABASE:
    case MY_ALTER_DATABASE:
    case MY_DROP_DATABASE:
        return follow_database(p, s);
    case MY_CREATE_TABLE:
        return my_create_table(p, s);
    case MY_ALTER_TABLE:
        return my_alter_table(p, s);
    case MY_RENAME:
        return my_rename_tables(p, s);
    case MY_TRUNCATE:
        return my_truncate_table(p, s);
    case MY_DROP_TABLE:
    case MY_DROP_OTHER:
        return my_drop_tables(p, s);
    }
    return TU_OK;
}

static tu_status read_statement(my_parser *p)
{
    my_statement s = {.vocabulary = &p->call.vocabulary};
    TU_TRY(my_scan(&p->scanner, p->r));
    if (!p->r->count)
        return TU_OK;
    /* MariaDB's way to set a variable for one statement, which follows FOR. */
    if (ddl_is(p->r, 0, "SET") && ddl_is(p->r, 1, "STATEMENT"))
        p->r->at = ddl_find(p->r, 2, "FOR") + 1;
    p->sets_own_mode = p->r->at && ddl_find(p->r, 2, "sql_mode") < p->r->at;
    TU_TRY(my_parse(p->r, &s));
    if (s.kind != MY_SKIPPED && s.kind != MY_CREATE_OTHER && !s.from_query)
        TU_TRY(ddl_expect_whole(p->r));
    return apply(p, &s);
}

static tu_status parse(void *handle, const char *sql, size_t size, tu_parser_output *output,
                       tu_error *err)
{
    static const ddl_dialect dialect = {
        .note_size = sizeof(my_note), .max_columns = 4096, .ignores_case = true};
    my_parser p = {.r = &p.call.reader, .session = my_usual_session(), .database = ""};
    tu_status st = ddl_call_begin(&p.call, handle, &dialect, sql, size, output, err);
    p.call.home = "";
    p.databases = p.temporaries = p.call.tables;
    if (output->default_space)
        use_database(&p, output->default_space);
    my_vocabulary_fill(&p.call.vocabulary);
    while (st == TU_OK && !p.scanner.done)
        st = read_statement(&p);
    ddl_notes_free(&p.databases);
    ddl_notes_free(&p.temporaries);
    my_scanner_free(&p.scanner);
    ddl_call_end(&p.call);
    return st;
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_parser_ops ops = {.size = sizeof ops, .parse = parse};
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,
        .kind = TU_PLUGIN_PARSER,
        .name = "mysql",
        .version = PACKAGE_VERSION,
        .summary = "Reads the table DDL of MySQL and MariaDB",
        .ops = &ops,
    };
    return &plugin;
}
