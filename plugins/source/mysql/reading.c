#include "source/mysql/reading.h"

const char *reading_name(const reading *r, size_t index)
{
    return quoted_name(r->arena, r->layout.shape->columns[index]->name);
}

/* Once it is open, no DDL can reach the table. The catalog is asked on another connection, where it
 * shows the present. */
static tu_status hold_table(reading *r, catalog *present, tu_error *err)
{
    const tu_schema *shape = r->layout.shape;
    TU_TRY(link_run(r->link, err, "%s", r->snapshot ? "SAVEPOINT unheld" : "START TRANSACTION"));
    TU_TRY(link_run(r->link, err, "SELECT * FROM %s LIMIT 0", r->table));
    TU_TRY(link_open(&r->source->control, err));
    TU_TRY(catalog_read(r->source, shape->space, shape->name, present, err));
    r->listed = catalog_find(present, shape->qualified);
    if (!listed_is_like(r->listed, shape))
        return tu_error_set(err, TU_E_RECOPY, "it has been altered meanwhile");
    return TU_OK;
}

static tu_status judge(const reading *r, tu_status st, tu_error *err)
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

static tu_status run_held(reading *r, reading_job job, void *context, tu_error *err)
{
    catalog present = {0};
    tu_error unwanted;
    tu_status st = hold_table(r, &present, err);
    st = judge(r, st == TU_OK ? job(r, context, err) : st, err);
    catalog_free(&present);
    if (link_run(r->link, &unwanted, "ROLLBACK%s", r->snapshot ? " TO unheld" : "") != TU_OK)
        link_close(r->link);
    if (st == TU_E_RETRY && r->snapshot && !r->link->conn)
        st = err->status = TU_E_SNAPSHOT_LOST;
    return st;
}

tu_status reading_run(source *s, const tu_read *read, bool scans, reading_job job, void *context,
                      tu_error *err)
{
    reading r = {s, read, .link = &s->reader};
    snapshot *owner = NULL;
    view *lent = NULL;
    tu_status st = layout_open(&r.layout, read->mark, read->schema, err);
    if (st == TU_OK)
        st = read->snapshot ? snapshot_borrow(s->host, read->snapshot, scans, &owner, &lent, err)
                            : link_open(&s->reader, err);
    if (st == TU_OK) {
        r.snapshot = owner;
        r.link = lent ? &lent->link : r.link;
        r.arena = r.layout.arena;
        r.table = quoted_table(r.arena, r.layout.shape);
        st = run_held(&r, job, context, err);
    }
    if (lent)
        snapshot_give_back(owner, lent, scans);
    tu_buffer_free(&r.sql);
    layout_close(&r.layout);
    return st;
}
