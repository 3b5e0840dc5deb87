/* A re-snapshot fills a shadow table, and one transaction then makes the target equal to it. The
 * target stays the same table, so its views, indexes, grants and sink-only columns stay too. */
#include "sink/postgres/ddl.h"

/* The table's column for `now`, if that was created for the same source type; else NULL. */
static const attribute *unchanged(const job *j, const tu_column *now)
{
    const tu_column *was = shadow_unchanged_column(j->change, now);
    return was && tu_text_equal(was->native, now->native) &&
                   !((was->flags ^ now->flags) & (TU_COLUMN_NATIVE | TU_COLUMN_INFERRED))
               ? job_find(j, was)
               : NULL;
}

/* Text under another native type, such as citext or char(n), may compare differently. */
static bool joins_by_key(const job *j)
{
    bool joins = job_key(j) && shadow_joins_by_key(j->change) &&
                 relation_key(j->arena, &j->table, shadow_old_schema(j->change));
    for (size_t k = 0; k < j->after->key_count && joins; k++) {
        const tu_column *now = j->after->columns[j->after->key[k]];
        joins = now->type.id != TU_TEXT || unchanged(j, now);
    }
    return joins;
}

static bool is_newly_kept(const job *j, const attribute *a)
{
    for (size_t i = 0; j->before && i < j->before->column_count; i++)
        if ((j->before->columns[i]->flags & TU_COLUMN_KEPT) &&
            job_find(j, j->before->columns[i]) == a)
            return true;
    return false;
}

/* A column that a function fills, with a time or a serial number, is filled again, unless the swap
 * removes its default. */
static tu_status has_own_values(const job *j, const attribute *a, bool *has, tu_error *err)
{
    if (is_newly_kept(j, a))
        return job_has_values(j, a, has, err);
    if (!a->constant)
        return a->has_default ? TU_OK : job_has_values(j, a, has, err);
    const char *sql = tu_arena_format(
        j->arena, "SELECT FROM %s WHERE %s::text IS DISTINCT FROM (%s)::%s::text LIMIT 1",
        j->table.own_rows, pg_name(j->arena, a->name), a->constant, a->type);
    return sink_finds_row(j->sink, sql, has, err);
}

static tu_status check_may_empty(const job *j, tu_error *err)
{
    const relation *table = &j->table;
    if (table->is_referenced && !j->sink->skips_triggers) {
        tu_error_fill(err, TU_E_TABLE,
                      "a re-snapshot must empty \"%s\", which a foreign key references",
                      j->target->name);
        return tu_error_hint(err, "Drop that key, or let the role set session_replication_role.");
    }
    for (const attribute *a = table->attributes; a < table->attributes + table->attribute_count;
         a++) {
        bool has = false;
        if (!shadow_source_column(&postgres_dialect, j->arena, shadow_old_schema(j->change),
                                  a->name) &&
            strcmp(a->name, UNCHANGED_COLUMN) != 0)
            TU_TRY(has_own_values(j, a, &has, err));
        if (has)
            return error_values_lost(err, j->target->name, pg_name(j->arena, a->name));
    }
    return TU_OK;
}

tu_status shadow_create(job *j, tu_error *err)
{
    const char **types = tu_arena_alloc(j->arena, j->after->column_count * sizeof *types);
    if (!joins_by_key(j))
        TU_TRY(check_may_empty(j, err));
    for (size_t i = 0; i < j->after->column_count; i++) {
        const attribute *own = unchanged(j, j->after->columns[i]);
        types[i] = own ? own->type : NULL;
    }
    RUN(j, err, "DROP TABLE IF EXISTS %s", j->shadow.sql);
    return create_table(j, &j->shadow, types, err);
}

/* Child tables get the new type too, and this swap does not replace their values. Those are cast to
 * the type without its limits, because an explicit cast would cut what an assignment refuses. */
static tu_status retype(job *j, const attribute *own, const tu_column *now, const attribute *wanted,
                        bool keeps_values, tu_error *err)
{
    const tu_column *was = counterpart(j->before, now);
    const char *name = job_name(j, now);
    if (own->is_inherited)
        return was && tu_type_widens(was->type, now->type) && now->type.id != TU_TEXT
                   ? widen_type(j, own, wanted->type, err)
                   : inherited_refuse(j, own, "must change its type", err);
    TU_TRY(views_set_aside(j, j->table.sql, own, err));
    if (!own->is_identity)
        ALTER(j, err, "ALTER %s DROP DEFAULT", name);
    if (keeps_values || j->table.has_children)
        ALTER(j, err, "ALTER %s TYPE %s USING %s::text::%s", name, wanted->type, name,
              wanted->plain_type);
    else
        ALTER(j, err, "ALTER %s TYPE %s USING NULL::%s", name, wanted->type, wanted->type);
    return TU_OK;
}

/* Gives a column the shadow's type. Unless it is of the key, its values are to be replaced. */
static tu_status apply_shadow_column(job *j, size_t index, tu_error *err)
{
    const tu_column *now = j->after->columns[index];
    const attribute *wanted = relation_find(&j->shadow, name_of_column(j->arena, now));
    const char *name = job_name(j, now);
    if (!wanted)
        return tu_error_set(err, TU_E_RECOPY,
                            "the shadow table for the re-snapshot of \"%s\" was altered",
                            j->target->name);
    const attribute *own = job_find(j, now);
    bool is_key = job_key(j) && tu_schema_is_key(j->after, index);
    bool is_retyped = own && strcmp(own->type, wanted->type) != 0;
    bool stays_identity = own && own->is_identity && wanted->not_null &&
                          wanted->codec.kind == PG_INTEGER && !wanted->codec.is_array;
    if (!own)
        ALTER(j, err, "ADD %s %s", name, wanted->type);
    if (own && own->is_identity && !stays_identity)
        ALTER(j, err, "ALTER %s DROP IDENTITY", name);
    if (own && own->not_null && !is_key && !stays_identity && (is_retyped || !wanted->not_null))
        ALTER(j, err, "ALTER %s DROP NOT NULL", name);
    return is_retyped ? retype(j, own, now, wanted, is_key || stays_identity, err) : TU_OK;
}

static tu_status apply_shadow_schema(job *j, tu_error *err)
{
    const unique_index *old = j->before ? relation_key(j->arena, &j->table, j->before) : NULL;
    if (old && old->primary && (!shadow_keeps_key(j->change) || !job_key(j)))
        ALTER(j, err, "DROP CONSTRAINT %s", pg_name(j->arena, old->primary));
    TU_TRY(alter_names(j, err));
    for (size_t i = 0; j->before && i < j->after->column_count; i++)
        if (!counterpart(j->before, j->after->columns[i]))
            TU_TRY(make_room_for_new(j, j->after->columns[i], err));
    for (size_t i = 0; i < j->after->column_count; i++)
        TU_TRY(apply_shadow_column(j, i, err));
    TU_TRY(job_reread(j, err));
    if (job_key(j) && !relation_key(j->arena, &j->table, j->after))
        ALTER(j, err, "ADD PRIMARY KEY (%s)", job_key(j));
    return views_restore(j, err);
}

static tu_status merge_shadow_rows(const job *j, const layout *l, tu_error *err)
{
    if (l->is_keyed)
        RUN(j, err, "DELETE FROM %s o WHERE %s OR NOT EXISTS (SELECT FROM %s s WHERE %s)",
            j->table.own_rows, l->replaces ? "true" : "false", j->shadow.sql,
            merge_key_match(j->arena, l, false));
    if (identity_needs_update(l))
        TU_TRY(identity_update(j->sink, j->arena, l, j->shadow.sql, false, err));
    RUN(j, err, "%s", merge_insert(j->arena, l, j->shadow.sql, false));
    for (const column *c = l->columns; c < l->columns + l->stored->column_count; c++)
        if (!c->attribute->not_null && relation_find(&j->shadow, c->attribute->name)->not_null)
            RUN(j, err, "ALTER TABLE %s ALTER %s SET NOT NULL", j->table.own_rows, c->name);
    RUN(j, err, "DROP TABLE %s", j->shadow.sql);
    return TU_OK;
}

tu_status shadow_swap(job *j, tu_error *err)
{
    tu_target target = *j->target;
    layout *l;
    TU_TRY(relation_read(j->sink, j->arena, &j->shadow, err));
    if (!j->shadow.stamp)
        return error_shadow_missing(err, target.name);
    /* Unlike TRUNCATE, this lets readers see the old rows meanwhile. */
    if (!joins_by_key(j)) {
        TU_TRY(check_may_empty(j, err));
        RUN(j, err, "DELETE FROM %s", j->table.own_rows);
    }
    TU_TRY(apply_shadow_schema(j, err));
    target.shadow = false;
    tu_status st = layout_read(j->sink, &target, &l, err);
    if (st == TU_OK)
        st = merge_shadow_rows(j, l, err);
    layout_free(l);
    return st;
}
