/* The script for an administrator, who on a managed server is no superuser. */
#ifndef POSTGRES_SCRIPT_H
#define POSTGRES_SCRIPT_H

#include "source/postgres/source.h"

/* A report that collects findings, to pass them on with their SQL wrapped in transactions. */
typedef struct script {
    tu_report public;
    tu_arena *arena;
    struct finding *findings;
    size_t count;
} script;

script script_new(void);
/* Passes the findings on and frees the script. Their statements become one transaction, in which
 * the administrator is a member of the roles that own the publication's tables and those in
 * `setup`, which may be NULL. */
void script_end(script *sc, source *s, const tu_setup *setup, tu_report *report);
/* A function's body, in dollar quotes. */
const char *script_quote(tu_arena *arena, const char *body);
/* Statements that the script skips with this warning if the administrator may not run them. */
const char *script_if_allowed(tu_arena *arena, const char *sql, const char *warning);

#endif
