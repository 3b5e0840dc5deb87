/* platform.h over POSIX threads. */
#include "runtime/platform.h"
#include "util/log.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct platform_thread {
    pthread_t id;
};

struct platform_mutex {
    pthread_mutex_t id;
};

struct platform_condition {
    pthread_cond_t id;
};

static struct timespec timespec_of(int64_t milliseconds)
{
    return (struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000};
}

thread_facts *platform_this_thread(void)
{
    static _Thread_local thread_facts facts;
    return &facts;
}

platform_thread *platform_thread_start(const char *name, void *(*run)(void *), void *argument)
{
    platform_thread *thread = tu_alloc(sizeof *thread);
    int cause = pthread_create(&thread->id, NULL, run, argument);
    if (cause) {
        log_message(TU_LOG_ERROR, "cannot start a thread: %s", strerror(cause));
        _exit(3);
    }
    pthread_setname_np(thread->id, name);
    return thread;
}

void platform_thread_join(platform_thread *thread)
{
    pthread_join(thread->id, NULL);
    free(thread);
}

void platform_sleep(int64_t milliseconds)
{
    struct timespec time = timespec_of(milliseconds);
    nanosleep(&time, NULL);
}

platform_mutex *platform_mutex_new(void)
{
    platform_mutex *mutex = tu_alloc(sizeof *mutex);
    pthread_mutex_init(&mutex->id, NULL);
    return mutex;
}

void platform_mutex_free(platform_mutex *mutex)
{
    pthread_mutex_destroy(&mutex->id);
    free(mutex);
}

bool platform_mutex_lock(platform_mutex *mutex, int64_t milliseconds)
{
    if (milliseconds < 0)
        return pthread_mutex_lock(&mutex->id) == 0;
    struct timespec end = timespec_of(tu_wall_micros() / 1000 + milliseconds);
    return pthread_mutex_timedlock(&mutex->id, &end) == 0;
}

void platform_mutex_unlock(platform_mutex *mutex)
{
    pthread_mutex_unlock(&mutex->id);
}

platform_condition *platform_condition_new(void)
{
    platform_condition *condition = tu_alloc(sizeof *condition);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&condition->id, &monotonic);
    pthread_condattr_destroy(&monotonic);
    return condition;
}

void platform_condition_free(platform_condition *condition)
{
    pthread_cond_destroy(&condition->id);
    free(condition);
}

void platform_condition_wait(platform_condition *condition, platform_mutex *mutex,
                             int64_t milliseconds)
{
    /* tu_clock_ms rounds down, and the caller's deadline must have passed afterwards. */
    struct timespec end = timespec_of(tu_clock_ms() + milliseconds + 1);
    pthread_cond_timedwait(&condition->id, &mutex->id, &end);
}

void platform_condition_broadcast(platform_condition *condition)
{
    pthread_cond_broadcast(&condition->id);
}
