/* The parts of a context that only this folder sees. */
#ifndef RUN_INTERNAL_H
#define RUN_INTERNAL_H

#include "run/journal.h"
#include "run/run.h"

struct run {
    run_state state;
    tu_error failure; /* the first of the session, or TU_OK */
    tu_error trouble; /* what is being retried, or TU_OK */
};

struct journal {
    lock *file_lock;
    size_t lines; /* in the file; file_lock guards it */
    /* The engine lock guards these. */
    json_t *entries; /* the oldest first; NULL unless this process runs the pipeline */
    size_t unsaved;  /* how many of the newest are not yet in the file */
    uint64_t counts[JOURNAL_ACTIONS];
};

#endif
