/* sd_notify messages to the service manager: readiness, status text, watchdog keep-alives and
 * stopping. */
#ifndef DAEMON_NOTIFY_H
#define DAEMON_NOTIFY_H

#include "pipeline/pipeline.h"

typedef struct notifier notifier;

/* Starts a thread. NULL if no manager listens. */
notifier *notifier_start(pipeline *p);
/* After the run; takes NULL too. `failure` is NULL unless the run has failed. */
void notifier_stop(notifier *n, const tu_error *failure);

#endif
