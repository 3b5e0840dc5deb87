/* A pause outlives the process as a file in state_dir. It is not kept in the sink, because a sink
 * that is to be taken down is the usual reason for one. The file holds the end in milliseconds
 * since 1970, or nothing for a pause without one. */
#include "capture/internal.h"
#include "runtime/files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

static char *path_of(const capture *c)
{
    return tu_format("%s/paused", c->cx->config->state_dir);
}

bool capture_is_paused(const capture *c)
{
    return barrier_is_placed(c->pause);
}

bool pause_is_reached(const capture *c)
{
    return barrier_is_reached(c->pause);
}

int64_t pause_ends_at(const capture *c)
{
    int64_t until = c->pause->expires_at;
    return until == INT64_MAX ? until : until - tu_clock_ms() + tu_wall_micros() / 1000;
}

static LOCKED void place(capture *c, bool has_end, int64_t milliseconds)
{
    barrier_place(c->pause);
    if (has_end)
        c->pause->expires_at = tu_clock_ms() + TU_MIN(milliseconds, INT64_MAX / 2);
}

void pause_begin(capture *c, int64_t milliseconds)
{
    char *path = path_of(c);
    tu_buffer text = {0};
    lock_acquire(c->pause_lock);
    engine_lock(c->cx);
    place(c, milliseconds, milliseconds);
    if (milliseconds)
        tu_buffer_printf(&text, "%" PRId64 "\n", pause_ends_at(c));
    engine_unlock(c->cx);
    if (!fs_replace(path, &text)) {
        log_message(TU_LOG_WARNING, "a restart will end this pause: cannot write %s: %s", path,
                    strerror(errno));
        fs_remove(path);
    }
    lock_release(c->pause_lock);
    tu_buffer_free(&text);
    free(path);
}

tu_status pause_end(capture *c, tu_error *err)
{
    char *path = path_of(c);
    tu_status st = TU_OK;
    lock_acquire(c->pause_lock);
    engine_lock(c->cx);
    barrier_lift(c->pause);
    engine_unlock(c->cx);
    if (!fs_remove(path) && errno != ENOENT)
        st = tu_error_set(err, TU_E_FAILED, "cannot remove %s: %s", path, strerror(errno));
    lock_release(c->pause_lock);
    free(path);
    return st;
}

void pause_recall(capture *c)
{
    char *path = path_of(c);
    tu_buffer text = {0};
    lock_acquire(c->pause_lock);
    if (fs_read(path, &text)) {
        int64_t end = strtoll(tu_buffer_text(&text), NULL, 10);
        engine_lock(c->cx);
        place(c, end > 0, TU_MAX(end, 0) - tu_wall_micros() / 1000);
        engine_unlock(c->cx);
    }
    lock_release(c->pause_lock);
    tu_buffer_free(&text);
    free(path);
}
