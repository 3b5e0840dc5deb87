/* Lists the rows that differ within some ranges of row hashes. */
#ifndef AUTO_DIFF_ROWS_H
#define AUTO_DIFF_ROWS_H

#include "common/tally/tally.h"

/* What holding one row costs, beside its key. */
enum { HELD_ROW_BYTES = 128 };

/* Reports at most `*wanted` rows, and subtracts their number from it; sets `*more` if there are
 * others. TU_E_RANGE if the ranges' rows exceed the memory budget, or after `deadline`. */
tu_status name_rows(tu_comparison *c, const tu_suspect *ranges, size_t count, int64_t deadline,
                    size_t *wanted, bool *more, tu_error *err);

#endif
