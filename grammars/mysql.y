/* One statement of MySQL or MariaDB, as far as it affects tables. It builds a my_statement.
 *
 * What does not matter is not parsed: `group`, `rest` and similar rules move the reader past it. An
 * empty rule of that kind is the only reduction of its state, so it is taken for every token that
 * no other rule matches, and its action decides whether that token is allowed. */
%require "3.8"
%expect 0
%define api.prefix {my_yy}
%define api.pure full
%define api.token.raw
%define api.token.prefix {TOKEN_}
%define api.value.type union
%define api.location.type {size_t}
%define parse.error detailed
%define lr.default-reduction most
%locations
%param {ddl_reader *r} {my_statement *s}

%code top {
#include "parser/mysql/tree.h"
}

%code {
static int yylex(YYSTYPE *value, YYLTYPE *place, ddl_reader *r, my_statement *s);
static void yyerror(const YYLTYPE *place, ddl_reader *r, my_statement *s, const char *message);

#define ONE(name) ddl_list_add(r->arena, (ddl_list){0}, name)
#define ACT(verb, name) my_add_action(r, s, verb, name)
#define NO_NAME(index) ((ddl_name){.at = (index)})
#define COLUMN (s->column)
#define TYPE (s->column->type)

static const char other_statements[] =
    "( ANALYZE BACKUP BEGIN BINLOG CACHE CALL CHANGE CHARSET CHECK CHECKSUM CLONE COMMIT "
    "DEALLOCATE DELETE DESC DESCRIBE DO EXECUTE EXPLAIN FLUSH GET GRANT HANDLER HELP IMPORT "
    "INSERT INSTALL KILL LOAD LOCK OPTIMIZE PREPARE PURGE RELEASE REPAIR REPLACE RESET RESIGNAL "
    "RESTART REVOKE ROLLBACK SAVEPOINT SELECT SET SHOW SHUTDOWN SIGNAL SOURCE START STOP TABLE "
    "UNINSTALL UNLOCK UPDATE VALUES WITH XA";
static const char other_objects[] =
    "AGGREGATE EVENT FULLTEXT FUNCTION INDEX INSTANCE LIBRARY LOGFILE PACKAGE PREPARE PROCEDURE "
    "RESOURCE ROLE SEQUENCE SERVER SPATIAL TABLESPACE TRIGGER UNDO UNIQUE USER VECTOR VIEW";
}

/* All tokens that are not declared here are keywords and signs, and stand for their own text. */
%token WORD QUOTED STRING NUMBER SIGN
%token CHARACTER_SET WITH_SYSTEM
%token DOUBLE_QUOTED /* a string, or under ANSI_QUOTES a name */
%token ONLY_A_TYPE   /* comes first when the text is no statement but a type */

/* In a column's definition, UNIQUE KEY is not UNIQUE and then KEY, the primary key. */
%precedence "UNIQUE"
%precedence "KEY"

%nterm <ddl_name> name qualified new_name old_name key_part
%nterm <ddl_list> names key_parts renamings
%nterm <size_t> maybe_group
%nterm <bool> maybe_exists
%nterm <const char *> type_name charset_name
%nterm <ddl_span> value

%%

statement:
    other_statement
  | ONLY_A_TYPE only_a_type type attributes
  | "USE" name                          { s->kind = MY_USE; s->name = $2; }
  | create_statement
  | alter_statement
  | drop_statement
  | "RENAME" table_word if_exists renamings     { s->kind = MY_RENAME; s->names = $4; }
  | "RENAME" other_object
  | "TRUNCATE" maybe_table qualified wait       { s->kind = MY_TRUNCATE; s->name = $3; }
  ;

only_a_type: %empty { s->column = ACT(MY_ADD_COLUMN, NO_NAME(0)); };

other_statement: %empty { DDL_CHECK(ddl_expect(r, @$, other_statements)); DDL_SKIP_TO(r->count); };
other_object:    %empty { DDL_CHECK(ddl_expect(r, @$, other_objects)); DDL_SKIP_TO(r->count); };

/* Old and new names in turn. */
renamings:
    qualified wait "TO" qualified       { $$ = ddl_list_add(r->arena, ONE($1), $4); }
  | renamings "," qualified wait "TO" qualified
                        { $$ = ddl_list_add(r->arena, ddl_list_add(r->arena, $1, $3), $6); }
  ;

wait: %empty | "NOWAIT" | "WAIT" NUMBER;

/* CREATE */

create_statement:
    create other_object
  | create "TABLE" new_name table_body  { s->kind = MY_CREATE_TABLE; s->name = $3; }
  | create no_table new_name rest       { s->kind = MY_CREATE_OTHER; s->name = $3; }
  | create database new_name rest       { s->kind = MY_CREATE_DATABASE; s->name = $3;
                                          s->charset = my_find_charset(r, @4); }
  ;

create:
    "CREATE"
  | "CREATE" "OR" "REPLACE"             { s->replaces = true; }
  | create "TEMPORARY"                  { s->temporary = true; }
  | create definer
  ;

definer: definer_word { DDL_SKIP_TO(my_definer_end(r, @1)); };
definer_word: "ALGORITHM" | "DEFINER" | "SQL";
no_table: "VIEW" | "SEQUENCE";
database: "DATABASE" | "SCHEMA";

table_body:
    like
  | "(" like ")"
  | "(" elements ")"
  | "(" elements ")" table_tail
  | table_tail
  ;

like: "LIKE" qualified { s->model = $2; };

table_tail: options | options after_options | after_options;
after_options: partition_by | partition_by query | query | "(" query;

query: query_word rest { s->from_query = true; };
query_word: "AS" | "SELECT" | "IGNORE" | "REPLACE" | "TABLE" | "VALUES" | "WITH";

partition_by: "PARTITION" "BY" { DDL_SKIP_TO(ddl_find(r, @2, "AS SELECT IGNORE REPLACE")); };

options: option | options option | options "," option;
option:
    maybe_default charset maybe_equals charset_name   { s->charset = $4; }
  | maybe_default "COLLATE" maybe_equals charset_name
                        { s->charset = s->charset ? s->charset : my_charset_of(r, $4); }
  | WITH_SYSTEM "VERSIONING"          { s->unseen |= TU_UNSEEN_VALUES; }
  | option_word                         { size_t end;
                                          DDL_CHECK(my_skip_option(r, s, @1, &end));
                                          DDL_SKIP_TO(end); }
  ;

option_word: WORD | QUOTED | "ALGORITHM" | "AUTO_INCREMENT" | "INDEX" | "SEQUENCE";
charset: "CHARSET" | CHARACTER_SET;
maybe_default: %empty | "DEFAULT";
maybe_equals: %empty | "=";
charset_name: charset_word { $$ = my_charset_name(r, @1); };
charset_word: any_name | STRING | "BINARY" | "DEFAULT";

elements: element | elements "," element;
element: column | constraint;

/* Columns and constraints */

column: column_name type attributes;
column_name: name { s->column = ACT(MY_ADD_COLUMN, $1); };

type: type_name maybe_group { TYPE.name = $1; TYPE.at = @1; TYPE.group = $2; };
type_name:
    type_word                           { $$ = ddl_lower(ddl_text(r, @1)); }
  | "DOUBLE" "PRECISION"                { $$ = "double"; }
  | character                           { $$ = "char"; }
  | varying                             { $$ = "varchar"; }
  | "NCHAR"                             { $$ = "nchar"; }
  | "NATIONAL" character                { $$ = "nchar"; }
  | "NATIONAL" varying                  { $$ = "nvarchar"; }
  | "NCHAR" "VARCHAR"                   { $$ = "nvarchar"; }
  | "NCHAR" "VARYING"                   { $$ = "nvarchar"; }
  | "LONG"                              { $$ = "mediumtext"; }
  | "LONG" varying                      { $$ = "mediumtext"; }
  | "LONG" "VARBINARY"                  { $$ = "mediumblob"; }
  ;
type_word: WORD | "BINARY" | "DOUBLE" | "SERIAL" | "SET" | "VARBINARY" | "VECTOR";
character: "CHAR" | "CHARACTER";
varying: "VARCHAR" | character "VARYING";

attributes: %empty | attributes attribute;
attribute:
    "UNSIGNED"                          { TYPE.is_unsigned = true; }
  | "ZEROFILL"                          { TYPE.is_unsigned = TYPE.zerofill = true; }
  | "SIGNED"
  | "BINARY"
  | "BYTE"                              { TYPE.charset = "binary"; }
  | "ASCII"                             { TYPE.charset = "latin1"; }
  | "UNICODE"                           { TYPE.charset = "ucs2"; }
  | charset charset_name                { TYPE.charset = $2; }
  | "COLLATE" charset_name { TYPE.charset = TYPE.charset ? TYPE.charset : my_charset_of(r, $2); }
  | "NULL"                              { COLUMN->not_null = false; COLUMN->says_null = true; }
  | "NOT" "NULL"                        { COLUMN->not_null = true; }
  | "NOT" WORD                          { DDL_CHECK(ddl_expect(r, @2, "ENFORCED SECONDARY")); }
  | "DEFAULT" value                     { COLUMN->value = $2; }
  | "AUTO_INCREMENT"                    { COLUMN->computed = COLUMN->not_null = true; }
  | "SERIAL" "DEFAULT" WORD             { COLUMN->computed = COLUMN->not_null = true; }
  | "UNIQUE"
  | "UNIQUE" "KEY"
  | "KEY"                               { my_add_inline_key(r, s); }
  | "PRIMARY" "KEY"                     { my_add_inline_key(r, s); }
  | as group                            { COLUMN->computed = true; }
  | as "ROW" WORD                       { COLUMN->computed = COLUMN->not_null = true; }
  | maybe_constraint "CHECK" group
  | maybe_constraint "REFERENCES" qualified maybe_group
  | "ON" WORD reaction
  | WITH_SYSTEM "VERSIONING"
  | "WITHOUT" "SYSTEM" "VERSIONING"
  | WORD                                { size_t end;
                                          DDL_CHECK(my_skip_attribute(r, @1, &end));
                                          DDL_SKIP_TO(end); }
  ;

as: "AS" | "GENERATED" "ALWAYS" "AS";
reaction: "SET" "NULL" | "SET" "DEFAULT" | "NO" WORD | value;

maybe_constraint: %empty | constraint_name;
constraint_name: "CONSTRAINT" | "CONSTRAINT" name | "CONSTRAINT" "IF" "NOT" "EXISTS" name;

constraint:
    maybe_constraint "PRIMARY" "KEY" before_parts "(" key_parts ")" item_rest
                                        { ACT(MY_ADD_PRIMARY, NO_NAME(@2))->columns = $6;
                                          s->last->optional = ddl_is(r, @4, "IF"); }
  | maybe_constraint constraint_word item_rest
  | index_word item_rest
  | "VECTOR" key_word item_rest
  | "VECTOR" group item_rest
  | "PERIOD" "FOR" name "(" name "," name ")"
                        { ACT(MY_PERIOD, $3)->columns = ddl_list_add(r->arena, ONE($7), $5); }
  ;

constraint_word: "UNIQUE" | "FOREIGN" | "CHECK";
key_word: "KEY" | "INDEX";
index_word: key_word | "FULLTEXT" | "SPATIAL";
before_parts: %empty { DDL_SKIP_TO(ddl_find(r, @$, "( , )")); };
key_parts:
    key_part                            { $$ = ONE($1); }
  | key_parts "," key_part              { $$ = ddl_list_add(r->arena, $1, $3); }
  ;
key_part: name item_rest { $$ = $1; };

/* ALTER */

alter_statement:
    alter other_object
  | alter "TABLE" old_name wait alterations { s->kind = MY_ALTER_TABLE; s->name = $3; }
  | alter database rest                     { s->kind = MY_ALTER_DATABASE;
                                              s->name = my_altered_database(r, @3);
                                              s->charset = my_find_charset(r, @3); }
  ;

/* IGNORE deletes the rows that a new key would refuse, and coerces values that do not fit. */
alter:
    "ALTER" | alter "ONLINE" | alter definer
  | alter "IGNORE"                      { s->unseen |= TU_UNSEEN_VALUES; }
  ;

alterations:
    %empty | changes | repartition | changes repartition
  | partition_change | changes "," partition_change;
changes: change | changes "," change;
repartition: "PARTITION" "BY" rest | "REMOVE" rest;

change:
    "ADD" added
  | "ADD" "COLUMN" added
  | "ADD" constraint
  | "ADD" "SYSTEM" "VERSIONING"         { s->unseen |= TU_UNSEEN_VALUES; }
  | "MODIFY" maybe_column maybe_exists column position
                                        { COLUMN->verb = MY_CHANGE_COLUMN; COLUMN->optional = $3;
                                          COLUMN->old = COLUMN->column; }
  | "CHANGE" maybe_column maybe_exists name column position
                                        { COLUMN->verb = MY_CHANGE_COLUMN; COLUMN->optional = $3;
                                          COLUMN->old = $4; }
  | "DROP" dropped
  | "ALTER" altered_column item_rest    { DDL_CHECK(ddl_expect(r, @3, "SET DROP")); }
  | "ALTER" key_word item_rest
  | "ALTER" "CHECK" item_rest
  | "ALTER" "CONSTRAINT" item_rest
  | "RENAME" "COLUMN" maybe_exists name "TO" name
                                        { ACT(MY_RENAME_COLUMN, $6)->old = $4;
                                          s->last->optional = $3; }
  | "RENAME" key_word item_rest
  | "RENAME" rename_to qualified        { s->to = $3; }
  | "CONVERT" "TO" charset charset_name collation
                                        { s->charset = $4; s->converts = true; }
  | validation WORD                     { DDL_CHECK(ddl_expect(r, @2, "VALIDATION")); }
  | spaced_options
  ;

spaced_options: option | spaced_options option;
validation: "WITH" | "WITHOUT";
rename_to: %empty | "TO" | "AS" | "=";
collation: %empty | "COLLATE" charset_name;

added:
    column position
  | "(" elements ")"
  | "IF" "NOT" "EXISTS" column position { COLUMN->optional = true; }
  | "IF" "NOT" "EXISTS" "(" optional_columns ")"
  ;
optional_columns: optional_column | optional_columns "," optional_column;
optional_column: column { COLUMN->optional = true; };

position:
    %empty
  | "FIRST"                             { COLUMN->moves = true; }
  | "AFTER" name                        { COLUMN->moves = true; COLUMN->after = $2; }
  ;

altered_column:
    name                                { ACT(MY_NAME_COLUMN, $1); }
  | "COLUMN" maybe_exists name          { ACT(MY_NAME_COLUMN, $3)->optional = $2; }
  ;

dropped:
    name behavior                       { ACT(MY_DROP_COLUMN, $1); }
  | "IF" "EXISTS" name behavior         { ACT(MY_DROP_COLUMN, $3)->optional = true; }
  | "COLUMN" maybe_exists name behavior { ACT(MY_DROP_COLUMN, $3)->optional = $2; }
  | "PRIMARY" "KEY"                     { ACT(MY_DROP_PRIMARY, NO_NAME(@1)); }
  | key_word dropped_index
  | "CONSTRAINT" dropped_index
  | "FOREIGN" item_rest
  | "CHECK" item_rest
  | "PERIOD" maybe_exists "FOR" item_rest
  | "SYSTEM" "VERSIONING"               { s->unseen |= TU_UNSEEN_VALUES; }
  ;

dropped_index: maybe_exists name { if (ddl_among($2.name, strlen($2.name), "PRIMARY"))
                                       ACT(MY_DROP_PRIMARY, $2); };
behavior: %empty | "RESTRICT" | "CASCADE";

partition_change:
    "ADD" "PARTITION" rest
  | "CHECK" "PARTITION" rest
  | "DROP" "PARTITION" rest             { s->unseen |= TU_UNSEEN_DETACHED; }
  | "TRUNCATE" "PARTITION" rest         { s->unseen |= TU_UNSEEN_TRUNCATED; }
  | "EXCHANGE" "PARTITION" name "WITH" "TABLE" qualified rest
                                        { s->partition_move = MY_EXCHANGE; s->partner = $6; }
  | "CONVERT" "PARTITION" name "TO" "TABLE" qualified
                                        { s->partition_move = MY_SPLIT_OFF; s->partner = $6; }
  | "CONVERT" "TABLE" qualified "TO" "PARTITION" rest
                                        { s->partition_move = MY_TAKE_IN; s->partner = $3; }
  ;

/* DROP */

drop_statement:
    "DROP" other_object
  | "DROP" dropped_kind if_exists names wait behavior { s->names = $4; }
  | "DROP" database old_name                          { s->kind = MY_DROP_DATABASE; s->name = $3; }
  | "DROP" "INDEX" dropped_index "ON" qualified rest  { s->kind = MY_ALTER_TABLE; s->name = $5; }
  ;

dropped_kind:
    table_word                          { s->kind = MY_DROP_TABLE; }
  | no_table                            { s->kind = MY_DROP_OTHER; }
  | "TEMPORARY" dropped_kind            { s->temporary = true; }
  ;

/* Skipped text */

group: "(" { DDL_SKIP_TO(ddl_next(r, @1)); };
maybe_group: %empty { $$ = 0; } | group { $$ = @1; };
rest: %empty { DDL_SKIP_TO(r->count); };
item_rest: %empty { DDL_SKIP_TO(ddl_find(r, @$, ", )")); };
value: %empty { $$.first = @$; DDL_CHECK(my_skip_value(r, @$, &$$.end)); DDL_SKIP_TO($$.end); };

/* Names */

table_word: "TABLE" | "TABLES";
maybe_table: %empty | "TABLE";
maybe_column: %empty | "COLUMN";
maybe_exists: %empty { $$ = false; } | "IF" "EXISTS" { $$ = true; };
if_exists: maybe_exists { s->optional = $1; };
old_name: if_exists qualified { $$ = $2; };
new_name: qualified | "IF" "NOT" "EXISTS" qualified { $$ = $4; s->optional = true; };

names:
    qualified                           { $$ = ONE($1); }
  | names "," qualified                 { $$ = ddl_list_add(r->arena, $1, $3); }
  ;
qualified: name | name "." name { $$ = (ddl_name){$1.name, $3.name, $1.at}; };

name: any_name { $$ = (ddl_name){.name = my_name(r, @1), .at = @1}; };

/* Every keyword of this grammar that one of the servers does not reserve is here. */
any_name:
    WORD | QUOTED | DOUBLE_QUOTED
  | "AFTER" | "ALGORITHM" | "ALWAYS" | "ASCII" | "AUTO_INCREMENT" | "BYTE" | "CHARSET"
  | "DATABASE" | "DEFINER" | "EXCHANGE" | "FIRST" | "GENERATED" | "MODIFY" | "NATIONAL" | "NCHAR"
  | "NO" | "NOWAIT" | "ONLINE" | "PERIOD" | "REMOVE" | "ROW" | "SCHEMA" | "SEQUENCE" | "SERIAL"
  | "SIGNED" | "SYSTEM" | "TABLES" | "TEMPORARY" | "TRUNCATE" | "UNICODE" | "VECTOR"
  | "VERSIONING" | "VIEW" | "WAIT" | "WITHOUT";

%%

/* Two pairs of words count as one token, since their first word alone would not decide a rule. */
static int read_word(ddl_reader *r, const my_statement *s, size_t at)
{
    if (ddl_is(r, at, "CHAR CHARACTER") && ddl_is(r, at + 1, "SET")) {
        r->at++;
        return TOKEN_CHARACTER_SET;
    }
    if (ddl_is(r, at, "WITH") && ddl_is(r, at + 1, "SYSTEM") && ddl_is(r, at + 2, "VERSIONING")) {
        r->at++;
        return TOKEN_WITH_SYSTEM;
    }
    return ddl_vocabulary_find(s->vocabulary, r, at, TOKEN_WORD);
}

static int yylex(YYSTYPE *value, YYLTYPE *place, ddl_reader *r, my_statement *s)
{
    (void)value;
    *place = r->at;
    if (s->only_a_type) {
        s->only_a_type = false;
        return TOKEN_ONLY_A_TYPE;
    }
    switch (ddl_kind_at(r, r->at++)) {
    case DDL_END:
        return TOKEN_YYEOF;
    case DDL_WORD:
        return read_word(r, s, *place);
    case DDL_SIGN:
        return ddl_vocabulary_find(s->vocabulary, r, *place, TOKEN_SIGN);
    case DDL_QUOTED:
        return TOKEN_QUOTED;
    case DDL_NUMBER:
        return TOKEN_NUMBER;
    default:
        return r->text[ddl_token_at(r, *place)->offset] == '"' ? TOKEN_DOUBLE_QUOTED : TOKEN_STRING;
    }
}

/* Bison's message is not used: it knows neither the words nor the rules that skip text. */
static void yyerror(const YYLTYPE *place, ddl_reader *r, my_statement *s, const char *message)
{
    (void)s;
    (void)message;
    ddl_describe_unexpected(r, *place);
}

void my_vocabulary_fill(ddl_vocabulary *vocabulary)
{
    for (int symbol = TOKEN_ONLY_A_TYPE + 1; symbol < YYNTOKENS; symbol++)
        ddl_vocabulary_add(vocabulary, yysymbol_name((yysymbol_kind_t)symbol), symbol);
}

tu_status my_parse(ddl_reader *r, my_statement *s)
{
    return yyparse(r, s) == 0 ? TU_OK : TU_E_INVALID;
}
