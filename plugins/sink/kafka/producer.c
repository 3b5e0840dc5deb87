/* The shared producer, and its transactions. */
#include "sink/kafka/sink.h"

#include "common/kafka/debezium.h"

#include <stdlib.h>

/* librdkafka's own limit would never let a larger message in, so the queue is bounded here. */
enum { QUEUE_BYTES = 4 << 20, MESSAGE_BYTES = 300 };

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static producer *producers;
static _Thread_local sink *holder;

producer *producer_share(const tu_host *host, const sink_config *config)
{
    pthread_mutex_lock(&list_lock);
    producer *p = producers;
    while (p && p->config != config)
        p = p->next;
    if (!p) {
        p = tu_alloc(sizeof *p);
        *p = (producer){producers, config, .client = {.server = &config->server, .owner = p},
                        .format = config->format,
                        .state_topic = tu_format(KAFKA_STATE_PREFIX "%s", host->pipeline)};
        p->format.prefix =
            tu_strdup(config->format.prefix ? config->format.prefix : host->pipeline);
        pthread_mutex_init(&p->turn, NULL);
        producers = p;
    }
    p->users++;
    pthread_mutex_unlock(&list_lock);
    return p;
}

void producer_stop(producer *p)
{
    topic_writers_close(p);
    if (p->state_handle)
        rd_kafka_topic_destroy(p->state_handle);
    p->state_handle = NULL;
    kafka_close(&p->client);
    p->is_started = false;
    p->queued_bytes = 0;
}

void producer_release(producer *p)
{
    pthread_mutex_lock(&list_lock);
    bool is_last = !--p->users;
    for (producer **at = &producers; is_last && *at; at = &(*at)->next)
        if (*at == p) {
            *at = p->next;
            break;
        }
    pthread_mutex_unlock(&list_lock);
    if (!is_last)
        return;
    producer_stop(p);
    pthread_mutex_destroy(&p->turn);
    free((char *)p->format.prefix);
    free(p->state_topic);
    tu_map_free(&p->torn);
    free(p);
}

static void on_delivery(rd_kafka_t *rk, const rd_kafka_message_t *sent, void *opaque)
{
    producer *p = ((kafka *)opaque)->owner;
    (void)rk;
    p->queued_bytes -= TU_MIN(sent->len + sent->key_len + MESSAGE_BYTES, p->queued_bytes);
    /* A purged message is only the effect of another message's failure. */
    if (sent->err && (!p->failure || p->failure == RD_KAFKA_RESP_ERR__PURGE_QUEUE ||
                      p->failure == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT)) {
        p->failure = sent->err;
        p->failed = sent->_private;
    }
}

static tu_status open_client(sink *s, tu_error *err)
{
    producer *p = s->producer;
    bool transactions = s->config->transactions;
    char *id = tu_format("trueup-%s", s->host->pipeline);
    /* clang-format off */
    const char *const defaults[] = {
        "partitioner", "murmur2_random",
        "compression.type", "lz4",
        "linger.ms", "20",
        "batch.size", "900000",
        "message.max.bytes", "1000000000",
        "queue.buffering.max.kbytes", "2000000",
        "transactional.id", transactions ? id : NULL,
        "transaction.timeout.ms", transactions ? "600000" : NULL,
        NULL};
    /* clang-format on */
    rd_kafka_conf_t *conf = kafka_configure(
        &p->client, defaults, (const char *const[]){"enable.idempotence", "true", NULL});
    free(id);
    char timeout[32] = "";
    rd_kafka_conf_get(conf, "transaction.timeout.ms", timeout, &(size_t){sizeof timeout});
    p->transaction_timeout = strtoll(timeout, NULL, 10);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    return kafka_open(&p->client, RD_KAFKA_PRODUCER, conf, err);
}

tu_status producer_enter(sink *s, tu_error *err)
{
    producer *p = s->producer;
    if (!s->in_epoch)
        pthread_mutex_lock(&p->turn);
    s->in_epoch = true;
    holder = s;
    p->client.host = s->host;
    return p->client.rk ? TU_OK : open_client(s, err);
}

void producer_leave(sink *s)
{
    if (!s->in_epoch)
        return;
    s->in_epoch = false;
    holder = NULL;
    s->producer->client.host = NULL;
    pthread_mutex_unlock(&s->producer->turn);
}

sink *producer_holder(sink *s)
{
    return holder && holder->producer == s->producer ? holder : s;
}

/* Brokers do not say why they have fenced a producer off, and librdkafka hides that they lack
 * replicas behind a timeout. */
static tu_status fail(sink *s, rd_kafka_resp_err_t code, const char *doing, tu_error *err)
{
    producer *p = s->producer;
    int64_t age = tu_clock_ms() - p->begun_at;
    tu_error cause;
    if (kafka_fail(&p->client, code, doing, err) != TU_E_RETRY)
        return tu_error_status(err);
    if (kafka_watch_replicas(&p->client, true, &cause) != TU_OK) {
        *err = cause;
    } else if (s->in_transaction && s->config->transactions && age >= p->transaction_timeout) {
        tu_error_prefix(err, "a transaction took longer than transaction.timeout.ms");
        tu_error_advise(err,
                        "If this happens again, raise transaction.timeout.ms under \"properties\", "
                        "or lower \"memory_limit\", which makes transactions smaller.");
    }
    return TU_E_RETRY;
}

static tu_status explain_failure(sink *s, tu_error *err)
{
    producer *p = s->producer;
    rd_kafka_resp_err_t code = p->failure;
    bool is_large = code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
                    code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
    if (!is_large && code != RD_KAFKA_RESP_ERR_INVALID_RECORD)
        return fail(s, code, "send to Kafka", err);
    tu_error_fill(err, p->failed ? TU_E_TABLE : TU_E_FAILED, "Kafka refuses a message%s: %s",
                  p->failed ? "" : " of the pipeline's state", rd_kafka_err2str(code));
    err->subject = p->failed;
    return tu_error_hint(err, "%s",
                         is_large
                             ? "Raise the topic's max.message.bytes."
                             : "A compacted topic takes no message without a key. Give the "
                               "table one, set `truncates: skip`, or do not compact the topic.");
}

/* Stops the producer, because the transaction's outcome is unknown or another producer has taken
 * over. */
static tu_status stop_after_failure(sink *s, tu_error *err)
{
    producer_stop(s->producer);
    s->in_transaction = false;
    return err->status = err->status == TU_E_RETRY ? TU_E_BUSY : tu_error_status(err);
}

/* Repeats one of librdkafka's transaction calls until it has an outcome. */
static tu_status await(sink *s, rd_kafka_error_t *(*call)(rd_kafka_t *, int), const char *doing,
                       tu_error *err)
{
    producer *p = s->producer;
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__TIMED_OUT;
    bool keep_trying = true, is_known = false;
    for (kafka_wait w = {.resumes = true}; keep_trying && kafka_waits(&p->client, &w);) {
        rd_kafka_error_t *error = call(p->client.rk, w.slice_ms);
        if (!error) {
            p->client.are_all_down = false;
            return TU_OK;
        }
        code = rd_kafka_error_code(error);
        keep_trying = rd_kafka_error_is_retriable(error);
        is_known = rd_kafka_error_txn_requires_abort(error);
        rd_kafka_error_destroy(error);
    }
    if (is_known && p->failure)
        return explain_failure(s, err);
    fail(s, code, doing, err);
    return is_known ? tu_error_status(err) : stop_after_failure(s, err);
}

static tu_status start(sink *s, tu_error *err)
{
    producer *p = s->producer;
    if (!p->may_start)
        return tu_error_set(err, TU_E_BUSY,
                            "the producer was discarded, so the checkpoint is read again");
    TU_TRY(state_open_topic(s, err));
    p->may_start = false;
    if (s->config->transactions &&
        await(s, rd_kafka_init_transactions, "start transactions", err) != TU_OK) {
        if (err->status == TU_E_BUSY)
            tu_error_advise(err,
                            "Transactions need at least transaction.state.log.replication.factor "
                            "brokers; `transactions: false` turns them off.");
        return tu_error_status(err);
    }
    if (state_confirm(s, err) != TU_OK)
        return stop_after_failure(s, err);
    p->is_started = true;
    return TU_OK;
}

tu_status producer_begin(sink *s, tu_error *err)
{
    producer *p = s->producer;
    if (!p->is_started)
        TU_TRY(start(s, err));
    TU_TRY(kafka_watch_replicas(&p->client, false, err));
    p->begun_at = tu_clock_ms();
    p->failure = RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_error_t *error =
        s->config->transactions ? rd_kafka_begin_transaction(p->client.rk) : NULL;
    s->in_transaction = !error;
    if (!error)
        return TU_OK;
    kafka_fail(&p->client, rd_kafka_error_code(error), "begin a transaction", err);
    rd_kafka_error_destroy(error);
    return stop_after_failure(s, err);
}

/* Waits until the queue holds at most `most` bytes. `timeout` counts from the last delivery. */
static tu_status drain(sink *s, size_t most, tu_error *err)
{
    producer *p = s->producer;
    kafka *k = &p->client;
    for (int64_t moved_at = tu_clock_ms(); !p->failure && p->queued_bytes > most;) {
        size_t before = p->queued_bytes;
        if (most)
            rd_kafka_poll(k->rk, 100);
        else
            rd_kafka_flush(k->rk, 100);
        moved_at = p->queued_bytes < before ? tu_clock_ms() : moved_at;
        if (s->host->cancelled(s->host) || tu_clock_ms() - moved_at > k->server->timeout) {
            fail(s, RD_KAFKA_RESP_ERR__TIMED_OUT, "send to Kafka", err);
            return stop_after_failure(s, err);
        }
    }
    return p->failure ? explain_failure(s, err) : TU_OK;
}

tu_status producer_flush(sink *s, tu_error *err)
{
    return drain(s, 0, err);
}

tu_status producer_send(sink *s, const message *m, tu_error *err)
{
    producer *p = s->producer;
    const tu_buffer none = {0}, *key = m->key ? m->key : &none,
                    *value = m->value ? m->value : &none;
    bool lacks_values = m->unavailable && m->unavailable->size;
    rd_kafka_headers_t *headers =
        m->header || lacks_values || m->is_superseded ? rd_kafka_headers_new(1) : NULL;
    if (m->is_superseded)
        rd_kafka_header_add(headers, SUPERSEDED_HEADER, -1, "true", -1);
    if (lacks_values)
        rd_kafka_header_add(headers, UNAVAILABLE_HEADER, -1, m->unavailable->data,
                            (ssize_t)m->unavailable->size);
    if (m->header)
        rd_kafka_header_add(headers, m->header, -1, m->header_value->data,
                            (ssize_t)m->header_value->size);
    const rd_kafka_vu_t parts[] = {
        {RD_KAFKA_VTYPE_RKT, .u.rkt = m->topic},
        {RD_KAFKA_VTYPE_PARTITION, .u.i32 = m->partition},
        {RD_KAFKA_VTYPE_MSGFLAGS, .u.i = RD_KAFKA_MSG_F_COPY},
        {RD_KAFKA_VTYPE_KEY, .u.mem = {key->data, key->size}},
        {RD_KAFKA_VTYPE_VALUE, .u.mem = {value->data, value->size}},
        {RD_KAFKA_VTYPE_OPAQUE, .u.ptr = (void *)m->target},
        {RD_KAFKA_VTYPE_HEADERS, .u.headers = headers},
    };
    rd_kafka_error_t *error = rd_kafka_produceva(p->client.rk, parts, TU_COUNT(parts) - !headers);
    if (!error) {
        p->queued_bytes += key->size + value->size + MESSAGE_BYTES;
        return p->queued_bytes > QUEUE_BYTES ? drain(s, QUEUE_BYTES / 4 * 3, err) : TU_OK;
    }
    if (headers)
        rd_kafka_headers_destroy(headers);
    rd_kafka_poll(p->client.rk, 0);
    if (!p->failure) {
        p->failure = rd_kafka_error_code(error);
        p->failed = m->target;
    }
    rd_kafka_error_destroy(error);
    return explain_failure(s, err);
}

tu_status producer_commit(sink *s, tu_error *err)
{
    TU_TRY(producer_flush(s, err));
    if (s->config->transactions)
        TU_TRY(await(s, rd_kafka_commit_transaction, "commit a transaction", err));
    s->in_transaction = false;
    return TU_OK;
}

void producer_abort(sink *s)
{
    producer *p = s->producer;
    tu_error ignored;
    if (!s->in_transaction)
        return;
    /* A message's delivery report must arrive while its target is still valid. */
    if (s->config->transactions)
        await(s, rd_kafka_abort_transaction, "abort a transaction", &ignored);
    for (kafka_wait w = {.resumes = true};
         p->client.rk && p->queued_bytes && kafka_waits(&p->client, &w);)
        rd_kafka_flush(p->client.rk, w.slice_ms);
    if (p->client.rk && (p->queued_bytes || rd_kafka_fatal_error(p->client.rk, NULL, 0)))
        producer_stop(p);
    /* A topic may have been deleted. */
    topic_writers_close(p);
    s->in_transaction = false;
}
