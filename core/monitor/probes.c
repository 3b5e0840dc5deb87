/* /healthz says whether a restart would help, and /readyz whether the pipeline can do its work. */
#include "monitor/monitor.h"

/* The lock is never held while waiting for a server, so only a bug can keep it locked. */
const char *probe_health(pipeline *p, int64_t patience_ms)
{
    if (!lock_try(pipeline_context(p)->lock, patience_ms))
        return "stuck";
    lock_release(pipeline_context(p)->lock);
    return NULL;
}

const char *probe_readiness(pipeline *p)
{
    engine_lock(pipeline_context(p));
    const char *fault = pipeline_unreadiness(p);
    engine_unlock(pipeline_context(p));
    return fault;
}
