/* An example verifier. It counts the rows of both sides. Equal counts prove nothing, so it then
 * leaves the table to the next verifier. */
#include <stdatomic.h>
#include <trueup/trueup.h>

/* Embedding the API's struct as the first member lets the callback reach its own data. */
typedef struct counts {
    tu_scan scan;
    _Atomic uint64_t rows[TU_SIDES];
} counts;

/* Several threads call this at once. */
static tu_status take(tu_scan *scan, tu_side side, size_t lane, const tu_batch *batch,
                      tu_error *err)
{
    (void)lane;
    (void)err;
    ((counts *)scan)->rows[side] += batch->rows;
    return TU_OK;
}

static tu_status verify(void *handle, tu_comparison *comparison, tu_error *err)
{
    counts c = {.scan = {.size = sizeof(tu_scan), .take = take}};
    (void)handle;
    TU_TRY(comparison->scan(comparison, &c.scan, err));
    tu_conclusion conclusion = {.size = sizeof conclusion,
                                .outcome = TU_OUTCOME_DIFFERENT,
                                .method = "count",
                                .rows = {c.rows[TU_SIDE_SOURCE], c.rows[TU_SIDE_SINK]}};
    if (conclusion.rows[TU_SIDE_SOURCE] != conclusion.rows[TU_SIDE_SINK])
        comparison->conclude(comparison, &conclusion);
    return TU_OK;
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_verifier_ops ops = {.size = sizeof ops, .verify = verify};
    static const tu_plugin plugin = {TU_PLUGIN_HEADER,
                                     .kind = TU_PLUGIN_VERIFIER,
                                     .name = "count",
                                     .version = "1.0",
                                     .summary = "Whether both sides have as many rows",
                                     .ops = &ops};
    return &plugin;
}
