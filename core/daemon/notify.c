/* The protocol of sd_notify(3) is one datagram a message and is promised to be stable, so the
 * program need not depend on libsystemd. */
#include "daemon/notify.h"
#include "capture/barrier.h"
#include "run/run.h"
#include "runtime/thread.h"

#include "runtime/pulse.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    STARTING_TICK_MS = 50,
    TICK_MS = 1000,
    /* Report readiness after this long at the latest: the first plan may wait, for example for an
     * open transaction, much longer than systemd would. */
    MAX_START_MS = 30000
};

struct notifier {
    pipeline *pipeline;
    struct sockaddr_un address;
    socklen_t address_size;
    int socket, stop;
    int64_t watchdog_ms; /* 0 if there is no watchdog */
    int64_t ready_by;
    bool ready, stopping, stuck, has_warned;
    char *status; /* the last that was sent */
    thread *runner;
};

static bool send_message(notifier *n, const char *message)
{
    bool sent = sendto(n->socket, message, strlen(message), MSG_DONTWAIT | MSG_NOSIGNAL,
                       (struct sockaddr *)&n->address, n->address_size) >= 0;
    if (!sent && errno != EAGAIN && !n->has_warned) {
        log_message(TU_LOG_WARNING, "cannot reach the service manager: %s", strerror(errno));
        n->has_warned = true;
    }
    return sent;
}

/* Printable, because a line break in a name would begin another assignment. */
static void send_status(notifier *n, const char *text)
{
    tu_buffer message = {0};
    tu_buffer_add_text(&message, "STATUS=");
    add_printable(&message, text);
    if (!tu_text_equal(n->status, tu_buffer_text(&message)) &&
        send_message(n, tu_buffer_text(&message))) {
        free(n->status);
        n->status = tu_buffer_take(&message);
    }
    tu_buffer_free(&message);
}

static LOCKED char *describe(pipeline *p)
{
    const context *cx = pipeline_context(p);
    const catalog *cat = pipeline_catalog(p);
    if (cx->stopping)
        return tu_strdup("stopping");
    if (run_trouble(cx))
        return tu_format("retrying: %s", run_trouble(cx)->message);
    tu_error stall = {0};
    const char *side = pipeline_find_stall(p, &stall);
    if (side)
        return tu_format("stalled: %s: %s", side, stall.message);
    if (!run_in_session(cx))
        return tu_strdup("preparing");
    size_t copying = catalog_count_in(cat, TABLE_WAITING) +
                     catalog_count_in(cat, TABLE_SNAPSHOTTING) +
                     catalog_count_in(cat, TABLE_SWAPPING);
    return tu_format("%stables: %zu streaming, %zu copying, %zu parked%s",
                     capture_is_paused(pipeline_capture(p)) ? "paused; " : "",
                     catalog_count_in(cat, TABLE_STREAMING), copying,
                     catalog_count_in(cat, TABLE_PARKED),
                     catalog_count_in(cat, TABLE_BLOCKED) ? ", and some blocked" : "");
}

/* A pipeline that waits for a server is ready too: it needs no help, and a start that failed
 * would not bring the server back. */
static void report(notifier *n)
{
    pipeline *p = n->pipeline;
    const context *cx = pipeline_context(p);
    engine_lock(cx);
    bool ready = run_in_session(cx) || run_trouble(cx) || tu_clock_ms() > n->ready_by;
    bool stopping = cx->stopping;
    char *text = describe(p);
    engine_unlock(cx);
    send_status(n, text);
    free(text);
    if (stopping && !n->stopping && n->ready)
        n->stopping = send_message(n, "STOPPING=1");
    if (ready && !stopping && !n->ready)
        n->ready = send_message(n, "READY=1");
}

/* If the pipeline's lock is stuck, this thread blocks too, and the watchdog expires by itself. */
static void feed_watchdog(notifier *n)
{
    const char *work = NULL;
    int64_t silence = pulse_longest_silence(&work);
    if (silence < n->watchdog_ms) {
        n->stuck = false;
        send_message(n, "WATCHDOG=1");
    } else if (!n->stuck) {
        log_message(
            TU_LOG_ERROR,
            "%s has made no progress for %" PRId64
            " s, so the service is restarted. If one step may take that long, raise WatchdogSec.",
            work, silence / 1000);
        n->stuck = send_message(n, "WATCHDOG=trigger");
    }
}

static void *notifier_main(void *argument)
{
    notifier *n = argument;
    int64_t tick;
    do {
        if (n->watchdog_ms)
            feed_watchdog(n);
        report(n);
        tick = n->ready ? TICK_MS : STARTING_TICK_MS;
        tick = n->watchdog_ms ? TU_MIN(tick, n->watchdog_ms / 4 + 1) : tick;
    } while (poll(&(struct pollfd){n->stop, POLLIN}, 1, (int)tick) <= 0);
    return NULL;
}

static int64_t watchdog_ms(void)
{
    const char *microseconds = getenv("WATCHDOG_USEC"), *pid = getenv("WATCHDOG_PID");
    if (!microseconds || (pid && strtol(pid, NULL, 10) != getpid()))
        return 0;
    return TU_MAX(strtoll(microseconds, NULL, 10) / 1000, 0);
}

notifier *notifier_start(pipeline *p)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path || !*path)
        return NULL;
    size_t length = strlen(path);
    if (!strchr("/@", *path) || length >= sizeof address.sun_path) {
        log_message(TU_LOG_WARNING, "NOTIFY_SOCKET names no Unix socket: %s", path);
        return NULL;
    }
    memcpy(address.sun_path, path, length);
    address.sun_path[0] = *path == '@' ? '\0' : '/';

    notifier *n = tu_alloc(sizeof *n);
    *n = (notifier){
        .pipeline = p,
        .address = address,
        .address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length),
        .socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0),
        .stop = eventfd(0, EFD_CLOEXEC),
        .watchdog_ms = watchdog_ms(),
        .ready_by = tu_clock_ms() + MAX_START_MS,
    };
    if (n->socket < 0 || n->stop < 0) {
        log_message(TU_LOG_WARNING, "cannot reach the service manager: %s", strerror(errno));
        close(TU_MAX(n->socket, n->stop));
        free(n);
        return NULL;
    }
    n->runner = thread_start("notify", notifier_main, n);
    return n;
}

void notifier_stop(notifier *n, const tu_error *failure)
{
    if (!n)
        return;
    eventfd_write(n->stop, 1);
    thread_join(n->runner);
    /* systemd treats a successful exit before READY=1 as a protocol violation. */
    if (!failure && !n->ready)
        send_message(n, "READY=1");
    if (!failure && !n->stopping)
        send_message(n, "STOPPING=1");
    send_status(n, failure ? failure->message : "stopped");
    close(n->socket);
    close(n->stop);
    free(n->status);
    free(n);
}
