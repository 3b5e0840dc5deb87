/* What the server's catalog says of some tables, read in a few queries that lock none of them. */
#ifndef POSTGRES_CATALOG_H
#define POSTGRES_CATALOG_H

#include "common/pg/codec.h"
#include "common/pg/connection.h"

/* A column's type, with domains resolved. */
typedef struct pg_type {
    Oid oid;
    Oid base, element; /* `element` is 0 unless `base` is an array of comma-separated values */
    int32_t modifier;  /* from a domain, or -1 */
    bool is_enum;
    const char *base_name; /* as SQL */
    const char *equals;    /* the operator, as SQL */
    const char *mark;      /* the enum labels and composite fields inside it */
} pg_type;

typedef struct pg_column {
    const char *name, *native;
    int number;
    Oid type_oid;
    int32_t modifier;
    const pg_type *type;
    pg_codec codec;
    bool not_null;
    bool logged; /* false for a generated column that the server does not send */
} pg_column;

/* A table that holds rows: a plain one itself, or a partition. */
typedef struct pg_leaf {
    Oid oid, filenode;
    const char *sql_name;
    char kind, persistence, identity; /* relkind, relpersistence, relreplident */
    Oid identity_index;
    bool identifies; /* its log holds the table's key, or the whole row if there is none */
    bool owned;
    bool published;
    bool filtered; /* by a row filter or a column list */
} pg_leaf;

typedef struct pg_table {
    Oid oid;
    const char *sql_name;
    bool partitioned, has_virtual;
    pg_column *columns;
    size_t column_count;
    pg_leaf *leaves;
    size_t leaf_count;
    uint64_t row_estimate;
    tu_schema *schema;
    const char *notice;
    tu_buffer mark;
} pg_table;

typedef struct pg_publication {
    Oid oid; /* 0 if there is none */
    bool owned;
    bool complete; /* it publishes every operation, under the names of the leaves */
    bool generated;
    const char *comment;
} pg_publication;

typedef struct pg_catalog {
    tu_arena *arena;
    pg_link *link;
    pg_publication publication;
    int money_scale;
    pg_table *tables;
    size_t table_count;
    pg_type **types;
    size_t type_count;
} pg_catalog;

/* Chooses tables by their qualified names. */
typedef bool catalog_filter(void *context, const char *qualified);

/* The caller frees `*catalog`, also after a failure. `only`, unless NULL, narrows it to one table.
 */
tu_status catalog_read(pg_link *link, const char *publication, const tu_schema *only,
                       catalog_filter *filter, void *context, pg_catalog **catalog, tu_error *err);
/* The tables of a setup, as far as they exist. */
tu_status catalog_read_setup(pg_link *link, const char *publication, const tu_setup *setup,
                             pg_catalog **catalog, tu_error *err);
void catalog_free(pg_catalog *catalog);
pg_table *catalog_find(const pg_catalog *catalog, const char *qualified);

/* Finds the table's column for each one of `wanted`. TU_E_TABLE if one is gone or has changed.
 * `table` may be NULL, for one that is gone. */
tu_status catalog_match(const pg_table *table, const tu_schema *wanted, const pg_column **columns,
                        tu_error *err);

/* Sets the column's `type` and `codec`. */
tu_status catalog_resolve_type(pg_catalog *catalog, pg_column *column, int dimensions,
                               tu_error *err);

/* Whether a publication's comment says that trueup made it. */
bool comment_is_trueups(const char *comment);

#endif
