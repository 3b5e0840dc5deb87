/* One verification from start to end. */
#include "verify/verification.h"

#include <stdlib.h>
#include <unistd.h>

enum { WATCH_MS = 50, TEND_MS = 500 };

tu_status verify_request_read(const json_t *body, verify_request *request, tu_error *err)
{
    static const char *const flags[] = {"diff", "repair", "dry_run", "values"};
    const json_t *tables = json_object_get(body, "tables"),
                 *cap = json_object_get(body, "max_repairs");
    size_t known = (size_t)(tables != NULL) + (cap != NULL);
    bool good = (!tables || json_is_array(tables)) && (!cap || json_integer_value(cap) > 0);
    for (size_t i = 0; i < json_array_size(tables); i++)
        good &= json_is_string(json_array_get(tables, i));
    for (size_t i = 0; i < TU_COUNT(flags); i++)
        known += json_is_boolean(json_object_get(body, flags[i]));
    if (!good || known != json_object_size(body))
        return tu_error_set(
            err, TU_E_INVALID,
            "a request to verify may have \"tables\" (a list of names), \"max_repairs\" (a "
            "number above 0), and \"diff\", \"repair\", \"dry_run\" and \"values\" (true or "
            "false)");
    *request = (verify_request){.tables = tables,
                                .diff = json_get_bool(body, "diff"),
                                .repair = json_get_bool(body, "repair"),
                                .dry_run = json_get_bool(body, "dry_run"),
                                .values = json_get_bool(body, "values"),
                                .max_repairs = json_integer_value(cap),
                                .asker = -1};
    if (request->dry_run && !request->repair)
        return tu_error_set(err, TU_E_INVALID, "a dry run applies only to a repair");
    return TU_OK;
}

static tu_status choose_verifiers(verification *v, tu_error *err)
{
    static const char *const usual[] = {"checksum", "auto_diff"};
    const config *c = v->cx->config;
    bool names_rows = false;
    v->verifiers =
        tu_arena_alloc(v->arena, (c->verifier_count + TU_COUNT(usual)) * sizeof(plugin_use));
    for (; v->verifier_count < c->verifier_count; v->verifier_count++) {
        v->verifiers[v->verifier_count] = c->verifiers[v->verifier_count];
        names_rows |=
            c->verifiers[v->verifier_count].plugin->verifier.flags & TU_VERIFIER_NAMES_ROWS;
    }
    bool needs_rows = (v->request->diff || v->request->repair) && !names_rows;
    for (size_t i = 0; i < TU_COUNT(usual); i++)
        if (!c->verifier_count || (i && needs_rows))
            TU_TRY(config_default_use(c, TU_PLUGIN_VERIFIER, usual[i], v->arena,
                                      &v->verifiers[v->verifier_count++], err));
    v->verifier_handles = tu_arena_alloc(v->arena, v->verifier_count * sizeof(handle *));
    return TU_OK;
}

/* Ends the verification with the one who asked for it, and calls the source's `tend`. */
static void *watch(void *argument)
{
    verification *v = argument;
    handle *source = NULL;
    tu_error ignored;
    for (int64_t tend_at = tu_clock_ms() + TEND_MS; !v->ended;) {
        if (socket_is_closed(v->request->asker, WATCH_MS) || v->cx->stopping) {
            v->cancel = true;
            break;
        }
        if (tu_clock_ms() < tend_at || !v->cx->source_ops->tend)
            continue;
        if (handle_open(v->cx, &v->cx->config->source, &v->ended, &source, &ignored) == TU_OK)
            v->cx->source_ops->tend(source->self, &ignored);
        tend_at = tu_clock_ms() + TEND_MS;
    }
    handle_close(&source);
    return NULL;
}

typedef struct crew {
    verification *verification;
    atomic_size_t next;
} crew;

static void *compare_subjects(void *argument)
{
    crew *c = argument;
    verification *v = c->verification;
    for (size_t i; !v->cancel && (i = c->next++) < v->count;)
        if (!v->subjects[i]->decided)
            subject_compare(v, v->subjects[i]);
    return NULL;
}

void subjects_compare(verification *v)
{
    crew c = {.verification = v};
    size_t count = TU_MIN(v->pool.count, v->count);
    thread **threads = tu_arena_alloc(v->arena, count * sizeof(thread *));
    for (size_t i = 0; i < count; i++)
        threads[i] = thread_start("verify", compare_subjects, &c);
    for (size_t i = 0; i < count; i++)
        thread_join(threads[i]);
}

static tu_status verify(verification *v, tu_error *err)
{
    const plugin *source = v->cx->config->source.plugin, *sink = v->cx->config->sink.plugin;
    if (!source->reader.scan || !source->source.begin_snapshot || !source->source.tables)
        return tu_error_set(err, TU_E_INVALID,
                            "the source \"%s\" cannot be read at one point in time",
                            source->about.name);
    if (!sink->reader.scan || !sink->reader.fetch || !sink->sink.inspect)
        return tu_error_set(err, TU_E_INVALID, "the sink \"%s\" cannot be read back",
                            sink->about.name);
    if (v->cx->traits.flags & TU_SINK_APPENDS)
        return tu_error_set(err, TU_E_INVALID,
                            "the sink is append-only, so it is not meant to equal the source");
    TU_TRY(choose_verifiers(v, err));
    tu_status st = rounds_run(v, err);
    return v->cancel ? tu_error_set(err, TU_E_CANCELLED, "the verification was stopped") : st;
}

tu_status verify_run(pipeline *p, const verify_request *request, json_t **report, tu_error *err)
{
    if (pipeline_set_verifying(p, true)) {
        tu_error_fill(err, E_NOT_NOW, "a verification is already running");
        return tu_error_hint(err, "`trueup status` shows when it has ended.");
    }
    verification v = {.pipeline = p,
                      .cx = pipeline_context(p),
                      .catalog = pipeline_catalog(p),
                      .request = request,
                      .arena = tu_arena_new()};
    thread *watcher;
    v.tables = request->tables;
    v.barrier = barrier_new(pipeline_capture(p), BARRIER_SNAPSHOT, &v.cancel);
    v.max_repairs =
        (size_t)(request->max_repairs ? request->max_repairs : v.cx->config->verify.max_repairs);
    report_begin(&v);
    pool_open(&v);
    watcher = thread_start("verify", watch, &v);

    tu_status st = verify(&v, err);
    point_release(&v);
    pool_close(&v);
    point_leave(&v);
    v.ended = true;
    thread_join(watcher);
    if (st == TU_OK || v.has_repaired || (request->scheduled && !v.cx->stopping))
        report_end(&v, st == TU_OK ? NULL : err);
    if (st == TU_OK)
        *report = json_incref(v.report);
    subjects_free(&v);
    engine_lock(v.cx);
    barrier_free(v.barrier);
    engine_unlock(v.cx);
    json_decref(v.report);
    tu_arena_free(v.arena);
    pipeline_set_verifying(p, false);
    return st;
}
