#include "runner/torture.h"

#include "runner/kafka.h"
#include "runner/pipeline.h"
#include "runner/side.h"
#include "runner/steps.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { FAULTS_A_ROUND = 5, UNTIL_STATEMENTS = 25 };

long torture_number(const char *variable, const char **text)
{
    const char *word = script_word(text), *chosen = getenv(variable);
    return strtol(chosen ? chosen : word, NULL, 10);
}

static long roll(torture *t, long sides)
{
    return (long)(random_next(&t->seed) % (uint64_t)sides);
}

static const step *find_step(const scenario *s, const char *verb)
{
    for (size_t i = 0; i < s->step_count; i++)
        if (strcmp(s->steps[i].verb, verb) == 0)
            return &s->steps[i];
    return NULL;
}

static void read_faults(torture *t, const char *subject, bool gentle, const char *part)
{
    size_t count;
    const scenario *all =
        script_read(in_sources(textf("tests/torture/%s.faults", subject)), &count);
    for (const scenario *s = all; s < all + count; s++) {
        const step *weight = find_step(s, "weight");
        fault f = {s, weight ? strtol(weight->text, NULL, 10) : 1, find_step(s, "start"),
                   find_step(s, "loses")};
        if (steps_apply(s) && strstr(s->name, part) && !(gentle && f.ends_process))
            TU_PUSH(t->faults, t->fault_count, f);
    }
}

/* In place of each {A|B|…}, one of them. */
static const char *choose(torture *t, const char *text)
{
    for (const char *open; (open = strchr(text, '{'));) {
        char *choices = textf("%.*s", (int)strcspn(open + 1, "}"), open + 1), *chosen = NULL;
        const char *rest = open + strlen(choices) + 2;
        for (long seen = 1; choices; seen++) {
            char *choice = strsep(&choices, "|");
            choice += strspn(choice, "\n");
            chosen = roll(t, seen) ? chosen : choice;
        }
        text = textf("%.*s%s%s", (int)(open - text), text, chosen, rest);
    }
    return text;
}

static void work(torture *t, uint64_t *seed)
{
    const char *failure,
        *sql = side_query(
            source, textf("SELECT next_work(%f)", (double)(random_next(seed) % 1000000) / 1e6));
    bool good = source->query("main", sql, &failure);
    pipeline_note(textf("statement %ld%s: %s", ++t->statements, good ? "" : " (refused)", sql));
    t->refused += !good;
    usleep((unsigned)(random_next(seed) % 60) * 1000);
}

/* In this order, because both only move on. */
static void check_slot(torture *t)
{
    const char *released = source->released ? source->released() : NULL;
    const char *saved = !released ? NULL : kafka_is_between() ? kafka_saved() : sink->saved();
    t->slot_checks += saved != NULL;
    if (saved && source->is_after(released, saved))
        t->violation = textf("the source has let go of its log up to %s, but the sink has saved "
                             "only %s",
                             released, saved);
}

/* A new copy would hide a lost row, so none may happen without a cause. */
static void check_log(torture *t, bool position_was_lost)
{
    const char *log = pipeline_log();
    if (!position_was_lost && strstr(log, "Every table will get a new snapshot"))
        t->violation = "the position was lost without a cause";
    for (const char *at = log; !position_was_lost && (at = strstr(at, "warning: table steady."));
         at++)
        t->violation = textf("%.*s", (int)strcspn(at, "\n"), at);
    pipeline_check_log();
}

static void compare(torture *t, bool position_was_lost)
{
    source->join("churn");
    outcome o = pipeline_command("flush", (const char *const[]){NULL}, "");
    t->violation =
        o.status ? textf("`trueup flush` ended with %d: %s", o.status, o.errors) : readers_flush();
    if (!t->violation)
        t->violation = find_difference();
    if (!t->violation)
        check_slot(t);
    if (!t->violation)
        check_log(t, position_was_lost);
    if (!t->violation)
        pipeline_archive_log(scratch("torture.log"));
    t->rounds++;
}

/* Whether the step's output came, which says that the fault has struck. */
static bool work_until(torture *t, step s, uint64_t *seed)
{
    bool struck = false;
    s.verb = script_word(&s.text);
    /* All of the statements are run in any case, so that a replay has the same ones. */
    for (long i = 0, count = 3 + roll(t, UNTIL_STATEMENTS); i < count; i++) {
        work(t, seed);
        struck = struck || !step_try(&s);
    }
    for (int i = 0; i < 15 && !struck; i++) {
        usleep(100000);
        struck = !step_try(&s);
    }
    return struck;
}

/* Gives false if the fault has missed. */
static bool take_step(torture *t, step s)
{
    uint64_t seed = random_next(&t->seed);
    s.text = choose(t, s.text);
    pipeline_note(textf("  %s %s\n", s.verb, s.text));
    if (strcmp(s.verb, "until") == 0)
        return work_until(t, s, &seed);
    if (strcmp(s.verb, "work") == 0) {
        for (long count = strtol(s.text, NULL, 10); count > 0; count--)
            work(t, &seed);
    } else if (strcmp(s.verb, "kill") == 0) {
        /* It may have died at its crash point. */
        int status = pipeline_end(SIGKILL);
        if (status != KILLED)
            t->violation = textf("the pipeline ended by itself, with %d", status);
    } else if (strcmp(s.verb, "compare") == 0) {
        compare(t, false);
        source->begin("churn", "CALL churn()", true);
    } else if (strcmp(s.verb, "weight") != 0 && strcmp(s.verb, "loses") != 0) {
        step_take(&s);
    }
    return true;
}

static void inflict(torture *t, fault *f)
{
    bool struck = true;
    if (f->loses_position)
        compare(t, false);
    pipeline_note(textf("fault %ld: %s\n", t->struck + 1, f->steps->name));
    source->begin("churn", "CALL churn()", true);
    for (size_t i = 0; i < f->steps->step_count && !t->violation; i++) {
        struck &= take_step(t, f->steps->steps[i]);
        if (!f->loses_position && !t->violation)
            check_slot(t);
    }
    source->join("churn");
    if (!t->violation && !pipeline_runs())
        t->violation = textf("the pipeline ended by itself, with %d", pipeline_end(0));
    if (f->loses_position && !t->violation)
        compare(t, true);
    t->struck += struck;
    f->struck += struck;
    f->missed += !struck;
}

bool torture_round(torture *t, long most_faults)
{
    for (long i = 0; i < TU_MIN(most_faults, FAULTS_A_ROUND) && !t->violation; i++) {
        fault *chosen = t->faults;
        long seen = 0;
        for (fault *f = t->faults; f < t->faults + t->fault_count; f++)
            chosen = roll(t, seen += f->weight) < f->weight ? f : chosen;
        inflict(t, chosen);
    }
    if (!t->violation)
        compare(t, false);
    return !t->violation;
}

static const char *begin_readers(const char *order)
{
    static const char network[] = "url: ${KAFKA_RELAY}\ntimeout: 3s";
    side_query(source, file_read(in_sources("tests/torture/kafka.sql")));
    pipeline_configure("sink", network);
    pipeline_configure("sink", "unchanged_values: read\non_alter: recopy");
    readers_configure("", "memory_limit: 16MiB");
    readers_configure("source", network);
    readers_configure("sink", "timeout: 3s");
    sink->order(order);
    step_reader("1 start");
    return sink->has("clickhouse") ? step_reader("2 start") : "";
}

torture torture_begin(const char **text, bool gentle)
{
    torture t = {.seed = (uint64_t)torture_number("TRUEUP_TEST_SEED", text)};
    const char *part = getenv("TRUEUP_TEST_FAULT"), *given = script_word(text);
    printf("seed %" PRIu64 ": %s to %s (%s)\n", t.seed, source->name, sink->plugin, sink->name);
    const char *const subjects[] = {"common", source->plugin, sink->plugin, "kafka"};
    for (size_t i = 0; i < TU_COUNT(subjects) - !kafka_is_between(); i++)
        read_faults(&t, subjects[i], gentle, part ? part : given);
    if (!t.fault_count)
        test_fail("no fault has that in its name");
    side_query(source, file_read(in_sources(textf("tests/torture/%s.sql", source->plugin))));
    if (sink->has("doris"))
        side_query(source, file_read(in_sources("tests/torture/keyed.sql")));
    source->order("relay");
    (kafka_is_between() ? begin_readers : sink->order)("relay");
    pipeline_configure("", "schema_changes: {drop_table: apply}\non_position_lost: resync\n"
                           "memory_limit: 16MiB\nsnapshot: {split_rows: 3000, max_age: 2s}");
    pipeline_configure("source", "timeout: 2s\nconnect_timeout: 2s");
    pipeline_configure("sink", "timeout: 3s");
    pipeline_start("");
    pipeline_await_start();
    return t;
}

const char *torture_end(torture *t)
{
    for (const fault *f = t->faults; f < t->faults + t->fault_count; f++)
        if (f->struck || f->missed)
            printf("%5ld %s%s\n", f->struck, f->steps->name,
                   f->missed ? textf(" (and %ld that missed)", f->missed) : "");
    printf("%ld faults, %ld statements (%ld refused), %ld comparisons, %ld looks at the slot\n",
           t->struck, t->statements, t->refused, t->rounds, t->slot_checks);
    free(t->faults);
    source->join("churn");
    rival_end();
    readers_end();
    pipeline_end(SIGKILL);
    if (!t->violation && (t->refused > t->statements / 3 || (source->released && !t->slot_checks)))
        t->violation = "too little was tried";
    return textf("%s\n", t->violation ? t->violation : "nothing was lost");
}

const char *step_torture(const char *text)
{
    long faults = torture_number("TRUEUP_TEST_FAULTS", &text);
    long seconds = torture_number("TRUEUP_TEST_SECONDS", &(const char *){""});
    int64_t end = seconds ? tu_clock_ms() + 1000 * seconds : INT64_MAX;
    torture t = torture_begin(&text, false);
    while (t.struck < faults && tu_clock_ms() < end && torture_round(&t, faults - t.struck))
        printf("%ld faults: equal\n", t.struck);
    return torture_end(&t);
}
