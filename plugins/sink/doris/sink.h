#ifndef DORIS_SINK_H
#define DORIS_SINK_H

#include "common/warehouse/warehouse.h"

#define DELETE_SIGN "__DORIS_DELETE_SIGN__"

typedef struct sink_config {
    http_server server;
    const char *database, *backend_url, *compute_group, *max_filter_ratio;
    const tu_node *table_properties;
    int64_t buckets, flush_interval;
    bool strict_mode;
} sink_config;

/* A load that has landed. */
typedef struct load_stats {
    uint64_t table; /* the hash of its name */
    int64_t at;     /* tu_clock_ms */
    uint64_t rows, filtered;
} load_stats;

/* A server that the frontend redirects to. */
typedef struct peer {
    http_server server;
    http_client *client;
} peer;

/* Why Doris has refused a request. */
typedef enum cause {
    CAUSE_NONE,
    CAUSE_UNKNOWN,
    CAUSE_BUSY,     /* the frontend had no thread for the statement, and has not run it */
    CAUSE_MISSING,  /* the table or the database does not exist */
    CAUSE_TABLE,    /* a permanent fault of the table's schema or rows */
    CAUSE_LOGIN,    /* the password, the account's host, or a privilege */
    CAUSE_GROUP,    /* no such compute group */
    CAUSE_PROPERTY, /* no such table property */
    CAUSE_BACKENDS, /* too few are up for a new table */
    CAUSE_QUORUM    /* min_load_replica_num exceeds the new table's replicas */
} cause;

typedef struct sink {
    warehouse w;
    const sink_config *config;
    http_client *frontend;
    peer backend, master;
    const char *query_path;
    cause cause; /* of the last statement or load */

    const tu_target *target; /* whose rows the body has */
    const layout *layout;
    http_body body;
    tu_buffer pending;
    uint64_t rows, digest;
    uint64_t commits;
    load_stats *window;
    size_t window_count;
} sink;

/* ---- errors.c ---- */

cause cause_of(const char *message);
/* Classifies Doris's message, or without one the HTTP status, and sets `cause`. */
tu_status refusal(sink *s, const char *message, long status, tu_error *err);

/* ---- sql.c ---- */

tu_status sink_select(warehouse *w, const char *sql, cells *out, tu_error *err);
/* For a statement that changes something: it is sent only while this process owns the pipeline. */
tu_status sink_run(warehouse *w, const char *sql, tu_error *err);
tu_status database_find(sink *s, bool *exists, tu_error *err);
/* Has a frontend that is not the master catch up with it. */
tu_status frontend_sync(sink *s, tu_error *err);
/* For an answer that may be that of a lagging frontend: pauses and gives true, unless `*tries` says
 * that it has been asked for often enough. */
bool frontend_may_lag(sink *s, int *tries);
/* layout_of, retried while a lagging frontend may be the cause of a failure. */
tu_status layout_await(sink *s, const tu_target *target, const layout **found, tu_error *err);

/* ---- replicas.c, upgrade.c ---- */

/* What a new table's PROPERTIES end with, so that a majority of its replicas must have each load.
 */
const char *quorum_property(const sink_config *config, tu_arena *arena);
/* Both warn if one replica is enough to acknowledge a load. */
void replicas_check(const sink_config *config, tu_report *report);
void replicas_check_table(const sink_config *config, tu_arena *arena, const table *t,
                          tu_report *report);

tu_status target_upgrade(void *handle, const tu_target *target, uint64_t floor, tu_error *err);
tu_status target_check(void *handle, const tu_target *target, bool upgrades, uint64_t floor,
                       tu_report *report, tu_error *err);

/* ---- tables.c, types.c ---- */

extern const dialect doris;

/* `sequence` names the column by which rows of one key are ranked. */
tu_status table_make(sink *s, tu_arena *arena, const table *plan, const char *sequence,
                     int64_t buckets, tu_error *err);

const char *type_for(tu_arena *arena, const tu_column *column, bool is_key);
tu_type type_holds(const char *type);
const char *type_literal(tu_arena *arena, const char *type, const char *bare, const char *quoted);
/* A type of the server, as type_for would spell it. */
const char *type_as_planned(tu_arena *arena, const char *type);
/* Whether ALTER TABLE converts the one to the other. */
bool type_converts(const char *from, const char *to);

/* ---- load.c ---- */

typedef struct load {
    const char *table, *label;
    const char *columns; /* quoted, with commas */
    const http_body *body;
    uint64_t rows;
    uint64_t may_filter, filtered;
    bool is_strict;
} load;

void peer_forget(peer *p);
/* One Stream Load. The same label must stand for the same rows. */
tu_status load_run(sink *s, load *l, tu_error *err);

/* ---- write.c, state.c ---- */

double filter_ratio(const sink_config *config);
tu_status sink_write(void *handle, const tu_target *target, const tu_batch *batch, tu_error *err);
/* Loads the buffered rows. */
tu_status sink_flush(sink *s, tu_error *err);
tu_status sink_commit(void *handle, const tu_record *records, size_t count, tu_error *err);
void sink_abort(void *handle);

tu_status state_save(sink *s, const tu_record *records, size_t count, tu_error *err);
tu_status state_newest(void *handle, uint64_t expected, uint64_t *sequence, tu_error *err);
tu_status state_take_over(void *handle, uint64_t sequence, tu_error *err);

#endif
