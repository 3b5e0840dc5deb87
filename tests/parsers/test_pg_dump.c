/* Runs DDL on a real PostgreSQL. Parsed, both that text and pg_dump's must give the catalog. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/pg/codec.h"
#include "parsers/cases.h"
#include "support/postgres.h"

static const char columns_query[] =
    "WITH RECURSIVE chain AS ("
    " SELECT attrelid, attnum, atttypid AS type, atttypmod AS modifier, false AS is_array, 0 AS "
    "depth"
    "  FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped AND attrelid >= 16384 UNION ALL"
    " SELECT attrelid, attnum, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,"
    "  CASE modifier WHEN -1 THEN typtypmod ELSE modifier END, is_array OR typtype <> 'd', depth + "
    "1"
    "  FROM chain JOIN pg_type t ON t.oid = type WHERE typtype = 'd'"
    "  OR NOT is_array AND typinput = 'array_in'::regproc AND typdelim = ','),"
    " base AS (SELECT DISTINCT ON (attrelid, attnum) * FROM chain ORDER BY attrelid, attnum, depth "
    "DESC) "
    "SELECT nspname, relname, attname, format_type(atttypid, atttypmod), attnotnull, type, "
    "modifier,"
    " is_array, attndims, (SELECT array_position(indkey[0:indnkeyatts - 1], attnum) FROM pg_index"
    "  WHERE indrelid = c.oid AND (indisreplident OR indisprimary AND indimmediate)"
    "  ORDER BY indisreplident DESC LIMIT 1), count(*) OVER (PARTITION BY c.oid) "
    "FROM base JOIN pg_attribute USING (attrelid, attnum) JOIN pg_class c ON c.oid = attrelid"
    " JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE relkind IN ('r', 'p') AND NOT relispartition ORDER BY c.oid, attnum";

enum { SPACE, TABLE, NAME, NATIVE, NOT_NULL, TYPE, MODIFIER, ARRAY, DIMENSIONS, KEY, COLUMNS };

static int port;

static PGresult *ask(PGconn *connection, const char *sql)
{
    PGresult *result = PQexec(connection, sql);
    if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK)
        test_fail("%s", PQerrorMessage(connection));
    return result;
}

static long number(const PGresult *result, int row, int field)
{
    return strtol(PQgetvalue(result, row, field), NULL, 10);
}

static const char *describe(const char *name, const char *native, tu_type type, bool not_null,
                            long key_place)
{
    return textf("%s %s as %s%s, key place %ld", name, native, tu_type_print(type).text,
                 not_null ? " not null" : "", key_place);
}

/* A dump does not say how many dimensions were declared. */
static const char *in_catalog(const PGresult *r, int row, bool dumped)
{
    tu_type type =
        pg_codec_for((uint32_t)number(r, row, TYPE), (int32_t)number(r, row, MODIFIER), false, 2)
            .natural;
    type.array = *PQgetvalue(r, row, ARRAY) == 't';
    if (type.array && ((!dumped && number(r, row, DIMENSIONS) > 1) || number(r, row, KEY)))
        type = tu_type_of(TU_TEXT);
    return describe(PQgetvalue(r, row, NAME), PQgetvalue(r, row, NATIVE), type,
                    *PQgetvalue(r, row, NOT_NULL) == 't', number(r, row, KEY));
}

static const char *as_parsed(const tu_schema *shape, size_t index)
{
    const tu_column *c = shape->columns[index];
    long key_place = 0;
    for (size_t i = 0; i < shape->key_count; i++)
        key_place = shape->key[i] == index ? (long)i + 1 : key_place;
    return describe(c->name, c->native, c->type, !(c->flags & TU_COLUMN_NULLABLE), key_place);
}

static void expect_catalog(const PGresult *r, const char *sql, bool dumped)
{
    receiver to;
    size_t tables = 0;
    int wrong = 0;
    receiver_init(&to);
    parse_into(&to, "postgres", sql);
    for (int row = 0; row < PQntuples(r); tables++) {
        char *qualified = tu_name_qualify(PQgetvalue(r, row, SPACE), PQgetvalue(r, row, TABLE));
        const tu_schema *shape = receiver_find(&to, qualified);
        if (!shape || (long)shape->column_count != number(r, row, COLUMNS))
            test_fail("%s is missing, or has other columns", qualified);
        for (size_t i = 0; i < shape->column_count; i++, row++) {
            const char *wanted = in_catalog(r, row, dumped), *got = as_parsed(shape, i);
            if (strcmp(wanted, got) != 0)
                wrong += fprintf(stderr, "%s: %s, but parsed as %s\n", qualified, wanted, got) > 0;
        }
        free(qualified);
    }
    assert_int_equal(wrong, 0);
    assert_true(tables > 0);
    assert_int_equal(to.count, tables);
    receiver_free(&to);
}

static void compare(const char *database, const char *sql)
{
    PGconn *connection = postgres_connect("postgres", false);
    PQclear(ask(connection, textf("CREATE DATABASE %s", database)));
    PQfinish(connection);
    connection = postgres_connect(database, false);
    PQclear(ask(connection, sql));
    PQclear(ask(connection, "SET search_path = pg_catalog"));
    PGresult *catalog = ask(connection, columns_query);
    expect_catalog(catalog, sql, false);
    for (int quoted = 0; quoted < 2; quoted++) {
        launch dump = {WORDS(postgres_program("pg_dump"), "-h", "127.0.0.1", "-p",
                             textf("%d", port), "-U", "postgres", "-d", database, "--create",
                             quoted ? "--quote-all-identifiers" : "--clean")};
        expect_catalog(catalog, process_expect(0, dump).output, true);
    }
    PQclear(catalog);
    PQfinish(connection);
}

/* The SQL that a query writes. */
static const char *generate(const char *query)
{
    PGconn *connection = postgres_connect("postgres", false);
    PGresult *result = ask(connection, query);
    const char *sql = textf("%s", PQgetvalue(result, 0, 0));
    PQclear(result);
    PQfinish(connection);
    return sql;
}

static void every_spelling_of_a_type(void **state)
{
    (void)state;
    const char *builtins =
        generate("SELECT string_agg(format('CREATE TABLE %I (a %I, b pg_catalog.%2$I[], c %I);',"
                 " 'of_' || typname, typname, '_' || typname), '') FROM pg_type"
                 " WHERE typtype IN ('b', 'r', 'm') AND typarray <> 0 AND oid < 10000");
    compare("types",
            textf("%s%s", builtins, file_read(in_sources("tests/fuzz/seeds/postgres/types.sql"))));
}

static void every_keyword_that_may_be_a_name(void **state)
{
    (void)state;
    compare(
        "keywords",
        generate("SELECT string_agg(replace("
                 "'CREATE TABLE @ (@ int DEFAULT 0 PRIMARY KEY, x int); ALTER TABLE @ DROP @;"
                 " ALTER TABLE @ ADD @ int, ALTER @ SET NOT NULL; ALTER TABLE @ ALTER @ TYPE"
                 " text; ALTER TABLE @ RENAME @ TO y; ALTER TABLE @ RENAME y TO @;"
                 " ALTER TABLE @ ADD CONSTRAINT x_@ PRIMARY KEY (@); TRUNCATE @;', '@', word), '')"
                 " FROM pg_get_keywords() WHERE catcode IN ('U', 'C')"));
}

/* Words that only some versions reserve are printed as the newest does. */
static void every_keyword_as_the_name_of_a_type(void **state)
{
    (void)state;
    compare(
        "type_names",
        generate("SELECT string_agg(format('CREATE TYPE public.%I AS ENUM ();', word), '')"
                 " || 'CREATE TABLE typed (' || string_agg(format('%I public.%s', word, word), ',')"
                 " || ')' FROM pg_get_keywords() WHERE word <> 'json'"));
}

static void a_history_of_migrations(void **state)
{
    (void)state;
    compare("history", textf("%s%s", file_read(in_sources("tests/fuzz/seeds/postgres/tables.sql")),
                             file_read(in_sources("tests/fuzz/seeds/postgres/changes.sql"))));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_type),
        cmocka_unit_test(every_keyword_that_may_be_a_name),
        cmocka_unit_test(every_keyword_as_the_name_of_a_type),
        cmocka_unit_test(a_history_of_migrations),
    };
    port = postgres_create();
    postgres_start(NULL);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    postgres_stop(SIGQUIT);
    return failed;
}
