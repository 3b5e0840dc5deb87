/* The threads that measure the lag and sample it. The source is queried on its own thread, because
 * it may hang. */
#include "monitor/monitor.h"
#include "runtime/thread.h"

#include "monitor/history.h"
#include "pipeline/pipeline.h"
#include "runtime/faults.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    SAMPLE_MS = 1000,
    MEASURE_MS = 2000,
    MAX_MEASURE_MS = 10000,
    LATE_MS = 5000,     /* figures are hidden once the next measurement is this late */
    SILENT_MS = 30000,  /* this long without a measurement is reported as a problem */
    FIRST_WAIT_MS = 500 /* how long the first request waits for a measurement */
};

struct monitor {
    pipeline *pipeline;
    int64_t started_at;
    atomic_bool ending;
    thread *meter, *sampler;

    pthread_mutex_t lock; /* guards all below; the pipeline's is never taken under it */
    pthread_cond_t changed;
    bool runs;
    json_t *measured;    /* NULL before the first */
    int64_t measured_at; /* or when the threads started */
    int64_t next_at;     /* when the source is asked again */
    history history;
};

monitor *monitor_new(pipeline *p)
{
    monitor *m = tu_alloc(sizeof *m);
    m->pipeline = p;
    m->started_at = tu_wall_micros();
    pthread_mutex_init(&m->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&m->changed, &monotonic);
    return m;
}

/* Call with the monitor's lock. Returns false once `end` has passed or the monitor is ending. */
static bool wait_until(monitor *m, int64_t end)
{
    if (m->ending || tu_clock_ms() >= end)
        return false;
    pthread_cond_timedwait(&m->changed, &m->lock,
                           &(struct timespec){end / 1000, end % 1000 * 1000000});
    return true;
}

static void sleep_unless_ending(monitor *m, int64_t milliseconds)
{
    int64_t end = tu_clock_ms() + milliseconds;
    pthread_mutex_lock(&m->lock);
    while (wait_until(m, end))
        continue;
    pthread_mutex_unlock(&m->lock);
}

static void *meter_main(void *argument)
{
    monitor *m = argument;
    handle *source = NULL;
    while (!m->ending) {
        int64_t began = tu_clock_ms();
        json_t *outline = status_outline(m->pipeline);
        status_measure(m->pipeline, &source, &m->ending, outline);
        pthread_mutex_lock(&m->lock);
        json_decref(m->measured);
        m->measured = outline;
        m->measured_at = tu_clock_ms();
        /* If the query is slow on the source, run it less often. */
        m->next_at =
            m->measured_at +
            TU_MAX(paced(MEASURE_MS), TU_MIN(10 * (m->measured_at - began), paced(MAX_MEASURE_MS)));
        pthread_cond_broadcast(&m->changed);
        while (wait_until(m, m->next_at))
            continue;
        pthread_mutex_unlock(&m->lock);
    }
    handle_close(&source);
    return NULL;
}

static void report_unresponsive_source(json_t *status)
{
    json_array_append_new(json_object_get(status, "problems"),
                          json_pack("{s:s,s:s,s:s,s:b}", "where", "source", "message",
                                    "the source does not answer the query for the lag", "remedy",
                                    "Check the source, and the network connection to it.",
                                    "lasting", false));
}

static void add_figures(monitor *m, json_t *status)
{
    pthread_mutex_lock(&m->lock);
    if (tu_clock_ms() - m->next_at <= LATE_MS)
        status_take_figures(status, m->measured);
    else if (tu_clock_ms() - m->measured_at > paced(SILENT_MS))
        report_unresponsive_source(status);
    pthread_mutex_unlock(&m->lock);
    status_conclude(status);
}

static double figure(const json_t *status, const char *member)
{
    const json_t *value = json_object_get(status, member);
    return json_is_number(value) ? json_number_value(value) : -1;
}

/* A sample with the row totals since the process started. */
static sample read_totals(pipeline *p)
{
    engine_lock(pipeline_context(p));
    sample s = {.to = tu_clock_ms(),
                .changes = pipeline_context(p)->tally.changes,
                .copied = pipeline_context(p)->tally.copied};
    engine_unlock(pipeline_context(p));
    return s;
}

static void *sampler_main(void *argument)
{
    monitor *m = argument;
    sample before = read_totals(m->pipeline);
    for (sleep_unless_ending(m, SAMPLE_MS); !m->ending; sleep_unless_ending(m, SAMPLE_MS)) {
        json_t *outline = status_outline(m->pipeline);
        add_figures(m, outline);
        sample now = read_totals(m->pipeline);
        pthread_mutex_lock(&m->lock);
        history_add(&m->history,
                    &(sample){before.to, now.to, figure(outline, "lag_seconds"),
                              figure(outline, "lag_bytes"), figure(outline, "retained_bytes"),
                              now.changes - before.changes, now.copied - before.copied});
        pthread_mutex_unlock(&m->lock);
        json_decref(outline);
        before = now;
    }
    return NULL;
}

void monitor_start(monitor *m)
{
    pthread_mutex_lock(&m->lock);
    if (!m->runs) {
        m->runs = true;
        m->measured_at = tu_clock_ms();
        m->meter = thread_start("meter", meter_main, m);
        m->sampler = thread_start("sampler", sampler_main, m);
    }
    pthread_mutex_unlock(&m->lock);
}

void monitor_free(monitor *m)
{
    pthread_mutex_lock(&m->lock);
    m->ending = true;
    pthread_cond_broadcast(&m->changed);
    pthread_mutex_unlock(&m->lock);
    if (m->runs) {
        thread_join(m->meter);
        thread_join(m->sampler);
    }
    json_decref(m->measured);
    free(m);
}

json_t *monitor_status(monitor *m)
{
    monitor_start(m);
    pthread_mutex_lock(&m->lock);
    while (!m->measured && wait_until(m, m->measured_at + FIRST_WAIT_MS))
        continue;
    pthread_mutex_unlock(&m->lock);
    json_t *status = pipeline_status(m->pipeline, true, false);
    add_figures(m, status);
    return status;
}

json_t *monitor_history(monitor *m)
{
    pthread_mutex_lock(&m->lock);
    json_t *json = history_to_json(&m->history, tu_clock_ms());
    pthread_mutex_unlock(&m->lock);
    return json;
}

int64_t monitor_started_at(const monitor *m)
{
    return m->started_at;
}
