/* The offsets of a record source's partitions (tu_checkpoint), as JSON objects by name. They are
 * state records. A shared pipeline keeps its other state in state_dir, but these in the sink too,
 * where the process that owns a partition writes its record. */
#ifndef SINK_OFFSETS_H
#define SINK_OFFSETS_H

#include "sink/commit.h"

/* Adds it to `*pending`, which may be NULL. */
void offsets_note(json_t **pending, const tu_checkpoint *checkpoint);
/* The caller unrefs `*all` whatever the result. In a shared pipeline this asks the sink, and gives
 * TU_E_BUSY if the sink has lost an offset that it had in this session. */
UNLOCKED tu_status offsets_load(handle *sink, json_t **all, tu_error *err);
/* What tu_emitter's `checkpoints` does. */
UNLOCKED tu_status offsets_give(handle *sink, tu_checkpoints *found, tu_error *err);
/* sink_end for an epoch that has brought `pending`, which may be NULL. */
UNLOCKED tu_status offsets_end_epoch(handle *sink, tu_status st, const tu_record *records,
                                     size_t count, json_t *pending, tu_error *err);

#endif
