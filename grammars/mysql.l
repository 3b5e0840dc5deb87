/* Splits the SQL of MySQL and MariaDB into statements and generic tokens, as their clients do. No
 * pattern runs across a NUL, at which flex would rescan the token. */
%top{
#include "parser/mysql/tree.h"

#include <stdlib.h>
}

%option reentrant prefix="my_yy" extra-type="my_scanner *"
%option 8bit case-insensitive never-interactive warn nodefault
%option noyywrap noinput nounput noyyalloc noyyrealloc noyyfree

%{
#define YY_DECL static tu_status scan(yyscan_t yyscanner, my_scanner *s, ddl_reader *r)
#define OFFSET ((size_t)(yytext - r->copy))
#define PUSH(kind) TU_TRY(ddl_push(r, kind, OFFSET, (size_t)yyleng))
#define CLOSE(kind)                                                                                \
    TU_TRY(ddl_push(r, kind, start, OFFSET + 1 - start));                                          \
    BEGIN(INITIAL)
#define UNCLOSED(offset, what) return ddl_fail_at_offset(r, offset, "this %s is never closed", what)

/* A delimiter may be glued to a word, as in END$$, so it is looked for inside each token. */
#define STOP_AT_DELIMITER()                                                                        \
    size_t before = find_delimiter(s, r, OFFSET, (size_t)yyleng);                                  \
    if (before < (size_t)yyleng && yyleng > MAX_CUT_WORD)                                          \
        return ddl_fail_at_offset(r, OFFSET, "this word is too long");                             \
    if (before == 0) {                                                                             \
        size_t offset = OFFSET;                                                                    \
        yyless(0);                                                                                 \
        s->left = s->delimiter_size;                                                               \
        BEGIN(DELIMITER);                                                                          \
        return ddl_end(r, offset);                                                                 \
    }                                                                                              \
    yyless((int)before)

/* Versions from NO_SERVER on mark comments that only clients read. */
enum { MAX_CUT_WORD = 1024, MAX_DELIMITER = 15, NO_SERVER = 999999 };

static size_t find_delimiter(const my_scanner *s, const ddl_reader *r, size_t offset, size_t size);
static void follow_routine(my_scanner *s, const ddl_reader *r);
%}

%x COMMENT LINE SINGLE DOUBLE BACKTICK DELIMITER NEW_DELIMITER

blank    [ \t\r\f\v]
letter   [a-z0-9_$\x80-\xff]

%%

%{
    size_t start = 0;
%}

{blank}+                ;
\n                      {
                            /* The clients take USE without a delimiter. */
                            if (r->count == 2 && ddl_is(r, 0, "USE"))
                                return ddl_end(r, OFFSET);
                        }

#|--/[\0-\x20]          { BEGIN(LINE); }
<LINE>[^\n\0]+|\0       ;
<LINE>\n                { yyless(0); BEGIN(INITIAL); }

"/*"m?!([0-9]{5,6})?    {
                            start = OFFSET;
                            if (strtol(strchr(yytext, '!') + 1, NULL, 10) >= NO_SERVER)
                                BEGIN(COMMENT);
                            else
                                s->versioned = true, s->versioned_at = start;
                        }
"*/"                    {
                            if (!s->versioned) {
                                yyless(1);
                                PUSH(DDL_SIGN);
                            }
                            s->versioned = false;
                        }
"/*"                    { start = OFFSET; BEGIN(COMMENT); }
<COMMENT>"*/"           { BEGIN(INITIAL); }
<COMMENT>[^*\0]+|.      ;
<COMMENT><<EOF>>        { UNCLOSED(start, "comment"); }

'                       { start = OFFSET; BEGIN(SINGLE); }
\"                      { start = OFFSET; BEGIN(DOUBLE); }
`                       { start = OFFSET; BEGIN(BACKTICK); }
<SINGLE>[^'\\\0]+|''    |
<DOUBLE>[^"\\\0]+|\"\"  |
<BACKTICK>[^`\0]+|``    |
<SINGLE,DOUBLE>[\\\0]   ;
<SINGLE,DOUBLE>\\[^\0]  { if (s->plain_backslashes) yyless(1); }
<SINGLE>'               |
<DOUBLE>\"              { CLOSE(DDL_STRING); }
<BACKTICK>`             {
                            if (OFFSET == start + 1 && ddl_is(r, r->count - 1, "TABLE COLUMN ( ,"))
                                return ddl_fail_at_offset(r, start, "a name cannot be empty");
                            CLOSE(DDL_QUOTED);
                        }
<BACKTICK>\0            { return ddl_fail_at_offset(r, OFFSET, "a name cannot hold a NUL byte"); }
<SINGLE,DOUBLE><<EOF>>  { UNCLOSED(start, "string"); }
<BACKTICK><<EOF>>       { UNCLOSED(start, "name"); }

x'[0-9a-f]*'|b'[01]*'|0x[0-9a-f]+|0b[01]+  { PUSH(DDL_BITS); }
([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?  {
                            /* In shop.2fa the dot belongs to no number. */
                            const ddl_token *last = ddl_token_at(r, r->count - 1);
                            bool dot = *yytext == '.' && !ddl_is(r, r->count - 1, "DEFAULT") &&
                                       (last->kind == DDL_WORD || last->kind == DDL_QUOTED) &&
                                       last->offset + last->size == OFFSET;
                            if (dot)
                                yyless(1);
                            PUSH(dot ? DDL_SIGN : DDL_NUMBER);
                        }
{letter}+               {
                            if (!r->count && ddl_among(yytext, (size_t)yyleng, "DELIMITER")) {
                                start = OFFSET;
                                BEGIN(NEW_DELIMITER);
                                YY_BREAK
                            }
                            STOP_AT_DELIMITER();
                            PUSH(DDL_WORD);
                            follow_routine(s, r);
                        }

<NEW_DELIMITER>{blank}+ ;
<NEW_DELIMITER>[^\0-\x20]+  {
                            size_t quoted = yyleng > 2 && strchr("'\"`", *yytext);
                            s->delimiter = r->text + OFFSET + quoted;
                            s->delimiter_size = (size_t)yyleng - 2 * quoted;
                            if (s->delimiter_size > MAX_DELIMITER)
                                return ddl_fail_at_offset(r, OFFSET, "this delimiter is too long");
                            BEGIN(LINE);
                        }
<NEW_DELIMITER>.|\n     { return ddl_fail_at_offset(r, start, "DELIMITER names no delimiter"); }
<DELIMITER>.|\n         { if (--s->left == 0) BEGIN(INITIAL); }

\\g                     { return ddl_end(r, OFFSET); }
;                       {
                            bool usual = s->delimiter_size == 1 && *s->delimiter == ';';
                            if (!usual) {
                                STOP_AT_DELIMITER();
                            }
                            /* The server itself splits statements at semicolons, except in a
                             * routine's body. */
                            if (s->routine != MY_ROUTINE || (usual && s->blocks <= 0))
                                return ddl_end(r, OFFSET);
                            PUSH(DDL_SIGN);
                        }
.                       { STOP_AT_DELIMITER(); PUSH(DDL_SIGN); }

<INITIAL,LINE,DELIMITER,NEW_DELIMITER><<EOF>>  {
                            s->done = true;
                            if (s->versioned)
                                UNCLOSED(s->versioned_at, "comment");
                            if (s->blocks > 0 && *s->delimiter == ';' && s->delimiter_size == 1)
                                UNCLOSED(ddl_token_at(r, 0)->offset, "routine's body");
                            return ddl_end(r, r->size);
                        }

%%

/* How many bytes of a token come before a delimiter, or `size`. */
static size_t find_delimiter(const my_scanner *s, const ddl_reader *r, size_t offset, size_t size)
{
    size_t at = offset;
    while (at < offset + size &&
           (r->text[at] != *s->delimiter || r->size - at < s->delimiter_size ||
            memcmp(r->text + at, s->delimiter, s->delimiter_size) != 0))
        at++;
    return at - offset;
}

/* A routine from a binary log comes without DELIMITER, so its blocks are counted. */
static void follow_routine(my_scanner *s, const ddl_reader *r)
{
    size_t at = r->count - 1;
    if (s->routine == MY_NO_ROUTINE || r->depth || r->overlong || ddl_is(r, at - 1, ". @"))
        return;
    if (s->routine == MY_ROUTINE) {
        if (ddl_is(r, at - 1, "END"))
            s->blocks += ddl_is(r, at, "IF LOOP WHILE REPEAT FOR") - ddl_is(r, at, "END");
        else
            s->blocks += ddl_is(r, at, "BEGIN CASE") - ddl_is(r, at, "END");
    } else if (ddl_is(r, 0, "BEGIN") && ddl_is(r, 1, "NOT")) {
        s->routine = MY_ROUTINE;
        s->blocks = 1;
    } else if (!ddl_is(r, 0, "CREATE ALTER BEGIN") ||
               ddl_is(r, at, "TABLE VIEW INDEX DATABASE SCHEMA SEQUENCE USER ROLE SERVER")) {
        s->routine = MY_NO_ROUTINE;
    } else if (ddl_is(r, at, "PROCEDURE FUNCTION TRIGGER EVENT PACKAGE")) {
        s->routine = MY_ROUTINE;
    }
}

void *yyalloc(yy_size_t size, yyscan_t scanner)
{
    (void)scanner;
    return tu_alloc(size);
}

void *yyrealloc(void *memory, yy_size_t size, yyscan_t scanner)
{
    (void)scanner;
    return tu_realloc(memory, size);
}

void yyfree(void *memory, yyscan_t scanner)
{
    (void)scanner;
    free(memory);
}

tu_status my_scan(my_scanner *s, ddl_reader *r)
{
    if (!s->flex) {
        s->delimiter = ";";
        s->delimiter_size = 1;
        yylex_init_extra(s, &s->flex);
        yy_scan_buffer(r->copy, r->size + 2, s->flex);
    }
    s->routine = MY_UNDECIDED;
    s->blocks = 0;
    ddl_begin(r);
    return scan(s->flex, s, r);
}

void my_scanner_free(my_scanner *s)
{
    if (s->flex)
        yylex_destroy(s->flex);
}
