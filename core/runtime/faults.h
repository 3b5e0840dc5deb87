/* Hooks for tests. They exist only in a build that is configured with --enable-fault-hooks. */
#ifndef RUNTIME_FAULTS_H
#define RUNTIME_FAULTS_H

#include <stdint.h>

#ifdef TRUEUP_FAULT_HOOKS
/* Kills the process with SIGKILL if TRUEUP_CRASH_AT is NAME, or NAME:N and this is the Nth time
 * that the point is passed. Tests use it to die between two given steps. */
void crash_point(const char *name);
/* One of the engine's fixed intervals or timeouts. With TRUEUP_PACE=N they are N times as short, so
 * that a test need not sit through them. What the configuration sets is left as it is. */
int64_t paced(int64_t ms);
#else
#define crash_point(name) ((void)0)
#define paced(ms) ((int64_t)(ms))
#endif

#endif
