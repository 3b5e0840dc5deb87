/* `on_unfit_value: preserve`: a target gains a column NAME__exact, or a column that takes NULL, at
 * the first value that needs it.
 *
 * Whichever thread meets that value writes nothing, and notes the need in the target. Only the
 * coordinator alters the target, once no other thread is writing to its table; the rows are then
 * delivered again. */
#ifndef SINK_EXACT_COLUMNS_H
#define SINK_EXACT_COLUMNS_H

#include "sink/commit.h"

/* Whether the open target can take these rows of its stored schema. E_ALTER_FIRST if it must be
 * altered, TU_E_RECOPY if its key must be widened, and TU_E_TABLE if the configuration allows
 * neither. */
UNLOCKED tu_status exact_columns_admit(target *tg, const batch_list *batches, tu_error *err);
/* The same for rows that are not yet of the stored schema. */
UNLOCKED tu_status exact_columns_foresee(target *tg, const batch_list *batches, tu_error *err);
/* How many values of new rows a batch of the stored schema has in its columns NAME__exact. */
uint64_t exact_columns_count(const tu_batch *batch);

/* Whether a target of this table waits for the coordinator to alter it. A thread other than the
 * coordinator counts itself among the table's `writers` only while this is false. */
LOCKED bool exact_columns_are_due(const table *t);
/* Waits for the table's writers to leave, and alters its targets. */
UNLOCKED tu_status exact_columns_add(handle *sink, table *t, tu_error *err);

#endif
