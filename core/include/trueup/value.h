/* Values as text, and the change of a value's type.
 *
 * The text of a value is: true and false; decimals with all digits of their scale; the shortest
 * float that reads back the same, NaN, Infinity and -Infinity; bytes as \x and hex digits;
 * 2024-01-31 12:00:00.5, with +00 for an instant and BC before year 1; infinity and -infinity;
 * arrays as JSON. */
#ifndef TRUEUP_VALUE_H
#define TRUEUP_VALUE_H

#include <trueup/batch.h>

/* Appends the text of a valid value. For a stand-in, every print function appends its exact
 * text. */
TU_EXPORT void tu_value_print(tu_buffer *out, const tu_vector *vector, size_t row);
/* Appends any value as JSON. What a double cannot hold exactly (decimals, NaN) is a string. */
TU_EXPORT void tu_value_print_json(tu_buffer *out, const tu_vector *vector, size_t row);
/* Appends a valid value as NAME__exact would hold it: in the source's spelling if it has one, an
 * array as SQL's literal {1,"a b",NULL}, and a decimal of 76 digits without zeros at its end. */
TU_EXPORT void tu_value_print_exact(tu_buffer *out, const tu_vector *vector, size_t row);
/* Appends bytes that are equal exactly if two values of one type are, NULL included. */
TU_EXPORT void tu_value_pack(tu_buffer *out, const tu_vector *vector, size_t row);

/* Appends the canonical form of some values of a row, or with NULL `columns` of all: the bytes that
 * every checksum is taken of, in the client and in the servers. docs/verify.md defines it. */
TU_EXPORT void tu_row_canonical(tu_buffer *out, const tu_batch *batch, size_t row,
                                const size_t *columns, size_t count);

/* Puts a value that is not an array, parsed from text. A value that the column cannot hold exactly
 * is handled as the column's on_unfit says; where that does not help, the result is TU_E_TABLE. */
TU_EXPORT tu_status tu_value_put_text(tu_vector *vector, const char *text, size_t size,
                                      tu_error *err);
/* Puts an unfit value that has no nearest value in the column, given the source's text of it, as
 * on_unfit says. `why` completes the sentence "it holds a value that", and must be a string
 * constant. */
TU_EXPORT tu_status tu_value_put_exact(tu_vector *vector, const char *text, size_t size,
                                       const char *why, tu_error *err);
/* The `why` of a text that cannot be converted to UTF-8, and is given as \x and its bytes in hex.
 * No column can hold it. */
#define TU_WHY_UNDECODABLE "has bytes that its character set does not define"
/* Like tu_value_put_exact, for a value whose text is not known, which TU_UNFIT_PRESERVE therefore
 * refuses. */
TU_EXPORT tu_status tu_value_put_unfit(tu_vector *vector, const char *why, tu_error *err);

/* Whether the batch can be used as a batch of `schema` without a cast: the same columns, stored the
 * same way, and no value outside what they allow. */
TU_EXPORT bool tu_batch_fits(const tu_batch *batch, const tu_schema *schema);
/* A new batch of `schema`. Columns are matched by id; one that `batch` lacks is absent.
 * Exact texts move to their column NAME__exact if `schema` has it. */
TU_EXPORT tu_status tu_batch_cast(const tu_batch *batch, const tu_schema *schema, tu_batch **out,
                                  tu_error *err);

#endif
