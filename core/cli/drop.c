/* `trueup drop`: removes what the pipeline created in the source and the sink, but no rows. */
#include "cli/cli.h"

#include <unistd.h>

static bool user_agrees(void)
{
    char answer[8] = "";
    if (!isatty(STDIN_FILENO))
        return false;
    fflush(stdout);
    fputs("Go ahead? The sink keeps its tables and rows. [y/N] ", stderr);
    return fgets(answer, sizeof answer, stdin) && (*answer == 'y' || *answer == 'Y');
}

static tu_status drop(pipeline *p, bool agreed, printer *report, tu_error *err)
{
    int fd;
    TU_TRY(cli_connect_or_lock(p, &fd, err));
    if (fd >= 0) {
        close(fd);
        tu_error_fill(err, TU_E_BUSY, "the pipeline \"%s\" is running", pipeline_config(p)->name);
        return tu_error_hint(err, "Stop it first.");
    }
    TU_TRY(pipeline_open(p, err));
    TU_TRY(pipeline_claim(p, NULL, err));
    if (!agreed) {
        TU_TRY(pipeline_drop(p, false, &report->public, err));
        if (!report->counts[TU_FINDING_PLAN])
            return TU_OK;
        if (!user_agrees()) {
            tu_error_fill(err, TU_E_INVALID, "nothing was removed");
            return tu_error_hint(err, "To go ahead without being asked, add --yes.");
        }
    }
    tu_buffer_free(&report->sql);
    *report = printer_to(stdout);
    report->plan_label = "";
    return pipeline_drop(p, true, &report->public, err);
}

int command_drop(const call *c)
{
    printer report = printer_to(stdout);
    tu_error err = {0};
    tu_status st = drop(c->pipeline, c->flags & FLAG_YES, &report, &err);
    if (st == TU_OK && report.counts[TU_FINDING_PROBLEM]) {
        printf("\nFor an administrator, in the source's database:\n%s",
               tu_buffer_text(&report.sql));
        st = tu_error_set(&err, TU_E_FAILED, "this role lacks the privileges to remove everything");
    } else if (st == TU_OK) {
        puts(report.counts[TU_FINDING_PLAN] ? "Done. The sink keeps its tables and rows."
                                            : "Nothing to remove.");
    }
    tu_buffer_free(&report.sql);
    return cli_exit_status(st, &err);
}
