#include "cli/cli.h"
#include "control/control.h"

#include <unistd.h>

void cli_print_line(FILE *to, const char *prefix, const char *text)
{
    tu_buffer line = {0};
    add_printable(&line, text);
    fprintf(to, "%s%s\n", prefix, tu_buffer_text(&line));
    tu_buffer_free(&line);
}

int cli_exit_status(tu_status st, const tu_error *err)
{
    if (st == TU_OK)
        return EXIT_DONE;
    fflush(stdout);
    if (log_is_json()) {
        log_error(TU_LOG_ERROR, NULL, err);
    } else {
        cli_print_line(stderr, "trueup: ", err->message);
        if (*err->hint)
            cli_print_line(stderr, "  ", err->hint);
    }
    return st == TU_E_INVALID ? EXIT_USAGE : EXIT_FAILED;
}

static void print_finding(tu_report *report, tu_finding finding, const char *message,
                          const char *remedy, const char *sql)
{
    printer *p = (printer *)report;
    const char *labels[] = {p->plan_label, "warning: ", "problem: "};
    finding = TU_MIN(finding, TU_FINDING_PROBLEM);
    p->counts[finding]++;
    cli_print_line(p->to, labels[finding], message);
    if (remedy)
        cli_print_line(p->to, "  ", remedy);
    if (sql) {
        tu_buffer_add_text(&p->sql, "\n-- ");
        add_printable(&p->sql, message);
        tu_buffer_printf(&p->sql, "\n%s\n", sql);
    }
}

printer printer_to(FILE *to)
{
    return (printer){
        .public = {sizeof(tu_report), print_finding}, .to = to, .plan_label = "will: "};
}

tu_status cli_connect_or_lock(pipeline *p, int *fd, tu_error *err)
{
    /* Retry while the lock is held but no socket listens: the pipeline is starting, or another
     * command holds the lock. */
    for (int64_t end = tu_clock_ms() + 30000;; usleep(20000)) {
        *fd = control_connect(pipeline_config(p));
        tu_status st = *fd >= 0 ? TU_OK : pipeline_take_lock(p, false, err);
        if (st != TU_E_BUSY || tu_clock_ms() > end)
            return st;
    }
}

tu_status cli_request(int fd, const char *route, json_t *body, tu_buffer *reply, tu_error *err)
{
    tu_buffer unwanted = {0};
    control_send(fd, route, body);
    tu_status st = control_receive(fd, reply ? reply : &unwanted, err);
    tu_buffer_free(&unwanted);
    json_decref(body);
    return st;
}
