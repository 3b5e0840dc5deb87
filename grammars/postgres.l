/* Splits PostgreSQL's SQL into statements and generic tokens, as psql does. */
%top{
#include "parser/postgres/tree.h"

#include <stdlib.h>
}

%option reentrant prefix="pg_yy" extra-type="pg_scanner *"
%option 8bit case-insensitive never-interactive warn nodefault
%option noyywrap noinput nounput noyyalloc noyyrealloc noyyfree

%{
#define YY_DECL static tu_status scan(yyscan_t yyscanner, pg_scanner *s, ddl_reader *r)
#define OFFSET ((size_t)(yytext - r->copy))
#define PUSH(kind) TU_TRY(ddl_push(r, kind, OFFSET, (size_t)yyleng))
#define UNCLOSED(offset, what) return ddl_fail_at_offset(r, offset, "this %s is never closed", what)

static void follow_body(pg_scanner *s, const ddl_reader *r);
static bool reads_rows(const ddl_reader *r);
%}

%x COMMENT DOLLAR ROWS
%s BACKSLASHES

letter   [a-z_\x80-\xff]
digits   [0-9]+(_[0-9]+)*
tag      \$({letter}({letter}|[0-9])*)?\$
/* Two strings with only a line break between them are one. */
joint    '[ \t\f\r]*\n[ \t\f\r\n]*'
plain    '([^']|''|{joint})*'
escaped  '([^'\\]|\\(.|\n)|''|{joint})*'
quoted   \"([^"]|\"\")*\"
uescape  [ \t\r\n]*uescape[ \t\r\n]*'[^']'

%%

%{
    size_t start = 0, size = 0, depth = 0;
    int normal = s->backslashes ? BACKSLASHES : INITIAL;
    BEGIN(s->rows_follow ? ROWS : normal);
    s->rows_follow = false;
%}

[ \t\r\n\f\v]+|--[^\r\n]*  ;

"/*"                    { start = OFFSET, depth = 1; BEGIN(COMMENT); }
<COMMENT>"/*"           { depth++; }
<COMMENT>"*/"           { if (--depth == 0) BEGIN(normal); }
<COMMENT>[^*/]+|.       ;
<COMMENT><<EOF>>        { UNCLOSED(start, "comment"); }

{tag}                   { start = OFFSET, size = (size_t)yyleng; BEGIN(DOLLAR); }
<DOLLAR>{tag}           {
                            if ((size_t)yyleng == size && !memcmp(yytext, r->text + start, size)) {
                                TU_TRY(ddl_push(r, DDL_STRING, start, OFFSET + size - start));
                                BEGIN(normal);
                            } else {
                                yyless(yyleng - 1); /* its last $ may begin the closing tag */
                            }
                        }
<DOLLAR>[^$]+|\$        ;
<DOLLAR><<EOF>>         { UNCLOSED(start, "string"); }

<INITIAL>n?{plain}      |
<BACKSLASHES>n?{escaped} |
e{escaped}              |
u&{plain}{uescape}?     { PUSH(DDL_STRING); }
[bx]{plain}             { PUSH(DDL_BITS); }
{quoted}                |
u&{quoted}{uescape}?    {
                            if (yyleng == 2)
                                return ddl_fail_at_offset(r, OFFSET, "a name cannot be empty");
                            PUSH(DDL_QUOTED);
                        }
e?'                     { UNCLOSED(OFFSET, "string"); }
\"                      { UNCLOSED(OFFSET, "name"); }

{letter}({letter}|[0-9$])*  { PUSH(DDL_WORD); follow_body(s, r); }
({digits}(\.{digits}?)?|\.{digits})(e[-+]?[0-9]+)?  |
0[xob][0-9a-f_]+        { PUSH(DDL_NUMBER); }

    /* psql's own commands. Those that send the query end it. */
\\copy[ \t].*from[ \t]+stdin.*  { BEGIN(ROWS); }
\\g(x|set|exec)?([ \t\r].*)?    { return ddl_end(r, OFFSET); }
\\[^;\n].*              ;
\\                      ;

<ROWS>\n\\\.\r?$        { BEGIN(normal); }
<ROWS>.+|\n             ;

;                       {
                            if (!r->depth && !s->body) {
                                s->rows_follow = reads_rows(r);
                                return ddl_end(r, OFFSET);
                            }
                            PUSH(DDL_SIGN);
                        }
::|.                    { PUSH(DDL_SIGN); }

<INITIAL,BACKSLASHES,ROWS><<EOF>>  {
                            s->done = true;
                            if (s->body)
                                UNCLOSED(ddl_token_at(r, 0)->offset, "routine's body");
                            return ddl_end(r, r->size);
                        }

%%

/* Between BEGIN ATOMIC and its END, a semicolon does not end the statement. */
static void follow_body(pg_scanner *s, const ddl_reader *r)
{
    size_t at = r->count - 1;
    if (r->depth || at < 3)
        return;
    if (!s->body)
        s->body = ddl_is(r, at, "ATOMIC") && ddl_is(r, at - 1, "BEGIN") &&
                  ddl_is(r, ddl_is(r, 1, "OR") ? 3 : 1, "FUNCTION PROCEDURE");
    else if (!r->overlong && !ddl_is(r, at - 1, ". AS"))
        s->body += ddl_is(r, at, "CASE") - ddl_is(r, at, "END");
}

static bool reads_rows(const ddl_reader *r)
{
    return ddl_is(r, 0, "COPY") && ddl_is(r, ddl_find(r, 0, "FROM") + 1, "STDIN");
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

tu_status pg_scan(pg_scanner *s, ddl_reader *r)
{
    if (!s->flex) {
        /* The server accepts no NUL, and flex would rescan a token at each one. */
        const char *nul = memchr(r->text, 0, r->size);
        if (nul)
            return ddl_fail_at_offset(r, (size_t)(nul - r->text), "the text holds a NUL byte");
        yylex_init_extra(s, &s->flex);
        yy_scan_buffer(r->copy, r->size + 2, s->flex);
    }
    ddl_begin(r);
    return scan(s->flex, s, r);
}

void pg_scanner_free(pg_scanner *s)
{
    if (s->flex)
        yylex_destroy(s->flex);
}
