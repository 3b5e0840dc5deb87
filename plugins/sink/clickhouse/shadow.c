/* The shadow table that a re-snapshot fills. Its definition is derived from the table that it will
 * replace, so each of the user's additions either survives or makes ClickHouse refuse the
 * CREATE. */
#include "sink/clickhouse/ddl.h"

#include <inttypes.h>

typedef struct shadow_job {
    const job *job;
    ch_table table; /* the live table */
    ch_table plan;
    const char *version, *deleted;
    words elements;      /* in the brackets of its definition */
    const char *clauses; /* what follows the engine's own brackets */
} shadow_job;

tu_status shadow_drop(const job *j, const char *name, tu_error *err)
{
    RUN(j, err, "DROP TABLE IF EXISTS %s SYNC", table_on_cluster(j, name));
    if (j->sink->config->cluster)
        RUN(j, err, "DROP TABLE IF EXISTS %s SYNC",
            table_on_cluster(j, name_of_local(j->arena, name)));
    return TU_OK;
}

static const tu_column *owner_of(const job *j, const tu_schema *schema, const char *name)
{
    return shadow_source_column(&clickhouse_dialect, j->arena, schema, name);
}

static bool is_meta_column(const shadow_job *r, const char *name)
{
    return strcmp(name, r->version) == 0 || strcmp(name, r->deleted) == 0;
}

/* A column that someone added to the sink alone, or that was kept. */
static bool is_sink_only(const shadow_job *r, const char *name)
{
    return !is_meta_column(r, name) && table_find_column(&r->plan, name) < 0 &&
           !owner_of(r->job, r->job->change->before, name);
}

/* Whether the present definition of a column of the plan can stay. */
static bool is_reusable(const shadow_job *r, const char *name)
{
    const job *j = r->job;
    const tu_column *was = owner_of(j, j->change->before, name),
                    *now = owner_of(j, j->change->after, name);
    if (!now || is_meta_column(r, name))
        return !now;
    int place = tu_schema_find_id(j->change->after, now->id);
    if (tu_schema_is_key(j->change->after, (size_t)place) && !(now->flags & TU_COLUMN_NULLABLE) &&
        strstr(table_column_type(&r->table, name), "Nullable("))
        return false;
    if (migrate_is_outdated(j->sink, j->arena, &r->table, name, now))
        return false;
    if (!j->change->before || (was && tu_type_equal(was->type, now->type) &&
                               !(now->flags & ~was->flags & TU_COLUMN_NULLABLE)))
        return true;
    return !was && type_holds(j->arena, table_column_type(&r->table, name), now);
}

static const char *element_for(const shadow_job *r, const char *name)
{
    for (size_t i = 0; i < r->elements.count; i++)
        if (*r->elements.items[i] == '`' &&
            strcmp(sql_unquote(r->job->arena, r->elements.items[i], NULL), name) == 0)
            return r->elements.items[i];
    return NULL;
}

static const char *write_elements(shadow_job *r)
{
    static const char floor[] = "CONSTRAINT trueup_floor ";
    tu_arena *arena = r->job->arena;
    tu_buffer sql = {0};
    for (size_t i = 0; i < r->plan.column_names.count; i++) {
        const char *name = r->plan.column_names.items[i], *element = element_for(r, name);
        if (element && is_reusable(r, name)) {
            r->plan.column_types.items[i] = table_column_type(&r->table, name);
            tu_buffer_printf(&sql, "%s, ", element);
        } else {
            tu_buffer_printf(&sql, "%s %s, ", sql_name(arena, name), r->plan.column_types.items[i]);
        }
    }
    for (size_t i = 0; i < r->elements.count; i++) {
        const char *element = r->elements.items[i];
        if (*element == '`' ? is_sink_only(r, sql_unquote(arena, element, NULL))
                            : strncmp(element, floor, strlen(floor)) != 0)
            tu_buffer_printf(&sql, "%s, ", element);
    }
    return keep_text(arena, &sql);
}

/* A clause of the engine with its keyword, or empty text. */
static const char *clause(const shadow_job *r, const char *keyword)
{
    static const char *const keywords[] = {" PARTITION BY ", " PRIMARY KEY ", " ORDER BY ",
                                           " SAMPLE BY ",    " TTL ",         " SETTINGS "};
    tu_arena *arena = r->job->arena;
    const char *start = sql_find(arena, r->clauses, keyword);
    if (!start)
        return "";
    const char *end = start + strlen(start);
    for (size_t i = 0; i < TU_COUNT(keywords); i++) {
        const char *next = sql_find(arena, start + strlen(keyword), keywords[i]);
        end = next && next < end ? next : end;
    }
    return tu_arena_strndup(arena, start, (size_t)(end - start));
}

/* The user's sorting key, with the old primary key replaced by the new one. */
static const char *reorder(const shadow_job *r)
{
    const job *j = r->job;
    const tu_schema *before = j->change->before, *after = j->change->after;
    words parts = order_parts(j->arena, r->table.sorting_key);
    tu_buffer order = {0};
    bool has_own = false;
    for (size_t i = 0; i < parts.count; i++) {
        const char *rest, *name = sql_unquote(j->arena, parts.items[i], &rest),
                          *part = parts.items[i];
        const tu_column *was = *rest ? NULL : owner_of(j, before, name);
        int now = was ? tu_schema_find_id(after, was->id) : -1;
        bool was_key = was && tu_schema_is_key(before, (size_t)tu_schema_find_id(before, was->id));
        has_own |= !was_key;
        if (was && (now < 0 || (was_key && !tu_schema_is_key(after, (size_t)now))))
            continue;
        if (was && strcmp(name_of_column(j->arena, after, (size_t)now), name) != 0)
            part = sql_name(j->arena, name_of_column(j->arena, after, (size_t)now));
        tu_buffer_printf(&order, "%s%s", order.size ? ", " : "", part);
    }
    words kept = sql_split(j->arena, tu_buffer_text(&order));
    bool grows = false;
    for (size_t i = 0; i < after->key_count; i++) {
        const char *name = name_of_column(j->arena, after, after->key[i]);
        if (order_names(j->arena, kept, name))
            continue;
        tu_buffer_printf(&order, "%s%s", order.size ? ", " : "", sql_name(j->arena, name));
        grows = true;
    }
    const char *own = keep_text(j->arena, &order);
    return grows && !has_own ? r->plan.sorting_key : own;
}

/* Two tables cannot share a path in Keeper, so an explicit path is replaced by the default. */
static void plan_engine(shadow_job *r)
{
    tu_arena *arena = r->job->arena;
    words old = sql_arguments(arena, r->table.engine_full, r->table.engine);
    words meta_columns = sql_arguments(arena, r->plan.engine_full, r->plan.engine);
    bool keeps_path = old.count == 4 && strstr(old.items[0], "{uuid}");
    if (old.count == 4 || !r->job->sink->config->replicated)
        r->plan.engine = r->table.engine;
    r->plan.engine_full = tu_arena_format(
        arena, "%s(%s%s, %s)", r->plan.engine,
        keeps_path ? tu_arena_format(arena, "%s, %s, ", old.items[0], old.items[1]) : "",
        meta_columns.items[0], meta_columns.items[1]);
}

static table_design design_shadow(shadow_job *r)
{
    const job *j = r->job;
    const table_options *options = j->target->config;
    const char *settings = clause(r, " SETTINGS "),
               *comment = sql_find(j->arena, r->table.definition, " COMMENT '");
    plan_engine(r);
    r->plan.storage = r->table.cluster ? name_of_local(j->arena, j->shadow_name) : j->shadow_name;
    if (!options->order_by)
        r->plan.sorting_key = j->change->before ? reorder(r) : r->table.sorting_key;
    if (!options->partition_by)
        r->plan.partition_key =
            *r->table.partition_key ? clause(r, " PARTITION BY ") + strlen(" PARTITION BY ") : "";
    bool same_order = strcmp(r->plan.sorting_key, r->table.sorting_key) == 0;
    return (table_design){
        write_elements(r), same_order ? clause(r, " PRIMARY KEY ") : "",
        tu_arena_format(j->arena, "%s%s", clause(r, " SAMPLE BY "), clause(r, " TTL ")),
        comment ? comment : "",
        sql_split(j->arena, settings + (*settings ? strlen(" SETTINGS ") : 0))};
}

static tu_status read_definition(shadow_job *r, const char *event, tu_error *err)
{
    const job *j = r->job;
    TU_TRY(read_target(j, &r->table, event, err));
    TU_TRY(table_meta_columns(j->arena, &r->table, &r->version, &r->deleted, err));
    TU_TRY(plan_like(j, &r->table, j->change->after, j->shadow_name, &r->plan, err));
    const char *space = sql_find(j->arena, r->table.engine_full, " ");
    r->elements = table_elements(j->arena, &r->table);
    r->clauses = space ? space : "";
    return TU_OK;
}

/* Whether a column is sink-only and stores values. With a default other than a constant, it counts
 * as computed. */
static bool stores_sink_only_values(const shadow_job *r, int place)
{
    if (place < 0 || !is_sink_only(r, r->table.column_names.items[place]))
        return false;
    const char *kind = r->table.default_kinds.items[place], *usual = r->table.defaults.items[place];
    words names = sql_names_in(r->job->arena, usual);
    bool computes = sql_find(r->job->arena, usual, "(");
    for (size_t i = 0; i < names.count; i++)
        computes |= table_find_column(&r->table, names.items[i]) >= 0;
    return !*kind || (strcmp(kind, "DEFAULT") == 0 && !computes);
}

/* A condition for the rows that have a value in such a column, or NULL if there is none. */
static const char *sink_only_condition(const shadow_job *r, tu_buffer *names)
{
    tu_buffer condition = {0};
    for (size_t i = 0; i < r->table.column_names.count; i++) {
        if (!stores_sink_only_values(r, (int)i))
            continue;
        tu_buffer_printf(names, "%s%s", names->size ? ", " : "",
                         sql_name(r->job->arena, r->table.column_names.items[i]));
        tu_buffer_printf(&condition, "%s%s", condition.size ? " OR " : "",
                         column_is_set(r->job, &r->table, (int)i));
    }
    return condition.size ? keep_text(r->job->arena, &condition) : NULL;
}

/* Joins the old rows, o, to the new ones, n. */
static const char *join_condition(const job *j)
{
    const tu_schema *before = shadow_old_schema(j->change), *after = j->change->after;
    tu_buffer sql = {0};
    for (size_t i = 0; i < after->key_count; i++)
        tu_buffer_printf(&sql, "%sn.%s = o.%s", i ? " AND " : "",
                         sql_name(j->arena, name_of_column(j->arena, after, after->key[i])),
                         sql_name(j->arena, name_of_column(j->arena, before, before->key[i])));
    return keep_text(j->arena, &sql);
}

/* `*condition` is NULL if no row has such a value. TU_E_TABLE if the values cannot be copied to the
 * shadow. */
static tu_status find_sink_only_values(const shadow_job *r, const char **condition, tu_error *err)
{
    tu_buffer list = {0};
    bool has = false;
    *condition = sink_only_condition(r, &list);
    const char *names = keep_text(r->job->arena, &list);
    if (*condition)
        TU_TRY(table_has_rows(r->job, &r->table, *condition, &has, err));
    *condition = has ? *condition : NULL;
    return !has || shadow_joins_by_key(r->job->change)
               ? TU_OK
               : error_values_lost(err, r->table.name, names);
}

static tu_status create_shadow(const job *j, tu_error *err)
{
    const tu_schema *before = j->change->before;
    const char *sink_only;
    shadow_job r = {.job = j};
    TU_TRY(order_check_settings(((const table_options *)j->target->config)->settings, err));
    TU_TRY(shadow_drop(j, j->shadow_name, err));
    TU_TRY(read_definition(&r, "re-snapshot", err));
    TU_TRY(keep_columns(j, &r.table, err));
    for (size_t i = 0; before && i < r.plan.column_names.count; i++) {
        const char *name = r.plan.column_names.items[i];
        bool moved;
        if (!is_meta_column(&r, name) && !owner_of(j, before, name))
            TU_TRY(make_room(j, &r.table, name, false, &moved, err));
    }
    TU_TRY(read_definition(&r, NULL, err));
    TU_TRY(find_sink_only_values(&r, &sink_only, err));

    const char *own_sharding = r.plan.sharding_key;
    table_design design = design_shadow(&r);
    if (create_storage(j, &r.plan, &design, err) != TU_OK)
        return tu_error_hint(
            err,
            "If an index, a TTL or a key of \"%s\" uses a column that has changed, "
            "remove it there, or set \"order_by\" and \"partition_by\".",
            j->name);
    if (own_sharding && strcmp(r.plan.sorting_key, r.table.sorting_key) != 0)
        r.table.sharding_key = own_sharding;
    r.table.sharding_key = sharding_for_shadow(j->arena, &r.table, &r.plan);
    return create_distributed(j, j->shadow_name, r.plan.storage, &r.table, err);
}

/* Options that would make the shadow unusable are left out, so that the table stays in service. */
tu_status shadow_create(const job *j, tu_error *err)
{
    table_options options = *(const table_options *)j->target->config;
    tu_target wanted = *j->target;
    job plain = *j;
    ch_table table;
    tu_error refusal = {0};
    if (!options.order_by && !options.partition_by)
        return create_shadow(j, err);
    TU_TRY(table_read(j->sink, j->arena, j->name, &table, err));
    if (order_check_options(j->arena, &table, j->target, &refusal) == TU_OK)
        return create_shadow(j, err);
    tu_log(j->sink->host, TU_LOG_WARNING,
           "\"%s\" keeps its sort order and partitions: otherwise %s. %s", j->name, refusal.message,
           refusal.hint);
    options.order_by = NULL;
    options.partition_by = NULL;
    wanted.config = &options;
    plain.target = &wanted;
    return create_shadow(&plain, err);
}

tu_status shadow_create_as(const job *j, const char *elements, tu_error *err)
{
    shadow_job r = {.job = j};
    TU_TRY(read_definition(&r, NULL, err));
    table_design design = design_shadow(&r);
    const char *moves;
    design.elements = elements;
    r.table.sharding_key = sharding_stabilized(j->arena, &r.table, &moves);
    TU_TRY(create_storage(j, &r.plan, &design, err));
    return create_distributed(j, j->shadow_name, r.plan.storage, &r.table, err);
}

/* Writes the snapshot's rows again, with the values of the old table's sink-only columns. Of two
 * rows with one version, the later wins. A row that has changed since loses those values, as in any
 * update. */
static tu_status copy_sink_only_values(const job *j, const ch_table *shadow, tu_error *err)
{
    shadow_job r = {.job = j};
    const char *condition, *version, *deleted;
    tu_buffer names = {0}, values = {0};
    TU_TRY(read_definition(&r, NULL, err));
    TU_TRY(find_sink_only_values(&r, &condition, err));
    if (!condition)
        return TU_OK;
    TU_TRY(table_meta_columns(j->arena, shadow, &version, &deleted, err));
    for (size_t i = 0; i < shadow->column_names.count; i++) {
        const char *name = shadow->column_names.items[i];
        if (table_computes_column(shadow, i))
            continue;
        bool old = stores_sink_only_values(&r, table_find_column(&r.table, name));
        tu_buffer_printf(&names, "%s%s", names.size ? ", " : "", sql_name(j->arena, name));
        tu_buffer_printf(&values, "%s%c.%s", values.size ? ", " : "", old ? 'o' : 'n',
                         sql_name(j->arena, name));
    }
    const char *sql = tu_arena_format(
        j->arena,
        "INSERT INTO %s (%s) SELECT %s FROM (SELECT * FROM %s FINAL WHERE %s = %" PRIu64
        ") n JOIN (SELECT * FROM %s FINAL WHERE %s) o ON %s%s",
        table_sql(j, j->shadow_name), keep_text(j->arena, &names), keep_text(j->arena, &values),
        table_sql(j, j->shadow_name), sql_name(j->arena, version), j->change->floor,
        table_sql(j, j->name), condition, join_condition(j),
        profile_allows(j->sink->transport->profile, "join_algorithm", "grace_hash")
            ? " SETTINGS join_algorithm = 'grace_hash'"
            : "");
    return job_fill_shadow(j, &r.table, shadow, sql, err);
}

tu_status shadow_exchange(const job *j, const char *storage, const char *other, tu_error *err)
{
    const char *a = table_sql(j, storage), *b = table_sql(j, other),
               *on_cluster = j->sink->on_cluster;
    bool differs;
    TU_TRY(distributed_compare(j->sink, storage, &differs, err));
    /* A node that lacks the table could not exchange it. */
    if (differs)
        RUN(j, err, "CREATE TABLE IF NOT EXISTS %s%s AS %s", a, on_cluster, b);
    if (!topology_is_ordinary(&j->sink->topology))
        return job_run(j, err, "EXCHANGE TABLES %s AND %s%s", a, b, on_cluster);
    /* Such a database has no EXCHANGE, so the table is missing for an instant. */
    const char *spare = table_sql(j, tu_arena_format(j->arena, "%s__spare", j->shadow_name));
    RUN(j, err, "DROP TABLE IF EXISTS %s%s", spare, on_cluster);
    return job_run(j, err, "RENAME TABLE %s TO %s, %s TO %s, %s TO %s%s", a, spare, b, a, spare, b,
                   on_cluster);
}

tu_status shadow_swap(const job *j, tu_error *err)
{
    enum { MOST_EXCHANGES = 3 };
    ch_table table, shadow;
    /* An exchange that timed out may still land and undo the next, so the tables' fencing versions
     * decide which is the new one. */
    for (int exchanges = 0;; exchanges++) {
        TU_TRY(table_read(j->sink, j->arena, j->name, &table, err));
        TU_TRY(table_read(j->sink, j->arena, j->shadow_name, &shadow, err));
        if (table.engine && table.floor >= j->change->floor)
            break;
        if (!shadow.engine || shadow.floor < j->change->floor || exchanges == MOST_EXCHANGES)
            return error_shadow_missing(err, j->name);
        TU_TRY(copy_sink_only_values(j, &shadow, err));
        TU_TRY(shadow_exchange(j, table.storage, shadow.storage, err));
    }
    TU_TRY(distributed_check_exchange(j->sink, table.storage, err));
    if (shadow.cluster)
        TU_TRY(create_distributed(j, j->name, table.storage, &shadow, err));
    TU_TRY(create_view(j, &table, err));
    return shadow_drop(j, j->shadow_name, err);
}
