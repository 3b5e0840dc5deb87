/* ClickHouse inside this process, through its makers' libchdb. The library is loaded only when it
 * is used, and comes without a header. */
#include "sink/clickhouse/sql.h"
#include "sink/clickhouse/transport.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* The library runs one engine a process, so this much is shared by all handles. */
static struct {
    pthread_mutex_t lock;
    bool loaded;
    size_t connections;
    void (*set_signal_handlers_enabled)(int enabled);
    void **(*connect)(int argc, char **argv);
    void (*close_conn)(void **connection);
    void *(*query_n)(void *connection, const char *sql, size_t size, const char *format,
                     size_t format_size);
    const char *(*result_buffer)(void *result);
    size_t (*result_length)(void *result);
    const char *(*result_error)(void *result);
    void (*destroy_query_result)(void *result);
    void *(*stream_query_n)(void *connection, const char *sql, size_t size, const char *format,
                            size_t format_size);
    void *(*stream_fetch_result)(void *connection, void *stream);
    void (*stream_cancel_query)(void *connection, void *stream);
    void *(*stream_insert)(void *connection, const char *sql, const char *format);
    int (*stream_append)(void *stream, const void *data, size_t size);
    void *(*stream_done)(void *stream);
    const char *(*stream_insert_error)(void *stream);
    void (*destroy_insert_stream)(void *stream);
} chdb = {.lock = PTHREAD_MUTEX_INITIALIZER};

typedef struct embedded {
    transport public;
    const tu_host *host;
    const char *path, *library;
    void **connection;
    void *insert;
} embedded;

static void *open_library(const char *library)
{
    static const char installed[] = PLUGIN_DIR "/libchdb.so";
    const char *chosen = library ? library : getenv("TRUEUP_CHDB");
    if (!chosen || !*chosen)
        chosen = access(installed, F_OK) == 0 ? installed : "libchdb.so";
    return dlopen(chosen, RTLD_NOW | RTLD_LOCAL);
}

static tu_status load(const char *library, tu_error *err)
{
    if (chdb.loaded)
        return TU_OK;
    void *object = open_library(library);
#define FIND(name) (chdb.name = dlsym(object, "chdb_" #name))
    chdb.loaded = object && FIND(set_signal_handlers_enabled) && FIND(connect) &&
                  FIND(close_conn) && FIND(query_n) && FIND(result_buffer) && FIND(result_length) &&
                  FIND(result_error) && FIND(destroy_query_result) && FIND(stream_insert) &&
                  FIND(stream_append) && FIND(stream_done) && FIND(stream_insert_error) &&
                  FIND(destroy_insert_stream) && FIND(stream_query_n) &&
                  FIND(stream_fetch_result) && FIND(stream_cancel_query);
#undef FIND
    if (!chdb.loaded) {
        tu_error_fill(err, TU_E_INVALID, "cannot load embedded ClickHouse: %s", dlerror());
        return tu_error_hint(err, "`sudo trueup-fetch-clickhouse` installs it; or set \"library\" "
                                  "to a libchdb.so of 26.7 or later.");
    }
    chdb.set_signal_handlers_enabled(0);
    return TU_OK;
}

tu_status embedded_probe(const char *library, tu_error *err)
{
    pthread_mutex_lock(&chdb.lock);
    tu_status st = load(library, err);
    pthread_mutex_unlock(&chdb.lock);
    return st;
}

/* The engine would find this out too, but it would only print it. */
static tu_status check_folder(const char *path, tu_error *err)
{
    char *status_file = tu_format("%s/status", path);
    int fd = open(status_file, O_RDONLY | O_CLOEXEC);
    bool taken = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0;
    if (fd >= 0)
        close(fd);
    free(status_file);
    if (!taken)
        return TU_OK;
    tu_error_fill(err, TU_E_BUSY, "another process has the embedded ClickHouse in %s open", path);
    return tu_error_hint(err, "Only one process can open it at a time; `trueup query` reads it "
                              "through a running pipeline.");
}

static tu_status open_connection(embedded *e, tu_error *err)
{
    TU_TRY(load(e->library, err));
    if (!chdb.connections)
        TU_TRY(check_folder(e->path, err));
    char *argv[] = {"clickhouse", tu_format("--path=%s", e->path)};
    bool is_new = access(e->path, F_OK) != 0;
    e->connection = chdb.connect(TU_COUNT(argv), argv);
    free(argv[1]);
    if (!e->connection) {
        tu_error_fill(err, TU_E_FAILED, "embedded ClickHouse cannot open %s", e->path);
        return tu_error_hint(
            err, "ClickHouse has printed the reason. Check that this user may write there.");
    }
    /* The library makes its files readable by every user, and they hold the source's rows. */
    if (is_new)
        chmod(e->path, 0700);
    chdb.connections++;
    return TU_OK;
}

/* Takes the result over. */
static tu_status take_result(embedded *e, void *result, tu_buffer *out, tu_error *err)
{
    const char *failure = result ? chdb.result_error(result) : "it returned no result";
    tu_status st =
        failure && *failure ? transport_fail(&e->public, failure, strlen(failure), err) : TU_OK;
    if (st == TU_OK && out)
        tu_buffer_add(out, chdb.result_buffer(result), chdb.result_length(result));
    if (result)
        chdb.destroy_query_result(result);
    return st;
}

static tu_status run(embedded *e, const char *sql, const char *format, tu_buffer *out,
                     tu_error *err)
{
    return take_result(e, chdb.query_n(*e->connection, sql, strlen(sql), format, strlen(format)),
                       out, err);
}

/* The library takes a failed write to a file for a good one, and only counts it. The part that this
 * leaves is set aside when the engine next starts, so nothing more may be saved before that. */
static tu_status check_writes(embedded *e, tu_error *err)
{
    tu_buffer failures = {0};
    tu_status st = run(e,
                       "SELECT value FROM system.events WHERE value > 0 AND "
                       "event = 'WriteBufferFromFileDescriptorWriteFailed'",
                       "TSV", &failures, err);
    bool failed = failures.size > 0;
    tu_buffer_free(&failures);
    if (st != TU_OK || !failed)
        return st;
    tu_error_fill(err, TU_E_FAILED, "embedded ClickHouse could not write a file in %s", e->path);
    return tu_error_hint(err, "Check that disk's free space, quota and health, and start trueup "
                              "again. It then resends those rows.");
}

static void disconnect(embedded *e)
{
    pthread_mutex_lock(&chdb.lock);
    if (e->connection) {
        chdb.close_conn(e->connection);
        chdb.connections--;
    }
    e->connection = NULL;
    pthread_mutex_unlock(&chdb.lock);
}

static tu_status make_ready(embedded *e, tu_error *err)
{
    e->public.code = 0;
    if (e->host->cancelled(e->host))
        return tu_error_set(err, TU_E_CANCELLED, "cancelled");
    if (e->connection)
        return TU_OK;
    pthread_mutex_lock(&chdb.lock);
    tu_status st = open_connection(e, err);
    pthread_mutex_unlock(&chdb.lock);
    TU_TRY(st);

    tu_buffer sql = {0};
    /* The blocks that it gathers for one part are this process's memory. */
    tu_buffer_printf(&sql, "SET min_insert_block_size_bytes = %zu", 32 * e->host->memory_budget);
    for (const setting *s = transport_settings; s->name; s++)
        tu_buffer_printf(&sql, ", %s = '%s'", s->name, s->value);
    st = run(e, tu_buffer_text(&sql), "TSV", NULL, err);
    tu_buffer_free(&sql);
    if (st != TU_OK)
        disconnect(e);
    return st;
}

/* Until its next statement the connection keeps a reference to the table, which a DROP waits
 * for. */
static void release_table(embedded *e)
{
    static const char nothing[] = "SELECT 1";
    chdb.destroy_query_result(chdb.query_n(*e->connection, nothing, strlen(nothing), "Null", 4));
}

static tu_status run_in_pieces(embedded *e, const statement *s, tu_buffer *out, tu_error *err)
{
    void *stream =
        chdb.stream_query_n(*e->connection, s->sql, strlen(s->sql), s->format, strlen(s->format));
    const char *failure = stream ? chdb.result_error(stream) : NULL;
    if (!stream || (failure && *failure))
        return take_result(e, stream, NULL, err);
    tu_status st = TU_OK;
    for (bool more = true; more && st == TU_OK;) {
        size_t size = out->size;
        st = take_result(e, chdb.stream_fetch_result(*e->connection, stream), out, err);
        more = out->size > size;
        if (st == TU_OK)
            st = s->drain->take(s->drain, out, err);
    }
    if (st != TU_OK)
        chdb.stream_cancel_query(*e->connection, stream);
    chdb.destroy_query_result(stream);
    release_table(e);
    return st;
}

static tu_status embedded_query(transport *t, const statement *s, tu_buffer *out, tu_error *err)
{
    embedded *e = (embedded *)t;
    TU_TRY(make_ready(e, err));
    if (s->database) {
        tu_buffer use = {0};
        tu_buffer_add_text(&use, "USE ");
        sql_add_name(&use, s->database);
        tu_status st = run(e, tu_buffer_text(&use), "TSV", NULL, err);
        tu_buffer_free(&use);
        TU_TRY(st);
    }
    if (s->drain)
        return run_in_pieces(e, s, out, err);
    TU_TRY(run(e, s->sql, s->format, out, err));
    return out ? TU_OK : check_writes(e, err);
}

static void embedded_cancel(transport *t)
{
    embedded *e = (embedded *)t;
    if (!e->insert)
        return;
    chdb.destroy_insert_stream(e->insert);
    e->insert = NULL;
    release_table(e);
}

static tu_status embedded_begin(transport *t, const statement *s, tu_error *err)
{
    embedded *e = (embedded *)t;
    TU_TRY(make_ready(e, err));
    e->insert = chdb.stream_insert(*e->connection, s->sql, s->format);
    const char *failure = chdb.stream_insert_error(e->insert);
    return failure && *failure ? transport_fail(t, failure, strlen(failure), err) : TU_OK;
}

static tu_status embedded_end(transport *t, tu_error *err)
{
    embedded *e = (embedded *)t;
    tu_status st = take_result(e, chdb.stream_done(e->insert), NULL, err);
    if (st == TU_OK) {
        chdb.destroy_insert_stream(e->insert);
        e->insert = NULL;
    }
    embedded_cancel(t);
    return st == TU_OK ? check_writes(e, err) : st;
}

static tu_status embedded_add(transport *t, const tu_buffer *block, tu_error *err)
{
    if (chdb.stream_append(((embedded *)t)->insert, block->data, block->size) == 0)
        return TU_OK;
    TU_TRY(embedded_end(t, err));
    return tu_error_set(err, TU_E_RETRY, "embedded ClickHouse ended an insert early");
}

static void embedded_close(transport *t)
{
    embedded_cancel(t);
    disconnect((embedded *)t);
    free(t);
}

transport *embedded_new(const tu_host *host, const char *path, const char *library)
{
    embedded *e = tu_alloc(sizeof *e);
    *e = (embedded){.public = {embedded_query, embedded_begin, embedded_add, embedded_end,
                               embedded_cancel, embedded_close, 0},
                    .host = host,
                    .path = path,
                    .library = library};
    return &e->public;
}
