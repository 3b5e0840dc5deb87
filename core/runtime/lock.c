#include "runtime/lock.h"

#include "runtime/platform.h"

#include <assert.h>
#include <stdlib.h>
#include <trueup/base.h>

struct lock {
    platform_mutex *mutex;
    uint32_t rank_bit;
    const thread_facts *_Atomic owner;
};

lock *lock_new(lock_rank rank)
{
    lock *l = tu_alloc(sizeof *l);
    l->mutex = platform_mutex_new();
    l->rank_bit = 1U << rank;
    return l;
}

void lock_free(lock *l)
{
    assert(!l->owner);
    platform_mutex_free(l->mutex);
    free(l);
}

bool lock_try(lock *l, int64_t milliseconds)
{
    thread_facts *self = platform_this_thread();
    assert(self->held_ranks < l->rank_bit);
    if (!platform_mutex_lock(l->mutex, milliseconds))
        return false;
    l->owner = self;
    self->held_ranks |= l->rank_bit;
    return true;
}

void lock_acquire(lock *l)
{
    lock_try(l, -1);
}

void lock_release(lock *l)
{
    assert(lock_is_held(l));
    platform_this_thread()->held_ranks &= ~l->rank_bit;
    l->owner = NULL;
    platform_mutex_unlock(l->mutex);
}

bool lock_is_held(const lock *l)
{
    return l->owner == platform_this_thread();
}

bool thread_holds_lock(void)
{
    return platform_this_thread()->held_ranks >= 1U << RANK_ENGINE;
}

condition *condition_new(void)
{
    return platform_condition_new();
}

void condition_free(condition *c)
{
    platform_condition_free(c);
}

void condition_wait(condition *c, lock *l, int64_t milliseconds)
{
    thread_facts *self = platform_this_thread();
    assert(l->owner == self && (self->held_ranks & ~l->rank_bit) < 1U << RANK_ENGINE);
    l->owner = NULL;
    platform_condition_wait(c, l->mutex, milliseconds);
    l->owner = self;
}

void condition_broadcast(condition *c)
{
    platform_condition_broadcast(c);
}
