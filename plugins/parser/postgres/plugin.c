/* The parser plugin "postgres": scans, parses and applies one statement after another. */
#include "parser/postgres/parser.h"

static tu_status apply(pg_parser *p, const pg_statement *s)
{
    switch (s->kind) {
    case PG_SKIPPED:
        pg_follow_session(p);
        break;
    case PG_CREATE_OTHER:
    case PG_ALTER_OTHER:
    case PG_DROP_OTHER:
        pg_follow_other(p, s);
        break;
    case PG_CREATE_TABLE:
        return pg_create_table(p, s);
    case PG_ALTER_TABLE:
        return pg_alter_table(p, s);
    case PG_DROP_TABLE:
    case PG_TRUNCATE:
        return pg_empty_tables(p, s);
    case PG_CREATE_INDEX:
        pg_create_index(p, s);
        break;
    case PG_ALTER_INDEX:
        pg_alter_index(p, s);
        break;
    case PG_DROP_INDEX:
        return pg_drop_indexes(p, s);
    case PG_CREATE_DOMAIN:
    case PG_CREATE_ENUM:
    case PG_CREATE_COMPOSITE:
    case PG_CREATE_TYPE:
        return pg_create_type(p, s);
    case PG_ALTER_TYPE:
        return pg_alter_type(p, s);
    case PG_DROP_TYPE:
        return pg_drop_types(p, s);
    case PG_ALTER_SCHEMA:
        return pg_alter_schema(p, s);
    case PG_DROP_SCHEMA:
        return pg_drop_schemas(p, s);
    }
    return TU_OK;
}

static tu_status read_statement(pg_parser *p)
{
    pg_statement s = {.vocabulary = &p->call.vocabulary};
    TU_TRY(pg_scan(&p->scanner, p->r));
    if (!p->r->count)
        return TU_OK;
    TU_TRY(pg_parse(p->r, &s));
    if (s.kind != PG_SKIPPED && s.kind != PG_CREATE_OTHER && !s.from_query)
        TU_TRY(ddl_expect_whole(p->r));
    return apply(p, &s);
}

static tu_status parse(void *handle, const char *sql, size_t size, tu_parser_output *output,
                       tu_error *err)
{
    static const ddl_dialect dialect = {.note_size = sizeof(pg_relation), .max_columns = 1600};
    pg_parser p = {.r = &p.call.reader};
    tu_status st = ddl_call_begin(&p.call, handle, &dialect, sql, size, output, err);
    p.call.home = "public";
    p.default_space = output->default_space ? output->default_space : "public";
    p.types = (ddl_notes){.arena = p.call.arena, .note_size = sizeof(pg_custom)};
    pg_reset_path(&p);
    pg_vocabulary_fill(&p.call.vocabulary);
    while (st == TU_OK && !p.scanner.done)
        st = read_statement(&p);
    for (size_t i = 0; i < p.types.count; i++)
        tu_schema_unref(((pg_custom *)p.types.all[i])->attributes);
    ddl_notes_free(&p.types);
    pg_scanner_free(&p.scanner);
    ddl_call_end(&p.call);
    return st;
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_parser_ops ops = {.size = sizeof ops, .parse = parse};
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,
        .kind = TU_PLUGIN_PARSER,
        .name = "postgres",
        .version = PACKAGE_VERSION,
        .summary = "Reads the table DDL of PostgreSQL",
        .ops = &ops,
    };
    return &plugin;
}
