/* BigQuery's rules on datasets, row access policies and uploads that the emulator lacks. */
#include "bigquery/proxy.h"

#include <stdatomic.h>
#include <stdlib.h>

#define PROJECT "/bigquery/v2/projects/local/"

static atomic_bool hides_policies;
/* Takes the strictest reading where Google leaves a doubt. Release 1.0.0 does not pass that. */
static atomic_bool is_strict;

json_t *emulator_ask(const char *method, const json_t *body, const char *path, ...)
{
    tu_buffer address = {0};
    va_list arguments;
    va_start(arguments, path);
    tu_buffer_add_text(&address, PROJECT);
    tu_buffer_vprintf(&address, path, arguments);
    va_end(arguments);
    exchange x = {method, tu_buffer_text(&address)};
    char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    tu_buffer_add_text(&x.body, text ? text : "");
    json_t *reply = forward(&x) == 200 ? json_loadb(x.reply.data, x.reply.size, 0, NULL) : NULL;
    free(text);
    tu_buffer_free(&x.body);
    tu_buffer_free(&x.reply);
    tu_buffer_free(&address);
    return reply;
}

unsigned refuse_with(exchange *x, unsigned status, const char *reason, const char *message)
{
    return answer(x, status,
                  json_pack("{s{si s[{ss ss}]}}", "error", "code", (int)status, "errors", "reason",
                            reason, "message", message));
}

bool rules_order(const char *order)
{
    atomic_bool *flag = strcmp(order, "editor") == 0   ? &hides_policies
                        : strcmp(order, "strict") == 0 ? &is_strict
                                                       : NULL;
    if (flag)
        *flag = true;
    if (strcmp(order, "forget") == 0) {
        hides_policies = false;
        is_strict = false;
    }
    return flag;
}

/* The path of the first table that `sql` names as `PROJECT`.`DATASET`.`TABLE`, or NULL. */
static char *table_in(const char *sql)
{
    char dataset[1025], table[1025];
    const char *start = strstr(sql, "`local`.");
    return start && sscanf(start, "`local`.`%1024[^`]`.`%1024[^`]`", dataset, table) == 2
               ? tu_format("datasets/%s/tables/%s", dataset, table)
               : NULL;
}

/* The path of the table that the request drops or overwrites, or NULL. */
static char *table_replaced(const exchange *x, const json_t *request)
{
    static const char *const kinds[] = {"copy", "load", "query"};
    const json_t *configuration = json_object_get(request, "configuration");
    const char *sql = statement_of(request);
    for (size_t i = 0; i < TU_COUNT(kinds); i++) {
        const json_t *job = json_object_get(configuration, kinds[i]),
                     *to = json_object_get(job, "destinationTable");
        if (strcmp(text_at(job, "writeDisposition"), "WRITE_TRUNCATE") == 0)
            return tu_format("datasets/%s/tables/%s", text_at(to, "datasetId"),
                             text_at(to, "tableId"));
    }
    if (strcmp(x->method, "DELETE") == 0 && strstr(x->address, "/tables/") &&
        !strstr(x->address, "/_trueup_stage_"))
        return tu_strdup(x->address + strlen(PROJECT));
    return strstr(sql, "DROP TABLE") == sql || strstr(sql, "CREATE OR REPLACE TABLE") == sql
               ? table_in(sql)
               : NULL;
}

static void remove_policies(const char *table)
{
    json_t *list = emulator_ask("GET", NULL, "%s/rowAccessPolicies", table);
    const json_t *policies = json_object_get(list, "rowAccessPolicies");
    for (size_t i = 0; i < json_array_size(policies); i++)
        json_decref(emulator_ask(
            "DELETE", NULL, "%s/rowAccessPolicies/%s?force=true", table,
            text_at(json_object_get(json_array_get(policies, i), "rowAccessPolicyReference"),
                    "policyId")));
    json_decref(list);
}

static bool has_default_dataset(const json_t *request)
{
    const char *name = text_at(json_object_get(request, "defaultDataset"), "datasetId");
    json_t *dataset = *name ? emulator_ask("GET", NULL, "datasets/%s", name) : NULL;
    json_decref(dataset);
    return !*name || dataset;
}

/* A table that gets the dataset's partition expiration does not get its table expiration. */
static void inherit_partition_life(exchange *x, json_t *table)
{
    json_t *partitioning = json_object_get(table, "timePartitioning");
    json_t *dataset = emulator_ask("GET", NULL, "datasets/%s",
                                   text_at(json_object_get(table, "tableReference"), "datasetId"));
    json_t *life = json_object_get(dataset, "defaultPartitionExpirationMs");
    if (life && !json_object_get(partitioning, "expirationMs"))
        json_object_set(partitioning, "expirationMs", life);
    if (life && !json_object_get(table, "expirationTime"))
        json_object_set_new(table, "expirationTime", json_null());
    char *text = json_dumps(table, JSON_COMPACT);
    x->body.size = 0;
    tu_buffer_add_text(&x->body, text);
    free(text);
    json_decref(dataset);
}

unsigned rules_before(exchange *x, json_t *request)
{
    if (is_strict && strstr(x->address, "uploadType=resumable") && request &&
        !exchange_header(x, "X-Upload-Content-Type"))
        return refuse_with(x, 400, "invalid", "The upload does not name its media type");
    /* Google does not say that a list of rows shows at once what DML has written. */
    if (is_strict && strstr(x->address, "/_trueup_changes_") && strstr(x->address, "/data?"))
        return answer(x, 200, json_pack("{ss}", "totalRows", "0"));
    if (hides_policies && strstr(x->address, "/rowAccessPolicies"))
        return refuse_with(x, 403, "accessDenied",
                           "Permission bigquery.rowAccessPolicies.list denied on table");
    if (!has_default_dataset(request))
        return refuse_with(x, 404, "notFound", "Not found: Dataset");
    if (json_object_get(request, "tableReference") && json_object_get(request, "timePartitioning"))
        inherit_partition_life(x, request);
    char *replaced = table_replaced(x, request);
    if (replaced)
        remove_policies(replaced);
    free(replaced);
    return 0;
}

void rules_after(json_t *reply)
{
    const char *sql = statement_of(reply);
    char *table = strstr(sql, "SELECT") == sql ? table_in(sql) : NULL;
    json_t *list = table ? emulator_ask("GET", NULL, "%s/rowAccessPolicies", table) : NULL;
    if (json_array_size(json_object_get(list, "rowAccessPolicies")))
        json_object_set_new(json_object_get(reply, "statistics"), "rowLevelSecurityStatistics",
                            json_pack("{sb}", "rowLevelSecurityApplied", true));
    /* Google does not say what `totalRows` is after DML, so nothing may depend on it. */
    if (is_strict && json_object_get(reply, "numDmlAffectedRows"))
        json_object_set(reply, "totalRows", json_object_get(reply, "numDmlAffectedRows"));
    json_decref(list);
    free(table);
}
