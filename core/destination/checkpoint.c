/* The checkpoint is the end of the last epoch up to which all tables are written. While one table
 * lags, each of the others also saves a position of its own, and a replay skips up to that.
 * docs/architecture.md gives the format of the record. */
#include "destination/internal.h"
#include "sink/durability.h"
#include "sink/offsets.h"
#include "util/text.h"

#include <stdlib.h>

/* What one commit of the state says of a backlog. */
typedef struct claim {
    backlog *backlog;
    lane *written;        /* the last of its lanes whose rows precede the commit */
    lane *covered;        /* the last that a saved position then covers, or NULL */
    const char *progress; /* that position, unless it is the checkpoint */
} claim;

typedef struct checkpoint {
    epoch *through; /* NULL if it stays where it is */
    claim *claims;
    size_t claim_count;
    tu_record *records;
    size_t record_count;
} checkpoint;

static bool is_written(const epoch *e)
{
    return e && (e->is_dispatched || e->is_committing) && !e->queued_lanes;
}

bool checkpoint_can_move(const destination *d)
{
    return is_written(d->first);
}

/* A table's position is given to the source as its `after`, which is one place in one stream. */
bool tables_keep_progress(const destination *d)
{
    const tu_source_ops *ops = d->cx->source_ops;
    return capture_stream_count(d->capture) == 1 && ops->begin_snapshot && !ops->locate_table;
}

/* The id of the first epoch whose rows of this table are not all written. */
static LOCKED uint64_t first_unwritten(destination *d, const table *t)
{
    uint64_t id = UINT64_MAX;
    for (size_t i = 0; i < t->target_count; i++) {
        const lane *l = backlog_of(d, t->targets[i])->queued;
        id = l ? TU_MIN(id, l->epoch->id) : id;
    }
    return id;
}

static LOCKED claim make_claim(destination *d, backlog *b, const epoch *through)
{
    claim c = {b};
    bool may_lead = d->lagging_count && tables_keep_progress(d);
    uint64_t limit = may_lead ? first_unwritten(d, b->target->table) : 0;
    for (lane *l = b->first; l && l->phase != LANE_QUEUED; l = l->next) {
        c.written = l;
        if (through && l->epoch->id <= through->id) {
            c.covered = l;
            continue;
        }
        const epoch *end = l->epoch;
        while (end && end->id < limit && !end->is_at_commit)
            end = end->next;
        if (end && end->id < limit && end->is_dispatched) {
            c.covered = l;
            c.progress = end->positions[0];
        }
    }
    return c;
}

static void put_counts(json_t *record, const char *name, change_counts counts, bool is_at_commit)
{
    if (counts.numbered)
        json_set_int(json_object_get(record, "changes"), name, counts.numbered);
    if (is_at_commit || !counts.ordinals)
        return;
    if (!json_object_get(record, "ordinals"))
        json_object_set_new(record, "ordinals", json_object());
    json_object_set_new(
        json_object_get(record, "ordinals"), name,
        json_pack("[I,I]", (json_int_t)counts.transaction, (json_int_t)counts.ordinals));
}

static LOCKED void put_progress(json_t *record, const table *t, const char *progress)
{
    if (!progress || !table_flows(t) ||
        t->cx->source_ops->compare(progress, json_get_text(record, "position")) <= 0)
        return;
    if (!json_object_get(record, "tables"))
        json_object_set_new(record, "tables", json_object());
    json_t *tables = json_object_get(record, "tables");
    const char *known = json_get_text(tables, t->name);
    if (!known || t->cx->source_ops->compare(progress, known) > 0)
        json_set_text(tables, t->name, progress);
}

static LOCKED tu_record make_record(const destination *d, const checkpoint *cp, const stream *s,
                                    const char *position, bool is_at_commit, int64_t time)
{
    json_t *json = json_object();
    const target *tg;
    json_set_text(json, "position", position);
    json_set_int(json, "time", (uint64_t)time);
    json_object_set_new(json, "changes", json_object());
    for (size_t i = 0; (tg = catalog_target_at(d->catalog, i)); i++)
        if (tg->table && table_stream(tg->table) == s) {
            put_counts(json, tg->name, tg->counts, is_at_commit);
            put_progress(json, tg->table, tg->table->progress);
        }
    for (const claim *c = cp->claims; c && c < cp->claims + cp->claim_count; c++) {
        tg = c->backlog->target;
        if (c->covered && table_stream(tg->table) == s) {
            put_counts(json, tg->name, c->covered->counts, is_at_commit);
            put_progress(json, tg->table, c->progress);
        }
    }
    tu_record record = {tu_format("stream/%s", stream_name(s)), json_dumps(json, JSON_COMPACT)};
    json_decref(json);
    return record;
}

tu_record checkpoint_record(const destination *d, const stream *s, const char *position,
                            int64_t time)
{
    return make_record(d, &(checkpoint){0}, s, position, true, time);
}

void checkpoint_put_after_ddl(destination *d, const epoch *e)
{
    tu_record record =
        make_record(d, &(checkpoint){0}, e->ddl_stream, e->positions[stream_index(e->ddl_stream)],
                    e->is_at_commit, e->complete_before);
    state_put(d->cx->state, record.key, record.value);
    free((char *)record.key);
    free((char *)record.value);
}

void checkpoint_restore(destination *d, json_t *records)
{
    const char *unused, *name;
    json_t *record, *value;
    target *tg;
    table *t;
    json_object_foreach (records, unused, record) {
        json_object_foreach (json_object_get(record, "changes"), name, value)
            if ((tg = catalog_find_target(d->catalog, name)))
                tg->counts.numbered = (uint64_t)json_integer_value(value);
        json_object_foreach (json_object_get(record, "ordinals"), name, value)
            if ((tg = catalog_find_target(d->catalog, name))) {
                tg->counts.transaction = (uint64_t)json_integer_value(json_array_get(value, 0));
                tg->counts.ordinals = (uint32_t)json_integer_value(json_array_get(value, 1));
            }
        json_object_foreach (json_object_get(record, "tables"), name, value)
            if ((t = catalog_find_table(d->catalog, name)) && table_flows(t))
                text_replace(&t->progress, json_string_value(value));
    }
}

static LOCKED checkpoint plan_checkpoint(destination *d)
{
    checkpoint cp = {0};
    const stream *s;
    for (epoch *e = d->first; is_written(e); e = e->next)
        cp.through = e;
    for (size_t i = 0; i < d->active_count; i++) {
        claim c = make_claim(d, d->active[i], cp.through);
        if (c.written)
            TU_PUSH(cp.claims, cp.claim_count, c);
    }
    /* Even where the checkpoint stays, a record must follow the rows that it is to make safe. And
     * only a record shows that the sink takes them again. */
    bool has_records = cp.through || cp.claim_count || (d->owes_checkpoint && d->first);
    for (size_t i = 0; has_records && (s = capture_stream_at(d->capture, i)); i++)
        TU_PUSH(cp.records, cp.record_count,
                cp.through ? make_record(d, &cp, s, cp.through->positions[i],
                                         cp.through->is_at_commit, cp.through->complete_after)
                           : make_record(d, &cp, s, stream_checkpoint(s), false,
                                         d->first->complete_before));
    return cp;
}

static void take_out_of_epoch(lane *l)
{
    epoch *e = l->epoch;
    e->lanes[l->index] = e->lanes[--e->lane_count];
    e->lanes[l->index]->index = l->index;
}

static LOCKED void apply_claim(destination *d, const claim *c)
{
    backlog *b = c->backlog;
    table *t = b->target->table;
    for (lane *l = b->first, *end = c->written->next; l != end; l = l->next)
        if (l->phase != LANE_SAFE)
            lane_make_safe(d, l);
    if (!c->covered)
        return;
    b->target->counts = c->covered->counts;
    if (c->progress && table_flows(t) &&
        (!t->progress || d->cx->source_ops->compare(c->progress, t->progress) > 0))
        text_replace(&t->progress, c->progress);
}

/* An epoch that has no lane left only says how far its predecessor reaches. */
static LOCKED void join_empty_epochs(destination *d)
{
    for (epoch *e = d->first; e && e->next && e->next->is_dispatched;) {
        epoch *next = e->next;
        if (next->lane_count) {
            e = next;
            continue;
        }
        char **positions = e->positions;
        e->positions = next->positions;
        next->positions = positions;
        e->is_at_commit = next->is_at_commit;
        e->complete_after = next->complete_after;
        queue_remove(d, e);
    }
}

static LOCKED void apply_checkpoint(destination *d, const checkpoint *cp)
{
    stream *s;
    for (size_t i = 0; i < cp->claim_count; i++)
        apply_claim(d, &cp->claims[i]);
    for (size_t i = 0; cp->through && (s = capture_stream_at(d->capture, i)); i++)
        stream_set_checkpoint(s, cp->through->positions[i]);
    for (uint64_t last = cp->through ? cp->through->id : 0; d->first && d->first->id <= last;)
        queue_remove(d, NULL);
    for (const claim *c = cp->claims; c && c < cp->claims + cp->claim_count; c++)
        for (bool is_last = !c->progress; !is_last;) {
            lane *l = c->backlog->first;
            is_last = l == c->covered;
            take_out_of_epoch(l);
            lane_free(d, l);
        }
    join_empty_epochs(d);
    backlogs_tidy(d);
    engine_wake(d->cx);
}

/* A commit that has failed may have saved its checkpoint. If only the first of its rows were then
 * written again, they would undo the later ones, and no replay would follow. */
static bool must_read_outcome(const context *cx)
{
    return cx->sink_ops->load_state &&
           !(cx->traits.flags & (TU_SINK_ATOMIC | TU_SINK_VERSIONED | TU_SINK_LAST_ROW));
}

tu_status checkpoint_commit(destination *d, worker *w, tu_status st, tu_error *err)
{
    assert(thread_is("coordinator"));
    engine_lock(d->cx);
    checkpoint cp = st == TU_OK ? plan_checkpoint(d) : (checkpoint){0};
    if (st == TU_OK && !cp.record_count)
        durability_cover_state(d->side);
    uint64_t doubts = d->doubts;
    d->written_since = 0;
    d->is_saving = true;
    engine_unlock(d->cx);
    st = offsets_end_epoch(w->sink, st, cp.records, cp.record_count,
                           cp.through ? cp.through->offsets : NULL, err);
    if (st == TU_E_RETRY && cp.claim_count && must_read_outcome(d->cx))
        st = err->status = TU_E_BUSY;
    if (st == TU_OK && cp.claim_count)
        crash_point("after_commit");

    engine_lock(d->cx);
    d->is_saving = false;
    d->owes_checkpoint = st != TU_OK && d->writer_count && (d->owes_checkpoint || cp.record_count);
    if (st == TU_OK) {
        apply_checkpoint(d, &cp);
        d->saved_at = tu_clock_ms();
    }
    if (st != TU_OK || d->doubts != doubts)
        backlogs_doubt(d);
    engine_unlock(d->cx);
    for (size_t i = 0; i < cp.record_count; i++) {
        free((char *)cp.records[i].key);
        free((char *)cp.records[i].value);
    }
    free(cp.records);
    free(cp.claims);
    return st;
}
