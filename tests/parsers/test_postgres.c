/* What PostgreSQL's statements are reported as. test_pg_dump.c checks shapes against a server. */
#include "parsers/cases.h"

#define KNOWN "CREATE TABLE t (id int PRIMARY KEY, v text)"
#define T "public.t (1 id integer!, 2 v text) key(id)"

static void tables_are_created(void **state)
{
    static const parser_case cases[] = {
        {"CREATE TABLE u ()", "CREATE public.u ()"},
        {"create unlogged table S.\"U.x\" (A serial, \"B\"\"\" int, primary key (\"B\"\"\", a))",
         "CREATE s.\"U.x\" (1 a integer!, 2 B\" integer!) key(B\", a)"},
        {"CREATE TABLE u (a int PRIMARY KEY DEFERRABLE)", "CREATE public.u (1 a integer!)"},
        {"CREATE TABLE u (a int PRIMARY KEY REFERENCES t DEFERRABLE)",
         "CREATE public.u (1 a integer!) key(a)"},
        {"CREATE TABLE IF NOT EXISTS t (z int)", ""},
        {"CREATE TABLE u (a int, LIKE t INCLUDING ALL)",
         "CREATE public.u (1 a integer, 2 id integer!, 3 v text) key(id)"},
        {"CREATE TABLE u (LIKE nowhere, a int)", "CREATE public.u [] (1 a integer)"},
        {"CREATE TABLE u (a, b) AS SELECT 1, 2", "CREATE public.u [] (1 a ?, 2 b ?)"},
        {"WITH x AS (SELECT 1) SELECT * INTO u FROM x; ALTER TABLE u DROP z",
         "CREATE public.u [] ()\nALTER public.u [1 z ?] ()"},
        {"CREATE TEMP TABLE t (z int); ALTER TABLE t DROP z; DROP TABLE t; TRUNCATE t",
         "TRUNCATE public.t"},
        {"BEGIN; CREATE TEMP TABLE t () ON COMMIT DROP; COMMIT; DROP TABLE t", "DROP public.t"},
        {"CREATE VIEW w AS SELECT 1; CREATE SEQUENCE q; CREATE FOREIGN TABLE f (a int) SERVER s;"
         "ALTER TABLE w RENAME TO x; ALTER TABLE x RENAME a TO b; ALTER TABLE q SET SCHEMA s;"
         "ALTER TABLE f ADD b int; ALTER FOREIGN TABLE ONLY f ALTER a OPTIONS (x 'y')",
         ""},
        {"CREATE TABLE u (a serial); ALTER TABLE u_a_seq RENAME TO x",
         "CREATE public.u (1 a integer!)"},
        {"SET search_path = \"$user\", s, public; CREATE TABLE u (); TRUNCATE t; RESET ALL;"
         "SELECT set_config('search_path', 'A,b', false); CREATE TABLE u ()",
         "CREATE s.u ()\nTRUNCATE public.t\nCREATE a.u ()"},
        {"SET LOCAL search_path TO s; COMMIT; CREATE TABLE u ()", "CREATE public.u ()"},
        {"CREATE TABLE U&\"d\\0061t\\+01F600\" (U&\"!00e4\" UESCAPE '!' int)",
         "CREATE public.dat😀 (1 ä integer)"},
    };
    (void)state;
    EXPECT_OUTCOMES("postgres", KNOWN, cases);
}

static void tables_are_altered(void **state)
{
    static const parser_case cases[] = {
        {"ALTER TABLE t ADD v int NOT NULL DEFAULT 1, DROP v",
         "ALTER public.t (1 id integer!, 3 v integer! =1) key(id)"},
        {"ALTER TABLE t DROP v; ALTER TABLE t ADD w int",
         "ALTER public.t (1 id integer!) key(id)\n"
         "ALTER public.t (1 id integer!, 3 w integer) key(id)"},
        {"ALTER TABLE ONLY t RENAME id TO k", "ALTER public.t (1 k integer!, 2 v text) key(k)"},
        {"ALTER TABLE t RENAME TO u",
         "ALTER public.t > public.u (1 id integer!, 2 v text) key(id)"},
        {"ALTER TABLE t SET SCHEMA s", "ALTER public.t > s.t (1 id integer!, 2 v text) key(id)"},
        {"ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v)",
         "ALTER public.t (1 id integer!, 2 v text!) key(v)"},
        {"ALTER TABLE t OWNER TO x, ALTER v SET DEFAULT 'a', ENABLE ROW LEVEL SECURITY, SET (a=1),"
         " ADD FOREIGN KEY (id) REFERENCES u ON DELETE SET NULL NOT VALID, DROP IF EXISTS z,"
         " ADD IF NOT EXISTS v int NOT NULL, DROP CONSTRAINT c, REPLICA IDENTITY FULL",
         ""},
        {"ALTER TABLE t ALTER v SET EXPRESSION AS (id::text)", "ALTER " T " VALUES"},
        {"ALTER TABLE t REPLICA IDENTITY USING INDEX i",
         "line 1: index \"i\" is not created in this text, so the key of \"public.t\" is not "
         "known\n"},
        {"ALTER TABLE t ADD a real DEFAULT 0.1; ALTER TABLE t ALTER a TYPE float8, DROP v, DROP id",
         "ALTER public.t (1 id integer!, 2 v text, 3 a real =0.1) key(id)\n"
         "ALTER public.t (3 a double precision =0.10000000149011612)"},
        {"ALTER TABLE t ADD a date DEFAULT now(), ALTER id TYPE int8",
         "ALTER public.t (1 id bigint!, 2 v text, 3 a date) key(id) VALUES"},
        {"TRUNCATE ONLY t, u RESTART IDENTITY; DROP TABLE t, u CASCADE; DROP TABLE IF EXISTS t",
         "TRUNCATE public.t\nTRUNCATE public.u unknown\nDROP public.t\nDROP public.u unknown"},
        {"ALTER SCHEMA public RENAME TO s; DROP SCHEMA s CASCADE",
         "ALTER public.t > s.t (1 id integer!, 2 v text) key(id)\nDROP s.t"},
    };
    (void)state;
    EXPECT_OUTCOMES("postgres", KNOWN, cases);
}

static void an_unknown_table_is_reported_in_part(void **state)
{
    static const parser_case cases[] = {
        {"ALTER TABLE u ADD n int, ALTER a TYPE int8, DROP b, ALTER c SET NOT NULL",
         "ALTER public.u [1 b ?, 2 a ?, 3 c ?] (2 a bigint, 3 c ?!, 4 n integer)"},
        {"ALTER TABLE u ALTER a TYPE int USING a + 1",
         "ALTER public.u [1 a ?] (1 a integer) VALUES"},
        {"ALTER TABLE u ALTER a DROP NOT NULL", "ALTER public.u [1 a ?!] (1 a ?)"},
        {"ALTER TABLE u RENAME a TO b; ALTER TABLE u DROP c",
         "ALTER public.u [1 a ?] (1 b ?)\nALTER public.u [1 b ?, 2 c ?] (1 b ?)"},
        {"ALTER TABLE IF EXISTS u ADD a int; ALTER TABLE u OWNER TO x", ""},
    };
    (void)state;
    EXPECT_OUTCOMES("postgres", "", cases);
}

static void partitions_heirs_and_types_reach_other_tables(void **state)
{
    static const parser_case cases[] = {
        {"CREATE TABLE x PARTITION OF t DEFAULT; ALTER TABLE x ADD PRIMARY KEY (id); TRUNCATE x;"
         "DROP TABLE x",
         "ALTER " T " part public.x\nALTER " T " TRUNCATED\nALTER " T " DETACHED"},
        {"ALTER TABLE t ATTACH PARTITION s.x FOR VALUES IN (1);"
         "CREATE TABLE y PARTITION OF s.x DEFAULT; ALTER TABLE t DETACH PARTITION s.x CONCURRENTLY",
         "ALTER " T " ATTACHED part s.x\nALTER " T " part public.y\nALTER " T " DETACHED"},
        {"CREATE TABLE h () INHERITS (t); ALTER TABLE t DROP v; TRUNCATE t",
         "CREATE public.h (1 id integer!, 2 v text)\nALTER public.t (1 id integer!) key(id)\n"
         "ALTER public.h (1 id integer!)\nTRUNCATE public.t\nTRUNCATE public.h"},
        {"ALTER TYPE mood RENAME VALUE 'a' TO 'b'; ALTER TYPE mood ADD VALUE 'c'",
         "ALTER public.m (1 a public.mood[]) LABELS"},
        {"CREATE DOMAIN d AS hue; CREATE TYPE c AS (x d); CREATE TABLE u (a c);"
         "ALTER TYPE hue RENAME VALUE 'a' TO 'b'; ALTER TYPE c ADD ATTRIBUTE y int",
         "CREATE public.u (1 a public.c)\nALTER public.u (1 a public.c) LABELS\n"
         "ALTER public.u (1 a public.c) VALUES"},
        {"DROP TYPE mood CASCADE", "ALTER public.m ()"},
    };
    (void)state;
    EXPECT_OUTCOMES("postgres", KNOWN "; CREATE TABLE m (a mood[])", cases);
}

static void a_retype_is_plain_only_if_it_keeps_every_value(void **state)
{
    static const retype_case cases[] = {
        {"int", "bigint", true},
        {"int", "bigint USING c", true},
        {"int", "bigint USING \"c\"::int8", true},
        {"int", "bigint USING CAST(c AS bigint)", true},
        {"int[]", "bigint[] USING (c::bigint[])", true},
        {"varchar(5)", "varchar(9) COLLATE \"C\" USING c::varchar(9)", true},
        {"numeric(5,2)", "numeric(9,3)", true},
        {"timestamp(3)", "timestamp", true},
        {"inet", "inet", true},
        {"int", "bigint USING c::smallint", false},
        {"int", "bigint USING c::bigint + 1", false},
        {"int", "bigint USING c::smallint::bigint", false},
        {"int", "bigint USING CAST(c AS bigint) * 2", false},
        {"int", "bigint USING other::bigint", false},
        {"int", "int USING -c", false},
        {"bigint", "int", false},
        {"int", "text", false},
        {"text", "varchar(5)", false},
        {"char(5)", "char(9)", false},
        {"numeric(5,2)", "numeric(9,1)", false},
        {"timestamp", "timestamptz", false},
        {"json", "jsonb", false},
        {"inet", "cidr", false},
        {"interval", "interval day", false},
        {"mood", "hue", false},
        {"int[]", "int[][]", false},
    };
    (void)state;
    expect_retypes("postgres", "ALTER c TYPE", cases, TU_COUNT(cases));
}

static void an_added_column_tells_the_value_of_old_rows(void **state)
{
    static const parser_case cases[] = {
        {"int", "NULL"},
        {"int DEFAULT NULL::int", "NULL"},
        {"int DEFAULT -5 NOT NULL", "-5"},
        {"bigint DEFAULT '-1'::integer", "-1"},
        {"numeric(5,2) DEFAULT (1.5)::numeric", "1.50"},
        {"numeric(3,-1) DEFAULT 14", "NULL"},
        {"bool DEFAULT FALSE", "false"},
        {"varchar(9) DEFAULT 'it''s'::character varying", "it's"},
        {"text DEFAULT E'a\\n\\x41\\u00e4\\''", "a\nAä'"},
        {"text DEFAULT 'a'\n'b'", "ab"},
        {"text DEFAULT $x$a$$;$x$", "a$$;"},
        {"text DEFAULT 'abc'::varchar(1)", "NULL"},
        {"char(3) DEFAULT 'a'", "a  "},
        {"text[] DEFAULT '{}'::text[]", "[]"},
        {"jsonb DEFAULT '{}'", "{}"},
        {"jsonb DEFAULT '{\"a\":1}'", "NULL"},
        {"timestamptz DEFAULT '2024-01-01 02:00+02'", "2024-01-01 00:00:00+00"},
        {"timestamptz DEFAULT '2024-01-01 02:00'", "NULL"},
        {"timestamp(0) DEFAULT '2024-01-01 02:00:00.6'", "NULL"},
        {"timestamptz DEFAULT now()", "NULL"},
        {"timestamp DEFAULT (CURRENT_TIMESTAMP AT TIME ZONE 'utc')", "NULL"},
        {"mood DEFAULT 'a'", "a"},
        {"citext", "NULL"},
        {"timestamptz DEFAULT clock_timestamp()", "VALUES"},
        {"uuid DEFAULT gen_random_uuid()", "VALUES"},
        {"text DEFAULT md5(random()::text)", "VALUES"},
        {"date DEFAULT mine.now()", "VALUES"},
        {"bigserial", "VALUES"},
        {"int GENERATED BY DEFAULT AS IDENTITY", "VALUES"},
        {"int GENERATED ALWAYS AS (a + 1) STORED", "VALUES"},
        {"token", "VALUES"},
        {"perhaps_a_domain", "VALUES"},
    };
    (void)state;
    expect_fills("postgres",
                 "CREATE TYPE mood AS ENUM ('a'); CREATE DOMAIN token float8 DEFAULT random();",
                 cases, TU_COUNT(cases));
}

static void what_touches_no_table_is_passed_over(void **state)
{
    static const parser_case cases[] = {
        {"\xEF\xBB\xBF\\restrict k\r\nCOPY t FROM stdin;\r\n'\t$$\r\n\\.\r\nDROP TABLE t;\r\n",
         "DROP public.t"},
        {"COPY t FROM stdin;\n\\.\nDROP TABLE t", "DROP public.t"},
        {"\\copy t from stdin\n(\n\\.\nSELECT 1 \\gset\nDROP TABLE t", "DROP public.t"},
        {"/* /* ; */ DROP TABLE t; */ SELECT $a$ $b$; DROP TABLE t; $b$a$ -- ; DROP TABLE t", ""},
        {"CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END AS end;"
         " SELECT 1 INTO u; END; TRUNCATE t",
         "TRUNCATE public.t"},
        {"CREATE RULE r AS ON INSERT TO t DO (NOTIFY a; NOTIFY b)", ""},
        {"WITH x AS (SELECT 1) INSERT INTO t SELECT * FROM x", ""},
        {"SET standard_conforming_strings = off; SELECT 'a\\'; DROP TABLE t; '", ""},
        {"DO $$ BEGIN NULL; END $$;\nDO $$ BEGIN drop table t; END $$",
         "line 2: a DO block is skipped; what it does to tables cannot be known\n"},
    };
    (void)state;
    EXPECT_OUTCOMES("postgres", KNOWN, cases);
}

static void errors_have_a_place_and_quote_no_string(void **state)
{
    static const parser_case cases[] = {
        {"\n  CREAT TABLE u ()", "line 2, column 3: unexpected \"CREAT\""},
        {"CREATE TABEL u ()", "line 1, column 8: unexpected \"TABEL\""},
        {"CREATE TABLE ü (a int 'secret')", "line 1, column 23: unexpected string"},
        {"CREATE TABLE u (a int b int)", "line 1, column 23: unexpected \"b\""},
        {"CREATE TABLE u (a)", "line 1, column 17: column \"a\" has no type"},
        {"CREATE TABLE u (a int;\nSELECT 1", "line 1, column 16: this bracket is never closed"},
        {"CREATE TABLE u (a varchar(0))",
         "line 1, column 26: this type's modifier is out of range"},
        {"ALTER TABLE t ADD;", "line 1, column 18: unexpected end of the statement"},
        {"ALTER TABLE t MODIFY v int", "line 1, column 15: unexpected \"MODIFY\""},
        {"ALTER TABLE t\n DROP z", "line 2, column 7: table \"public.t\" has no column \"z\""},
        {"ALTER TABLE t ADD v int",
         "line 1, column 19: table \"public.t\" already has a column \"v\""},
        {"SELECT 'secret", "line 1, column 8: this string is never closed"},
        {"SELECT $a$secret$$", "line 1, column 8: this string is never closed"},
        {"SELECT 1 /* /* */", "line 1, column 10: this comment is never closed"},
        {"SELECT (1]", "line 1, column 10: \"]\" closes no bracket"},
        {"CREATE SCHEMA s CREATE TABLE u ()",
         "line 1, column 24: a table inside CREATE SCHEMA is not read; create it by itself"},
    };
    (void)state;
    EXPECT_OUTCOMES("postgres", KNOWN, cases);
}

int run_postgres_tests(void)
{
    const struct CMUnitTest postgres[] = {
        cmocka_unit_test(tables_are_created),
        cmocka_unit_test(tables_are_altered),
        cmocka_unit_test(an_unknown_table_is_reported_in_part),
        cmocka_unit_test(partitions_heirs_and_types_reach_other_tables),
        cmocka_unit_test(a_retype_is_plain_only_if_it_keeps_every_value),
        cmocka_unit_test(an_added_column_tells_the_value_of_old_rows),
        cmocka_unit_test(what_touches_no_table_is_passed_over),
        cmocka_unit_test(errors_have_a_place_and_quote_no_string),
    };
    return cmocka_run_group_tests(postgres, NULL, NULL);
}
