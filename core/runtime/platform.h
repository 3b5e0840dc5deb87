/* The primitives on which lock.c and thread.c are built. posix.c implements them for the program,
 * and tests/sim for the simulator. Nothing outside this folder calls them. */
#ifndef RUNTIME_PLATFORM_H
#define RUNTIME_PLATFORM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct platform_thread platform_thread;
typedef struct platform_mutex platform_mutex;
typedef struct platform_condition platform_condition;

/* What the assertions know of a thread. It starts out zeroed. */
typedef struct thread_facts {
    const char *name;
    uint32_t held_ranks; /* a bit for each lock_rank */
} thread_facts;

thread_facts *platform_this_thread(void);
platform_thread *platform_thread_start(const char *name, void *(*run)(void *), void *argument);
void platform_thread_join(platform_thread *thread);
void platform_sleep(int64_t milliseconds);

platform_mutex *platform_mutex_new(void);
void platform_mutex_free(platform_mutex *mutex);
/* False if `milliseconds` pass first. With a negative time it waits for ever. */
bool platform_mutex_lock(platform_mutex *mutex, int64_t milliseconds);
void platform_mutex_unlock(platform_mutex *mutex);

platform_condition *platform_condition_new(void);
void platform_condition_free(platform_condition *condition);
void platform_condition_wait(platform_condition *condition, platform_mutex *mutex,
                             int64_t milliseconds);
void platform_condition_broadcast(platform_condition *condition);

#endif
