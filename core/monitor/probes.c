/* /healthz says whether a restart would help, and /readyz whether the pipeline can do its work. */
#include "monitor/monitor.h"

/* The lock is never held while waiting for a server, so only a bug can keep it locked. */
const char *probe_health(pipeline *p, int64_t patience_ms)
{
    if (!lock_try(p->lock, patience_ms))
        return "stuck";
    pipeline_unlock(p);
    return NULL;
}

const char *probe_readiness(pipeline *p)
{
    pipeline_lock(p);
    const char *fault = pipeline_unreadiness(p);
    pipeline_unlock(p);
    return fault;
}
