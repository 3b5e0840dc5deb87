/* The SQL that combines a table of rows with changes, which are in a stage or in a change table.
 * The key is the required columns of the changes. A MERGE and a view must give the same rows. */
#include "sink/bigquery/sink.h"

#include <inttypes.h>

/* A bare name that is also an alias would mean a whole row, so columns are qualified. */
#define ROW "_trueup_t"
#define LATEST "_trueup_s"
#define CHANGE "_trueup_c"

#define NEWER " AND " LATEST "." VERSION_COLUMN " >= COALESCE(" ROW "." VERSION_COLUMN ", 0)"

typedef struct pairing {
    const sink *s;
    tu_arena *arena;
    const table *rows, *changes;
    tu_buffer sql;
} pairing;

static const char *quoted(const pairing *p, const char *name)
{
    return sql_name(&p->s->w, p->arena, name);
}

static bool has_delete_flag(const pairing *p)
{
    return field_named(p->rows, DELETED_COLUMN);
}

/* A row that is marked as deleted keeps its values only if deletes are soft, or if the column
 * refuses NULL. */
static bool outlasts_delete(const pairing *p, const field *of_changes)
{
    const field *f = field_named(p->rows, of_changes->name);
    return f && !of_changes->required && !field_is_own(f) && has_delete_flag(p) &&
           (p->s->w.keeps_deleted || f->required);
}

/* In `form`, each %1$s stands for the quoted name of a key column, and %2$zu for its place. */
static void add_key(pairing *p, const char *form, const char *between)
{
    const char *before = "";
    for (const field *f = p->changes->fields; f < p->changes->fields + p->changes->count; f++)
        if (f->required) {
            tu_buffer_add_text(&p->sql, before);
            tu_buffer_printf(&p->sql, form, quoted(p, f->name), (size_t)(f - p->changes->fields));
            before = between;
        }
}

/* The same, without the place, for each column that both tables have. */
static void add_columns(pairing *p, const char *form)
{
    const char *before = "";
    for (const field *f = p->changes->fields; f < p->changes->fields + p->changes->count; f++)
        if (field_named(p->rows, f->name)) {
            tu_buffer_add_text(&p->sql, before);
            tu_buffer_printf(&p->sql, form, quoted(p, f->name));
            before = ", ";
        }
}

/* The value in the key's last change that has all of its values, if it has such a change. */
static void add_last_complete(pairing *p, const char *name)
{
    tu_buffer_printf(&p->sql, "FIRST_VALUE(" CHANGE ".%s) OVER (PARTITION BY ", quoted(p, name));
    add_key(p, CHANGE ".%1$s", ", ");
    tu_buffer_add_text(&p->sql, " ORDER BY " CHANGE "." OP_COLUMN " = 'delete', " CHANGE
                                "." VERSION_COLUMN " DESC)");
}

/* Each key's last change. Its operation is a delete only if no earlier change had its values. */
static void add_latest(pairing *p)
{
    bool looks_back = false;
    tu_buffer_add_text(&p->sql, "(SELECT ");
    for (const field *f = p->changes->fields; f < p->changes->fields + p->changes->count; f++) {
        if (outlasts_delete(p, f)) {
            tu_buffer_printf(&p->sql, "COALESCE(" CHANGE ".%s, ", quoted(p, f->name));
            add_last_complete(p, f->name);
            tu_buffer_printf(&p->sql, ") AS %s, ", quoted(p, f->name));
            looks_back = true;
        } else if (strcmp(f->name, OP_COLUMN) != 0) {
            tu_buffer_printf(&p->sql, CHANGE ".%s, ", quoted(p, f->name));
        }
    }
    if (looks_back)
        add_last_complete(p, OP_COLUMN);
    else
        tu_buffer_add_text(&p->sql, CHANGE "." OP_COLUMN);
    tu_buffer_printf(&p->sql,
                     " AS " OP_COLUMN " FROM %s AS " CHANGE
                     " WHERE true QUALIFY ROW_NUMBER() OVER (PARTITION BY ",
                     p->changes->sql);
    /* Here the selected columns hide the alias. */
    add_key(p, "%1$s", ", ");
    tu_buffer_add_text(&p->sql, " ORDER BY " VERSION_COLUMN " DESC) = 1) AS " LATEST);
}

static void add_new_value(pairing *p, const field *of_changes)
{
    static const char taken[] = LATEST ".%1$s", kept[] = "IF(" LATEST "." OP_COLUMN
                                                         " = 'delete', COALESCE(" LATEST
                                                         ".%1$s, " ROW ".%1$s), " LATEST ".%1$s)";
    tu_buffer_printf(&p->sql, outlasts_delete(p, of_changes) ? kept : taken,
                     quoted(p, of_changes->name));
}

static void add_match(pairing *p)
{
    tu_buffer_add_text(&p->sql, " ON ");
    add_key(p, ROW ".%1$s = " LATEST ".%1$s", " AND ");
}

/* `range` is a further condition on the rows, and `newer` one on the changes that are applied. */
static void add_merge(pairing *p, const char *range, const char *newer)
{
    const char *before = "";
    tu_buffer_printf(&p->sql, "MERGE %s AS " ROW " USING ", p->rows->sql);
    add_latest(p);
    add_match(p);
    tu_buffer_add_text(&p->sql, range);
    if (!has_delete_flag(p))
        tu_buffer_printf(&p->sql, " WHEN MATCHED%s AND " LATEST "." DELETED_COLUMN " THEN DELETE",
                         newer);
    tu_buffer_printf(&p->sql, " WHEN MATCHED%s THEN UPDATE SET ", newer);
    for (const field *f = p->changes->fields; f < p->changes->fields + p->changes->count; f++)
        if (!f->required && field_named(p->rows, f->name)) {
            tu_buffer_printf(&p->sql, "%s" ROW ".%s = ", before, quoted(p, f->name));
            add_new_value(p, f);
            before = ", ";
        }
    tu_buffer_printf(&p->sql, " WHEN NOT MATCHED%s THEN INSERT (",
                     has_delete_flag(p) ? "" : " AND NOT " LATEST "." DELETED_COLUMN);
    add_columns(p, "%1$s");
    tu_buffer_add_text(&p->sql, ") VALUES (");
    add_columns(p, LATEST ".%1$s");
    tu_buffer_add_char(&p->sql, ')');
}

/* The range lets BigQuery leave out the clusters that hold none of the keys. */
const char *stage_statement(const sink *s, const stage *from)
{
    pairing p = {s, s->epoch, &from->into, &from->table};
    const layout *l = from->layout;
    const char *range = "";
    if (!from->is_merged) {
        tu_buffer_printf(&p.sql, "INSERT INTO %s (", p.rows->sql);
        add_columns(&p, "%1$s");
        tu_buffer_add_text(&p.sql, ") SELECT ");
        add_columns(&p, LATEST ".%1$s");
        tu_buffer_printf(&p.sql, " FROM %s AS " LATEST, p.changes->sql);
        return keep_text(s->epoch, &p.sql);
    }
    if (from->lowest <= from->highest)
        range = tu_arena_format(s->epoch, " AND " ROW ".%s BETWEEN %" PRId64 " AND %" PRId64,
                                quoted(&p, l->fields[l->stored->key[0]]->name), from->lowest,
                                from->highest);
    add_merge(&p, range, NEWER);
    return keep_text(s->epoch, &p.sql);
}

/* Both statements see the same changes, so one that is appended meanwhile stays. */
const char *merge_script(const sink *s, tu_arena *arena, const storage *of)
{
    pairing p = {s, arena, &of->rows, &of->changes};
    tu_buffer_add_text(&p.sql, "BEGIN TRANSACTION; ");
    add_merge(&p, "", "");
    tu_buffer_printf(&p.sql, "; DELETE FROM %s WHERE true; COMMIT TRANSACTION", p.changes->sql);
    return keep_text(arena, &p.sql);
}

/* The inner key has names of its own, since a column there would hide an outer alias. */
static void add_is_unchanged(pairing *p)
{
    tu_buffer_add_text(&p->sql, "NOT EXISTS (SELECT 1 FROM (SELECT ");
    add_key(p, CHANGE ".%1$s AS k%2$zu", ", ");
    tu_buffer_printf(&p->sql, " FROM %s AS " CHANGE ") AS " LATEST " WHERE ", p->changes->sql);
    add_key(p, ROW ".%1$s = " LATEST ".k%2$zu", " AND ");
    tu_buffer_add_char(&p->sql, ')');
}

/* A reader's filter reaches the partitions and clusters of the rows through the UNION ALL. */
const char *view_query(const sink *s, tu_arena *arena, const storage *of)
{
    pairing p = {s, arena, &of->rows, &of->changes};
    const field *first = p.rows->fields, *end = first + p.rows->count;
    bool needs_row = false;
    for (const field *f = first; f < end; f++)
        tu_buffer_printf(&p.sql, "%s" ROW ".%s", f == first ? "SELECT " : ", ",
                         quoted(&p, f->name));
    tu_buffer_printf(&p.sql, " FROM %s AS " ROW " WHERE ", p.rows->sql);
    add_is_unchanged(&p);
    for (const field *f = first; f < end; f++) {
        const field *changed = field_named(p.changes, f->name);
        tu_buffer_add_text(&p.sql, f == first ? " UNION ALL SELECT " : ", ");
        if (changed)
            add_new_value(&p, changed);
        else
            tu_buffer_printf(&p.sql, ROW ".%s", quoted(&p, f->name));
        needs_row = needs_row || !changed || outlasts_delete(&p, changed);
    }
    tu_buffer_add_text(&p.sql, " FROM ");
    add_latest(&p);
    if (needs_row) {
        tu_buffer_printf(&p.sql, " LEFT JOIN %s AS " ROW, p.rows->sql);
        add_match(&p);
    }
    tu_buffer_add_text(&p.sql, has_delete_flag(&p) ? "" : " WHERE NOT " LATEST "." DELETED_COLUMN);
    return keep_text(arena, &p.sql);
}
