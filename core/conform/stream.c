/* The checks of a source's change stream. No position beyond the starting one is ever acknowledged,
 * so the source discards nothing. */
#include "conform/source.h"

#include <stdlib.h>

enum {
    POLL_MS = 50,
    LONGEST_POLL_MS = 10000,
    HEAD_MS = 20000,  /* how long a stream may give nothing, short of the head */
    AGAIN_MS = 10000, /* how long its last connection may be in the way */
    POLLS_PAST_HEAD = 50,
    MAX_CHANGES = 20000,
    /* A small budget makes for many positions. */
    MEMORY_LIMIT = 128 << 10
};

typedef struct pending {
    uint64_t version;
    size_t order;
    char *text;
} pending;

typedef struct recording {
    tu_emitter public;
    const tu_source_ops *ops;
    pending *pending; /* rows that no position has followed yet */
    size_t pending_count;
    lines changes, positions;
    size_t *counts; /* of the changes up to each position */
    bool has_change, is_over;
} recording;

static void on_batch(tu_emitter *emitter, tu_batch *batch)
{
    recording *r = (recording *)emitter;
    batch_validate(batch, "poll");
    for (size_t row = 0; row < batch->rows; row++) {
        if (row && batch->versions[row] < batch->versions[row - 1] && !r->ops->shares)
            trial_fail("`poll` gave a batch whose versions decrease");
        pending p = {batch->versions[row], r->pending_count, change_describe(batch, row)};
        TU_PUSH(r->pending, r->pending_count, p);
    }
    tu_batch_free(batch);
}

static int by_version(const void *left, const void *right)
{
    const pending *a = left, *b = right;
    return a->version != b->version ? (a->version > b->version ? 1 : -1)
                                    : (a->order > b->order) - (a->order < b->order);
}

static const char *last_position(const recording *r)
{
    return r->positions.items[r->positions.count - 1];
}

static void add_position(recording *r, const char *position)
{
    size_t count = r->positions.count;
    TU_PUSH(r->counts, count, r->changes.count);
    TU_PUSH(r->positions.items, r->positions.count, tu_strdup(position));
}

static void on_position(tu_emitter *emitter, const char *position, bool whole)
{
    recording *r = (recording *)emitter;
    (void)whole;
    if (!position)
        trial_fail("`poll` gave a position that is NULL");
    int order = r->ops->compare(position, last_position(r)),
        reverse = r->ops->compare(last_position(r), position);
    if (order < 0 || reverse > 0 || !order != !reverse || r->ops->compare(position, position))
        trial_fail("the position \"%.200s\" follows \"%.200s\", and `compare` does not say so",
                   position, last_position(r));
    if (r->pending_count && (r->has_change || strcmp(position, last_position(r)) == 0))
        trial_fail("`poll` gave rows %s", r->has_change ? "and a change between two positions"
                                                        : "and then the same position");
    if (r->pending)
        qsort(r->pending, r->pending_count, sizeof *r->pending, by_version);
    for (size_t i = 0; r->pending && i < r->pending_count; i++) {
        /* An update and its old row may share a version. */
        if (i > 1 && !r->pending[i].version && !r->ops->shares)
            trial_fail("`poll` gave rows that all have the version 0, so they have no order");
        TU_PUSH(r->changes.items, r->changes.count, r->pending[i].text);
    }
    free(r->pending);
    r->pending = NULL;
    r->pending_count = 0;
    r->has_change = false;
    add_position(r, position);
}

/* The tables would have to follow such a change, so the check ends there. */
static void on_change(tu_emitter *emitter, const tu_change *change)
{
    recording *r = (recording *)emitter;
    if (change->size < offsetof(tu_change, from) || !change->table ||
        change->kind < TU_CHANGE_CREATE || change->kind > TU_CHANGE_DROP)
        trial_fail("`poll` gave a change without its `size`, its `table` or a source's `kind`");
    r->has_change = true;
    r->is_over |= change->kind != TU_CHANGE_TRUNCATE && change->kind != TU_CHANGE_CREATE;
}

static void on_fault(tu_emitter *emitter, const char *qualified, const tu_error *fault)
{
    (void)emitter;
    if (!qualified || !*fault->message)
        trial_fail("`poll` gave a fault without its table or a message");
}

static void on_end(tu_emitter *emitter)
{
    ((recording *)emitter)->is_over = true;
}

static tu_status on_highest(tu_emitter *emitter, const tu_batch *sample, uint64_t *version,
                            tu_error *err)
{
    (void)emitter;
    (void)sample;
    (void)err;
    *version = 0;
    return TU_OK;
}

static tu_status poll_once(handle *h, recording *r, const char *until, tu_error *err)
{
    int64_t began = tu_clock_ms();
    size_t count = r->changes.count + r->pending_count;
    TU_TRY(
        TRIAL_CALL("acknowledge", err, r->ops->acknowledge(h->self, r->positions.items[0], err)));
    TU_TRY(TRIAL_CALL("poll", err, r->ops->poll(h->self, &r->public, until, POLL_MS, err)));
    if (tu_clock_ms() - began > LONGEST_POLL_MS && count == r->changes.count + r->pending_count)
        trial_fail("`poll` waits far longer than `wait_ms`");
    return TU_OK;
}

/* Listens for `listen_ms`, and then reads up to the head, or until there are `enough` changes. */
static tu_status follow(const source_probe *s, handle *h, const char *name, recording *r,
                        int64_t listen_ms, size_t enough, tu_error *err)
{
    char *head = NULL;
    tu_status st = TU_OK;
    for (int64_t end = tu_clock_ms() + listen_ms;
         tu_clock_ms() < end && !r->is_over && r->changes.count < enough;)
        TU_TRY(poll_once(h, r, NULL, err));
    TRIAL_NEED("locate", err, s->ops->locate(s->owner->self, name, TU_PLACE_HEAD, &head, err));
    if (!head)
        trial_fail("`locate` gave no position");
    const char *until = s->ops->begin_snapshot ? head : NULL;
    for (int64_t end = tu_clock_ms() + HEAD_MS; st == TU_OK && !r->is_over &&
                                                r->changes.count < enough &&
                                                s->ops->compare(last_position(r), head) < 0;) {
        size_t count = r->changes.count;
        st = poll_once(h, r, until, err);
        end = r->changes.count > count ? tu_clock_ms() + HEAD_MS : end;
        if (tu_clock_ms() > end)
            trial_fail("the stream stays at \"%.200s\", short of the head \"%.200s\" that `locate` "
                       "gave, so `flush` would wait forever",
                       last_position(r), head);
        if (until && s->ops->compare(last_position(r), head) > 0)
            trial_fail("`poll` went beyond `until`");
    }
    free(head);
    /* A `compare` that is wrong may have seen the head too early. */
    for (size_t i = 0, count = SIZE_MAX;
         i < POLLS_PAST_HEAD && !until && st == TU_OK && !r->is_over && count != r->changes.count &&
         r->changes.count < enough;
         i++) {
        count = r->changes.count;
        st = poll_once(h, r, NULL, err);
    }
    return st;
}

static recording record(const source_probe *s, const char *name, const char *from,
                        int64_t listen_ms, size_t enough)
{
    for (int64_t end = tu_clock_ms() + listen_ms + AGAIN_MS;;) {
        recording r = {
            {sizeof(tu_emitter), on_batch, on_position, on_change, on_fault, on_end, on_highest},
            s->ops};
        handle *h = trial_open(s->trial);
        tu_error err;
        add_position(&r, from);
        tu_status st =
            TRIAL_CALL("start", &err, s->ops->start(h->self, name, from, &s->setup, &err));
        if (st == TU_OK)
            st = follow(s, h, name, &r, listen_ms, enough, &err);
        trial_enter("stop", NULL);
        s->ops->stop(h->self);
        trial_leave(TU_OK, NULL);
        trial_close(h);
        if (st == TU_OK)
            return r;
        if ((st != TU_E_RETRY && st != TU_E_BUSY) || tu_clock_ms() > end)
            trial_need(st, &err);
        tu_sleep(&s->owner->host, POLL_MS, &err);
    }
}

/* The partitions that processes share have no order among each other. */
static void expect_rest(const source_probe *s, const char *name, const recording *r, size_t index)
{
    size_t count = r->changes.count - r->counts[index];
    lines expected = {tu_alloc(count * sizeof(char *)), count};
    memcpy(expected.items, r->changes.items + r->counts[index], count * sizeof(char *));
    bool is_cut = r->changes.count >= MAX_CHANGES;
    if (s->ops->shares && is_cut)
        return;
    recording again = record(s, name, r->positions.items[index], 0, count + 1);
    /* The source may have new changes by now, but must not repeat earlier ones. */
    for (size_t i = 0; !count && again.changes.count && i < r->changes.count; i++)
        if (strcmp(r->changes.items[i], again.changes.items[0]) == 0)
            trial_fail("from its last position, it repeats a change: %.300s", r->changes.items[i]);
    again.changes.count = TU_MIN(again.changes.count, count);
    if (s->ops->shares) {
        lines_sort(&again.changes);
        lines_sort(&expected);
    }
    lines_expect(&again.changes, &expected,
                 tu_format("from the position \"%.200s\", it gives different changes than before",
                           r->positions.items[index]));
    free(expected.items);
}

static void check_streams(trial *t, bool resumes)
{
    t->config.memory_limit = MEMORY_LIMIT;
    t->config.parallelism = 1;
    source_probe s = source_prepare(t, TU_SETUP_STREAM);
    size_t changes = 0;
    json_t *names;
    tu_error err;
    trial_need(streams_list(s.owner, &names, &err), &err);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        char *first = NULL;
        if (s.ops->establish)
            TRIAL_NEED("establish", &err,
                       s.ops->establish(s.owner->self, name, TU_ESTABLISH_ANEW, &first, &err));
        recording r = record(&s, name, first ? first : "",
                             t->request->listen_ms / (int64_t)json_array_size(names), MAX_CHANGES);
        size_t middle = 0;
        while (r.counts[middle] < (r.changes.count + 1) / 2)
            middle++;
        if (resumes && r.changes.count) {
            expect_rest(&s, name, &r, 0);
            expect_rest(&s, name, &r, middle - (middle > 1 && r.counts[middle] == r.changes.count));
            expect_rest(&s, name, &r, r.positions.count - 1);
        }
        changes += r.changes.count;
        free(first);
    }
    json_decref(names);
    source_finish(&s);
    if (!changes)
        trial_skip(
            "no change arrived. Write to the source while the check listens; --for sets how long.");
}

void stream_keeps_rules(trial *t)
{
    check_streams(t, false);
}

void stream_resumes(trial *t)
{
    check_streams(t, true);
}
