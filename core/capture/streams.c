#include "capture/internal.h"
#include "util/text.h"

#include <stdlib.h>

capture *capture_new(context *cx)
{
    capture *c = tu_alloc(sizeof *c);
    c->cx = cx;
    c->pause = barrier_new(c, BARRIER_PAUSE, &cx->stopping);
    c->pause_lock = lock_new(RANK_IO);
    return c;
}

static void free_streams(stream *streams, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(streams[i].name);
        free(streams[i].checkpoint);
        free(streams[i].position);
        lag_free(&streams[i].lag);
    }
    free(streams);
}

void capture_free(capture *c)
{
    engine_lock(c->cx);
    barrier_free(c->pause);
    engine_unlock(c->cx);
    free_streams(c->streams, c->stream_count);
    lock_free(c->pause_lock);
    free(c);
}

typedef struct name_list {
    tu_texts public;
    json_t *names;
} name_list;

static void add_name(tu_texts *texts, const char *name)
{
    json_array_append_new(((name_list *)texts)->names, json_text(name));
}

tu_status streams_list(handle *source, json_t **names, tu_error *err)
{
    name_list list = {{sizeof(tu_texts), add_name}, *names = json_array()};
    if (source && source->plugin->source.streams)
        TU_TRY(source->plugin->source.streams(source->self, &list.public, err));
    if (!json_array_size(list.names))
        add_name(&list.public, "main");
    return TU_OK;
}

void capture_load(capture *c, const json_t *names, const json_t *records)
{
    stream *old = c->streams;
    size_t old_count = c->stream_count;
    assert(!run_in_session(c->cx));
    c->stream_count = json_array_size(names);
    c->streams = tu_alloc(c->stream_count * sizeof *c->streams);
    for (size_t i = 0; i < c->stream_count; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const json_t *record = json_object_get(records, name);
        const char *position = json_get_text(record, "position");
        stream *s = &c->streams[i];
        *s = (stream){c, tu_strdup(name), tu_strdup(position), tu_strdup(position), true};
        s->lag.read_until = json_get_int(record, "time");
        /* What this process knew of the lag still holds if the checkpoint is the same. */
        if (position && i < old_count && strcmp(old[i].name, name) == 0 &&
            tu_text_equal(old[i].checkpoint, position))
            lag_caught_up(s, old[i].lag.read_until);
    }
    free_streams(old, old_count);
}

size_t capture_stream_count(const capture *c)
{
    return c->stream_count;
}

stream *capture_stream_at(const capture *c, size_t index)
{
    assert_locked(c->cx);
    return index < c->stream_count ? &c->streams[index] : NULL;
}

stream *capture_find_stream(const capture *c, const char *name)
{
    for (size_t i = 0; i < c->stream_count; i++)
        if (tu_text_equal(c->streams[i].name, name))
            return &c->streams[i];
    return c->streams;
}

const char *stream_name(const stream *s)
{
    return s->name;
}

size_t stream_index(const stream *s)
{
    return (size_t)(s - s->capture->streams);
}

const char *stream_checkpoint(const stream *s)
{
    return s->checkpoint;
}

const char *stream_position(const stream *s)
{
    return s->position;
}

bool stream_is_at_commit(const stream *s)
{
    return s->is_at_commit;
}

bool stream_is_connected(const stream *s)
{
    return s->is_connected;
}

void stream_set_checkpoint(stream *s, const char *position)
{
    assert_locked(s->capture->cx);
    text_replace(&s->checkpoint, position);
}

void stream_set_position(stream *s, const char *position, bool is_at_commit)
{
    assert_locked(s->capture->cx);
    if (position != s->position)
        text_replace(&s->position, position);
    s->is_at_commit = is_at_commit;
    lag_note_position(s);
}

void capture_restart(capture *c)
{
    for (size_t i = 0; i < c->stream_count; i++)
        c->streams[i].must_restart = true;
    engine_wake(c->cx);
}

bool capture_is_at_commit(const capture *c)
{
    for (size_t i = 0; i < c->stream_count; i++)
        if (!c->streams[i].is_at_commit)
            return false;
    return true;
}

bool capture_is_reading(const capture *c)
{
    return c->is_reading;
}

void capture_set_reading(capture *c, bool is_reading)
{
    c->is_reading = is_reading;
}

void capture_note_backlog(capture *c, bool has_backlog)
{
    c->has_backlog = has_backlog;
}

void capture_note_failing(capture *c, bool is_failing)
{
    c->is_failing = is_failing;
}

flush_requests *capture_flushes(capture *c)
{
    assert_locked(c->cx);
    return &c->flushes;
}
