/* Counts and sums of row hashes, by ranges of key hashes (places). Both verifiers use these. */
#ifndef COMMON_TALLY_H
#define COMMON_TALLY_H

#include <trueup/trueup.h>

typedef struct row_hash {
    uint64_t low, high;
} row_hash;

/* `scratch` is the caller's, one for each thread. */
uint64_t row_place(tu_buffer *scratch, const tu_batch *batch, size_t row, const tu_schema *schema);
row_hash row_hash_of(tu_buffer *scratch, const tu_batch *batch, size_t row);

/* The index of the range that holds the place, or -1. The ranges are in order. */
int64_t ranges_find(const tu_suspect *ranges, size_t count, uint64_t place);

/* Sums, unlike XOR, show two copies of a row. */
typedef struct tally {
    uint64_t rows[TU_SIDES];
    row_hash sums[TU_SIDES];
    tu_suspect *suspects; /* the caller frees them */
    size_t suspect_count;
} tally;

/* Scans both sides, with each range cut into `parts`. The result counts only rows in the ranges.
 * After `deadline`, unless that is 0, it gives TU_E_RANGE. */
tu_status tally_ranges(tu_comparison *c, const tu_suspect *ranges, size_t count, uint64_t parts,
                       int64_t deadline, tally *result, tu_error *err);
/* The same for the whole table, in as many parts as suit it; reports the result to the
 * comparison. */
tu_status tally_table(tu_comparison *c, const char *method, int64_t deadline, tu_error *err);

#endif
