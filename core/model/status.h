/* Statuses that only the engine uses, so that none of tu_status has a second meaning. No plugin
 * gives or gets them. */
#ifndef MODEL_STATUS_H
#define MODEL_STATUS_H

#include <trueup/base.h>

/* Nothing was written: the rows need a column that the coordinator must add first. */
#define E_ALTER_FIRST ((tu_status)100)
/* A request is refused for now, because the pipeline is paused or is serving a like one. */
#define E_NOT_NOW ((tu_status)101)

/* Whether a failure concerns one table only, which is then parked or re-snapshotted. */
static inline bool is_table_fault(tu_status st)
{
    return st == TU_E_TABLE || st == TU_E_RECOPY;
}

/* Passes on the result of a call to a plugin. A TU_E_TABLE from there is a refusal: its cause, such
 * as a constraint or a grant, lies in a server and may pass. The engine's own verdicts do not. */
static inline tu_status refused(tu_status st, tu_error *err)
{
    if (st == TU_E_TABLE)
        err->reserved[0] = true;
    return st;
}

static inline bool is_refusal(const tu_error *err)
{
    return err->reserved[0];
}

#endif
