#include "runtime/pulse.h"

#include <pthread.h>
#include <sys/queue.h>
#include <time.h>
#include <trueup/base.h>

typedef struct pulse {
    LIST_ENTRY(pulse) link;
    unsigned depth;
    const char *work;
    clockid_t clock;
    struct timespec used; /* processor time, at the last look */
    int64_t ran_at;
} pulse;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, pulse) watched;
static _Thread_local pulse own;

void pulse_watch(const char *work)
{
    if (own.depth++)
        return;
    pthread_mutex_lock(&lock);
    own.work = work;
    own.ran_at = tu_clock_ms();
    pthread_getcpuclockid(pthread_self(), &own.clock);
    LIST_INSERT_HEAD(&watched, &own, link);
    pthread_mutex_unlock(&lock);
}

void pulse_forget(void)
{
    if (--own.depth)
        return;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(&own, link);
    pthread_mutex_unlock(&lock);
}

int64_t pulse_longest_silence(const char **work)
{
    int64_t longest = 0;
    pthread_mutex_lock(&lock);
    int64_t now = tu_clock_ms();
    for (pulse *p = LIST_FIRST(&watched); p; p = LIST_NEXT(p, link)) {
        struct timespec used = {0};
        if (clock_gettime(p->clock, &used) != 0 || used.tv_sec != p->used.tv_sec ||
            used.tv_nsec != p->used.tv_nsec)
            p->ran_at = now;
        p->used = used;
        if (now - p->ran_at > longest) {
            longest = now - p->ran_at;
            *work = p->work;
        }
    }
    pthread_mutex_unlock(&lock);
    return longest;
}
