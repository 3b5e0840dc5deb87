/* The source plugin over the model database, with the server's slots, locks and connections. */
#ifndef SIM_SOURCE_H
#define SIM_SOURCE_H

#include "sim/database.h"

enum { MOST_STREAMS = 2 };

extern const tu_plugin model_source;

/* The name of a stream, and the one that carries a table's changes. */
const char *model_stream_name(int stream);
int model_stream_of(const definition *d);

/* Every connection ends, with its lock, its slot and its snapshot. None is made before `until`. */
void source_disconnect(int64_t until);
void source_drop_slots(void);
/* Each slot falls back to an earlier acknowledgement, as the copy on a standby may. */
void source_rewind_slots(void);
/* Whether a process holds a snapshot. */
bool source_has_snapshot(void);
/* DDL waits for the snapshots that are held, so that `yield` ends them. */
void source_block_ddl(void);

#endif
