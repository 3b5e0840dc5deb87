/* The state's members, for the files of this folder. */
#ifndef CHECKPOINT_INTERNAL_H
#define CHECKPOINT_INTERNAL_H

#include "checkpoint/state.h"
#include "runtime/lock.h"

#include <trueup/map.h>

typedef struct state_entry {
    char *key, *value;
    uint64_t sequence;
    bool dirty;
} state_entry;

struct state {
    lock *file_lock;
    json_t *file;     /* what the state file holds */
    size_t file_room; /* how many more bytes may be appended to it */

    lock *lock; /* guards all below */
    state_entry *entries;
    size_t count, dirty_count;
    tu_map index;
    json_t *header; /* the record "pipeline" */
    uint64_t next_sequence;
    uint64_t newest_saved; /* the highest sequence of a record that is in the sink */
    uint64_t remembered;   /* the sequence of a plugin's newest record, until it is saved */
    uint64_t next_version;
    uint64_t saved_limit;   /* versions below it may be used */
    bool is_renewed;        /* by each run, for a sink with `take_over` */
    uint64_t takes_over_at; /* the run's first sequence, until that has been called */
};

tu_status state_file_load(state *s, const char *folder, tu_records *records, tu_error *err);

#endif
