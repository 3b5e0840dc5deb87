/* Two pipelines that replicate one table in opposite directions. The source and the sink know the
 * labels on each other's writes. The engine only passes them on, and leaves a target alone where it
 * is the origin of what the source shows. */
#ifndef SINK_ECHO_H
#define SINK_ECHO_H

#include "sink/commit.h"

/* What tu_emitter's `echo_after` does. */
UNLOCKED tu_status echo_after(worker *w, const char *qualified, const char *origin,
                              uint64_t *offset, tu_error *err);
/* After target_examine: a table whose rows are a snapshot of this very target gets none itself. */
LOCKED void echo_skip_snapshot(target *tg);
/* Whether opening the target has failed for a change that the stream may yet echo. That is a fault
 * only once there are rows for it. */
bool echo_may_follow(const target *tg, tu_status st);
/* Turns TU_E_RECOPY, for a target that lacks something, into TU_E_TABLE if that is the origin. */
tu_status echo_protect(const target *tg, tu_status st, tu_error *err);

#endif
