/* The events inside one of MySQL's compressed transactions, inflated one at a time. */
#ifndef MYSQL_PAYLOAD_H
#define MYSQL_PAYLOAD_H

#include "source/mysql/event.h"

/* A zeroed struct is one that is used up. */
typedef struct payload {
    bool is_open, is_plain;
    cursor input; /* lent until the last event has been taken */
    struct ZSTD_DCtx_s *context;
    tu_buffer output;
    size_t taken;
} payload;

/* Both give false for bytes that make no sense. */
bool payload_open(payload *p, const event *e);
/* After the last event, `is_open` is false. An event is lent until the next call. */
bool payload_next(payload *p, event *e);
void payload_free(payload *p);

#endif
