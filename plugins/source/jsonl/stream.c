/* The stream: repeated sweeps over the files, each read from its offset to its size when listed. */
#include "source/jsonl/source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    REST_MS = 20,
    WRITER_MICROS = 1000000 /* how long a file's writer may pause within a line */
};

tu_status stream_start(void *handle, const char *stream, const char *position,
                       const tu_setup *setup, tu_error *err)
{
    source *s = handle;
    (void)stream;
    (void)err;
    s->is_once = setup->flags & TU_SETUP_ONCE;
    s->reached = TU_MAX(sweep_moment(position), 0);
    s->sweeping = NO_MOMENT;
    s->swept_at = 0;
    /* The standard input of an earlier process has nothing to do with this one's. */
    if (!is_pipe(s->config) || sweep_moment(position) != NO_MOMENT)
        files_read(&s->files, sweep_offsets(position));
    return TU_OK;
}

void stream_stop(void *handle)
{
    source *s = handle;
    files_free(&s->files);
    lines_close(&s->lines);
    records_free(&s->records);
    if (s->dead_letters >= 0)
        close(s->dead_letters);
    s->dead_letters = -1;
    s->has_new_dead_letters = false;
}

tu_status stream_acknowledge(void *handle, const char *position, tu_error *err)
{
    (void)err;
    if (is_pipe(((source *)handle)->config))
        pipe_release(position);
    return TU_OK;
}

static tu_status refuse_dead_letters(const source *s, tu_error *err)
{
    return tu_error_set(err, tu_write_status(errno), "cannot write to %s: %s",
                        s->config->dead_letters, strerror(errno));
}

static tu_status emit(source *s, tu_emitter *emitter, tu_error *err)
{
    tu_buffer files = {0};
    if (s->has_new_dead_letters && fdatasync(s->dead_letters) != 0 && errno != EINVAL)
        return refuse_dead_letters(s, err);
    if (s->lines.unit) {
        file_state *m = &s->files.items[s->next];
        tu_batch *batch = records_take(&s->records, s->config, m->path);
        if (batch)
            emitter->batch(emitter, batch);
        file_hash_ends(m, s->lines.fd);
    }
    files_print(&s->files, &files);
    char *position = sweep_position(s->reached, tu_buffer_text(&files));
    emitter->position(emitter, position, true);
    free(position);
    tu_buffer_free(&files);
    s->files_have_changed = s->has_new_dead_letters = false;
    return TU_OK;
}

static tu_status write_dead_letter(source *s, const file_state *m, const char *why, tu_span text,
                                   tu_error *err)
{
    tu_buffer letter = {0};
    if (s->dead_letters < 0)
        s->dead_letters =
            open(s->config->dead_letters, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (s->dead_letters < 0)
        return refuse_dead_letters(s, err);
    tu_buffer_add_text(&letter, "{\"file\":");
    tu_buffer_add_json(&letter, m->path, strlen(m->path));
    tu_buffer_printf(&letter, ",\"line\":%" PRId64 ",\"error\":", m->lines + 1);
    tu_buffer_add_json(&letter, why, strlen(why));
    /* An excluded field cannot be cut out of a line that cannot be read. */
    if (!(s->host->flags & TU_HOST_EXCLUDES_COLUMNS)) {
        tu_buffer_add_text(&letter, ",\"text\":");
        tu_buffer_add_json(&letter, text.data, text.size);
    }
    tu_buffer_add_text(&letter, "}\n");
    tu_status st = tu_buffer_write(&letter, s->dead_letters) ? TU_OK : refuse_dead_letters(s, err);
    tu_buffer_free(&letter);
    if (!s->has_new_dead_letters)
        tu_log(s->host, TU_LOG_WARNING, "%s, line %" PRId64 ": %s; it goes to %s", m->path,
               m->lines + 1, why, s->config->dead_letters);
    s->has_new_dead_letters = true;
    s->host->count(s->host, "jsonl_dead_letters", 1);
    return st;
}

/* Whether an incomplete last line should be left for its writer to finish. */
static bool may_be_finished(source *s, const file_state *m)
{
    if (is_pipe(s->config))
        return !pipe_has_ended();
    bool is_fresh = llabs(tu_wall_micros() - m->changed_at) < WRITER_MICROS;
    s->is_incomplete |= is_fresh && s->is_once;
    if (is_fresh)
        return true;
    /* The rest may still come, and half a record is of no use among the dead letters. */
    bool waits = !s->is_once || s->config->dead_letters;
    if (waits)
        tu_log(s->host, TU_LOG_WARNING,
               "%s ends in the middle of line %" PRId64 "; waiting for the rest of it", m->path,
               m->lines + 1);
    s->files.items[s->next].is_exhausted = waits;
    return waits;
}

static tu_status refuse_line(source *s, const file_state *m, const char *why, tu_emitter *emitter,
                             tu_error *err)
{
    tu_error broken = {0};
    tu_error_fill(&broken, TU_E_FAILED, "%s, line %" PRId64 ": %s", m->path, m->lines + 1, why);
    tu_error_advise(&broken,
                    s->records.is_utf16
                        ? "Save the file as UTF-8, or with a byte order mark."
                        : "Fix that line, or set \"dead_letters\" to a file for such lines.");
    TU_TRY(emit(s, emitter, err));
    *err = broken;
    return TU_E_FAILED;
}

/* `*has_more` is false once the file is read as far as it can be. */
static tu_status read_some(source *s, tu_emitter *emitter, bool *has_more, tu_error *err)
{
    file_state *m = &s->files.items[s->next];
    line l;
    for (int64_t most = m->offset + (int64_t)s->host->memory_budget;
         m->offset < most && records_bytes(&s->records) < s->host->memory_budget;) {
        int result = lines_next(&s->lines, &l);
        if (result < 0)
            return tu_error_set(err, TU_E_RETRY, "cannot read %s: %s", m->path, strerror(errno));
        *has_more = result;
        m->is_exhausted = !result;
        if (!result)
            return TU_OK;
        if (l.is_too_long || !records_add(&s->records, s->config, l.text, m->lines + 1)) {
            const char *why =
                l.is_too_long ? "it is longer than \"max_record_size\"" : s->records.fault;
            bool is_cut = l.is_too_long ? s->config->dead_letters != NULL : s->records.is_cut;
            if (!l.is_whole && is_cut && may_be_finished(s, m)) {
                *has_more = false;
                return TU_OK;
            }
            TU_TRY(s->config->dead_letters ? write_dead_letter(s, m, why, l.text, err)
                                           : refuse_line(s, m, why, emitter, err));
        }
        m->offset = l.end;
        m->lines += l.is_whole;
        content_add(&m->read, l.text);
        s->files_have_changed = true;
    }
    return TU_OK;
}

static tu_status open_next(source *s, tu_emitter *emitter, tu_error *err)
{
    for (; s->next < s->files.count; s->next++) {
        file_state *m = &s->files.items[s->next];
        if (m->is_exhausted || m->size <= m->offset)
            continue;
        int fd = is_pipe(s->config) ? pipe_open() : open(m->path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 && errno != ENOENT)
            return tu_error_set(err, errno == EACCES ? TU_E_FAILED : TU_E_RETRY,
                                "cannot read %s: %s", m->path, strerror(errno));
        if (fd >= 0 && (is_pipe(s->config) || file_is_of(m, fd))) {
            tu_status st = copies_skip(s, emitter, m, err);
            if (st == TU_OK && !m->is_exhausted) {
                lines_open(&s->lines, fd, m->offset, m->size, (size_t)s->config->max_record_size);
                return TU_OK;
            }
            close(fd);
            TU_TRY(st);
            continue;
        }
        /* It has moved since it was listed. */
        s->is_incomplete = true;
        if (fd >= 0)
            close(fd);
    }
    return TU_OK;
}

static tu_status begin_sweep(source *s, tu_emitter *emitter, int wait_ms, tu_error *err)
{
    int64_t moment = sweep_now(), since = tu_clock_ms() - s->swept_at;
    bool is_asked = moment > s->reached && (!s->is_incomplete || since >= REST_MS);
    if (!is_pipe(s->config) && !is_asked && since < s->config->interval)
        return tu_sleep(s->host, TU_MIN(wait_ms, REST_MS), err);
    s->sweep_began = tu_wall_micros();
    TU_TRY(is_pipe(s->config) ? pipe_take(s, wait_ms, err) : identify_files(s, err));
    TU_TRY(copies_find_new(s, emitter, err));
    s->sweeping = moment;
    s->is_incomplete = is_pipe(s->config) && s->is_once && !pipe_has_ended();
    s->next = 0;
    return TU_OK;
}

static tu_status end_sweep(source *s, tu_emitter *emitter, int wait_ms, tu_error *err)
{
    bool reaches = !s->is_incomplete && s->sweeping > s->reached;
    s->reached = reaches ? s->sweeping : s->reached;
    s->sweeping = NO_MOMENT;
    s->swept_at = tu_clock_ms();
    if (reaches || s->files_have_changed)
        TU_TRY(emit(s, emitter, err));
    if (!s->is_incomplete)
        sweep_report_end(emitter, s->sweep_began);
    if (!is_pipe(s->config) || !pipe_has_ended())
        return TU_OK;
    emitter->end(emitter);
    return tu_sleep(s->host, TU_MIN(wait_ms, REST_MS), err);
}

tu_status stream_poll(void *handle, tu_emitter *emitter, const char *until, int wait_ms,
                      tu_error *err)
{
    source *s = handle;
    bool has_more = true;
    (void)until; /* this source has no snapshots */
    if (s->sweeping == NO_MOMENT)
        return begin_sweep(s, emitter, wait_ms, err);
    if (!s->lines.unit)
        TU_TRY(open_next(s, emitter, err));
    if (!s->lines.unit)
        return end_sweep(s, emitter, wait_ms, err);
    TU_TRY(read_some(s, emitter, &has_more, err));
    if (s->files_have_changed)
        TU_TRY(emit(s, emitter, err));
    if (!has_more) {
        lines_close(&s->lines);
        records_free(&s->records);
        s->next++;
    }
    return TU_OK;
}
