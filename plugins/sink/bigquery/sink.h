#ifndef BIGQUERY_SINK_H
#define BIGQUERY_SINK_H

#include "common/warehouse/warehouse.h"

#define GOOGLE_URL "https://bigquery.googleapis.com"

enum { MODE_UPSERT, MODE_APPEND };
enum { DELETES_HARD, DELETES_SOFT };
enum { TARGET_VIEW, TARGET_TABLE };

/* In front of the name of a target, or of its shadow. */
#define ROWS_PREFIX "_trueup_rows_"
#define CHANGES_PREFIX "_trueup_changes_"

typedef struct sink_config {
    http_server server;
    const char *project, *dataset, *credentials, *metadata_url, *location;
    int mode, deletes, target_type;
    int64_t flush_interval, merge_interval, maximum_bytes_billed;
} sink_config;

typedef struct table_config {
    const char *partition_by;
    int target_type; /* one more than the sink's, or 0 for the same */
} table_config;

/* A job that is known by its stem and a count of attempts, so that no retry runs it twice. */
typedef struct job {
    const char *stem;
    unsigned attempt;
    json_t *configuration;
    json_t *seen;          /* its last status from the server */
    const http_body *rows; /* of a load, if they are kept for another attempt */
} job;

/* In append mode, the JSON list of a row's columns that are NULL because their values are not
 * known.
 */
#define UNCHANGED_COLUMN "__unchanged"

/* The tables of a target, or of a shadow. */
typedef struct storage {
    table front;        /* the table or view that has the target's name */
    table rows;         /* the same table, unless `is_split` */
    table changes;      /* if there is no view, it holds only chunks of a snapshot in progress */
    bool is_split;      /* the name is for a view, even if that or the rows are missing */
    bool takes_changes; /* after storage_reconcile: a flush is appended to `changes` */
} storage;

/* A target's rows of one epoch, and their staging table if they need one. */
typedef struct stage {
    const tu_target *target;
    const layout *layout;
    table table, into;
    bool is_merged; /* else the rows are appended to `into` */
    job *loads, statement;
    size_t load_count;
    int64_t lowest, highest; /* of the key's first column, if that is an integer */
} stage;

typedef struct sink {
    warehouse w;
    const sink_config *config;
    http_client *http;
    const char *project, *location;
    const char *partition_life;       /* the dataset's default, in milliseconds; may be NULL */
    bool runs_users_query;            /* whose tables need not be qualified */
    char *token, *quota_project;      /* the headers' lines; either may be NULL */
    int64_t token_until, quota_until; /* tu_clock_ms */
    const char *condition;            /* a header for the next request; may be NULL */
    char reason[48];                  /* of the last error */

    tu_arena *epoch;
    stage *stages;
    size_t stage_count, filling; /* the body is for that one */
    http_body body;
    tu_buffer pending;
    bool in_chunk, keys_are_new; /* see `begin_chunk` */
    unsigned saves;
    size_t state_rows; /* when they were last read */

    /* Until when, by tu_clock_ms, a table's quota of load jobs is assumed to be exhausted. */
    tu_map spent_until;
    tu_map warned; /* the targets that are known to cost much */
} sink;

static inline const char *text_at(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

/* ---- credentials.c, login.c ---- */

/* Sets `s->project`: that of the configuration, or else of the credentials. */
tu_status project_find(sink *s, tu_error *err);
/* Makes sure of a token that lasts some minutes more, or of a new one if a request `was_refused`.
 */
tu_status login(sink *s, bool was_refused, tu_error *err);

/* ---- api.c ---- */

/* Retries after a transient fault. `path` is below the project, and `body` is taken over. The
 * caller releases `*reply` whatever the result; `reply` may be NULL. */
tu_status api_call(sink *s, const char *method, json_t *body, json_t **reply, tu_error *err,
                   const char *path, ...) TU_PRINTF(6, 7);
typedef struct item_taker {
    void (*take)(struct item_taker *self, const json_t *item);
} item_taker;
/* Hands over the items in `member` of each page of a list. `path` ends in ? or &. */
tu_status api_list(sink *s, const char *path, const char *member, item_taker *out, tu_error *err);
/* Starts a load job. */
tu_status api_upload(sink *s, const json_t *resource, const http_body *rows, json_t **reply,
                     tu_error *err);
/* Classifies an error of a reply or of a job. */
tu_status api_refusal(sink *s, const json_t *error, long status, tu_error *err);
bool api_failed_with(const sink *s, const char *reason);
/* Whether the last error is of a kind that clears within seconds, if at all. */
bool api_fault_passes(const sink *s, const tu_error *err);
tu_status api_back_off(const sink *s, unsigned failures, tu_error *err);

/* ---- jobs.c ---- */

json_t *query_configuration(const sink *s, const char *sql);
/* `rows` are a load's. */
tu_status job_start(sink *s, job *j, const http_body *rows, tu_error *err);
/* Waits for it. After a transient fault, it is started again, unless it is a load without
 * `rows`. */
tu_status job_finish(sink *s, job *j, tu_error *err);
void job_clear(job *j);
/* Once it returns, no job of that stem runs, or ever will. */
tu_status job_fence(sink *s, const char *stem, tu_error *err);
tu_status sink_select(warehouse *w, const char *sql, cells *out, tu_error *err);
tu_status sink_query(void *handle, const char *sql, bool pretty, tu_buffer *out, tu_error *err);

/* ---- stages.c ---- */

/* A new table whose name is the stem of the job that may use it. `fields` is taken over. */
tu_status stage_create(sink *s, tu_arena *arena, json_t *fields, table *made, tu_error *err);
/* Drops a staging table whose job has ended. */
void stage_drop(sink *s, const char *name);
/* Leaves a staging table whose job may still run to the next stages_clean_up of any handle. */
void stage_abandon(const char *name);
tu_status stages_clean_up(sink *s, tu_error *err);
/* stages_clean_up for all of this pipeline's staging tables in the dataset. */
tu_status stages_sweep(sink *s, tu_error *err);
/* Runs a job under a marker table, so that a later run can fence it. `configuration` is taken over,
 * and `rows` is NULL unless it is a load. */
tu_status run_guarded(sink *s, json_t *configuration, const http_body *rows, tu_error *err);
tu_status run_statement(sink *s, tu_error *err, const char *format, ...) TU_PRINTF(3, 4);

/* ---- tables.c ---- */

extern const dialect bigquery;

/* Learns the dataset's location. `exists` may be NULL, to create it if it is missing. */
tu_status dataset_find(sink *s, bool *exists, tu_error *err);
/* Reads the table or view that `t` names. */
tu_status table_describe(warehouse *w, tu_arena *arena, table *t, tu_error *err);
/* Whether a column in the resource has a policy tag or a data policy. */
bool has_guarded_column(const json_t *resource);
json_t *table_reference(const sink *s, const char *name);
json_t *field_json(const char *name, const char *type, bool required);
/* Hands over a summary of each of the dataset's tables. A missing dataset has none. */
tu_status tables_list(sink *s, item_taker *out, tu_error *err);
/* Takes the resource over. An existing table is no error. A new table expires only as `resource`
 * says. */
tu_status table_insert(sink *s, const char *name, json_t *resource, tu_error *err);
/* The first of trueup's own columns that a target of this schema needs and the table lacks. */
const field *own_field_missing(const sink *s, const table *t, const tu_schema *schema);
tu_status column_relax(task *work, const field *f, tu_error *err);

/* ---- expiry.c ---- */

/* For a table that was just created as `wanted`, removes each expiration that this did not ask for.
 * With NULL for `wanted`, it leaves only a partition expiration that is not the dataset's. */
tu_status expiry_remove(sink *s, const json_t *resource, const json_t *wanted, tu_error *err);
/* expiry_remove without `wanted` for a table or view, if it exists. Call it for each that a job has
 * created. */
tu_status table_clear_expiry(sink *s, const char *name, tu_error *err);
/* table_clear_expiry for the state table and each target that it names. */
tu_status tables_clear_expiry(sink *s, tu_error *err);

/* ---- policies.c ---- */

/* `*names` lists the row access policies of a table that exists, for a message; NULL if it has
 * none. A table that has some must not be dropped or overwritten while its rows live on. */
tu_status row_policies(sink *s, tu_arena *arena, const table *t, const char **names, tu_error *err);
/* Gives `work->table` the rows of its shadow by DML, which keeps its `policies`. */
tu_status replace_rows(task *work, const table *shadow, const char *policies, tu_error *err);

/* ---- types.c ---- */

const char *type_for(tu_arena *arena, const tu_column *column, bool is_key);
tu_type type_holds(const char *type);
const char *type_literal(tu_arena *arena, const char *type, const char *bare, const char *quoted);
/* Of a field in a table's resource, as SQL spells it. */
const char *type_of_field(tu_arena *arena, const json_t *json);

/* ---- storage.c ---- */

/* Held while a target's tables are made, changed or merged. */
void storage_lock(void);
bool storage_try_lock(void);
void storage_unlock(void);
/* Whether the name is that of one of trueup's own tables, such as a shadow. */
bool table_is_own(const char *name);
/* A member of a described table's resource, or of `object` in that; "" if there is none. */
const char *resource_text(tu_arena *arena, const table *t, const char *object, const char *member);
/* These change nothing. `name` is a table's. */
tu_status storage_read(sink *s, tu_arena *arena, const char *name, storage *out, tu_error *err);
tu_status storage_of(sink *s, tu_arena *arena, const tu_target *target, bool shadow, storage *out,
                     tu_error *err);
/* For a target's name, it gives the table of rows, with that table's names. */
tu_status storage_describe(warehouse *w, tu_arena *arena, table *t, tu_error *err);
bool storage_wants_view(const sink *s, const tu_target *target);
/* `*what` completes "the table has" if its changes must not wait in a change table, or is NULL. */
tu_status storage_obstacle(sink *s, tu_arena *arena, const storage *of, const char **what,
                           tu_error *err);
/* Makes the target a view or a plain table, whichever it is to be. It takes the lock. */
tu_status storage_reconcile(sink *s, tu_arena *arena, const tu_target *target, storage *out,
                            tu_error *err);
tu_status sink_apply(void *handle, const tu_target *target, const tu_change *change, tu_error *err);
tu_status sink_upgrade(void *handle, const tu_target *target, uint64_t floor, tu_error *err);
tu_status sink_end_snapshot(void *handle, const tu_target *target, tu_error *err);

/* ---- changes.c ---- */

/* Gives `plan` the columns of a change table or a stage. False if `rows` cannot hold the schema. */
bool changes_plan(const sink *s, tu_arena *arena, const table *rows, const tu_schema *schema,
                  table *plan);
/* These two need storage_lock. changes_prepare gives the change table the plan's columns. */
tu_status changes_prepare(sink *s, tu_arena *arena, storage *of, const table *plan, tu_error *err);
tu_status changes_merge(sink *s, tu_arena *arena, const storage *of, tu_error *err);
/* Once this process owns the pipeline, changes_merge_due merges what has waited long enough. A
 * merge that fails is logged, and tried again later. */
void changes_schedule(void);
void changes_merge_due(sink *s);
/* Drops the change tables of the pipeline's shadows. */
tu_status changes_drop_unfinished(sink *s, tu_error *err);

/* ---- cost.c ---- */

tu_status sink_check_target(void *handle, const tu_target *target, bool upgrades, uint64_t floor,
                            tu_report *report, tu_error *err);

/* ---- merge.c, write.c, state.c ---- */

/* The statement that takes a stage's rows into their table. */
const char *stage_statement(const sink *s, const stage *from);
/* Moves the change table's rows into the table of rows. */
const char *merge_script(const sink *s, tu_arena *arena, const storage *of);
const char *view_query(const sink *s, tu_arena *arena, const storage *of);

void sink_begin_chunk(void *handle, bool keys_are_new);
tu_status sink_begin(void *handle, tu_error *err);
tu_status sink_write(void *handle, const tu_target *target, const tu_batch *batch, tu_error *err);
tu_status sink_commit(void *handle, const tu_record *records, size_t count, tu_error *err);
void sink_abort(void *handle);
json_t *load_configuration(const sink *s, const char *name, json_t *fields);

tu_status list_rows(warehouse *w, const table *t, cells *out, tu_error *err);
tu_status state_save(sink *s, const tu_record *records, size_t count, tu_error *err);
tu_status state_newest(void *handle, uint64_t expected, uint64_t *sequence, tu_error *err);
tu_status state_take_over(void *handle, uint64_t sequence, tu_error *err);
tu_status state_drop(void *handle, bool really, tu_report *report, tu_error *err);

#endif
