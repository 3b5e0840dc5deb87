/* The events inside one of MySQL's compressed transactions, inflated one at a time. */
#ifndef MYSQL_PAYLOAD_H
#define MYSQL_PAYLOAD_H

#include "source/mysql/event.h"

/* A zeroed struct has no events left. */
typedef struct payload {
    bool is_open, is_plain;
    cursor input; /* borrowed until the last event has been taken */
    struct ZSTD_DCtx_s *context;
    tu_buffer output;
    size_t taken;
} payload;

/* Both return false for malformed bytes. */
bool payload_open(payload *p, const event *e);
/* After the last event, `is_open` is false. An event is valid until the next call. */
bool payload_next(payload *p, event *e);
void payload_free(payload *p);

#endif
