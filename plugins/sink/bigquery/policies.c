/* Row access policies. BigQuery removes them from a table that is dropped, or overwritten by a copy
 * or load job, and every reader of the table then sees all of its rows. DML keeps them. */
#include "sink/bigquery/sink.h"

/* roles/bigquery.dataEditor may not list policies, but the statistics of any query say whether it
 * has read a table that has some. */
static tu_status probe(sink *s, tu_arena *arena, const table *t, const char **names, tu_error *err)
{
    job j = {table_of_pipeline(&s->w, arena, "probe", random_name(arena)).name, 0,
             query_configuration(s, tu_arena_format(arena, "SELECT COUNT(*) FROM %s", t->sql))};
    json_object_set_new(json_object_get(j.configuration, "query"), "useQueryCache", json_false());
    tu_status st = job_start(s, &j, NULL, err);
    if (st == TU_OK)
        st = job_finish(s, &j, err);
    const json_t *security =
        json_object_get(json_object_get(j.seen, "statistics"), "rowLevelSecurityStatistics");
    if (json_is_true(json_object_get(security, "rowLevelSecurityApplied")))
        *names = "which this account may not list";
    job_clear(&j);
    return st;
}

typedef struct policy_list {
    item_taker public;
    tu_buffer names;
} policy_list;

static void take_policy(item_taker *self, const json_t *policy)
{
    tu_buffer *names = &((policy_list *)self)->names;
    tu_buffer_printf(names, "%s\"%s\"", names->size ? ", " : "",
                     text_at(json_object_get(policy, "rowAccessPolicyReference"), "policyId"));
}

tu_status row_policies(sink *s, tu_arena *arena, const table *t, const char **names, tu_error *err)
{
    policy_list list = {{take_policy}};
    tu_status st = api_list(s,
                            tu_arena_format(arena, "datasets/%s/tables/%s/rowAccessPolicies?",
                                            s->config->dataset, t->name),
                            "rowAccessPolicies", &list.public, err);
    *names = list.names.size ? keep_text(arena, &list.names) : NULL;
    return api_failed_with(s, "accessDenied") ? probe(s, arena, t, names, err) : st;
}

/* A policy may filter by any column, so each column must keep its name and type. */
static tu_status check_columns_stay(const task *work, const table *shadow, const char *policies,
                                    tu_error *err)
{
    for (const field *f = work->table.fields; f < work->table.fields + work->table.count; f++) {
        const field *next = field_named(shadow, f->name);
        if (next && strcmp(next->type, f->type) == 0)
            continue;
        tu_error_fill(err, TU_E_TABLE,
                      "the re-snapshot of %s %s its column \"%s\", and replacing the table would "
                      "remove its row access policies (%s)",
                      work->table.sql, next ? "changes the type of" : "lacks", f->name, policies);
        return tu_error_hint(err, "Revoke the readers' access to the table, drop the policies, run "
                                  "`trueup resync`, and then create the policies again.");
    }
    return TU_OK;
}

tu_status replace_rows(task *work, const table *shadow, const char *policies, tu_error *err)
{
    const char *names = "", *values = "";
    TU_TRY(check_columns_stay(work, shadow, policies, err));
    for (const field *f = shadow->fields; f < shadow->fields + shadow->count; f++) {
        const field *old = field_named(&work->table, f->name);
        if (!old)
            TU_TRY(column_add(work, f, NULL, err));
        else if (old->required && !f->required)
            TU_TRY(column_relax(work, old, err));
        names = tu_arena_format(work->arena, "%s%s%s", names, *names ? ", " : "",
                                task_name(work, f->name));
        values = tu_arena_format(work->arena, "%s%sn.%s", values, *values ? ", " : "",
                                 task_name(work, f->name));
    }
    tu_log(work->w->host, TU_LOG_INFO,
           "%s has row access policies (%s), so one statement replaces its rows, and it keeps its "
           "partitioning and clustering",
           work->table.sql, policies);
    return task_run(work, err,
                    "MERGE %s AS o USING %s AS n ON false WHEN NOT MATCHED BY SOURCE THEN DELETE "
                    "WHEN NOT MATCHED THEN INSERT (%s) VALUES (%s)",
                    work->table.sql, shadow->sql, names, values);
}
