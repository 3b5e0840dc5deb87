/* Tells a thread that waits from one that is stuck. Every wait of the engine has a timeout, and a
 * plugin that waits for a server wakes to ask whether it is cancelled, so a healthy thread keeps
 * using processor time. One that uses none is in a deadlock, or in a call that does not return. */
#ifndef RUNTIME_PULSE_H
#define RUNTIME_PULSE_H

#include <stdint.h>

/* Watches the calling thread until the matching pulse_forget, which must come before the thread
 * ends. Pairs may nest. `work` must outlive the process, and the outermost one counts. */
void pulse_watch(const char *work);
void pulse_forget(void);

/* For how many milliseconds the quietest watched thread has not run, as far as the calls of this
 * function can tell, and its work. 0 if no thread is watched. */
int64_t pulse_longest_silence(const char **work);

#endif
