/* Records on disk that only this process can read. The file has no name, and is encrypted under a
 * key that is never stored, so rows leave no trace there. Any thread may call these, with no lock
 * held. After a failure, errno says why. */
#ifndef RUNTIME_SCRATCH_H
#define RUNTIME_SCRATCH_H

#include <trueup/buffer.h>

typedef struct scratch scratch;

/* Where a record is. Its size is 0 for none. */
typedef struct scratch_place {
    uint64_t offset, size, serial;
} scratch_place;

/* The file is made at the first record. `folder` must outlive the result. */
scratch *scratch_new(const char *folder);
void scratch_free(scratch *s);
/* Encrypts `record` where it is, and appends it. */
bool scratch_add(scratch *s, tu_buffer *record, scratch_place *place);
/* Appends a record's contents to `record`. */
bool scratch_get(scratch *s, scratch_place place, tu_buffer *record);
/* Gives up all records, and their space. */
void scratch_clear(scratch *s);

#endif
