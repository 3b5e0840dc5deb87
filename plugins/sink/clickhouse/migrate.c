/* Moves a table whose decimals overflow into one with the types that trueup gives them today, and
 * one that is sharded by the text of a date into one whose rows keep their shards.
 *
 * ALTER would cut digits off, and cannot change a key. So the rows are copied into a shadow, with
 * the exact text of each value that is rounded, and the two tables are exchanged. All progress is
 * read from the catalog, and an interrupted attempt starts over.
 *
 * Each attempt has a shadow of its own, and drops all others before it reads the table. So a late
 * statement of an earlier attempt finds no table, and of two processes only one can exchange. */
#include "sink/clickhouse/ddl.h"

#include <inttypes.h>
#include <unistd.h>

#define ELEMENT "_trueup_e"

enum { AWAIT_MS = 1000 };

/* A column that gets another type. */
typedef struct retyping {
    size_t index; /* in the target's schema */
    const char *name, *type;
    const char *rounded;    /* as SQL: the value that it will hold */
    const char *exact_name; /* NULL unless some value is rounded */
    const char *exact;      /* as SQL: the value of that column */
} retyping;

typedef struct migration {
    job job;
    const layout *layout;
    ch_table table;
    retyping *columns;
    size_t count;
    bool reshards;
    const char *unfit_key; /* a key column that keeps its type, because its values need it */
} migration;

/* An adopted table gets the floor at its first truncation, but never trueup's settings. */
static bool is_made_by_trueup(const sink *s, const ch_table *table)
{
    return strstr(table->definition, " CONSTRAINT trueup_floor ") &&
           (!s->config->fsync || strstr(table->engine_full, " fsync_part_directory = "));
}

bool migrate_is_outdated(const sink *s, tu_arena *arena, const ch_table *table, const char *name,
                         const tu_column *column)
{
    const char *text = table_column_type(table, name);
    ch_type type;
    if (column->type.id != TU_DECIMAL || !text || !type_parse(arena, text, &type) ||
        !is_made_by_trueup(s, table))
        return false;
    tu_type held = type.holds, usual = decimal_that_computes(column->type);
    held.array = type.array;
    if (column->flags & TU_COLUMN_CHOSEN)
        return tu_type_equal(held, usual) && !tu_type_equal(held, column->type);
    /* Any other type is the user's doing, unless another process has widened a field. */
    return (tu_type_equal(held, column->type) || (column->flags & TU_COLUMN_INFERRED)) &&
           !tu_type_equal(held, decimal_that_computes(held));
}

bool migrate_is_due(const sink *s, const layout *l, const ch_table *table, const tu_schema *schema,
                    size_t column)
{
    return !(schema->columns[column]->flags & TU_COLUMN_CHOSEN) &&
           migrate_is_outdated(s, l->arena, table, l->columns[column].name,
                               schema->columns[column]);
}

/* Asks a condition about ELEMENT of the column's value, or of any of an array's. */
static const char *holds_any(tu_arena *arena, const ch_column *column, const char *condition)
{
    const char *name = sql_name(arena, column->name);
    return tu_arena_format(arena, "arrayExists(" ELEMENT " -> ifNull(%s, 0), %s)", condition,
                           column->type.array ? name : tu_arena_format(arena, "[%s]", name));
}

static const char *text_of(tu_arena *arena, const ch_column *column)
{
    return tu_arena_format(arena,
                           column->type.array ? "concat('{', arrayStringConcat(arrayMap(" ELEMENT
                                                " -> ifNull(toString(" ELEMENT
                                                "), 'NULL'), %s), ','), '}')"
                                              : "toString(%s)",
                           sql_name(arena, column->name));
}

static tu_status holds_larger(const migration *m, const ch_column *column, tu_type next, bool *has,
                              tu_error *err)
{
    tu_arena *arena = m->job.arena;
    tu_type held = column->type.holds;
    int digits = next.precision - next.scale;
    if (held.precision - held.scale <= digits)
        return TU_OK;
    const char *condition = tu_arena_format(arena, "abs(" ELEMENT ") >= toDecimal256('1%0*d', %d)",
                                            digits, 0, held.scale);
    return table_has_rows(&m->job, &m->table, holds_any(arena, column, condition), has, err);
}

/* Where the exact texts go, and what keeps those that are there. False if that name is taken. */
static bool plan_exact(const migration *m, size_t index, const char *is_rounded, retyping *r)
{
    tu_arena *arena = m->job.arena;
    const tu_schema *schema = m->job.target->schema;
    const tu_column *column = schema->columns[index];
    int own = column->flags & TU_COLUMN_PRESERVED
                  ? tu_schema_find_id(schema, column->id ^ TU_COLUMN_ID_EXACT)
                  : -1;
    r->exact_name = own >= 0 ? m->layout->columns[own].name : name_of_exact(arena, schema, index);
    const char *type = table_column_type(&m->table, r->exact_name);
    r->exact = tu_arena_format(arena, "if(%s, %s, NULL)", is_rounded,
                               text_of(arena, &m->layout->columns[index]));
    if (type)
        r->exact =
            tu_arena_format(arena, "coalesce(%s, %s)", sql_name(arena, r->exact_name), r->exact);
    return !type || strcmp(type, "Nullable(String)") == 0;
}

static tu_status plan_column(migration *m, size_t index, tu_error *err)
{
    const job *j = &m->job;
    const ch_column *column = &m->layout->columns[index];
    tu_type next = decimal_that_computes(column->type.holds);
    const char *name = sql_name(j->arena, column->name);
    const char *rounding = tu_arena_format(j->arena, "round(" ELEMENT ", %d)", next.scale);
    const char *is_rounded =
        holds_any(j->arena, column, tu_arena_format(j->arena, ELEMENT " != %s", rounding));
    bool is_key = tu_schema_is_key(j->target->schema, index), rounds = false, overflows = false;
    if (next.scale < column->type.holds.scale)
        TU_TRY(table_has_rows(j, &m->table, is_rounded, &rounds, err));
    TU_TRY(holds_larger(m, column, next, &overflows, err));

    retyping r = {index, column->name, type_with_scalar(j->arena, &column->type, next), name};
    if (rounds)
        r.rounded =
            column->type.array
                ? tu_arena_format(j->arena, "arrayMap(" ELEMENT " -> %s, %s)", rounding, name)
                : tu_arena_format(j->arena, "round(%s, %d)", name, next.scale);
    /* Two keys must never become one. */
    if (is_key && (rounds || overflows))
        m->unfit_key = column->name;
    else if (!overflows && (!rounds || plan_exact(m, index, is_rounded, &r)))
        m->columns[m->count++] = r;
    else
        tu_log(j->sink->host, TU_LOG_WARNING,
               "column \"%s\" of \"%s\" stays %s, because some of its values do not fit %s; "
               "`trueup resync` gives it that type",
               column->name, j->name, column->type.wire, r.type);
    return TU_OK;
}

static tu_status plan_columns(migration *m, tu_error *err)
{
    const job *j = &m->job;
    const tu_schema *schema = j->target->schema;
    m->columns = tu_arena_alloc(j->arena, schema->column_count * sizeof *m->columns);
    for (size_t i = 0; i < schema->column_count; i++)
        if (migrate_is_due(j->sink, m->layout, &m->table, schema, i))
            TU_TRY(plan_column(m, i, err));
    return TU_OK;
}

static const retyping *retyping_of(const migration *m, const char *name)
{
    for (const retyping *r = m->columns; r < m->columns + m->count; r++)
        if (strcmp(r->name, name) == 0 || tu_text_equal(r->exact_name, name))
            return r;
    return NULL;
}

static bool adds_exact(const migration *m, const retyping *r)
{
    return r->exact_name && table_find_column(&m->table, r->exact_name) < 0;
}

/* The name of the constraint with which an attempt keeps other processes' rows out, or NULL. */
static const char *fence_in(const migration *m, const char *element)
{
    static const char keyword[] = "CONSTRAINT ";
    if (strncmp(element, keyword, strlen(keyword)) != 0)
        return NULL;
    const char *name = sql_unquote(m->job.arena, element + strlen(keyword), NULL);
    return strncmp(name, MIGRATION_PREFIX, strlen(MIGRATION_PREFIX)) == 0 ? name : NULL;
}

/* The table's own definition, with the new types and columns, and without its floor. */
static const char *write_elements(const migration *m)
{
    static const char floor[] = "CONSTRAINT trueup_floor ";
    tu_arena *arena = m->job.arena;
    words elements = table_elements(arena, &m->table);
    tu_buffer sql = {0};
    for (size_t i = 0; i < elements.count; i++) {
        const char *element = elements.items[i], *rest = NULL;
        const char *name = *element == '`' ? sql_unquote(arena, element, &rest) : "";
        const retyping *r = rest ? retyping_of(m, name) : NULL;
        bool is_version = strcmp(name, m->layout->version) == 0;
        for (const retyping *each = m->columns; is_version && each < m->columns + m->count; each++)
            if (adds_exact(m, each))
                tu_buffer_printf(&sql, "%s Nullable(String), ", sql_name(arena, each->exact_name));
        if (r && strcmp(r->name, name) == 0)
            tu_buffer_printf(
                &sql, "%s %s%s, ", sql_name(arena, name), r->type,
                rest + TU_MIN(strlen(rest), 1 + strlen(table_column_type(&m->table, name))));
        else if (strncmp(element, floor, strlen(floor)) != 0 && !fence_in(m, element))
            tu_buffer_printf(&sql, "%s, ", element);
    }
    return keep_text(arena, &sql);
}

/* FINAL decides which of two rows with one version wins, but leaves out the tombstones. */
static const char *copy_statement(const migration *m)
{
    const job *j = &m->job;
    tu_buffer names = {0}, values = {0};
    for (size_t i = 0; i < m->table.column_names.count; i++) {
        const char *name = m->table.column_names.items[i];
        const retyping *r = retyping_of(m, name);
        if (table_computes_column(&m->table, i))
            continue;
        tu_buffer_printf(&names, "%s%s", names.size ? ", " : "", sql_name(j->arena, name));
        tu_buffer_add_text(&values, values.size ? ", " : "");
        if (r && strcmp(r->name, name) == 0)
            tu_buffer_printf(&values, "CAST(%s, %s)", r->rounded, sql_literal(j->arena, r->type));
        else
            tu_buffer_add_text(&values, r ? r->exact : sql_name(j->arena, name));
    }
    for (const retyping *r = m->columns; r < m->columns + m->count; r++)
        if (adds_exact(m, r)) {
            tu_buffer_printf(&names, ", %s", sql_name(j->arena, r->exact_name));
            tu_buffer_printf(&values, ", %s", r->exact);
        }
    const char *rows = tu_arena_format(j->arena, "SELECT %s FROM %s", keep_text(j->arena, &values),
                                       table_sql(j, j->name));
    const char *deleted = sql_name(j->arena, m->layout->deleted);
    return tu_arena_format(j->arena,
                           "INSERT INTO %s (%s) SETTINGS output_format_decimal_trailing_zeros = 0 "
                           "%s FINAL WHERE %s = 0 UNION ALL %s WHERE %s = 1",
                           table_sql(j, j->shadow_name), keep_text(j->arena, &names), rows, deleted,
                           rows, deleted);
}

static tu_status is_complete_copy(const migration *m, const ch_table *shadow, bool *is_complete,
                                  tu_error *err)
{
    const job *j = &m->job;
    const ch_table *tables[] = {&m->table, shadow};
    const char *sums[2];
    for (size_t i = 0; i < TU_COUNT(tables); i++) {
        result r;
        const char *sql =
            tu_arena_format(j->arena, "SELECT toString((count(), sum(%s))) FROM %s FINAL",
                            sql_name(j->arena, m->layout->version), table_sql(j, tables[i]->name));
        TU_TRY(consistent_select(j->sink, j->arena, tables[i], 1, &r, sql, err));
        sums[i] = r.rows ? r.cells[0] : "";
    }
    *is_complete = strcmp(sums[0], sums[1]) == 0;
    return TU_OK;
}

/* A large table may take longer than a request may, and the server then goes on by itself. */
static tu_status copy_rows(const migration *m, const ch_table *shadow, tu_error *err)
{
    const job *j = &m->job;
    const transport *t = j->sink->transport;
    tu_status st = job_fill_shadow(j, &m->table, shadow, copy_statement(m), err);
    /* Trying again would hold up all other tables, and fail alike. */
    if (st == TU_E_RETRY && (t->code == CH_MEMORY_LIMIT || t->code == CH_NOT_ENOUGH_SPACE))
        return err->status = TU_E_TABLE;
    if (st != TU_E_RETRY || t->code)
        return st;
    tu_error failure = *err;
    bool has_continued = false, is_complete;
    while ((st = sink_await(j->sink, j->id, err)) != TU_OK && t->code == CH_QUERY_IS_RUNNING) {
        has_continued = true;
        TU_TRY(tu_sleep(j->sink->host, AWAIT_MS, err));
    }
    TU_TRY(st);
    if (has_continued)
        TU_TRY(is_complete_copy(m, shadow, &is_complete, err));
    *err = failure;
    return !has_continued ? TU_E_RETRY : is_complete ? TU_OK : (err->status = TU_E_TABLE);
}

static tu_status list_shadows(const job *j, result *names, tu_error *err)
{
    return sink_select(
        j->sink, j->arena, 1, names, err,
        "SELECT name FROM system.tables WHERE database = %s AND startsWith(name, %s)",
        sql_literal(j->arena, j->sink->database),
        sql_literal(j->arena, name_of_migration(j->arena, j->name)));
}

static tu_status drop_other_shadows(const job *j, tu_error *err)
{
    result shadows;
    TU_TRY(list_shadows(j, &shadows, err));
    for (size_t i = 0; i < shadows.rows; i++)
        if (strncmp(shadows.cells[i], j->shadow_name, strlen(j->shadow_name)) != 0)
            RUN(j, err, "DROP TABLE IF EXISTS %s SYNC", table_on_cluster(j, shadows.cells[i]));
    return TU_OK;
}

static tu_status add_fence(const job *j, const char *storage, tu_error *err)
{
    return job_run(j, err, "ALTER TABLE %s ADD CONSTRAINT %s CHECK 0", on_each_shard(j, storage),
                   sql_name(j->arena, j->shadow_name));
}

static tu_status stabilize_sharding_key(const job *j, ch_table table, tu_error *err)
{
    const char *moves;
    table.sharding_key = sharding_stabilized(j->arena, &table, &moves);
    return moves ? create_distributed(j, j->name, table.storage, &table, err) : TU_OK;
}

/* The sharding key is replaced at once if no row would move. Other processes may write such a row
 * at any time, so a shared table is copied behind a fence in any case. */
static tu_status plan_shards(migration *m, tu_error *err)
{
    const job *j = &m->job;
    const char *moves;
    sharding_stabilized(j->arena, &m->table, &moves);
    m->reshards = moves && j->target->shared;
    if (!moves || m->reshards)
        return TU_OK;
    TU_TRY(table_has_rows(j, &m->table, moves, &m->reshards, err));
    if (m->reshards)
        return TU_OK;
    TU_TRY(distributed_await_shards(j->sink, err));
    return stabilize_sharding_key(j, m->table, err);
}

/* Keeps the rows of other processes out, and plans again for those that they have written. */
static tu_status fence_writers(const migration *m, migration *now, tu_error *err)
{
    const job *j = &m->job;
    TU_TRY(add_fence(j, m->table.storage, err));
    TU_TRY(shared_await_inserts(j, &m->table, err));
    TU_TRY(read_target(j, &now->table, NULL, err));
    now->count = 0;
    return plan_columns(now, err);
}

/* The old table is dropped on every replica, so rows that were acknowledged long ago would be left
 * with the only one that has the copy. */
static tu_status require_replicas(const migration *m, const char *name, tu_error *err)
{
    tu_buffer losses = {0};
    tu_status st =
        table_is_replicated(&m->table)
            ? replicas_check(m->job.sink, (const char *const[]){name, NULL}, &losses, err)
            : TU_OK;
    tu_buffer_free(&losses);
    if (st != TU_E_UNABLE)
        return st;
    err->status = TU_E_TABLE;
    return tu_error_wrap(err,
                         "the migration is postponed until a start at which all replicas are up");
}

static tu_status attempt(const migration *m, tu_error *err)
{
    const job *j = &m->job;
    const char *elements = write_elements(m);
    migration now = *m;
    ch_table shadow;
    TU_TRY(require_replicas(m, j->name, err));
    tu_log(j->sink->host, TU_LOG_INFO, "\"%s\" is copied inside ClickHouse, to %s", j->name,
           m->count
               ? "give its decimals types that do not overflow"
               : "move rows with far dates to shards that do not depend on the server's version");
    TU_TRY(distributed_await_shards(j->sink, err));
    TU_TRY(shadow_create_as(j, elements, err));
    TU_TRY(drop_other_shadows(j, err));
    TU_TRY(j->target->shared ? fence_writers(m, &now, err) : read_target(j, &now.table, NULL, err));
    /* An exchange of another attempt may have landed before its shadow was dropped. */
    if (now.count != m->count || now.table.floor != m->table.floor ||
        (m->count &&
         !migrate_is_due(j->sink, m->layout, &now.table, j->target->schema, m->columns[0].index)) ||
        strcmp(write_elements(&now), elements) != 0)
        return tu_error_set(err, TU_E_RETRY, "\"%s\" has changed while it was migrated", j->name);
    TU_TRY(table_read(j->sink, j->arena, j->shadow_name, &shadow, err));
    TU_TRY(copy_rows(&now, &shadow, err));
    TU_TRY(require_replicas(m, j->shadow_name, err));
    /* Until the Distributed table has its new sharding key, no row may pass it. The old key says
     * that all this is still to do, and doing it again does no harm. */
    if (m->reshards && j->target->shared)
        TU_TRY(add_fence(j, shadow.storage, err));
    TU_TRY(shadow_exchange(j, m->table.storage, shadow.storage, err));
    if (!m->reshards)
        return TU_OK;
    TU_TRY(distributed_check_exchange(j->sink, m->table.storage, err));
    return stabilize_sharding_key(j, now.table, err);
}

/* Ends whatever attempts there have been. A shadow that is left says that this is still to do, and
 * a fence is lifted only once its attempt can no longer exchange. */
static tu_status clean_up(const migration *m, tu_error *err)
{
    const job *j = &m->job;
    ch_table table;
    result shadows;
    TU_TRY(table_read(j->sink, j->arena, j->name, &table, err));
    TU_TRY(list_shadows(j, &shadows, err));
    if (shadows.rows) {
        TU_TRY(distributed_await_shards(j->sink, err));
        TU_TRY(distributed_check_exchange(j->sink, table.storage, err));
        TU_TRY(create_distributed(j, j->name, table.storage, &table, err));
    }
    if (shadows.rows && !j->target->shadow)
        TU_TRY(create_view(j, &table, err));
    for (size_t i = 0; i < shadows.rows; i++)
        RUN(j, err, "DROP TABLE IF EXISTS %s SYNC", table_on_cluster(j, shadows.cells[i]));
    words elements = table_elements(j->arena, &table);
    for (size_t i = 0; i < elements.count; i++)
        if (fence_in(m, elements.items[i]))
            RUN(j, err, "ALTER TABLE %s DROP CONSTRAINT IF EXISTS %s",
                on_each_shard(j, table.storage),
                sql_name(j->arena, fence_in(m, elements.items[i])));
    return TU_OK;
}

tu_status migrate_table(const job *j, const layout *l, const char **unfit_key, tu_error *err)
{
    /* The shadow keeps the table's definition, whatever the configuration says about new tables. */
    tu_target target = *j->target;
    tu_change change = {.size = sizeof change, .after = target.schema};
    migration m = {*j, l};
    target.config = &(table_options){0};
    m.job.target = &target;
    m.job.change = &change;
    m.job.shadow_name =
        tu_arena_format(j->arena, "%s%" PRId64 "_%d_", name_of_migration(j->arena, j->name),
                        tu_wall_micros(), getpid());
    TU_TRY(read_target(j, &m.table, NULL, err));
    change.floor = m.table.floor;
    TU_TRY(plan_columns(&m, err));
    TU_TRY(plan_shards(&m, err));
    *unfit_key = m.unfit_key;
    tu_status st = sink_classify_error(j->sink, j->target,
                                       m.count || m.reshards ? attempt(&m, err) : TU_OK, err);
    if (st == TU_OK)
        return clean_up(&m, err);
    /* Another process has dropped this attempt's shadow. */
    if (st == TU_E_RECOPY)
        return err->status = TU_E_RETRY;
    tu_error failure = *err;
    if (st == TU_E_TABLE)
        TU_TRY(clean_up(&m, err));
    *err = failure;
    return st;
}
