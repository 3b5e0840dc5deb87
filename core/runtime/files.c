#include "runtime/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool fs_read(const char *path, tu_buffer *contents)
{
    return tu_buffer_add_file(contents, path);
}

/* `text` is NULL for a folder. */
static bool write_and_sync(const char *path, int flags, const tu_buffer *text)
{
    int fd = open(path, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    bool good = (!text || tu_buffer_write(text, fd)) && fsync(fd) == 0;
    int cause = errno;
    close(fd);
    errno = cause;
    return good;
}

bool fs_replace(const char *path, const tu_buffer *contents)
{
    char *fresh = tu_format("%s.new", path);
    bool good = write_and_sync(fresh, O_WRONLY | O_CREAT | O_TRUNC, contents) &&
                rename(fresh, path) == 0 && write_and_sync(dirname(fresh), O_RDONLY, NULL);
    free(fresh);
    return good;
}

bool fs_append(const char *path, const tu_buffer *text)
{
    return write_and_sync(path, O_WRONLY | O_CREAT | O_APPEND, text);
}

bool fs_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool fs_remove(const char *path)
{
    return unlink(path) == 0;
}

static bool make_folders(const char *path)
{
    char *copy = tu_strdup(path);
    for (char *slash = strchr(copy + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(copy, 0777);
        *slash = '/';
    }
    free(copy);
    /* Whoever reaches the control socket can run SQL on the sink. */
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

int folder_lock(const char *folder, bool create)
{
    if (create && !make_folders(folder))
        return -1;
    char *path = tu_format("%s/lock", folder);
    int fd = open(path, O_RDWR | O_CLOEXEC | (create ? O_CREAT : 0), 0600);
    free(path);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

void folder_unlock(int number)
{
    close(number);
}

char *folder_identity(const char *folder)
{
    char host[256] = "", *real = realpath(folder, NULL);
    gethostname(host, sizeof host - 1);
    char *identity = tu_format("%s:%s", host, real ? real : folder);
    free(real);
    return identity;
}

int temporary_open(const char *folder)
{
    char *path = tu_format("%s/spill.XXXXXX", folder);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    free(path);
    return fd;
}

bool temporary_write(int number, uint64_t offset, const void *data, size_t size)
{
    return lseek(number, (off_t)offset, SEEK_SET) >= 0 &&
           tu_buffer_write(&(tu_buffer){(char *)data, size, 0}, number);
}

bool temporary_read(int number, uint64_t offset, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(number, (char *)data + done, size - done, (off_t)(offset + done));
        if (got <= 0) {
            errno = got ? errno : EIO;
            return false;
        }
        done += (size_t)got;
    }
    return true;
}

void temporary_close(int number)
{
    close(number);
}

bool socket_is_closed(int socket, int milliseconds)
{
    return poll(&(struct pollfd){socket, POLLRDHUP, 0}, 1, milliseconds) > 0;
}
