/* What may have happened to a table's rows between two pictures, without a trace in the log. The
 * trigger may have missed any step in between, so what it tells only excuses a difference that it
 * explains. */
#include "source/postgres/source.h"

static bool holds(const json_t *array, json_int_t number)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_integer_value(json_array_get(array, i)) == number)
            return true;
    return false;
}

/* Whether a member that both objects have differs. */
static bool any_differs(const pg_table *before, const pg_table *after, const char *object)
{
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(before->json, object), key, value) {
        const json_t *now = json_object_get(json_object_get(after->json, object), key);
        if (now && !json_equal(now, value))
            return true;
    }
    return false;
}

static bool feed_has_gap(const pg_table *before, const pg_table *after)
{
    const json_t *via = picture_feed(after, "via");
    for (size_t i = 0; i < json_array_size(via); i++)
        if (!holds(picture_feed(before, "via"), json_integer_value(json_array_get(via, i))))
            return true;
    return !json_is_true(picture_feed(after, "good"));
}

/* `*rewritten` says that a leaf has a new file that nothing explains. */
static uint32_t judge_leaves(const pg_table *before, const pg_table *after, const evidence *told,
                             bool *rewritten)
{
    uint32_t unseen = 0;
    for (size_t i = 0; i < before->leaf_count; i++) {
        const pg_leaf *now = picture_leaf(after, before->leaves[i].oid);
        if (!now || strcmp(now->attached, before->leaves[i].attached) != 0)
            unseen |= TU_UNSEEN_DETACHED;
    }
    for (size_t i = 0; i < after->leaf_count; i++) {
        const pg_leaf *now = &after->leaves[i], *was = picture_leaf(before, now->oid);
        if (!now->identifies || now->persistence != 'p' || now->kind != 'r')
            unseen |= TU_UNSEEN_GAP;
        if (was && strcmp(now->attached, was->attached) == 0) {
            *rewritten |= now->filenode != was->filenode && !was->explained;
            continue;
        }
        if (!told || !holds(told->empty, now->oid))
            unseen |= TU_UNSEEN_ATTACHED;
        /* Its rows are in the log from the start only if its root is published. */
        if (!json_is_true(picture_feed(before, "root")))
            unseen |= TU_UNSEEN_GAP;
    }
    return unseen;
}

static bool expression_differs(const pg_table *before, const pg_column *was, const pg_table *after,
                               const pg_column *now)
{
    const json_t *a =
        json_array_get(json_object_get(before->json, "columns"), (size_t)(was - before->columns));
    const json_t *b =
        json_array_get(json_object_get(after->json, "columns"), (size_t)(now - after->columns));
    return json_integer_value(json_object_get(a, "expression")) !=
           json_integer_value(json_object_get(b, "expression"));
}

static bool keeps_values(const pg_table *before, const pg_table *after, const pg_column *now,
                         bool rewritten)
{
    const pg_column *was = picture_column(before, now->number);
    /* A rewrite folds the default of older rows into them, and the catalog forgets it. */
    if (!was)
        return !now->generated && now->fill_is_known && (now->missing || !rewritten);
    if (was->codec.is_array != now->codec.is_array || (was->logged && !now->logged) ||
        !pg_retype_keeps_values(was->scalar, now->scalar) ||
        expression_differs(before, was, after, now))
        return false;
    /* Alone, a new file is a VACUUM FULL or a TRUNCATE, and a new version a default or a grant.
     * Both may be an ALTER with USING, or a VACUUM FULL that has folded a default. */
    bool folded = was->missing && !now->missing && json_is_true(picture_feed(before, "captured")) &&
                  json_is_true(picture_feed(after, "captured"));
    return !rewritten || folded || strcmp(was->version, now->version) == 0;
}

static uint32_t judge_columns(const pg_table *before, const pg_table *after, const evidence *told,
                              bool rewritten)
{
    size_t added = 0;
    bool renamed = false;
    uint32_t unseen = 0;
    for (size_t i = 0; i < after->column_count; i++) {
        const pg_column *now = &after->columns[i], *was = picture_column(before, now->number);
        added += !was;
        renamed |= was && strcmp(was->name, now->name) != 0;
        unseen |= keeps_values(before, after, now, rewritten) ? 0U : TU_UNSEEN_VALUES;
    }
    /* A row says what its columns are called, not which they are. If one went and another came,
     * the rows in between may have been taken for the wrong one's. */
    bool dropped = after->column_count - added < before->column_count;
    bool came_and_went = after->slots - before->slots != (int)added;
    if (added && (came_and_went || (dropped && !(told && told->drops_and_adds))))
        unseen |= TU_UNSEEN_GAP;
    /* Partitions order their columns as they like, so two that swap names look the same. */
    if (renamed && after->partitioned && !told)
        unseen |= TU_UNSEEN_GAP;
    return unseen;
}

uint32_t picture_judge(const pg_table *before, const pg_table *after, const evidence *told)
{
    bool rewritten = false;
    uint32_t unseen = judge_leaves(before, after, told, &rewritten);
    unseen |= judge_columns(before, after, told, rewritten);
    unseen |= any_differs(before, after, "labels") ? TU_UNSEEN_LABELS : 0U;
    unseen |= any_differs(before, after, "composites") ? TU_UNSEEN_VALUES : 0U;
    /* The same key may have been another in between. */
    bool rekeyed = !told && json_integer_value(json_object_get(before->json, "key")) !=
                                json_integer_value(json_object_get(after->json, "key"));
    if (rekeyed || before->oid != after->oid || feed_has_gap(before, after))
        unseen |= TU_UNSEEN_GAP;
    return unseen;
}

uint32_t source_judge(const char *before, const char *after)
{
    pg_table was, now;
    bool readable = picture_parse(before, &was);
    readable &= picture_parse(after, &now);
    uint32_t unseen = readable ? picture_judge(&was, &now, NULL) : TU_UNSEEN_GAP;
    picture_free(&was);
    picture_free(&now);
    return unseen;
}
