/* XA transactions, whose rows are logged when they are prepared but take effect when they commit.
 * They are not checkpointed: one that was prepared before the stream began is looked up in the
 * binlog. */
#include "source/mysql/stream.h"

#include <stdio.h>
#include <stdlib.h>

enum { WAIT_MS = 1000, FIRST_OFFSET = 4 };

void prepared_keep(stream *st, spool *rows)
{
    TU_PUSH(st->prepared, st->prepared_count, rows);
}

spool *prepared_take(stream *st, cursor id)
{
    for (size_t i = 0; i < st->prepared_count; i++) {
        spool *rows = st->prepared[i];
        if (spool_has_id(rows, id)) {
            st->prepared[i] = st->prepared[--st->prepared_count];
            return rows;
        }
    }
    return NULL;
}

typedef struct search {
    stream *stream;
    cursor id;
    spool *open, *found;
    bool is_seen; /* it was prepared here, even if its rows are unusable */
    bool is_unusable;
    tu_buffer scratch;
} search;

static tu_status inspect_event(search *s, const event *e, tu_error *err)
{
    const char *folder = s->stream->source->host->state_dir;
    gtid_event o;
    query q;
    bool handled;
    if (event_is_gtid(e)) {
        spool_free(s->open);
        s->open = gtid_event_read(e, &o) && o.is_prepared ? spool_new(folder) : NULL;
        s->is_unusable = false;
    } else if (event_is_query(e) && query_read(e, &s->scratch, &q)) {
        if (!s->open && query_starts(&q, "XA START", NULL))
            s->open = spool_new(folder);
        s->is_unusable |=
            s->open && (spool_handle_query(s->open, &q, &handled, err) != TU_OK || !handled);
    } else if (s->open && (e->type == EVENT_TABLE_MAP || event_is_rows(e))) {
        return spool_add(s->open, e, err);
    } else if (s->open && e->type == EVENT_XA_PREPARE && spool_has_id(s->open, s->id)) {
        spool_free(s->found);
        s->found = s->is_unusable ? NULL : s->open;
        s->open = s->is_unusable ? s->open : NULL;
        s->is_seen = true;
    }
    return TU_OK;
}

static tu_status search_file(search *s, const char *file, uint64_t end, tu_error *err)
{
    const source *owner = s->stream->source;
    position from = {.offset = FIRST_OFFSET};
    dump *d;
    snprintf(from.file, sizeof from.file, "%s", file);
    TU_TRY(dump_open(owner->host, &owner->config->address, &from, 0, &d, err));
    const position *place = dump_place(d);
    tu_status st = TU_OK;
    while (st == TU_OK && place->offset < end && (!*place->file || !strcmp(place->file, file))) {
        event e;
        st = dump_next(d, WAIT_MS, &e, err);
        if (st == TU_OK)
            st = inspect_event(s, &e, err);
    }
    dump_close(d);
    return st;
}

tu_status prepared_search(stream *st, cursor id, spool **rows, tu_error *err)
{
    const position *place = dump_place(st->dump);
    search s = {st, id};
    log_file *files;
    size_t count;
    TU_TRY(source_connect(st->source, err));
    TU_TRY(log_files(&st->source->control, &files, &count, err));
    tu_status status = TU_OK;
    while (count-- && !s.is_seen && status == TU_OK) {
        int order = place_order(files[count].name, place->offset, place);
        if (order <= 0)
            status = search_file(&s, files[count].name,
                                 order ? files[count].size : st->transaction.offset, err);
    }
    free(files);
    spool_free(s.open);
    tu_buffer_free(&s.scratch);
    *rows = s.found;
    /* A file that is purged during the search does not mean that the stream's position is lost. */
    if (status == TU_E_POSITION_LOST)
        status = err->status = TU_E_RETRY;
    return status;
}
