/* Vector functions that are private to the library. */
#ifndef LIB_VECTOR_H
#define LIB_VECTOR_H

#include <trueup/batch.h>

tu_vector *vector_new(const tu_column *column);
void vector_free(tu_vector *vector);
void vector_clear(tu_vector *vector);
/* Puts 0, empty text or an empty array. */
void vector_put_zero(tu_vector *vector);
double vector_get_float(const tu_vector *vector, size_t row);

void exact_free(struct tu_exact **list);
size_t exact_bytes(const tu_vector *vector);
/* Copies the exact texts and spellings of `count` values that were appended at row `at`. */
void exact_append(tu_vector *vector, size_t at, const tu_vector *from, size_t first, size_t count);
/* If an element does not fit, ends the array as a stand-in. Otherwise returns false. */
bool exact_end_array(tu_vector *vector);

/* An array's elements share its column, but not its rule for NULL. */
static inline bool vector_takes_null(const tu_vector *vector)
{
    const tu_column *column = vector->column;
    if (column->type.array && !vector->elements)
        return !(column->flags & TU_COLUMN_DENSE);
    return column->flags & TU_COLUMN_NULLABLE;
}

#endif
