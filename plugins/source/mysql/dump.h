/* The events that a server sends from a position on. A thread receives them while they are used. */
#ifndef MYSQL_DUMP_H
#define MYSQL_DUMP_H

#include "source/mysql/event.h"
#include "source/mysql/link.h"

typedef struct dump dump;

/* Goes by the position's GTIDs if it has any, else by its file. With `server_id` 0 no other reader
 * is put out. */
tu_status dump_open(const tu_host *host, const address *to, const position *from,
                    uint32_t server_id, dump **opened, tu_error *err);
void dump_close(dump *d);
const server_facts *dump_server(const dump *d);

/* `e->type` is 0 if nothing came in time. The event is lent until the next call. A compressed
 * transaction comes as the events inside it. */
tu_status dump_next(dump *d, int64_t wait_ms, event *e, tu_error *err);
/* The file, when it was born, and the offset at which the last event ended. */
const position *dump_place(const dump *d);
tu_status dump_unreadable(const dump *d, const event *e, tu_error *err);

#endif
