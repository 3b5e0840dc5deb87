/* A pause outlives the process as a file in state_dir. It is not kept in the sink, because a sink
 * that is to be taken down is the usual reason for one. */
#include "engine/pipeline.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static char *path_of(const pipeline *p)
{
    return tu_format("%s/paused", p->config->state_dir);
}

/* It holds the end in milliseconds since 1970, or nothing for a pause without one. */
void pause_save(const pipeline *p)
{
    char *path = path_of(p);
    tu_buffer text = {0};
    if (p->paused_until != INT64_MAX)
        tu_buffer_printf(&text, "%" PRId64 "\n", pause_end(p));
    if (!fs_replace(path, &text)) {
        log_message(TU_LOG_WARNING, "a restart will end this pause: cannot write %s: %s", path,
                    strerror(errno));
        fs_remove(path);
    }
    tu_buffer_free(&text);
    free(path);
}

int64_t pause_end(const pipeline *p)
{
    return p->paused_until - tu_clock_ms() + tu_wall_micros() / 1000;
}

void pause_recall(pipeline *p)
{
    char *path = path_of(p);
    tu_buffer text = {0};
    pipeline_lock(p);
    if (fs_read(path, &text)) {
        int64_t end = strtoll(tu_buffer_text(&text), NULL, 10);
        p->paused_until = end > 0 ? end - tu_wall_micros() / 1000 + tu_clock_ms() : INT64_MAX;
    }
    pipeline_unlock(p);
    tu_buffer_free(&text);
    free(path);
}

tu_status pause_forget(const pipeline *p, tu_error *err)
{
    char *path = path_of(p);
    tu_status st = TU_OK;
    if (!fs_remove(path) && errno != ENOENT)
        st = tu_error_set(err, TU_E_FAILED, "cannot remove %s: %s", path, strerror(errno));
    free(path);
    return st;
}
