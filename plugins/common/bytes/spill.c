#include "common/bytes/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* O_TMPFILE would save the unlink, but NFS and some other file systems lack it. */
static bool create(spill *s, const char *folder)
{
    char *path = tu_format("%s/spool-XXXXXX", folder);
    s->fd = mkostemp(path, O_CLOEXEC);
    s->is_open = s->fd >= 0;
    if (s->is_open)
        unlink(path);
    free(path);
    return s->is_open;
}

bool spill_write(spill *s, const char *folder, tu_buffer *bytes)
{
    if ((!s->is_open && !create(s, folder)) || lseek(s->fd, (off_t)s->size, SEEK_SET) < 0 ||
        !tu_buffer_write(bytes, s->fd))
        return false;
    s->size += bytes->size;
    bytes->size = 0;
    return true;
}

bool spill_read(const spill *s, uint64_t offset, void *to, size_t size)
{
    errno = EIO; /* for a short read, which sets none */
    return pread(s->fd, to, size, (off_t)offset) == (ssize_t)size;
}

void spill_close(spill *s)
{
    if (s->is_open)
        close(s->fd);
    *s = (spill){0};
}
