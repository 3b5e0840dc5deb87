/* Tables as version 1.0 made them: with decimals that overflow, with whole rows in their
 * tombstones, sharded by the text of a date, and with views that misprint far dates. `check` names
 * the first three, and such decimals in adopted tables too. */
#include "sink/clickhouse/ddl.h"

#include <inttypes.h>

static bool has_decimals(const tu_schema *schema)
{
    for (size_t i = 0; i < schema->column_count; i++)
        if (schema->columns[i]->type.id == TU_DECIMAL)
            return true;
    return false;
}

/* The pipeline's own tombstones; those below `floor` are another program's. */
static const char *own_tombstones(const layout *l, uint64_t floor)
{
    return tu_arena_format(l->arena, "%s = 1 AND %s >= %" PRIu64, sql_name(l->arena, l->deleted),
                           sql_name(l->arena, l->version), floor);
}

/* `*assignments` empty the values that tombstones do not need, or are NULL if none has any. */
static tu_status find_old_values(const job *j, const layout *l, uint64_t floor,
                                 const char **assignments, tu_error *err)
{
    tu_buffer names = {0}, blanks = {0}, pairs = {0};
    for (size_t i = 0; i < l->stored->column_count; i++) {
        if (l->columns[i].in_tombstones)
            continue;
        const char *name = sql_name(j->arena, l->columns[i].name);
        const char *blank = tu_arena_format(j->arena, "defaultValueOfArgumentType(%s)", name);
        tu_buffer_printf(&names, ", %s", name);
        tu_buffer_printf(&blanks, ", %s", blank);
        tu_buffer_printf(&pairs, "%s%s = %s", pairs.size ? ", " : "", name, blank);
    }
    /* As bytes, which compare alike for NULL, NaN and arrays. */
    const char *condition = tu_arena_format(
        j->arena, "%s AND formatRow('RowBinary'%s) != formatRow('RowBinary'%s)",
        own_tombstones(l, floor), keep_text(j->arena, &names), keep_text(j->arena, &blanks));
    const char *all = keep_text(j->arena, &pairs);
    bool has = false;
    /* The messages that fill a shared table have only ever given a delete its key. */
    if (*all && !j->target->shared)
        TU_TRY(table_has_rows(j, &l->table, condition, &has, err));
    *assignments = has ? all : NULL;
    return TU_OK;
}

static tu_status empty_tombstones(const job *j, const layout *l, uint64_t floor, tu_error *err)
{
    const char *assignments;
    ch_table table;
    TU_TRY(find_old_values(j, l, floor, &assignments, err));
    if (!assignments)
        return TU_OK;
    TU_TRY(distributed_await_shards(j->sink, err));
    TU_TRY(read_target(j, &table, NULL, err));
    tu_log(j->sink->host, TU_LOG_INFO, "the tombstones of \"%s\" lose the deleted rows' values",
           j->name);
    return job_run(j, err, "ALTER TABLE %s UPDATE %s WHERE %s %s", on_each_shard(j, table.storage),
                   assignments, own_tombstones(l, floor), awaiting_mutation(j));
}

static job job_for(sink *s, const tu_target *target, tu_arena *arena)
{
    return (job){s, arena, target, .id = name_of_statement(s, arena, target),
                 .name = name_in_use(s, arena, target)};
}

/* Tombstones come first, so that the migration keeps no exact text of their values. */
static tu_status upgrade(const job *j, const layout *l, uint64_t floor, tu_error *err)
{
    const char *unfit_key = NULL;
    TU_TRY(empty_tombstones(j, l, floor, err));
    /* A shared table's view is completed whenever the table is opened. */
    if (!j->target->shadow && !j->target->shared)
        TU_TRY(ddl_show_dates(j->sink, j->target, l, (words){0}, NULL, err));
    if (has_decimals(j->target->schema) || j->target->shared || l->table.cluster)
        TU_TRY(migrate_table(j, l, &unfit_key, err));
    if (!unfit_key)
        return TU_OK;
    return tu_error_set(
        err, TU_E_RECOPY,
        "the key column \"%s\" of \"%s\" has values that do not fit its new decimal type",
        unfit_key, j->name);
}

/* `*l` stays NULL if the table is gone or lacks a column, which is noticed when it is opened. */
static tu_status read_layout(const job *j, layout **l, tu_error *err)
{
    layout *read;
    tu_status st = layout_read(j->sink, j->target, &read, err);
    if (st == TU_OK && !read->is_planned)
        *l = read;
    else
        layout_free(read);
    return st == TU_E_RECOPY || st == TU_E_TABLE ? TU_OK : st;
}

tu_status sink_upgrade(void *handle, const tu_target *target, uint64_t floor, tu_error *err)
{
    job j = job_for(handle, target, tu_arena_new());
    layout *l = NULL;
    tu_status st = sink_await(j.sink, j.id, err);
    if (st == TU_OK)
        st = read_layout(&j, &l, err);
    if (l) {
        st = upgrade(&j, l, floor, err);
        layout_free(l);
    }
    tu_arena_free(j.arena);
    return sink_classify_error(handle, target, st, err);
}

static void report_overflow(const job *j, const ch_column *column, bool is_chosen,
                            tu_report *report)
{
    static const char *const numbers[] = {[2] = "two", [3] = "three", [4] = "four"};
    tu_type held = column->type.holds;
    int factors = decimal_factors_that_wrap(held);
    /* A type from the configuration is reported only if even a * b overflows in it. */
    if (!factors || (is_chosen && factors > 2))
        return;
    const char *better = type_with_scalar(j->arena, &column->type, decimal_that_computes(held));
    tu_report_add(
        report, TU_FINDING_WARNING,
        is_chosen ? "Give it a type with fewer digits after the point, such as decimal(76,20)."
                  : tu_arena_format(j->arena,
                                    "Cast it to %s in queries, or replicate into a new \"target\", "
                                    "which gets that type.",
                                    better),
        NULL,
        "column \"%s\" of \"%s\" is %s, in which ClickHouse's arithmetic overflows without an "
        "error: a product of %s such values is wrong above about %se%d",
        column->name, j->name, column->type.wire, numbers[factors],
        tu_type_width(held) == 16 ? "1.7" : "5.8", decimal_product_digits(held, factors));
}

static tu_status check(const job *j, const layout *l, bool upgrades, uint64_t floor,
                       tu_report *report, tu_error *err)
{
    const tu_schema *schema = j->target->schema;
    const char *assignments = NULL;
    ch_table table;
    tu_error refusal = {0};
    if (order_check_options(j->arena, &l->table, j->target, &refusal) != TU_OK)
        tu_report_add(report, TU_FINDING_PROBLEM, refusal.hint, NULL,
                      "\"order_by\" and \"partition_by\" cannot be applied: %s", refusal.message);
    if (upgrades) {
        TU_TRY(table_read(j->sink, j->arena, j->name, &table, err));
        TU_TRY(find_old_values(j, l, floor, &assignments, err));
    }
    if (assignments)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL,
                      "remove the deleted rows' values from the tombstones of \"%s\"", j->name);
    const char *moves = NULL;
    if (upgrades)
        sharding_stabilized(j->arena, &table, &moves);
    if (moves)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL,
                      "give \"%s\" a sharding key that does not depend on ClickHouse's version, "
                      "through a shadow table if its key has dates outside 1900 to 2299",
                      j->name);
    for (size_t i = 0; i < schema->column_count; i++) {
        const ch_column *column = &l->columns[i];
        if (upgrades && migrate_is_due(j->sink, l, &table, schema, i))
            tu_report_add(report, TU_FINDING_PLAN, NULL, NULL,
                          "migrate column \"%s\" of \"%s\" from %s to %s, through a shadow table",
                          column->name, j->name, column->type.wire,
                          type_with_scalar(j->arena, &column->type,
                                           decimal_that_computes(column->type.holds)));
        else
            report_overflow(j, column, schema->columns[i]->flags & TU_COLUMN_CHOSEN, report);
    }
    return TU_OK;
}

tu_status sink_check_target(void *handle, const tu_target *target, bool upgrades, uint64_t floor,
                            tu_report *report, tu_error *err)
{
    const table_options *options = target->config;
    if (!upgrades && !has_decimals(target->schema) && !options->order_by && !options->partition_by)
        return TU_OK;
    job j = job_for(handle, target, tu_arena_new());
    layout *l;
    tu_status st = layout_read(j.sink, target, &l, err);
    if (st == TU_OK)
        st = check(&j, l, upgrades && !l->is_planned, floor, report, err);
    else if (st == TU_E_RECOPY || st == TU_E_TABLE)
        st = TU_OK; /* `bind` says so too */
    layout_free(l);
    tu_arena_free(j.arena);
    return sink_classify_error(handle, target, st, err);
}
