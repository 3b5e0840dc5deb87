/* One scan keeps the key and the hash of each row in the ranges. Only rows without a match on the
 * other side are then fetched in full. */
#include "verifier/auto_diff/rows.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct held {
    uint64_t place;
    row_hash hash;
    tu_side side;
    const tu_batch *batch; /* holds the row's key, or the full row */
    size_t row;
} held;

typedef struct lane {
    tu_batch *batch;
    held *rows;
    size_t count;
    tu_buffer scratch;
} lane;

typedef struct search {
    tu_scan public;
    tu_comparison *comparison;
    const tu_suspect *ranges;
    size_t range_count;
    int64_t deadline;
    tu_schema *kept; /* the key, or all columns if there is none */
    lane *lanes;
    atomic_size_t bytes;
} search;

static tu_schema *what_to_keep(const tu_schema *schema)
{
    return schema->key_count ? tu_schema_of_key(schema) : tu_schema_ref(schema);
}

static held hold_row(lane *l, const tu_schema *schema, tu_side side, const tu_batch *batch,
                     size_t row, uint64_t place)
{
    tu_batch_add_row(l->batch, TU_OP_COPY, 0, NULL);
    for (size_t i = 0; i < l->batch->schema->column_count; i++)
        tu_vector_append(l->batch->vectors[i],
                         batch->vectors[schema->key_count ? schema->key[i] : i], row, 1);
    return (held){place, row_hash_of(&l->scratch, batch, row), side, l->batch, l->batch->rows - 1};
}

static tu_status take(tu_scan *scan, tu_side side, size_t index, const tu_batch *batch,
                      tu_error *err)
{
    search *s = (search *)scan;
    const tu_schema *schema = s->comparison->schema;
    lane *l = &s->lanes[index];
    size_t count = l->count, bytes = tu_batch_bytes(l->batch);
    for (size_t row = 0; row < batch->rows; row++) {
        uint64_t place = row_place(&l->scratch, batch, row, schema);
        if (ranges_find(s->ranges, s->range_count, place) >= 0)
            TU_PUSH(l->rows, l->count, hold_row(l, schema, side, batch, row, place));
    }
    s->bytes += tu_batch_bytes(l->batch) - bytes + (l->count - count) * sizeof(held);
    if (tu_clock_ms() > s->deadline)
        return tu_error_set(err, TU_E_RANGE, "the time limit was reached");
    if (s->bytes > s->comparison->memory_budget)
        return tu_error_set(err, TU_E_RANGE,
                            "the rows around the differences do not fit in memory");
    return TU_OK;
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_place_and_hash(const void *left, const void *right)
{
    const held *a = left, *b = right;
    int order = compare_numbers(a->place, b->place);
    order = order ? order : compare_numbers(a->hash.high, b->hash.high);
    return order ? order : compare_numbers(a->hash.low, b->hash.low);
}

/* Sorts the rows, and keeps those that have no match on the other side. Returns their number. */
static size_t keep_unmatched(held *rows, size_t count)
{
    size_t kept = 0;
    if (count)
        qsort(rows, count, sizeof *rows, by_place_and_hash);
    for (size_t i = 0; i < count; i++) {
        if (kept && rows[kept - 1].side != rows[i].side &&
            !by_place_and_hash(&rows[kept - 1], &rows[i]))
            kept--;
        else
            rows[kept++] = rows[i];
    }
    return kept;
}

/* A difference: a row of one side, or of both with one key. */
typedef struct pair {
    held *rows[TU_SIDES];
} pair;

static size_t make_pairs(held *rows, size_t count, bool keyed, pair *pairs)
{
    size_t made = 0;
    for (size_t i = 0, first = 0; i < count; i++) {
        first = i && rows[i - 1].place == rows[i].place ? first : made;
        size_t open = keyed ? first : made;
        while (open < made && pairs[open].rows[rows[i].side])
            open++;
        pairs[open].rows[rows[i].side] = &rows[i];
        made += open == made;
    }
    return made;
}

typedef struct fetching {
    tu_rows public;
    const tu_schema *schema;
    tu_side side;
    pair *pairs;
    size_t count;
    tu_batch *whole;
    tu_buffer scratch;
} fetching;

static tu_status take_whole(tu_rows *rows, tu_batch *batch, tu_error *err)
{
    fetching *f = (fetching *)rows;
    (void)err;
    for (size_t row = 0; row < batch->rows; row++) {
        held fetched = {.place = row_place(&f->scratch, batch, row, f->schema),
                        .hash = row_hash_of(&f->scratch, batch, row)};
        tu_batch_append(f->whole, batch, row, 1);
        for (size_t i = 0; i < f->count; i++) {
            held *h = f->pairs[i].rows[f->side];
            if (h && !by_place_and_hash(h, &fetched)) {
                h->batch = f->whole;
                h->row = f->whole->rows - 1;
            }
        }
    }
    return TU_OK;
}

/* Fetches the pairs' rows of one side into `whole`, and points the pairs at them. */
static tu_status fetch_full_rows(const search *s, tu_side side, pair *pairs, size_t count,
                                 tu_batch *whole, tu_error *err)
{
    fetching f = {{sizeof(tu_rows), take_whole}, s->comparison->schema, side, pairs, count, whole};
    tu_batch *keys = tu_batch_new(s->kept);
    for (size_t i = 0; i < count; i++)
        if (pairs[i].rows[side])
            tu_batch_append(keys, pairs[i].rows[side]->batch, pairs[i].rows[side]->row, 1);
    tu_status st =
        keys->rows ? s->comparison->fetch(s->comparison, side, keys, &f.public, err) : TU_OK;
    tu_batch_free(keys);
    tu_buffer_free(&f.scratch);
    for (size_t i = 0; i < count && st == TU_OK; i++)
        if (pairs[i].rows[side] && pairs[i].rows[side]->batch != whole)
            st = tu_error_set(err, TU_E_RETRY, "a row changed while it was compared");
    return st;
}

static tu_status report(const search *s, pair *pairs, size_t count, tu_error *err)
{
    tu_comparison *c = s->comparison;
    tu_batch *whole[TU_SIDES] = {tu_batch_new(c->schema), tu_batch_new(c->schema)};
    tu_status st = TU_OK;
    for (tu_side side = 0; side < TU_SIDES && c->schema->key_count && st == TU_OK; side++)
        st = fetch_full_rows(s, side, pairs, count, whole[side], err);
    for (size_t i = 0; i < count && st == TU_OK; i++) {
        const held *source = pairs[i].rows[TU_SIDE_SOURCE], *sink = pairs[i].rows[TU_SIDE_SINK];
        c->differs(c, source ? source->batch : NULL, source ? source->row : 0,
                   sink ? sink->batch : NULL, sink ? sink->row : 0);
    }
    tu_batch_free(whole[0]);
    tu_batch_free(whole[1]);
    return st;
}

static tu_status match(const search *s, size_t *wanted, bool *more, tu_error *err)
{
    held *rows = NULL;
    size_t count = 0;
    for (lane *l = s->lanes; l < s->lanes + s->comparison->lanes; l++) {
        for (size_t i = 0; i < l->count; i++)
            TU_PUSH(rows, count, l->rows[i]);
        free(l->rows);
        l->rows = NULL;
    }
    count = keep_unmatched(rows, count);
    pair *pairs = tu_alloc(count * sizeof *pairs);
    size_t found = make_pairs(rows, count, s->comparison->schema->key_count, pairs);
    *more |= found > *wanted;
    found = TU_MIN(found, *wanted);
    *wanted -= found;
    tu_status st = report(s, pairs, found, err);
    free(pairs);
    free(rows);
    return st;
}

tu_status name_rows(tu_comparison *c, const tu_suspect *ranges, size_t count, int64_t deadline,
                    size_t *wanted, bool *more, tu_error *err)
{
    search s = {
        {sizeof(tu_scan), take},          c, ranges, count, deadline, what_to_keep(c->schema),
        tu_alloc(c->lanes * sizeof(lane))};
    for (size_t i = 0; i < c->lanes; i++)
        s.lanes[i].batch = tu_batch_new(s.kept);
    tu_status st = c->scan(c, &s.public, err);
    if (st == TU_OK)
        st = match(&s, wanted, more, err);
    for (size_t i = 0; i < c->lanes; i++) {
        tu_batch_free(s.lanes[i].batch);
        tu_buffer_free(&s.lanes[i].scratch);
        free(s.lanes[i].rows);
    }
    free(s.lanes);
    tu_schema_unref(s.kept);
    return st;
}
