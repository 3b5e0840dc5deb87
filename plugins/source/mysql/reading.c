#include "source/mysql/reading.h"

const char *reading_name(const reading *r, size_t index)
{
    return quoted_name(r->arena, r->layout.source_schema->columns[index]->name);
}

static const char *count_question_marks(tu_arena *arena, const char *x)
{
    return tu_arena_format(arena, "LENGTH(%s) - LENGTH(REPLACE(%s, X'3F', X''))", x, x);
}

const char *reading_loss_test(const reading *r, size_t index)
{
    const column *c = &r->layout.columns[index];
    if (c->kind > COLUMN_BLOB || !charset_has_gaps(c->charset_name))
        return NULL;
    const char *name = reading_name(r, index);
    const char *stored = tu_arena_format(r->arena, "CAST(%s AS BINARY)", name);
    /* MySQL does not convert ASCII at all. As latin1, every byte above 0x7F grows. */
    if (strcmp(c->charset_name, "ascii") == 0)
        return tu_arena_format(
            r->arena, "LENGTH(CONVERT(CONVERT(%s USING latin1) USING utf8mb4)) > LENGTH(%s)",
            stored, name);
    const char *utf8 = tu_arena_format(r->arena, "CAST(CONVERT(%s USING utf8mb4) AS BINARY)", name);
    const char *test = tu_arena_format(r->arena, "%s > %s", count_question_marks(r->arena, utf8),
                                       count_question_marks(r->arena, stored));
    return charset_lacks_replacement(c->charset_name)
               ? tu_arena_format(r->arena, "%s OR INSTR(%s, X'EFBFBD')", test, utf8)
               : test;
}

void reading_leave(reading *r)
{
    if (r->view)
        view_leave(r->view);
}

tu_status reading_return(reading *r, tu_status st, tu_error *err)
{
    if (!r->view || view_return(r->view) || st != TU_OK)
        return st;
    r->lost_table = true;
    return tu_error_set(err, TU_E_RETRY, "its read was released so that DDL could run");
}

/* Once the table is open, no DDL can change it. The catalog is read on another connection, which
 * shows its current state. */
static tu_status hold_table(reading *r, catalog *present, tu_error *err)
{
    const tu_schema *source_schema = r->layout.source_schema;
    TU_TRY(link_run(r->link, err, "%s",
                    r->snapshot ? "SAVEPOINT " VIEW_SAVEPOINT : "START TRANSACTION"));
    TU_TRY(link_run(r->link, err, "SELECT * FROM %s LIMIT 0", r->table));
    if (r->view)
        view_note_table(r->snapshot, r->view, r->table);
    reading_leave(r);
    tu_status st = link_open(&r->source->control, err);
    if (st == TU_OK)
        st = catalog_read(r->source, source_schema->space, source_schema->name, present, err);
    TU_TRY(reading_return(r, st, err));
    r->listed = catalog_find(present, source_schema->qualified);
    if (!listed_is_like(r->listed, source_schema))
        return tu_error_set(err, TU_E_RECOPY, "it was altered in the meantime");
    return TU_OK;
}

static tu_status classify_error(const reading *r, tu_status st, tu_error *err)
{
    switch (st == TU_E_FAILED ? r->link->code : 0) {
    case 0:
        return st;
    case ER_NO_SUCH_TABLE:
    case ER_BAD_DB_ERROR:
    case ER_BAD_FIELD_ERROR:
    case ER_TABLE_DEF_CHANGED:
        return err->status = TU_E_RECOPY;
    default:
        return err->status = TU_E_TABLE;
    }
}

/* `*goes_on` is set if the read has yielded to DDL, and the rows are still there in the same
 * order. */
static tu_status run_held(reading *r, reading_job job, void *context, bool *goes_on, tu_error *err)
{
    catalog present = {0};
    tu_error ignored;
    r->listed = NULL;
    r->queries_seen = 0;
    r->lost_table = false;
    tu_status st = hold_table(r, &present, err);
    st = classify_error(r, st == TU_OK ? job(r, context, err) : st, err);
    *goes_on = st == TU_E_RETRY && (r->lost_table || r->link->code == ER_QUERY_INTERRUPTED) &&
               (!r->listed || r->listed->is_transactional);
    catalog_free(&present);
    if (!r->view && link_run(r->link, &ignored, "ROLLBACK") != TU_OK)
        link_close(r->link);
    *goes_on &= r->view && view_release_table(r->view) && r->link->conn;
    if (st == TU_E_RETRY && r->snapshot && !r->link->conn)
        st = err->status = TU_E_SNAPSHOT_LOST;
    return st;
}

tu_status reading_run(source *s, const tu_read *read, bool scans, reading_job job, void *context,
                      tu_error *err)
{
    reading r = {s, read, .link = &s->reader};
    snapshot *owner = NULL;
    view *borrowed = NULL;
    tu_status st = layout_open(&r.layout, read->mark, read->schema, err);
    if (st == TU_OK)
        st = read->snapshot
                 ? snapshot_borrow(s->host, read->snapshot, scans, &owner, &borrowed, err)
                 : link_open(&s->reader, err);
    if (st == TU_OK) {
        r.snapshot = owner;
        r.view = borrowed;
        r.link = borrowed ? &borrowed->link : r.link;
        r.arena = r.layout.arena;
        r.table = quoted_table(r.arena, r.layout.source_schema);
        for (bool goes_on = true; goes_on;) {
            st = run_held(&r, job, context, &goes_on, err);
            if (goes_on)
                tu_log(s->host, TU_LOG_INFO,
                       "the read of %s was released for a statement that was waiting for the "
                       "table, and continues after that statement",
                       r.layout.source_schema->qualified);
        }
    }
    if (borrowed)
        snapshot_give_back(owner, borrowed, scans);
    tu_buffer_free(&r.sql);
    layout_close(&r.layout);
    return st;
}
