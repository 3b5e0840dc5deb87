/* The objects through which a statement can write to a table that it does not name. */
#ifndef MYSQL_INDIRECT_H
#define MYSQL_INDIRECT_H

#include "source/mysql/source.h"

typedef enum writer_kind {
    WRITER_TRIGGER, /* named by its table */
    WRITER_PROXY,   /* a table whose engine keeps its rows in other tables */
    WRITER_VIEW,
    WRITER_FUNCTION
} writer_kind;

typedef struct indirect_writer {
    writer_kind kind;
    const char *space, *name;
} indirect_writer;

/* A zeroed struct has not been read yet. */
typedef struct indirect_writers {
    indirect_writer *items;
    size_t count;
    const char *doubt; /* why the list may be incomplete, or NULL */
    tu_arena *arena;
} indirect_writers;

/* Lists those that may have existed at `from`, unless they are listed already. The list holds until
 * the next DDL. */
tu_status indirect_learn(indirect_writers *w, source *s, const position *from, tu_error *err);
void indirect_forget(indirect_writers *w);

#endif
