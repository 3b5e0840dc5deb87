#include "sink/jsonl/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINE_START "{\"table\":"

enum {
    TAIL_BYTES = 4 << 20,
    MATCH_BYTES = 4096 /* a rotated copy is recognised by this many of its last bytes */
};

log_file log_file_for(const char *path)
{
    return (log_file){path, path ? -1 : STDOUT_FILENO};
}

void log_file_close(log_file *f)
{
    if (f->path && f->fd >= 0)
        close(f->fd);
    tu_buffer_free(&f->tail);
    *f = log_file_for(f->path);
}

static tu_status fail(const log_file *f, tu_error *err)
{
    return tu_error_set(err, tu_write_status(errno), "cannot write to %s: %s",
                        f->path ? f->path : "stdout", strerror(errno));
}

static tu_status send_again(const log_file *f, tu_error *err)
{
    return tu_error_set(err, TU_E_RETRY, "%s was rotated or removed while lines were written to it",
                        f->path);
}

/* A pipe or a terminal cannot be synced. */
static bool sync_data(int fd)
{
    return fdatasync(fd) == 0 || errno == EINVAL;
}

static DIR *open_folder(const log_file *f)
{
    char *path = tu_strdup(f->path);
    DIR *folder = opendir(dirname(path));
    free(path);
    return folder;
}

/* A kill or a full disk may have cut the last line short; that change will be replayed. Anyone
 * else's text is kept. */
static bool end_last_line(log_file *f, off_t size)
{
    char start[sizeof LINE_START - 1];
    f->end = size;
    for (char c; f->end > 0 && pread(f->fd, &c, 1, f->end - 1) == 1 && c != '\n';)
        f->end--;
    if (f->end == size)
        return true;
    ssize_t count = pread(f->fd, start, sizeof start, f->end);
    /* After a power cut, a file may end in zeros. */
    if (count > 0 && (!*start || memcmp(start, LINE_START, (size_t)count) == 0))
        return ftruncate(f->fd, f->end) == 0;
    f->end = size + 1;
    return write(f->fd, "\n", 1) == 1;
}

static bool open_file(log_file *f)
{
    f->fd = open(f->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0640);
    if (f->fd < 0)
        return false;
    off_t size = lseek(f->fd, 0, SEEK_END);
    /* The directory entry of a new file must be as durable as its lines. */
    DIR *folder = size ? NULL : open_folder(f);
    if (folder) {
        fsync(dirfd(folder));
        closedir(folder);
    }
    return end_last_line(f, size);
}

/* Starts the tail with the bytes in front of `start`, so that a copy which ends there is known. */
static void begin_tail(log_file *f, off_t start)
{
    char earlier[MATCH_BYTES];
    size_t size = (size_t)TU_MIN(start, MATCH_BYTES);
    f->tail.size = 0;
    if (pread(f->fd, earlier, size, start - (off_t)size) == (ssize_t)size)
        tu_buffer_add(&f->tail, earlier, size);
}

static bool write_lines(log_file *f, const tu_buffer *lines)
{
    if (!tu_buffer_write(lines, f->fd))
        return false;
    off_t end = f->path ? lseek(f->fd, 0, SEEK_CUR) : -1;
    size_t kept = TU_MIN(lines->size, TAIL_BYTES);
    if (end < (off_t)kept)
        return true;
    /* Another handle may have appended to it since. */
    if (end - (off_t)kept != f->end || !f->tail.size)
        begin_tail(f, end - (off_t)kept);
    if (f->tail.size + kept > 2 * (size_t)TAIL_BYTES) {
        memmove(f->tail.data, f->tail.data + f->tail.size - TAIL_BYTES, TAIL_BYTES);
        f->tail.size = TAIL_BYTES;
    }
    tu_buffer_add(&f->tail, lines->data + lines->size - kept, kept);
    f->end = end;
    return true;
}

/* How much of the tail a file in the folder holds, if it is a copy of ours that ends there; else 0.
 */
static size_t copied_into(const log_file *f, DIR *folder, const char *name)
{
    struct stat copy;
    char last[MATCH_BYTES];
    off_t start = f->end - (off_t)f->tail.size;
    if (fstatat(dirfd(folder), name, &copy, 0) != 0 || !S_ISREG(copy.st_mode) ||
        copy.st_size <= start || copy.st_size > f->end)
        return 0;
    size_t held = (size_t)(copy.st_size - start), size = TU_MIN(held, sizeof last);
    int fd = openat(dirfd(folder), name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    bool matches = pread(fd, last, size, copy.st_size - (off_t)size) == (ssize_t)size &&
                   memcmp(last, f->tail.data + held - size, size) == 0;
    close(fd);
    return matches ? held : 0;
}

/* How much of the tail is in the fullest copy beside the file, such as NAME.1; 0 if there is none.
 */
static size_t find_copy(const log_file *f)
{
    const char *slash = strrchr(f->path, '/'), *name = slash ? slash + 1 : f->path;
    DIR *folder = open_folder(f);
    size_t held = 0, stem = TU_MAX(strcspn(name, "."), 1);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (strncmp(entry->d_name, name, stem) == 0 && strcmp(entry->d_name, name) != 0) {
            size_t in_this = copied_into(f, folder, entry->d_name);
            held = TU_MAX(held, in_this);
        }
    if (folder)
        closedir(folder);
    return held;
}

/* A rotation that copies the file and then truncates it drops what was appended in between, so that
 * is appended again. */
static tu_status follow_truncation(log_file *f, off_t size, tu_error *err)
{
    size_t held = find_copy(f);
    const char *newline = held ? memrchr(f->tail.data, '\n', held) : NULL;
    tu_buffer tail = f->tail;
    tu_status st = TU_OK;
    f->tail = (tu_buffer){0};
    f->end = size;
    if (newline) {
        size_t whole = (size_t)(newline + 1 - tail.data);
        tu_buffer dropped = {tail.data + whole, tail.size - whole, 0};
        if (dropped.size && !(write_lines(f, &dropped) && sync_data(f->fd)))
            st = fail(f, err);
    } else if (f->has_unsynced) {
        st = send_again(f, err);
    }
    tu_buffer_free(&tail);
    return st;
}

static bool has_moved(const log_file *f, const struct stat *opened)
{
    struct stat named;
    return S_ISREG(opened->st_mode) &&
           (stat(f->path, &named) != 0 || named.st_dev != opened->st_dev ||
            named.st_ino != opened->st_ino);
}

/* Closes the file if `path` now names another one. Lines that were `just_written` may have arrived
 * after whoever moved the file has read it. */
static tu_status follow_rotation(log_file *f, bool just_written, tu_error *err)
{
    struct stat opened;
    if (!f->path || f->fd < 0)
        return TU_OK;
    if (fstat(f->fd, &opened) != 0)
        return fail(f, err);
    if (!has_moved(f, &opened))
        return S_ISREG(opened.st_mode) && opened.st_size < f->end
                   ? follow_truncation(f, opened.st_size, err)
                   : TU_OK;
    tu_status st = TU_OK;
    if (f->has_unsynced && (just_written || !opened.st_nlink))
        st = send_again(f, err);
    else if (f->has_unsynced && !sync_data(f->fd))
        st = fail(f, err);
    log_file_close(f);
    return st;
}

tu_status log_file_append(log_file *f, const tu_buffer *lines, tu_error *err)
{
    TU_TRY(follow_rotation(f, false, err));
    if ((f->fd < 0 && !open_file(f)) || !write_lines(f, lines))
        return fail(f, err);
    f->has_unsynced = true;
    return follow_rotation(f, true, err);
}

tu_status log_file_sync(log_file *f, tu_error *err)
{
    if (f->has_unsynced && !sync_data(f->fd))
        return fail(f, err);
    TU_TRY(follow_rotation(f, false, err));
    f->has_unsynced = false;
    return TU_OK;
}
