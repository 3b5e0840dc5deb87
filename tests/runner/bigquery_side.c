/* BigQuery as the sink: the emulator local-bigquery behind tests/bigquery's proxy, or the service.
 * For that, TRUEUP_TEST_BIGQUERY names a service account's key file, and TRUEUP_TEST_BIGQUERY_TOKEN
 * holds a token by which the tests read.
 *
 * The emulator takes the orders in bigquery/proxy.h, and these:
 *
 *     crash, start      the proxy, which forgets its tokens
 *     backup, restore   all that it stores
 *     relay [ORDER]     leads trueup through a network that fails
 *     stages            counts the staging tables
 *     table NAME        gives its resource
 *     patch PATH JSON   changes a resource below the dataset; "." is the dataset
 *     policies NAME     lists a table's row access policies
 *     expiring          lists the tables that expire, or whose partitions do
 *     grant NAME        gives someone a role on that table
 *     age NAME HOURS    its change table was last merged so long ago
 *     empty             drops the dataset */
#include <curl/curl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "bigquery/proxy.h"
#include "runner/kafka.h"
#include "runner/script.h"
#include "runner/warehouse.h"
#include "support/relay.h"
#include "support/reply.h"

static process emulator, analyser, proxy;
static int emulator_port, analyser_port, port, relay_port;
static relay *network;
static const char *key_file, *project = "local", *dataset = "shop", *base;
static bool is_real;
static CURL *curl;
static struct curl_slist *headers;

static void start(void)
{
    if (!is_real && !process_runs(&emulator)) {
        emulator = process_start(&(launch){
            WORDS(getenv("TRUEUP_TEST_EMULATOR"), in_sources("tests/bigquery/emulator.py"),
                  "--host", "127.0.0.1", "--port", textf("%d", emulator_port), "--grpc-port",
                  textf("%d", free_port()), "--data-dir", scratch("bigquery")),
            .output = "/dev/null", .errors = scratch("emulator.log")});
        await_server(&emulator, emulator_port, scratch("emulator.log"));
    }
}

static void start_proxy(void)
{
    start();
    if (is_real || process_runs(&proxy))
        return;
    if (!process_runs(&analyser)) {
        analyser = process_start(&(launch){
            WORDS(getenv("TRUEUP_TEST_EMULATOR"), in_sources("tests/bigquery/analyser.py"),
                  textf("%d", analyser_port), textf("%d", emulator_port)),
            .output = scratch("analyser.log")});
        await_server(&analyser, analyser_port, scratch("analyser.log"));
    }
    proxy = process_start(&(launch){WORDS(built("tests/bin/bigquery-proxy"), textf("%d", port),
                                          textf("%d", emulator_port), textf("%d", analyser_port),
                                          scratch("account.pub")),
                                    .output = scratch("proxy.log")});
    await_server(&proxy, port, scratch("proxy.log"));
}

static long call(const char *method, const char *url, const char *body, tu_buffer *reply)
{
    long status = 0;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    if (!*body)
        curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    CURLcode code = curl_easy_perform(curl);
    if (code != CURLE_OK)
        test_fail("BigQuery: %s\n%s", curl_easy_strerror(code), file_read(scratch("emulator.log")));
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static const char *string_at(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

/* Takes `body` over. The caller releases the reply; without one, `*failure` says why. */
static json_t *api(const char *method, const char *path, json_t *body, const char **failure)
{
    tu_buffer reply = {0};
    char *text = body ? json_dumps(body, 0) : NULL;
    start();
    long status = call(method, textf("%s/bigquery/v2/projects/%s/%s", base, project, path),
                       text ? text : "", &reply);
    json_t *json =
        status / 100 == 2 ? json_loadb(reply.data, reply.size, JSON_ALLOW_NUL, NULL) : NULL;
    if (!json)
        *failure = textf("%.2000s", tu_buffer_text(&reply));
    tu_buffer_free(&reply);
    json_decref(body);
    free(text);
    return json;
}

/* The result's first page, with the rows of all. */
static json_t *ask(const char *sql, const char **failure)
{
    json_t *first = api("POST", "queries",
                        json_pack("{ss sb s{ss}}", "query", sql, "useLegacySql", false,
                                  "defaultDataset", "datasetId", dataset),
                        failure);
    json_t *page = json_incref(first), *rows = json_array();
    const json_t *job = json_object_get(first, "jobReference");
    while (page) {
        const char *token = string_at(page, "pageToken");
        json_array_extend(rows, json_object_get(page, "rows"));
        if (json_is_true(json_object_get(page, "jobComplete")) && !token)
            break;
        char *escaped = curl_easy_escape(curl, token ? token : "", 0);
        json_decref(page);
        page = api("GET",
                   textf("queries/%s?location=%s&pageToken=%s", string_at(job, "jobId"),
                         string_at(job, "location"), escaped),
                   NULL, failure);
        curl_free(escaped);
    }
    if (page && !is_real)
        json_decref(api("DELETE", textf("jobs/%s/delete", string_at(job, "jobId")), NULL, failure));
    json_object_set_new(page, "rows", rows);
    json_decref(first);
    return page;
}

static json_t *fields_of(const json_t *resource)
{
    return json_object_get(json_object_get(resource, "schema"), "fields");
}

static const char *cell(const json_t *result, size_t row, size_t i)
{
    return string_at(
        json_array_get(json_object_get(json_array_get(json_object_get(result, "rows"), row), "f"),
                       i),
        "v");
}

static bool is_own(const char *name)
{
    return strstr(" _version __deleted _op _row_hash _row_id _row_change ", textf(" %s ", name));
}

/* Its columns, each with NAME_END. */
static const char *column_names(const char *target, bool own)
{
    const char *failure, *names = "";
    json_t *resource = api("GET", textf("datasets/%s/tables/%s", dataset, target), NULL, &failure);
    for (size_t i = 0; i < json_array_size(fields_of(resource)); i++) {
        const char *name = string_at(json_array_get(fields_of(resource), i), "name");
        names = is_own(name) == own ? textf("%s%s" NAME_END, names, name) : names;
    }
    json_decref(resource);
    return names;
}

static const char *living(const char *target)
{
    return strstr(column_names(target, true), "__deleted")
               ? textf("(SELECT * FROM `%s` WHERE NOT __deleted)", target)
               : textf("`%s`", target);
}

static bool exists(const char *name)
{
    json_t *resource =
        api("GET", textf("datasets/%s/tables/%s", dataset, name), NULL, &(const char *){NULL});
    json_decref(resource);
    return resource;
}

/* What the shared scenarios do to a target that is a view is done to its tables. */
static const char *behind_view(const char *sql)
{
    static const char *const verbs[] = {"UPDATE ",      "DELETE FROM ",    "INSERT INTO ",
                                        "ALTER TABLE ", "TRUNCATE TABLE ", "DROP TABLE "};
    for (size_t i = 0; i < TU_COUNT(verbs); i++) {
        if (strncmp(sql, verbs[i], strlen(verbs[i])) != 0)
            continue;
        const char *rest = sql + strlen(verbs[i]),
                   *name = textf("%.*s", (int)strcspn(rest, " "), rest);
        if (!exists(textf("_trueup_rows_%s", name)))
            break;
        if (strstr(verbs[i], "DROP"))
            return textf("DROP VIEW %s; DROP TABLE _trueup_rows_%s; DROP TABLE _trueup_changes_%s",
                         name, name, name);
        return textf("%s_trueup_rows_%s", verbs[i], rest);
    }
    return sql;
}

/* The shared scenarios ask in ClickHouse's words. */
static const char *translate(const char *sql)
{
    sql = behind_view(sql);
    for (const char *end; (end = strstr(sql, "__current"));) {
        const char *name = end;
        while (name > sql && name[-1] != ' ')
            name--;
        sql = textf("%.*s%s%s", (int)(name - sql), sql,
                    living(textf("%.*s", (int)(end - name), name)), end + strlen("__current"));
    }
    return plain_sql(text_replace_all(sql, " Int32", " INT64"));
}

static const char *query(const char *session, const char *sql, const char **failure)
{
    json_t *result = ask(translate(sql), failure);
    tu_buffer lines = {0};
    (void)session;
    for (size_t row = 0; row < json_array_size(json_object_get(result, "rows")); row++) {
        for (size_t i = 0; i < json_array_size(fields_of(result)); i++)
            if (!strstr(sql, "SELECT *") ||
                !is_own(string_at(json_array_get(fields_of(result), i), "name")))
                tu_buffer_printf(&lines, "%s%s", i ? "|" : "",
                                 cell(result, row, i) ? cell(result, row, i) : "\\N");
        tu_buffer_add_char(&lines, '\n');
    }
    const char *text = result ? textf("%s", tu_buffer_text(&lines)) : NULL;
    tu_buffer_free(&lines);
    json_decref(result);
    return text;
}

static const char *tables_that(bool begin_so, const char *start_of_name)
{
    const char *failure, *names = "";
    json_t *list = api("GET", textf("datasets/%s/tables?maxResults=1000", dataset), NULL, &failure);
    for (size_t i = 0; i < json_array_size(json_object_get(list, "tables")); i++) {
        const char *name = string_at(
            json_object_get(json_array_get(json_object_get(list, "tables"), i), "tableReference"),
            "tableId");
        if ((strncmp(name, start_of_name, strlen(start_of_name)) == 0) == begin_so)
            names = textf("%s%s" NAME_END, names, name);
    }
    json_decref(list);
    return names;
}

static const char *tables(void)
{
    return tables_that(false, "_trueup_");
}

static column_list columns(const char *target)
{
    return warehouse_columns(column_names(target, false));
}

static void dump(const char *target, const column_list *list, tu_buffer *rows)
{
    const char *values = "", *failure = "";
    for (const column *c = list->items; c < list->items + list->count; c++)
        values = textf(c->form == FORM_MICROS ? "%s%sCAST(o.`%s` AS STRING)" : "%s%so.`%s`", values,
                       *values ? ", " : "", c->detail);
    json_t *result = ask(textf("SELECT %s FROM %s o", values, living(target)), &failure);
    if (!result)
        test_fail("cannot read %s: %s", target, failure);
    for (size_t row = 0; row < json_array_size(json_object_get(result, "rows")); row++) {
        for (size_t i = 0; i < list->count; i++)
            warehouse_spell(rows, &list->items[i], cell(result, row, i));
        tu_buffer_add_text(rows, ROW_END);
    }
    json_decref(result);
}

static const char *saved(void)
{
    const char *failure;
    json_t *result = ask("SELECT value FROM _trueup_state_shop WHERE name = 'stream/main' ORDER BY "
                         "sequence DESC LIMIT 1",
                         &failure);
    const char *position = position_in(cell(result, 0, 0));
    json_decref(result);
    return position;
}

static const char *send_order(const char *text)
{
    tu_buffer reply = {0};
    start_proxy();
    if (is_real || call("POST", textf("http://127.0.0.1:%d/order", port), text, &reply) != 200)
        test_fail("this BigQuery takes no order \"%s\"", text);
    const char *answer = textf("%s", tu_buffer_text(&reply));
    tu_buffer_free(&reply);
    return answer;
}

/* The emulator ends its jobs before it stops. */
static void copy_store(const char *from, const char *to)
{
    process_end(&proxy, SIGKILL);
    process_end(&emulator, SIGINT);
    folder_remove(scratch(to));
    process_expect(0, (launch){WORDS("cp", "-a", scratch(from), scratch(to))});
    start_proxy();
}

/* A line for each item of a list below the dataset to which `name_of` gives a name. */
static const char *listed(const char *path, const char *member,
                          const char *(*name_of)(const json_t *))
{
    const char *failure, *lines = "";
    json_t *list = api("GET", textf("datasets/%s/%s", dataset, path), NULL, &failure);
    for (size_t i = 0; i < json_array_size(json_object_get(list, member)); i++) {
        const char *name = name_of(json_array_get(json_object_get(list, member), i));
        lines = name ? textf("%s%s\n", lines, name) : lines;
    }
    json_decref(list);
    return lines;
}

static const char *policy_name(const json_t *policy)
{
    return string_at(json_object_get(policy, "rowAccessPolicyReference"), "policyId");
}

static const char *name_if_expiring(const json_t *table)
{
    return string_at(table, "expirationTime") ||
                   string_at(json_object_get(table, "timePartitioning"), "expirationMs")
               ? string_at(json_object_get(table, "tableReference"), "tableId")
               : NULL;
}

static void grant(const char *name)
{
    const char *failure;
    json_t *reply =
        api("POST", textf("datasets/%s/tables/%s:setIamPolicy", dataset, name),
            json_pack("{s{s[{ss s[s]}]}}", "policy", "bindings", "role",
                      "roles/bigquery.dataViewer", "members", "user:reader@example.com"),
            &failure);
    if (!reply)
        test_fail("cannot grant on %s: %s", name, failure);
    json_decref(reply);
}

static void patch(const char *text)
{
    const char *path = script_word(&text), *failure;
    json_t *reply =
        api("PATCH", textf(*path == '.' ? "datasets/%s" : "datasets/%s/%s", dataset, path),
            json_loads(text, 0, NULL), &failure);
    if (!reply)
        test_fail("cannot patch %s: %s", path, failure);
    json_decref(reply);
}

static const char *order(const char *whole)
{
    const char *text = whole, *verb = script_word(&text), *failure = "";
    if (strcmp(verb, "stages") == 0)
        return textf("%s\n", *tables_that(true, "_trueup_stage_") ? "some" : "none");
    if (strcmp(verb, "table") == 0) {
        json_t *resource =
            api("GET", textf("datasets/%s/tables/%s", dataset, text), NULL, &failure);
        char *printed = json_dumps(resource, JSON_COMPACT | JSON_SORT_KEYS);
        failure = printed ? textf("%s\n", printed) : failure;
        free(printed);
        json_decref(resource);
        return failure;
    }
    if (strcmp(verb, "policies") == 0)
        return listed(textf("tables/%s/rowAccessPolicies", text), "rowAccessPolicies", policy_name);
    if (strcmp(verb, "expiring") == 0)
        return listed("tables?maxResults=1000", "tables", name_if_expiring);
    if (strcmp(verb, "patch") == 0) {
        patch(text);
    } else if (strcmp(verb, "grant") == 0) {
        grant(text);
    } else if (strcmp(verb, "age") == 0) {
        const char *name = script_word(&text);
        patch(textf("tables/_trueup_changes_%s {\"labels\": {\"trueup_merged_at\": \"%lld\"}}",
                    name, tu_wall_micros() / 1000 - strtoll(text, NULL, 10) * 3600000));
    } else if (strcmp(verb, "empty") == 0) {
        for (patience p = {0}; *tables_that(true, ""); patience_spend(&p, failure))
            json_decref(
                api("DELETE", textf("datasets/%s?deleteContents=true", dataset), NULL, &failure));
    } else if (strcmp(verb, "crash") == 0) {
        process_end(&proxy, SIGKILL);
    } else if (strcmp(verb, "start") == 0) {
        start_proxy();
    } else if (!is_real && (strcmp(verb, "backup") == 0 || strcmp(verb, "restore") == 0)) {
        copy_store(*verb == 'b' ? "bigquery" : "backup", *verb == 'b' ? "backup" : "bigquery");
    } else if (strcmp(verb, "relay") != 0) {
        return send_order(whole);
    } else if (!is_real && *text) {
        relay_order(network, text);
    } else if (!is_real) {
        writers_configure(textf("url: http://127.0.0.1:%d", relay_port));
    }
    return "";
}

static void reset(void)
{
    if (!is_real) {
        relay_order(network, "heal");
        send_order("fault clear");
        send_order("forget");
        send_order("objections");
    }
    order("empty");
    json_decref(api("DELETE", textf("datasets/%s", dataset), NULL, &(const char *){NULL}));
}

static void write_credentials(const char *name, json_t *json)
{
    json_dump_file(json, scratch(name), 0);
    json_decref(json);
}

static json_t *external_account(const char *url, json_t *provider)
{
    return json_pack("{ss ss ss ss so}", "type", "external_account", "audience",
                     "//iam.example/pool", "subject_token_type",
                     "urn:ietf:params:oauth:token-type:jwt", "token_url", textf("%s/exchange", url),
                     "credential_source", provider);
}

/* trueup finds none of this machine's credentials, and a request for any other host than 127.0.0.1
 * ends at the proxy. */
static void confine_logins(void)
{
    const char *url = textf("http://127.0.0.1:%d", port);
    unsetenv("GOOGLE_APPLICATION_CREDENTIALS");
    unsetenv("GOOGLE_CLOUD_PROJECT");
    unsetenv("GOOGLE_CLOUD_QUOTA_PROJECT");
    setenv("CLOUDSDK_CONFIG", scratch("gcloud"), 1);
    setenv("http_proxy", url, 1);
    setenv("https_proxy", url, 1);
    setenv("no_proxy", "127.0.0.1", 1);
    setenv("SINK_URL", url, 1);
    setenv("SINK_PORT", textf("%d", port), 1);
    setenv("SINK_FILES", scratch(""), 1);
    write_credentials("user.json",
                      json_pack("{ss ss ss ss ss ss}", "type", "authorized_user", "client_id",
                                "gcloud", "client_secret", TOKEN_SECRET "-client", "refresh_token",
                                TOKEN_SECRET "-refresh", "quota_project_id", "payer", "token_uri",
                                textf("%s/token", url)));
    write_credentials("external.json", external_account(url, json_pack("{ss}", "file", "subject")));
    write_credentials(
        "external-url.json",
        external_account(url, json_pack("{ss s{ss} s{ss ss}}", "url",
                                        textf("%s/identity/?for=pool", url), "headers", "Metadata",
                                        "True", "format", "type", "json",
                                        "subject_token_field_name", "id_token")));
}

static void use_emulator(void)
{
    const char *python = getenv("TRUEUP_TEST_EMULATOR");
    if (!python || access(python, X_OK) != 0)
        test_skip_all("the emulator of BigQuery is not installed; scripts/setup --tests needs "
                      "micromamba for it");
    if (access(textf("%.*s/../zetasql.compiled", (int)(strrchr(python, '/') - python), python),
               R_OK) != 0)
        test_skip_all("GoogleSQL's analyser is not installed; run scripts/setup --tests");
    emulator_port = free_port();
    analyser_port = free_port();
    network = relay_new(relay_port = free_port(), port = free_port());
    base = textf("http://127.0.0.1:%d", emulator_port);
    process_expect(0, (launch){WORDS("openssl", "genpkey", "-algorithm", "RSA", "-out",
                                     scratch("account.pem"))});
    process_expect(0, (launch){WORDS("openssl", "pkey", "-in", scratch("account.pem"), "-pubout",
                                     "-out", scratch("account.pub"))});
    json_t *key = json_pack("{ss ss ss ss ss}", "client_email", ACCOUNT, "private_key_id", "1",
                            "private_key", file_read(scratch("account.pem")), "project_id", project,
                            "token_uri", textf("http://127.0.0.1:%d/token", port));
    write_credentials("account.json", key);
    key_file = scratch("account.json");
    confine_logins();
}

static void open_side(void)
{
    headers = curl_slist_append(NULL, "Content-Type: application/json");
    if ((is_real = (key_file = getenv("TRUEUP_TEST_BIGQUERY")))) {
        json_t *key = json_load_file(key_file, 0, NULL);
        if (!string_at(key, "project_id") || !getenv("TRUEUP_TEST_BIGQUERY_TOKEN"))
            test_fail("TRUEUP_TEST_BIGQUERY must name a key file, and TRUEUP_TEST_BIGQUERY_TOKEN "
                      "hold a token");
        project = textf("%s", string_at(key, "project_id"));
        dataset = "trueup_test";
        base = "https://bigquery.googleapis.com";
        headers = curl_slist_append(
            headers, textf("Authorization: Bearer %s", getenv("TRUEUP_TEST_BIGQUERY_TOKEN")));
        json_decref(key);
    } else {
        use_emulator();
    }
    setenv("SINK_PASSWORD", TOKEN_SECRET, 1);
    setenv("SINK_KEY", key_file, 1);
    curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, reply_append);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)patience_ms());
}

static void close_side(void)
{
    process_end(&proxy, SIGKILL);
    process_end(&analyser, SIGKILL);
    process_end(&emulator, SIGKILL);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
}

static const char *config(void)
{
    return textf(
        "plugin: bigquery\ndataset: %s\ncredentials: ${SINK_KEY}\nflush_interval: 300ms\n%s",
        dataset, is_real ? "" : textf("url: http://127.0.0.1:%d\n", port));
}

static bool has(const char *feature)
{
    return strstr(is_real ? " bigquery warehouse server " : " bigquery warehouse server stand-in ",
                  textf(" %s ", feature));
}

/* Also of a statement whose failure trueup only logs. */
static void finish(void)
{
    const char *objections = is_real ? "" : send_order("objections");
    if (*objections)
        test_fail("GoogleSQL's analyser has refused:\n%s", objections);
}

static void release(void)
{
}

const side bigquery_sink = {
    .name = "bigquery",
    .plugin = "bigquery",
    .open = open_side,
    .close = close_side,
    .reset = reset,
    .finish = finish,
    .config = config,
    .query = query,
    .has = has,
    .order = order,
    .tables = tables,
    .dump = dump,
    .columns = columns,
    .release = release,
    .saved = saved,
};
