/* A limit on how fast work is done. A zeroed struct has done none yet. */
#ifndef RUNTIME_RATE_H
#define RUNTIME_RATE_H

#include <trueup/base.h>

typedef struct rate_limit {
    int64_t paid_until; /* microseconds on tu_clock_ms */
} rate_limit;

/* Counts `amount` against a rate of so much a second, and gives the tu_clock_ms at which more may
 * be done. Up to half a second of unused time is made up for. */
static inline int64_t rate_spend(rate_limit *limit, double amount, int64_t per_second)
{
    limit->paid_until = TU_MAX(limit->paid_until, tu_clock_ms() * 1000 - 500000) +
                        (int64_t)(amount * 1e6 / (double)per_second);
    return limit->paid_until / 1000;
}

#endif
