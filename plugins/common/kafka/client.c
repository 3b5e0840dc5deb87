#include "common/kafka/client.h"

#include "common/kafka/registry.h"

#include <pthread.h>
#include <stdlib.h>
#include <strings.h>
#include <syslog.h>

/* Earlier versions send a nonce that newer brokers refuse. */
enum { SCRAM_FIXED = 0x02060100 };
/* librdkafka asks for a new token after four fifths of this. */
enum { TOKEN_LIFE_MS = 75000 };
enum { TLS_AUTO, TLS_ON, TLS_OFF };
enum { FIRST_SLICE_MS = 250, RESUMED_SLICE_MS = 2000, REFUSED_MS = 3000, CLOSE_SECONDS = 3 };

const char *const kafka_tls_choices[] = {"auto", "true", "false", NULL};
const char *const kafka_sasl_choices[] = {"plain", "scram-sha-256", "scram-sha-512", NULL};

static const char *brokers_of(const kafka_server *server)
{
    static const char scheme[] = "kafka://";
    return server->url + (strncmp(server->url, scheme, strlen(scheme)) ? 0 : strlen(scheme));
}

static bool is_local(const kafka_server *server)
{
    for (const char *at = brokers_of(server); *at; at += strcspn(at, ","), at += *at == ',') {
        size_t size = strcspn(at, ":,");
        if (!(size == strlen("localhost") && strncasecmp(at, "localhost", size) == 0) &&
            !(strncmp(at, "127.", 4) == 0 && strspn(at, "0123456789.") == size) &&
            strncmp(at, "[::1]", strlen("[::1]")) != 0)
            return false;
    }
    return true;
}

static bool uses_tls(const kafka_server *server)
{
    return server->tls == TLS_AUTO ? !is_local(server) || server->ca_file || server->cert_file
                                   : server->tls == TLS_ON;
}

static tu_status validate_property(const tu_node *property, tu_error *err)
{
    static const char *const kept[] = {"enable.idempotence",
                                       "acks",
                                       "request.required.acks",
                                       "enable.auto.commit",
                                       "enable.partition.eof",
                                       "auto.offset.reset",
                                       "group.id",
                                       "partition.assignment.strategy",
                                       "delivery.report.only.error",
                                       "allow.auto.create.topics"};
    char why[300];
    for (size_t i = 0; i < TU_COUNT(kept); i++)
        if (strcmp(kept[i], property->key) == 0) {
            tu_error_fill(
                err, TU_E_INVALID,
                "the property \"%s\" cannot be set, because the delivery guarantees depend on it",
                kept[i]);
            return tu_error_hint(err, "Remove it from \"properties\".");
        }
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_res_t result =
        rd_kafka_conf_set(conf, property->key, property->text, why, sizeof why);
    rd_kafka_conf_destroy(conf);
    return result == RD_KAFKA_CONF_OK ? TU_OK
                                      : tu_error_set(err, TU_E_INVALID, "\"properties\": %s", why);
}

tu_status kafka_validate(const kafka_server *server, tu_error *err)
{
    if (!*brokers_of(server) || strpbrk(brokers_of(server), "/@ ?")) {
        tu_error_fill(err, TU_E_INVALID, "\"url\" is not a list of brokers");
        return tu_error_hint(err, "Write kafka://HOST:PORT,HOST:PORT. A login goes under \"user\" "
                                  "and \"password\".");
    }
    if (!server->user != !server->password)
        return tu_error_set(err, TU_E_INVALID, "\"user\" and \"password\" must be set together");
    if (server->user && server->token_file)
        return tu_error_set(err, TU_E_INVALID, "give \"user\" or \"token_file\", not both");
    for (size_t i = 0; server->properties && i < server->properties->count; i++)
        TU_TRY(validate_property(server->properties->items[i], err));
    return registry_validate(server, err);
}

static bool is_permanent(rd_kafka_resp_err_t code, const char *text)
{
    /* librdkafka also calls it a failed login if the connection is lost during one. */
    return (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && !strstr(text, "Local: ")) ||
           (code == RD_KAFKA_RESP_ERR__SSL && strstr(text, "certificate"));
}

static void on_error(rd_kafka_t *rk, int code, const char *text, void *opaque)
{
    kafka *k = opaque;
    (void)rk;
    k->are_all_down |= code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
    k->was_cut_off = true;
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN && k->trouble)
        return;
    k->trouble = (rd_kafka_resp_err_t)code;
    snprintf(k->trouble_text, sizeof k->trouble_text, "%s", text);
}

/* librdkafka's warnings come again as errors of calls, with a remedy. */
static void on_log(const rd_kafka_t *rk, int level, const char *facility, const char *text)
{
    const kafka *k = rd_kafka_opaque(rk);
    if (k && k->host)
        tu_log(k->host, level == LOG_DEBUG ? TU_LOG_INFO : TU_LOG_DEBUG, "librdkafka: %s %s",
               facility, text);
}

/* Runs on a thread of librdkafka. Another program refreshes the file, and the brokers decide
 * whether its token has expired. */
static void on_token_due(rd_kafka_t *rk, const char *config, void *opaque)
{
    const char *path = ((const kafka *)opaque)->server->token_file;
    tu_buffer token = {0};
    (void)config;
    bool is_read = tu_buffer_add_file(&token, path);
    token.size = strcspn(tu_buffer_text(&token), "\r\n");
    /* librdkafka's own reason for a refusal quotes the token. */
    char unused[1];
    if (!is_read || !token.size)
        rd_kafka_oauthbearer_set_token_failure(
            rk, "the file that \"token_file\" names is empty or cannot be read");
    else if (rd_kafka_oauthbearer_set_token(rk, tu_buffer_text(&token),
                                            tu_wall_micros() / 1000 + TOKEN_LIFE_MS, "trueup", NULL,
                                            0, unused, sizeof unused))
        rd_kafka_oauthbearer_set_token_failure(
            rk, "the file that \"token_file\" names has a character that no token can have");
    tu_buffer_free(&token);
}

static void set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
    if (value)
        rd_kafka_conf_set(conf, name, value, NULL, 0);
}

rd_kafka_conf_t *kafka_configure(kafka *k, const char *const *defaults, const char *const *fixed)
{
    static const char *const protocols[] = {"plaintext", "ssl", "sasl_plaintext", "sasl_ssl"};
    static const char *const mechanisms[] = {"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"};
    const kafka_server *server = k->server;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    char *name = tu_format("trueup-%s", k->host->pipeline),
         *timeout = tu_format("%d", (int)TU_MIN(server->timeout, 300000));
    set(conf, "client.id", name);
    set(conf, "bootstrap.servers", brokers_of(server));
    set(conf, "security.protocol",
        protocols[uses_tls(server) + 2 * (server->user || server->token_file)]);
    set(conf, "ssl.ca.location", server->ca_file);
    set(conf, "ssl.certificate.location", server->cert_file);
    set(conf, "ssl.key.location", server->key_file);
    set(conf, "sasl.mechanisms", server->user ? mechanisms[server->sasl] : NULL);
    if (server->token_file) {
        set(conf, "sasl.mechanisms", "OAUTHBEARER");
        rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, on_token_due);
        rd_kafka_conf_enable_sasl_queue(conf, 1);
    }
    set(conf, "sasl.username", server->user);
    set(conf, "sasl.password", server->password);
    set(conf, "socket.timeout.ms", timeout);
    set(conf, "socket.connection.setup.timeout.ms", timeout);
    set(conf, "socket.keepalive.enable", "true");
    set(conf, "socket.nagle.disable", "true");
    set(conf, "reconnect.backoff.max.ms", "2000");
    for (; defaults && *defaults; defaults += 2)
        set(conf, defaults[0], defaults[1]);
    for (size_t i = 0; server->properties && i < server->properties->count; i++)
        set(conf, server->properties->items[i]->key, server->properties->items[i]->text);
    for (; fixed && *fixed; fixed += 2)
        set(conf, fixed[0], fixed[1]);
    set(conf, "allow.auto.create.topics", "false");
    set(conf, "log.queue", "true");
    rd_kafka_conf_set_opaque(conf, k);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_conf_set_log_cb(conf, on_log);
    free(name);
    free(timeout);
    return conf;
}

tu_status kafka_open(kafka *k, rd_kafka_type_t type, rd_kafka_conf_t *conf, tu_error *err)
{
    char why[400];
    k->trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
    k->are_all_down = false;
    if (!(k->rk = rd_kafka_new(type, conf, why, sizeof why))) {
        rd_kafka_conf_destroy(conf);
        return tu_error_set(err, TU_E_INVALID, "librdkafka refuses these options: %s", why);
    }
    rd_kafka_set_log_queue(k->rk, NULL);
    if (k->server->token_file)
        rd_kafka_error_destroy(rd_kafka_sasl_background_callbacks_enable(k->rk));
    return TU_OK;
}

static void *destroy(void *rk)
{
    rd_kafka_destroy_flags(rk, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    return NULL;
}

/* rd_kafka_destroy may block forever, for example after a topic was deleted. So it runs on a thread
 * that can be abandoned, and the plugin is linked so that it is never unloaded. */
void kafka_close(kafka *k)
{
    pthread_t thread;
    if (!k->rk)
        return;
    if (rd_kafka_type(k->rk) == RD_KAFKA_PRODUCER)
        rd_kafka_purge(k->rk, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT |
                                  RD_KAFKA_PURGE_F_NON_BLOCKING);
    if (pthread_create(&thread, NULL, destroy, k->rk) != 0)
        destroy(k->rk);
    else if (pthread_timedjoin_np(thread, NULL,
                                  &(struct timespec){time(NULL) + CLOSE_SECONDS, 0}) != 0)
        pthread_detach(thread);
    tu_map_free(&k->written);
    k->rk = NULL;
}

static const char *permanent_remedy(rd_kafka_resp_err_t code)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR__AUTHENTICATION:
        return "Check \"user\", \"password\" and \"sasl\", or \"token_file\".";
    case RD_KAFKA_RESP_ERR__SSL:
        return "Use the host names that are in the brokers' certificates, and set \"ca_file\" if a "
               "private CA signed them.";
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        return "Give the user the rights that docs/kafka.md lists.";
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
        return "Give the user the rights that docs/kafka.md lists, or set `transactions: false`.";
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
        return "Lower transaction.timeout.ms under \"properties\" to what the brokers allow.";
    case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
        return "Set \"session_timeout\" to what the brokers allow.";
    case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
        return "Other programs are in this group; stop them, or choose another \"group\".";
    case RD_KAFKA_RESP_ERR_NON_EMPTY_GROUP:
        return "Stop its other processes first.";
    default:
        return NULL;
    }
}

tu_status kafka_fail(kafka *k, rd_kafka_resp_err_t code, const char *doing, tu_error *err)
{
    if (k->host->cancelled(k->host))
        return tu_error_set(err, TU_E_CANCELLED, "cancelled");
    bool is_silent = code < RD_KAFKA_RESP_ERR_UNKNOWN && kafka_may_pass(code);
    bool is_reported = is_silent && k->trouble;
    const char *remedy = permanent_remedy(
        is_reported && is_permanent(k->trouble, k->trouble_text) ? k->trouble : code);
    /* The connection's age would make each repetition of the message look like a new error. */
    const char *text = is_reported ? k->trouble_text : rd_kafka_err2str(code),
               *age = strstr(text, " (after ");
    tu_error_fill(err, remedy ? TU_E_FAILED : TU_E_RETRY, "cannot %s: %.*s", doing,
                  (int)(age ? (size_t)(age - text) : strlen(text)), text);
    if (remedy && strstr(text, "SCRAM") && rd_kafka_version() < SCRAM_FIXED)
        remedy = "Check \"user\" and \"password\". From Kafka 4.0 on, SCRAM also needs librdkafka "
                 "2.6.1.";
    if (!remedy && is_silent)
        remedy = uses_tls(k->server)
                     ? "Check \"url\". For brokers without TLS, set `tls: false`."
                     : "Check \"url\", and whether the brokers want TLS or a login.";
    k->trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
    return tu_error_hint(err, "%s", remedy ? remedy : "");
}

bool kafka_may_pass(rd_kafka_resp_err_t code)
{
    static const rd_kafka_resp_err_t codes[] = {RD_KAFKA_RESP_ERR__TIMED_OUT,
                                                RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE,
                                                RD_KAFKA_RESP_ERR__MSG_TIMED_OUT,
                                                RD_KAFKA_RESP_ERR__TRANSPORT,
                                                RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN,
                                                RD_KAFKA_RESP_ERR__WAIT_COORD,
                                                RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE,
                                                RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
                                                RD_KAFKA_RESP_ERR_NOT_COORDINATOR,
                                                RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE,
                                                RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS};
    for (size_t i = 0; i < TU_COUNT(codes); i++)
        if (codes[i] == code)
            return true;
    return false;
}

bool kafka_waits(kafka *k, kafka_wait *w)
{
    int64_t longest = w->resumes ? RESUMED_SLICE_MS : TU_MIN(k->server->timeout, 300000);
    if (!w->since) {
        w->since = tu_clock_ms();
        w->slice_ms = (int)TU_MIN(TU_MAX(FIRST_SLICE_MS, 2 * k->answer_ms), longest);
        return true;
    }
    /* A try may fail at once. */
    rd_kafka_poll(k->rk, 10);
    w->slice_ms = (int)TU_MIN(2 * w->slice_ms, longest);
    bool is_refused = k->are_all_down && k->trouble == RD_KAFKA_RESP_ERR__TRANSPORT &&
                      strstr(k->trouble_text, "refused") && tu_clock_ms() - w->since > REFUSED_MS;
    return !k->host->cancelled(k->host) && tu_clock_ms() - w->since < k->server->timeout &&
           !is_refused && !is_permanent(k->trouble, k->trouble_text);
}

static tu_status ask_metadata(kafka *k, bool of_all, rd_kafka_topic_t *one,
                              const rd_kafka_metadata_t **metadata, tu_error *err)
{
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__TIMED_OUT;
    int64_t asked_at = 0;
    for (kafka_wait w = {0}; kafka_may_pass(code) && kafka_waits(k, &w);) {
        asked_at = tu_clock_ms();
        code = rd_kafka_metadata(k->rk, of_all, one, metadata, w.slice_ms);
    }
    if (code)
        return kafka_fail(k, code, "reach Kafka", err);
    k->answer_ms = tu_clock_ms() - asked_at;
    k->trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
    k->are_all_down = false;
    return TU_OK;
}

tu_status kafka_metadata(kafka *k, const char *topic, const rd_kafka_metadata_t **metadata,
                         tu_error *err)
{
    rd_kafka_topic_t *one = topic ? rd_kafka_topic_new(k->rk, topic, NULL) : NULL;
    tu_status st = ask_metadata(k, !topic, one, metadata, err);
    if (one)
        rd_kafka_topic_destroy(one);
    return st;
}

/* One request asks for all topics that have a handle. */
tu_status kafka_metadata_of(kafka *k, const tu_node *topics, const rd_kafka_metadata_t **metadata,
                            tu_error *err)
{
    rd_kafka_topic_t **handles = tu_alloc(topics->count * sizeof(rd_kafka_topic_t *));
    for (size_t i = 0; i < topics->count; i++)
        handles[i] = rd_kafka_topic_new(k->rk, topics->items[i]->text, NULL);
    tu_status st = ask_metadata(k, false, NULL, metadata, err);
    for (size_t i = 0; i < topics->count; i++)
        if (handles[i])
            rd_kafka_topic_destroy(handles[i]);
    free(handles);
    return st;
}

tu_status kafka_count_partitions(kafka *k, const char *topic, int *count, tu_error *err)
{
    const rd_kafka_metadata_t *metadata = NULL;
    TU_TRY(kafka_metadata(k, topic, &metadata, err));
    rd_kafka_resp_err_t code =
        metadata->topic_cnt == 1 ? metadata->topics->err : RD_KAFKA_RESP_ERR__BAD_MSG;
    *count = code ? 0 : metadata->topics->partition_cnt;
    rd_kafka_metadata_destroy(metadata);
    if (!code || code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        return TU_OK;
    kafka_fail(k, code, "inspect it", err);
    return tu_error_wrap(err, "topic %s", topic);
}

tu_status kafka_check(kafka *k, tu_report *report, tu_error *err)
{
    const rd_kafka_metadata_t *metadata = NULL;
    /* Any name will do, and all topics may be very many. */
    TU_TRY(kafka_metadata(k, "__consumer_offsets", &metadata, err));
    rd_kafka_metadata_destroy(metadata);
    if (!uses_tls(k->server) && !is_local(k->server))
        tu_report_add(report, TU_FINDING_WARNING, "Set `tls: true`.", NULL,
                      "rows%s travel to and from Kafka unencrypted",
                      k->server->user || k->server->token_file ? " and the login" : "");
    return TU_OK;
}
