#ifndef UTIL_CRASH_H
#define UTIL_CRASH_H

/* Kills the process with SIGKILL if TRUEUP_CRASH_AT is NAME, or NAME:N and this is the Nth time
 * that the point is passed. Tests use it to die between two given steps. */
void crash_point(const char *name);

#endif
