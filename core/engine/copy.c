/* The threads that copy chunks. Each chunk is an epoch of its own, read and written in step. */
#include "engine/preserve.h"
#include "engine/session.h"
#include "engine/soundness.h"
#include "engine/yield.h"
#include "runtime/faults.h"

#include <inttypes.h>
#include <stdlib.h>

/* Saving the state costs more than copying a small table does, so a copier saves several at once.
 */
enum { SMALL_TABLE_ROWS = 50000, GATHER_MS = 1000 };
/* A copier that waits for max_rate looks this often whether its snapshot is still there. */
enum { PACE_MS = 100 };

struct copiers {
    pipeline *pipeline;
    const char *snapshot;
    thread **threads;
    size_t count;
    atomic_size_t finished;
    atomic_bool retired;
    int64_t paid_until; /* microseconds: when max_rate allows the next row */
};

/* A chunk whose rows are written, and whose record is not yet. */
typedef struct written {
    table *table;
    size_t index;
    uint64_t rows, unfit;
} written;

typedef struct job {
    tu_rows public;
    copiers *copiers;
    worker *worker;
    table *table;
    tu_schema *schema;
    char *mark;
    size_t index;
    numbering numbering;
    uint64_t rows, unfit;
    written *earlier;
    size_t earlier_count;
    int64_t earlier_since;
    bool has_written;  /* rows of this chunk are in the sink's epoch */
    bool entered;      /* see preserve_enter */
    bool gave_way;     /* the chunk was given up, so that a target can be altered */
    bool keys_are_new; /* see `begin_chunk` in trueup/sink.h */
    bool has_failed;   /* the last chunk did, so the next is saved at once */
} job;

static tu_status pace(job *j, const tu_batch *batch, tu_error *err)
{
    copiers *c = j->copiers;
    pipeline *p = c->pipeline;
    const config *settings = p->config;
    if (!settings->max_rate)
        return TU_OK;
    double amount = (double)(settings->max_rate_is_bytes ? tu_batch_bytes(batch) : batch->rows);
    int64_t now = tu_clock_ms() * 1000;
    pipeline_lock(p);
    /* Up to half a second of unused time may be made up for. */
    c->paid_until =
        TU_MAX(c->paid_until, now - 500000) + (int64_t)(amount * 1e6 / (double)settings->max_rate);
    int64_t until = c->paid_until / 1000;
    pipeline_unlock(p);
    while (tu_clock_ms() < until) {
        if (yield_has_happened(p->source))
            return tu_error_set(err, TU_E_SNAPSHOT_LOST,
                                "the snapshot was released so that DDL could run");
        /* The rest of the wait is made up for after the next batch. */
        if (preserve_is_due(p, j->table))
            return TU_OK;
        TU_TRY(tu_sleep(&j->worker->source->host, TU_MIN(until - tu_clock_ms(), PACE_MS), err));
    }
    return TU_OK;
}

static tu_status begin_epoch(job *j, tu_error *err)
{
    handle *sink = j->worker->sink;
    const tu_sink_ops *ops = sink->pipeline->sink_ops;
    TU_TRY(sink_begin(sink, err));
    if (ops->begin_chunk)
        ops->begin_chunk(sink->self, j->keys_are_new);
    return TU_OK;
}

/* Leaves the epoch until the writer has altered the table's targets. What is written so far is
 * committed, unless reading the chunk again after a failure would then repeat rows. */
static tu_status give_way(job *j, tu_error *err)
{
    worker *w = j->worker;
    pipeline *p = w->pipeline;
    pipeline_lock(p);
    j->gave_way = j->has_written && (p->traits.flags & (TU_SINK_ATOMIC | TU_SINK_PARALLEL)) &&
                  !(p->traits.flags & TU_SINK_VERSIONED) && !table_is_resumable(p, j->table);
    pipeline_unlock(p);
    if (j->gave_way)
        return tu_error_set(err, TU_E_RETRY, "its target is to be altered");
    tu_status st = sink_end_rows(w->sink, TU_OK, err);
    preserve_leave(p, j->table, &j->entered);
    if (st == TU_OK)
        st = preserve_await(p, j->table, err);
    /* The caller ends an epoch whatever happens. */
    tu_status begun = begin_epoch(j, st == TU_OK ? err : &(tu_error){0});
    return st == TU_OK ? begun : st;
}

static tu_status write_batch(job *j, tu_batch *batch, tu_error *err)
{
    worker *w = j->worker;
    output *o;
    TU_TRY(output_for(w->pipeline, j->table, batch->schema, &o, err));
    TU_TRY(drift_admit(w->pipeline, o, &(batch_list){&batch, 1}, err));
    TU_TRY(worker_open_sink(w, &w->sink_aside, err));
    TU_TRY(output_open(w->sink_aside, o, err));
    return worker_deliver(w, o, &(batch_list){&batch, 1}, &j->numbering, &j->unfit, err);
}

static tu_status deliver(job *j, tu_batch *batch, tu_error *err)
{
    pipeline *p = j->worker->pipeline;
    uint64_t first = j->numbering.next;
    if (!batch->rows)
        return TU_OK;
    for (;; j->numbering.next = first) {
        while (!preserve_enter(p, j->table, &j->entered))
            TU_TRY(give_way(j, err));
        tu_status st = write_batch(j, batch, err);
        j->has_written |= st == TU_OK;
        if (st != TU_E_UNABLE)
            return st;
        if (!table_flows(p, j->table))
            return tu_error_set(err, TU_E_RECOPY, "its snapshot is no longer wanted");
        if (!preserve_is_due(p, j->table))
            return st;
    }
}

static tu_status take_rows(tu_rows *rows, tu_batch *batch, tu_error *err)
{
    job *j = (job *)rows;
    pipeline *p = j->worker->pipeline;
    if (!table_flows(p, j->table))
        return tu_error_set(err, TU_E_RECOPY, "its snapshot is no longer wanted");
    TU_TRY(vectors_are_sound(batch, err));
    TU_TRY(pace(j, batch, err));
    for (size_t row = 0; row < batch->rows; row++)
        batch->versions[row] = j->table->copy_version;

    batch_list results = {0};
    tu_status st = table_has_transforms(p, j->table)
                       ? worker_transform(j->worker, j->table, batch, &results, err)
                       : deliver(j, batch, err);
    for (size_t i = 0; i < results.count && st == TU_OK; i++)
        st = deliver(j, results.items[i], err);
    batch_list_free(&results);

    j->rows += batch->rows;
    j->unfit += batch_count_unfit(batch);
    pipeline_lock(p);
    j->table->rows_copied += tally_copied(&p->tally, j->table->name, batch);
    p->tally.copy_moved_at = tu_clock_ms();
    pipeline_unlock(p);
    return st;
}

static bool is_small(const pipeline *p, const table *t)
{
    return t->chunk_count == 1 && t->row_estimate < SMALL_TABLE_ROWS && !p->config->max_rate &&
           (p->traits.flags & TU_SINK_VERSIONED);
}

/* Ends the epoch that is open, with the records of these chunks. */
static tu_status save_chunks(worker *w, tu_status st, const written *chunks, size_t count,
                             tu_error *err)
{
    tu_record *records = tu_alloc(count * sizeof *records);
    for (size_t i = 0; i < count; i++)
        records[i] = (tu_record){chunk_key(chunks[i].table, chunks[i].index),
                                 tu_format("{\"rows\":%" PRIu64 "}", chunks[i].rows), 0};
    if (st == TU_OK)
        crash_point("before_chunk_commit");
    st = sink_end(w->sink, st, records, count, err);
    if (st == TU_OK)
        crash_point("after_chunk_commit");
    pipeline_lock(w->pipeline);
    for (size_t i = 0; i < count; i++) {
        table *t = chunks[i].table;
        free((char *)records[i].key);
        free((char *)records[i].value);
        if (st != TU_OK)
            continue;
        t->chunks[chunks[i].index].done = true;
        t->chunks_done++;
        t->unfit_values += chunks[i].unfit;
        if (chunks[i].unfit)
            table_save(w->pipeline, t);
    }
    pipeline_wake(w->pipeline);
    pipeline_unlock(w->pipeline);
    free(records);
    return st;
}

/* A sink that has failed may have lost rows that no record vouches for, so they are read again. */
static void release_earlier(job *j, bool saved)
{
    pipeline *p = j->worker->pipeline;
    pipeline_lock(p);
    for (const written *c = j->earlier; c < j->earlier + j->earlier_count && !saved; c++) {
        c->table->chunks[c->index].taken = false;
        c->table->rows_copied -= c->rows;
    }
    p->chunks_in_hand -= j->earlier_count;
    pipeline_unlock(p);
    free(j->earlier);
    j->earlier = NULL;
    j->earlier_count = 0;
}

static tu_status save_earlier(job *j, tu_error *err)
{
    if (!j->earlier_count)
        return TU_OK;
    tu_status st =
        save_chunks(j->worker, sink_begin(j->worker->sink, err), j->earlier, j->earlier_count, err);
    release_earlier(j, st == TU_OK);
    return st;
}

static tu_status copy_chunk(job *j, tu_error *err)
{
    worker *w = j->worker;
    pipeline *p = w->pipeline;
    TU_TRY(worker_open_source(w, err));
    TU_TRY(worker_open_sink(w, &w->sink, err));
    pipeline_lock(p);
    bool waits = is_small(p, j->table) && !j->has_failed;
    /* A transform may give two rows one key. A source with a place in each table holds no view
     * still, so its scan may meet a row again that an update has moved. */
    j->keys_are_new = j->table->chunks[j->index].is_unread && !table_has_transforms(p, j->table) &&
                      !p->source_ops->locate_table;
    j->table->chunks[j->index].is_unread = false;
    pipeline_unlock(p);
    if (!waits)
        TU_TRY(save_earlier(j, err));
    j->rows = j->unfit = 0;
    j->has_written = false;
    j->numbering = (numbering){.next = (uint64_t)j->index << 36};
    tu_read read = {.size = sizeof read,
                    .schema = j->schema,
                    .mark = j->mark,
                    .snapshot = j->copiers->snapshot,
                    .chunk = j->table->chunks[j->index].token};

    tu_status st = begin_epoch(j, err);
    if (st == TU_OK)
        st = w->source->plugin->reader.scan(w->source->self, &read, &j->public, err);
    written this = {j->table, j->index, j->rows, j->unfit};
    st = waits ? sink_end_rows(w->sink, st, err) : save_chunks(w, st, &this, 1, err);
    preserve_leave(p, j->table, &j->entered);

    pipeline_lock(p);
    if (st != TU_OK) {
        j->table->rows_copied -= j->rows;
        release_earlier(j, false);
    } else if (waits) {
        j->earlier_since = j->earlier_count ? j->earlier_since : tu_clock_ms();
        TU_PUSH(j->earlier, j->earlier_count, this);
        p->chunks_in_hand++;
    }
    pipeline_unlock(p);
    j->has_failed = st != TU_OK;
    return st;
}

static tu_status try_chunk(job *j, tu_error *err)
{
    pipeline *p = j->worker->pipeline;
    tu_status st;
    do {
        j->gave_way = false;
        st = copy_chunk(j, err);
    } while (j->gave_way);
    /* The chunk is left to the next snapshot. */
    if ((st == TU_E_RETRY || st == TU_E_SNAPSHOT_LOST) && yield_confirm(p->source, NULL))
        return TU_OK;
    /* What fails in a copy that was given up says nothing of the next. */
    if (st == TU_E_TABLE && !table_flows(p, j->table))
        return TU_OK;
    return table_absorb(p, j->table, st, err);
}

/* An old snapshot serves only the tables that would otherwise start over. It needs the lock. */
static bool may_read(const copiers *c, const table *t)
{
    if (yield_has_happened(c->pipeline->source))
        return false;
    if (!c->retired)
        return true;
    for (size_t i = 0; i < t->chunk_count && !table_is_resumable(c->pipeline, t); i++)
        if (t->chunks[i].taken)
            return true;
    return false;
}

static bool has_work(const copiers *c)
{
    pipeline *p = c->pipeline;
    for (size_t i = 0; i < p->table_count; i++)
        if (p->tables[i]->phase == TABLE_COPYING && may_read(c, p->tables[i]))
            return true;
    return false;
}

static bool take_job(pipeline *p, job *j)
{
    j->table = NULL;
    pipeline_lock(p);
    bool must_save =
        j->earlier_count && (pipeline_is_paused(p) || tu_clock_ms() - j->earlier_since > GATHER_MS);
    while (!must_save && pipeline_is_paused(p) && !p->ending && has_work(j->copiers))
        pipeline_wait(p, 100);
    for (size_t i = 0; i < p->table_count && !j->table && !must_save; i++) {
        table *t = p->tables[i];
        if (t->phase != TABLE_COPYING || !may_read(j->copiers, t))
            continue;
        for (size_t c = 0; c < t->chunk_count && !j->table; c++) {
            if (t->chunks[c].taken || t->chunks[c].done)
                continue;
            t->chunks[c].taken = true;
            p->tally.copy_moved_at = tu_clock_ms();
            j->table = t;
            j->schema = tu_schema_ref(t->schema);
            j->mark = tu_strdup(t->mark);
            j->index = c;
        }
    }
    p->chunks_in_hand += j->table != NULL;
    pipeline_unlock(p);
    return j->table;
}

/* A chunk that fails until the snapshot is old is left to the next. */
static tu_status finish_job(job *j, tu_error *err)
{
    pipeline *p = j->worker->pipeline;
    retry attempts = {0};
    for (bool wanted = true; wanted && try_chunk(j, err) != TU_OK;) {
        if (!retry_again(p, &attempts, &p->ending, err))
            return tu_error_wrap(err, "during the snapshot of %s", j->table->name);
        pipeline_lock(p);
        wanted = may_read(j->copiers, j->table);
        pipeline_unlock(p);
    }
    retry_reset(p, &attempts);
    return TU_OK;
}

static void *copier_main(void *argument)
{
    copiers *c = argument;
    pipeline *p = c->pipeline;
    worker w = {.pipeline = p, .cancel = &p->ending};
    job j = {.public = {sizeof(tu_rows), take_rows}, .copiers = c, .worker = &w};
    while (!p->ending && (take_job(p, &j) || j.earlier_count)) {
        tu_error err = {0};
        if (!j.table) {
            /* What is wrong shows again when the next chunk is saved by itself. */
            j.has_failed = save_earlier(&j, &err) != TU_OK;
            continue;
        }
        if (finish_job(&j, &err) != TU_OK)
            pipeline_fail(p, &err);
        tu_schema_unref(j.schema);
        free(j.mark);
        pipeline_lock(p);
        p->chunks_in_hand--;
        pipeline_unlock(p);
    }
    release_earlier(&j, false);
    worker_close(&w);
    c->finished++;
    return NULL;
}

copiers *copiers_start(pipeline *p, const char *snapshot)
{
    copiers *c = tu_alloc(sizeof *c);
    size_t wanted = p->traits.flags & TU_SINK_PARALLEL ? (size_t)p->config->parallelism : 1;
    c->pipeline = p;
    c->snapshot = snapshot;
    c->paid_until = tu_clock_ms() * 1000;
    c->threads = tu_alloc(wanted * sizeof(thread *));
    for (; c->count < wanted; c->count++)
        c->threads[c->count] = thread_start("copy", copier_main, c);
    return c;
}

bool copiers_are_done(const copiers *c)
{
    return c->finished == c->count;
}

void copiers_retire(copiers *c)
{
    c->retired = true;
}

void copiers_join(copiers *c)
{
    if (!c)
        return;
    for (size_t i = 0; i < c->count; i++)
        thread_join(c->threads[i]);
    free(c->threads);
    free(c);
}
