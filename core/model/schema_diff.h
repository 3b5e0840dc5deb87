/* The differences between two schemas, and the steps that lead from one to the other. */
#ifndef MODEL_SCHEMA_DIFF_H
#define MODEL_SCHEMA_DIFF_H

#include "config/config.h"

/* The ways in which two schemas differ: 1 << ddl_kind, and these. DIFF_NULLABLE also stands for a
 * column that loses its generation expression. */
enum { DIFF_NULLABLE = 1 << DDL_KINDS, DIFF_ORDER = 2 << DDL_KINDS, DIFF_FLAGS = 4 << DDL_KINDS };

/* Columns are matched by id. `words`, unless NULL, receives the differences as text. */
uint32_t schema_diff(const tu_schema *before, const tu_schema *after, tu_buffer *words);
bool same_key(const tu_schema *a, const tu_schema *b);
/* The next schema on the way to `wanted` that one ALTER may make; trueup/sink.h gives the rule. */
tu_schema *schema_step(const tu_schema *from, const tu_schema *wanted);
/* The columns and the key of `schema`, under the name of `like`. */
tu_schema *schema_named(const tu_schema *schema, const tu_schema *like);
/* Unrefs `*place`, and stores a reference to `schema` there. */
void schema_replace(tu_schema **place, const tu_schema *schema);

#endif
