/* The state of a stream, for the files that follow it. */
#ifndef MYSQL_STREAM_H
#define MYSQL_STREAM_H

#include "source/mysql/dump.h"
#include "source/mysql/rows.h"
#include "source/mysql/source.h"
#include "source/mysql/spool.h"

#include <trueup/map.h>

typedef struct followed {
    row_decoder decoder; /* its layout has the table's shape */
    char *mark;
    position after;
    bool has_after, is_faulted;
    bool has_no_cascade; /* see stream_refuse_cascades */
    tu_error *fault;     /* one that is yet to be emitted */
    uint64_t touched_in; /* the serial number of a transaction */
} followed;

typedef struct mapped_table {
    uint64_t id;
    followed *table; /* NULL if its rows are not wanted */
} mapped_table;

typedef struct transaction {
    bool is_open, is_begun; /* begun: it has statements until a commit */
    bool is_doubtful;       /* some of its rows may have been undone */
    bool is_cut;            /* by a crash, so that its GTID is given out again */
    opening opening;
    tu_origin origin;
    uint64_t offset;  /* at which its first event ends */
    uint64_t counted; /* row events */
    spool *spool;
    bool replays;
} transaction;

typedef struct stream {
    source *source;
    dump *dump;
    charsets charsets;
    tu_emitter *emitter;
    followed *tables;
    size_t table_count;
    tu_map by_name; /* see stream_find */
    tu_buffer scratch, key;
    position shaped_at;
    bool has_shaped_at, server_has_gtids;
    bool has_no_cascades; /* true of all its tables */
    tu_map got_cascade;   /* the names of tables that DDL has given one, which may be gone again */

    position at;
    transaction transaction;
    uint64_t serial;
    mapped_table *mapped;
    size_t mapped_count;
    char **created; /* by this transaction */
    size_t created_count;
    spool **prepared;
    size_t prepared_count;

    /* Since the last position that was emitted. */
    bool has_moved, must_return;
    uint64_t version;
    size_t held;
} stream;

/* follow.c */
followed *stream_find(stream *st, cursor space, cursor name);
/* Whether the table takes what the present transaction does. */
bool stream_takes(stream *st, followed *t);
void stream_fault(followed *t, const tu_error *fault);
/* For a row event that hides cascades on a server that logs its own: a replica of an older server
 * writes such events, and so has this one before an upgrade. Parks the tables with a cascade. */
tu_status stream_refuse_cascades(stream *st, tu_error *err);
/* Emits faults, batches and the position. */
void stream_flush(stream *st);
void stream_emit_position(stream *st);

/* transaction.c */
tu_status transaction_take(stream *st, const event *e, tu_error *err);
/* Takes the next event that was held back. */
tu_status transaction_replay(stream *st, tu_error *err);
void transaction_end(stream *st);
/* For what cannot be followed: the error stands unless no table takes this transaction. */
tu_status transaction_refuse(stream *st, tu_error *err);

/* statements.c: a query that is no part of the transaction's frame. It ends one that is not begun.
 */
tu_status statement_take(stream *st, const query *q, tu_error *err);
/* session.c: a SET with the settings under which the query ran, and from `*start` on its text in
 * UTF-8. */
tu_status session_spell(stream *st, const query *q, tu_buffer *sql, size_t *start, tu_error *err);
/* ddl.c */
tu_status ddl_take(stream *st, const query *q, tu_error *err);

/* prepared.c */
void prepared_keep(stream *st, spool *rows);
/* NULL if there is none of that id. */
spool *prepared_take(stream *st, cursor id);
/* Looks in the log before the present place. */
tu_status prepared_search(stream *st, cursor id, spool **rows, tu_error *err);

#endif
