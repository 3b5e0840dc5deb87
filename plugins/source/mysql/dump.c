#include "source/mysql/dump.h"
#include "source/mysql/payload.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

enum { PORTION = 256 << 10, CHECKSUM_BYTES = 4, FIRST_OFFSET = 4, TICK_MS = 100 };
enum { COMMAND_DUMP = 0x12, COMMAND_DUMP_GTID = 0x1E, MARIADB_SAME_SERVER_ID = 4052 };

/* A buffer holds events without checksums, each after its size. */
struct dump {
    const tu_host *host;
    server_info server;
    int socket; /* a duplicate, used to wake the thread */
    pthread_t thread;

    my_link link; /* owned by the thread, like the next two */
    tu_buffer filling;
    bool has_checksums;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    tu_buffer ready;
    tu_error failure;
    atomic_bool is_stopping;

    tu_buffer taken;
    cursor rest;
    payload payload;
    position place;
    uint64_t skips_to; /* an offset too large for the protocol */
};

static bool hand_over(void *context)
{
    dump *d = context;
    if (!d->filling.size)
        return !d->is_stopping;
    pthread_mutex_lock(&d->lock);
    while (d->ready.size >= PORTION && !d->is_stopping)
        pthread_cond_wait(&d->changed, &d->lock);
    if (d->ready.size) {
        tu_buffer_add(&d->ready, d->filling.data, d->filling.size);
    } else {
        tu_buffer empty = d->ready;
        d->ready = d->filling;
        d->filling = empty;
    }
    d->filling.size = 0;
    pthread_cond_broadcast(&d->changed);
    pthread_mutex_unlock(&d->lock);
    return !d->is_stopping;
}

static tu_status refusal(const dump *d, tu_error *err)
{
    unsigned code = d->link.code;
    if (code == MARIADB_SAME_SERVER_ID || strstr(err->message, "same server_uuid")) {
        err->status = TU_E_RETRY;
        return tu_error_hint(err, "If another reader has the same id, set \"server_id\".");
    }
    if (code == ER_MASTER_FATAL_ERROR_READING_BINLOG)
        err->status = TU_E_POSITION_LOST;
    else if (code == ER_ACCESS_DENIED_ERROR || code == ER_SPECIFIC_ACCESS_DENIED_ERROR)
        tu_error_advise(err, "Grant REPLICATION SLAVE to the user.");
    return tu_error_wrap(err, "cannot read the binary log");
}

/* The format description event always has room for a checksum, after the byte that says whether the
 * other events have one. */
static tu_status receive_one(dump *d, tu_error *err)
{
    cursor packet;
    if (link_packet(&d->link, &packet, err) != TU_OK)
        return refusal(d, err);
    if (cursor_u8(&packet) != 0)
        return tu_error_set(err, TU_E_RETRY, "the server has ended the stream");
    size_t size = cursor_left(&packet);
    if (size < EVENT_HEADER_BYTES + (d->has_checksums ? CHECKSUM_BYTES : 0))
        return tu_error_set(err, TU_E_FAILED, "a binlog event is truncated");
    if (packet.at[4] == EVENT_FORMAT) {
        d->has_checksums = packet.end[-CHECKSUM_BYTES - 1] == 1;
    } else if (d->has_checksums) {
        size -= CHECKSUM_BYTES;
        cursor sum = cursor_over(packet.at + size, CHECKSUM_BYTES);
        if (crc32_z(0, packet.at, size) != cursor_le(&sum, CHECKSUM_BYTES))
            return tu_error_set(err, TU_E_RETRY, "an event does not match its checksum");
    }
    tu_buffer_add(&d->filling, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
    tu_buffer_add(&d->filling, packet.at, size);
    return TU_OK;
}

static void *receive_all(void *context)
{
    dump *d = context;
    tu_error err = {0};
    while (receive_one(d, &err) == TU_OK && (d->filling.size < PORTION || hand_over(d)))
        continue;
    hand_over(d);
    pthread_mutex_lock(&d->lock);
    d->failure = err;
    pthread_cond_broadcast(&d->changed);
    pthread_mutex_unlock(&d->lock);
    return NULL;
}

static tu_status ask(dump *d, const position *from, uint32_t server_id, tu_buffer *body,
                     tu_error *err)
{
    my_link *l = &d->link;
    int64_t nanos = TU_MIN(l->address->timeout / 4, 1000) * 1000000;
    bool by_set = from->has_gtids && !d->server.is_mariadb;
    tu_buffer set = {0};
    TU_TRY(link_run(l, err,
                    "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', "
                    "@master_heartbeat_period = %" PRId64 ", @source_heartbeat_period = %" PRId64
                    ", @mariadb_slave_capability = 4",
                    nanos, nanos));
    if (from->has_gtids && !by_set) {
        gtid_print(body, &from->gtids);
        TU_TRY(link_run(l, err, "SET @slave_connect_state = '%s', @slave_gtid_strict_mode = 1",
                        tu_buffer_text(body)));
        body->size = 0;
    }
    d->skips_to = !from->has_gtids && from->offset > UINT32_MAX ? from->offset : 0;
    if (!by_set)
        buffer_add_le(body, from->has_gtids || d->skips_to ? FIRST_OFFSET : from->offset, 4);
    buffer_add_le(body, 0, 2);
    buffer_add_le(body, server_id, 4);
    if (by_set) {
        gtid_encode(&set, &from->gtids);
        buffer_add_le(body, 0, 4);
        buffer_add_le(body, FIRST_OFFSET, 8);
        buffer_add_le(body, set.size, 4);
        tu_buffer_add(body, set.data, set.size);
        tu_buffer_free(&set);
    } else if (!from->has_gtids) {
        tu_buffer_add_text(body, from->file);
    }
    return link_command(l, by_set ? COMMAND_DUMP_GTID : COMMAND_DUMP, body, err);
}

tu_status dump_open(const tu_host *host, const address *to, const position *from,
                    uint32_t server_id, dump **opened, tu_error *err)
{
    dump *d = tu_alloc(sizeof *d);
    *d = (dump){host, .link = {host, to}, .lock = PTHREAD_MUTEX_INITIALIZER,
                .changed = PTHREAD_COND_INITIALIZER};
    tu_buffer body = {0};
    tu_status st = link_open(&d->link, err);
    d->server = d->link.server;
    snprintf(d->place.server, sizeof d->place.server, "%s", d->server.name);
    if (st == TU_OK)
        st = ask(d, from, server_id, &body, err);
    tu_buffer_free(&body);
    d->link.on_wait = hand_over;
    d->link.context = d;
    d->socket = st == TU_OK ? dup(mysql_get_socket(d->link.conn)) : -1;
    if (st == TU_OK && pthread_create(&d->thread, NULL, receive_all, d) != 0)
        st = tu_error_set(err, TU_E_RETRY, "cannot start a thread");
    if (st == TU_OK) {
        *opened = d;
        return TU_OK;
    }
    if (d->socket >= 0)
        close(d->socket);
    link_close(&d->link);
    free(d);
    return st;
}

void dump_close(dump *d)
{
    if (!d)
        return;
    pthread_mutex_lock(&d->lock);
    d->is_stopping = true;
    pthread_cond_broadcast(&d->changed);
    pthread_mutex_unlock(&d->lock);
    shutdown(d->socket, SHUT_RDWR);
    pthread_join(d->thread, NULL);
    close(d->socket);
    link_close(&d->link);
    payload_free(&d->payload);
    tu_buffer_free(&d->filling);
    tu_buffer_free(&d->ready);
    tu_buffer_free(&d->taken);
    free(d);
}

const server_info *dump_server(const dump *d)
{
    return &d->server;
}

const position *dump_place(const dump *d)
{
    return &d->place;
}

tu_status dump_unreadable(const dump *d, const event *e, tu_error *err)
{
    return tu_error_set(err, TU_E_FAILED,
                        "an event of type %d, which ends at %s:%" PRIu64 ", cannot be understood",
                        e->type, d->place.file, d->place.offset);
}

static tu_status take(dump *d, int64_t wait_ms, tu_error *err)
{
    int64_t end = tu_clock_ms() + wait_ms;
    if (d->taken.capacity > (size_t)4 * PORTION)
        tu_buffer_free(&d->taken);
    d->taken.size = 0;
    pthread_mutex_lock(&d->lock);
    for (int64_t now; !d->ready.size && !d->failure.status && (now = tu_clock_ms()) < end;) {
        if (d->host->cancelled(d->host))
            break;
        int64_t micros = tu_wall_micros() + TU_MIN(end - now, TICK_MS) * 1000;
        pthread_cond_timedwait(&d->changed, &d->lock,
                               &(struct timespec){micros / 1000000, micros % 1000000 * 1000});
    }
    tu_buffer full = d->ready;
    d->ready = d->taken;
    d->taken = full;
    tu_status st = full.size ? TU_OK : d->failure.status;
    if (st != TU_OK)
        *err = d->failure;
    pthread_cond_broadcast(&d->changed);
    pthread_mutex_unlock(&d->lock);
    d->rest = cursor_over(full.data, full.size);
    return st == TU_OK && !full.size ? tu_sleep(d->host, 0, err) : st;
}

static bool move_place(position *place, const event *e)
{
    if (e->type == EVENT_ROTATE) {
        cursor b = e->body;
        place->offset = cursor_le(&b, 8);
        place->file_created = 0;
        snprintf(place->file, sizeof place->file, "%.*s", (int)cursor_left(&b), (const char *)b.at);
        return !b.failed && cursor_left(&b) < sizeof place->file;
    }
    if (e->type == EVENT_FORMAT)
        place->file_created = e->time;
    /* An event has only the low 32 bits of its offset, and no event is as long as 2 GiB. */
    uint32_t step = e->next - (uint32_t)place->offset;
    if (e->next && (e->next > (uint32_t)place->offset || step <= INT32_MAX))
        place->offset += step;
    return true;
}

tu_status dump_next(dump *d, int64_t wait_ms, event *e, tu_error *err)
{
    for (;;) {
        *e = (event){0};
        if (d->payload.is_open)
            return payload_next(&d->payload, e) ? TU_OK : dump_unreadable(d, e, err);
        if (!cursor_left(&d->rest))
            TU_TRY(take(d, wait_ms, err));
        if (!cursor_left(&d->rest))
            return TU_OK;
        uint32_t size;
        memcpy(&size, cursor_take(&d->rest, sizeof size).at, sizeof size);
        if (!event_read(cursor_take(&d->rest, size), e) || !e->type || !move_place(&d->place, e))
            return dump_unreadable(d, e, err);
        if (d->place.offset <= d->skips_to && e->type != EVENT_FORMAT)
            continue;
        d->skips_to = e->type == EVENT_FORMAT ? d->skips_to : 0;
        if (e->type != EVENT_PAYLOAD)
            return TU_OK;
        if (!payload_open(&d->payload, e))
            return dump_unreadable(d, e, err);
    }
}
