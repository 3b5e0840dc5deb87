/* The checks of a verifier. It gets two tables in memory whose difference is known. */
#include "conform/trial.h"

#include <stdlib.h>

enum { ROWS = 40, LANES = 4, ODD_KEY = 17 };

typedef enum flaw { NO_FLAW, CHANGED, NULLED, MISSING, EXTRA, SWAPPED, PAIR_REPLACED } flaw;

typedef struct bench {
    tu_comparison public;
    tu_batch *sides[TU_SIDES];
    tu_suspect *suspects;
    size_t named, named_wrongly;
    bool scan_fails, was_cut_short;
    int64_t odd_keys[2];
} bench;

typedef struct lane_job {
    bench *bench;
    tu_scan *scan;
    size_t lane;
    tu_error err;
} lane_job;

static tu_batch *project(const bench *b, tu_side side)
{
    tu_batch *batch;
    tu_error err;
    trial_need(tu_batch_cast(b->sides[side], b->public.schema, &batch, &err), &err);
    return batch;
}

/* A sink row arrives on a different lane than the matching source row, and in a different order. */
static void *feed_lane(void *argument)
{
    lane_job *job = argument;
    for (tu_side side = 0; side < TU_SIDES && job->err.status == TU_OK; side++) {
        tu_batch *all = project(job->bench, side), *part = tu_batch_new(all->schema);
        for (size_t i = (job->lane + side) % LANES; i < all->rows; i += LANES)
            tu_batch_append(part, all, side ? all->rows - 1 - i : i, 1);
        TRIAL_CALL("take", &job->err, job->scan->take(job->scan, side, job->lane, part, &job->err));
        tu_batch_free(part);
        tu_batch_free(all);
    }
    return NULL;
}

static tu_status scan(tu_comparison *c, tu_scan *receiver, tu_error *err)
{
    lane_job jobs[LANES];
    thread *threads[LANES];
    tu_status st = TU_OK;
    if (((bench *)c)->scan_fails)
        return tu_error_set(err, TU_E_RETRY, "the check fails the scan on purpose");
    for (size_t i = 0; i < LANES; i++) {
        jobs[i] = (lane_job){(bench *)c, receiver, i};
        threads[i] = thread_start("conform", feed_lane, &jobs[i]);
    }
    for (size_t i = 0; i < LANES; i++) {
        thread_join(threads[i]);
        if (st == TU_OK && jobs[i].err.status != TU_OK)
            st = (*err = jobs[i].err).status;
    }
    return st;
}

static tu_status fetch(tu_comparison *c, tu_side side, const tu_batch *keys, tu_rows *rows,
                       tu_error *err)
{
    const bench *b = (bench *)c;
    if (b->scan_fails)
        return tu_error_set(err, TU_E_RETRY, "the check fails the lookup on purpose");
    tu_batch *all = project(b, side), *found = tu_batch_new(all->schema);
    for (size_t row = 0; row < all->rows; row++)
        for (size_t i = 0; i < keys->rows; i++)
            if (tu_vector_get_int(keys->vectors[0], i) ==
                tu_vector_get_int(b->sides[side]->vectors[0], row)) {
                tu_batch_append(found, all, row, 1);
                break;
            }
    tu_status st = found->rows ? rows->take(rows, found, err) : TU_OK;
    tu_batch_free(found);
    tu_batch_free(all);
    return st;
}

static tu_status digest(tu_comparison *c, tu_digest_kind kind, tu_digest *digests, tu_error *err)
{
    (void)c;
    (void)kind;
    (void)digests;
    return tu_error_set(err, TU_E_UNABLE, "there is no server");
}

static void leave_out(tu_comparison *c, size_t column)
{
    (void)c;
    (void)column;
    trial_skip("it leaves columns out with these options");
}

static void note(tu_comparison *c, const char *text)
{
    (void)c;
    if (!text)
        trial_fail("it gave a note that is NULL");
}

static void cut_short(tu_comparison *c, const char *why)
{
    note(c, why);
    ((bench *)c)->was_cut_short = true;
}

static void conclude(tu_comparison *c, const tu_conclusion *conclusion)
{
    const bench *b = (bench *)c;
    if (conclusion->size < offsetof(tu_conclusion, checksums) || !conclusion->method)
        trial_fail("its conclusion lacks the `size` or the `method`");
    if (conclusion->outcome == TU_OUTCOME_SKIPPED)
        trial_skip("it skips the sample table");
    for (tu_side side = 0; side < TU_SIDES; side++)
        if (conclusion->rows[side] != b->sides[side]->rows)
            trial_fail("its conclusion has the wrong number of rows");
    c->outcome = conclusion->outcome;
}

static void suspect(tu_comparison *c, const tu_suspect *range)
{
    bench *b = (bench *)c;
    if (range->first > range->last ||
        (c->suspect_count && range->first <= c->suspects[c->suspect_count - 1].last))
        trial_fail("its suspects are not in order");
    TU_PUSH(b->suspects, c->suspect_count, *range);
    c->suspects = b->suspects;
}

static void differs(tu_comparison *c, const tu_batch *source, size_t source_row,
                    const tu_batch *sink, size_t sink_row)
{
    bench *b = (bench *)c;
    if (!source && !sink)
        trial_fail("it named a row that neither side has");
    int64_t key = source ? tu_vector_get_int(source->vectors[0], source_row)
                         : tu_vector_get_int(sink->vectors[0], sink_row);
    c->outcome = TU_OUTCOME_DIFFERENT;
    b->named++;
    b->named_wrongly += key != b->odd_keys[0] && key != b->odd_keys[1];
}

/* Adds the row ODD_KEY, with a NULL or a different value in one column. */
static void add_changed_row(tu_batch *to, size_t column, bool nulled)
{
    tu_batch *choices = tu_batch_new(to->schema);
    tu_buffer own = {0}, other = {0};
    size_t row = 0;
    sample_add_row(choices, TU_OP_COPY, 0, ODD_KEY, ODD_KEY);
    tu_value_pack(&own, choices->vectors[column], 0);
    do {
        row++;
        sample_add_row(choices, TU_OP_COPY, 0, ODD_KEY, ODD_KEY + row);
        other.size = 0;
        tu_value_pack(&other, choices->vectors[column], row);
    } while ((own.size == other.size && memcmp(own.data, other.data, own.size) == 0) ||
             (nulled && tu_vector_is_valid(choices->vectors[column], row) ==
                            tu_vector_is_valid(choices->vectors[column], 0)));
    tu_batch_add_row(to, TU_OP_COPY, 0, NULL);
    for (size_t i = 0; i < to->schema->column_count; i++)
        tu_vector_append(to->vectors[i], choices->vectors[i], i == column ? row : 0, 1);
    tu_buffer_free(&own);
    tu_buffer_free(&other);
    tu_batch_free(choices);
}

static void fill(bench *b, const tu_schema *schema, flaw f, size_t column)
{
    tu_batch *source = b->sides[TU_SIDE_SOURCE] = tu_batch_new(schema),
             *sink = b->sides[TU_SIDE_SINK] = tu_batch_new(schema);
    b->odd_keys[0] = ODD_KEY;
    b->odd_keys[1] = f == SWAPPED ? ODD_KEY + 1 : ODD_KEY;
    for (size_t key = 0; key < ROWS; key++) {
        bool is_odd = (int64_t)key == b->odd_keys[0] || (int64_t)key == b->odd_keys[1];
        if (!is_odd || f != EXTRA)
            sample_add_row(source, TU_OP_COPY, 0, key, key);
        if (is_odd && (f == CHANGED || f == NULLED))
            add_changed_row(sink, column, f == NULLED);
        else if (!is_odd || f != MISSING)
            sample_add_row(sink, TU_OP_COPY, 0, key,
                           is_odd && f == SWAPPED ? 2 * ODD_KEY + 1 - key : key);
    }
    /* Two equal rows cancel out in a checksum that is made by XOR. */
    for (int i = 0; i < 2 && !schema->key_count; i++) {
        sample_add_row(source, TU_OP_COPY, 0, 0, ROWS);
        sample_add_row(sink, TU_OP_COPY, 0, 0, f == PAIR_REPLACED ? ROWS + 1 : ROWS);
    }
}

static bench compare(trial *t, const tu_schema *schema, flaw f, size_t column, bool scan_fails)
{
    bench b = {.public = {.size = sizeof(tu_comparison),
                          .table = schema->qualified,
                          .schema = schema,
                          .row_estimate = ROWS,
                          .lanes = LANES,
                          .memory_budget = 16 << 20,
                          .scan = scan,
                          .fetch = fetch,
                          .digest = digest,
                          .leave_out = leave_out,
                          .note = note,
                          .conclude = conclude,
                          .suspect = suspect,
                          .differs = differs,
                          .cut_short = cut_short},
               .scan_fails = scan_fails};
    handle *h = trial_open(t);
    tu_error err;
    fill(&b, schema, f, column);
    tu_status st = TRIAL_CALL("verify", &err, t->plugin->verifier.verify(h->self, &b.public, &err));
    if (scan_fails && st == TU_OK && b.public.outcome != TU_OUTCOME_OPEN)
        trial_fail("it came to a conclusion, although its scan failed");
    if (!scan_fails)
        trial_need(st, &err);
    trial_close(h);
    tu_batch_free(b.sides[TU_SIDE_SOURCE]);
    tu_batch_free(b.sides[TU_SIDE_SINK]);
    free(b.suspects);
    return b;
}

static void finds_equal(trial *t)
{
    for (int keyed = 0; keyed < 2; keyed++) {
        tu_schema *schema = sample_schema(keyed);
        tu_outcome outcome = compare(t, schema, NO_FLAW, 0, false).public.outcome;
        if (outcome == TU_OUTCOME_DIFFERENT)
            trial_fail("it finds a difference between the same rows in another order");
        if (outcome == TU_OUTCOME_OPEN)
            trial_skip("it leaves that to the next verifier");
        tu_schema_unref(schema);
    }
}

/* Whether the verifier found the difference, rather than leaving it to the next verifier. */
static bool finds(trial *t, const tu_schema *schema, flaw f, size_t column, const char *what)
{
    bench b = compare(t, schema, f, column, false);
    size_t count = f == SWAPPED ? 2 : 1;
    if (b.public.outcome == TU_OUTCOME_EQUAL)
        trial_fail("it finds the sides equal, although %s%s", what,
                   column ? schema->columns[column]->name : "");
    if (schema->key_count && (t->plugin->verifier.flags & TU_VERIFIER_NAMES_ROWS) &&
        (b.named_wrongly || (b.named != count && !b.was_cut_short)))
        trial_fail("it does not name exactly the rows that differ, when %s%s", what,
                   column ? schema->columns[column]->name : "");
    return b.public.outcome == TU_OUTCOME_DIFFERENT;
}

static void finds_values(trial *t)
{
    tu_schema *schema = sample_schema(true);
    bool found = false;
    for (size_t i = 1; i < schema->column_count; i++) {
        found |= finds(t, schema, CHANGED, i, "one value differs in ");
        found |= finds(t, schema, NULLED, i, "only one side has a NULL in ");
    }
    tu_schema_unref(schema);
    if (!found)
        trial_skip("it leaves that to the next verifier");
}

static void finds_rows(trial *t)
{
    tu_schema *keyed = sample_schema(true), *keyless = sample_schema(false);
    bool found = finds(t, keyed, MISSING, 0, "the sink lacks a row");
    found |= finds(t, keyed, EXTRA, 0, "the sink has a row too many");
    found |= finds(t, keyed, SWAPPED, 0, "two keys have each other's values");
    found |= finds(t, keyless, PAIR_REPLACED, 0, "two equal rows stand for two others");
    tu_schema_unref(keyed);
    tu_schema_unref(keyless);
    if (!found)
        trial_skip("it leaves that to the next verifier");
}

static void passes_failure_on(trial *t)
{
    tu_schema *schema = sample_schema(true);
    compare(t, schema, NO_FLAW, 0, true);
    tu_schema_unref(schema);
}

static void compare_once(trial *t)
{
    tu_schema *schema = sample_schema(true);
    compare(t, schema, MISSING, 0, false);
    tu_schema_unref(schema);
}

static void frees_all(trial *t)
{
    trial_repeat(compare_once, t);
}

static const check checks[] = {
    {"finds equal tables equal", finds_equal},
    {"finds a value that differs, of every type", finds_values},
    {"finds rows that are missing, extra or swapped", finds_rows},
    {"concludes nothing from a scan that fails", passes_failure_on},
    {"frees what it allocates", frees_all},
    {0},
};

const suite verifier_suite = {checks};
