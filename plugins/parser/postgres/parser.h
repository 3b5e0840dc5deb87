/* The PostgreSQL parser: what it knows during one call, and how its parts call each other. */
#ifndef PARSER_POSTGRES_PARSER_H
#define PARSER_POSTGRES_PARSER_H

#include <string.h>

#include "common/ddl/draft.h"
#include "common/pg/codec.h"
#include "parser/postgres/tree.h"

/* A type, with domains resolved. */
typedef struct pg_resolved {
    const char *native;     /* as format_type prints it with only pg_catalog on the path */
    const char *base;       /* the same for the scalar below all domains and arrays */
    pg_scalar scalar;       /* its oid is 0 unless the codec tells that type from others */
    struct pg_custom *user; /* what `native` names, if it is not built in */
    bool array;
    bool as_text; /* an array that is replicated as text */
    bool serial;
} pg_resolved;

typedef enum pg_custom_kind {
    PG_UNSEEN_TYPE,
    PG_DOMAIN,
    PG_ENUM,
    PG_COMPOSITE,
    PG_PLAIN_TYPE
} pg_custom_kind;

typedef struct pg_custom {
    ddl_note note;
    pg_custom_kind kind;
    pg_resolved base;      /* domains */
    bool has_default;      /* domains */
    tu_schema *attributes; /* composites, as they were created */
    bool altered;          /* composites: `attributes` no longer holds */
    size_t visit;
} pg_custom;

/* A unique index, or a named constraint. Its texts are in the call's arena. */
typedef struct pg_index {
    pg_verb verb;     /* that made it */
    const char *name; /* NULL for a primary key known only from the receiver */
    ddl_list columns;
    bool deferrable, identity;
    struct pg_index *next;
} pg_index;

typedef struct pg_child_link {
    struct pg_relation *table;
    struct pg_child_link *next;
} pg_child_link;

typedef struct pg_relation {
    ddl_note note;
    bool indexes_known;
    pg_index *indexes;
    pg_child_link *children;
    ddl_list own_columns; /* of a child table: those that stay when a parent drops them */
    bool is_child;
    struct pg_relation *partition_of; /* of which it is a partition */
    pg_custom *of_type;
    bool partitioned, ends_at_commit;
    size_t visit;
} pg_relation;

typedef struct pg_parser {
    ddl_call call;
    ddl_reader *r;
    pg_scanner scanner;
    ddl_notes types;
    const char *default_space;
    ddl_list path, session_path; /* they differ after SET LOCAL */
    bool drops_at_commit;
    size_t visit; /* marks the notes that one walk has reached */
} pg_parser;

/* session.c */
void pg_reset_path(pg_parser *p);
/* Takes what matters from a statement that is otherwise skipped. */
void pg_follow_session(pg_parser *p);
/* The schema in which something of this name is made. */
const char *pg_space_for(const pg_parser *p, const ddl_name *name) TU_NONNULL;
pg_relation *pg_find_table(pg_parser *p, const ddl_name *name) TU_NONNULL;
pg_custom *pg_find_type(pg_parser *p, const ddl_name *name) TU_NONNULL;

/* types.c */
tu_status pg_resolve(pg_parser *p, const ddl_reader *r, const pg_spelling *spelling,
                     pg_resolved *type);
/* Both say whether the text is a type. `text` may be NULL. */
bool pg_read_type(pg_parser *p, const char *text, pg_resolved *type);
bool pg_read_type_at(pg_parser *p, ddl_span span, pg_resolved *type);
const char *pg_spell_custom(pg_parser *p, const char *space, const char *name) TU_NONNULL;
pg_codec pg_codec_of(const pg_resolved *type);
/* The type that a column has outside a key, where an array need not be text. */
tu_type pg_natural_type(pg_parser *p, const tu_column *column);

/* values.c */
/* Whether the rows keep their values through a PG_RETYPE of `column`, as it was before. If a
 * partial table does not give the old type, only USING is checked. */
bool pg_retype_is_plain(pg_parser *p, const pg_action *action, const ddl_column *column,
                        bool partial, const pg_resolved *to);
/* Whether all existing rows get the same value in an added column. `fill` is set if that is
 * known. */
bool pg_default_is_uniform(pg_parser *p, const pg_statement *s, const pg_action *action,
                           const pg_resolved *type, const char **fill);

/* keys.c */
ddl_draft pg_open_table(pg_parser *p, pg_relation *table);
tu_status pg_close_table(pg_parser *p, ddl_draft *d, tu_status status);
const char *pg_made_name(pg_parser *p, const char *table, ddl_list columns, const char *suffix);
pg_index *pg_note_index(pg_parser *p, pg_relation *table, pg_verb verb, const char *name,
                        ddl_list columns) TU_NONNULL;
tu_status pg_apply_constraint(pg_parser *p, ddl_draft *d, const pg_action *action);
void pg_copy_key(pg_parser *p, pg_relation *from, pg_relation *to);
/* Tells the notes that a column has a new name, or with NULL that it is gone. */
void pg_follow_column(pg_parser *p, pg_relation *table, const char *name, const char *to);
void pg_create_index(pg_parser *p, const pg_statement *s);
void pg_alter_index(pg_parser *p, const pg_statement *s);
tu_status pg_drop_indexes(pg_parser *p, const pg_statement *s);

/* columns.c */
tu_status pg_apply_actions(pg_parser *p, ddl_draft *d, const pg_statement *s, bool inherited);

/* tables.c */
/* The partitioned table at the top, or the table itself. */
pg_relation *pg_root(pg_relation *table) TU_NONNULL;
tu_status pg_create_table(pg_parser *p, const pg_statement *s);
tu_status pg_alter_table(pg_parser *p, const pg_statement *s);
tu_status pg_empty_tables(pg_parser *p, const pg_statement *s);
void pg_follow_other(pg_parser *p, const pg_statement *s);

/* user_types.c */
tu_status pg_create_type(pg_parser *p, const pg_statement *s);
tu_status pg_alter_type(pg_parser *p, const pg_statement *s);
tu_status pg_drop_types(pg_parser *p, const pg_statement *s);
tu_status pg_alter_schema(pg_parser *p, const pg_statement *s);
tu_status pg_drop_schemas(pg_parser *p, const pg_statement *s);

#endif
