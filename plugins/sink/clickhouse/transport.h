/* The two transports: HTTP, and the engine inside this process. */
#ifndef CLICKHOUSE_TRANSPORT_H
#define CLICKHOUSE_TRANSPORT_H

#include "common/http/client.h"
#include "sink/clickhouse/quorum.h"

typedef struct statement {
    const char *sql;
    const char *format;   /* of the answer, or of an insert's data */
    const char *database; /* for names without one; may be NULL */
    /* A statement waits while another with its id runs. So one that we gave up on, and that the
     * server still works at, is never overtaken. May be NULL. */
    const char *id;
    /* Takes most of the answer as it comes; `query` gives the rest. May be NULL. */
    http_drain *drain;
    const setting *settings; /* of this statement alone, up to a NULL name; may be NULL */
    int quorum;              /* of replicas, if it inserts: see quorum.h */
} statement;

/* Chooses the node of a cluster that a transport's requests go to; see route.c. */
typedef struct router {
    /* It may send requests of its own. */
    tu_status (*before_request)(struct router *router, tu_error *err);
    void (*after_unknown_outcome)(struct router *router);
    char session[80];
    int tries; /* how often a request is sent to find that session; with 0 it opens the session */
} router;

typedef struct transport transport;

/* An insert is `begin`, any number of `add`s of whole blocks, and `end`. `cancel` may follow at any
 * point; some of the blocks may have landed. */
struct transport {
    tu_status (*query)(transport *t, const statement *s, tu_buffer *out, tu_error *err);
    tu_status (*begin)(transport *t, const statement *s, tu_error *err);
    tu_status (*add)(transport *t, const tu_buffer *block, tu_error *err);
    tu_status (*end)(transport *t, tu_error *err);
    void (*cancel)(transport *t);
    void (*close)(transport *t);
    int code; /* ClickHouse's number for the last failure, or 0 */
    bool blames_table;
    /* Of a server, once a statement has reached it. The profile stays NULL for the embedded one. */
    int version; /* 2408 for 24.8 */
    profile *profile;
    /* Only over HTTP. A balancer may lead the next connection to another node. */
    void (*reconnect)(transport *t);
    router *router;
};

transport *remote_new(const tu_host *host, const http_server *server);
transport *embedded_new(const tu_host *host, const char *path, const char *library);
/* Whether the library can be loaded. It opens no folder. */
tu_status embedded_probe(const char *library, tu_error *err);

enum {
    CH_ILLEGAL_COLUMN = 44,
    CH_UNKNOWN_TABLE = 60,
    CH_UNKNOWN_DATABASE = 81,
    CH_UNKNOWN_SETTING = 115,
    CH_READ_ONLY = 164,
    CH_QUERY_IS_RUNNING = 216,
    CH_MEMORY_LIMIT = 241,
    CH_NOT_ENOUGH_SPACE = 243,
    CH_SESSION_NOT_FOUND = 372,
    CH_SESSION_IS_LOCKED = 373,
    CH_RESULT_TOO_LARGE = 396,
    CH_SETTING_CONSTRAINT = 452,
    CH_VIOLATED_CONSTRAINT = 469,
    CH_ACCESS_DENIED = 497
};

/* Classes the text of an exception by its code: TU_E_FAILED if it is known to last, else
 * TU_E_RETRY. */
tu_status transport_fail(transport *t, const char *text, size_t size, tu_error *err);
/* Whether the last failure is the fault of the table that the statement was about. */
bool transport_blames_table(const transport *t);

#endif
