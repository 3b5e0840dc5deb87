/* The set-based statements that bring rows into a target, and take them out. */
#include "sink/postgres/sink.h"

/* To the type without its limits: an explicit cast would cut what an assignment refuses. */
const char *merge_value(tu_arena *arena, const column *c, bool is_staged)
{
    return is_staged ? tu_arena_format(arena, "s.%s::%s", c->slot, c->attribute->plain_type)
                     : tu_arena_format(arena, "s.%s", c->name);
}

const char *merge_key_match(tu_arena *arena, const layout *l, bool is_staged)
{
    tu_buffer sql = {0};
    for (size_t k = 0; k < l->stored->key_count; k++) {
        const column *c = &l->columns[l->stored->key[k]];
        tu_buffer_printf(&sql, "%so.%s::%s %s %s", k ? " AND " : "", c->name,
                         c->attribute->plain_type, c->equals, merge_value(arena, c, is_staged));
    }
    return keep_text(arena, &sql);
}

static const char *on_conflict(tu_arena *arena, const layout *l, bool only_changes)
{
    tu_buffer key = {0}, sets = {0}, old = {0}, new = {0};
    for (size_t i = 0; i < l->stored->column_count; i++) {
        const char *name = l->columns[i].name, *comma = sets.size ? ", " : "";
        if (tu_schema_is_key(l->stored, i))
            tu_buffer_printf(&key, "%s%s", key.size ? ", " : "", name);
        /* Two keys can be equal and yet print differently. The stream deletes the one first. */
        if (l->columns[i].attribute->generated || l->columns[i].attribute->is_always ||
            (tu_schema_is_key(l->stored, i) &&
             (!only_changes || l->columns[i].attribute->has_default)))
            continue;
        tu_buffer_printf(&sets, "%s%s = excluded.%s", comma, name, name);
        tu_buffer_printf(&old, "%so.%s", comma, name);
        tu_buffer_printf(&new, "%sexcluded.%s", comma, name);
    }
    const char *keys = keep_text(arena, &key), *updates = keep_text(arena, &sets);
    const char *differs = tu_arena_format(arena, " WHERE ROW(%s)::text <> ROW(%s)::text",
                                          keep_text(arena, &old), keep_text(arena, &new));
    return tu_arena_format(arena, " ON CONFLICT (%s) DO %s%s%s", keys,
                           *updates ? "UPDATE SET " : "NOTHING", updates,
                           *updates && only_changes ? differs : "");
}

const char *merge_insert(tu_arena *arena, const layout *l, const char *from, bool is_staged)
{
    tu_buffer names = {0}, values = {0};
    for (const column *c = l->columns; c < l->columns + l->stored->column_count; c++) {
        if (c->attribute->generated)
            continue;
        tu_buffer_printf(&names, "%s%s", names.size ? ", " : "(", c->name);
        tu_buffer_printf(&values, "%s%s", values.size ? ", " : "",
                         merge_value(arena, c, is_staged));
    }
    tu_buffer_add_text(&names, names.size ? ") OVERRIDING SYSTEM VALUE" : "");
    return tu_arena_format(arena, "INSERT INTO %s AS o %s SELECT %s FROM %s s%s", l->relation.sql,
                           keep_text(arena, &names), keep_text(arena, &values), from,
                           l->is_keyed ? on_conflict(arena, l, !is_staged) : "");
}

const char *merge_update(tu_arena *arena, const layout *l, const char *stage_name)
{
    tu_buffer sets = {0};
    for (size_t i = 0; i < l->stored->column_count; i++) {
        const column *c = &l->columns[i];
        if (!c->attribute->generated && !c->attribute->is_always && !tu_schema_is_key(l->stored, i))
            tu_buffer_printf(&sets, "%s%s = %s", sets.size ? ", " : "", c->name,
                             merge_value(arena, c, true));
    }
    return sets.size ? tu_arena_format(arena, "UPDATE %s o SET %s FROM %s s WHERE %s",
                                       l->relation.own_rows, keep_text(arena, &sets), stage_name,
                                       merge_key_match(arena, l, true))
                     : NULL;
}

/* A numeric without limits is compared by value, because a row that got it as a default, or from
 * release 1.0.0, has 1.5 where the source has 1.50. */
static const char *comparable(tu_arena *arena, const attribute *a, const char *value)
{
    if (a->codec.kind != PG_NUMERIC || a->scalar.modifier >= 0)
        return value;
    return tu_arena_format(
        arena,
        a->codec.is_array
            ? "regexp_replace(%s::text, '(?:([.][0-9]*[1-9])|[.])0+(?=[,}])', E'\\\\1', 'g')"
            : "trim_scale(%s)",
        value);
}

/* With OR in place of UNION, the server would search a large stage once for each row. */
static const char *sifted(tu_arena *arena, const char *rows, const column *c,
                          const char *stage_name)
{
    const char *equal = tu_arena_format(arena, "%s WHERE o.%s IN (SELECT %s FROM %s s)", rows,
                                        c->name, merge_value(arena, c, true), stage_name);
    if (c->attribute->not_null)
        return equal;
    return tu_arena_format(arena,
                           "%s UNION ALL %s WHERE o.%s IS NULL"
                           " AND EXISTS (SELECT FROM %s s WHERE s.%s IS NULL)",
                           equal, rows, c->name, stage_name, c->slot);
}

/* Only as text do all types compare, and bit for bit. That is slow, so one plain column sifts the
 * rows first, by an index if it has one. */
static const char *delete_by_value(tu_arena *arena, const layout *l, const char *stage_name)
{
    tu_buffer own = {0}, deleted = {0};
    const column *sieve = NULL;
    for (size_t i = l->stored->column_count; i-- > 0;) {
        const column *c = &l->columns[i];
        const attribute *a = c->attribute;
        if (a->generated || (l->stored->columns[i]->flags & TU_COLUMN_PROVENANCE))
            continue;
        tu_buffer_printf(&own, "%s%s", own.size ? ", " : "",
                         comparable(arena, a, tu_arena_format(arena, "o.%s", c->name)));
        tu_buffer_printf(
            &deleted, "%s%s", deleted.size ? ", " : "",
            comparable(arena, a, tu_arena_format(arena, "s.%s::%s", c->slot, a->type)));
        if (!a->codec.is_array && (a->codec.kind == PG_INTEGER || a->codec.kind == PG_UUID ||
                                   a->codec.kind == PG_TIMESTAMP))
            sieve = c;
    }
    const char *all = tu_arena_format(
        arena, "SELECT o.tableoid AS part, o.ctid AS place, ROW(%s)::text AS row FROM %s o",
        keep_text(arena, &own), l->relation.own_rows);
    return tu_arena_format(
        arena,
        "DELETE FROM %s t USING (SELECT part, place, g.n, row_number() OVER (PARTITION BY g.id) "
        "AS rank FROM (%s) o JOIN (SELECT min(s.ctid) AS id, ROW(%s)::text AS row, count(*) AS n "
        "FROM %s s GROUP BY 2) g ON o.row = g.row) alike "
        "WHERE t.tableoid = alike.part AND t.ctid = alike.place AND alike.rank <= alike.n",
        l->relation.own_rows, sieve ? sifted(arena, all, sieve, stage_name) : all,
        keep_text(arena, &deleted), stage_name);
}

const char *merge_delete(tu_arena *arena, const layout *l, const char *stage_name)
{
    if (!l->is_keyed)
        return delete_by_value(arena, l, stage_name);
    return tu_arena_format(arena, "DELETE FROM %s o USING %s s WHERE %s", l->relation.own_rows,
                           stage_name, merge_key_match(arena, l, true));
}
