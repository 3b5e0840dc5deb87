/* Runs the checks of a plugin's kind in turn, and cleans up after each. */
#include "conform/trial.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const suite *const suites[] = {[TU_PLUGIN_SOURCE] = &source_suite,
                                      [TU_PLUGIN_PARSER] = &parser_suite,
                                      [TU_PLUGIN_TRANSFORM] = &transform_suite,
                                      [TU_PLUGIN_SINK] = &sink_suite,
                                      [TU_PLUGIN_VERIFIER] = &verifier_suite};

typedef struct suite_run {
    const conform_request *request;
    conform_listener *listener;
    void *self;
    const char *folder;
} suite_run;

static atomic_bool interrupted;

/* Do not exit on a signal: a slot that a check has created retains WAL, so it must be removed
 * first. */
static void on_signal(int number)
{
    (void)number;
    interrupted = true;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

static void remove_folder(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static bool clean_up(const suite_run *e, trial *t)
{
    static const atomic_bool never;
    tu_buffer printed = {0};
    trial_result v = trial_run(t, suites[t->plugin->about.kind]->clean_up, &never, &printed);
    if (v.result != CONFORM_PASS) {
        tu_buffer_text(&printed);
        e->listener(e->self, "lets the pipeline \"" TRIAL_PIPELINE "\" be removed", CONFORM_FAIL,
                    v.reason, printed.data);
    }
    tu_buffer_free(&printed);
    return v.result == CONFORM_PASS;
}

/* Returns false if no further check should run. */
static bool run_check(const suite_run *e, const check *c)
{
    trial t = {e->request, e->request->use->plugin, *e->request->config, .data = c->data};
    tu_buffer printed = {0};
    t.config.name = TRIAL_PIPELINE;
    t.config.state_dir = e->folder;
    snprintf(t.tag, sizeof t.tag, "%" PRIx64, (uint64_t)tu_wall_micros() & 0xFFFFFFFFFFF);
    trial_result v = trial_run(&t, c->run, &interrupted, &printed);
    printed.size = v.result == CONFORM_FAIL ? printed.size : 0;
    tu_buffer_text(&printed);
    if (!interrupted)
        e->listener(e->self, c->title, v.result, v.reason, printed.data);
    tu_buffer_free(&printed);
    bool is_clean = !v.needs_cleanup || clean_up(e, &t);
    return is_clean && !interrupted && (v.result != CONFORM_FAIL || !c->is_gate);
}

static tu_status run_in_folder(suite_run *e, const check *c, bool *keep_going, tu_error *err)
{
    const char *parent = getenv("TMPDIR");
    char *folder = tu_format("%s/trueup-conform.XXXXXX", parent && *parent ? parent : "/tmp");
    tu_status st = TU_OK;
    if ((e->folder = mkdtemp(folder))) {
        *keep_going = run_check(e, c);
        remove_folder(folder);
    } else {
        tu_error_fill(err, TU_E_FAILED, "cannot make %s: %s", folder, strerror(errno));
        st = tu_error_hint(err, "Set TMPDIR to a folder that can be written to.");
    }
    free(folder);
    return st;
}

static bool is_wanted(const conform_request *request, const check *c)
{
    return !request->only || strstr(c->title, request->only);
}

static tu_status validate_only_flag(const conform_request *request, tu_error *err)
{
    tu_plugin_kind kind = request->use->plugin->about.kind;
    for (const check *c = suites[kind]->checks; c->title; c++)
        if (is_wanted(request, c))
            return TU_OK;
    if (is_wanted(request, &description_check))
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID, "no check of a %s has \"%s\" in its title",
                  plugin_kind_name(kind), request->only);
    return tu_error_hint(err, "A run without --only shows the titles.");
}

tu_status conform_run(const conform_request *request, conform_listener *listener, void *self,
                      tu_error *err)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    suite_run e = {request, listener, self};
    bool keep_going = true;
    TU_TRY(validate_only_flag(request, err));
    for (size_t i = 0; i < TU_COUNT(signals); i++)
        signal(signals[i], on_signal);
    tu_status st = run_in_folder(&e, &description_check, &keep_going, err);
    for (const check *c = suites[request->use->plugin->about.kind]->checks;
         c->title && keep_going && st == TU_OK; c++)
        if (c->is_gate || is_wanted(request, c))
            st = run_in_folder(&e, c, &keep_going, err);
    for (size_t i = 0; i < TU_COUNT(signals); i++)
        signal(signals[i], SIG_DFL);
    return interrupted ? tu_error_set(err, TU_E_CANCELLED, "stopped before the last check") : st;
}
