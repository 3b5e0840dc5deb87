#include "front/engine.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static struct {
    void (*set_signal_handlers_enabled)(int enabled);
    void **(*connect)(int argc, char **argv);
    void *(*query_n)(void *connection, const char *sql, size_t size, const char *format,
                     size_t format_size);
    const char *(*result_buffer)(void *result);
    size_t (*result_length)(void *result);
    const char *(*result_error)(void *result);
    void (*destroy_query_result)(void *result);
    void *(*stream_insert)(void *connection, const char *sql, const char *format);
    int (*stream_append)(void *stream, const void *data, size_t size);
    void *(*stream_done)(void *stream);
    const char *(*stream_insert_error)(void *stream);
    void (*destroy_insert_stream)(void *stream);
} chdb;

/* A connection keeps its settings, so it serves only requests that ask for the same ones. */
typedef struct session {
    struct session *next;
    void *connection;
    char *settings;
    bool busy;
} session;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static session *sessions;
static char *arguments[3] = {"clickhouse"};
static int argument_count = 1;

static void *need(void *found, const char *what)
{
    if (!found) {
        fprintf(stderr, "clickhouse-front: cannot get %s\n", what);
        exit(EXIT_FAILURE);
    }
    return found;
}

static bool take(void *result, tu_buffer *answer)
{
    const char *failure = chdb.result_error(need(result, "a result"));
    bool good = !failure || !*failure;
    if (good)
        tu_buffer_add(answer, chdb.result_buffer(result), chdb.result_length(result));
    else
        tu_buffer_add_text(answer, failure);
    chdb.destroy_query_result(result);
    return good;
}

static bool query(void *connection, const char *sql, const char *format, tu_buffer *answer)
{
    return take(chdb.query_n(connection, sql, strlen(sql), format, strlen(format)), answer);
}

static bool command(void *connection, char *sql, tu_buffer *answer)
{
    bool good = query(connection, sql, "TSV", answer);
    free(sql);
    return good;
}

static bool insert(void *connection, const statement *s, tu_buffer *answer)
{
    void *stream = chdb.stream_insert(connection, s->sql, s->format);
    const char *failure = chdb.stream_insert_error(stream);
    bool good = !failure || !*failure;
    if (good) {
        chdb.stream_append(stream, s->data->data, s->data->size);
        good = take(chdb.stream_done(stream), answer);
    } else {
        tu_buffer_add_text(answer, failure);
    }
    chdb.destroy_insert_stream(stream);
    /* Until its next statement the connection keeps hold of the table, which a DROP waits for. */
    if (!good)
        command(connection, tu_strdup("SELECT 1 FORMAT Null"), answer);
    return good;
}

static session *session_take(const char *settings, bool *is_new)
{
    pthread_mutex_lock(&lock);
    session *s = sessions;
    while (s && (s->busy || strcmp(s->settings, settings) != 0))
        s = s->next;
    *is_new = !s;
    if (!s) {
        void **connection = need(chdb.connect(argument_count, arguments), "a connection");
        s = tu_alloc(sizeof *s);
        *s = (session){sessions, *connection, tu_strdup(settings), false};
        sessions = s;
    }
    s->busy = true;
    pthread_mutex_unlock(&lock);
    return s;
}

bool engine_run(const statement *s, tu_buffer *answer)
{
    bool is_new;
    char *wanted = tu_format("%s in %s", s->settings, s->database ? s->database : "");
    session *taken = session_take(wanted, &is_new);
    void *connection = taken->connection;
    free(wanted);
    /* One whose settings are refused stays busy, and so out of use. */
    if (is_new && *s->settings && !command(connection, tu_format("SET %s", s->settings), answer))
        return false;
    bool good = !s->database || command(connection, tu_format("USE `%s`", s->database), answer);
    if (good)
        good =
            s->data ? insert(connection, s, answer) : query(connection, s->sql, s->format, answer);
    pthread_mutex_lock(&lock);
    taken->busy = false;
    pthread_mutex_unlock(&lock);
    return good;
}

void engine_open(const char *library, const char *folder, const char *config)
{
    void *object = need(dlopen(library, RTLD_NOW | RTLD_LOCAL), library);
#define FIND(name) chdb.name = need(dlsym(object, "chdb_" #name), #name)
    FIND(set_signal_handlers_enabled);
    FIND(connect);
    FIND(query_n);
    FIND(result_buffer);
    FIND(result_length);
    FIND(result_error);
    FIND(destroy_query_result);
    FIND(stream_insert);
    FIND(stream_append);
    FIND(stream_done);
    FIND(stream_insert_error);
    FIND(destroy_insert_stream);
    chdb.set_signal_handlers_enabled(0);
    arguments[argument_count++] = tu_format("--path=%s", folder);
    if (config)
        arguments[argument_count++] = tu_format("--config-file=%s", config);
    tu_buffer answer = {0};
    engine_run(&(statement){.settings = "", .sql = "SELECT 1", .format = "TSV"}, &answer);
    tu_buffer_free(&answer);
}
