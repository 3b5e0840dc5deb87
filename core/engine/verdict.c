/* Whether a change is made in place, needs a new copy, or parks its table. */
#include "engine/pipeline.h"
#include "engine/shape.h"

static const struct {
    uint32_t flag;
    ddl_kind kind; /* DDL_KINDS if the user has no say in it */
    const char *words;
} unseen_kinds[] = {
    {TU_UNSEEN_ATTACHED, DDL_ATTACH_PARTITION, "a partition was attached"},
    {TU_UNSEEN_DETACHED, DDL_DROP_PARTITION, "a partition was detached or dropped"},
    {TU_UNSEEN_TRUNCATED, DDL_TRUNCATE, "one of its partitions was truncated"},
    {TU_UNSEEN_LABELS, DDL_RENAME_LABEL, "an enum label that it uses was renamed"},
    {TU_UNSEEN_NAMES, DDL_RENAME_LABEL, "an object that its values name was renamed or dropped"},
    {TU_UNSEEN_VALUES, DDL_KINDS, "an ALTER may have rewritten its values"},
    {TU_UNSEEN_GAP, DDL_KINDS,
     "the source's log does not show for certain what happened to its rows"},
};

static bool is_kept(const config *c, size_t index)
{
    ddl_kind kind = unseen_kinds[index].kind;
    return kind != DDL_KINDS && c->policies[kind] == POLICY_KEEP;
}

bool verdict_keeps_rows(const config *c, uint32_t unseen)
{
    for (size_t i = 0; i < TU_COUNT(unseen_kinds); i++)
        if ((unseen & unseen_kinds[i].flag) && is_kept(c, i))
            return true;
    return false;
}

tu_status verdict_on_kind(const config *c, ddl_kind kind, const char *what, tu_error *err)
{
    if (c->policies[kind] != POLICY_PARK)
        return TU_OK;
    return tu_error_set(err, TU_E_TABLE, "%s, and \"schema_changes\" has `%s: park`", what,
                        ddl_kind_name(kind));
}

tu_status verdict_on_policy(const config *c, const table *t, const tu_schema *shaped,
                            uint32_t unseen, tu_error *err)
{
    tu_buffer words = {0};
    uint32_t kinds = schema_diff(t->schema, shaped, &words);
    tu_status st = TU_OK;
    if (strcmp(t->name, shaped->qualified) != 0) {
        kinds |= 1U << DDL_RENAME_TABLE;
        tu_buffer_printf(&words, "%sit was renamed to %s", words.size ? "; " : "",
                         shaped->qualified);
    }
    for (ddl_kind kind = 0; kind < DDL_KINDS && st == TU_OK; kind++)
        if (kinds & 1U << kind)
            st = verdict_on_kind(c, kind, tu_buffer_text(&words), err);
    for (size_t i = 0; i < TU_COUNT(unseen_kinds) && st == TU_OK; i++)
        if ((unseen & unseen_kinds[i].flag) && unseen_kinds[i].kind != DDL_KINDS)
            st = verdict_on_kind(c, unseen_kinds[i].kind, unseen_kinds[i].words, err);
    tu_buffer_free(&words);
    return st;
}

/* Why the sink cannot make this column's values by itself, or NULL. */
static const char *objection(const pipeline *p, const table *t, const tu_schema *whole,
                             const tu_schema *shaped, size_t index)
{
    const tu_column *now = shaped->columns[index];
    const tu_column *natural = whole->columns[tu_schema_find_id(whole, now->id)];
    int carried = tu_schema_find_id(t->schema, now->id),
        known = tu_schema_find_id(t->whole, now->id);
    if (carried < 0 && known >= 0)
        return "was excluded until now";
    if (carried < 0)
        return now->fill && !tu_type_equal(natural->type, now->type)
                   ? "has a default, and another type under \"types\""
                   : NULL;

    const tu_column *was = t->schema->columns[carried], *was_natural = t->whole->columns[known];
    bool retyped = !tu_type_equal(was->type, now->type);
    if ((p->traits.flags & TU_SINK_FIXED_KEY) && tu_schema_is_key(shaped, index) &&
        (retyped || strcmp(was->name, now->name) != 0))
        return "is in the key, which the sink cannot alter";
    if (!retyped && tu_type_equal(was_natural->type, natural->type))
        return NULL;
    /* Values that were converted on their way may come out differently now. */
    bool as_they_are = tu_type_equal(was->type, was_natural->type) &&
                       (tu_type_equal(now->type, natural->type) ||
                        (!retyped && p->config->policies[DDL_RETYPE_COLUMN] == POLICY_KEEP));
    return as_they_are && tu_type_widens(was->type, natural->type) ? NULL : "changed its type";
}

tu_status verdict_on_rows(const pipeline *p, const table *t, const tu_schema *whole,
                          const tu_schema *shaped, uint32_t unseen, tu_error *err)
{
    uint32_t kinds = schema_diff(t->schema, shaped, NULL);
    if (kinds & 1U << DDL_CHANGE_KEY)
        return tu_error_set(err, TU_E_RECOPY, "the key changed");
    bool values_move = kinds & (1U << DDL_ADD_COLUMN | 1U << DDL_DROP_COLUMN | DIFF_ORDER);
    for (size_t i = 0; i < shaped->column_count; i++) {
        const char *why = objection(p, t, whole, shaped, i);
        if (why)
            return tu_error_set(err, TU_E_RECOPY, "column \"%s\" %s", shaped->columns[i]->name,
                                why);
        values_move =
            values_move || !tu_type_equal(t->schema->columns[i]->type, shaped->columns[i]->type);
    }
    for (size_t i = 0; i < TU_COUNT(unseen_kinds); i++)
        if ((unseen & unseen_kinds[i].flag) && !is_kept(p->config, i))
            return tu_error_set(err, TU_E_RECOPY, "%s", unseen_kinds[i].words);
    if (values_move && !shaped->key_count && (p->traits.flags & TU_SINK_ROW_IDENTITY))
        return tu_error_set(
            err, TU_E_RECOPY,
            "it has no key, so its rows are identified by all columns, and its columns changed");
    return TU_OK;
}
