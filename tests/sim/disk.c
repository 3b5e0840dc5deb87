/* runtime/files.h in memory. A write is done whole or not at all. */
#include "sim/disk.h"
#include "runtime/files.h"
#include "runtime/thread.h"

#include <errno.h>
#include <stdlib.h>

typedef struct file {
    char *path; /* NULL for a temporary file, and for one that was removed */
    tu_buffer contents;
    const sim_process *locker;
} file;

static file *files;
static size_t file_count;
static int64_t full_until;

void disk_set_full(int64_t until)
{
    full_until = until;
}

static bool has_room(const char *what)
{
    sim_io(what);
    errno = ENOSPC;
    return tu_clock_ms() >= full_until;
}

static file *find(const char *path)
{
    for (size_t i = 0; i < file_count; i++)
        if (tu_text_equal(files[i].path, path))
            return &files[i];
    errno = ENOENT;
    return NULL;
}

static file *create(const char *path)
{
    file *found = path ? find(path) : NULL;
    if (found)
        return found;
    TU_PUSH(files, file_count, ((file){.path = tu_strdup(path)}));
    return &files[file_count - 1];
}

const char *disk_peek(const char *path)
{
    file *f = find(path);
    return f ? tu_buffer_text(&f->contents) : NULL;
}

bool fs_read(const char *path, tu_buffer *contents)
{
    sim_io("fs_read");
    const file *f = find(path);
    if (f)
        tu_buffer_add(contents, f->contents.data, f->contents.size);
    return f;
}

static bool put(const char *path, const tu_buffer *text, bool appends)
{
    if (!has_room("a write of a file"))
        return false;
    file *f = create(path);
    f->contents.size = appends ? f->contents.size : 0;
    tu_buffer_add(&f->contents, text->data ? text->data : "", text->size);
    return true;
}

bool fs_replace(const char *path, const tu_buffer *contents)
{
    return put(path, contents, false);
}

bool fs_append(const char *path, const tu_buffer *text)
{
    return put(path, text, true);
}

bool fs_exists(const char *path)
{
    sim_io("fs_exists");
    return find(path);
}

bool fs_remove(const char *path)
{
    sim_io("fs_remove");
    file *f = find(path);
    if (f)
        f->path = NULL;
    return f;
}

int folder_lock(const char *folder, bool creates)
{
    file *f = creates ? create(folder) : find(folder);
    if (!f)
        return -1;
    errno = EWOULDBLOCK;
    if (f->locker && !f->locker->is_dead)
        return -1;
    f->locker = sim_this_process();
    return (int)(f - files);
}

void folder_unlock(int number)
{
    files[number].locker = NULL;
}

char *folder_identity(const char *folder)
{
    return tu_strdup(folder);
}

int temporary_open(const char *folder)
{
    (void)folder;
    if (!has_room("temporary_open"))
        return -1;
    create(NULL);
    return (int)file_count - 1;
}

bool temporary_write(int number, uint64_t offset, const void *data, size_t size)
{
    if (!has_room("temporary_write"))
        return false;
    tu_buffer *contents = &files[number].contents;
    if (offset > contents->size)
        sim_fail("a temporary file is written beyond its end");
    size_t end = TU_MAX(contents->size, offset + size);
    tu_buffer_reserve(contents, end - contents->size);
    memcpy(contents->data + offset, data, size);
    contents->size = end;
    return true;
}

bool temporary_read(int number, uint64_t offset, void *data, size_t size)
{
    sim_io("temporary_read");
    if (offset + size > files[number].contents.size)
        sim_fail("a temporary file is read beyond its end");
    memcpy(data, files[number].contents.data + offset, size);
    return true;
}

void temporary_close(int number)
{
    tu_buffer_free(&files[number].contents);
}

bool socket_is_closed(int socket, int milliseconds)
{
    (void)socket;
    if (milliseconds)
        thread_sleep(milliseconds);
    return false;
}
