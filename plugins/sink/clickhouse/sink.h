/* A handle of the ClickHouse sink. README.md in this folder gives the invariants. */
#ifndef CLICKHOUSE_SINK_H
#define CLICKHOUSE_SINK_H

#include "common/bytes/cursor.h"
#include "common/target/cache.h"
#include "common/target/messages.h"
#include "common/target/plan.h"
#include "sink/clickhouse/transport.h"
#include "sink/clickhouse/types.h"

typedef struct sink_config {
    http_server server;
    const char *path, *library;
    const char *database;
    const char *version_column, *deleted_column;
    const char *cluster;
    bool replicated, sharded, fsync;
    int64_t min_replicas, insert_rate;
    int binary_handling; /* a ch_spelling */
    bool pad_times;
} sink_config;

typedef struct table_options {
    const tu_node *order_by;
    const char *partition_by;
    const tu_node *settings;
} table_options;

/* A table as ClickHouse's catalog has it. */
typedef struct ch_table {
    const char *name;
    const char *engine; /* NULL if there is no such table */
    const char *engine_full, *sorting_key, *partition_key, *views;
    uint64_t floor;
    const char *definition; /* its CREATE statement */
    words column_names, column_types;
    words default_kinds, defaults; /* for each column; empty text if it has none */
    /* If `name` is a Distributed table, the rest describes the one behind it. */
    const char *storage; /* the table that holds the rows: `name`, or that one */
    const char *cluster, *sharding_key;
} ch_table;

typedef struct ch_column {
    const char *name;
    ch_type type;
    const char *null_flag; /* the column that says that this array is NULL, if there is one */
    bool in_tombstones;    /* a tombstone keeps its value */
    bool shows_far_dates;  /* this handle has ensured that the view does */
} ch_column;

/* How a target's rows are written. */
typedef struct layout {
    tu_arena *arena;
    ch_table table;
    bool is_planned;    /* there is no such table yet, and `table` is what trueup would create */
    ch_column *columns; /* one for each column of the target's schema */
    tu_schema *stored;
    const char *version, *deleted; /* either may be NULL in a foreign table */
    const char *live_rows;         /* as SQL: FROM the table WHERE a row counts */
    int quorum;                    /* of its inserts; set by layout_of */
} layout;

/* The nodes that hold the database, as the node in use sees them. Zeroed until sink_discover. */
typedef struct topology {
    const char *database_engine; /* empty if there is no such database yet */
    bool replicates_ddl;         /* it is a Replicated database */
    bool is_cloud;
    const char *cluster;     /* as system.clusters names it; NULL for one node, and for Cloud */
    const char *own_address; /* HOST:PORT; NULL if the node does not find itself in the cluster */
    size_t shards, nodes;
    size_t replicas; /* of the shard that has the most */
} topology;

/* The tables that were read at once, as notes. */
typedef struct survey {
    char **notes; /* NULL for a table that DDL has changed since */
    size_t count;
    tu_map by_name;
} survey;

typedef struct sink {
    const tu_host *host;
    const sink_config *config;
    transport *transport;
    tu_arena *arena;
    const char *database;   /* plain */
    const char *on_cluster; /* " ON CLUSTER …", or empty */
    const char *server_zone;
    topology topology;
    bool state_is_new; /* load_state found no table */

    survey survey;
    layout_cache layouts;
    const tu_target *inserting; /* the target whose insert is open */
    tu_buffer block;
} sink;

/* ---- session.c ---- */

typedef struct result {
    const char **cells;
    size_t rows;
} result;

static inline tu_status error_truncated(tu_error *err)
{
    return tu_error_set(err, TU_E_RETRY, "ClickHouse's response was truncated");
}

/* Whether an embedded ClickHouse has no data folder yet. It then counts as empty, because a query
 * would create the folder. */
bool sink_has_no_folder(const sink *s);
/* Every one of the `columns` must be a String. */
tu_status sink_select(sink *s, tu_arena *arena, size_t columns, result *out, tu_error *err,
                      const char *format, ...) TU_PRINTF(6, 7);
/* `id` may be NULL. */
tu_status sink_run(sink *s, const char *id, tu_error *err, const char *format, ...) TU_PRINTF(4, 5);
/* Returns once no statement with this id runs. Until then, the catalog may be about to change. */
tu_status sink_await(sink *s, const char *id, tu_error *err);
/* A table of the sink's database, as SQL. */
const char *sink_table(const sink *s, tu_arena *arena, const char *name);
/* Turns a failure that is a table's fault into TU_E_TABLE or TU_E_RECOPY, and names the target. */
tu_status sink_classify_error(const sink *s, const tu_target *target, tu_status st, tu_error *err);
tu_status sink_discover(sink *s, tu_error *err);
/* After that: whether all statements go to one server, which alone has the tables. */
bool sink_is_one_server(const sink *s);
tu_status sink_query(void *handle, const char *sql, bool pretty, tu_buffer *out, tu_error *err);

/* ---- consistency.c, replicas.c ---- */

/* Every read of a table's rows runs between these two calls, and is valid only if both succeed. It
 * has then seen all earlier writes, through any node. `nodes` passes from the first call to the
 * second. */
tu_status consistent_read_begin(sink *s, tu_arena *arena, const ch_table *table, result *nodes,
                                tu_error *err);
tu_status consistent_read_end(sink *s, tu_arena *arena, const ch_table *table, const result *nodes,
                              tu_error *err);
/* sink_select as such a consistent read. */
tu_status consistent_select(sink *s, tu_arena *arena, const ch_table *table, size_t columns,
                            result *out, const char *sql, tu_error *err);
/* Returns once no node of a cluster runs a statement with this id. */
tu_status cluster_await_statement(sink *s, const char *id, tu_error *err);
/* Returns once no node of a cluster can still finish a running insert whose query id starts with
 * `id`. */
tu_status cluster_await_inserts(sink *s, const ch_table *table, const char *id, tu_error *err);

/* The insert quorum of the state table, and of a given table. */
int replicas_quorum(const sink *s);
tu_status replicas_quorum_of(sink *s, tu_arena *arena, const ch_table *table, int *replicas,
                             tu_error *err);
tu_status replicas_check(void *handle, const char *const *targets, tu_buffer *losses,
                         tu_error *err);

/* ---- check.c ---- */

tu_status sink_check(void *handle, tu_report *report, tu_error *err);

/* ---- dates.c ---- */

/* Whether a vector of dates or timestamps has one outside the plain days. */
bool dates_are_far(const tu_vector *vector);

/* ---- names.c ---- */

const char *name_of_table(tu_arena *arena, const tu_target *target, bool shadow);
/* The table behind a Distributed table. */
const char *name_of_local(tu_arena *arena, const char *table);
const char *name_of_state(const sink *s, tu_arena *arena);
/* What all of the pipeline's frozen tables start with. */
const char *name_of_frozen(const sink *s, tu_arena *arena);
/* The table that is read or written for the target: its own, its shadow, or a frozen one. */
const char *name_in_use(const sink *s, tu_arena *arena, const tu_target *target);
/* What the shadows in which a table's decimals are migrated, and their fences, start with. */
#define MIGRATION_PREFIX "_trueup_migration_"
const char *name_of_migration(tu_arena *arena, const char *table);
const char *name_of_column(tu_arena *arena, const tu_schema *schema, size_t column);
/* The name of the column that keeps the exact text of this column's unfit values. */
const char *name_of_exact(tu_arena *arena, const tu_schema *schema, size_t column);
/* The Bool column that says whether a nullable array is NULL; NULL for other columns. */
const char *name_of_null_flag(tu_arena *arena, const tu_schema *schema, size_t column);
/* `wanted`, with underscores in front until no column of the schema has that name. */
const char *name_beside(tu_arena *arena, const tu_schema *schema, const char *wanted);
const char *name_of_statement(const sink *s, tu_arena *arena, const tu_target *target);

/* ---- table.c, describe.c, layout.c, order.c ---- */

tu_status table_read(sink *s, tu_arena *arena, const char *name, ch_table *table, tu_error *err);
/* A faster table_read that leaves out `views`, `definition` and the clauses in `engine_full`. */
tu_status table_describe(sink *s, tu_arena *arena, const char *name, ch_table *table,
                         tu_error *err);
/* From the answer to SHOW CREATE TABLE. False unless it is a simple, unpartitioned
 * ReplacingMergeTree. */
bool table_parse_definition(tu_arena *arena, const char *definition, ch_table *table);
/* From rows of `width` cells, which start with name, type, kind of default, and default. */
void table_take_columns(tu_arena *arena, const result *r, size_t width, ch_table *table);
/* The table that trueup would create for the target. */
void table_plan(const sink *s, tu_arena *arena, const tu_target *target, const char *name,
                ch_table *table);
/* The place of a column, or -1. `name` may be NULL. */
int table_find_column(const ch_table *table, const char *name);
const char *table_column_type(const ch_table *table, const char *name);
/* Whether an insert cannot name the column, because it is MATERIALIZED, an ALIAS or EPHEMERAL. */
bool table_computes_column(const ch_table *table, size_t place);
/* The columns, indexes and constraints in the brackets of its CREATE statement. */
words table_elements(tu_arena *arena, const ch_table *table);
/* For a FROM clause: the rows that hold the table's data, on one replica of each shard. */
const char *table_all_shards(const sink *s, tu_arena *arena, const ch_table *table);
/* The names of the version column and the delete flag, or TU_E_TABLE for an engine that lacks
 * them. */
tu_status table_meta_columns(tu_arena *arena, const ch_table *table, const char **version,
                             const char **deleted, tu_error *err);

/* How the column's values are encoded in a String. */
ch_spelling layout_spelling(const sink *s, const tu_column *column);
/* The caller frees `*l`, also after a failure. */
tu_status layout_read(sink *s, const tu_target *target, layout **l, tu_error *err);
/* The same for the table that trueup would create, whatever the server has. */
tu_status layout_plan(sink *s, const tu_target *target, layout **l, tu_error *err);
void layout_free(void *l);
/* The column that holds one of a schema's, which are among the target's. */
const ch_column *layout_column(const layout *l, const tu_schema *schema, size_t index);
/* The layout of a target that is bound, as `bind` has found its table. */
tu_status layout_of(sink *s, const tu_target *target, const layout **l, tu_error *err);
tu_status sink_bind(void *handle, const tu_target *target, tu_schema **stored, tu_error *err);
tu_status sink_inspect(void *handle, const tu_target *target, bool rows, tu_target_facts *facts,
                       tu_error *err);

const char *order_for(tu_arena *arena, const tu_target *target);
/* The parts of a sorting key, and whether one of them is exactly this column. */
words order_parts(tu_arena *arena, const char *sorting_key);
bool order_names(tu_arena *arena, words parts, const char *column);
/* Refuses a table in which distinct rows would merge or deleted rows would stay, and extends
 * l->stored's key. */
tu_status order_check(layout *l, const tu_target *target, tu_error *err);
/* TU_E_TABLE if a re-snapshot cannot give the table its `order_by` and `partition_by`. */
tu_status order_check_options(tu_arena *arena, const ch_table *table, const tu_target *target,
                              tu_error *err);
tu_status order_check_settings(const tu_node *settings, tu_error *err);

/* ---- gauge.c ---- */

tu_status sink_gauge(void *handle, const char *const *targets, tu_gauge *gauges, tu_error *err);

/* ---- survey.c ---- */

/* A note holds all of a table but its `views` and `floor`. The second is false if `note` is NULL,
 * or is that of another table than `name`. */
const char *table_to_note(tu_arena *arena, const ch_table *table);
bool table_from_note(tu_arena *arena, const char *note, const char *name, ch_table *table);

tu_status sink_survey(void *handle, const char *const *targets, tu_error *err);
/* The note of a table, which may say that it is missing; or NULL if the survey does not know. */
const char *survey_find(const sink *s, const char *name);
void survey_forget(sink *s, const char *name);
void survey_end(sink *s);

/* ---- sharding.c ---- */

/* The sharding key of a new table, whose columns are planned. */
const char *sharding_plan(tu_arena *arena, const ch_table *plan, const tu_schema *schema);
/* The table's sharding key, adapted to the types that the columns have in a shadow. */
const char *sharding_for_shadow(tu_arena *arena, const ch_table *table, const ch_table *shadow);
/* The table's sharding key, unless that hashes the text of a date. Then it is a key that all
 * versions compute alike, and `*moves` is a condition for the only rows whose shard may change;
 * else that is NULL. */
const char *sharding_stabilized(tu_arena *arena, const ch_table *table, const char **moves);
/* In a table that is still sharded by the text of a date, rows with far dates are made unfit. */
void sharding_constrain(layout *l);

/* ---- tombstone.c ---- */

/* Sets each column's `in_tombstones`. It needs the key that order_check has completed. */
void tombstone_choose_columns(layout *l, const tu_schema *schema);
/* A copy of the batch whose deletes have values only in those columns, or NULL if that is already
 * so. */
tu_batch *tombstone_strip(const layout *l, const tu_batch *batch);

/* ---- upgrade.c ---- */

tu_status sink_upgrade(void *handle, const tu_target *target, uint64_t floor, tu_error *err);
tu_status sink_check_target(void *handle, const tu_target *target, bool upgrades, uint64_t floor,
                            tu_report *report, tu_error *err);

/* ---- ddl.c, state.c ---- */

tu_status sink_apply(void *handle, const tu_target *target, const tu_change *change, tu_error *err);
tu_status sink_render(const void *config, const tu_target *target, const tu_change *change,
                      tu_buffer *out, tu_error *err);
/* Makes the target's view show the far dates of these columns; with none, all that the table holds.
 * `*changed` says whether the view was replaced, and may be NULL. */
tu_status ddl_show_dates(sink *s, const tu_target *target, const layout *l, words columns,
                         bool *changed, tu_error *err);
tu_status ddl_create_database(sink *s, tu_error *err);
tu_status state_load(void *handle, tu_records *records, tu_error *err);
tu_status state_save(sink *s, const tu_record *records, size_t count, tu_error *err);
tu_status state_newest(sink *s, uint64_t expected, uint64_t *sequence, tu_error *err);
tu_status state_drop(void *handle, bool really, tu_report *report, tu_error *err);

/* ---- native.c, fetch.c ---- */

void native_add_size(tu_buffer *out, uint64_t size);
void native_add_string(tu_buffer *out, const char *text);
/* A column of a block: name, type and `count` values. */
tu_status native_add_column(tu_buffer *out, const char *name, const ch_type *type,
                            const tu_vector *vector, size_t first, size_t count, tu_error *err);
/* A block of some rows, with their versions and delete flags. */
tu_status native_add_block(tu_buffer *out, const layout *l, const tu_batch *batch, size_t first,
                           size_t count, tu_error *err);

/* A string of RowBinary, or NULL if it is cut short. */
const char *cursor_string(cursor *c, size_t *size);
tu_status sink_fetch(void *handle, const tu_read *read, tu_rows *rows, tu_error *err);
tu_status sink_scan(void *handle, const tu_read *read, tu_rows *rows, tu_error *err);

/* ---- digest.c, frozen.c ---- */

tu_status sink_digest(void *handle, const tu_read *read, tu_digest_kind kind, tu_digest *digest,
                      tu_error *err);
tu_status sink_freeze(void *handle, const tu_target *target, tu_error *err);
tu_status sink_thaw(void *handle, tu_error *err);

#endif
