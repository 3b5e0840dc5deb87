/* flush, pause, resume, resync and query: inside the running pipeline, or under its lock. */
#include "capture/barrier.h"
#include "cli/cli.h"
#include "control/control.h"

#include <poll.h>
#include <unistd.h>

static tu_status refuse_stopped(const char *remedy, tu_error *err)
{
    tu_error_fill(err, TU_E_FAILED, "the pipeline is not running from this state_dir");
    return tu_error_hint(err, "%s", remedy);
}

static tu_status connect_to_running(const call *c, const char *remedy, int *fd, tu_error *err)
{
    TU_TRY(cli_connect_or_lock(c->pipeline, fd, err));
    return *fd < 0 ? refuse_stopped(remedy, err) : TU_OK;
}

/* Prints the problem that blocks the pipeline, and returns whether there is one. This route does
 * not wait for the source or the sink. */
static bool print_blocking_problem(const config *c)
{
    tu_buffer reply = {0};
    tu_error err;
    int fd = control_connect(c);
    if (fd >= 0)
        cli_request(fd, "/page/data", NULL, &reply, &err);
    json_t *data = json_loads(tu_buffer_text(&reply), 0, NULL);
    const json_t *problems = json_object_get(json_object_get(data, "status"), "problems");
    const char *message = json_get_text(json_array_get(problems, 0), "message");
    bool tells = message && json_get_text(data, "unready");
    if (tells)
        cli_print_line(stderr, "trueup: still waiting: ", message);
    json_decref(data);
    tu_buffer_free(&reply);
    return tells;
}

int command_flush(const call *c)
{
    enum { QUIET_MS = 3000 };
    tu_error err = {0};
    int fd;
    tu_status st = connect_to_running(
        c, "`trueup run CONFIG --until-caught-up` catches up and exits.", &fd, &err);
    if (st != TU_OK)
        return cli_exit_status(st, &err);
    json_t *body = json_object();
    control_send(fd, "/api/flush", body);
    json_decref(body);
    for (bool told = false; !told && poll(&(struct pollfd){fd, POLLIN}, 1, QUIET_MS) == 0;)
        told = print_blocking_problem(pipeline_config(c->pipeline));
    tu_buffer unwanted = {0};
    st = control_receive(fd, &unwanted, &err);
    tu_buffer_free(&unwanted);
    return cli_exit_status(st, &err);
}

int command_pause(const call *c)
{
    tu_error err = {0};
    int fd;
    tu_status st = connect_to_running(c, "", &fd, &err);
    if (st != TU_OK)
        return cli_exit_status(st, &err);
    json_t *body = json_object();
    json_set_text(body, "for", c->time);
    return cli_exit_status(cli_request(fd, "/api/pause", body, NULL, &err), &err);
}

int command_resume(const call *c)
{
    tu_error err = {0};
    int fd;
    tu_status st = cli_connect_or_lock(c->pipeline, &fd, &err);
    if (st != TU_OK || fd >= 0)
        return cli_exit_status(
            st == TU_OK ? cli_request(fd, "/api/resume", json_object(), NULL, &err) : st, &err);
    capture *streams = pipeline_capture(c->pipeline);
    pause_recall(streams);
    engine_lock(pipeline_context(c->pipeline));
    bool is_paused = capture_is_paused(streams);
    engine_unlock(pipeline_context(c->pipeline));
    if (!is_paused)
        return cli_exit_status(refuse_stopped("`trueup run CONFIG` starts it.", &err), &err);
    if ((st = pause_end(streams, &err)) == TU_OK)
        puts("The next `trueup run` will not be paused.");
    return cli_exit_status(st, &err);
}

int command_resync(const call *c)
{
    tu_error err = {0};
    bool all = c->flags & FLAG_ALL;
    if (all == (c->count > 0))
        return cli_exit_status(
            tu_error_set(&err, TU_E_INVALID, "name the tables to re-snapshot, or give --all"),
            &err);
    json_t *tables = all ? json_true() : json_array();
    for (size_t i = 0; i < c->count; i++)
        json_array_append_new(tables, json_text(c->words[i]));

    int fd = -1;
    tu_status st = cli_connect_or_lock(c->pipeline, &fd, &err);
    if (st == TU_OK && fd >= 0) {
        st = cli_request(fd, "/api/resync", json_pack("{s:O}", all ? "all" : "tables", tables),
                         NULL, &err);
    } else if (st == TU_OK) {
        st = pipeline_take_lock(c->pipeline, true, &err);
        if (st == TU_OK)
            st = pipeline_resync_stopped(c->pipeline, tables, &err);
    }
    if (st == TU_OK)
        puts(fd >= 0 ? "The re-snapshot will start; `trueup status` shows its progress."
                     : "The next `trueup run` will take the re-snapshot.");
    json_decref(tables);
    return cli_exit_status(st, &err);
}

int command_query(const call *c)
{
    tu_error err = {0};
    tu_buffer answer = {0};
    bool pretty = isatty(STDOUT_FILENO);
    int fd;
    tu_status st = cli_connect_or_lock(c->pipeline, &fd, &err);
    if (st == TU_OK && fd >= 0) {
        json_t *body = json_pack("{s:s,s:b}", "sql", c->words[0], "pretty", pretty);
        if (body) {
            st = cli_request(fd, "/api/query", body, &answer, &err);
        } else {
            close(fd);
            st = tu_error_set(&err, TU_E_INVALID, "the SQL is not UTF-8");
        }
    } else if (st == TU_OK) {
        st = pipeline_query(c->pipeline, c->words[0], pretty, &answer, &err);
    }
    if (st == TU_OK)
        fwrite(tu_buffer_text(&answer), 1, answer.size, stdout);
    tu_buffer_free(&answer);
    return cli_exit_status(st, &err);
}
