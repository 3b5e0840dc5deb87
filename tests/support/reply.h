/* Collects the body of an HTTP reply. It is inline because the proxies link no test library. */
#ifndef SUPPORT_REPLY_H
#define SUPPORT_REPLY_H

#include <trueup/buffer.h>

/* For CURLOPT_WRITEFUNCTION, with a tu_buffer as CURLOPT_WRITEDATA. */
static inline size_t reply_append(char *data, size_t size, size_t count, void *reply)
{
    tu_buffer_add(reply, data, size * count);
    return size * count;
}

#endif
