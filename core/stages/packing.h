/* A batch as bytes, and back. The bytes hold pointers, so only the process that made them can read
 * them, and it does not check them. */
#ifndef STAGES_PACKING_H
#define STAGES_PACKING_H

#include <trueup/batch.h>

void batch_pack(tu_buffer *out, const tu_batch *batch);
/* Reads one batch at `*at`, and moves that past it. `schema` has the columns that the batch had. */
tu_batch *batch_unpack(const char **at, const tu_schema *schema);

#endif
