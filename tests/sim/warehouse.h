/* What the model sink stores. Values are text, and rows are immutable, so a backup is cheap. */
#ifndef SIM_WAREHOUSE_H
#define SIM_WAREHOUSE_H

#include "sim/sim.h"

enum { MOST_STORED_COLUMNS = 32 };

typedef struct stored_column {
    const char *name; /* NULL once it is dropped */
    const char *fill; /* what rows have that are older than the column */
} stored_column;

typedef struct stored_row {
    const char *values[MOST_STORED_COLUMNS]; /* by the table's columns; NULL is NULL */
    int width;                               /* how many columns the table had */
    const char *key;                         /* all values, if the table has no key */
    uint64_t version;
    bool is_deleted;
} stored_row;

typedef struct stored_table {
    const char *name;
    stored_column columns[MOST_STORED_COLUMNS];
    int column_count;
    uint64_t floor; /* a write of a lower version is refused */
    const stored_row **rows;
    size_t row_count;
} stored_table;

typedef struct warehouse {
    stored_table **tables;
    size_t table_count;
    tu_record *records; /* the latest of each key, with those that were removed */
    size_t record_count;
} warehouse;

/* The server's present contents. */
extern warehouse stored;

warehouse warehouse_copy(const warehouse *w);
/* `suffix` tells a target's shadow and its frozen copy from itself. NULL if there is none. */
stored_table *stored_find(const char *name, const char *suffix);
void stored_drop(const char *name, const char *suffix);
/* Puts the table in the place of any that has that name. */
void stored_rename(stored_table *t, const char *name, const char *suffix);
stored_table *stored_copy(const stored_table *t);
stored_table *stored_create(const char *name, const char *suffix, const tu_schema *schema);
/* It does nothing if it has been done before. */
void stored_alter(stored_table *t, const tu_schema *before, const tu_schema *after);
/* The column's index, or -1. */
int stored_column_named(const stored_table *t, const char *name);
const char *stored_value(const stored_table *t, const stored_row *r, int column);
/* TU_E_TABLE if the table lacks a column or has a higher floor. TU_E_RECOPY for the delete of a row
 * without a key that is not there. */
tu_status stored_write(stored_table *t, const tu_batch *batch, tu_error *err);
void stored_put_record(const tu_record *record);
uint64_t stored_newest_record(void);

#endif
