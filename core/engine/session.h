/* The parts of a session, which runs from one look at the state to the next. */
#ifndef ENGINE_SESSION_H
#define ENGINE_SESSION_H

#include "engine/hold.h"
#include "engine/worker.h"

/* Gives TU_OK when the work is done or a new plan is needed; `*done` says which. */
tu_status session_run(pipeline *p, bool *done, tu_error *err);

/* Brings state, source and sink to where the threads can start. `*snapshot` names the snapshot
 * that p->source then holds, or is NULL; the caller frees it. */
tu_status session_plan(pipeline *p, char **snapshot, tu_error *err);

/* Holds the source's tables against the pipeline's. New ones are added. Of one that flows, a
 * difference is noted as drift, which has to wait for its place in the stream. */
typedef enum survey_kind {
    SURVEY_RUNNING,
    SURVEY_PLAN,    /* no thread runs; tables that wait follow the source and the configuration */
    SURVEY_SNAPSHOT /* those take the shape that p->source's snapshot shows, or are not listed */
} survey_kind;

/* Mistakes in the configuration go to `report`, if it is not NULL. */
tu_status survey_tables(pipeline *p, survey_kind kind, tu_report *report, tu_error *err);
/* Notes which tables the configuration selects, to tell created tables from added ones. */
void survey_note_selection(pipeline *p);

/* For table_is_outdated, if the source cannot give rows again. It takes the table's name. */
#define OUTDATED_FOR_GOOD                                                                          \
    "the configuration of the columns or transforms of %s has changed; its source has no "         \
    "snapshots, so "                                                                               \
    "the change applies only to new rows"

/* These four need pipeline_hold. The first carries a change over to a table that flows. */
tu_status table_evolve(worker *w, const event *e, tu_error *err);
/* Whether the name of `whole`, and its target, are free for the table. */
bool table_can_move(pipeline *p, const table *t, const tu_schema *whole);
/* Gives the table that takes its place under that name. */
table *table_move(pipeline *p, table *t, const tu_schema *whole);
/* For a table that the source no longer has. TU_E_TABLE if it is to be parked instead. */
tu_status table_vanish(pipeline *p, table *t, tu_error *err);

/* The tables as a source is told of them. */
typedef struct table_setup {
    tu_setup public;
    table **tables;
    tu_arena *arena;
} table_setup;

/* All that the source lists, or only those whose changes flow. */
table_setup setup_make(pipeline *p, bool only_flowing);
void setup_free(table_setup *setup);
/* Has the source make the tables ready, and parks those that it cannot. */
tu_status setup_prepare(pipeline *p, tu_error *err);
uint32_t setup_flags(pipeline *p);
/* The same for the snapshot of a copy. */
uint32_t setup_copy_flags(pipeline *p);
void setup_tell_known(pipeline *p, tu_table_visitor *visitor, tu_arena *arena);
/* Whether the pipeline has never had a position or a copy. */
bool pipeline_is_new(pipeline *p);
/* Whether a table that waits gets a copy. `start` decides that only for a new pipeline. */
bool pipeline_copies(pipeline *p);

/* For a source that lists no tables. The first needs the lock. */
table *table_meet(stream *s, const tu_schema *schema);
tu_status table_of_records(stream *s, const tu_schema *schema, table **found, tu_error *err);
tu_status records_transform(worker *w, const tu_batch *batch, batch_list *out, tu_error *err);
/* What tu_emitter's `highest` and a TRUNCATE mean for them. */
tu_status records_highest(worker *w, const tu_batch *sample, uint64_t *version, tu_error *err);
tu_status records_truncate(worker *w, stream *s, const tu_change *change, delivery *d,
                           tu_error *err);

void *stream_main(void *argument); /* a stream */
void *writer_main(void *argument); /* the pipeline */
/* The record of a stream at a position. The caller frees key and value. */
tu_record stream_record(pipeline *p, const stream *s, const char *position, int64_t time);

/* Keeps removals of a table without a key until its copy has ended. They count once they are added
 * to `deferred_count`. */
tu_status finish_defer(pipeline *p, output *o, const removal_list *removals, tu_error *err);
/* Takes a table whose chunks are all done, or that is swapping, to streaming. */
tu_status finish_copy(worker *w, table *t, tu_error *err);

typedef struct copiers copiers;
copiers *copiers_start(pipeline *p, const char *snapshot);
/* Whether every one of them has run out of chunks. */
bool copiers_are_done(const copiers *c);
/* They finish what needs their snapshot, and leave the rest to the next. */
void copiers_retire(copiers *c);
void copiers_join(copiers *c);

/* `snapshot.max_age`. The second retires the copiers if it can. Both give the time at which to call
 * it. */
int64_t renewal_first(const pipeline *p);
int64_t renewal_try(pipeline *p, copiers *c);
/* For copiers that have ended because their snapshot has yielded. Tables that need one unbroken
 * snapshot start over. */
void renewal_after_yield(pipeline *p, const tu_error *cause);
/* When the copiers have ended: the milliseconds to wait for before the next snapshot. They grow for
 * as long as tables keep starting over. */
int64_t renewal_backoff(pipeline *p, bool yielded);

#endif
