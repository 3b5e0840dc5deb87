/* Requests to one server over a persistent connection, with compressed bodies. */
#ifndef COMMON_HTTP_CLIENT_H
#define COMMON_HTTP_CLIENT_H

#include "common/bytes/spill.h"

#include <stdio.h>
#include <trueup/trueup.h>

typedef enum http_encoding { HTTP_ZSTD, HTTP_GZIP, HTTP_PLAIN } http_encoding;

typedef struct http_server {
    const char *url; /* may hold user and password, which the two below override */
    const char *user, *password;
    const char *ca_file, *cert_file, *key_file;
    int encoding;             /* http_encoding */
    int64_t timeout;          /* the longest silence, in milliseconds */
    bool direct;              /* never through a proxy that the environment names */
    const char *default_user; /* for a password that comes without a user; may be NULL */
} http_server;

/* A body that is compressed as it is added to. A zeroed struct with its encoding set is empty. */
typedef struct http_body {
    http_encoding encoding;
    spill spool;     /* the first bytes */
    tu_buffer bytes; /* the rest */
    size_t plain_size;
    void *compressor;
} http_body;

void http_body_add(http_body *body, const void *data, size_t size);
/* Moves what it has in memory to a spill file. On failure it returns false and keeps the data. */
bool http_body_spool(http_body *body, const char *folder);
void http_body_end(http_body *body);
/* Makes it empty for the next request. */
void http_body_reset(http_body *body);
void http_body_free(http_body *body);

typedef struct http_client http_client;

/* libcurl reports progress every second. After a longer gap the process has stalled, and another
 * may have taken over the pipeline, so the request must fail. */
enum { HTTP_STANDSTILL_MS = 3000 };

tu_status http_check_url(const char *url, tu_error *err);
static inline bool http_is_secure(const char *url)
{
    return strncasecmp(url, "https:", strlen("https:")) == 0;
}

http_client *http_new(const tu_host *host, const http_server *server);
void http_free(http_client *client);

/* Appends NAME=VALUE to a query string. */
void http_add_parameter(tu_buffer *query, const char *name, const char *value);

/* TU_OK means that a whole reply came, whatever its status. `reply` has what came in either case.
 * Without a body, it is a GET. */
tu_status http_post(http_client *client, const char *query, const http_body *body, long *status,
                    tu_buffer *reply, tu_error *err);

typedef struct http_request {
    const char *path; /* below the server's URL */
    const char *type; /* of the body */
    const http_body *body;
    const char *method;         /* NULL for POST, or without a body GET */
    const char *const *headers; /* lines, up to a NULL; may be NULL */
} http_request;

tu_status http_call(http_client *client, const http_request *request, long *status,
                    tu_buffer *reply, tu_error *err);
/* A body that borrows its bytes. */
static inline http_body http_body_of(const char *text)
{
    return (http_body){HTTP_PLAIN, .bytes = {(char *)text, strlen(text)}};
}

/* Consumes a reply as it arrives, so that one of any size can be read. */
typedef struct http_drain {
    tu_status (*take)(struct http_drain *drain, tu_buffer *reply, tu_error *err);
} http_drain;

/* For replies of status 200, until it is set to NULL. If the drain fails, so does http_post. */
void http_set_drain(http_client *client, http_drain *drain);
/* Asked whenever the server has been silent for its timeout. After true, the request waits as long
 * again. It must not use this client. */
void http_set_liveness_check(http_client *client, bool (*is_alive)(void *context), void *context);
/* A header of the last reply, or NULL. */
const char *http_header(const http_client *client, const char *name);

#endif
