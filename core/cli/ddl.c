/* The two commands that read a script of DDL. */
#include "cli/cli.h"
#include "pipeline/pipeline.h"

#include <errno.h>

static tu_status read_script(const char *file, tu_buffer *sql, tu_error *err)
{
    bool from_stdin = !file || strcmp(file, "-") == 0;
    for (size_t got = 1; from_stdin && got;) {
        got = fread(tu_buffer_reserve(sql, BUFSIZ), 1, BUFSIZ, stdin);
        sql->size += got;
    }
    if (from_stdin ? ferror(stdin) : !tu_buffer_add_file(sql, file))
        return tu_error_set(err, TU_E_INVALID, "cannot read %s: %s", from_stdin ? "stdin" : file,
                            strerror(errno));
    return TU_OK;
}

static void name_script(const char *file, tu_error *err)
{
    if (file && strncmp(err->message, "line ", strlen("line ")) == 0)
        tu_error_prefix(err, "%s", file);
}

int command_ddl(const call *c)
{
    const char *file = c->count ? c->words[0] : NULL;
    printer report = printer_to(stderr);
    tu_buffer sql = {0}, out = {0};
    tu_error err = {0};
    if (!c->from || !c->to) {
        tu_error_fill(&err, TU_E_INVALID, "ddl needs --from DIALECT and --to SINK");
        return cli_exit_status(tu_error_hint(&err, "`trueup plugins` lists the parsers and sinks."),
                               &err);
    }
    config *settings = config_for_sink(c->to, &report.public);
    if (settings->mistakes) {
        config_free(settings);
        return EXIT_USAGE;
    }
    pipeline *p = pipeline_new(settings);
    tu_status st = read_script(file, &sql, &err);
    if (st == TU_OK)
        st = pipeline_translate(p, c->from, &sql, &out, &report.public, &err);
    if (st == TU_OK)
        fputs(tu_buffer_text(&out), stdout);
    name_script(file, &err);
    tu_buffer_free(&sql);
    tu_buffer_free(&out);
    pipeline_free(p);
    config_free(settings);
    return cli_exit_status(st, &err);
}

int check_migration(config *settings, const char *file)
{
    printer report = printer_to(stdout);
    pipeline *p = pipeline_new(settings);
    tu_buffer sql = {0};
    tu_error err = {0};
    report.plan_label = "";
    tu_status st = read_script(file, &sql, &err);
    if (st == TU_OK)
        st = pipeline_preview(p, &sql, &report.public, &err);
    name_script(file, &err);
    tu_buffer_free(&sql);
    pipeline_free(p);
    if (st != TU_OK)
        return cli_exit_status(st, &err);
    if (!report.counts[TU_FINDING_PLAN] && !report.counts[TU_FINDING_PROBLEM])
        puts("No target would change.");
    return report.counts[TU_FINDING_PROBLEM] ? EXIT_USAGE : EXIT_DONE;
}
