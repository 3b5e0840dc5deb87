/* Metrics, probes and the status page of a running pipeline. README.md in this folder gives the
 * invariants. Any thread may call these functions. */
#ifndef MONITOR_MONITOR_H
#define MONITOR_MONITOR_H

#include "pipeline/pipeline.h"

typedef struct monitor monitor;

monitor *monitor_new(pipeline *p);
/* Starts the monitor's threads, if they are not running. Until then it opens no connection to the
 * source. */
void monitor_start(monitor *m);
void monitor_free(monitor *m);

/* The status document, with the source's latest figures. It starts the monitor. */
json_t *monitor_status(monitor *m);
json_t *monitor_history(monitor *m);
/* Microseconds since 1970. */
int64_t monitor_started_at(const monitor *m);

/* In Prometheus's text format. */
void metrics_print(pipeline *p, monitor *m, tu_buffer *out);

/* Both return NULL if the probe passes, or else one word for the reason. */
const char *probe_health(pipeline *p, int64_t patience_ms);
const char *probe_readiness(pipeline *p);

/* `*report` is NULL if state_dir has none. */
tu_status evidence_read_last(const config *c, json_t **report, tu_error *err);

/* The caller frees `*policy`, the Content-Security-Policy without which it must not be served. */
tu_status page_print(tu_buffer *out, char **policy, tu_error *err);
json_t *page_data(pipeline *p, monitor *m);

#endif
