/* Threads. A thread's name is its role, which functions that belong to one thread assert. */
#ifndef RUNTIME_THREAD_H
#define RUNTIME_THREAD_H

#include <stdbool.h>
#include <stdint.h>

typedef struct platform_thread thread;

/* `name` must be a string constant. The process ends if no thread can be started. */
thread *thread_start(const char *name, void *(*run)(void *), void *argument);
/* Waits for the thread's end, and frees it. The caller holds no lock. NULL does nothing. */
void thread_join(thread *t);
/* The caller holds no lock. */
void thread_sleep(int64_t milliseconds);
bool thread_is(const char *name);

#endif
