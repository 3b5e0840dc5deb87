/* A check's process: its start, its end, and what the parent learns of a crash or a hang. */
#include "conform/trial.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TIMEOUT_MS = 120000, OUTPUT_BYTES = 4096, THREADS = 4 };

/* Shared with the parent. The strings are literals, so their addresses are the same in both
 * processes. */
typedef struct shared_status {
    trial_result trial_result;
    atomic_bool ending, decided;
    _Atomic(const char *) call; /* one that has not returned, or the one that crashed */
    _Atomic(const char *) loan; /* whose memory was touched */
    atomic_bool loan_had_ended;
} shared_status;

static shared_status *shared;
static _Thread_local const char *own_call, *last_call;
static struct sigaction earlier_handler;

static _Noreturn void conclude(conform_result result, const char *format, va_list arguments)
{
    while (atomic_exchange(&shared->ending, true))
        pause();
    vsnprintf(shared->trial_result.reason, sizeof shared->trial_result.reason, format, arguments);
    shared->trial_result.result = result;
    shared->decided = true;
    _exit(0);
}

void trial_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    conclude(CONFORM_FAIL, format, arguments);
}

void trial_skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    conclude(CONFORM_SKIP, format, arguments);
}

void trial_needs_cleanup(bool does)
{
    shared->trial_result.needs_cleanup = does;
}

void trial_enter(const char *call, tu_error *err)
{
    shared->call = own_call = last_call = call;
    if (err)
        *err = (tu_error){0};
}

tu_status trial_leave(tu_status st, tu_error *err)
{
    const char *call = own_call;
    atomic_compare_exchange_strong(&shared->call, &call, NULL);
    own_call = NULL;
    if (err && st != TU_OK && (err->status != st || !*err->message))
        trial_fail("`%s` gave the status %d, and did not put that and a message into its error. "
                   "Return what tu_error_set gives.",
                   last_call, (int)st);
    if (err)
        err->status = st;
    return st;
}

void trial_need(tu_status st, const tu_error *err)
{
    if (st != TU_OK)
        trial_fail("%s%s%s", err->message, *err->hint ? ". " : "", err->hint);
}

/* After this handler the fault recurs, and reaches a sanitizer's handler or the default one. */
static void on_fault(int number, siginfo_t *info, void *closure)
{
    bool has_ended = false;
    (void)closure;
    shared->loan = loan_at(info->si_addr, &has_ended);
    shared->loan_had_ended = has_ended;
    shared->call = own_call;
    sigaction(number, &earlier_handler, NULL);
    if (info->si_code <= 0)
        raise(number);
}

static _Noreturn void be_child(trial *t, void (*run)(trial *t), int errors)
{
    int nothing = open("/dev/null", O_RDWR);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
              &earlier_handler);
    log_set_level(TU_LOG_WARNING);
    loans_begin();
    run(t);
    while (atomic_exchange(&shared->ending, true))
        pause();
    shared->trial_result.result = CONFORM_PASS;
    shared->decided = true;
    _exit(0);
}

static void explain_end(int status, tu_buffer *why)
{
    if (shared->loan && shared->loan_had_ended)
        tu_buffer_printf(why, "it used %s after the call that lent it had returned", shared->loan);
    else if (shared->loan)
        tu_buffer_printf(why, "it wrote to %s, which is only borrowed, or read beyond it",
                         shared->loan);
    else if (WIFSIGNALED(status))
        tu_buffer_printf(why, "it crashed (%s)", strsignal(WTERMSIG(status)));
    else
        tu_buffer_printf(why, "it ended the process with status %d", WEXITSTATUS(status));
    if (shared->call)
        tu_buffer_printf(why, ", in `%s`", shared->call);
}

static bool take_output(int fd, int wait_ms, tu_buffer *printed)
{
    if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, wait_ms) <= 0)
        return false;
    ssize_t got = read(fd, tu_buffer_reserve(printed, OUTPUT_BYTES), OUTPUT_BYTES);
    printed->size += got > 0 ? (size_t)got : 0;
    if (printed->size > OUTPUT_BYTES) {
        memmove(printed->data, printed->data + printed->size - OUTPUT_BYTES, OUTPUT_BYTES);
        printed->size = OUTPUT_BYTES;
    }
    if (got <= 0)
        usleep(500);
    return got > 0;
}

static void watch(const trial *t, pid_t child, int errors, const atomic_bool *interrupted,
                  tu_buffer *printed)
{
    int64_t timeout_ms =
                (t->request->config->retry_for ? t->request->config->retry_for : TIMEOUT_MS) +
                t->request->listen_ms,
            end = tu_clock_ms() + timeout_ms;
    tu_buffer why = {0};
    int status = 0;
    bool ended = false;
    while (!ended && !*interrupted && tu_clock_ms() < end) {
        take_output(errors, 20, printed);
        ended = waitpid(child, &status, WNOHANG) == child;
    }
    kill(-child, SIGKILL);
    if (ended) {
        explain_end(status, &why);
    } else {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
        tu_buffer_printf(&why, "it had not ended after %.1f s", (double)timeout_ms / 1000);
        if (shared->call)
            tu_buffer_printf(&why, ", and was in `%s`", shared->call);
        tu_buffer_add_text(&why, ". \"retry_for\" sets this limit.");
    }
    while (take_output(errors, 0, printed))
        continue;
    if (!shared->decided)
        snprintf(shared->trial_result.reason, sizeof shared->trial_result.reason, "%s",
                 tu_buffer_text(&why));
    tu_buffer_free(&why);
}

trial_result trial_run(trial *t, void (*run)(trial *t), const atomic_bool *interrupted,
                       tu_buffer *printed)
{
    trial_result v = {CONFORM_FAIL};
    int errors[2] = {-1, -1};
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fflush(NULL);
    pid_t child = shared != MAP_FAILED && pipe2(errors, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0)
        be_child(t, run, errors[1]);
    if (child < 0)
        snprintf(v.reason, sizeof v.reason, "cannot start a process: %s", strerror(errno));
    close(errors[1]);
    if (child > 0) {
        watch(t, child, errors[0], interrupted, printed);
        v = shared->trial_result;
    }
    close(errors[0]);
    munmap(shared, sizeof *shared);
    return v;
}

void trial_die(void)
{
    for (;;)
        raise(SIGKILL);
}

void trial_run_until_killed(void (*run)(void *argument), void *argument)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run(argument);
        trial_fail("the run ended before the point at which it was to be killed");
    }
    if (child < 0 || waitpid(child, &status, 0) != child)
        trial_fail("cannot start a process: %s", strerror(errno));
    if (shared->decided)
        _exit(0);
    tu_buffer why = {0};
    explain_end(status, &why);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
        trial_fail("%s", tu_buffer_text(&why));
    tu_buffer_free(&why);
    shared->call = NULL;
}

handle *trial_open(trial *t)
{
    context *cx = context_new(&t->config);
    handle *h = NULL;
    tu_error err;
    TRIAL_NEED("open", &err, handle_open(cx, t->request->use, &cx->stopping, &h, &err));
    return h;
}

void trial_close(handle *h)
{
    context *cx = h->cx;
    trial_enter("close", NULL);
    handle_close(&h);
    trial_leave(TU_OK, NULL);
    context_free(cx);
}

void trial_in_parallel(void *(*run)(void *argument), void *argument)
{
    thread *threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = thread_start("conform", run, argument);
    for (size_t i = 0; i < THREADS; i++)
        thread_join(threads[i]);
}

size_t trial_count_descriptors(void)
{
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    /* A library may keep some in /proc for each thread of a pool that grows. */
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char start[sizeof "/proc/"] = "";
        count += readlinkat(dirfd(folder), entry->d_name, start, sizeof start - 1) > 0 &&
                 strcmp(start, "/proc/") != 0;
    }
    if (folder)
        closedir(folder);
    return count;
}

/* Blocks in glibc's per-thread cache count as in use. Filling the cache gives it a fixed size. */
static void fill_allocator_cache(void)
{
    enum { SMALLEST = 24, LARGEST = 1032, STEP = 16, MORE_THAN_KEPT = 16 };
    void *volatile blocks[MORE_THAN_KEPT];
    for (size_t size = SMALLEST; size <= LARGEST; size += STEP) {
        for (size_t i = 0; i < MORE_THAN_KEPT; i++)
            blocks[i] = malloc(size);
        for (size_t i = 0; i < MORE_THAN_KEPT; i++)
            free(blocks[i]);
    }
}

static size_t bytes_in_use(void)
{
    fill_allocator_cache();
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* The allocator and libraries keep some memory for themselves, so only growth in every lap counts
 * as a leak. */
void trial_repeat(void (*run)(trial *t), trial *t)
{
    enum { LAPS = 20, ROUNDS = 20, BYTES_A_ROUND = 24 };
    size_t least = SIZE_MAX, descriptors = trial_count_descriptors();
    for (int lap = 0; lap < LAPS && least >= ROUNDS * BYTES_A_ROUND; lap++) {
        size_t before = bytes_in_use();
        for (int round = 0; round < ROUNDS; round++)
            run(t);
        size_t after = bytes_in_use();
        least = TU_MIN(least, after > before ? after - before : 0);
    }
    if (trial_count_descriptors() >= descriptors + ROUNDS)
        trial_fail("each handle leaves a descriptor open");
    if (least >= ROUNDS * BYTES_A_ROUND)
        trial_fail("each handle leaves about %zu bytes allocated", least / ROUNDS);
    if (!bytes_in_use())
        trial_skip("this program's allocator does not report how much memory is in use");
}
