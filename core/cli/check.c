/* `trueup check`: prints the problems and the plan, or with --sql an administrator's script. */
#include "cli/cli.h"
#include "daemon/instance.h"

int command_check(const call *c)
{
    bool script = c->flags & FLAG_SQL;
    printer report = printer_to(script ? stderr : stdout);
    config *settings = instance_load(c->words[0], &report.public);
    if (c->ddl) {
        int result = settings->mistakes ? EXIT_USAGE : check_migration(settings, c->ddl);
        config_free(settings);
        return result;
    }
    /* What the engine would log is in the report. */
    log_set_level(TU_LOG_ERROR + 1);
    if (settings->name) {
        pipeline *p = pipeline_new(settings);
        pipeline_check(p, &report.public);
        pipeline_free(p);
    }

    size_t problems = report.counts[TU_FINDING_PROBLEM];
    if (script)
        printf("%s%s",
               report.sql.size ? "-- Run as an administrator, in the source's database.\n"
                               : "-- Nothing for an administrator to run.\n",
               tu_buffer_text(&report.sql));
    else if (problems)
        printf("\n%zu problem%s.%s\n", problems, problems == 1 ? "" : "s",
               report.sql.size ? " Add --sql to print the script for an administrator." : "");
    else
        puts("No problems.");
    /* With --sql, printing the script that fixes the problems counts as success. */
    bool good = !problems || (script && !settings->mistakes && report.sql.size);
    tu_buffer_free(&report.sql);
    config_free(settings);
    return good ? EXIT_DONE : EXIT_USAGE;
}
