#include "bigquery/proxy.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/faults.h"
#include "support/reply.h"
#include "support/serve.h"

static const struct settings {
    long lifetime, page, quota, loads, pages, expired;
    bool slow;
    char location[32], error[200];
} defaults = {3600, 4000, -1, .location = "US"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct settings now;
static json_t *failed_jobs; /* by id: those that never reached the emulator */
static const char *emulator_port;

const char *text_at(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

const char *statement_of(const json_t *request)
{
    const json_t *configuration = json_object_get(request, "configuration");
    return text_at(configuration ? json_object_get(configuration, "query") : request, "query");
}

unsigned answer(exchange *x, unsigned status, json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    x->reply.size = 0;
    tu_buffer_add_text(&x->reply, text);
    free(text);
    json_decref(json);
    return status;
}

static json_t *error_for(int code, bool of_job)
{
    size_t word = strcspn(now.error, " ");
    if (code == 499)
        return json_pack("{ss% ss}", "reason", now.error, word, "message", now.error + word);
    const char *reason = code == 402   ? "quotaExceeded"
                         : code == 403 ? of_job ? "jobRateLimitExceeded" : "rateLimitExceeded"
                         : code == 404 ? "notFound"
                         : code == 405 ? "accessDenied"
                         : code == 409 ? of_job ? "invalidQuery" : "duplicate"
                         : code == 401 ? "authError"
                         : code == 413 ? "bytesBilledLimitExceeded"
                         : code >= 500 ? of_job ? "jobBackendError" : "backendError"
                                       : "invalid";
    return json_pack("{ss ss}", "reason", reason, "message",
                     code == 409 && of_job
                         ? "Could not serialize access to table t due to concurrent update"
                         : "The proxy says so");
}

static unsigned refuse(exchange *x, int code)
{
    int status = code == 402 || code == 405 ? 403 : code == 413 || code == 499 ? 400 : code;
    return answer(
        x, (unsigned)status,
        json_pack("{s{si s[o]}}", "error", "code", status, "errors", error_for(code, false)));
}

unsigned forward_to(exchange *x, const char *port)
{
    CURL *curl = curl_easy_init();
    char *url = tu_format("http://127.0.0.1:%s%s", port, x->address);
    struct curl_slist *headers =
        curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), "Expect:");
    char *condition = x->connection && exchange_header(x, "If-Match")
                          ? tu_format("If-Match: %s", exchange_header(x, "If-Match"))
                          : NULL;
    headers = condition ? curl_slist_append(headers, condition) : headers;
    free(condition);
    struct curl_header *place;
    long status = 503;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, x->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, tu_buffer_text(&x->body));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)x->body.size);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, reply_append);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &x->reply);
    if (curl_easy_perform(curl) == CURLE_OK)
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (curl_easy_header(curl, "Location", 0, CURLH_HEADER, -1, &place) == CURLHE_OK)
        x->location = tu_strdup(place->value);
    curl_slist_free_all(headers);
    curl_easy_cleanup(curl);
    free(url);
    return (unsigned)status;
}

unsigned forward(exchange *x)
{
    return forward_to(x, emulator_port);
}

/* The emulator keeps each result as a table, and grows slow. */
static void forget_result(const json_t *reference)
{
    char *address = tu_format("/bigquery/v2/projects/%s/jobs/%s/delete",
                              text_at(reference, "projectId"), text_at(reference, "jobId"));
    exchange x = {.method = "DELETE", .address = address};
    forward(&x);
    tu_buffer_free(&x.body);
    tu_buffer_free(&x.reply);
    free(address);
}

static void amend_page(const exchange *x, const json_t *request, const struct settings *s,
                       json_t *page)
{
    if (s->slow && request) {
        json_object_set_new(page, "jobComplete", json_false());
        json_object_del(page, "rows");
        json_object_del(page, "pageToken");
        json_object_del(page, "totalRows");
        return;
    }
    if (!s->slow && json_is_true(json_object_get(page, "jobComplete")) &&
        !*text_at(page, "pageToken") && strcmp(x->method, "POST") == 0)
        forget_result(json_object_get(page, "jobReference"));
}

static unsigned pass_on(exchange *x, json_t *request, const struct settings *s)
{
    bool is_query = strstr(x->address, "/queries");
    bool lists_rows = strstr(x->address, "/data?") && !strstr(x->address, "maxResults=");
    char *address = tu_format((is_query && !request) || lists_rows ? "%s&maxResults=%ld" : "%s",
                              x->address, s->page);
    if (is_query && request) {
        json_object_set_new(request, "maxResults", json_integer(s->page));
        char *text = json_dumps(request, JSON_COMPACT);
        x->body.size = 0;
        tu_buffer_add_text(&x->body, text);
        free(text);
    }
    x->address = address;
    int64_t price = billing_price(statement_of(request));
    unsigned status = forward(x);
    json_t *reply =
        status == 200 ? json_loadb(x->reply.data, x->reply.size, JSON_ALLOW_NUL, NULL) : NULL;
    rules_after(reply);
    if (reply)
        billing_charge(price, reply);
    if (is_query && reply)
        amend_page(x, request, s, reply);
    if (s->slow && json_object_get(reply, "status") && strcmp(x->method, "GET") != 0)
        json_object_set_new(reply, "status", json_pack("{ss}", "state", "PENDING"));
    free(address);
    x->address = NULL;
    return reply ? answer(x, status, reply) : status;
}

static unsigned fail_job(exchange *x, json_t *request, int code)
{
    json_object_set_new(
        request, "status",
        json_pack("{ss so}", "state", "DONE", "errorResult", error_for(code, true)));
    json_object_set_new(failed_jobs, text_at(json_object_get(request, "jobReference"), "jobId"),
                        json_deep_copy(request));
    /* An upload learns of it as of one that it has sent before. */
    return strstr(x->address, "/upload/") ? refuse(x, 409) : answer(x, 200, json_incref(request));
}

/* What BigQuery would say and the emulator would not, or 0. It needs the lock. */
static unsigned judge(exchange *x, json_t *request, fault f)
{
    const json_t *reference = json_object_get(request, "jobReference"),
                 *configuration = json_object_get(request, "configuration");
    const json_t *query = configuration ? json_object_get(configuration, "query") : request;
    const char *looked_for = strstr(x->address, "/jobs/"),
               *most = text_at(query, "maximumBytesBilled");
    const char *location = reference                  ? text_at(reference, "location")
                           : *text_at(query, "query") ? text_at(query, "location")
                           : looked_for || strstr(x->address, "/queries/")
                               ? strstr(x->address, "location=")
                               : now.location;
    if (!tokens_accept(x)) {
        now.expired++;
        return refuse(x, 401);
    }
    if (f.kind == FAULT_REFUSE)
        return refuse(x, f.code);
    /* The emulator names US for every query. */
    if (!location || (!strstr(location, now.location) && !strstr(x->address, "/queries/")))
        return refuse(x, 404);
    if (*text_at(query, "query") && !json_is_false(json_object_get(query, "useLegacySql")))
        return refuse(x, 400);
    const json_t *failed =
        looked_for ? json_object_getn(failed_jobs, looked_for + 6, strcspn(looked_for + 6, "?"))
                   : json_object_get(failed_jobs, text_at(reference, "jobId"));
    if (failed)
        return looked_for ? answer(x, 200, json_deep_copy(failed)) : refuse(x, 409);
    if (*most && strtol(most, NULL, 10) < billing_price(text_at(query, "query")))
        return reference ? fail_job(x, request, 413) : refuse(x, 413);
    if (json_object_get(configuration, "load") && now.loads++ >= now.quota && now.quota >= 0)
        return refuse(x, 402);
    if (json_object_get(configuration, "load") &&
        !billing_allows_load(json_object_get(configuration, "load")))
        return refuse_with(
            x, 403, "quotaExceeded",
            "Quota exceeded: Your table exceeded quota for imports or query appends per table");
    now.pages += strstr(x->address, "/queries/") && strstr(x->address, "pageToken=");
    return f.kind != FAULT_LATE ? 0 : reference ? fail_job(x, request, f.code) : refuse(x, 500);
}

static unsigned serve_trueup(exchange *x)
{
    char *words = tu_format("%s %s %.4000s", x->method, x->address, tu_buffer_text(&x->body));
    json_t *request =
        strcmp(x->method, "POST") == 0 ? json_loadb(x->body.data, x->body.size, 0, NULL) : NULL;
    fault f = faults_meet(NULL, words);
    fault_wait(f);
    unsigned status = f.kind == FAULT_CUT ? CLOSE_CONNECTION : (unsigned)f.code;
    free(words);
    if (f.kind == FAULT_PROXY) {
        tu_buffer_add_text(&x->reply, "<html>A proxy's page</html>\n");
    } else if (f.kind != FAULT_CUT) {
        pthread_mutex_lock(&lock);
        status = judge(x, request, f);
        struct settings s = now;
        pthread_mutex_unlock(&lock);
        status = status ? status : analysis_refuse(x);
        status = status ? status : rules_before(x, request);
        status = status ? status : pass_on(x, request, &s);
    }
    fault_landed(f);
    json_decref(request);
    return f.kind == FAULT_LOSE ? CLOSE_CONNECTION : status;
}

static bool take_order(const char *order, tu_buffer *reply)
{
    const char *rest = order + strcspn(order, " ");
    long number = strtol(rest += *rest == ' ', NULL, 10);
    if (rules_order(order) || analysis_order(order, reply) || billing_order(order, reply) ||
        tokens_order(order, reply))
        return true;
    if (strncmp(order, "count ", strlen("count ")) == 0)
        tu_buffer_printf(reply, "%ld\n",
                         *rest == 'l'   ? now.loads
                         : *rest == 'p' ? now.pages
                                        : now.expired);
    else if (strncmp(order, "lifetime ", strlen("lifetime ")) == 0)
        now.lifetime = number;
    else if (strncmp(order, "location ", strlen("location ")) == 0)
        snprintf(now.location, sizeof now.location, "%s", rest);
    else if (strncmp(order, "error ", strlen("error ")) == 0)
        snprintf(now.error, sizeof now.error, "%s", rest);
    else if (strncmp(order, "page ", strlen("page ")) == 0)
        now.page = number;
    else if (strncmp(order, "quota ", strlen("quota ")) == 0)
        now.quota = number < 0 ? -1 : now.loads + number;
    else if (strcmp(order, "slow") == 0)
        now.slow = true;
    else if (strcmp(order, "forget") == 0)
        now = defaults;
    else
        return false;
    return true;
}

static unsigned respond(exchange *x)
{
    const char *text = tu_buffer_text(&x->body);
    bool is_order = strcmp(x->address, "/order") == 0;
    if (is_order && strncmp(text, "fault ", strlen("fault ")) == 0)
        return faults_order(text + strlen("fault "), &x->reply) ? 200 : 400;
    pthread_mutex_lock(&lock);
    unsigned status = !is_order                     ? tokens_serve(x, now.lifetime)
                      : take_order(text, &x->reply) ? 200
                                                    : 400;
    pthread_mutex_unlock(&lock);
    return status ? status : serve_trueup(x);
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("usage: bigquery-proxy PORT EMULATOR_PORT ANALYSER_PORT PUBLIC_KEY\n", stderr);
        return EXIT_FAILURE;
    }
    curl_global_init(CURL_GLOBAL_DEFAULT);
    now = defaults;
    failed_jobs = json_object();
    emulator_port = argv[2];
    analysis_use(argv[3]);
    tokens_trust(argv[4]);
    if (!serve((int)strtol(argv[1], NULL, 10), respond)) {
        perror("bigquery-proxy: cannot listen");
        return EXIT_FAILURE;
    }
    for (;;)
        pause();
}
