/* Locks and condition variables. No lock is recursive, and a thread takes locks only in the order
 * of their ranks. Assertions check both rules, so a deadlock fails at its first chance. */
#ifndef RUNTIME_LOCK_H
#define RUNTIME_LOCK_H

#include <stdbool.h>
#include <stdint.h>

typedef enum lock_rank {
    /* These only keep calls from overlapping, and guard no data that other threads need meanwhile.
     * So they alone may be held during I/O or a call to a plugin. */
    RANK_SINK_TURN, /* a sink that takes one epoch at a time */
    RANK_IO,        /* one file, or one handle */
    RANK_ENGINE,    /* the pipeline's tables, targets, streams and epochs */
    RANK_LEAF       /* one object's members; no other lock is taken under it */
} lock_rank;

typedef struct lock lock;
typedef struct platform_condition condition;

lock *lock_new(lock_rank rank);
void lock_free(lock *l);
void lock_acquire(lock *l);
/* False if the lock was not free within `milliseconds`. */
bool lock_try(lock *l, int64_t milliseconds);
void lock_release(lock *l);
/* For assertions: whether the calling thread holds this lock; and whether it holds one under which
 * it must not wait. */
bool lock_is_held(const lock *l);
bool thread_holds_lock(void);

condition *condition_new(void);
void condition_free(condition *c);
/* Releases `l`, until a broadcast or the timeout. */
void condition_wait(condition *c, lock *l, int64_t milliseconds);
/* The caller need not hold the lock. */
void condition_broadcast(condition *c);

#endif
