/* runtime/platform.h and the clock. Threads are coroutines. One runs until it waits or takes a
 * lock, the seed picks the next, and the clock jumps ahead when all of them wait. */
#include "runtime/lock.h"
#include "runtime/platform.h"
#include "runtime/pulse.h"
#include "sim/sim.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define __sanitizer_start_switch_fiber(saved, bottom, size) ((void)(bottom), (void)(size))
#define __sanitizer_finish_switch_fiber(saved, bottom, size) ((void)(bottom), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum { STACK_BYTES = 256 * 1024, MOST_THREADS = 256, MOST_TURNS_AT_ONE_TIME = 100000 };
#define FOR_EVER INT64_MAX
#define WALL_START_MICROS (INT64_C(1800000000) * 1000000)

struct platform_thread {
    ucontext_t context;
    void *stack;
    void *(*run)(void *);
    void *argument;
    sim_process *process;
    thread_facts facts;
    uint64_t number;
    const void *awaited; /* waking this makes the thread ready */
    int64_t ready_at;
    bool has_ended;
};

struct platform_mutex {
    bool is_locked;
};

struct platform_condition {
    char address_only;
};

static platform_thread *threads[MOST_THREADS], *current, outside;
static void *spare_stacks[MOST_THREADS];
static size_t thread_count, spare_count;
static uint64_t threads_made;
static int64_t now_ms = 1000;
static ucontext_t scheduler;
static const void *scheduler_stack;
static size_t scheduler_stack_size;

int64_t tu_clock_ms(void)
{
    return now_ms;
}

int64_t tu_wall_micros(void)
{
    return WALL_START_MICROS + now_ms * 1000;
}

static void block(const void *awaited, int64_t milliseconds)
{
    current->awaited = awaited;
    current->ready_at = milliseconds < 0 ? FOR_EVER : now_ms + milliseconds;
    __sanitizer_start_switch_fiber(NULL, scheduler_stack, scheduler_stack_size);
    swapcontext(&current->context, &scheduler);
    __sanitizer_finish_switch_fiber(NULL, NULL, NULL);
}

static void wake(const void *awaited)
{
    for (size_t i = 0; i < thread_count; i++)
        if (threads[i]->awaited == awaited)
            threads[i]->ready_at = TU_MIN(threads[i]->ready_at, now_ms);
}

static void thread_main(void)
{
    __sanitizer_finish_switch_fiber(NULL, &scheduler_stack, &scheduler_stack_size);
    current->run(current->argument);
    current->has_ended = true;
    wake(current);
    block(NULL, -1);
}

static platform_thread *start(sim_process *process, void *(*run)(void *), void *argument)
{
    platform_thread *t = tu_alloc(sizeof *t);
    *t = (platform_thread){.run = run, .argument = argument, .process = process};
    t->number = ++threads_made;
    t->stack = spare_count ? spare_stacks[--spare_count]
                           : mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (t->stack == MAP_FAILED || thread_count == MOST_THREADS)
        sim_fail("there is no room for another thread");
    ASAN_UNPOISON_MEMORY_REGION(t->stack, STACK_BYTES);
    getcontext(&t->context);
    t->context.uc_stack = (stack_t){.ss_sp = t->stack, .ss_size = STACK_BYTES};
    makecontext(&t->context, thread_main, 0);
    return threads[thread_count++] = t;
}

static void drop_ended_threads(void)
{
    size_t kept = 0;
    for (size_t i = 0; i < thread_count; i++) {
        platform_thread *t = threads[i];
        if (t->has_ended || (t->process && t->process->is_dead))
            spare_stacks[spare_count++] = t->stack;
        else
            threads[kept++] = t;
    }
    thread_count = kept;
}

static platform_thread *pick_thread(void)
{
    for (;;) {
        platform_thread *ready[MOST_THREADS];
        int count = 0;
        int64_t next = FOR_EVER;
        for (size_t i = 0; i < thread_count; i++) {
            if (threads[i]->process && threads[i]->process->is_frozen)
                continue;
            next = TU_MIN(next, threads[i]->ready_at);
            if (threads[i]->ready_at <= now_ms)
                ready[count++] = threads[i];
        }
        if (count)
            return ready[sim_below(count)];
        if (next == FOR_EVER)
            sim_fail("all threads wait for each other");
        now_ms = next;
    }
}

void sim_run(void *(*run)(void *), void *argument)
{
    const platform_thread *first = start(NULL, run, argument);
    for (int turns = 0; !first->has_ended; drop_ended_threads()) {
        int64_t before = now_ms;
        current = pick_thread();
        turns = now_ms == before ? turns + 1 : 0;
        if (turns > MOST_TURNS_AT_ONE_TIME)
            sim_fail("the thread \"%s\" never waits", current->facts.name);
        sim_trace(current->number << 40 ^ (uint64_t)now_ms);
        __sanitizer_start_switch_fiber(NULL, current->stack, STACK_BYTES);
        swapcontext(&scheduler, &current->context);
        __sanitizer_finish_switch_fiber(NULL, NULL, NULL);
    }
    current = NULL;
}

void sim_spawn(sim_process *process, const char *name, void *(*run)(void *), void *argument)
{
    start(process, run, argument)->facts.name = name;
}

sim_process *sim_this_process(void)
{
    return current ? current->process : NULL;
}

void sim_kill(sim_process *process)
{
    process->is_dead = true;
    if (process == current->process)
        block(NULL, -1);
}

void sim_io(const char *what)
{
    if (thread_holds_lock())
        sim_fail("the thread \"%s\" holds a lock in %s", current->facts.name, what);
    block(NULL, sim_one_in(200) ? sim_below(400) : sim_below(4));
}

thread_facts *platform_this_thread(void)
{
    return &(current ? current : &outside)->facts;
}

platform_thread *platform_thread_start(const char *name, void *(*run)(void *), void *argument)
{
    (void)name;
    return start(current->process, run, argument);
}

void platform_thread_join(platform_thread *thread)
{
    while (!thread->has_ended)
        block(thread, -1);
    free(thread);
}

void platform_sleep(int64_t milliseconds)
{
    block(NULL, milliseconds);
}

tu_status tu_sleep(const tu_host *host, int64_t milliseconds, tu_error *err)
{
    for (int64_t end = now_ms + milliseconds; !host->cancelled(host);) {
        if (now_ms >= end)
            return TU_OK;
        block(NULL, TU_MIN(end - now_ms, 50));
    }
    return tu_error_set(err, TU_E_CANCELLED, "cancelled");
}

platform_mutex *platform_mutex_new(void)
{
    return tu_alloc(sizeof(platform_mutex));
}

void platform_mutex_free(platform_mutex *mutex)
{
    free(mutex);
}

bool platform_mutex_lock(platform_mutex *mutex, int64_t milliseconds)
{
    int64_t end = now_ms + milliseconds;
    /* Whatever a thread has read under a lock may be stale when it takes the lock again. */
    if (sim_one_in(16))
        block(NULL, sim_one_in(16) ? sim_below(10) : 0);
    while (mutex->is_locked) {
        if (milliseconds >= 0 && now_ms >= end)
            return false;
        block(mutex, milliseconds < 0 ? -1 : end - now_ms);
    }
    return mutex->is_locked = true;
}

void platform_mutex_unlock(platform_mutex *mutex)
{
    mutex->is_locked = false;
    wake(mutex);
}

platform_condition *platform_condition_new(void)
{
    return tu_alloc(sizeof(platform_condition));
}

void platform_condition_free(platform_condition *c)
{
    free(c);
}

void platform_condition_wait(platform_condition *c, platform_mutex *mutex, int64_t milliseconds)
{
    platform_mutex_unlock(mutex);
    block(c, milliseconds + 1);
    platform_mutex_lock(mutex, -1);
}

void platform_condition_broadcast(platform_condition *c)
{
    wake(c);
}

/* The watchdog goes by a real thread's processor time, so here it has nothing to watch. */
void pulse_watch(const char *work)
{
    (void)work;
}

void pulse_forget(void)
{
}
