/* A temporary file for bytes that do not fit in memory. It has no name, so it is gone when it is
 * closed or the process dies. A zeroed struct is an empty spill without a file. */
#ifndef COMMON_BYTES_SPILL_H
#define COMMON_BYTES_SPILL_H

#include <trueup/buffer.h>

typedef struct spill {
    bool is_open;
    int fd;
    uint64_t size; /* the owner may lower it, and the next write then overwrites the rest */
} spill;

/* Appends the buffer's contents and empties the buffer. The first call creates the file in
 * `folder`. On failure errno says why, and the spill and the buffer hold what they held before. */
bool spill_write(spill *s, const char *folder, tu_buffer *bytes);
/* Reads exactly `size` bytes. On failure errno says why. */
bool spill_read(const spill *s, uint64_t offset, void *to, size_t size);
void spill_close(spill *s);

#endif
