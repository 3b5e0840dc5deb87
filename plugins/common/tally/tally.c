#include "common/tally/tally.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

/* With this many parts, a difference in a table of ten million rows is narrowed to a few
 * hundred. */
enum { MAX_PARTS = 1 << 16, MIN_PARTS = 1 << 10, SMALL_TABLE_ROWS = 4096 };

uint64_t row_place(tu_buffer *scratch, const tu_batch *batch, size_t row, const tu_schema *schema)
{
    scratch->size = 0;
    tu_row_canonical(scratch, batch, row, schema->key_count ? schema->key : NULL,
                     schema->key_count);
    return XXH3_64bits(scratch->data, scratch->size);
}

row_hash row_hash_of(tu_buffer *scratch, const tu_batch *batch, size_t row)
{
    scratch->size = 0;
    tu_row_canonical(scratch, batch, row, NULL, 0);
    XXH128_hash_t hash = XXH3_128bits(scratch->data, scratch->size);
    return (row_hash){hash.low64, hash.high64};
}

int64_t ranges_find(const tu_suspect *ranges, size_t count, uint64_t place)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges[middle].last < place)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && ranges[low].first <= place ? (int64_t)low : -1;
}

/* The source's rows are added and the sink's taken away, so equal sides leave zeros. */
typedef struct cell {
    row_hash balance;
    int64_t surplus;
    uint64_t rows;
} cell;

typedef struct lane {
    cell *cells;
    uint64_t rows[TU_SIDES];
    row_hash sums[TU_SIDES];
    tu_buffer scratch;
    char padding[64]; /* padding against false sharing */
} lane;

typedef struct counting {
    tu_scan public;
    const tu_schema *schema;
    const tu_suspect *ranges;
    size_t count;
    uint64_t parts;
    int64_t deadline;
    lane *lanes;
} counting;

static uint64_t part_width(const tu_suspect *range, uint64_t parts)
{
    return (range->last - range->first) / parts + 1;
}

static tu_status count_rows(tu_scan *scan, tu_side side, size_t index, const tu_batch *batch,
                            tu_error *err)
{
    const counting *job = (counting *)scan;
    lane *l = &job->lanes[index];
    uint64_t sign = side == TU_SIDE_SOURCE ? 1 : UINT64_MAX;
    if (job->deadline && tu_clock_ms() > job->deadline)
        return tu_error_set(err, TU_E_RANGE, "the time limit was reached");
    if (!l->cells)
        l->cells = tu_alloc(job->count * job->parts * sizeof(cell));
    for (size_t row = 0; row < batch->rows; row++) {
        uint64_t place = row_place(&l->scratch, batch, row, job->schema);
        int64_t found = ranges_find(job->ranges, job->count, place);
        if (found < 0)
            continue;
        const tu_suspect *range = &job->ranges[found];
        cell *c = &l->cells[(uint64_t)found * job->parts +
                            (place - range->first) / part_width(range, job->parts)];
        __builtin_prefetch(c, 1);
        row_hash hash = row_hash_of(&l->scratch, batch, row);
        c->balance.low += sign * hash.low;
        c->balance.high += sign * hash.high;
        c->surplus += (int64_t)sign;
        c->rows++;
        l->sums[side].low += hash.low;
        l->sums[side].high += hash.high;
        l->rows[side]++;
    }
    return TU_OK;
}

static void find_suspects(const counting *job, size_t lanes, tally *result)
{
    for (size_t i = 0; i < job->count * job->parts; i++) {
        cell sum = {0};
        for (const lane *l = job->lanes; l < job->lanes + lanes; l++) {
            if (!l->cells)
                continue;
            sum.balance.low += l->cells[i].balance.low;
            sum.balance.high += l->cells[i].balance.high;
            sum.surplus += l->cells[i].surplus;
            sum.rows += l->cells[i].rows;
        }
        if (!sum.balance.low && !sum.balance.high && !sum.surplus)
            continue;
        const tu_suspect *range = &job->ranges[i / job->parts];
        uint64_t width = part_width(range, job->parts),
                 first = range->first + i % job->parts * width;
        TU_PUSH(result->suspects, result->suspect_count,
                ((tu_suspect){first, first + TU_MIN(width - 1, range->last - first), sum.rows}));
    }
}

tu_status tally_ranges(tu_comparison *c, const tu_suspect *ranges, size_t count, uint64_t parts,
                       int64_t deadline, tally *result, tu_error *err)
{
    counting job = {{sizeof(tu_scan), count_rows},    c->schema, ranges, count, parts, deadline,
                    tu_alloc(c->lanes * sizeof(lane))};
    tu_status st = c->scan(c, &job.public, err);
    *result = (tally){0};
    if (st == TU_OK)
        find_suspects(&job, c->lanes, result);
    for (lane *l = job.lanes; l < job.lanes + c->lanes; l++) {
        for (int side = 0; side < TU_SIDES; side++) {
            result->rows[side] += l->rows[side];
            result->sums[side].low += l->sums[side].low;
            result->sums[side].high += l->sums[side].high;
        }
        free(l->cells);
        tu_buffer_free(&l->scratch);
    }
    free(job.lanes);
    return st;
}

tu_status tally_table(tu_comparison *c, const char *method, int64_t deadline, tu_error *err)
{
    char checksums[TU_SIDES][33];
    tally result;
    uint64_t parts = c->row_estimate < SMALL_TABLE_ROWS ? MIN_PARTS : MAX_PARTS;
    while (parts > MIN_PARTS && parts * c->lanes * sizeof(cell) > c->memory_budget)
        parts /= 2;
    TU_TRY(tally_ranges(c, &(tu_suspect){0, UINT64_MAX, 0}, 1, parts, deadline, &result, err));
    for (int side = 0; side < TU_SIDES; side++)
        snprintf(checksums[side], sizeof checksums[side], "%016" PRIx64 "%016" PRIx64,
                 result.sums[side].high, result.sums[side].low);
    c->conclude(c, &(tu_conclusion){sizeof(tu_conclusion),
                                    result.suspect_count ? TU_OUTCOME_DIFFERENT : TU_OUTCOME_EQUAL,
                                    method,
                                    {result.rows[0], result.rows[1]},
                                    {checksums[0], checksums[1]}});
    for (size_t i = 0; i < result.suspect_count; i++)
        c->suspect(c, &result.suspects[i]);
    free(result.suspects);
    return TU_OK;
}
