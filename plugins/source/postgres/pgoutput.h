/* Turns the messages of pgoutput, protocol version 1, into batches. It does no I/O. */
#ifndef POSTGRES_PGOUTPUT_H
#define POSTGRES_PGOUTPUT_H

#include "source/postgres/relations.h"

typedef struct decoder decoder;

/* A message that affects a table's schema. Everything before it has been emitted. */
typedef struct schema_event {
    enum {
        SCHEMA_NONE,
        SCHEMA_TRIGGER_ROW, /* a row of the event trigger, in `text` */
        SCHEMA_MISMATCH,    /* a row that does not match the schema; decode it again afterwards */
        SCHEMA_NULL,        /* the same, for a NULL in `column` */
        SCHEMA_NAME,        /* the same, for `text` in `column`: see names.h */
        SCHEMA_ECHO         /* DDL on `table` that was replicated from its own target */
    } kind;
    uint64_t commit_lsn, change; /* its transaction, and its number there */
    tu_origin origin;
    const char *text;
    size_t size;
    stream_table *table;
    const relation *relation;
    const pg_column *column;
} schema_event;

/* `set` is borrowed until decoder_free. `log` is the event trigger's table, or 0. */
decoder *decoder_new(relations *set, Oid log, position from, size_t budget);
void decoder_free(decoder *d);
/* Whether every wanted column can be read in binary. */
bool decoder_reads_binary(const decoder *d);

/* Sets `*emitted` if it has emitted a position. If it fills `found`, the caller runs changes_emit
 * and then decoder_flush. */
tu_status decoder_take(decoder *d, const char *message, size_t size, tu_emitter *emitter,
                       bool *emitted, schema_event *found, tu_error *err);
/* Notes that the server has sent everything before `lsn`. False inside a transaction. */
bool decoder_advance(decoder *d, uint64_t lsn);
bool decoder_is_in_transaction(const decoder *d);
/* Whether it holds rows that it has not emitted. */
bool decoder_has_rows(const decoder *d);
/* Whether there are rows or a position to emit, and no transaction is open. */
bool decoder_can_flush(const decoder *d);
void decoder_flush(decoder *d, tu_emitter *emitter);
position decoder_position(const decoder *d);

/* Emits the changes that a schema event stands for. */
tu_status changes_emit(source *s, relations *set, const schema_event *found, tu_emitter *emitter,
                       tu_error *err);
/* Sets the LSN of the next message. */
void decoder_locate(decoder *d, uint64_t lsn);

#endif
