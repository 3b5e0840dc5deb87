/* A proxy between the engine and the sink under test. It passes arguments in protected memory,
 * repeats calls that must be idempotent, validates each result, and injects faults. */
#ifndef CONFORM_SPY_H
#define CONFORM_SPY_H

#include "conform/trial.h"

typedef enum injected_fault {
    FAULT_NONE,
    FAULT_RESYNC,
    FAULT_ABORT,      /* the first epoch with rows is aborted, and sent again */
    FAULT_LOST_REPLY, /* the reply to its commit is lost; an atomic sink aborts */
    /* A run with one of the following faults is a separate process. */
    FAULT_DISK_FULL, /* no file can grow during that epoch */
    FAULT_KILL_IN_EPOCH,
    FAULT_KILL_AFTER_ACK
} injected_fault;

/* There is one spy in a process. */
const plugin *spy_on(const plugin *sink, injected_fault m, bool atomic);
/* Returns a flag, shared with child processes, that is set once the sink has noticed the full
 * disk. */
const atomic_bool *spy_watch_disk(void);

#endif
