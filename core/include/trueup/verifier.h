/* A verifier compares one table on both sides. The engine has brought the sides to the same point
 * in time, columns and types, so a verifier knows no database.
 *
 * The configured verifiers get a table in turn, until one finds it equal or skips it. */
#ifndef TRUEUP_VERIFIER_H
#define TRUEUP_VERIFIER_H

#include <trueup/plugin.h>
#include <trueup/reader.h>

typedef enum tu_side { TU_SIDE_SOURCE, TU_SIDE_SINK, TU_SIDES } tu_side;

/* Receives the rows of both sides, in no order. Several threads call `take` at once, each with its
 * own `lane` (a worker's index), so data that is kept per lane needs no lock. */
typedef struct tu_scan {
    size_t size;
    tu_status (*take)(struct tu_scan *scan, tu_side side, size_t lane, const tu_batch *batch,
                      tu_error *err);
} tu_scan;

/* A range of row hashes in which the sides differ. A row's hash is the XXH3 64-bit hash of its
 * key's canonical form, or of the whole row's if it has no key. Hashes spread any keys evenly, and
 * depend on no collation. */
typedef struct tu_suspect {
    uint64_t first, last;
    uint64_t rows; /* on both sides together */
    uint64_t reserved;
} tu_suspect;

typedef enum tu_outcome {
    TU_OUTCOME_OPEN,
    TU_OUTCOME_EQUAL,
    TU_OUTCOME_DIFFERENT,
    TU_OUTCOME_SKIPPED
} tu_outcome;

typedef struct tu_conclusion {
    size_t size;
    tu_outcome outcome;
    const char *method;
    uint64_t rows[TU_SIDES];
    const char *checksums[TU_SIDES]; /* may be NULL */
} tu_conclusion;

typedef struct tu_comparison tu_comparison;

struct tu_comparison {
    size_t size;
    const char *table;       /* its qualified name in the source */
    const tu_schema *schema; /* what is compared; valid until the next `leave_out` */
    uint64_t row_estimate;
    size_t lanes;
    size_t memory_budget;

    /* What earlier verifiers have found. */
    tu_outcome outcome;
    const tu_suspect *suspects; /* in order; with none, a difference may be anywhere */
    size_t suspect_count;

    /* The first failure of `take` ends a scan, and is its result. */
    tu_status (*scan)(tu_comparison *c, tu_scan *scan, tu_error *err);
    /* The rows that have these keys. `keys` has the key's columns, in its order. */
    tu_status (*fetch)(tu_comparison *c, tu_side side, const tu_batch *keys, tu_rows *rows,
                       tu_error *err);
    /* One for each side. TU_E_UNABLE, with the reason, if a server cannot compute it. */
    tu_status (*digest)(tu_comparison *c, tu_digest_kind kind, tu_digest *digests, tu_error *err);

    /* Takes a column out of the comparison, also for later verifiers. The report names it. */
    void (*leave_out)(tu_comparison *c, size_t column);
    void (*note)(tu_comparison *c, const char *text);
    void (*conclude)(tu_comparison *c, const tu_conclusion *conclusion);
    void (*suspect)(tu_comparison *c, const tu_suspect *suspect);
    /* Names a row that differs. A batch is NULL where that side lacks the row. */
    void (*differs)(tu_comparison *c, const tu_batch *source, size_t source_row,
                    const tu_batch *sink, size_t sink_row);
    /* Says that more rows differ than were named, or may. */
    void (*cut_short)(tu_comparison *c, const char *why);
};

enum { TU_VERIFIER_NAMES_ROWS = 1 << 0 };

/* Only `verify` is required. */
typedef struct tu_verifier_ops {
    size_t size;
    tu_status (*verify)(void *handle, tu_comparison *comparison, tu_error *err);
    uint32_t flags;
    /* For tables that another program loads: `hold` makes that program flush and pause, and
     * `release` resumes it. `hold` returns TU_E_UNABLE if it knows of no such program. `release`
     * follows every other result of `hold`, even a failure, and is not cancelled. */
    tu_status (*hold)(void *handle, tu_error *err);
    tu_status (*release)(void *handle, tu_error *err);
} tu_verifier_ops;

#endif
