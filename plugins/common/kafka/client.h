/* A librdkafka client whose calls can be cancelled, and the options for connecting to a cluster. */
#ifndef COMMON_KAFKA_CLIENT_H
#define COMMON_KAFKA_CLIENT_H

#include "common/http/client.h"

#include <jansson.h>
#include <librdkafka/rdkafka.h>

typedef struct kafka_server {
    const char *url, *user, *password;
    int tls, sasl;
    const char *ca_file, *cert_file, *key_file, *token_file;
    int64_t timeout, min_insync_replicas;
    const tu_node *properties;
    http_server registry; /* its `url` may be a list */
    const char *registry_token;
    const tu_node *registry_headers;
} kafka_server;

extern const char *const kafka_tls_choices[], *const kafka_sasl_choices[];

/* For a configuration whose first member is a kafka_server. */
#define KAFKA_AT(member) .offset = offsetof(kafka_server, member)
/* clang-format off */
#define KAFKA_OPTIONS                                                                              \
    {"url", TU_OPT_STRING, TU_OPT_REQUIRED, KAFKA_AT(url),                                         \
     .help = "The brokers: kafka://HOST:9092, and more as ,HOST:PORT."},                           \
    {"tls", TU_OPT_CHOICE, KAFKA_AT(tls), .fallback = "auto", .choices = kafka_tls_choices,        \
     .help = "auto uses TLS, unless every broker is on this machine and no TLS file is configured."}, \
    {"ca_file", TU_OPT_PATH, KAFKA_AT(ca_file),                                                    \
     .help = "The CA certificates to trust, in PEM. Default: the system's."},                          \
    {"cert_file", TU_OPT_PATH, KAFKA_AT(cert_file), .help = "A client certificate, in PEM."},      \
    {"key_file", TU_OPT_PATH, KAFKA_AT(key_file), .help = "The private key of the client certificate, in PEM."},             \
    {"user", TU_OPT_STRING, KAFKA_AT(user), .help = "For SASL."},                                  \
    {"password", TU_OPT_STRING, TU_OPT_SECRET, KAFKA_AT(password), .help = "The user's password."},         \
    {"sasl", TU_OPT_CHOICE, KAFKA_AT(sasl), .fallback = "plain", .choices = kafka_sasl_choices,    \
     .help = "How `user` logs in. Kerberos and OIDC are set under `properties`."},                \
    {"token_file", TU_OPT_PATH, KAFKA_AT(token_file),                                              \
     .help = "A token for SASL's OAUTHBEARER, in place of `user`. It is read again every minute."},\
    {"timeout", TU_OPT_DURATION, KAFKA_AT(timeout), .fallback = "30s", .min = 1000,                \
     .help = "How long the brokers may be silent before a step is retried."},                  \
    {"min_insync_replicas", TU_OPT_INT, KAFKA_AT(min_insync_replicas), .min = 1, .max = 1000,      \
     .help = "How many brokers must have a message before it counts as written. Default: 2, or 1 " \
             "in a cluster of one broker."},                                                       \
    {"properties", TU_OPT_MAP, TU_OPT_SECRET, KAFKA_AT(properties),                                \
     .help = "Any librdkafka properties, except those that the delivery guarantees depend on."},                     \
    {"registry_url", TU_OPT_URL, KAFKA_AT(registry.url),                                           \
     .help = "The schema registry for Avro. Several comma-separated URLs are tried in turn."},  \
    {"registry_user", TU_OPT_STRING, KAFKA_AT(registry.user), .help = "The registry's user. Default: the one in the URL."},      \
    {"registry_password", TU_OPT_STRING, TU_OPT_SECRET, KAFKA_AT(registry.password),               \
     .help = "The password of the registry's user."},                                                                      \
    {"registry_token", TU_OPT_STRING, TU_OPT_SECRET, KAFKA_AT(registry_token),                     \
     .help = "A bearer token, in place of a user."},                                               \
    {"registry_headers", TU_OPT_MAP, TU_OPT_SECRET, KAFKA_AT(registry_headers),                    \
     .help = "Extra HTTP headers for the registry, such as Confluent Cloud's target-sr-cluster."},            \
    {"registry_cert_file", TU_OPT_PATH, KAFKA_AT(registry.cert_file),                              \
     .help = "A client certificate for the registry, in PEM."},                                              \
    {"registry_key_file", TU_OPT_PATH, KAFKA_AT(registry.key_file),                                \
     .help = "That certificate's private key, in PEM."},                                           \
    {"registry_ca_file", TU_OPT_PATH, KAFKA_AT(registry.ca_file),                                  \
     .help = "The CA certificates to trust for the registry. Default: the system's."}
/* clang-format on */

#define KAFKA_STATE_PREFIX "_trueup_state_"

typedef struct kafka {
    const tu_host *host; /* of the handle that uses it now */
    const kafka_server *server;
    rd_kafka_t *rk;
    void *owner;
    rd_kafka_resp_err_t trouble; /* the last error from the client's error callback */
    char trouble_text[400];
    bool are_all_down; /* no broker could be reached, and none has answered since */
    bool was_cut_off;  /* a connection has failed; the reader of this flag resets it */
    int64_t answer_ms; /* how long the last request for metadata took */
    tu_map written;    /* by topic, how many in-sync replicas a write needs */
    int64_t watch_at;
    bool lacks_replicas; /* a warning about that has been logged */
} kafka;

tu_status kafka_validate(const kafka_server *server, tu_error *err);
/* Both lists are names and values, then NULL. The user's properties come after `defaults`, and
 * before `fixed`. */
rd_kafka_conf_t *kafka_configure(kafka *k, const char *const *defaults, const char *const *fixed);
/* Takes ownership of `conf`. */
tu_status kafka_open(kafka *k, rd_kafka_type_t type, rd_kafka_conf_t *conf, tu_error *err);
/* Does not wait for a broker. */
void kafka_close(kafka *k);

/* "cannot DOING: …", with the status and the remedy that belong to the code. */
tu_status kafka_fail(kafka *k, rd_kafka_resp_err_t code, const char *doing, tu_error *err);

/* For `for (kafka_wait w = {0}; kafka_waits(k, &w);)`: the time for one try of a call. It ends when
 * the host cancels, the login fails, or `timeout` is over. */
typedef struct kafka_wait {
    int64_t since;
    int slice_ms;
    /* An attempt continues where the last one stopped. The attempts of other calls grow up to
     * `timeout`, because a slow answer would otherwise never arrive. */
    bool resumes;
} kafka_wait;
bool kafka_waits(kafka *k, kafka_wait *w);
bool kafka_may_pass(rd_kafka_resp_err_t code);

/* Of all topics for NULL. The caller destroys it. */
tu_status kafka_metadata(kafka *k, const char *topic, const rd_kafka_metadata_t **metadata,
                         tu_error *err);
/* Of the topics in a list, and perhaps of others that the client knows. */
tu_status kafka_metadata_of(kafka *k, const tu_node *topics, const rd_kafka_metadata_t **metadata,
                            tu_error *err);
/* 0 if there is no such topic. */
tu_status kafka_count_partitions(kafka *k, const char *topic, int *count, tu_error *err);
tu_status kafka_check(kafka *k, tu_report *report, tu_error *err);

#define KAFKA_MIN_INSYNC "min.insync.replicas"
/* With this many replicas, a message survives the loss of one broker. */
enum { KAFKA_SAFE_COPIES = 2 };

/* A topic that is written to. A number is 0 unless the user has chosen it. */
typedef struct kafka_topic {
    const char *name;
    int partitions, replicas;
    int64_t max_message_size;
    bool is_compacted;
    const tu_node *config; /* settings that override all others; may be NULL */
} kafka_topic;

/* Creates the topic unless it exists, and calls kafka_secure_topic. */
tu_status kafka_ensure_topic(kafka *k, const kafka_topic *topic, bool *is_created, tu_error *err);
/* Fails unless an acknowledged message of the topic is on enough brokers. It may raise the topic's
 * min.insync.replicas. With a `report` it changes nothing, and the topic need not exist. */
tu_status kafka_secure_topic(kafka *k, const kafka_topic *topic, tu_report *report, tu_error *err);
/* Logs when secured topics lose or regain replicas, and gives TU_E_RETRY while one cannot be
 * written. Without `at_once` it asks the brokers only every few seconds. */
tu_status kafka_watch_replicas(kafka *k, bool at_once, tu_error *err);

typedef struct kafka_cluster {
    int brokers; /* those that are up, or have a replica of one of Kafka's own topics */
    int live_broker;
    int transaction_replicas; /* of __transaction_state; 0 if that is not to be seen */
} kafka_cluster;

tu_status kafka_describe_cluster(kafka *k, kafka_cluster *cluster, tu_error *err);

/* Texts by name: all that apply, and those that are set on the topic itself. Both are NULL if this
 * user may not see them. */
typedef struct kafka_settings {
    json_t *all, *own;
} kafka_settings;

tu_status kafka_read_settings(kafka *k, rd_kafka_ResourceType_t type, const char *name,
                              kafka_settings *settings, tu_error *err);
void kafka_settings_free(kafka_settings *settings);
/* Single requests. kafka_request_topic takes -1 for the brokers' default, and adds their reason to
 * `why`. kafka_request_settings replaces all of a topic's own settings. */
rd_kafka_resp_err_t kafka_request_topic(kafka *k, const char *name, int partitions, int replicas,
                                        json_t *settings, tu_buffer *why);
rd_kafka_resp_err_t kafka_request_settings(kafka *k, const char *topic, json_t *settings);
/* The caller frees it. It is NULL if this user may not see the topic's settings. */
tu_status kafka_cleanup_policy(kafka *k, const char *topic, char **policy, tu_error *err);

/* The offset of a partition's oldest message, and that of its next. */
typedef struct kafka_extent {
    int64_t start, end;
} kafka_extent;

/* Gives each partition the offset that RD_KAFKA_OFFSET_BEGINNING or _END stands for. */
tu_status kafka_find_offsets(kafka *k, rd_kafka_topic_partition_list_t *list, int64_t which,
                             tu_error *err);
/* Of each partition of a topic. The caller frees them. */
tu_status kafka_extents(kafka *k, const char *topic, kafka_extent **extents, int *count,
                        tu_error *err);

tu_status kafka_delete_topic(kafka *k, const char *name, tu_error *err);
tu_status kafka_delete_group(kafka *k, const char *name, tu_error *err);

#endif
