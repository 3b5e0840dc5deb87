/* `trueup drop`: removes what the pipeline created in the source and the sink, but no rows. */
#include "cli/cli.h"
#include "engine/checkpoints.h"

#include <unistd.h>

/* An unreachable sink is only a warning, because a slot that fills the source's disk must be
 * removable without the sink. */
static tu_status drop_objects(pipeline *p, bool execute, printer *report, tu_error *err)
{
    if (p->source_ops->drop)
        TU_TRY(p->source_ops->drop(p->source->self, execute, &report->public, err));
    /* A shared pipeline has state both in the sink and in state_dir. */
    const tu_sink_ops *ops = &p->sink->plugin->sink;
    bool is_retained;
    tu_status st = dropped_retain(p, execute, &report->public, &is_retained, err);
    if (st == TU_OK && !is_retained && ops->load_state && ops->drop_state)
        st = ops->drop_state(p->sink->self, execute, &report->public, err);
    if (!p->sink_ops->load_state && (st == TU_OK || st == TU_E_RETRY))
        TU_TRY(state_file_drop(p->config->state_dir, execute, &report->public, err));
    if (st != TU_E_RETRY)
        return st;
    tu_report_add(&report->public, TU_FINDING_WARNING,
                  "Run `trueup drop` again when the sink is reachable.", NULL,
                  "could not remove the state from the sink: %s", err->message);
    return TU_OK;
}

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
        tu_error_fill(err, TU_E_BUSY, "the pipeline \"%s\" is running", p->config->name);
        return tu_error_hint(err, "Stop it first.");
    }
    TU_TRY(pipeline_open(p, err));
    TU_TRY(pipeline_claim(p, NULL, err));
    if (!agreed) {
        TU_TRY(drop_objects(p, false, report, err));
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
    TU_TRY(drop_objects(p, true, report, err));
    return pause_forget(p, err);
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
