/* Targets that several processes fill. None keeps a state of them: each takes a table as it finds
 * it, and only ever makes it hold more, so the order of their steps does not matter. */
#include "sink/internal.h"

#include <stdlib.h>

/* Only a type that rows may have led to gives way. Any other was chosen by someone, and values are
 * converted to it. */
static tu_type needed(tu_type held, tu_type given)
{
    bool is_plain = type_is_exact_number(given) || given.id == TU_BOOL || given.id == TU_TEXT ||
                    given.id == TU_JSON;
    if (held.array != given.array || held.id == TU_TEXT)
        return held;
    /* As text it would no longer compute, so finer digits are left to "on_unfit_value". */
    if (held.id == TU_DECIMAL && given.id == TU_DECIMAL &&
        held.precision == TU_DECIMAL_MAX_DIGITS &&
        held.precision - held.scale >= given.precision - given.scale)
        return held;
    return tu_type_widens(held, given) ||
                   (is_plain && (type_is_exact_number(held) || held.id == TU_BOOL))
               ? type_join(held, given)
               : held;
}

static tu_status widen(handle *sink, target *tg, tu_error *err)
{
    const tu_schema *stored = tg->bound.stored;
    tu_schema *before = tu_schema_copy(tg->desired_schema, NULL),
              *after = tu_schema_copy(tg->desired_schema, NULL);
    for (size_t i = 0; i < after->column_count; i++) {
        tu_type held = before->columns[i]->type = stored->columns[i]->type;
        after->columns[i]->type =
            tu_schema_is_key(after, i) ? held : needed(held, tg->desired_schema->columns[i]->type);
        if ((after->columns[i]->flags & TU_COLUMN_NULLED) &&
            !(stored->columns[i]->flags & TU_COLUMN_NULLABLE)) {
            before->columns[i]->flags &= ~(uint32_t)(TU_COLUMN_NULLED | TU_COLUMN_NULLABLE);
            after->columns[i]->flags |= TU_COLUMN_NULLABLE;
        }
    }
    tu_buffer words = {0};
    tu_status st = TU_OK;
    if (schema_diff(before, after, &words)) {
        log_message(TU_LOG_INFO, "target %s: %s", tg->name, tu_buffer_text(&words));
        engine_lock(sink->cx);
        journal_add(sink->cx, tg->table_name, tu_buffer_text(&words), JOURNAL_APPLY, NULL);
        engine_unlock(sink->cx);
        tu_change change = {.kind = TU_CHANGE_ALTER, .before = before, .after = after};
        if ((st = target_apply(sink, tg, change, err)) == TU_OK)
            st = target_bind(sink, tg, err);
    }
    tu_buffer_free(&words);
    tu_schema_unref(before);
    tu_schema_unref(after);
    return st;
}

tu_status shared_open(handle *sink, target *tg, tu_error *err)
{
    tu_target_facts facts = {.size = sizeof facts};
    engine_lock(sink->cx);
    target_describe(tg);
    engine_unlock(sink->cx);
    TU_TRY(sink->cx->sink_ops->inspect(sink->self, &tg->bound, false, &facts, err));
    if (!facts.exists)
        TU_TRY(target_apply(
            sink, tg, (tu_change){.kind = TU_CHANGE_CREATE, .after = tg->desired_schema}, err));
    else
        TU_TRY(target_upgrade(sink, tg, err));
    crash_point("before_alter");
    TU_TRY(target_apply(sink, tg, (tu_change){.kind = TU_CHANGE_ALTER, .after = tg->desired_schema},
                        err));
    crash_point("after_alter");
    TU_TRY(target_bind(sink, tg, err));
    return widen(sink, tg, err);
}

/* No row may have led to it yet, so it has no columns here. */
static tu_target bare_target(const context *cx, const tu_schema *schema)
{
    const table_config *options = config_table(cx->config, schema->qualified);
    return (tu_target){.size = sizeof(tu_target),
                       .name = target_name_for(&cx->traits, options->target, schema),
                       .schema = schema,
                       .config = options->sink_config,
                       .shared = true};
}

tu_status shared_inspect(handle *sink, const tu_schema *schema, tu_target_facts *facts,
                         tu_error *err)
{
    tu_target described = bare_target(sink->cx, schema);
    tu_status st = sink->cx->sink_ops->inspect(sink->self, &described, true, facts, err);
    if (st == TU_OK)
        st = target_check_version(described.name, facts->max_version, err);
    free((char *)described.name);
    return st;
}

tu_status shared_highest(handle *sink, const tu_schema *schema, uint64_t *version, tu_error *err)
{
    tu_target_facts facts = {.size = sizeof facts};
    tu_status st = shared_inspect(sink, schema, &facts, err);
    *version = TU_MAX(*version, facts.max_version);
    return st;
}

tu_status shared_truncate(handle *sink, const tu_schema *schema, uint64_t floor, tu_error *err)
{
    tu_target described = bare_target(sink->cx, schema);
    tu_change change = {sizeof change, TU_CHANGE_TRUNCATE, schema->qualified, .floor = floor};
    crash_point("before_truncate");
    tu_status st = sink->cx->sink_ops->apply(sink->self, &described, &change, err);
    crash_point("after_truncate");
    free((char *)described.name);
    return st;
}
