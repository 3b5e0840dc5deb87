/* The offsets of all files, which together are the position. */
#include "source/jsonl/source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

enum { SAMPLE_BYTES = 1024 };

/* Starts the fields that release 1.0 did not write. No encoded path starts like this. */
#define MORE " %+"

static void read_more(file_state *m, const char **text)
{
    *text += strlen(MORE);
    m->read.records = sweep_take_number(text);
    m->read.digest = (uint64_t)sweep_take_number(text);
    for (size_t i = 0; i < OPENINGS; i++)
        m->read.openings[i] = (uint32_t)sweep_take_number(text);
    m->is_copy = sweep_take_number(text);
    m->is_prefix = sweep_take_number(text);
    m->changed_at = sweep_take_number(text);
}

static void print_more(const file_state *m, tu_buffer *out)
{
    tu_buffer_printf(out, "%s %" PRId64 " %" PRId64, MORE, m->read.records,
                     (int64_t)m->read.digest);
    for (size_t i = 0; i < OPENINGS; i++)
        tu_buffer_printf(out, " %u", m->read.openings[i]);
    tu_buffer_printf(out, " %d %d %" PRId64, m->is_copy, m->is_prefix, m->changed_at);
}

void files_read(file_list *files, const char *text)
{
    while (*text) {
        file_state m = {.path = sweep_take_word(&text), .size = -1};
        m.offset = sweep_take_number(&text);
        m.lines = sweep_take_number(&text);
        m.head = (uint32_t)sweep_take_number(&text);
        m.tail = (uint32_t)sweep_take_number(&text);
        m.inode = (uint32_t)sweep_take_number(&text);
        m.gone_since = sweep_take_number(&text);
        m.is_rotated = sweep_take_number(&text);
        if (strncmp(text, MORE, strlen(MORE)) == 0)
            read_more(&m, &text);
        TU_PUSH(files->items, files->count, m);
    }
}

void files_print(const file_list *files, tu_buffer *out)
{
    for (size_t i = 0; i < files->count; i++) {
        const file_state *m = &files->items[i];
        if (!m->offset)
            continue;
        sweep_add_word(out, m->path);
        tu_buffer_printf(out, " %" PRId64 " %" PRId64 " %u %u %u %" PRId64 " %d", m->offset,
                         m->lines, m->head, m->tail, m->inode, m->gone_since, m->is_rotated);
        print_more(m, out);
    }
}

void files_free(file_list *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].path);
    free(files->items);
    *files = (file_list){0};
}

static uint32_t sample(const file_state *m, int fd, bool is_head)
{
    char bytes[SAMPLE_BYTES];
    int64_t wanted = TU_MAX(TU_MIN(m->offset, SAMPLE_BYTES), 0);
    ssize_t got = pread(fd, bytes, (size_t)wanted, is_head ? 0 : m->offset - wanted);
    size_t size = got > 0 ? (size_t)got : 0;
    const char *end = is_head ? memchr(bytes, '\n', size) : NULL;
    return XXH32(bytes, end ? (size_t)(end - bytes) : size, 0);
}

void file_hash_ends(file_state *m, int fd)
{
    m->head = sample(m, fd, true);
    m->tail = sample(m, fd, false);
}

bool file_has_head(const file_state *m, int fd)
{
    return !m->offset || m->head == sample(m, fd, true);
}

bool file_fits(const file_state *m, int fd)
{
    return !m->offset || (file_has_head(m, fd) && m->tail == sample(m, fd, false));
}

uint32_t file_inode(const struct statx *about)
{
    bool is_dated = about->stx_mask & STATX_BTIME;
    const int64_t birth[] = {(int64_t)about->stx_ino, is_dated ? about->stx_btime.tv_sec : 0,
                             is_dated ? about->stx_btime.tv_nsec : 0};
    return XXH32(birth, sizeof birth, 0);
}

bool file_is_of(const file_state *m, int fd)
{
    struct statx about;
    return statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &about) == 0 &&
           file_inode(&about) == m->inode && file_fits(m, fd);
}
