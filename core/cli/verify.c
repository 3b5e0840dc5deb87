/* `trueup verify`, and the text form of its report. */
#include "verify/verify.h"
#include "cli/cli.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

static void add_value(tu_buffer *line, const json_t *value)
{
    char *text = json_is_null(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
    tu_buffer_add_text(line, text ? text : "NULL");
    free(text);
}

static void print_difference(const json_t *difference)
{
    static const char *const sides[] = {"source", "sink"};
    tu_buffer line = {0};
    const char *name;
    json_t *value;
    tu_buffer_printf(&line, "%-8s", json_get_text(difference, "kind"));
    json_object_foreach (json_object_get(difference, "key"), name, value) {
        tu_buffer_printf(&line, "%s=", name);
        add_value(&line, value);
        tu_buffer_add_char(&line, ' ');
    }
    line.size--;
    cli_print_line(stdout, "  ", tu_buffer_text(&line));
    bool changed = tu_text_equal(json_get_text(difference, "kind"), "changed");
    if (changed || !json_object_size(json_object_get(difference, "key"))) {
        json_object_foreach (json_object_get(difference, "columns"), name, value) {
            line.size = 0;
            tu_buffer_add_text(&line, name);
            for (size_t i = 0, shown = 0; i < TU_COUNT(sides); i++)
                if (json_object_get(value, sides[i])) {
                    tu_buffer_printf(&line, "%s %s ", shown++ ? "," : ":", sides[i]);
                    add_value(&line, json_object_get(value, sides[i]));
                }
            cli_print_line(stdout, "            ", tu_buffer_text(&line));
        }
    }
    tu_buffer_free(&line);
}

static void print_each(const json_t *object, const char *list, const char *prefix)
{
    size_t i;
    const json_t *text;
    json_array_foreach (json_object_get(object, list), i, text)
        cli_print_line(stdout, prefix, json_string_value(text));
}

static void print_table(const json_t *entry)
{
    tu_buffer line = {0};
    size_t i;
    const json_t *item;
    int64_t source = json_get_int(entry, "source_rows"), sink = json_get_int(entry, "sink_rows");
    tu_buffer_printf(&line, "%-9s%s: ", json_get_text(entry, "status"),
                     json_get_text(entry, "table"));
    if (json_get_text(entry, "reason"))
        tu_buffer_add_text(&line, json_get_text(entry, "reason"));
    else if (source == sink)
        tu_buffer_printf(&line, "%" PRId64 " rows (%s)", source, json_get_text(entry, "method"));
    else
        tu_buffer_printf(&line, "%" PRId64 " rows in the source, %" PRId64 " in the sink (%s)",
                         source, sink, json_get_text(entry, "method"));
    cli_print_line(stdout, "", tu_buffer_text(&line));
    if (json_get_text(entry, "remedy"))
        cli_print_line(stdout, "  ", json_get_text(entry, "remedy"));
    json_array_foreach (json_object_get(entry, "differences"), i, item)
        print_difference(item);
    line.size = 0;
    json_array_foreach (json_object_get(entry, "not_compared"), i, item)
        tu_buffer_printf(&line, "%s%s", i ? ", " : "", json_string_value(item));
    if (line.size)
        cli_print_line(stdout, "  not compared: ", tu_buffer_text(&line));
    if (json_object_get(entry, "would_repair"))
        printf("  rows that would be repaired: %" PRId64 "\n", json_get_int(entry, "would_repair"));
    print_each(entry, "notes", "  note: ");
    tu_buffer_free(&line);
}

static int report_exit_code(const json_t *report)
{
    int result = json_object_get(report, "problems") ? EXIT_FAILED : EXIT_DONE;
    size_t i;
    const json_t *entry;
    json_array_foreach (json_object_get(report, "tables"), i, entry) {
        if (tu_text_equal(json_get_text(entry, "status"), "fail"))
            return EXIT_DIFFERENT;
        if (tu_text_equal(json_get_text(entry, "status"), "error"))
            result = EXIT_FAILED;
    }
    return result;
}

static void print_report(const json_t *report)
{
    const char *position = json_get_text(report, "position");
    size_t i;
    const json_t *entry;
    json_array_foreach (json_object_get(report, "tables"), i, entry)
        print_table(entry);
    print_each(report, "skipped", "skipped  ");
    print_each(report, "notes", "note: ");
    print_each(report, "problems", "problem: ");
    printf("\n%s. Run %s%s%s took %.1f s.\n",
           json_get_bool(report, "ok")                  ? "The sink equals the source"
           : report_exit_code(report) == EXIT_DIFFERENT ? "The sink differs from the source"
                                                        : "Not every table could be compared",
           json_get_text(report, "id"), position ? ", at " : "", position ? position : "",
           (double)json_get_int(report, "duration_ms") / 1000);
}

static atomic_bool *stopping;

/* Stop gracefully, because a connector that was paused through `flush_url` must still be
 * resumed. */
static void on_signal(int number)
{
    (void)number;
    *stopping = true;
}

static tu_status verify_in_this_process(pipeline *p, const json_t *body, json_t **report,
                                        tu_error *err)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    verify_request request;
    TU_TRY(verify_request_read(body, &request, err));
    TU_TRY(pipeline_take_lock(p, true, err));
    stopping = &pipeline_context(p)->stopping;
    for (size_t i = 0; i < TU_COUNT(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
                  NULL);
    tu_status st = verify_run(p, &request, report, err);
    for (size_t i = 0; i < TU_COUNT(signals); i++)
        signal(signals[i], SIG_DFL);
    pipeline_advise(p, err);
    return st;
}

static tu_status verify(const call *c, json_t *body, json_t **report, tu_error *err)
{
    int fd;
    if (c->max_repairs) {
        char *end;
        long long cap = strtoll(c->max_repairs, &end, 10);
        if (*end || cap < 1)
            return tu_error_set(err, TU_E_INVALID, "--max-repairs needs a number above 0");
        json_set_int(body, "max_repairs", (uint64_t)cap);
    }
    TU_TRY(cli_connect_or_lock(c->pipeline, &fd, err));
    if (fd < 0)
        return verify_in_this_process(c->pipeline, body, report, err);
    tu_buffer reply = {0};
    tu_status st = cli_request(fd, "/api/verify", json_incref(body), &reply, err);
    if (st == TU_OK && !(*report = json_loads(tu_buffer_text(&reply), 0, NULL)))
        st = tu_error_set(err, TU_E_FAILED, "the pipeline's answer is not JSON");
    tu_buffer_free(&reply);
    return st;
}

int command_verify(const call *c)
{
    json_t *report = NULL, *tables = json_array();
    json_t *body = json_pack("{s:o,s:b,s:b,s:b,s:b}", "tables", tables, "diff",
                             c->flags & FLAG_DIFF, "repair", c->flags & FLAG_REPAIR, "dry_run",
                             c->flags & FLAG_DRY_RUN, "values", !(c->flags & FLAG_NO_VALUES));
    tu_error err = {0};
    for (size_t i = 0; i < c->table_count; i++)
        json_array_append_new(tables, json_text(c->tables[i]));
    tu_status st = verify(c, body, &report, &err);
    json_decref(body);
    if (st != TU_OK)
        return cli_exit_status(st, &err);
    if (c->flags & FLAG_JSON) {
        json_dumpf(report, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        print_report(report);
    }
    int result = report_exit_code(report);
    json_decref(report);
    return result;
}
