/* A change to a table as a whole. Parsers and sources report these, and sinks apply them. */
#ifndef TRUEUP_CHANGE_H
#define TRUEUP_CHANGE_H

#include <trueup/schema.h>

typedef enum tu_change_kind {
    TU_CHANGE_CREATE = 1,
    TU_CHANGE_ALTER, /* column ids tell a rename from a drop and an add */
    TU_CHANGE_TRUNCATE,
    TU_CHANGE_DROP,
    TU_CHANGE_SHADOW, /* to sinks only: start an empty second table that will replace the target */
    TU_CHANGE_SWAP    /* to sinks only: put the shadow in the target's place */
} tu_change_kind;

/* Borrowed until the call that receives it returns. */
typedef struct tu_change {
    size_t size;
    tu_change_kind kind;
    const char *table;       /* the qualified name before the change */
    const tu_schema *before; /* NULL if there was no table, or its shape is not known */
    const tu_schema *after;  /* NULL if the table is gone or its shape stays */
    /* To sinks: no row from now on has a lower version. One that does is a late write from
     * before the change, and must not land. */
    uint64_t floor;
} tu_change;

#endif
