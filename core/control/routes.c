#include "control/routes.h"
#include "run/journal.h"

#include "control/guest.h"
#include "verify/verify.h"

#define JSON "application/json"
#define TEXT "text/plain; charset=utf-8"

enum { NOT_FOUND = 404, UNAVAILABLE = 503, STUCK_MS = 10000 };

void route_answer(tu_buffer *out, json_t *json)
{
    json_add_line(out, json);
    json_decref(json);
}

static void answer_redacted_for_guest(route_call *call, json_t *json)
{
    if (call->is_guest)
        guest_redact(json);
    route_answer(&call->answer, json);
}

/* A guest gets cached lag figures, so that it cannot make trueup open connections to the source. */
static tu_status serve_status(route_call *call, tu_error *err)
{
    (void)err;
    answer_redacted_for_guest(call, call->is_guest ? monitor_status(call->monitor)
                                                   : pipeline_status(call->pipeline, true, true));
    return TU_OK;
}

static tu_status serve_flush(route_call *call, tu_error *err)
{
    return pipeline_flush(call->pipeline, call->socket, err);
}

static tu_status serve_pause(route_call *call, tu_error *err)
{
    const json_t *time = json_object_get(call->body, "for");
    int64_t milliseconds = 0;
    if (json_object_size(call->body) != (time != NULL))
        return tu_error_set(err, TU_E_INVALID, "a request to pause may have only \"for\"");
    if (json_is_string(time) &&
        tu_duration_parse(json_string_value(time), &milliseconds, err) == TU_E_RANGE) {
        err->status = TU_E_INVALID;
        return tu_error_hint(err, "A pause without \"for\" lasts until `trueup resume`.");
    }
    if (time && !milliseconds)
        return tu_error_set(err, TU_E_INVALID, "\"for\" must be a duration such as \"10m\"");
    return pipeline_pause(call->pipeline, milliseconds, err);
}

static tu_status serve_resume(route_call *call, tu_error *err)
{
    return pipeline_resume(call->pipeline, err);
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

static tu_status serve_verification(route_call *call, tu_error *err)
{
    json_t *report;
    TU_TRY(evidence_read_last(pipeline_config(call->pipeline), &report, err));
    if (!report) {
        call->code = NOT_FOUND;
        report = json_pack("{s:s,s:s}", "error", "no verification report is stored here", "remedy",
                           "Run `trueup verify`.");
    }
    route_answer(&call->answer, report);
    return TU_OK;
}

static tu_status serve_schema_changes(route_call *call, tu_error *err)
{
    (void)err;
    context *cx = pipeline_context(call->pipeline);
    engine_lock(cx);
    json_t *entries = journal_read(cx);
    engine_unlock(cx);
    answer_redacted_for_guest(call, json_pack("{s:o}", "schema_changes", entries));
    return TU_OK;
}

static tu_status serve_metrics(route_call *call, tu_error *err)
{
    (void)err;
    metrics_print(call->pipeline, call->monitor, &call->answer);
    return TU_OK;
}

static tu_status answer_probe(route_call *call, const char *fault)
{
    call->code = fault ? UNAVAILABLE : call->code;
    tu_buffer_printf(&call->answer, "%s\n", fault ? fault : "ok");
    return TU_OK;
}

static tu_status serve_health(route_call *call, tu_error *err)
{
    (void)err;
    return answer_probe(call, probe_health(call->pipeline, STUCK_MS));
}

static tu_status serve_readiness(route_call *call, tu_error *err)
{
    (void)err;
    return answer_probe(call, probe_readiness(call->pipeline));
}

static tu_status serve_page(route_call *call, tu_error *err)
{
    return page_print(&call->answer, &call->policy, err);
}

static tu_status serve_page_data(route_call *call, tu_error *err)
{
    (void)err;
    json_t *data = page_data(call->pipeline, call->monitor);
    json_set_bool(data, "guest", call->is_guest);
    answer_redacted_for_guest(call, data);
    return TU_OK;
}

const route *route_find(const char *path, bool on_socket)
{
    static const route routes[] = {
        {"GET", "/api/status", JSON, serve_status, ROUTE_OPEN},
        {"POST", "/api/flush", JSON, serve_flush},
        {"POST", "/api/pause", JSON, serve_pause},
        {"POST", "/api/resume", JSON, serve_resume},
        {"POST", "/api/resync", JSON, serve_resync},
        {"POST", "/api/verify", JSON, serve_verify},
        {"POST", "/api/query", TEXT, serve_query, ROUTE_PRIVATE},
        {"GET", "/api/verification", JSON, serve_verification},
        {"GET", "/api/schema-changes", JSON, serve_schema_changes, ROUTE_OPEN},
        {"GET", "/metrics", "text/plain; version=0.0.4; charset=utf-8", serve_metrics, ROUTE_OPEN},
        {"GET", "/healthz", TEXT, serve_health, ROUTE_PROBE},
        {"GET", "/readyz", TEXT, serve_readiness, ROUTE_PROBE},
        {"GET", "/", "text/html; charset=utf-8", serve_page, ROUTE_PAGE},
        {"GET", "/page/data", JSON, serve_page_data, ROUTE_OPEN},
    };
    for (size_t i = 0; i < TU_COUNT(routes); i++)
        if (strcmp(routes[i].path, path) == 0 && (on_socket || routes[i].kind != ROUTE_PRIVATE))
            return &routes[i];
    return NULL;
}
