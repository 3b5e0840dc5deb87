/* The step `shuffle SEED STEPS`: statements that the source's next_statement() makes up, mixed with
 * kills, deaths at crash points, and comparisons. TRUEUP_TEST_SEED and TRUEUP_TEST_STEPS take the
 * two numbers' places. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "runner/pipeline.h"
#include "runner/side.h"
#include "runner/steps.h"

enum { COMPARE_EVERY = 25 };

static const char *const crash_points[] = {"",
                                           "",
                                           "",
                                           "",
                                           "before_change",
                                           "before_alter",
                                           "after_alter",
                                           "after_alter:2",
                                           "before_rename",
                                           "after_rename",
                                           "before_drop",
                                           "after_drop",
                                           "before_swap",
                                           "after_swap",
                                           "after_create",
                                           "before_plan_saved",
                                           "before_commit",
                                           "after_commit",
                                           "after_chunk_commit",
                                           "after_truncate"};

static void end_run(void)
{
    int status = pipeline_end(SIGKILL);
    if (status != KILLED)
        test_fail("the pipeline ended by itself, with %d", status);
}

static void start_run(const char *crash_at)
{
    pipeline_start(crash_at);
    pipeline_await_start();
}

/* The run may still die at its crash point, and then a second one finishes the work. */
static void compare(void)
{
    static const char *const no_words[] = {NULL};
    if (!pipeline_runs() || pipeline_command("flush", no_words, "").status != 0) {
        end_run();
        start_run("");
        outcome o = pipeline_command("flush", no_words, "");
        if (o.status != 0)
            test_fail("`trueup flush` ended with %d:\n%s", o.status, o.errors);
    }
    compare_all();
    expect_no_text(side_query(sink, "SHOW TABLES"), "_trueup_shadow");
}

static bool run_statement(uint64_t seed, long number)
{
    const char *failure;
    const char *sql =
        side_query(source, textf("SELECT next_statement(%f)", (double)(seed % 1000000) / 1e6));
    bool good = source->query("main", sql, &failure);
    pipeline_note(textf("step %ld%s: %s", number, good ? "" : " (refused)", sql));
    return good;
}

const char *step_shuffle(const char *text)
{
    const char *given = script_word(&text), *chosen = getenv("TRUEUP_TEST_SEED");
    uint64_t seed = strtoull(chosen ? chosen : given, NULL, 10);
    const char *length = getenv("TRUEUP_TEST_STEPS");
    long steps = strtol(length ? length : text, NULL, 10), done = 0, kills = 0;
    start_run("");
    for (long i = 1; i <= steps; i++) {
        if (random_next(&seed) % 100 < 6) {
            end_run();
            kills++;
        } else {
            done += run_statement(random_next(&seed), i);
        }
        /* Now and then it stays down, and falls behind. */
        uint64_t pause = random_next(&seed) % 100,
                 point = random_next(&seed) % TU_COUNT(crash_points);
        if (!pipeline_runs() && pause < 30) {
            end_run();
            start_run(crash_points[point]);
        }
        usleep(pause < 50 ? (unsigned)pause * 1000 : 0);
        if (i % COMPARE_EVERY == 0 || i == steps)
            compare();
    }
    if (done < steps * 2 / 3 || !kills)
        test_fail("only %ld statements ran, with %ld kills", done, kills);
    end_run();
    return "";
}
