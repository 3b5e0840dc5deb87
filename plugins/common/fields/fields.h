/* Collects the fields of records, row by row, and turns them into columns. */
#ifndef COMMON_FIELDS_H
#define COMMON_FIELDS_H

#include <trueup/trueup.h>

/* A zeroed struct is empty. */
typedef struct fields {
    tu_map index; /* by path */
    struct field *items;
    size_t count;
    size_t bytes; /* of the values */
} fields;

/* Appends a name to a field's path, quoted so that no two paths are equal: a.b, or a."b.c". */
void place_add(tu_buffer *place, tu_span name);

/* Rows come in order. An empty value is absent. False if the row has a value at that path
 * already. */
bool fields_put(fields *f, tu_span place, tu_span name, size_t row, tu_span value);
/* Forgets what was put into the last row. */
void fields_undo(fields *f, size_t row);
/* Adds a column for each field, in the order of first appearance. */
void fields_add_columns(const fields *f, tu_schema *schema);
/* Fills those columns, which are the batch's last, for all of its rows. */
void fields_fill(const fields *f, tu_batch *batch);
void fields_clear(fields *f);

static inline tu_span span_of(const tu_buffer *buffer)
{
    return (tu_span){buffer->data ? buffer->data : "", buffer->size};
}

#endif
