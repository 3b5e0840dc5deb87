/* What this process has done since it started. Unlike a table's own counts, these outlive a plan.
 * The engine lock guards them. */
#ifndef RUN_TALLY_H
#define RUN_TALLY_H

#include <jansson.h>
#include <trueup/batch.h>
#include <trueup/map.h>

/* Rows, by their tu_op. */
typedef struct row_tally {
    uint64_t rows[TU_OP_BEFORE];
} row_tally;

typedef struct tally {
    tu_map index;
    row_tally *tables;
    size_t table_count;
    uint64_t copied, changes;  /* of all tables */
    int64_t snapshot_moved_at; /* tu_clock_ms, when a snapshot last began a chunk or sent rows */
    json_t *counters;          /* what plugins count through tu_host */
    uint64_t commits, commit_ms, retries;
} tally;

/* Both give the rows that they have counted. */
size_t tally_copied(tally *t, const char *table, const tu_batch *batch);
uint64_t tally_changes(tally *t, const char *table, row_tally changes);
row_tally tally_of(const tally *t, const char *table);
void tally_free(tally *t);

#endif
