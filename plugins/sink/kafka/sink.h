/* The Kafka sink. Its handles share one producer, because a transactional id has only one. */
#ifndef KAFKA_SINK_H
#define KAFKA_SINK_H

#include "common/kafka/client.h"
#include "sink/kafka/format.h"

#include <pthread.h>

typedef struct sink_config {
    kafka_server server;
    format format;
    bool tombstones, transactions;
    int skips_truncates, reads_unchanged, recopies;
    int64_t partitions, replication_factor, max_message_size;
    const tu_node *topic_config;
} sink_config;

/* A target's topic and codec. */
typedef struct topic_writer {
    char *target, *topic;
    rd_kafka_topic_t *handle; /* NULL until the topic is known to exist */
    bool is_created;          /* by this process */
    tu_schema *schema;        /* the target's, for which `codec` was opened; or NULL */
    codec codec;
    bool is_key_checked;
} topic_writer;

typedef struct producer {
    struct producer *next;
    const sink_config *config;
    size_t users;
    pthread_mutex_t turn; /* held through an epoch; guards all below */
    kafka client;
    format format;
    char *state_topic;
    rd_kafka_topic_t *state_handle;
    /* A producer fences off every other one with its id. So one may start only once after the state
     * was read, which the engine does only while it owns the source. */
    bool may_start, is_started;
    uint64_t newest; /* the highest sequence in the state, as it was last read or written */
    size_t queued_bytes;
    int64_t begun_at, transaction_timeout;
    /* For chunks.c. `torn` marks the targets with a partly committed chunk; the other members
     * describe the current epoch. */
    char **chunk_targets;
    size_t chunk_target_count;
    bool has_changes, needs_one_transaction, is_split, is_discarded;
    bool has_unsaved_target;
    tu_map torn;
    rd_kafka_resp_err_t failure; /* of the epoch's first message that was not delivered */
    const tu_target *failed;
    topic_writer **writers;
    size_t writer_count;
    tu_map by_topic;
} producer;

typedef struct sink {
    const tu_host *host;
    const sink_config *config;
    producer *producer;
    bool in_epoch, in_transaction;
    tu_buffer key, value, other_key, unavailable;
} sink;

producer *producer_share(const tu_host *host, const sink_config *config);
void producer_release(producer *p);
/* Locks `turn`, and opens the client. It sends nothing, so it does not disturb a running
 * pipeline. */
tu_status producer_enter(sink *s, tu_error *err);
void producer_leave(sink *s);
/* The handle with which the calling thread has the turn, or else `s`. */
sink *producer_holder(sink *s);
/* Call these with `turn` locked. producer_begin also starts the producer if needed. */
tu_status producer_begin(sink *s, tu_error *err);
tu_status producer_flush(sink *s, tu_error *err);
tu_status producer_commit(sink *s, tu_error *err);
void producer_abort(sink *s);
void producer_stop(producer *p);

typedef struct message {
    rd_kafka_topic_t *topic;
    int32_t partition;
    const tu_buffer *key, *value; /* either may be NULL */
    const char *header;           /* may be NULL */
    const tu_buffer *header_value;
    const tu_target *target;      /* reported if the broker refuses the message */
    const tu_buffer *unavailable; /* the value of that header; may be NULL or empty */
    bool is_superseded;
} message;

tu_status producer_send(sink *s, const message *m, tu_error *err);

/* Call before a batch is sent. TU_E_RECOPY if its rows may be in the topic already. */
tu_status chunk_admit(sink *s, const tu_target *target, const tu_batch *batch, tu_error *err);
/* Call between rows: starts a new transaction if the current one is a snapshot's and is getting
 * old. */
tu_status chunk_split(sink *s, tu_error *err);
/* Ends the open transaction before the epoch ends. It may discard the chunk instead. */
tu_status chunk_interrupt(sink *s, tu_error *err);
void chunk_end(producer *p, bool is_committed);
/* Call once consumers have been told that the target's rows are gone. */
void chunk_forget(producer *p, const char *target);
/* Whether consumers can be told that a table's rows are gone. */
bool can_empty(const sink *s, const tu_schema *schema);

/* The topic of that name, as the options want it. */
kafka_topic topic_wanted(const sink_config *c, const char *name);
/* Call these with `turn` locked. topic_writer_open is for a target that the engine has bound. */
tu_status topic_writer_find(sink *s, const tu_target *target, topic_writer **found, tu_error *err);
tu_status topic_writer_open(sink *s, const tu_target *target, topic_writer **found, tu_error *err);
void topic_writer_forget_schema(topic_writer *o);
/* The schema as messages describe it; the caller unrefs it. Readers give a field's default to the
 * rows of messages that lack the field, so a column that is NULL in such rows shows none. */
tu_schema *topic_writer_describe(const sink *s, const topic_writer *o, const tu_schema *stored);
/* Call before the first row with this schema, whose key is in `s->key`. */
tu_status topic_writer_check_key(sink *s, topic_writer *o, tu_error *err);
void topic_writers_close(producer *p);
/* The caller frees it. */
char *topic_name(const char *prefix, const char *target, const tu_schema *schema);

tu_status sink_bind(void *handle, const tu_target *target, tu_schema **stored, tu_error *err);
tu_status sink_write(void *handle, const tu_target *target, const tu_batch *batch, tu_error *err);
tu_status sink_apply(void *handle, const tu_target *target, const tu_change *change, tu_error *err);

/* Sends a delete for each key that the topic holds. It is called in a transaction, commits as it
 * goes, and leaves a new one open. */
tu_status erase_keys(sink *s, topic_writer *o, const tu_target *target, tu_error *err);

/* A client that reads without a group: only what is committed, or all. The caller closes it. */
tu_status consumer_open(const sink *s, bool only_committed, kafka *k, tu_error *err);
/* Both refuse a state topic that may lose records. state_open_topic also creates it. */
tu_status state_check_topic(sink *s, tu_report *report, tu_error *err);
tu_status state_open_topic(sink *s, tu_error *err);
tu_status state_load(void *handle, tu_records *records, tu_error *err);
/* TU_E_BUSY if the state has changed since it was loaded. */
tu_status state_confirm(sink *s, tu_error *err);
tu_status state_save(sink *s, const tu_record *records, size_t count, tu_error *err);
tu_status state_drop(void *handle, bool really, tu_report *report, tu_error *err);

#endif
