/* The binlog dump: the events that a server sends from a position on. A thread receives them while
 * the caller decodes earlier ones. */
#ifndef MYSQL_DUMP_H
#define MYSQL_DUMP_H

#include "source/mysql/event.h"
#include "source/mysql/link.h"

typedef struct dump dump;

/* Starts from the position's GTIDs if it has any, else from its file and offset. With `server_id`
 * 0, no other reader is disconnected. */
tu_status dump_open(const tu_host *host, const address *to, const position *from,
                    uint32_t server_id, dump **opened, tu_error *err);
void dump_close(dump *d);
const server_info *dump_server(const dump *d);

/* `e->type` is 0 if nothing came in time. The event is valid until the next call. A compressed
 * transaction is returned as the events inside it. */
tu_status dump_next(dump *d, int64_t wait_ms, event *e, tu_error *err);
/* The current file, its creation time, and the offset at which the last event ended. */
const position *dump_place(const dump *d);
tu_status dump_unreadable(const dump *d, const event *e, tu_error *err);

#endif
