/* Targets that several processes fill. None keeps a state of them: each takes a table as it finds
 * it, and only ever makes it hold more, so the order of their steps does not matter. */
#include "engine/checkpoints.h"
#include "engine/shape.h"
#include "runtime/faults.h"
#include "stages/stages.h"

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

static tu_status widen(handle *sink, output *o, tu_error *err)
{
    const tu_schema *stored = o->target.stored;
    tu_schema *before = tu_schema_copy(o->given, NULL), *after = tu_schema_copy(o->given, NULL);
    for (size_t i = 0; i < after->column_count; i++) {
        tu_type held = before->columns[i]->type = stored->columns[i]->type;
        after->columns[i]->type =
            tu_schema_is_key(after, i) ? held : needed(held, o->given->columns[i]->type);
        if ((after->columns[i]->flags & TU_COLUMN_NULLED) &&
            !(stored->columns[i]->flags & TU_COLUMN_NULLABLE)) {
            before->columns[i]->flags &= ~(uint32_t)(TU_COLUMN_NULLED | TU_COLUMN_NULLABLE);
            after->columns[i]->flags |= TU_COLUMN_NULLABLE;
        }
    }
    tu_buffer words = {0};
    tu_status st = TU_OK;
    if (schema_diff(before, after, &words)) {
        log_message(TU_LOG_INFO, "target %s: %s", o->name, tu_buffer_text(&words));
        journal_add(sink->pipeline, o->table_name, tu_buffer_text(&words), JOURNAL_APPLY, NULL);
        tu_change change = {.kind = TU_CHANGE_ALTER, .before = before, .after = after};
        if ((st = output_apply(sink, o, change, err)) == TU_OK)
            st = output_bind(sink, o, err);
    }
    tu_buffer_free(&words);
    tu_schema_unref(before);
    tu_schema_unref(after);
    return st;
}

tu_status shared_open(handle *sink, output *o, tu_error *err)
{
    tu_target_facts facts = {.size = sizeof facts};
    output_describe(sink->pipeline, o);
    TU_TRY(sink->pipeline->sink_ops->inspect(sink->self, &o->target, false, &facts, err));
    if (!facts.exists)
        TU_TRY(
            output_apply(sink, o, (tu_change){.kind = TU_CHANGE_CREATE, .after = o->given}, err));
    else
        TU_TRY(output_upgrade(sink, o, err));
    crash_point("before_alter");
    TU_TRY(output_apply(sink, o, (tu_change){.kind = TU_CHANGE_ALTER, .after = o->given}, err));
    crash_point("after_alter");
    TU_TRY(output_bind(sink, o, err));
    return widen(sink, o, err);
}

/* No row may have led to it yet, so it has no columns here. */
static tu_target bare_target(pipeline *p, const tu_schema *schema)
{
    const table_config *options = config_table(p->config, schema->qualified);
    const table t = {.name = (char *)schema->qualified, .config = options};
    return (tu_target){.size = sizeof(tu_target),
                       .name = output_name(p, &t, schema),
                       .schema = schema,
                       .config = options->sink_config,
                       .shared = true};
}

tu_status shared_inspect(handle *sink, const tu_schema *schema, tu_target_facts *facts,
                         tu_error *err)
{
    tu_target target = bare_target(sink->pipeline, schema);
    tu_status st = sink->pipeline->sink_ops->inspect(sink->self, &target, true, facts, err);
    if (st == TU_OK)
        st = output_judge_version(target.name, facts->max_version, err);
    free((char *)target.name);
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
    tu_target target = bare_target(sink->pipeline, schema);
    tu_change change = {sizeof change, TU_CHANGE_TRUNCATE, schema->qualified, .floor = floor};
    crash_point("before_truncate");
    tu_status st = sink->pipeline->sink_ops->apply(sink->self, &target, &change, err);
    crash_point("after_truncate");
    free((char *)target.name);
    return st;
}
