/* Finds the rows that differ, by splitting the hash ranges that differ until their rows fit in
 * memory. Every scan reads the whole table, so each one descends as many levels as it can. */
#include "verifier/auto_diff/rows.h"

#include <stdlib.h>

enum { MOST_CELLS = 100000 };

typedef struct diff_config {
    int64_t num_chunks, max_depth, max_divergent_rows, timeout_seconds;
} diff_config;

#define AT(member) .offset = offsetof(diff_config, member)

static const tu_option options[] = {
    {"num_chunks", TU_OPT_INT, AT(num_chunks), .fallback = "10", .min = 2, .max = 1000,
     .help = "The number of parts into which each level splits a key range."},
    {"max_depth", TU_OPT_INT, AT(max_depth), .fallback = "6", .min = 1, .max = 60,
     .help = "The maximum number of levels."},
    {"max_divergent_rows", TU_OPT_INT, AT(max_divergent_rows), .fallback = "1000", .min = 1,
     .max = 100000, .help = "The maximum number of differing rows that are listed for one table."},
    {"timeout_seconds", TU_OPT_INT, AT(timeout_seconds), .fallback = "300", .min = 1,
     .max = 1000000, .help = "How long the search in one table may take."},
    {0},
};

typedef struct search {
    const diff_config *config;
    tu_comparison *comparison;
    int64_t deadline;
    tu_suspect *ranges;
    size_t count;
    size_t wanted;
    bool more;
} search;

/* Into how many parts one scan splits each range, using the remaining levels; 1 at the last
 * level. */
static uint64_t next_parts(const search *s)
{
    uint64_t chunks = (uint64_t)s->config->num_chunks, width = UINT64_MAX, parts = 1;
    for (int64_t depth = 0; depth < s->config->max_depth && width >= chunks; depth++) {
        width /= chunks;
        bool lies_below = width + 1 < s->ranges[0].last - s->ranges[0].first;
        if (lies_below && (parts == 1 || s->count * parts * chunks <= MOST_CELLS))
            parts *= chunks;
    }
    return parts;
}

static tu_status subdivide(search *s, uint64_t parts, tu_error *err)
{
    tally result;
    TU_TRY(tally_ranges(s->comparison, s->ranges, s->count, parts, s->deadline, &result, err));
    free(s->ranges);
    s->ranges = result.suspects;
    s->count = result.suspect_count;
    return TU_OK;
}

/* How many of the first ranges can be held at once. At least one is tried. */
static size_t ranges_that_fit(const search *s, bool *fit)
{
    uint64_t rows = 0, most = s->comparison->memory_budget / HELD_ROW_BYTES;
    size_t count = 0;
    while (count < s->count && s->ranges[count].rows <= most - rows)
        rows += s->ranges[count++].rows;
    *fit = count == s->count;
    return TU_MAX(count, 1);
}

static tu_status narrow(search *s, tu_error *err)
{
    /* Each range has a row that differs. */
    s->more |= s->count > s->wanted;
    s->count = TU_MIN(s->count, s->wanted);
    if (!s->count)
        return TU_OK;
    bool fit;
    size_t taken = ranges_that_fit(s, &fit);
    uint64_t parts = next_parts(s);
    if (!fit && parts > 1)
        return subdivide(s, parts, err);
    tu_status st =
        name_rows(s->comparison, s->ranges, taken, s->deadline, &s->wanted, &s->more, err);
    if (st == TU_E_RANGE && parts > 1 && tu_clock_ms() <= s->deadline)
        return subdivide(s, parts, err);
    TU_TRY(st);
    s->count -= taken;
    memmove(s->ranges, s->ranges + taken, s->count * sizeof *s->ranges);
    return TU_OK;
}

static tu_status verify(void *handle, tu_comparison *c, tu_error *err)
{
    const diff_config *config = ((tu_context *)handle)->config;
    search s = {config, c, tu_clock_ms() + config->timeout_seconds * 1000,
                .wanted = (size_t)config->max_divergent_rows};
    if (c->outcome == TU_OUTCOME_OPEN)
        TU_TRY(tally_table(c, "stream", 0, err));
    if (c->outcome != TU_OUTCOME_DIFFERENT)
        return TU_OK;
    for (size_t i = 0; i < c->suspect_count; i++)
        TU_PUSH(s.ranges, s.count, c->suspects[i]);
    if (!s.count)
        TU_PUSH(s.ranges, s.count, ((tu_suspect){0, UINT64_MAX, UINT64_MAX}));

    tu_status st = TU_OK;
    while (s.count && st == TU_OK)
        st = narrow(&s, err);
    free(s.ranges);
    if (st == TU_E_RANGE) {
        tu_error_prefix(err,
                        "the search was cut short (see \"timeout_seconds\" and \"max_depth\")");
        c->cut_short(c, err->message);
        return TU_OK;
    }
    if (st == TU_OK && s.more)
        c->cut_short(c, "the search was cut short: more rows differ than \"max_divergent_rows\"");
    else if (st == TU_OK && s.wanted == (size_t)config->max_divergent_rows)
        c->cut_short(
            c, "no row differs as trueup reads it, so the servers' own checksums disagree with "
               "one of its decoders");
    return st;
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_verifier_ops ops = {
        .size = sizeof ops, .verify = verify, .flags = TU_VERIFIER_NAMES_ROWS};
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,
        .kind = TU_PLUGIN_VERIFIER,
        .name = "auto_diff",
        .version = PACKAGE_VERSION,
        .summary = "which rows and columns differ",
        .ops = &ops,
        .options = options,
        .config_size = sizeof(diff_config),
    };
    return &plugin;
}
