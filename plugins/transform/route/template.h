/* A name with {FIELD} and {@METADATA} in it. {{ and }} stand for the braces. */
#ifndef ROUTE_TEMPLATE_H
#define ROUTE_TEMPLATE_H

#include "common/facts/facts.h"

typedef struct piece {
    enum { PIECE_TEXT, PIECE_FIELD, PIECE_FACT } kind;
    const char *text;
    fact fact;
    tu_batch *value; /* of the fact, for one row */
} piece;

typedef struct name_template {
    piece *pieces;
    size_t count;
} name_template;

/* Parses the template. With a schema it is also prepared for that schema's rows; without one, only
 * its syntax is checked. */
tu_status template_read(tu_arena *arena, const char *text, const tu_schema *schema,
                        name_template *t, tu_error *err);
void template_free(name_template *t);
/* Whether every row of a table gives the same name. */
bool template_is_fixed(const name_template *t);
/* Whether two rows of one key may give different names. */
bool template_can_split_key(const name_template *t, const tu_schema *schema);
/* Appends the values of the metadata that is the same for all rows of the batch. */
void template_add_fixed(const name_template *t, const tu_batch *batch, tu_buffer *out);
/* Appends the row's name. Returns the field or metadata for which the row has no value, or NULL. */
const char *template_fill(const name_template *t, const tu_batch *batch, size_t row,
                          tu_buffer *out);

#endif
