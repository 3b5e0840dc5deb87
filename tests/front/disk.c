#include "front/disk.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/statvfs.h>

static atomic_bool is_full;

void disk_fill(bool full)
{
    is_full = full;
}

/* The program exports it, so the engine calls this one in place of libc's. */
__attribute__((visibility("default"))) int statvfs(const char *file, struct statvfs *buf)
{
    int (*real)(const char *, struct statvfs *) = dlsym(RTLD_NEXT, "statvfs");
    int result = real(file, buf);
    if (is_full)
        buf->f_bavail = buf->f_bfree = 0;
    return result;
}
