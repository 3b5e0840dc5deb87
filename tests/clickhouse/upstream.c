#include "clickhouse/upstream.h"

#include <curl/curl.h>
#include <microhttpd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/clickhouse.h"
#include "support/reply.h"

#define SLEEPER "SELECT sleep(0.02) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null"

static pthread_key_t handle_key;

__attribute__((constructor)) static void begin(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    pthread_key_create(&handle_key, curl_easy_cleanup);
}

/* Those of one hop stay behind. */
static bool is_passed_on(const char *header)
{
    static const char *const hops[] = {"Host", "Connection",     "Keep-Alive",       "Expect",
                                       "Date", "Content-Length", "Transfer-Encoding"};
    for (size_t i = 0; i < TU_COUNT(hops); i++)
        if (strcasecmp(header, hops[i]) == 0)
            return false;
    return true;
}

static enum MHD_Result copy_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    struct curl_slist **list = context;
    char *line = tu_format("%s: %s", name, value);
    (void)kind;
    if (is_passed_on(name))
        *list = curl_slist_append(*list, line);
    free(line);
    return MHD_YES;
}

unsigned upstream_pass(int port, exchange *x, const char *more)
{
    CURL *curl = pthread_getspecific(handle_key);
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    char *url = tu_format("http://127.0.0.1:%d%s%s", port, x->address, more);
    long status = 0;
    if (!curl)
        pthread_setspecific(handle_key, curl = curl_easy_init());
    if (x->connection)
        MHD_get_connection_values(x->connection, MHD_HEADER_KIND, copy_header, &headers);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, tu_buffer_text(&x->body));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)x->body.size);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, reply_append);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &x->reply);
    /* Refused for a new connection, the request has not run. libcurl also says so if the node has
     * died during the request on an old one. A balancer would send that again too. */
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    for (struct curl_header *h = NULL;
         status && (h = curl_easy_nextheader(curl, CURLH_HEADER, -1, h));)
        if (is_passed_on(h->name))
            tu_buffer_printf(&x->headers, "%s: %s\n", h->name, h->value);
    x->breaks_off = status && code != CURLE_OK;
    curl_slist_free_all(headers);
    free(url);
    return code == CURLE_COULDNT_CONNECT ? UPSTREAM_DOWN : (unsigned)status;
}

/* A statement of the proxy's own. `parameter` is `id` in its address. */
static unsigned ask(int port, const char *parameter, const char *id, const char *sql,
                    tu_buffer *reply)
{
    char *escaped = curl_easy_escape(NULL, id, 0),
         *password = curl_easy_escape(NULL, CLICKHOUSE_PASSWORD, 0);
    /* A statement can replace only one of its own user. */
    char *more =
        tu_format("?user=" CLICKHOUSE_USER "&password=%s&%s=%s", password, parameter, escaped);
    exchange x = {.address = "/"};
    tu_buffer_add_text(&x.body, sql);
    unsigned status = upstream_pass(port, &x, more);
    if (reply)
        tu_buffer_add(reply, x.reply.data, x.reply.size);
    tu_buffer_free(&x.body);
    tu_buffer_free(&x.reply);
    tu_buffer_free(&x.headers);
    curl_free(escaped);
    curl_free(password);
    free(more);
    return status;
}

typedef struct sleeper {
    int port;
    const char *id;
    atomic_bool has_ended;
} sleeper;

static void *sleep_on_node(void *context)
{
    sleeper *s = context;
    ask(s->port, "query_id", s->id, SLEEPER, NULL);
    s->has_ended = true;
    return NULL;
}

static bool await_sleeper(sleeper *s)
{
    tu_buffer found = {0};
    for (; !s->has_ended && strcmp(tu_buffer_text(&found), "1\n") != 0; usleep(2000)) {
        found.size = 0;
        ask(s->port, "param_id", s->id,
            "SELECT 1 FROM system.processes WHERE query_id = {id:String} AND query = '" SLEEPER "'",
            &found);
    }
    tu_buffer_free(&found);
    return !s->has_ended;
}

unsigned upstream_hold(int port, exchange *x, const char *id, fault f)
{
    sleeper s = {.port = port, .id = id};
    pthread_t thread;
    unsigned status = CLOSE_CONNECTION;
    if (!id) {
        fault_wait(f);
        return upstream_pass(port, x, "");
    }
    pthread_create(&thread, NULL, sleep_on_node, &s);
    bool has_slept = await_sleeper(&s);
    if (has_slept)
        fault_wait(f);
    if (!has_slept || !s.has_ended)
        status = upstream_pass(port, x, has_slept ? "&replace_running_query=1" : "");
    if (!s.has_ended)
        ask(port, "param_id", id,
            "KILL QUERY WHERE query_id = {id:String} AND query = '" SLEEPER "'", NULL);
    pthread_join(thread, NULL);
    return status;
}
