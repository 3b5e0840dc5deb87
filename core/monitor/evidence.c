/* The last line of verifications.jsonl. The file only grows, so it is read from its end. */
#include "monitor/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { BLOCK = 65536 };

/* The offset after the last newline before `end`: 0 if there is none, -1 on failure. */
static off_t after_newline(int fd, off_t end)
{
    char block[BLOCK];
    while (end > 0) {
        size_t size = (size_t)TU_MIN(end, BLOCK);
        end -= (off_t)size;
        if (pread(fd, block, size, end) != (ssize_t)size)
            return -1;
        const char *found = memrchr(block, '\n', size);
        if (found)
            return end + (found - block) + 1;
    }
    return end;
}

/* What follows the last newline is still being written. */
static bool read_last_line(int fd, tu_buffer *line)
{
    off_t end = after_newline(fd, lseek(fd, 0, SEEK_END));
    off_t start = end > 0 ? after_newline(fd, end - 1) : end;
    if (start < 0)
        return false;
    size_t size = (size_t)(end - start);
    bool whole = pread(fd, tu_buffer_reserve(line, size), size, start) == (ssize_t)size;
    line->size = whole ? size : 0;
    return whole;
}

tu_status evidence_read_last(const config *c, json_t **report, tu_error *err)
{
    char *path = tu_format("%s/verifications.jsonl", c->state_dir);
    tu_buffer line = {0};
    tu_status st = TU_OK;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    *report = NULL;
    if (fd < 0 ? errno != ENOENT : !read_last_line(fd, &line)) {
        st = tu_error_set(err, TU_E_FAILED, "cannot read %s: %s", path, strerror(errno));
    } else if (line.size && !(*report = json_loadb(line.data, line.size, 0, NULL))) {
        tu_error_fill(err, TU_E_FAILED, "the last report in %s is damaged", path);
        st = tu_error_hint(err, "Verify again.");
    }
    if (fd >= 0)
        close(fd);
    tu_buffer_free(&line);
    free(path);
    return st;
}
