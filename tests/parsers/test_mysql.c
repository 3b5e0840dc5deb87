/* What the statements of MySQL and MariaDB are reported as. */
#include "parsers/cases.h"

#define KNOWN "CREATE TABLE t (id int PRIMARY KEY, v text)"
#define T "t (1 id int!, 2 v text) key(id)"

static void each_type_has_one_spelling(void **state)
{
    static const char *const cases[][3] = {
        {"BOOL", "tinyint(1)", "int8"},
        {"tinyint(1)", "tinyint(1)", "int8"},
        {"tinyint(3) unsigned", "tinyint unsigned", "uint8"},
        {"int2 signed", "smallint", "int16"},
        {"middleint unsigned", "mediumint unsigned", "uint32"},
        {"int(10) unsigned zerofill", "int unsigned zerofill", "uint32"},
        {"integer zerofill", "int unsigned zerofill", "uint32"},
        {"serial", "bigint unsigned", "uint64"},
        {"numeric", "decimal(10,0)", "decimal(10,0)"},
        {"fixed(65,30) unsigned", "decimal(65,30) unsigned", "decimal(65,30)"},
        {"float(24)", "float", "float32"},
        {"float(25)", "double", "float64"},
        {"double precision(9,2)", "double(9,2)", "float64"},
        {"bit", "bit(1)", "uint64"},
        {"year(4)", "year", "uint16"},
        {"date", "date", "date"},
        {"time(3)", "time(3)", "time"},
        {"datetime(0)", "datetime", "timestamp"},
        {"timestamp(6)", "timestamp(6)", "timestamptz"},
        {"character", "char(1) character set latin1", "text"},
        {"national char varying(5)", "varchar(5) character set utf8mb3", "text"},
        {"varchar(5) binary collate utf8mb4_bin", "varchar(5) character set utf8mb4", "text"},
        {"char(4) byte", "binary(4)", "bytes"},
        {"varchar(4) charset binary", "varbinary(4)", "bytes"},
        {"text(100) char set 'utf8'", "text character set utf8mb3", "text"},
        {"long varchar", "mediumtext character set latin1", "text"},
        {"blob(255)", "tinyblob", "bytes"},
        {"enum('a ', \"it's\", 'b\\\\', 0x41)",
         "enum('a','it''s','b\\\\','A') character set latin1", "text"},
        {"set('a','b') unicode", "set('a','b') character set ucs2", "text"},
        {"json", "json", "json"},
        {"uuid", "uuid", "uuid"},
        {"geomcollection /*!80003 SRID 4326 */", "geometrycollection", "bytes"},
        {"vector(3)", "vector(3)", "bytes"},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++)
        for (int spelling = 0; spelling < 2; spelling++) {
            receiver to;
            receiver_init(&to);
            parse_into(&to, "mysql",
                       textf("CREATE TABLE t (c %s) DEFAULT CHARSET=latin1", cases[i][spelling]));
            assert_string_equal(to.shapes[0]->columns[0]->native, cases[i][1]);
            assert_string_equal(tu_type_print(to.shapes[0]->columns[0]->type).text, cases[i][2]);
            receiver_free(&to);
        }
}

static void tables_are_created(void **state)
{
    static const parser_case cases[] = {
        {"CREATE TABLE s.2fa (`a``b` int UNIQUE KEY, \"c\" int KEY, 1st int)",
         "CREATE s.2fa (1 a`b int, 2 c int!, 3 1st int) key(c)"},
        {"CREATE TABLE u (first int, period int, charset blob, CONSTRAINT pk PRIMARY KEY USING "
         "BTREE (CHARSET(9) DESC, first), KEY (period)) /*!50100 PARTITION BY KEY () PARTITIONS 2 "
         "*/",
         "CREATE u (1 first int!, 2 period int, 3 charset blob!) key(charset, first)"},
        {"CREATE TABLE u (a int, s date, e date, PERIOD FOR p (s, e), PRIMARY KEY (a, p WITHOUT "
         "OVERLAPS))",
         "CREATE u (1 a int!, 2 s date!, 3 e date!) key(a, e, s)"},
        {"CREATE TABLE IF NOT EXISTS t (z int)", ""},
        {"CREATE OR REPLACE TABLE t (z int)", "DROP t\nCREATE t (1 z int)"},
        {"CREATE TABLE u LIKE t", "CREATE u (1 id int!, 2 v text) key(id)"},
        {"CREATE TABLE u (LIKE nowhere)", "CREATE u [] ()"},
        {"CREATE TABLE u (a int) ENGINE=InnoDB SELECT 1 b", "CREATE u [] (1 a int)"},
        {"CREATE TEMPORARY TABLE t (z int); ALTER TABLE t DROP z; DROP TABLE t; TRUNCATE t",
         "TRUNCATE t"},
        {"CREATE ALGORITHM=MERGE DEFINER=event@h SQL SECURITY DEFINER VIEW w AS SELECT 1;"
         "RENAME TABLE w TO x; DROP VIEW x",
         ""},
        {"CREATE DATABASE s COLLATE utf8mb4_bin; USE s\nCREATE TABLE u (a text); DROP SCHEMA s",
         "CREATE s.u (1 a text character set utf8mb4)\nDROP s.u"},
    };
    (void)state;
    EXPECT_OUTCOMES("mysql", KNOWN, cases);
}

static void tables_are_altered(void **state)
{
    static const parser_case cases[] = {
        {"ALTER TABLE t ADD a int FIRST, ADD b int AFTER ID, ALGORITHM=INSTANT, LOCK NONE",
         "ALTER t (3 a int, 1 id int!, 4 b int, 2 v text) key(id)"},
        {"ALTER TABLE t CHANGE V w longtext FIRST, MODIFY id bigint",
         "ALTER t (2 w longtext, 1 id bigint!) key(id)"},
        {"ALTER TABLE t RENAME COLUMN id TO v, RENAME COLUMN v TO id",
         "ALTER t (1 v int!, 2 id text) key(v)"},
        {"ALTER TABLE t ADD (a int NOT NULL, b int), DROP PRIMARY KEY, ADD PRIMARY KEY (a, id)",
         "ALTER t (1 id int!, 2 v text, 3 a int! =0, 4 b int) key(a, id)"},
        {"DROP INDEX `PRIMARY` ON t", "ALTER t (1 id int!, 2 v text)"},
        {"SET STATEMENT a=1 FOR ALTER TABLE t NOWAIT DROP id", "ALTER t (2 v text)"},
        {"ALTER TABLE t ADD INDEX (v(9)), ALTER v SET DEFAULT 'a', ENGINE InnoDB COMMENT='c',"
         " DROP FOREIGN KEY f, DROP IF EXISTS z, ADD IF NOT EXISTS v int, RENAME KEY a TO b;"
         "/*!40000 ALTER TABLE t DISABLE KEYS */; ALTER TABLE t REORGANIZE PARTITION a, b INTO (x)",
         ""},
        {"ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
         "ALTER t (1 id int!, 2 v text character set utf8mb4) key(id) VALUES"},
        {"ALTER IGNORE TABLE t ADD UNIQUE (v(1))", "ALTER " T " VALUES"},
        {"ALTER TABLE t IMPORT TABLESPACE", "ALTER " T " VALUES"},
        {"ALTER TABLE t DROP PARTITION a, b; ALTER TABLE t TRUNCATE PARTITION ALL",
         "ALTER " T " DETACHED\nALTER " T " TRUNCATED"},
        {"ALTER TABLE t EXCHANGE PARTITION p WITH TABLE u WITHOUT VALIDATION",
         "ALTER " T " ATTACHED DETACHED\nALTER u [] () ATTACHED DETACHED"},
        {"ALTER TABLE t CONVERT PARTITION p TO TABLE u",
         "ALTER " T " DETACHED\nCREATE u (1 id int!, 2 v text) key(id)"},
        {"RENAME TABLE t TO x, u TO t, x TO s.u",
         "ALTER t > x (1 id int!, 2 v text) key(id)\nALTER u [] > t ()\n"
         "ALTER x > s.u (1 id int!, 2 v text) key(id)"},
        {"ALTER TABLE u CHANGE a b int NOT NULL, ADD c int AFTER d, DROP e",
         "ALTER u [1 e ?, 2 a ?, 3 d ?] (2 b int!, 3 d ?, 4 c int)"},
        {"DROP TABLE IF EXISTS t, u; DROP TABLE u; ALTER TABLE IF EXISTS u DROP a",
         "DROP t\nDROP u unknown"},
    };
    (void)state;
    EXPECT_OUTCOMES("mysql", KNOWN, cases);
}

static void a_retype_is_plain_only_if_it_keeps_every_value(void **state)
{
    static const retype_case cases[] = {
        {"int", "bigint", true},
        {"mediumint unsigned", "int", true},
        {"int", "decimal(12,2)", true},
        {"float", "double", true},
        {"varchar(5) charset utf8", "varchar(9) charset utf8mb4", true},
        {"varchar(255)", "text", true},
        {"enum('a')", "enum('a','b')", true},
        {"datetime", "datetime(6)", true},
        {"int NOT NULL", "int", true},
        {"int", "int NOT NULL", false},
        {"int", "mediumint", false},
        {"int", "bigint unsigned", false},
        {"int unsigned", "int", false},
        {"decimal(5,2)", "decimal(9,2) unsigned", false},
        {"float", "double(5,1)", false},
        {"varchar(9)", "varchar(5)", false},
        {"varchar(9)", "char(9)", false},
        {"varchar(255)", "tinytext", false},
        {"varchar(9) charset utf8mb4", "varchar(9)", false},
        {"binary(2)", "binary(3)", false},
        {"longtext", "text", false},
        {"text", "blob", false},
        {"text", "json", false},
        {"enum('a')", "enum('a''b')", false},
        {"enum('a','b')", "enum('b','a')", false},
        {"datetime(6)", "datetime", false},
        {"datetime", "timestamp", false},
        {"int NOT NULL", "int AUTO_INCREMENT", false},
        {"int", "int AS (1) STORED", false},
    };
    (void)state;
    expect_retypes("mysql", "MODIFY c", cases, TU_COUNT(cases));
}

static void an_added_column_tells_the_value_of_old_rows(void **state)
{
    static const parser_case cases[] = {
        {"int DEFAULT NULL", "NULL"},
        {"int DEFAULT '-5'", "-5"},
        {"bool NOT NULL DEFAULT TRUE", "1"},
        {"decimal(5,2) NOT NULL", "0.00"},
        {"bit(9) DEFAULT b'100000001'", "257"},
        {"varchar(9) DEFAULT _utf8mb4'a\\'\\n'", "a'\n"},
        {"char(3) DEFAULT 'a '", "a"},
        {"text NOT NULL", ""},
        {"binary(3) DEFAULT 0x1", "\\x010000"},
        {"enum('x','y') NOT NULL", "x"},
        {"enum('x','y') DEFAULT 'y'", "y"},
        {"time NOT NULL", "00:00:00"},
        {"datetime(1) DEFAULT '2024-01-31 12:00:00.50'", "2024-01-31 12:00:00.5"},
        {"enum('x','y') DEFAULT 'Y'", "VALUES"},
        {"int DEFAULT 1.5", "VALUES"},
        {"year DEFAULT 24", "VALUES"},
        {"date NOT NULL", "VALUES"},
        {"timestamp DEFAULT '2024-01-31 12:00:00'", "VALUES"},
        {"datetime DEFAULT CURRENT_TIMESTAMP ON UPDATE now()", "VALUES"},
        {"char(36) DEFAULT (uuid())", "VALUES"},
        {"int AUTO_INCREMENT UNIQUE", "VALUES"},
        {"int GENERATED ALWAYS AS (a + 1) VIRTUAL", "VALUES"},
        {"year DEFAULT 2024", "2024"},
        {"year DEFAULT 0024", "VALUES"},
        {"date DEFAULT '2020-01-03 BC'", "VALUES"},
        {"bigint DEFAULT 9007199254740993e0", "VALUES"},
        {"double DEFAULT '-0'", "VALUES"},
        {"enum('a','A') DEFAULT 'A'", "VALUES"},
        {"set('e','é') CHARSET utf8mb4 DEFAULT 'é'", "VALUES"},
        {"text DEFAULT ('a')", "a"},
        {"text CHARSET utf8mb4 DEFAULT ('é')", "VALUES"},
        {"mediumint DEFAULT (9000000)", "VALUES"},
        {"decimal(5,2) unsigned DEFAULT (-1)", "VALUES"},
        {"varbinary(2) DEFAULT ('abc')", "VALUES"},
        {"char CHARSET latin1 DEFAULT 'é'", "é"},
        {"char CHARSET latin1 DEFAULT 'Ж'", "VALUES"},
        {"char(2) CHARSET latin1 DEFAULT _binary'é'", "VALUES"},
        {"char(2) CHARSET utf16 DEFAULT _binary'ab'", "VALUES"},
        {"char CHARSET utf8mb3 DEFAULT '😀'", "VALUES"},
        {"char CHARSET swe7 DEFAULT '['", "VALUES"},
    };
    (void)state;
    expect_fills("mysql", "", cases, TU_COUNT(cases));
}

static void the_session_decides_whether_a_default_is_certain(void **state)
{
    static const char *const cases[][3] = {
        {"SET NAMES binary;", "char(2) CHARSET latin1 DEFAULT 'é'", "VALUES"},
        {"SET NAMES binary;", "char(2) CHARSET latin1 DEFAULT 'e'", "e"},
        {"SET NAMES binary; SET NAMES utf8mb4;", "char CHARSET latin1 DEFAULT 'é'", "é"},
        {"SET NAMES latin1;", "char CHARSET utf8mb4 DEFAULT 'é'", "é"},
        {"SET NAMES latin1;", "char CHARSET utf8mb4 DEFAULT _utf8mb4'é'", "VALUES"},
        {"SET NAMES latin1;", "bit(16) DEFAULT 'é'", "VALUES"},
        {"SET NAMES ascii;", "varbinary(2) DEFAULT '?'", "VALUES"},
        {"SET NAMES swe7;", "char DEFAULT '['", "VALUES"},
        {"SET collation_connection = utf16_bin;", "varbinary(2) DEFAULT 'a'", "VALUES"},
        {"SET GLOBAL character_set_client = swe7;", "char DEFAULT '['", "["},
        {"SET sql_mode = 'EMPTY_STRING_IS_NULL';", "char DEFAULT ''", "VALUES"},
        {"SET sql_mode = 'ANSI_QUOTES';", "char DEFAULT \"a\"", "VALUES"},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++)
        expect_fills("mysql", cases[i][0], &(parser_case){cases[i][1], cases[i][2]}, 1);
}

static void what_touches_no_table_is_passed_over(void **state)
{
    static const parser_case cases[] = {
        {"\xEF\xBB\xBF/*M!999999\\- sandbox */\r\n# ;'\r\n-- ;'\r\n/*M!100100 DROP TABLE t */;\r\n",
         "DROP t"},
        {"SELECT 1--1; /* DROP TABLE t; */ INSERT INTO t VALUES ('\\';', \"\"\";\")", ""},
        {"DELIMITER $$\nCREATE PROCEDURE p() BEGIN DROP TABLE t; END$$\nSELECT 1; TRUNCATE t$$\n"
         "delimiter ;\nDROP TABLE t;",
         "TRUNCATE t\nDROP t"},
        {"DELIMITER ;;\n/*!50003 CREATE*/ /*!50017 DEFINER=`a`@`b`*/ /*!50003 TRIGGER g BEFORE "
         "INSERT ON t FOR EACH ROW BEGIN SET @a = 1; END */;;\nDELIMITER ;\nDROP TABLE t",
         "DROP t"},
        {"CREATE PROCEDURE p() BEGIN IF 1 THEN DROP TABLE t; END IF; CASE WHEN 1 THEN DO 1;"
         " END CASE; END; TRUNCATE t",
         "TRUNCATE t"},
        {"SET sql_mode = 'NO_BACKSLASH_ESCAPES'; SELECT '\\'; DROP TABLE t", "DROP t"},
        {"PREPARE s FROM @ddl",
         "line 1: a prepared statement is skipped; what it does to tables cannot be known\n"},
    };
    (void)state;
    EXPECT_OUTCOMES("mysql", KNOWN, cases);
}

static void errors_have_a_place_and_quote_no_string(void **state)
{
    static const parser_case cases[] = {
        {"\n  CREAT TABLE u (a int)", "line 2, column 3: unexpected \"CREAT\""},
        {"CREATE TABLE u (a int \"secret\")", "line 1, column 23: unexpected string"},
        {"CREATE TABLE u (a integr)", "line 1, column 19: there is no type \"integr\""},
        {"CREATE TABLE u (a varchar)", "line 1, column 19: this type needs a length"},
        {"CREATE TABLE u (a decimal(2,3))",
         "line 1, column 26: these numbers do not suit the type"},
        {"CREATE TABLE u (a int, A int)",
         "line 1, column 24: table \"u\" already has a column \"A\""},
        {"ALTER TABLE t MODFY v int", "line 1, column 15: unexpected \"MODFY\""},
        {"ALTER TABLE t ADD a int AFTER z", "line 1, column 31: table \"t\" has no column \"z\""},
        {"SELECT 'secret\\'", "line 1, column 8: this string is never closed"},
        {"/*!50100 SELECT 1", "line 1, column 1: this comment is never closed"},
        {"DELIMITER\n", "line 1, column 1: DELIMITER names no delimiter"},
    };
    (void)state;
    EXPECT_OUTCOMES("mysql", KNOWN, cases);
}

int run_mysql_tests(void)
{
    const struct CMUnitTest mysql[] = {
        cmocka_unit_test(each_type_has_one_spelling),
        cmocka_unit_test(tables_are_created),
        cmocka_unit_test(tables_are_altered),
        cmocka_unit_test(a_retype_is_plain_only_if_it_keeps_every_value),
        cmocka_unit_test(an_added_column_tells_the_value_of_old_rows),
        cmocka_unit_test(the_session_decides_whether_a_default_is_certain),
        cmocka_unit_test(what_touches_no_table_is_passed_over),
        cmocka_unit_test(errors_have_a_place_and_quote_no_string),
    };
    return cmocka_run_group_tests(mysql, NULL, NULL);
}
