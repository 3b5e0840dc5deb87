/* The catalog has no history. It covers an earlier position only if the binlog since then has no
 * DDL that removes an object. */
#include "source/mysql/indirect.h"
#include "source/mysql/catalog.h"
#include "source/mysql/dump.h"
#include "source/mysql/writes.h"

#include <stdlib.h>

enum { WAIT_MS = 1000, SEARCH_MS = 10000 };

/* The catalog silently omits what the user has no privilege for. */
static tu_status sees_everything(my_link *l, bool *sees, tu_error *err)
{
    bool tables = false, triggers = false, has_exception = false;
    TU_TRY(link_run(l, err, "SHOW GRANTS"));
    while (link_next(l)) {
        const char *line = link_text(l, 0), *end = strstr(line, " ON *.* TO ");
        size_t size = end ? (size_t)(end - line) : 0;
        bool all = end && strstr(line, "GRANT ALL PRIVILEGES ON *.* TO ") == line;
        tables |= all || (end && strstr(line, "GRANT SELECT") == line);
        triggers |= all || memmem(line, size, " TRIGGER", strlen(" TRIGGER"));
        has_exception |= strstr(line, "REVOKE ") == line;
    }
    *sees = tables && triggers && !has_exception;
    return TU_OK;
}

static tu_status list(indirect_writers *w, my_link *l, tu_error *err)
{
    static const char *const queries[] = {
        [WRITER_TRIGGER] =
            "EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS "
            "WHERE EVENT_OBJECT_SCHEMA",
        [WRITER_PROXY] = "TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE ENGINE NOT "
                         "IN ('InnoDB', 'MyISAM', 'Aria', 'MEMORY', 'CSV', 'ARCHIVE', 'BLACKHOLE', "
                         "'RocksDB') AND TABLE_SCHEMA",
        [WRITER_VIEW] = "TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE "
                        "= 'VIEW' AND TABLE_SCHEMA",
        [WRITER_FUNCTION] = "ROUTINE_SCHEMA, ROUTINE_NAME FROM information_schema.ROUTINES WHERE "
                            "ROUTINE_TYPE <> 'PROCEDURE' AND ROUTINE_SCHEMA"};
    for (size_t kind = 0; kind < TU_COUNT(queries); kind++) {
        TU_TRY(link_run(l, err,
                        "SELECT %s NOT IN ('sys', 'information_schema', 'performance_schema')",
                        queries[kind]));
        while (link_next(l))
            TU_PUSH(
                w->items, w->count,
                ((indirect_writer){(writer_kind)kind, tu_arena_strdup(w->arena, link_text(l, 0)),
                                   tu_arena_strdup(w->arena, link_text(l, 1))}));
    }
    return TU_OK;
}

static tu_status search_removals(indirect_writers *w, dump *d, const position *head, tu_error *err)
{
    const position *place = dump_place(d);
    int64_t end = tu_clock_ms() + SEARCH_MS;
    tu_buffer scratch = {0};
    tu_status st = TU_OK;
    while (st == TU_OK && !w->doubt &&
           (!*place->file || place_order(place->file, place->offset, head) < 0)) {
        event e;
        query q;
        st = dump_next(d, WAIT_MS, &e, err);
        if (st == TU_OK && event_is_query(&e) &&
            (!query_read(&e, &scratch, &q) || write_may_remove_object(&q)))
            w->doubt = "later DDL may have removed a trigger, a view or a function that it used";
        else if (tu_clock_ms() > end)
            w->doubt = "the stream is too far behind to tell which triggers existed then";
    }
    tu_buffer_free(&scratch);
    return st;
}

static tu_status check_history(indirect_writers *w, source *s, const position *from, tu_error *err)
{
    position head, start = {.offset = from->offset};
    memcpy(start.file, from->file, sizeof start.file);
    tu_status st = log_head(&s->reader, &head, err);
    if (st == TU_OK && !position_is_on(&head, from->server))
        st = tu_error_set(err, TU_E_RETRY, "the URL leads to more than one server");
    if (st == TU_OK && place_order(start.file, start.offset, &head) < 0) {
        dump *d;
        st = dump_open(s->host, &s->config->address, &start, 0, &d, err);
        if (st == TU_OK) {
            st = search_removals(w, d, &head, err);
            dump_close(d);
        }
    }
    position_free(&head);
    return st;
}

static tu_status learn(indirect_writers *w, source *s, const position *from, tu_error *err)
{
    bool sees;
    TU_TRY(link_open(&s->reader, err));
    TU_TRY(sees_everything(&s->reader, &sees, err));
    if (!sees) {
        w->doubt = "without SELECT and TRIGGER on *.* the user cannot see which triggers it fired";
        return TU_OK;
    }
    TU_TRY(list(w, &s->reader, err));
    return check_history(w, s, from, err);
}

tu_status indirect_learn(indirect_writers *w, source *s, const position *from, tu_error *err)
{
    if (w->arena && !w->doubt)
        return TU_OK;
    indirect_forget(w);
    w->arena = tu_arena_new();
    tu_status st = learn(w, s, from, err);
    if (st != TU_OK)
        w->doubt = "the server's triggers, views and functions could not be listed";
    return st == TU_E_FAILED || st == TU_E_POSITION_LOST ? TU_OK : st;
}

void indirect_forget(indirect_writers *w)
{
    free(w->items);
    tu_arena_free(w->arena);
    *w = (indirect_writers){0};
}
