/* The sink plugin over the model warehouse, with the traits of the episode's world. */
#ifndef SIM_SINK_H
#define SIM_SINK_H

#include "sim/warehouse.h"

/* For how long a process stands still before a second one takes over. */
enum { FREEZE_MS = 4000 };

/* What goes wrong in the sink. A time says until when. */
typedef struct sink_troubles {
    int generation; /* raising it ends every connection */
    int64_t down_until, slow_until, alters_slowly_until;
    int64_t refuses_until; /* writes to `refused` fail, and so do ALTER and TRUNCATE */
    const char *refused;
    bool rejects;                /* by TU_E_TABLE, and not by TU_E_RETRY */
    bool loses_next_reply;       /* a commit lands, and fails all the same */
    bool delays_next_commit;     /* a commit fails, and lands later */
    bool fails_after_next_ddl;   /* every connection ends, and the DDL has run */
    int64_t refuses_state_until; /* commits with records fail, and may be tried again */
    bool is_replica_away;
    bool slows_repair, delays_repair;
    int losses; /* of rows that only one replica had */
} sink_troubles;

extern sink_troubles troubles;

/* It has only the calls that the world's traits ask for. */
const tu_plugin *model_sink(void);
/* Lands the commits that are still on their way. */
void sink_land_late_commits(void);
/* The server is replaced by this one, and nothing that was on its way lands. */
void sink_replace(const warehouse *w);
bool sink_was_replaced(void);

#endif
