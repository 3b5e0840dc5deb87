/* MariaDB hides a foreign key's actions in information_schema from a read-only user, so they are
 * taken from SHOW CREATE TABLE. That needs no privilege on the parent table either. */
#include "source/mysql/cascades.h"

#include <fnmatch.h>
#include <stdlib.h>

#define CONSTRAINT_LINE "\n  CONSTRAINT `"
#define CHANGING_ACTIONS "('CASCADE', 'SET NULL')"

bool cascades_are_accepted(const source *s, const char *qualified)
{
    const tu_node *globs = s->config->accepted_cascades;
    char *name = tu_name_fold(qualified, s->table_letters);
    bool is_accepted = false;
    for (size_t i = 0; globs && i < globs->count; i++) {
        char *glob = tu_name_fold(globs->items[i]->text, s->table_letters);
        is_accepted |= strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
        free(glob);
    }
    free(name);
    return is_accepted;
}

/* The actions end a constraint's line, after the parent's columns. */
static const char *find_cascade(const char *definition, int *size)
{
    const char *line = strstr(definition, CONSTRAINT_LINE);
    for (const char *at = line; at && (at = strstr(at + 1, "`) ON "));) {
        size_t rest = strcspn(at, ",\n");
        for (const char *next; (next = strstr(line + 1, CONSTRAINT_LINE)) && next < at;)
            line = next;
        if (memmem(at, rest, " CASCADE", strlen(" CASCADE")) ||
            memmem(at, rest, " SET NULL", strlen(" SET NULL"))) {
            line += strspn(line, "\n ");
            *size = (int)(at + rest - line);
            return line;
        }
    }
    return NULL;
}

tu_status cascades_refuse(const char *definition, const char *qualified, tu_error *err)
{
    int size;
    const char *constraint = find_cascade(definition, &size);
    if (!constraint)
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE, CASCADE_UNLOGGED ": %.*s", size, constraint);
    return tu_error_hint(err,
                         "Change the action to RESTRICT, use MySQL 9.6 or later without "
                         "innodb_native_foreign_keys, or accept that the target keeps stale rows "
                         "by listing %s under the source's \"accept_unlogged_cascades\".",
                         qualified);
}

tu_status cascades_look_up(my_link *l, const tu_schema *table, tu_error *err)
{
    tu_arena *arena = tu_arena_new();
    tu_status st = link_one(l, err, "SHOW CREATE TABLE %s", quoted_table(arena, table));
    tu_arena_free(arena);
    if (st == TU_OK)
        return cascades_refuse(link_text(l, 1), table->qualified, err);
    bool is_out_of_reach = l->code == ER_NO_SUCH_TABLE || l->code == ER_BAD_DB_ERROR ||
                           l->code == ER_TABLEACCESS_DENIED_ERROR;
    return is_out_of_reach ? TU_OK : st;
}

/* Flags the tables that may have a cascading foreign key. */
static tu_status flag_children(source *s, const char *space, catalog *c, tu_error *err)
{
    my_link *l = &s->control;
    TU_TRY(link_run(l, err, "SELECT %s = %s",
                    l->server.is_mariadb
                        ? "TABLE_SCHEMA, TABLE_NAME FROM information_schema.KEY_COLUMN_USAGE WHERE "
                          "REFERENCED_TABLE_NAME IS NOT NULL AND TABLE_SCHEMA"
                        : "CONSTRAINT_SCHEMA, TABLE_NAME FROM "
                          "information_schema.REFERENTIAL_CONSTRAINTS WHERE (DELETE_RULE "
                          "IN " CHANGING_ACTIONS " OR UPDATE_RULE IN " CHANGING_ACTIONS
                          ") AND CONSTRAINT_SCHEMA",
                    quoted_text(c->arena, space)));
    while (link_next(l)) {
        char *qualified = tu_name_qualify(link_text(l, 0), link_text(l, 1));
        listed_table *t = catalog_find(c, qualified);
        if (t && t->source_schema && strcmp(t->space, space) == 0)
            t->has_unlogged_cascade = !cascades_are_accepted(s, qualified);
        free(qualified);
    }
    return TU_OK;
}

tu_status cascades_note(source *s, const char *space, catalog *c, tu_error *err)
{
    if (s->control.server.logs_cascades)
        return TU_OK;
    TU_TRY(flag_children(s, space, c, err));
    for (listed_table *t = c->tables; t < c->tables + c->count; t++) {
        if (!t->has_unlogged_cascade || strcmp(t->space, space) != 0)
            continue;
        tu_status st = cascades_look_up(&s->control, t->source_schema, err);
        if (st != TU_OK && st != TU_E_TABLE)
            return st;
        t->has_unlogged_cascade = st == TU_E_TABLE;
    }
    return TU_OK;
}
