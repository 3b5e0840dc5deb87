/* What both grammars are built with: names, the lookup of keywords, and macros for actions. */
#ifndef COMMON_DDL_SYNTAX_H
#define COMMON_DDL_SYNTAX_H

#include "common/ddl/reader.h"

typedef struct ddl_name {
    const char *space; /* NULL if it is not qualified */
    const char *name;
    size_t at;
    bool only; /* without the tables that inherit from it */
    struct ddl_name *next;
} ddl_name;

typedef struct ddl_list {
    ddl_name *first, *last;
} ddl_list;

ddl_list ddl_list_add(tu_arena *arena, ddl_list list, ddl_name name);

/* A grammar's keywords and signs are the tokens that it writes in quotes, so no second list has to
 * be kept in step with it. */
typedef struct ddl_vocabulary {
    struct ddl_entry *entries;
    size_t count;
} ddl_vocabulary;

/* `name` is borrowed. */
void ddl_vocabulary_add(ddl_vocabulary *v, const char *name, int symbol);
void ddl_vocabulary_free(ddl_vocabulary *v);
/* The symbol of a word or sign, or `otherwise`. A word after a dot is never a keyword. */
int ddl_vocabulary_find(const ddl_vocabulary *v, const ddl_reader *r, size_t at, int otherwise);

/* The rest is for the actions of a grammar whose reader is `r`. A location is a token's index. */
#define DDL_HERE (yychar < 0 ? r->at : yylloc) /* yychar is the lookahead, if there is one */
#define YYLLOC_DEFAULT(place, parts, count) ((place) = (count) ? (parts)[1] : DDL_HERE)
#define DDL_SKIP_TO(index) (r->at = (index), yyclearin)
#define DDL_CHECK(call)                                                                            \
    do {                                                                                           \
        if ((call) != TU_OK)                                                                       \
            YYABORT;                                                                               \
    } while (0)

#endif
