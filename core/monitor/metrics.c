/* /metrics. docs/monitoring.md lists them. */
#include "catalog/verified.h"
#include "monitor/monitor.h"
#include "run/journal.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

typedef struct exposition {
    tu_buffer *out;
    const char *pipeline;
    const char *name; /* of the family that is being printed */
} exposition;

/* Alternating label names and values. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void family(exposition *e, const char *type, const char *name, const char *help)
{
    tu_buffer_printf(e->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
    e->name = name;
}

static void add_label_value(tu_buffer *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '\\' || *text == '"' || *text == '\n')
            tu_buffer_add_char(out, '\\');
        tu_buffer_add(out, *text == '\n' ? "n" : text, 1);
    }
}

static void put(exposition *e, const char *const *labels, double value)
{
    tu_buffer_printf(e->out, "%s{pipeline=\"%s\"", e->name, e->pipeline);
    for (; labels && *labels; labels += 2) {
        tu_buffer_printf(e->out, ",%s=\"", labels[0]);
        add_label_value(e->out, labels[1]);
        tu_buffer_add_char(e->out, '"');
    }
    tu_buffer_printf(e->out, "} %.15g\n", value);
}

static void single(exposition *e, const char *type, const char *name, const char *help,
                   double value)
{
    family(e, type, name, help);
    put(e, NULL, value);
}

/* A series for each item of a list that has a number as `member`. */
static void put_each(exposition *e, const json_t *list, const char *label, const char *key,
                     const char *member)
{
    size_t i;
    const json_t *item;
    json_array_foreach (list, i, item)
        if (json_is_number(json_object_get(item, member)))
            put(e, LABELS(label, json_get_text(item, key)),
                json_number_value(json_object_get(item, member)));
}

static double count_where(const json_t *list, const char *member, const char *text)
{
    size_t i, count = 0;
    const json_t *item;
    json_array_foreach (list, i, item)
        count += tu_text_equal(json_get_text(item, member), text);
    return (double)count;
}

static void print_condition(exposition *e, pipeline *p, const json_t *status)
{
    const config *c = pipeline_config(p);
    family(e, "gauge", "trueup_info", "Always 1; the labels give the version and the plugins.");
    put(e, LABELS("version", PACKAGE_VERSION, "source", c->source.name, "sink", c->sink.name), 1);
    single(e, "gauge", "trueup_ready", "Whether /readyz answers 200.", !probe_readiness(p));
    single(e, "gauge", "trueup_paused", "Whether the pipeline is paused.",
           json_get_bool(status, "paused"));
    single(e, "gauge", "trueup_under_replicated",
           "Whether too few of the sink's replicas have the written rows.",
           json_get_bool(status, "under_replicated"));
    single(e, "gauge", "trueup_problems", "Problems that the status lists.",
           (double)json_array_size(json_object_get(status, "problems")));
}

static void print_streams(exposition *e, const config *c, const json_t *streams)
{
    family(e, "gauge", "trueup_lag_seconds",
           "Replication lag: the age of the latest point up to which the sink is known to be "
           "complete.");
    put_each(e, streams, "stream", "name", "lag_seconds");
    family(e, "gauge", "trueup_lag_bytes",
           "Replication lag in bytes: the source's WAL or binlog beyond the checkpoint.");
    put_each(e, streams, "stream", "name", "lag_bytes");
    family(e, "gauge", "trueup_retained_log_bytes",
           "WAL or binlog that the source retains for the pipeline.");
    put_each(e, streams, "stream", "name", "retained_bytes");
    if (c->max_retained_log)
        single(e, "gauge", "trueup_retained_log_limit_bytes", "The option max_retained_log.",
               (double)c->max_retained_log);
}

static void print_tables(exposition *e, const json_t *tables, bool are_known)
{
    static const char *const states[] = {"copying", "streaming", "copied", "blocked", "parked"};
    size_t i;
    const json_t *entry;
    family(e, "gauge", "trueup_tables", "Tables in each state.");
    for (i = 0; i < TU_COUNT(states) && are_known; i++)
        put(e, LABELS("state", states[i]), count_where(tables, "state", states[i]));
    family(e, "gauge", "trueup_table_state", "Always 1; the label gives the table's state.");
    json_array_foreach (tables, i, entry)
        put(e,
            LABELS("table", json_get_text(entry, "table"), "state", json_get_text(entry, "state")),
            1);
    family(e, "gauge", "trueup_copy_progress_ratio", "Estimated progress of a table's snapshot.");
    json_array_foreach (tables, i, entry) {
        int64_t estimate = TU_MAX(json_get_int(entry, "row_estimate"), 1);
        double ratio = (double)json_get_int(entry, "rows_copied") / (double)estimate;
        if (json_object_get(entry, "row_estimate"))
            put(e, LABELS("table", json_get_text(entry, "table")), TU_MIN(ratio, 0.99));
    }
    family(e, "counter", "trueup_unfit_values_total",
           "Values that did not fit their column, and were preserved or replaced.");
    put_each(e, tables, "table", "table", "unfit_values");
    family(e, "counter", "trueup_preserved_values_total",
           "Unfit values whose exact text was kept.");
    put_each(e, tables, "table", "table", "preserved_values");
}

static void print_rows(exposition *e, pipeline *p, const json_t *tables)
{
    static const char *const ops[] = {
        [TU_OP_INSERT] = "insert", [TU_OP_UPDATE] = "update", [TU_OP_DELETE] = "delete"};
    row_tally *counts = tu_alloc(json_array_size(tables) * sizeof *counts);
    size_t i;
    const json_t *entry;
    engine_lock(pipeline_context(p));
    json_array_foreach (tables, i, entry)
        counts[i] = tally_of(&pipeline_context(p)->tally, json_get_text(entry, "table"));
    engine_unlock(pipeline_context(p));
    family(e, "counter", "trueup_copied_rows_total", "Rows that snapshots have sent to the sink.");
    json_array_foreach (tables, i, entry)
        put(e, LABELS("table", json_get_text(entry, "table")), (double)counts[i].rows[TU_OP_COPY]);
    family(e, "counter", "trueup_changes_total", "Changes that the sink has committed.");
    json_array_foreach (tables, i, entry)
        for (tu_op op = TU_OP_INSERT; op <= TU_OP_DELETE; op++)
            put(e, LABELS("table", json_get_text(entry, "table"), "op", ops[op]),
                (double)counts[i].rows[op]);
    free(counts);
}

static void print_work(exposition *e, pipeline *p, json_t *counters)
{
    engine_lock(pipeline_context(p));
    single(e, "gauge", "trueup_queue_bytes", "Changes that are read and not yet committed.",
           (double)destination_queue_bytes(pipeline_destination(p)));
    single(e, "gauge", "trueup_spool_bytes",
           "Changes that wait on disk for their table's snapshot.",
           (double)destination_spool_bytes(pipeline_destination(p)));
    family(e, "summary", "trueup_commit_duration_seconds",
           "Time spent writing and committing changes.");
    e->name = "trueup_commit_duration_seconds_sum";
    put(e, NULL, (double)pipeline_context(p)->tally.commit_ms / 1000);
    e->name = "trueup_commit_duration_seconds_count";
    put(e, NULL, (double)pipeline_context(p)->tally.commits);
    single(e, "counter", "trueup_retries_total", "Failures after which the work was retried.",
           (double)pipeline_context(p)->tally.retries);
    family(e, "counter", "trueup_schema_changes_total", "Schema changes, by the action taken.");
    for (size_t i = 0; i < JOURNAL_ACTIONS; i++)
        put(e, LABELS("action", journal_action_names[i]),
            (double)journal_count(pipeline_context(p), (journal_action)i));
    engine_unlock(pipeline_context(p));

    const char *name;
    json_t *value;
    family(e, "counter", "trueup_plugin_total", "Counters that plugins report.");
    json_object_foreach (counters, name, value)
        put(e, LABELS("name", name), json_number_value(value));
}

/* When a verification began, in seconds since 1970; 0 if there was none. */
static double began_at(const json_t *verification)
{
    struct tm began = {0};
    const char *time = json_get_text(verification, "time");
    return time && strptime(time, "%Y-%m-%dT%H:%M:%SZ", &began) ? (double)timegm(&began) : 0;
}

static void print_table_verifications(exposition *e, const json_t *tables)
{
    size_t i;
    const json_t *entry;
    family(e, "gauge", "trueup_table_verification_ok",
           "Whether the table's latest verification has passed or repaired it.");
    json_array_foreach (tables, i, entry) {
        const json_t *result = json_object_get(entry, "verification");
        if (json_is_object(result))
            put(e, LABELS("table", json_get_text(entry, "table")), !verified_is_failure(result));
    }
    family(e, "gauge", "trueup_table_verification_timestamp_seconds",
           "When the table's latest verification began.");
    json_array_foreach (tables, i, entry) {
        const json_t *result = json_object_get(entry, "verification");
        if (json_is_object(result))
            put(e, LABELS("table", json_get_text(entry, "table")), began_at(result));
    }
}

static void print_verification(exposition *e, const json_t *status)
{
    static const char *const statuses[] = {"pass", "fail", "repaired", "error"};
    const json_t *last = json_object_get(status, "verification");
    single(e, "gauge", "trueup_verifying", "Whether a verification is running.",
           json_get_bool(status, "verifying"));
    if (!json_is_object(last))
        return;
    single(e, "gauge", "trueup_verification_timestamp_seconds", "When the last verification began.",
           began_at(last));
    single(e, "gauge", "trueup_verification_ok",
           "Whether no table's latest verification has failed.", json_get_bool(last, "ok"));
    family(e, "gauge", "trueup_verification_tables",
           "Tables, by their latest verification's status.");
    for (size_t i = 0; i < TU_COUNT(statuses); i++)
        put(e, LABELS("status", statuses[i]), (double)json_get_int(last, statuses[i]));
    print_table_verifications(e, json_object_get(status, "tables"));
}

static void print_process(exposition *e, const monitor *m)
{
    struct timespec cpu;
    tu_buffer sizes = {0};
    single(e, "gauge", "process_start_time_seconds", "When the process started.",
           (double)monitor_started_at(m) / 1e6);
    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu) == 0)
        single(e, "counter", "process_cpu_seconds_total", "CPU time that the process has used.",
               (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9);
    const char *resident =
        tu_buffer_add_file(&sizes, "/proc/self/statm") ? strchr(tu_buffer_text(&sizes), ' ') : NULL;
    if (resident)
        single(e, "gauge", "process_resident_memory_bytes", "Resident memory of the process.",
               strtod(resident, NULL) * (double)sysconf(_SC_PAGESIZE));
    tu_buffer_free(&sizes);
}

void metrics_print(pipeline *p, monitor *m, tu_buffer *out)
{
    exposition e = {out, pipeline_config(p)->name, NULL};
    json_t *status = monitor_status(m);
    print_condition(&e, p, status);
    print_streams(&e, pipeline_config(p), json_object_get(status, "streams"));
    print_tables(&e, json_object_get(status, "tables"), json_get_bool(status, "tables_known"));
    print_rows(&e, p, json_object_get(status, "tables"));
    print_work(&e, p, json_object_get(status, "counters"));
    print_verification(&e, status);
    print_process(&e, m);
    json_decref(status);
}
