/* Apache Doris as the sink: the stand-in of tests/doris, or the real server that TRUEUP_TEST_DORIS
 * names as http://user:password@host:8030. Either is read through its query endpoint.
 *
 * The stand-in takes the orders in doris/main.c and doris/faults.h, and these:
 *
 *     crash, start      its process, which loses the faults and the loads in flight
 *     backup, restore   all that it stores; it runs again after each
 *     relay [ORDER]     leads trueup to both of its ports through a network that fails
 *     empty             drops the database; a real server takes only this one */
#include <curl/curl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "doris/shared.h"
#include "runner/kafka.h"
#include "runner/pg_client.h"
#include "runner/script.h"
#include "runner/warehouse.h"
#include "support/postgres.h"
#include "support/relay.h"
#include "support/reply.h"

enum { FRONTEND, BACKEND };

static postgres_server store = {"doris"};
static process stand_in;
static int ports[2], relay_ports[2];
static relay *networks[2];
static const char *url, *user = DORIS_USER, *password = DORIS_PASSWORD, *database = "shop";
static bool is_real;
static CURL *curl;
static struct curl_slist *headers;

/* Makes the store's database `to` anew, as a copy of `from`. */
static void copy_store(const char *to, const char *from)
{
    process_end(&stand_in, SIGKILL);
    PGconn *admin = server_connect(store.port, "postgres");
    pg_value(admin,
             "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'doris'");
    pg_value(admin, textf("DROP DATABASE IF EXISTS %s (FORCE)", to));
    pg_value(admin, textf("CREATE DATABASE %s TEMPLATE %s", to, from));
    PQfinish(admin);
}

static void start(void)
{
    const char *log = scratch("doris-stand-in.log");
    if (is_real || process_runs(&stand_in))
        return;
    if (!process_runs(&store.process)) {
        server_start(&store, "wal_level=replica");
        copy_store("doris", "template0");
    }
    stand_in =
        process_start(&(launch){WORDS(built("tests/bin/doris-stand-in"), textf("%d", store.port),
                                      textf("%d", ports[FRONTEND]), textf("%d", ports[BACKEND]),
                                      textf("%d", relay_ports[BACKEND])),
                                .output = log});
    await_server(&stand_in, ports[FRONTEND], log);
}

static void post(const char *route, const char *body, tu_buffer *reply)
{
    long status = 0;
    start();
    curl_easy_setopt(curl, CURLOPT_URL, textf("%s%s", url, route));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (code != CURLE_OK || status != 200)
        test_fail("Doris: %s, status %ld\nfor: %.2000s\n%s", curl_easy_strerror(code), status, body,
                  file_read(scratch("doris-stand-in.log")));
}

/* Gives the reply's "data", which the caller releases, or NULL. */
static json_t *ask(const char *in, const char *sql, const char **failure)
{
    tu_buffer body = {0}, reply = {0};
    tu_buffer_printf(&body, "{\"limit\": %d, \"stmt\": ", DORIS_MOST_ROWS);
    tu_buffer_add_json(&body, sql, strlen(sql));
    tu_buffer_add_char(&body, '}');
    post(textf("/api/query/default_cluster/%s", in), tu_buffer_text(&body), &reply);
    json_t *all = json_read_exactly(reply.data, reply.size, NULL);
    json_t *data = json_object_get(all, "data");
    bool good = tu_text_equal(json_string_value(json_object_get(all, "code")), "0");
    if (!good)
        *failure = textf("%.4000s",
                         json_is_string(data) ? json_string_value(data) : tu_buffer_text(&reply));
    data = good ? json_incref(data) : NULL;
    json_decref(all);
    tu_buffer_free(&body);
    tu_buffer_free(&reply);
    return data;
}

static json_t *must_ask(const char *sql)
{
    const char *failure = "";
    json_t *data = ask("information_schema", sql, &failure);
    if (!data)
        test_fail("Doris: %s\nin: %.2000s", failure, sql);
    return data;
}

static json_t *rows_of(const json_t *data)
{
    return json_object_get(data, "data");
}

static const char *cell(const json_t *data, size_t row, size_t i)
{
    const json_t *value = json_array_get(json_array_get(rows_of(data), row), i);
    return json_is_true(value) ? "1" : json_is_false(value) ? "0" : json_string_value(value);
}

static const char *page(const char *sql, size_t offset)
{
    return textf("%s LIMIT %d OFFSET %zu", sql, DORIS_MOST_ROWS, offset);
}

static void add_lines(tu_buffer *lines, const json_t *data, const char *hidden)
{
    const json_t *meta = json_object_get(data, "meta");
    for (size_t row = 0; row < json_array_size(rows_of(data)); row++) {
        const char *bar = "";
        for (size_t i = 0; i < json_array_size(meta); i++) {
            const char *text = cell(data, row, i);
            if (tu_text_equal(json_string_value(json_object_get(json_array_get(meta, i), "name")),
                              hidden))
                continue;
            tu_buffer_printf(lines, "%s%s", bar, text ? text : "\\N");
            bar = "|";
        }
        tu_buffer_add_char(lines, '\n');
    }
}

static const char *query(const char *session, const char *given, const char **failure)
{
    const char *sql = plain_sql(text_replace_all(given, " Int32", " INT")), *in = database;
    bool in_pages = strncmp(sql, "SELECT ", strlen("SELECT ")) == 0 && !strstr(sql, " LIMIT ");
    tu_buffer lines = {0};
    (void)session;
    json_t *data = ask(in, sql, failure);
    if (!data && strstr(*failure, textf("Unknown database '%s'", database)))
        data = ask(in = "information_schema", sql, failure);
    if (in_pages && json_array_size(rows_of(data)) >= DORIS_MOST_ROWS) {
        json_decref(data);
        data = ask(in, page(sql, 0), failure);
    }
    for (size_t offset = DORIS_MOST_ROWS; data; offset += DORIS_MOST_ROWS) {
        add_lines(&lines, data, strstr(sql, "SELECT *") ? "_version" : "");
        if (!in_pages || json_array_size(rows_of(data)) < DORIS_MOST_ROWS)
            break;
        json_decref(data);
        data = ask(in, page(sql, offset), failure);
    }
    const char *text = data ? textf("%s", tu_buffer_text(&lines)) : NULL;
    json_decref(data);
    tu_buffer_free(&lines);
    return text;
}

static const char *tables(void)
{
    const char *failure = "", *names = "";
    json_t *data = ask("information_schema", textf("SHOW TABLES FROM `%s`", database), &failure);
    if (!data && !strstr(failure, "Unknown database"))
        test_fail("Doris: %s", failure);
    for (size_t i = 0; i < json_array_size(rows_of(data)); i++)
        if (strncmp(cell(data, i, 0), "trueup_", strlen("trueup_")) != 0)
            names = textf("%s%s" NAME_END, names, cell(data, i, 0));
    json_decref(data);
    return names;
}

/* Each with NAME_END; only those of that type, unless it is NULL. */
static const char *column_names(const char *target, const char *type)
{
    json_t *data = must_ask(textf("DESC `%s`.`%s`", database, target));
    tu_buffer names = {0};
    for (size_t i = 0; i < json_array_size(rows_of(data)); i++)
        if (strcmp(cell(data, i, 0), "_version") != 0 &&
            (!type || strcasecmp(cell(data, i, 1), type) == 0))
            tu_buffer_printf(&names, "%s" NAME_END, cell(data, i, 0));
    const char *text = textf("%s", tu_buffer_text(&names));
    tu_buffer_free(&names);
    json_decref(data);
    return text;
}

static column_list columns(const char *target)
{
    return warehouse_columns(column_names(target, NULL));
}

/* A FLOAT is read as a DOUBLE and rounded again, since some releases print too few digits. */
static void add_cell(tu_buffer *rows, const column *c, bool is_float, const char *text)
{
    char digits[32];
    if (text && is_float && isfinite(strtof(text, NULL))) {
        snprintf(digits, sizeof digits, "%.17g", strtof(text, NULL));
        text = digits;
    }
    warehouse_spell(rows, c, text);
}

static void dump(const char *target, const column_list *list, tu_buffer *rows)
{
    const char *floats = textf(NAME_END "%s", column_names(target, "float"));
    bool *is_float = tu_alloc(list->count + 1);
    tu_buffer sql = {0};
    for (size_t i = 0; i < list->count; i++) {
        is_float[i] = strstr(floats, textf(NAME_END "%s" NAME_END, list->items[i].detail));
        tu_buffer_printf(&sql, "%s CAST(%s`%s`%s AS STRING)", i ? "," : "SELECT",
                         is_float[i] ? "CAST(" : "", list->items[i].detail,
                         is_float[i] ? " AS DOUBLE)" : "");
    }
    tu_buffer_printf(&sql, " FROM (SELECT * FROM `%s`.`%s` ORDER BY", database, target);
    for (size_t i = 0; i < list->count; i++)
        tu_buffer_printf(&sql, "%s `%s`", i ? "," : "", list->items[i].detail);
    for (size_t offset = 0, count = DORIS_MOST_ROWS; count == DORIS_MOST_ROWS; offset += count) {
        json_t *data = must_ask(textf("%s) p", page(tu_buffer_text(&sql), offset)));
        count = json_array_size(rows_of(data));
        for (size_t row = 0; row < count; row++) {
            for (size_t i = 0; i < list->count; i++)
                add_cell(rows, &list->items[i], is_float[i], cell(data, row, i));
            tu_buffer_add_text(rows, ROW_END);
        }
        json_decref(data);
    }
    tu_buffer_free(&sql);
    free(is_float);
}

static const char *saved(void)
{
    const char *failure;
    if (!is_real && !process_runs(&stand_in))
        return NULL;
    json_t *data = ask(
        database, "SELECT `value` FROM `trueup_state_shop` WHERE `name` = 'stream/main'", &failure);
    const char *position = position_in(cell(data, 0, 0));
    json_decref(data);
    return position;
}

static const char *send_order(const char *text)
{
    tu_buffer reply = {0};
    post("/order", text, &reply);
    const char *answer = textf("%s", tu_buffer_text(&reply));
    tu_buffer_free(&reply);
    return answer;
}

static void use_relay(const char *text)
{
    if (!*text)
        writers_configure(textf("url: http://127.0.0.1:%d", relay_ports[FRONTEND]));
    for (size_t i = 0; *text && i < TU_COUNT(networks); i++)
        relay_order(networks[i], text);
}

static const char *order(const char *whole)
{
    const char *text = whole, *verb = script_word(&text);
    if (strcmp(verb, "empty") == 0) {
        json_decref(must_ask(textf("DROP DATABASE IF EXISTS `%s` FORCE", database)));
    } else if (is_real) {
        if (strcmp(whole, "relay") != 0)
            test_fail("only the stand-in takes the order \"%s\"", whole);
    } else if (strcmp(verb, "crash") == 0) {
        process_end(&stand_in, SIGKILL);
    } else if (strcmp(verb, "start") == 0) {
        start();
    } else if (strcmp(verb, "backup") == 0 || strcmp(verb, "restore") == 0) {
        copy_store(*verb == 'b' ? "backup" : "doris", *verb == 'b' ? "doris" : "backup");
        start();
    } else if (strcmp(verb, "relay") == 0) {
        use_relay(text);
    } else {
        return send_order(whole);
    }
    return "";
}

static void reset(void)
{
    if (!is_real)
        use_relay("heal");
    order(is_real ? "empty" : "forget");
}

static void use_real(const char *address)
{
    const char *login = strstr(address, "://"), *host = strrchr(address, '@');
    if (!login || !host)
        test_fail("TRUEUP_TEST_DORIS must read http://user:password@host:port");
    login += strlen("://");
    const char *colon = login + strcspn(login, ":@");
    url = textf("%.*s%s", (int)(login - address), address, host + 1);
    user = textf("%.*s", (int)(colon - login), login);
    password = colon < host ? textf("%.*s", (int)(host - colon - 1), colon + 1) : "";
    database = "trueup_test";
    is_real = true;
}

static void use_stand_in(void)
{
    server_create(&store);
    for (size_t i = 0; i < TU_COUNT(ports); i++) {
        ports[i] = free_port();
        relay_ports[i] = free_port();
        networks[i] = relay_new(relay_ports[i], ports[i]);
    }
    url = textf("http://127.0.0.1:%d", ports[FRONTEND]);
    setenv("SINK_PORT", textf("%d", ports[FRONTEND]), 1);
    setenv("SINK_BACKEND_PORT", textf("%d", ports[BACKEND]), 1);
}

static void open_side(void)
{
    const char *address = getenv("TRUEUP_TEST_DORIS");
    if (address && *address)
        use_real(address);
    else
        use_stand_in();
    setenv("SINK_PASSWORD", password, 1);
    headers = curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"),
                                OWN_HEADER ": 1");
    curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_USERNAME, user);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, password);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, reply_append);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)patience_ms());
}

static void close_side(void)
{
    process_end(&stand_in, SIGKILL);
    server_stop(&store, SIGQUIT);
}

static const char *config(void)
{
    return textf("plugin: doris\nurl: %s\nuser: %s\npassword: ${SINK_PASSWORD}\ndatabase: %s\n"
                 "flush_interval: 100ms\ntable_properties: {replication_num: 1}\n",
                 url, user, database);
}

static bool has(const char *feature)
{
    return strcmp(feature, "doris") == 0 || strcmp(feature, "warehouse") == 0 ||
           strcmp(feature, "server") == 0 || (strcmp(feature, "stand-in") == 0 && !is_real);
}

static void release(void)
{
}

const side doris_sink = {
    .name = "doris",
    .plugin = "doris",
    .open = open_side,
    .close = close_side,
    .reset = reset,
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
