/* Lag and throughput over the last ten minutes, hour and day, in a fixed amount of memory. */
#ifndef MONITOR_HISTORY_H
#define MONITOR_HISTORY_H

#include <jansson.h>
#include <stdint.h>

enum { HISTORY_RANGES = 3, HISTORY_POINTS = 300 };

typedef struct sample {
    int64_t from, to;                              /* milliseconds on a monotonic clock */
    double lag_seconds, lag_bytes, retained_bytes; /* negative if not known */
    uint64_t changes, copied;                      /* rows in that time */
} sample;

/* A zeroed struct is an empty history. */
typedef struct history {
    struct history_range {
        sample points[HISTORY_POINTS];
        size_t count; /* of points ever started; the array is a ring */
    } ranges[HISTORY_RANGES];
} history;

/* A point that covers several samples gets their maximum lag, so that no peak is lost, and the sum
 * of their rows. */
void history_add(history *h, const sample *s);
/* For each range: its `seconds`, and its `points`, oldest first. A point is a list: age in seconds,
 * lag in seconds, lag in bytes, retained bytes (each null if unknown), changes per second and
 * snapshot rows per second. */
json_t *history_to_json(const history *h, int64_t now);

#endif
