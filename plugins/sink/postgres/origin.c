/* Labels the sink's writes with their origin, and finds out whether a target is the origin of the
 * source's own rows. common/pg/origin.h gives the formats. */
#include "sink/postgres/sink.h"

#include "common/pg/origin.h"

#include <inttypes.h>
#include <stdlib.h>

/* Under this prefix and a target's name, the state table records the LSN of its last swap. */
#define SWAP_KEY "'swap/'"

/* Some providers revoke this right. Only a target that is replicated back needs it. */
static tu_status may_label(sink *s, bool *may, tu_error *err)
{
    PGresult *r;
    if (s->rights_of_pid != s->link.pid) {
        TU_TRY(pg_ask(
            &s->link, &r, err,
            "SELECT bool_and(has_function_privilege(oid, 'EXECUTE')) FROM pg_catalog.pg_proc "
            "WHERE proname = 'pg_logical_emit_message'",
            NULL));
        s->may_label = pg_bool(r, 0, 0);
        s->rights_of_pid = s->link.pid;
        PQclear(r);
    }
    *may = s->may_label;
    return TU_OK;
}

/* NULL unless the source is PostgreSQL. The caller frees it. */
static char *own_origin(const sink *s)
{
    return tu_text_equal(s->host->source_dialect, "postgres") ? s->host->source_origin(s->host)
                                                              : NULL;
}

/* For rows, `table` is the name in the source; for DDL, it is the name in the sink. */
static tu_status emit_label(sink *s, char kind, uint64_t offset, const char *table, tu_error *err)
{
    char *origin = own_origin(s), number[24];
    bool may = false;
    tu_status st = origin ? may_label(s, &may, err) : TU_OK;
    snprintf(number, sizeof number, "%" PRIu64, offset);
    if (may)
        st = pg_ask(
            &s->link, NULL, err,
            "SELECT pg_catalog.pg_logical_emit_message(true, '" ORIGIN_PREFIX "', "
            "CASE $1 WHEN 'r' THEN pg_catalog.format('r %s %s', $2::text, $3::jsonb || "
            "pg_catalog.jsonb_build_object('table', $4::text)) ELSE pg_catalog.format('d %s %s', "
            "coalesce(pg_catalog.to_regclass($4)::oid, 0), $3::jsonb) END)",
            (char[]){kind, '\0'}, number, origin, table, NULL);
    free(origin);
    return st;
}

tu_status origin_label_rows(sink *s, const tu_target *target, const tu_batch *batch, tu_error *err)
{
    if (target->shadow)
        return TU_OK;
    return emit_label(s, ORIGIN_OF_ROWS, batch->origins[0].log_offset, target->schema->qualified,
                      err);
}

tu_status origin_label_ddl(sink *s, const relation *altered, tu_error *err)
{
    return emit_label(s, ORIGIN_OF_DDL, 0, altered->sql, err);
}

tu_status origin_label_state(sink *s, tu_error *err)
{
    PGresult *r = NULL;
    char *origin = own_origin(s);
    if (!origin)
        return TU_OK;
    char *sql = tu_format(
        "SELECT quote_literal(label) FROM (SELECT jsonb_build_object('origin', $1::jsonb - 'via', "
        "'targets', jsonb_object_agg(substr(t.key, 8), t.value::jsonb -> 'table'))::text FROM %s t "
        "JOIN %s noted ON noted.key = 'sink/' || substr(t.key, 8) WHERE t.key LIKE 'target/%%') "
        "labels(label), pg_class WHERE oid = $2::regclass AND pg_has_role(relowner, 'USAGE') AND "
        "label IS DISTINCT FROM obj_description(oid, 'pg_class')",
        s->state, s->state);
    tu_status st = pg_ask(&s->link, &r, err, sql, origin, s->state, NULL);
    if (st == TU_OK && PQntuples(r))
        st =
            pg_run(&s->link, NULL, err, "COMMENT ON TABLE %s IS %s", s->state, PQgetvalue(r, 0, 0));
    PQclear(r);
    free(sql);
    free(origin);
    return st;
}

/* Gives a row if the target is one of the origins $1, or of those behind them. A physical copy of
 * an origin's database has its identity, but not its slot. A target that was made and is missing
 * was renamed or dropped, which the other pipeline is yet to replicate. */
static const char origin_query[] =
    "SELECT is_direct, to_regclass($4) IS NOT NULL FROM jsonb_path_query($1::jsonb, '$[*]') given,"
    " to_regclass($2) target, LATERAL (SELECT given, true UNION ALL SELECT behind, false FROM"
    "  jsonb_path_query(given, '$.via[*]') behind WHERE behind -> 'database' <> given -> 'database'"
    "  OR behind -> 'slot' <> given -> 'slot') origins(origin, is_direct) "
    "WHERE origin ->> 'database' = " PG_IDENTITY " AND EXISTS (SELECT FROM pg_replication_slots"
    "  WHERE slot_name = origin ->> 'slot' AND database = current_database())"
    " AND ($5 AND is_direct AND target IS NULL OR coalesce(origin ->> 'table' = $3, EXISTS ("
    "  SELECT FROM pg_publication p, pg_get_publication_tables(pubname) t WHERE pubname ="
    "  origin ->> 'publication' AND target IN (t.relid, pg_partition_root(t.relid))))) "
    "ORDER BY is_direct DESC LIMIT 1";

/* An epoch mixes the changes of several origins, so only a direct echo can be left out. */
static tu_status refuse_ring(const tu_target *target, tu_error *err)
{
    tu_error_fill(err, TU_E_TABLE,
                  "its changes have come from \"%s\" through two or more other pipelines, and "
                  "would loop forever",
                  target->name);
    return tu_error_hint(err, "Take the table out of one pipeline of the ring with \"exclude\". "
                              "Two pipelines in opposite directions do not loop.");
}

static tu_status check_may_label(sink *s, const tu_target *target, tu_error *err)
{
    bool may;
    TU_TRY(may_label(s, &may, err));
    if (may)
        return TU_OK;
    tu_error_fill(
        err, TU_E_TABLE,
        "another pipeline replicates \"%s\" back, and the sink's role may not label its writes",
        target->name);
    return tu_error_hint(err,
                         "In the sink, grant it EXECUTE on the functions pg_logical_emit_message.");
}

tu_status origin_inspect(sink *s, const tu_target *target, const relation *table, bool was_made,
                         tu_target_facts *facts, tu_error *err)
{
    PGresult *r;
    if (!target->origin)
        return TU_OK;
    char *qualified = tu_name_qualify(table->space, table->name);
    tu_status st = pg_ask(&s->link, &r, err, origin_query, target->origin, table->sql, qualified,
                          s->state, was_made ? "true" : "false", NULL);
    free(qualified);
    TU_TRY(st);
    bool is_ring = PQntuples(r) && !pg_bool(r, 0, 0), has_state = PQntuples(r) && pg_bool(r, 0, 1);
    facts->is_origin = PQntuples(r) && !is_ring;
    PQclear(r);
    if (is_ring)
        return refuse_ring(target, err);
    if (facts->is_origin)
        TU_TRY(check_may_label(s, target, err));
    if (!has_state)
        return TU_OK;
    char *sql = tu_format("SELECT max(value) FROM %s WHERE key = " SWAP_KEY " || $1", s->state);
    if ((st = pg_ask(&s->link, &r, err, sql, target->name, NULL)) == TU_OK) {
        facts->echo_after = (uint64_t)pg_int(r, 0, 0);
        PQclear(r);
    }
    free(sql);
    return st;
}

/* The lock separates the application's writes into those that the swap undoes and those that
 * follow. */
tu_status origin_record_swap(sink *s, const tu_target *target, const relation *table, tu_error *err)
{
    TU_TRY(pg_run(&s->link, NULL, err, "LOCK TABLE %s IN EXCLUSIVE MODE", table->sql));
    char *sql = tu_format("INSERT INTO %s VALUES (" SWAP_KEY " || $1, pg_current_wal_insert_lsn() "
                          "- '0/0' - 1, 0) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
                          s->state);
    tu_status st = pg_ask(&s->link, NULL, err, sql, target->name, NULL);
    free(sql);
    return st;
}
