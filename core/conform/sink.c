/* The checks of a sink. Stories are replayed through the real engine, so the sink sees only what a
 * pipeline would send it. */
#include "conform/readback.h"
#include "conform/spy.h"

#include <stdlib.h>

typedef struct story_run {
    trial *trial;
    story story;
    injected_fault injected_fault;
    uint32_t flags;
    bool was_read; /* its rows were found */
} story_run;

typedef struct test_case {
    const step *steps;
    bool keyless, all_types;
    uint32_t needs; /* of the sink's flags */
    const char *else_skipped;
    bool replaces; /* it removes rows, so append-only sinks are skipped */
    void (*epilogue)(story_run *t, handle *sink, target *tg);
} test_case;

static pipeline *pipeline_for(trial *t, story *s, injected_fault m, uint32_t flags)
{
    config *c = &t->config;
    c->source = (plugin_use){story_source(m == FAULT_KILL_AFTER_ACK), s, "story"};
    c->sink = *t->request->use;
    c->sink.plugin = spy_on(t->plugin, m, flags & TU_SINK_ATOMIC);
    c->include = c->exclude = NULL;
    c->transform_count = c->table_count = 0;
    c->table_index = NULL;
    c->start = START_INITIAL;
    c->recopy = RECOPY_AUTO;
    c->max_rate = c->max_retained_log = 0;
    c->max_value_size = TU_MAX(c->max_value_size, 1 << 20);
    c->other_tables.on_unfit = TU_UNFIT_SET_NULL;
    for (int kind = 0; kind < DDL_KINDS; kind++)
        c->policies[kind] = POLICY_APPLY;
    pipeline *p = pipeline_new(c);
    pipeline_context(p)->until_caught_up = true;
    return p;
}

/* The pipeline as its last run has left it. */
static pipeline *load(trial *t)
{
    static story none;
    pipeline *p = pipeline_for(t, &none, FAULT_NONE, 0);
    tu_error err;
    TRIAL_NEED("open", &err, pipeline_open(p, &err));
    trial_need(pipeline_load(p, &err), &err);
    return p;
}

static bool holds_state(pipeline *p)
{
    tu_buffer keys = {0};
    state_list_keys(pipeline_context(p)->state, "", &keys);
    bool holds = keys.size;
    tu_buffer_free(&keys);
    return holds;
}

static target *target_at(const pipeline *p, size_t index)
{
    engine_lock(pipeline_context(p));
    target *tg = catalog_target_at(pipeline_catalog(p), index);
    engine_unlock(pipeline_context(p));
    return tg;
}

/* NULL if the pipeline has none. */
static const table *story_table(const pipeline *p, const story *s)
{
    tu_schema *schema = story_schema(s);
    engine_lock(pipeline_context(p));
    const table *found = catalog_find_live(pipeline_catalog(p), schema->qualified);
    engine_unlock(pipeline_context(p));
    tu_schema_unref(schema);
    return found;
}

static void note_problem(tu_report *report, tu_finding finding, const char *message,
                         const char *remedy, const char *sql)
{
    (void)report;
    (void)sql;
    if (finding == TU_FINDING_PROBLEM)
        trial_fail("%s. %s", message, remedy ? remedy : "");
}

static tu_report problems = {sizeof problems, note_problem};

static void is_ready(trial *t)
{
    pipeline *p = load(t);
    tu_error err;
    if (pipeline_context(p)->sink_ops->check)
        TRIAL_NEED("check", &err,
                   pipeline_context(p)->sink_ops->check(pipeline_sink(p)->self, &problems, &err));
    if (holds_state(p))
        trial_fail("it holds state already, which the checks would replace. Give it a place of its "
                   "own, or run `trueup drop` with `name: " TRIAL_PIPELINE "`.");
    pipeline_free(p);
}

static void drop_target(handle *sink, target *tg)
{
    const tu_sink_ops *ops = sink->cx->sink_ops;
    tu_target_facts facts = {.size = sizeof facts};
    tu_error err;
    for (int drops_target = !ops->inspect; drops_target < 2; drops_target++) {
        engine_lock(sink->cx);
        target_dispatch(tg, drops_target ? TARGET_DROP_WANTED : TARGET_ABANDONED);
        engine_unlock(sink->cx);
        trial_need(target_apply(sink, tg, (tu_change){.kind = TU_CHANGE_DROP}, &err), &err);
    }
    if (!ops->inspect || !tg->table)
        return;
    engine_lock(sink->cx);
    target_describe(tg);
    engine_unlock(sink->cx);
    trial_need(ops->inspect(sink->self, &tg->bound, false, &facts, &err), &err);
    if (facts.exists)
        trial_fail("`inspect` still finds \"%s\" after TU_CHANGE_DROP", tg->name);
}

static void drop_state(pipeline *p, bool really)
{
    tu_error err;
    if (pipeline_context(p)->sink_ops->drop_state)
        TRIAL_NEED("drop_state", &err,
                   pipeline_context(p)->sink_ops->drop_state(pipeline_sink(p)->self, really,
                                                             &problems, &err));
}

/* Drops the state even if it cannot be loaded, since loading may be what is broken. */
static void clean_up(trial *t)
{
    static story none;
    pipeline *p = pipeline_for(t, &none, FAULT_NONE, 0);
    tu_error err;
    trial_need(pipeline_open(p, &err), &err);
    bool is_loaded = pipeline_load(p, &err) == TU_OK;
    for (size_t i = 0; is_loaded && target_at(p, i); i++)
        drop_target(pipeline_sink(p), target_at(p, i));
    drop_state(p, true);
    pipeline_free(p);
    trial_needs_cleanup(false);
}

static void catch_up(story_run *t)
{
    pipeline *p = pipeline_for(t->trial, &t->story, t->injected_fault, t->flags);
    tu_error err = {0};
    if (t->injected_fault == FAULT_RESYNC) {
        tu_schema *schema = story_schema(&t->story);
        json_t *tables = json_pack("[s]", schema->qualified);
        engine_lock(pipeline_context(p));
        pipeline_plan_resync(p, tables);
        engine_unlock(pipeline_context(p));
        json_decref(tables);
        tu_schema_unref(schema);
    }
    tu_status st = pipeline_run(p, &err);
    engine_lock(pipeline_context(p));
    const table *found = NULL, *each;
    for (size_t i = 0; (each = catalog_table_at(pipeline_catalog(p), i)); i++)
        found = each->state.phase == TABLE_PARKED ? each : found;
    engine_unlock(pipeline_context(p));
    if (found && (t->story.all_types || t->story.keyless))
        trial_skip("it refuses the table, as it may: %s", found->parked_reason);
    else if (found)
        trial_fail("the table was parked: %s", found->parked_reason);
    trial_need(st, &err);
    pipeline_free(p);
}

static void catch_up_and_die(void *argument)
{
    story_run *t = argument;
    catch_up(t);
    if (t->injected_fault < FAULT_KILL_IN_EPOCH)
        trial_die();
}

static void read_back(story_run *t, handle *sink, target *tg, const char *when)
{
    if (sink->plugin->reader.scan && !(t->flags & TU_SINK_APPENDS)) {
        readback_rows(sink, tg, &t->story, when);
        t->was_read = true;
    } else {
        t->was_read |= readback_marks(t->trial, sink, tg, &t->story, when);
    }
}

static void compare(story_run *t, const test_case *pl, int run)
{
    pipeline *p = load(t->trial);
    const table *found = story_table(p, &t->story);
    char *when = tu_format("after run %d", run);
    tu_error err;
    if (!found || !found->target_count)
        trial_fail("%s, `load_state` does not give what was committed", when);
    trial_need(target_open(pipeline_sink(p), found->targets[0], &err), &err);
    read_back(t, pipeline_sink(p), found->targets[0], when);
    if (pl->epilogue && t->story.steps[t->story.now].action == DO_END)
        pl->epilogue(t, pipeline_sink(p), found->targets[0]);
    free(when);
    pipeline_free(p);
}

/* A run that will be killed is forked, which must happen before any library has started threads. So
 * nothing is compared until the last such run is over. */
static bool ends_in_kill(const step *at)
{
    for (; at->action != DO_END; at++)
        if (at->action == DO_RUN && at->first >= FAULT_DISK_FULL)
            return true;
    return false;
}

static story_run run_story(trial *tr, const test_case *pl)
{
    story_run t = {tr, {pl->steps, tr->tag, pl->keyless, pl->all_types}};
    tu_sink_traits traits = {.size = sizeof traits};
    tr->plugin->sink.traits(tr->request->use->config, &traits);
    t.flags = traits.flags;
    if ((t.flags & pl->needs) != pl->needs)
        trial_skip("%s", pl->else_skipped);
    if (pl->replaces && (t.flags & TU_SINK_APPENDS))
        trial_skip("it is append-only");
    trial_needs_cleanup(true);
    for (int run = 1; pl->steps[t.story.now].action != DO_END;) {
        const step *at = &pl->steps[t.story.now++];
        if (at->action != DO_RUN)
            continue;
        t.injected_fault = (injected_fault)at->first;
        if (ends_in_kill(at)) {
            trial_run_until_killed(catch_up_and_die, &t);
        } else {
            catch_up(&t);
            compare(&t, pl, run);
        }
        run++;
    }
    clean_up(tr);
    return t;
}

static void run_story_and_read(trial *t)
{
    if (!run_story(t, t->data).was_read)
        trial_skip("its calls succeed, but it has no reader, and no text file shows its rows");
}

static void survives_full_disk(trial *t)
{
    const atomic_bool *has_noticed = spy_watch_disk();
    run_story(t, t->data);
    if (!*has_noticed)
        trial_skip("it writes no file of its own");
}

/* Writes the rows that the table had after its first step, and leaves the epoch open. */
static tu_status write_first_rows(const story_run *t, handle *sink, target *tg, uint64_t version,
                                  tu_error *err)
{
    story early = t->story;
    early.now = 1;
    tu_batch *rows = story_rows(&early, tg->desired_schema, STORY_IDS), *cast;
    trial_need(tu_batch_cast(rows, tg->bound.stored, &cast, err), err);
    for (size_t row = 0; row < cast->rows; row++)
        cast->versions[row] = version;
    tu_status st = sink_begin(sink, err);
    if (st == TU_OK)
        st = sink->plugin->sink.write(sink->self, &tg->bound, cast, err);
    tu_batch_free(cast);
    tu_batch_free(rows);
    return st;
}

static void abort_rows(story_run *t, handle *sink, target *tg)
{
    tu_error err;
    trial_need(write_first_rows(t, sink, tg, (uint64_t)1 << 60, &err), &err);
    sink_end_rows(sink, TU_E_RETRY, &err);
    trial_need(sink_end_rows(sink, sink_begin(sink, &err), &err), &err);
    read_back(t, sink, tg, "after an abort");
}

static void write_late(story_run *t, handle *sink, target *tg)
{
    tu_error err;
    if (sink_end_rows(sink, write_first_rows(t, sink, tg, tg->snapshot_version, &err), &err) !=
        TU_OK)
        trial_fail("it refuses a late write of old rows: %s", err.message);
    read_back(t, sink, tg, "after a late write of old rows");
}

/* The sink may refuse rows below the fencing version, or ignore them. */
static void write_below_fencing_version(story_run *t, handle *sink, target *tg)
{
    tu_error err;
    sink_end_rows(sink, write_first_rows(t, sink, tg, tg->snapshot_version, &err), &err);
    read_back(t, sink, tg, "after a write from before the truncation");
}

static void expect_record(pipeline *p, const char *key, const char *value)
{
    char *found = state_get(pipeline_context(p)->state, key);
    if (!tu_text_equal(found, value))
        trial_fail("`load_state` gives %.100s for the record \"%s\", and not %.100s",
                   found ? found : "nothing", key, value ? value : "nothing");
    free(found);
}

/* As in a pipeline, a sink may ask for the state to be read again, until the last commit shows. */
static void commit_records(trial *t, const tu_record *records, size_t count)
{
    enum { ATTEMPTS = 5 };
    tu_error err = {0};
    tu_status st = TU_E_BUSY;
    for (int i = 0; i < ATTEMPTS && (st == TU_E_BUSY || st == TU_E_RETRY); i++) {
        pipeline *p = load(t);
        st = pipeline_context(p)->sink_ops->begin(pipeline_sink(p)->self, &err);
        if (st == TU_OK)
            st =
                pipeline_context(p)->sink_ops->commit(pipeline_sink(p)->self, records, count, &err);
        if (st == TU_OK)
            drop_state(p, false);
        else if (pipeline_context(p)->sink_ops->abort)
            pipeline_context(p)->sink_ops->abort(pipeline_sink(p)->self);
        pipeline_free(p);
    }
    trial_need(st, &err);
}

static void keeps_state(trial *t)
{
    enum { LONG = 100000 };
    static const char odd_key[] = "plugin/a 'b' \"c\"\\\u00e9", odd[] = "'\"\\n\n\t%s \U0001F600";
    const uint64_t run = (uint64_t)1 << 56;
    if (!t->plugin->sink.load_state)
        trial_skip("the engine keeps it in state_dir");
    char *large = memset(tu_alloc(LONG + 1), 'x', LONG);
    const tu_record first[] = {{"plugin/kept", "old", run + 1},
                               {"plugin/gone", "old", run + 2},
                               {odd_key, odd, run + 3},
                               {"plugin/large", large, run + 4}},
                    second[] = {{"plugin/gone", NULL, run + 5}, {"plugin/kept", "new", run + 6}};
    trial_needs_cleanup(true);
    commit_records(t, first, TU_COUNT(first));
    commit_records(t, second, TU_COUNT(second));
    commit_records(t, NULL, 0);

    pipeline *p = load(t);
    uint64_t newest = run + 6;
    tu_error err;
    expect_record(p, "plugin/kept", "new");
    expect_record(p, "plugin/gone", NULL);
    expect_record(p, odd_key, odd);
    expect_record(p, "plugin/large", large);
    if (pipeline_context(p)->sink_ops->newest_record)
        trial_need(pipeline_context(p)->sink_ops->newest_record(pipeline_sink(p)->self, run + 1,
                                                                &newest, &err),
                   &err);
    if (newest != run + 6 || state_newest_saved(pipeline_context(p)->state) != run + 6)
        trial_fail("`load_state` or `newest_record` does not give the sequence that was committed");
    pipeline_free(p);
    clean_up(t);
    p = load(t);
    if (holds_state(p))
        trial_fail("`load_state` still gives records after `drop_state`");
    pipeline_free(p);
    free(large);
}

/* As in a pipeline, one handle stays open throughout. The first round lets libraries open the
 * descriptors that they keep for good. */
static void closes_files(trial *t)
{
    size_t counts[3];
    config own = t->config;
    own.source.plugin = NULL;
    own.sink = *t->request->use;
    pipeline *anchor = pipeline_new(&own);
    tu_error err;
    trial_need(pipeline_open(anchor, &err), &err);
    for (size_t i = 0; i < TU_COUNT(counts); i++) {
        t->tag[0] = (char)('p' + i);
        run_story(t, t->data);
        trial_need(pipeline_load(anchor, &err), &err);
        trial_need(state_file_drop(t->config.state_dir, true, &problems, &err), &err);
        counts[i] = trial_count_descriptors();
    }
    if (counts[0] < counts[1] && counts[1] < counts[2])
        trial_fail("each pipeline leaves %zu descriptors open", counts[2] - counts[1]);
    pipeline_free(anchor);
}

#define STEPS(...) .steps = ((const step[]){__VA_ARGS__, {DO_END}})
#define COPY                                                                                       \
    {DO_INSERT, 1, 100},                                                                           \
    {                                                                                              \
        DO_RUN                                                                                     \
    }

static const test_case changes = {
    STEPS(COPY, {DO_INSERT, 101, 130}, {DO_UPDATE, 5, 15}, {DO_UPDATE, 10, 20}, {DO_TOUCH, 18, 25},
          {DO_DELETE, 20, 30}, {DO_INSERT, 28, 29}, {DO_MOVE, 40, 45}, {DO_INSERT, 41, 42},
          {DO_TOUCH, 110, 115}, {DO_DELETE, 114, 120}, {DO_RUN})};
static const test_case values = {STEPS(COPY, {DO_UPDATE, 1, 50}, {DO_DELETE, 1, 5}, {DO_RUN}),
                                 .all_types = true};
static const test_case twins = {STEPS(COPY, {DO_INSERT, 101, 120}, {DO_UPDATE, 5, 10},
                                      {DO_DELETE, 21, 30}, {DO_DELETE, 105, 105}, {DO_RUN}),
                                .keyless = true};
static const test_case alterations = {
    STEPS(COPY, {DO_ADD_COLUMN}, {DO_UPDATE, 1, 5}, {DO_RENAME_COLUMN}, {DO_TOUCH, 4, 10},
          {DO_WIDEN_COLUMN}, {DO_UPDATE, 9, 15}, {DO_DROP_COLUMN}, {DO_INSERT, 101, 105}, {DO_RUN},
          {DO_RENAME_TABLE}, {DO_UPDATE, 50, 55}, {DO_RUN})};
static const test_case replacements = {STEPS(COPY, {DO_UPDATE, 1, 5}, {DO_TRUNCATE},
                                             {DO_INSERT, 30, 50}, {DO_RUN}, {DO_VANISH, 30, 35},
                                             {DO_RUN, FAULT_RESYNC}, {DO_UPDATE, 40, 45}, {DO_RUN}),
                                       .replaces = true};
static const test_case repeats = {STEPS(COPY, {DO_INSERT, 101, 110}, {DO_DELETE, 1, 5},
                                        {DO_RUN, FAULT_ABORT}, {DO_INSERT, 111, 120},
                                        {DO_MOVE, 6, 9}, {DO_RUN, FAULT_LOST_REPLY})};
static const test_case kills = {
    STEPS({DO_INSERT, 1, 100}, {DO_RUN, FAULT_KILL_IN_EPOCH}, {DO_INSERT, 101, 110},
          {DO_RUN, FAULT_KILL_AFTER_ACK}, {DO_INSERT, 111, 120}, {DO_RUN, FAULT_KILL_AFTER_ACK},
          {DO_MOVE, 1, 5}, {DO_RUN, FAULT_KILL_IN_EPOCH}, {DO_UPDATE, 50, 55}, {DO_RUN})};
static const test_case full_disk = {
    STEPS(COPY, {DO_INSERT, 101, 105}, {DO_RUN, FAULT_DISK_FULL}, {DO_RUN})};
static const test_case aborted = {
    STEPS(COPY, {DO_DELETE, 1, 100}, {DO_INSERT, 101, 105}, {DO_RUN}), .needs = TU_SINK_ATOMIC,
    .else_skipped = "it is not TU_SINK_ATOMIC", .epilogue = abort_rows};
static const test_case overtaken = {
    STEPS(COPY, {DO_UPDATE, 1, 5}, {DO_DELETE, 6, 9}, {DO_RUN}), .needs = TU_SINK_VERSIONED,
    .else_skipped = "it is not TU_SINK_VERSIONED", .replaces = true, .epilogue = write_late};
static const test_case fenced = {STEPS(COPY, {DO_TRUNCATE}, {DO_INSERT, 101, 105}, {DO_RUN}),
                                 .needs = TU_SINK_VERSIONED,
                                 .else_skipped = "it is not TU_SINK_VERSIONED", .replaces = true,
                                 .epilogue = write_below_fencing_version};
static const test_case brief = {STEPS(COPY)};

static const check checks[] = {
    {"is ready, and holds no state of this name", is_ready, NULL, true},
    {"keeps the state", keeps_state},
    {"takes a snapshot, inserts, updates and deletes", run_story_and_read, &changes},
    {"takes values of every type", run_story_and_read, &values},
    {"takes a table without a key", run_story_and_read, &twins},
    {"follows changes of columns and of the name", run_story_and_read, &alterations},
    {"follows a truncation and a re-snapshot", run_story_and_read, &replacements},
    {"accepts a replayed epoch", run_story_and_read, &repeats},
    {"loses nothing to a kill", run_story_and_read, &kills},
    {"does not commit on a full disk", survives_full_disk, &full_disk},
    {"keeps nothing of an aborted epoch", run_story_and_read, &aborted},
    {"lets the highest version win", run_story_and_read, &overtaken},
    {"rejects rows from before a truncation", run_story_and_read, &fenced},
    {"closes what it opens", closes_files, &brief},
    {0},
};

const suite sink_suite = {checks, clean_up};
