/* Rows that a transform sends to another table than the earlier row of their key (TU_SCHEMA_MOVES).
 * The stream notes which tables go together, and the coordinator deletes each key from all of them
 * but the one that got its last row. */
#ifndef DESTINATION_MOVES_H
#define DESTINATION_MOVES_H

#include "destination/internal.h"

/* Before `results` are staged: takes their empty batches of such tables out, and borrows the
 * others. NULL if there are none. */
move *move_new(batch_list *results);
/* After they are staged, or with a NULL delivery if that has failed. `t` is NULL for records. */
UNLOCKED void move_stage(destination *d, move *m, const table *t, delivery *dl);
void move_free(move *m);

/* The targets that need a lane in the epoch, then NULL. */
target *move_target_at(const move *m, size_t index);

/* The deletes of the keys that have left this target in the epoch, or NULL. They rank above the
 * rows of its lane, and the caller frees them. */
tu_status moves_find_deletes(worker *w, const epoch *e, target *tg, tu_batch **deletes,
                             tu_error *err);

#endif
