/* A row's metadata, by name: op, table, schema, commit_time, transaction, log_offset, and the
 * metadata columns of its source. */
#ifndef COMMON_FACTS_H
#define COMMON_FACTS_H

#include <trueup/trueup.h>

typedef struct fact {
    enum { FACT_TABLE, FACT_SCHEMA, FACT_OP, FACT_TIME, FACT_TRANSACTION, FACT_LOG, FACT_OWN } kind;
    size_t column; /* of FACT_OWN */
    tu_type type;
} fact;

/* TU_E_INVALID if rows of this schema have no such fact. */
tu_status fact_find(const tu_schema *schema, const char *name, fact *found, tu_error *err);
/* Whether it is the same for every row of a table. */
bool fact_is_fixed(fact f);
/* Puts it into a vector of its type. */
void fact_put(fact f, const tu_batch *batch, size_t row, tu_vector *to);

/* Puts the row's metadata in front of the error, so that the user can find the record. */
tu_status fact_blame(const tu_batch *batch, size_t row, tu_error *err);

#endif
