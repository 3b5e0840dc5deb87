/* `trueup status`: the text form of the status document, and its exit status. */
#include "catalog/verified.h"
#include "cli/cli.h"
#include "control/control.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

static void add_size(tu_buffer *out, const json_t *bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = json_number_value(bytes);
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < TU_COUNT(units); unit++)
        amount /= 1024;
    if (json_is_number(bytes))
        tu_buffer_printf(out, "%.*f %s", unit ? 1 : 0, amount, units[unit]);
    else
        tu_buffer_add_text(out, "unknown");
}

static bool has_state(const json_t *entry, const char *name)
{
    return tu_text_equal(json_get_text(entry, "state"), name);
}

/* The estimate may be too low, so a running snapshot is capped at 99%. */
static int percent(int64_t rows, int64_t estimate)
{
    return (int)TU_MIN(rows * 100 / TU_MAX(estimate, 1), 99);
}

char *status_progress_line(const json_t *status)
{
    static const char bar[] = "####################";
    int64_t rows = 0, estimate = 0;
    size_t i, copying = 0;
    const json_t *entry;
    json_array_foreach (json_object_get(status, "tables"), i, entry) {
        copying += has_state(entry, "copying");
        rows += json_get_int(entry, "rows_copied");
        estimate += TU_MAX(json_get_int(entry, "rows_copied"), json_get_int(entry, "row_estimate"));
    }
    if (!copying)
        return NULL;
    int done = percent(rows, estimate);
    return tu_format("[%-20.*s] %2d%%  %" PRId64 " rows, %zu of %zu tables to go", done / 5, bar,
                     done, rows, copying, i);
}

static void print_streams(const json_t *status)
{
    size_t i;
    const json_t *entry, *streams = json_object_get(status, "streams");
    json_array_foreach (streams, i, entry) {
        tu_buffer line = {0};
        const char *position = json_get_text(entry, "position");
        const json_t *seconds = json_object_get(entry, "lag_seconds");
        if (json_array_size(streams) > 1)
            tu_buffer_printf(&line, "%s: ", json_get_text(entry, "name"));
        tu_buffer_printf(&line, "position %.100s, lag ", position ? position : "unknown");
        add_size(&line, json_object_get(entry, "lag_bytes"));
        if (json_is_number(seconds))
            tu_buffer_printf(&line, " and %.1f s", json_number_value(seconds));
        else if (json_is_number(json_object_get(entry, "lag_bytes")))
            tu_buffer_add_text(&line, " and an unknown time");
        tu_buffer_add_text(&line, ", log retained on the source ");
        add_size(&line, json_object_get(entry, "retained_bytes"));
        if (position || json_is_number(json_object_get(entry, "retained_bytes")))
            cli_print_line(stdout, "", tu_buffer_text(&line));
        tu_buffer_free(&line);
    }
}

static void print_tables(const json_t *tables)
{
    size_t i;
    const json_t *entry;
    int width = 5;
    json_array_foreach (tables, i, entry)
        width = TU_MAX(width, (int)TU_MIN(json_string_length(json_object_get(entry, "table")), 60));
    if (json_array_size(tables))
        printf("\n%-*s  %-12s %12s %12s\n", width, "TABLE", "STATE", "COPIED", "CHANGES");
    json_array_foreach (tables, i, entry) {
        tu_buffer line = {0};
        char phase[24];
        const json_t *result = json_object_get(entry, "verification");
        int64_t rows = json_get_int(entry, "rows_copied"),
                unfit = json_get_int(entry, "unfit_values");
        if (has_state(entry, "copying"))
            snprintf(phase, sizeof phase, "copying %d%%",
                     percent(rows, json_get_int(entry, "row_estimate")));
        else
            snprintf(phase, sizeof phase, "%s", json_get_text(entry, "state"));
        tu_buffer_printf(&line, "%-*s  %-12s %12" PRId64 " %12" PRId64, width,
                         json_get_text(entry, "table"), phase, rows,
                         json_get_int(entry, "changes"));
        if (unfit)
            tu_buffer_printf(&line, "  unfit values %s: %" PRId64,
                             json_get_int(entry, "preserved_values") ? "preserved" : "replaced",
                             unfit);
        if (verified_is_failure(result))
            tu_buffer_printf(&line, "  %s at %s",
                             tu_text_equal(json_get_text(result, "status"), "fail")
                                 ? "rows differed"
                                 : "not compared",
                             json_get_text(result, "time"));
        cli_print_line(stdout, "", tu_buffer_text(&line));
        tu_buffer_free(&line);
    }
}

static void print_verification(const json_t *status)
{
    const json_t *last = json_object_get(status, "verification");
    if (json_is_object(last))
        printf("last verified %s (run %s): %d passed, %d failed, %d repaired, %d not compared\n",
               json_get_text(last, "time"), json_get_text(last, "id"),
               (int)json_get_int(last, "pass"), (int)json_get_int(last, "fail"),
               (int)json_get_int(last, "repaired"), (int)json_get_int(last, "error"));
    if (json_get_int(last, "unverified"))
        printf("  tables that were never verified: %d\n", (int)json_get_int(last, "unverified"));
    if (json_get_text(last, "problem"))
        cli_print_line(stdout, "  it ended early: ", json_get_text(last, "problem"));
    if (json_get_bool(status, "verifying"))
        puts("a verification is running");
}

static void print_problem(const json_t *entry, const char *headline)
{
    const char *remedy = json_get_text(entry, "remedy"), *command = json_get_text(entry, "command");
    cli_print_line(stdout, "\n", headline);
    if (remedy && *remedy)
        cli_print_line(stdout, "  ", remedy);
    if (command)
        cli_print_line(stdout, "  To re-snapshot it: ", command);
}

/* The pipeline is running, but cannot make progress. */
static bool is_held_up(const json_t *status)
{
    return json_get_bool(status, "running") && json_is_false(json_object_get(status, "ready")) &&
           json_array_size(json_object_get(status, "problems"));
}

static void print_headline(const json_t *status)
{
    static const char *const words[2][2] = {{"not running", "not running, and paused"},
                                            {"running", "paused"}};
    bool running = json_get_bool(status, "running");
    const char *until = json_get_text(status, "paused_until");
    printf("%s: ", json_get_text(status, "name"));
    if (json_get_bool(status, "elsewhere"))
        fputs("running from another state_dir, where `trueup status` shows more", stdout);
    else if (json_is_null(json_object_get(status, "running")))
        fputs("no process uses this state_dir, and whether one runs elsewhere is unknown", stdout);
    else
        printf("%s%s%s", words[running][json_get_bool(status, "paused")], until ? " until " : "",
               until ? until : "");
    if (is_held_up(status))
        fputs(", but blocked by the problem below", stdout);
    else if (json_is_false(json_object_get(status, "running")) &&
             !json_array_size(json_object_get(status, "tables")) &&
             !json_array_size(json_object_get(status, "problems")))
        fputs(", and has no tables yet", stdout);
    putchar('\n');
    if (json_is_false(json_object_get(status, "tables_known")))
        puts("its tables and verifications are unknown until its state has been read");
}

static void print_status(const json_t *status)
{
    size_t i;
    const json_t *entry, *tables = json_object_get(status, "tables");
    const json_t *problems = json_object_get(status, "problems");
    print_headline(status);
    print_streams(status);
    print_verification(status);
    print_tables(tables);
    json_array_foreach (tables, i, entry) {
        if (!json_object_get(entry, "since"))
            continue;
        char *headline = tu_format("%s is %s since %s: %s", json_get_text(entry, "table"),
                                   json_get_text(entry, "state"), json_get_text(entry, "since"),
                                   json_get_text(entry, "reason"));
        print_problem(entry, headline);
        free(headline);
    }
    json_array_foreach (problems, i, entry) {
        char *headline =
            tu_format("%s: %s", json_get_text(entry, "where"), json_get_text(entry, "message"));
        print_problem(entry, headline);
        free(headline);
    }
}

static int status_exit_code(const json_t *status, int64_t max_lag_ms)
{
    size_t i;
    const json_t *entry, *seconds = json_object_get(status, "lag_seconds");
    bool failed = is_held_up(status), copying = false;
    json_array_foreach (json_object_get(status, "tables"), i, entry) {
        failed |= has_state(entry, "parked") || has_state(entry, "blocked");
        copying |= has_state(entry, "copying");
    }
    json_array_foreach (json_object_get(status, "problems"), i, entry)
        failed |= json_get_bool(entry, "lasting");
    if (max_lag_ms >= 0 && (copying || !json_is_number(seconds) ||
                            json_number_value(seconds) * 1000 > (double)max_lag_ms)) {
        fflush(stdout);
        fprintf(stderr, "trueup: %s\n",
                copying ? "a table's snapshot is still running"
                        : "the lag is not within --max-lag");
        failed = true;
    }
    return failed ? EXIT_FAILED : EXIT_DONE;
}

/* Closes `fd`. Returns TU_E_RETRY if the reply has not begun in time. */
static tu_status request_with_timeout(int fd, const char *route, int timeout_ms, json_t **answer,
                                      tu_error *err)
{
    tu_buffer reply = {0};
    control_send(fd, route, NULL);
    if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 0) {
        close(fd);
        tu_error_fill(err, TU_E_RETRY, "the pipeline is running, but has not answered for %d s",
                      timeout_ms / 1000);
        return tu_error_hint(err, "Its process may be stopped or stuck.");
    }
    tu_status st = control_receive(fd, &reply, err);
    if (st == TU_OK && !(*answer = json_loads(tu_buffer_text(&reply), 0, NULL)))
        st = tu_error_set(err, TU_E_FAILED, "the pipeline's answer is not JSON");
    tu_buffer_free(&reply);
    return st;
}

/* /api/status waits for the source's lag figures. If the source hangs, fall back to /page/data,
 * which waits for no server. */
static tu_status request_status(const config *c, int fd, json_t **status, tu_error *err)
{
    enum { SOURCE_TIMEOUT_MS = 5000, PROCESS_TIMEOUT_MS = 10000 };
    json_t *data = NULL;
    tu_status st = request_with_timeout(fd, "/api/status", SOURCE_TIMEOUT_MS, status, err);
    if (st != TU_E_RETRY || (fd = control_connect(c)) < 0)
        return st;
    TU_TRY(request_with_timeout(fd, "/page/data", PROCESS_TIMEOUT_MS, &data, err));
    *status = json_incref(json_object_get(data, "status"));
    json_decref(data);
    return TU_OK;
}

static tu_status get_status(pipeline *p, json_t **status, tu_error *err)
{
    int fd;
    TU_TRY(cli_connect_or_lock(p, &fd, err));
    if (fd < 0) {
        *status = pipeline_status(p, false, true);
        return TU_OK;
    }
    return request_status(pipeline_config(p), fd, status, err);
}

int command_status(const call *c)
{
    tu_error err = {0};
    json_t *status = NULL;
    int64_t max_lag_ms = -1;
    if (c->max_lag && tu_duration_parse(c->max_lag, &max_lag_ms, &err) != TU_OK) {
        tu_error_prefix(&err, "--max-lag");
        return cli_exit_status(TU_E_INVALID, &err);
    }
    tu_status st = get_status(c->pipeline, &status, &err);
    if (st != TU_OK)
        return cli_exit_status(st, &err);
    if (c->flags & FLAG_JSON) {
        json_dumpf(status, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        putchar('\n');
    } else {
        print_status(status);
    }
    int result = status_exit_code(status, max_lag_ms);
    json_decref(status);
    return result;
}
