/* The status page: one document, and the data that its script asks for. */
#include "monitor/monitor.h"
#include "run/journal.h"

#include <errno.h>
#include <sys/random.h>

/* The build generates these arrays from page.html, page.css and page.js. */
extern const unsigned char page_html[], page_css[], page_js[];

tu_status page_print(tu_buffer *out, char **policy, tu_error *err)
{
    const char *html = (const char *)page_html, *rest = strstr(html, "</head>");
    char random_bytes[16];
    tu_buffer text = {0};
    if (getrandom(random_bytes, sizeof random_bytes, 0) != sizeof random_bytes)
        return tu_error_set(err, TU_E_FAILED, "cannot get random bytes: %s", strerror(errno));
    tu_buffer_add_hex(&text, random_bytes, sizeof random_bytes);
    const char *nonce = tu_buffer_text(&text);
    tu_buffer_printf(out,
                     "%.*s<style nonce=\"%s\">\n%s</style>\n"
                     "<script type=\"module\" nonce=\"%s\">\n%s</script>\n%s",
                     (int)(rest - html), html, nonce, (const char *)page_css, nonce,
                     (const char *)page_js, rest);
    *policy = tu_format("default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; "
                        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
                        "frame-ancestors 'none'; require-trusted-types-for 'script'",
                        nonce, nonce);
    tu_buffer_free(&text);
    return TU_OK;
}

json_t *page_data(pipeline *p, monitor *m)
{
    const config *c = pipeline_config(p);
    json_t *status = monitor_status(m), *entry;
    size_t i;
    /* Use the totals since the process started; the status document's count restarts with each
     * plan. */
    engine_lock(pipeline_context(p));
    json_array_foreach (json_object_get(status, "tables"), i, entry) {
        row_tally own = tally_of(&pipeline_context(p)->tally, json_get_text(entry, "table"));
        json_set_int(entry, "changes",
                     own.rows[TU_OP_INSERT] + own.rows[TU_OP_UPDATE] + own.rows[TU_OP_DELETE]);
    }
    json_t *schema_changes = journal_read(pipeline_context(p));
    engine_unlock(pipeline_context(p));
    json_t *data =
        json_pack("{s:o,s:o,s:o,s:o,s:o}", "status", status, "history", monitor_history(m),
                  "schema_changes", schema_changes, "now", json_time(tu_wall_micros()), "started",
                  json_time(monitor_started_at(m)));
    json_set_text(data, "version", PACKAGE_VERSION);
    json_set_text(data, "source", c->source.name);
    json_set_text(data, "sink", c->sink.name);
    json_set_text(data, "unready", probe_readiness(p));
    json_set_int(data, "max_retained_log", (uint64_t)c->max_retained_log);
    /* A lag above this is shown as a warning. */
    json_set_int(data, "usual_lag_seconds",
                 (uint64_t)(pipeline_stall_ms(p) + pipeline_context(p)->traits.max_interval_ms) /
                     1000);
    json_set_bool(data, "copies", pipeline_context(p)->source_ops->begin_snapshot != NULL);
    return data;
}
