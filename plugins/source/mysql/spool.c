#include "source/mysql/spool.h"

#include "common/bytes/spill.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <trueup/map.h>

enum { IN_MEMORY = 256 << 10 };

/* Each event is stored after its size. The first events are in `file`, and the rest in `tail`. */
struct spool {
    const char *folder;
    spill file;
    uint64_t read;
    tu_buffer tail, window, id;
    uint64_t window_start;
    tu_map savepoints;
};

spool *spool_new(const char *folder)
{
    spool *s = tu_alloc(sizeof *s);
    s->folder = folder;
    return s;
}

void spool_free(spool *s)
{
    if (!s)
        return;
    spill_close(&s->file);
    tu_buffer_free(&s->tail);
    tu_buffer_free(&s->window);
    tu_buffer_free(&s->id);
    tu_map_free(&s->savepoints);
    free(s);
}

static tu_status failure(const spool *s, tu_error *err)
{
    int cause = errno;
    return tu_error_set(err, tu_write_status(cause), "cannot spool an open transaction in %s: %s",
                        s->folder, strerror(cause));
}

tu_status spool_add(spool *s, const event *e, tu_error *err)
{
    buffer_add_le(&s->tail, cursor_left(&e->whole), 4);
    tu_buffer_add(&s->tail, e->whole.at, cursor_left(&e->whole));
    if (s->tail.size < IN_MEMORY)
        return TU_OK;
    return spill_write(&s->file, s->folder, &s->tail) ? TU_OK : failure(s, err);
}

/* A name is logged as it was typed, in either kind of quotes or none, and is case-insensitive. */
static int64_t *find_savepoint(spool *s, cursor name)
{
    tu_buffer plain = {0};
    uint8_t quote =
        cursor_left(&name) && (*name.at == '`' || *name.at == '"') ? cursor_u8(&name) : 0;
    while (cursor_left(&name)) {
        uint8_t c = cursor_u8(&name);
        if (c != quote || cursor_u8(&name) == quote)
            tu_buffer_add_char(&plain, (char)tolower(c));
    }
    int64_t *place = tu_map_put(&s->savepoints, tu_buffer_text(&plain), plain.size);
    tu_buffer_free(&plain);
    return place;
}

tu_status spool_handle_query(spool *s, const query *q, bool *handled, tu_error *err)
{
    cursor rest;
    *handled = true;
    if (query_starts(q, "SAVEPOINT", &rest)) {
        *find_savepoint(s, rest) = (int64_t)(s->file.size + s->tail.size);
    } else if (query_starts(q, "ROLLBACK TO", &rest)) {
        uint64_t size = (uint64_t)*find_savepoint(s, rest);
        if (size > s->file.size + s->tail.size)
            return tu_error_set(err, TU_E_RECOPY,
                                "a transaction rolls back to an unknown savepoint");
        s->file.size = TU_MIN(s->file.size, size);
        s->tail.size = size - s->file.size;
    } else if (query_starts(q, "XA END", &rest)) {
        tu_buffer_add(&s->id, rest.at, cursor_left(&rest));
    } else {
        *handled = query_starts(q, "XA START", NULL);
    }
    return TU_OK;
}

bool spool_has_id(const spool *s, cursor id)
{
    return cursor_equal(cursor_over(s->id.data, s->id.size), id);
}

/* No event is split between the file and the tail. */
static tu_status take(spool *s, size_t size, cursor *part, tu_error *err)
{
    uint64_t start = s->read;
    s->read += size;
    if (start >= s->file.size) {
        *part = cursor_over(s->tail.data + (start - s->file.size), size);
        return TU_OK;
    }
    if (s->read > s->window_start + s->window.size) {
        size_t wanted = TU_MIN(TU_MAX(size, IN_MEMORY), s->file.size - start);
        s->window.size = 0;
        if (!spill_read(&s->file, start, tu_buffer_reserve(&s->window, wanted), wanted))
            return failure(s, err);
        s->window.size = wanted;
        s->window_start = start;
    }
    *part = cursor_over(s->window.data + (start - s->window_start), size);
    return TU_OK;
}

tu_status spool_next(spool *s, event *e, tu_error *err)
{
    cursor part = cursor_of("");
    *e = (event){0};
    if (s->read == s->file.size + s->tail.size)
        return TU_OK;
    TU_TRY(take(s, 4, &part, err));
    TU_TRY(take(s, cursor_le(&part, 4), &part, err));
    event_read(part, e);
    return TU_OK;
}
