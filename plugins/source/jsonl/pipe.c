/* Standard input cannot be read twice, but a stream that restarts must reread it. So it passes
 * through an anonymous file, which belongs to the process, not to a handle. One stream runs at a
 * time. */
#include "source/jsonl/source.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STEP_BYTES = 1 << 16, KEPT_BYTES = 4096 /* its start tells the encoding */ };

static int spool = -1;
static int64_t size;
static bool has_ended;

bool is_pipe(const source_config *c)
{
    return strcmp(c->paths->items[0]->text, "-") == 0;
}

static tu_status spool_some(const source *s, int wait_ms, tu_error *err)
{
    char bytes[STEP_BYTES];
    int64_t most = size + (int64_t)s->host->memory_budget;
    for (; !has_ended && size < most; wait_ms = 0) {
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, wait_ms) <= 0)
            break;
        ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
        if (got < 0 && (errno == EINTR || errno == EAGAIN))
            break;
        if (got < 0 || pwrite(spool, bytes, (size_t)got, size) != got)
            return tu_error_set(err, TU_E_FAILED, "cannot read standard input: %s",
                                strerror(errno));
        size += got;
        has_ended = !got;
    }
    return TU_OK;
}

tu_status pipe_take(source *s, int wait_ms, tu_error *err)
{
    if (spool < 0 && (spool = memfd_create("stdin", MFD_CLOEXEC)) < 0)
        return tu_error_set(err, TU_E_FAILED, "cannot spool standard input: %s", strerror(errno));
    if (!s->files.count)
        TU_PUSH(s->files.items, s->files.count, ((file_state){.path = tu_strdup("stdin")}));
    tu_status st = spool_some(s, wait_ms, err);
    file_state *m = s->files.items;
    m->is_exhausted &= m->size == size && !has_ended;
    m->size = size;
    return st;
}

int pipe_open(void)
{
    return fcntl(spool, F_DUPFD_CLOEXEC, 0);
}

bool pipe_has_ended(void)
{
    return has_ended;
}

void pipe_release(const char *position)
{
    file_list files = {0};
    if (sweep_moment(position) != NO_MOMENT)
        files_read(&files, sweep_offsets(position));
    if (files.count && files.items->offset > KEPT_BYTES)
        fallocate(spool, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, KEPT_BYTES,
                  files.items->offset - KEPT_BYTES);
    files_free(&files);
}
