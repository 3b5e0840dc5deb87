/* Turns the messages of pgoutput, protocol version 1, into batches. It does no I/O. */
#ifndef POSTGRES_PGOUTPUT_H
#define POSTGRES_PGOUTPUT_H

#include "source/postgres/source.h"

typedef struct decoder decoder;

/* The catalog and the setup are lent until decoder_free. */
decoder *decoder_new(const pg_catalog *catalog, const tu_setup *setup, position from,
                     size_t budget);
void decoder_free(decoder *d);
/* Whether every wanted column can be read in binary. */
bool decoder_reads_binary(const decoder *d);

/* Sets `*emitted` if it has emitted a position. */
tu_status decoder_take(decoder *d, const char *message, size_t size, tu_emitter *emitter,
                       bool *emitted, tu_error *err);
/* The server has sent all that it will of the log before `lsn`. */
void decoder_advance(decoder *d, uint64_t lsn);
/* Whether there are rows or a position to emit, and no transaction is open. */
bool decoder_can_flush(const decoder *d);
void decoder_flush(decoder *d, tu_emitter *emitter);
position decoder_position(const decoder *d);

#endif
