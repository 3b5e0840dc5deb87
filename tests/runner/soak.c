/* The step `soak SECONDS SEED`: one process under the faults that it survives must not grow. */
#include "runner/pipeline.h"
#include "runner/steps.h"
#include "runner/torture.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>

enum { QUARTERS = 4, SLACK_KIB = 4096, SLACK_COUNT = 2 };

/* The least in a quarter of the samples, which the work in hand does not move, but a leak does. */
static footprint least(const footprint *samples, size_t count, size_t quarter)
{
    footprint low = samples[count * quarter / QUARTERS];
    for (size_t i = count * quarter / QUARTERS; i < count * (quarter + 1) / QUARTERS; i++)
        low = (footprint){TU_MIN(low.kib, samples[i].kib),
                          TU_MIN(low.descriptors, samples[i].descriptors),
                          TU_MIN(low.threads, samples[i].threads)};
    return low;
}

static const char *judge(const footprint *samples, size_t count)
{
    footprint low[QUARTERS];
    for (size_t i = 0; i < QUARTERS; i++) {
        low[i] = least(samples, count, i);
        printf("quarter %zu: %ld KiB, %ld descriptors, %ld threads\n", i + 1, low[i].kib,
               low[i].descriptors, low[i].threads);
    }
    /* The first quarter warms it up. */
    const footprint *early = &low[1], *late = &low[QUARTERS - 1];
    bool grew = late->kib > early->kib + SLACK_KIB ||
                late->descriptors > early->descriptors + SLACK_COUNT ||
                late->threads > early->threads + SLACK_COUNT;
    return grew ? "the process has grown" : NULL;
}

const char *step_soak(const char *text)
{
    int64_t end = tu_clock_ms() + 1000 * torture_number("TRUEUP_TEST_SECONDS", &text);
    torture t = torture_begin(&text, true);
    footprint *samples = NULL;
    size_t count = 0;
    while ((tu_clock_ms() < end || count < QUARTERS) && torture_round(&t, 2)) {
        footprint now = process_footprint(pipeline_process());
        TU_PUSH(samples, count, now);
        printf("%ld faults: equal; %ld KiB, %ld descriptors\n", t.struck, now.kib, now.descriptors);
    }
    if (!t.violation && samples)
        t.violation = judge(samples, count);
    free(samples);
    return torture_end(&t);
}
