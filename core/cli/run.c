/* `trueup run`: starts the control server and the helper threads around the pipeline. */
#include "cli/cli.h"
#include "control/control.h"
#include "daemon/notify.h"
#include "runtime/pulse.h"
#include "runtime/thread.h"
#include "verify/verify.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct signal_handler {
    pipeline *pipeline;
    sigset_t signals;
} signal_handler;

/* The signal thread: handles signals, and redraws the progress line between them. SIGUSR1 from this
 * process ends the thread. */
static void *signal_thread_main(void *argument)
{
    const signal_handler *a = argument;
    bool terminal = isatty(STDERR_FILENO);
    for (;;) {
        siginfo_t from = {0};
        int number = sigtimedwait(&a->signals, &from, &(struct timespec){.tv_nsec = 250000000});
        if (number == SIGUSR1 && from.si_pid == getpid())
            break;
        if (number == SIGHUP) {
            pipeline_reload(a->pipeline);
        } else if (number == SIGINT || number == SIGTERM) {
            log_message(TU_LOG_INFO, "stopping");
            pipeline_stop(a->pipeline);
        }
        if (terminal) {
            json_t *status = pipeline_status(a->pipeline, true, false);
            char *line = status_progress_line(status);
            log_progress(line);
            free(line);
            json_decref(status);
        }
    }
    log_progress(NULL);
    return NULL;
}

static tu_status take_pipeline_lock(pipeline *p, tu_error *err)
{
    int fd;
    TU_TRY(cli_connect_or_lock(p, &fd, err));
    if (fd >= 0)
        close(fd);
    return pipeline_take_lock(p, true, err);
}

int command_run(const call *c)
{
    static const int taken[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};
    pipeline *p = c->pipeline;
    signal_handler a = {.pipeline = p};
    control_server *server = NULL;
    thread *runner = NULL, *schedule = NULL;
    tu_error err = {0};

    pipeline_context(p)->until_caught_up = c->flags & FLAG_UNTIL_CAUGHT_UP;
    tu_status st = take_pipeline_lock(p, &err);
    if (st != TU_OK)
        return cli_exit_status(st, &err);
    /* Blocked before any thread starts, so that only the signal thread receives them. */
    sigemptyset(&a.signals);
    for (size_t i = 0; i < TU_COUNT(taken); i++)
        sigaddset(&a.signals, taken[i]);
    pthread_sigmask(SIG_BLOCK, &a.signals, NULL);
    st = control_serve(p, &server, &err);
    if (st != TU_OK)
        return cli_exit_status(st, &err);

    runner = thread_start("signals", signal_thread_main, &a);
    log_message(TU_LOG_INFO, "trueup %s runs \"%s\": %s to %s", PACKAGE_VERSION,
                pipeline_config(p)->name, pipeline_config(p)->source.name,
                pipeline_config(p)->sink.name);
    bool verifies = verify_is_scheduled(p);
    if (verifies)
        schedule = thread_start("schedule", verify_on_schedule, p);
    notifier *manager = notifier_start(p);
    pulse_watch("the supervisor");
    st = pipeline_run(p, &err);
    pulse_forget();
    notifier_stop(manager, st == TU_OK ? NULL : &err);
    if (verifies)
        thread_join(schedule);
    kill(getpid(), SIGUSR1);
    thread_join(runner);
    control_stop(server);

    if (st != TU_OK)
        log_error(TU_LOG_ERROR, NULL, &err);
    else
        log_message(TU_LOG_INFO, pipeline_has_caught_up(p) && pipeline_context(p)->until_caught_up
                                     ? "caught up"
                                     : "stopped");
    return st == TU_OK ? EXIT_DONE : st == TU_E_INVALID ? EXIT_USAGE : EXIT_FAILED;
}
