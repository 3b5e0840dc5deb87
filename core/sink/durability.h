/* A sink with replicas may commit to one of them while the others are away. Those positions are
 * then not acknowledged, so that the source's log still has the rows if that replica is lost. */
#ifndef SINK_DURABILITY_H
#define SINK_DURABILITY_H

#include "sink/commit.h"

/* At the start of a plan. If the sink has lost rows with a replica, this takes the streams back to
 * where it had them all, and has the tables re-snapshotted that a replay cannot repair. It then
 * sets `*has_rewound`: the caller loads the state again, and calls this again. */
UNLOCKED tu_status durability_review(handle *sink, handle *source, bool *has_rewound,
                                     tu_error *err);
/* The session's thread that asks the sink until its replicas have caught up. It takes the side. */
void *durability_main(void *argument);

/* What the source may be told; NULL for nothing. */
LOCKED const char *durability_acknowledgeable(const sink_side *side, const stream *s);
/* What stands for "nothing new" in a call of `acknowledge`. */
LOCKED const char *durability_no_position(const sink_side *side, const stream *s);
/* Whether the stream's next schema change may be one that the sink has applied and forgotten. */
LOCKED bool durability_replays(const sink_side *side, const stream *s);
/* For a source whose log is at a limit: lets the acknowledgement go on. True while that may yet be
 * enough to bring the log under that limit. */
LOCKED bool durability_release(sink_side *side, const char *reason);
/* False if the sink has its replicas. Else `problem` says what is wrong, and what follows. */
LOCKED bool durability_describe(const sink_side *side, tu_error *problem);

/* Before a commit of the state that moves no checkpoint. After the loss of a replica, only a table
 * whose records precede its stream's is replayed, so the streams' records are saved again. */
LOCKED void durability_cover_state(sink_side *side);

/* False while rows that are on too few replicas may have been lost before `since` unnoticed. */
LOCKED bool durability_is_known(const sink_side *side, int64_t since);

#endif
