#include "runtime/thread.h"

#include "runtime/lock.h"
#include "runtime/platform.h"

#include <assert.h>
#include <stdlib.h>
#include <trueup/base.h>

typedef struct launch {
    const char *name;
    void *(*run)(void *);
    void *argument;
} launch;

static void *thread_main(void *argument)
{
    launch l = *(launch *)argument;
    free(argument);
    platform_this_thread()->name = l.name;
    l.run(l.argument);
    assert(!thread_holds_lock());
    return NULL;
}

thread *thread_start(const char *name, void *(*run)(void *), void *argument)
{
    launch *l = tu_alloc(sizeof *l);
    *l = (launch){name, run, argument};
    return platform_thread_start(name, thread_main, l);
}

void thread_join(thread *t)
{
    assert(!thread_holds_lock());
    if (t)
        platform_thread_join(t);
}

void thread_sleep(int64_t milliseconds)
{
    assert(!thread_holds_lock());
    platform_sleep(milliseconds);
}

bool thread_is(const char *name)
{
    return tu_text_equal(platform_this_thread()->name, name);
}
