#include "runtime/faults.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef TRUEUP_FAULT_HOOKS
void crash_point(const char *name)
{
    static atomic_long passes;
    const char *wanted = getenv("TRUEUP_CRASH_AT");
    size_t length = strlen(name);
    if (!wanted || strncmp(wanted, name, length) != 0 || (wanted[length] && wanted[length] != ':'))
        return;
    if (++passes >= (wanted[length] ? strtol(wanted + length + 1, NULL, 10) : 1))
        kill(getpid(), SIGKILL);
}

int64_t paced(int64_t ms)
{
    const char *given = getenv("TRUEUP_PACE");
    long pace = given ? strtol(given, NULL, 10) : 1;
    return pace > 1 ? ms / pace + 1 : ms;
}
#endif
