#include "control/routes.h"

#include "verify/verify.h"

#include <stdlib.h>

#define JSON "application/json"

void route_answer(tu_buffer *out, json_t *json)
{
    char *text = json ? json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(15)) : NULL;
    tu_buffer_printf(out, "%s\n", text ? text : "{}");
    free(text);
    json_decref(json);
}

static tu_status serve_status(route_call *call, tu_error *err)
{
    (void)err;
    route_answer(&call->answer, pipeline_status(call->pipeline, true, true));
    return TU_OK;
}

static tu_status serve_flush(route_call *call, tu_error *err)
{
    return pipeline_flush(call->pipeline, err);
}

static tu_status serve_pause(route_call *call, tu_error *err)
{
    const json_t *time = json_object_get(call->body, "for");
    int64_t milliseconds = 0;
    if (json_object_size(call->body) != (time != NULL))
        return tu_error_set(err, TU_E_INVALID, "a request to pause may have only \"for\"");
    if (time &&
        (!json_is_string(time) ||
         tu_duration_parse(json_string_value(time), &milliseconds, err) != TU_OK || !milliseconds))
        return tu_error_set(err, TU_E_INVALID, "a pause is for a time such as \"10m\"");
    return pipeline_pause(call->pipeline, milliseconds, err);
}

static tu_status serve_resume(route_call *call, tu_error *err)
{
    (void)err;
    pipeline_resume(call->pipeline);
    return TU_OK;
}

static tu_status serve_resync(route_call *call, tu_error *err)
{
    return pipeline_resync(call->pipeline,
                           json_get_bool(call->body, "all") ? json_true()
                                                            : json_object_get(call->body, "tables"),
                           err);
}

static tu_status serve_verify(route_call *call, tu_error *err)
{
    verify_request request;
    json_t *report;
    TU_TRY(verify_request_read(call->body, &request, err));
    request.running = true;
    request.asker = call->socket;
    TU_TRY(verify_run(call->pipeline, &request, &report, err));
    route_answer(&call->answer, report);
    return TU_OK;
}

static tu_status serve_query(route_call *call, tu_error *err)
{
    const char *sql = json_get_text(call->body, "sql");
    if (!sql)
        return tu_error_set(err, TU_E_INVALID, "the request needs \"sql\"");
    return pipeline_query(call->pipeline, sql, json_get_bool(call->body, "pretty"), &call->answer,
                          err);
}

const route *route_find(const char *path, bool on_socket)
{
    static const route routes[] = {
        {"GET", "/api/status", JSON, serve_status},
        {"POST", "/api/flush", JSON, serve_flush},
        {"POST", "/api/pause", JSON, serve_pause},
        {"POST", "/api/resume", JSON, serve_resume},
        {"POST", "/api/resync", JSON, serve_resync},
        {"POST", "/api/verify", JSON, serve_verify},
        {"POST", "/api/query", "text/plain; charset=utf-8", serve_query, true},
    };
    for (size_t i = 0; i < TU_COUNT(routes); i++)
        if (strcmp(routes[i].path, path) == 0 && (on_socket || !routes[i].is_private))
            return &routes[i];
    return NULL;
}
