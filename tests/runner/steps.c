/* What each verb of a scenario does. Each gives the output that > ~ and ! lines are about. */
#include "runner/steps.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runner/kafka.h"
#include "runner/pipeline.h"
#include "runner/side.h"
#include "support/postgres.h"

static const char *const no_words[] = {NULL};
static const char *last_output = "";
/* What is wrong with a step besides its output. Unlike a failure, it lets `await` try again. */
static const char *objection;

static int status_in(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static const char *command(int status, const char *name, const char *const *words,
                           const char *crash_at)
{
    outcome o = pipeline_command(name, words, crash_at);
    if (o.status != status)
        test_fail("`trueup %s` ended with %d, not %d:\n%s%s", name, o.status, status, o.output,
                  o.errors);
    last_output = o.output;
    return textf("%s%s", o.output, o.errors);
}

static const char *do_nothing(const char *text)
{
    (void)text;
    return "";
}

static const char *do_config(const char *text)
{
    const char *rest = text, *section = script_word(&rest);
    bool nested = strcmp(section, "source") == 0 || strcmp(section, "sink") == 0;
    text = strcmp(text, "saved") == 0 ? last_output : text;
    pipeline_configure(nested ? section : "", nested ? rest + strspn(rest, "\n") : text);
    return "";
}

static const char *do_sql(const char *text)
{
    return side_query(source, text);
}

/* A query that fails gives its error, so that one can wait for a table or expect a refusal. */
static const char *attempt(const side *s, const char *session, const char *sql)
{
    const char *failure, *rows = s->query(session, sql, &failure);
    return rows ? rows : textf("failed: %s", failure);
}

static const char *do_try(const char *text)
{
    return attempt(source, "main", text);
}

static const char *do_on(const char *text)
{
    const char *failure, *name = script_word(&text), *rows = source->query(name, text, &failure);
    if (!rows)
        test_fail("session %s: %s", name, failure);
    return rows;
}

static const char *do_send(const char *text)
{
    const char *name = script_word(&text);
    source->begin(name, text, false);
    return "";
}

static const char *do_repeat(const char *text)
{
    const char *name = script_word(&text);
    source->begin(name, text, true);
    return "";
}

static const char *do_join(const char *text)
{
    source->join(text);
    return "";
}

static const char *do_sink(const char *text)
{
    return side_query(sink, text);
}

static const char *do_peek(const char *text)
{
    return attempt(sink, "main", text);
}

static const char *do_server(const char *text)
{
    const side *s = strcmp(script_word(&text), "source") == 0 ? source : sink;
    return last_output = s->order(text);
}

static const char *do_start(const char *text)
{
    pipeline_start(text);
    pipeline_await_start();
    return "";
}

static const char *expect_end(int signal, int status)
{
    int found = pipeline_end(signal);
    if (found != status)
        test_fail("the pipeline ended with %d, not %d", found, status);
    return "";
}

static const char *do_stop(const char *text)
{
    (void)text;
    pipeline_signal(SIGTERM);
    return expect_end(0, 0);
}

static const char *do_kill(const char *text)
{
    (void)text;
    pipeline_signal(SIGKILL);
    return expect_end(0, KILLED);
}

static const char *do_reload(const char *text)
{
    pipeline_signal(SIGHUP);
    return do_nothing(text);
}

static const char *do_sleep(const char *text)
{
    usleep((useconds_t)(strtod(text, NULL) * 1e6));
    return "";
}

static const char *do_freeze(const char *text)
{
    pipeline_signal(SIGSTOP);
    return do_nothing(text);
}

static const char *do_thaw(const char *text)
{
    pipeline_signal(SIGCONT);
    return do_nothing(text);
}

static const char *do_disk(const char *text)
{
    process_fill_disk(pipeline_process(), strcmp(text, "full") == 0);
    return "";
}

static const char *do_runs(const char *text)
{
    return (*text ? rival_runs() : pipeline_runs()) ? "yes\n" : "no\n";
}

static const char *do_rival(const char *text)
{
    (strcmp(text, "start") == 0 ? rival_start : rival_end)();
    return "";
}

/* How much more it holds than at the last such step. */
static const char *do_growth(const char *text)
{
    static long last_kib;
    long kib = process_footprint(pipeline_process()).kib, growth = kib - last_kib;
    printf("it holds %ld KiB\n", last_kib = kib);
    if (*text && growth > strtol(text, NULL, 10) * 1024)
        test_fail("it has grown by %ld KiB", growth);
    return "";
}

static const char *do_ends(const char *text)
{
    return expect_end(0, strcmp(text, "killed") == 0 ? KILLED : status_in(text));
}

static const char *do_run(const char *text)
{
    return command(status_in(text), "run", WORDS("--until-caught-up"), "");
}

static const char *do_crash(const char *text)
{
    return command(KILLED, "run", WORDS("--until-caught-up"), text);
}

static const char *do_flush(const char *text)
{
    const char *output = command(status_in(text), "flush", no_words, ""), *fault = readers_flush();
    if (fault)
        test_fail("%s", fault);
    return output;
}

static const char *do_trueup(const char *text)
{
    const char *words[16] = {0}, *name = script_word(&text);
    int status = status_in(name);
    name = status ? script_word(&text) : name;
    for (size_t i = 0; *text && i + 1 < TU_COUNT(words); i++)
        words[i] = script_word(&text);
    return command(status, name, words, "");
}

static const char *do_program(const char *text)
{
    const char *argv[16] = {built("trueup")};
    for (size_t i = 1; *text && i + 1 < TU_COUNT(argv); i++)
        argv[i] = script_word(&text);
    return last_output = process_expect(0, (launch){argv, .folder = scratch("pipeline")}).output;
}

/* Each line of the file is a statement. */
static const char *do_replay(const char *text)
{
    const char *database = script_word(&text);
    for (char *rest = file_read(scratch(textf("pipeline/%s", text))); rest && *rest;)
        sink->order(textf("in %s %s", database, strsep(&rest, "\n")));
    return "";
}

static const char *do_status(const char *text)
{
    int status = status_in(text);
    if (status)
        script_word(&text);
    outcome o = pipeline_command("status", *text ? WORDS(text) : no_words, "");
    if (o.status != status)
        objection = textf("`trueup status` ended with %d, not %d:\n%s%s", o.status, status,
                          o.output, o.errors);
    return o.output;
}

static const char *do_log(const char *text)
{
    (void)text;
    return pipeline_log();
}

static const char *do_save(const char *text)
{
    file_write(scratch(textf("pipeline/%s", text)), last_output);
    return "";
}

static const char *do_write(const char *text)
{
    const char *name = script_word(&text);
    file_write(scratch(textf("pipeline/%s", name)), textf("%s\n", text + strspn(text, "\n")));
    return "";
}

static const char *do_version(const char *text)
{
    pipeline_use_release(strcmp(text, "released") == 0);
    return "";
}

static const char *do_pace(const char *text)
{
    setenv("TRUEUP_PACE", text, 1);
    return "";
}

static const char *do_shell(const char *text)
{
    outcome o = process_expect(
        0, (launch){WORDS("sh", "-ec", text),
                    WORDS(textf("TRUEUP=%s", built("trueup")), textf("ETC=%s", in_sources("etc")),
                          textf("PSQL=%s", postgres_program("psql")),
                          textf("SOURCES=%s", in_sources(""))),
                    .folder = scratch("pipeline")});
    pipeline_note(o.errors);
    return o.output;
}

static const char *do_read(const char *text)
{
    return file_read(scratch(textf("pipeline/%s", text)));
}

static const char *do_same(const char *text)
{
    const char *table = script_word(&text), *dot = strchr(table, '.'), *without = "";
    const char *target = NULL;
    while (*text) {
        const char *word = script_word(&text);
        if (strcmp(word, "as") == 0)
            target = script_word(&text);
        else if (strcmp(word, "without") == 0)
            without = textf("%s%s" NAME_END, without, script_word(&text));
        else
            test_fail("`same` takes \"as\" and \"without\", not \"%s\"", word);
    }
    if (*table)
        compare_table(dot ? table : textf("%s.%s", source->home, table), target, without);
    else
        compare_all();
    return "";
}

/* A sanitizer holds on to freed memory, and an embedded ClickHouse has its own. */
static bool is_measurable(void)
{
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
    return false;
#else
    return !sink->has("embedded");
#endif
}

static const char *do_memory(const char *text)
{
    if (!is_measurable() || !pipeline_peak_kib())
        test_fail("no run's memory is known; `if measurable` leaves this step out");
    if (pipeline_peak_kib() > strtol(text, NULL, 10) * 1024)
        test_fail("the run held %ld MiB", pipeline_peak_kib() / 1024);
    return "";
}

static process spawned;

static const char *do_spawn(const char *text)
{
    const char *argv[16] = {built("trueup"), script_word(&text), "shop.yaml"};
    for (size_t i = 3; *text && i + 1 < TU_COUNT(argv); i++)
        argv[i] = script_word(&text);
    process_end(&spawned, SIGKILL);
    sink->release();
    file_write(scratch("pipeline/spawned"), "");
    spawned = process_start(
        &(launch){argv, .folder = scratch("pipeline"), .output = scratch("pipeline/spawned")});
    return "";
}

static const char *do_reap(const char *text)
{
    int status = process_end(&spawned, strcmp(text, "kill") == 0   ? SIGKILL
                                       : strcmp(text, "stop") == 0 ? SIGTERM
                                                                   : 0);
    return textf("status %d\n%s", status, file_read(scratch("pipeline/spawned")));
}

static const char *output_of(const char *verb, const char *text);

static const char *do_times(const char *text)
{
    const char *output = "";
    long count = status_in(script_word(&text));
    for (const char *verb = script_word(&text); count > 0; count--)
        output = textf("%s%s", output, output_of(verb, text));
    return output;
}

static const struct {
    const char *verb;
    const char *(*take)(const char *text);
} verbs[] = {
    {"needs", do_nothing},
    {"pace", do_pace},
    {"config", do_config},
    {"sql", do_sql},
    {"try", do_try},
    {"on", do_on},
    {"send", do_send},
    {"repeat", do_repeat},
    {"join", do_join},
    {"sink", do_sink},
    {"peek", do_peek},
    {"server", do_server},
    {"start", do_start},
    {"stop", do_stop},
    {"kill", do_kill},
    {"ends", do_ends},
    {"run", do_run},
    {"crash", do_crash},
    {"flush", do_flush},
    {"trueup", do_trueup},
    {"status", do_status},
    {"log", do_log},
    {"save", do_save},
    {"write", do_write},
    {"read", do_read},
    {"same", do_same},
    {"memory", do_memory},
    {"golden", step_golden},
    {"http", step_http},
    {"page", step_page},
    {"prometheus", step_prometheus},
    {"times", do_times},
    {"spawn", do_spawn},
    {"reap", do_reap},
    {"torture", step_torture},
    {"soak", step_soak},
    {"sleep", do_sleep},
    {"freeze", do_freeze},
    {"thaw", do_thaw},
    {"disk", do_disk},
    {"runs", do_runs},
    {"rival", do_rival},
    {"growth", do_growth},
    {"reload", do_reload},
    {"program", do_program},
    {"replay", do_replay},
    {"shell", do_shell},
    {"version", do_version},
    {"kafka", step_kafka},
    {"reader", step_reader},
    {"debezium", step_debezium},
};

static const char *output_of(const char *verb, const char *text)
{
    for (size_t i = 0; i < TU_COUNT(verbs); i++)
        if (strcmp(verbs[i].verb, verb) == 0)
            return verbs[i].take(text);
    test_fail("there is no step \"%s\"", verb);
}

/* What is wrong with the output, or NULL. */
static const char *judge(const step *s, const char *output)
{
    const char *raised = objection;
    objection = NULL;
    if (raised)
        return raised;
    if (s->rows && strcmp(s->rows, output) != 0)
        return textf("expected:\n%sfound:\n%s", s->rows, output);
    for (size_t i = 0; i < s->part_count; i++)
        if ((strstr(output, s->parts[i] + 2) != NULL) != (*s->parts[i] == '~'))
            return textf("%s \"%s\" in:\n%s", *s->parts[i] == '~' ? "expected" : "did not expect",
                         s->parts[i] + 2, output);
    return NULL;
}

const char *step_try(const step *s)
{
    return judge(s, output_of(s->verb, s->text));
}

/* A word that no server knows would leave its scenario out for ever. */
static void expect_known(const char *feature)
{
    static const char *const patterns[] = {"root",
                                           "direct",
                                           "measurable",
                                           "server",
                                           "stand-in",
                                           "https",
                                           "embedded",
                                           "cluster",
                                           "replicas",
                                           "shards",
                                           "clickhouse",
                                           "clickhouse>=[1-9]*",
                                           "clickhouse<[1-9]*",
                                           "postgres",
                                           "postgres>=[1-9]*",
                                           "postgres<[1-9]*",
                                           "postgres-sink",
                                           "pg_repack",
                                           "mysql",
                                           "mysql>=[1-9]*",
                                           "mariadb",
                                           "binlog",
                                           "warehouse",
                                           "bigquery",
                                           "doris"};
    for (size_t i = 0; i < TU_COUNT(patterns); i++)
        if (fnmatch(patterns[i], feature, 0) == 0)
            return;
    fprintf(stderr, "there is no feature \"%s\"\n", feature);
    exit(EXIT_FAILURE);
}

static bool servers_have(const char *feature)
{
    if (*feature == '!')
        return !servers_have(feature + 1);
    expect_known(feature);
    if (strcmp(feature, "measurable") == 0)
        return is_measurable();
    if (strcmp(feature, "root") == 0)
        return geteuid() == 0;
    return (strcmp(feature, "direct") == 0 && !kafka_is_between()) || source->has(feature) ||
           sink->has(feature);
}

void step_take(const step *s)
{
    const char *text = s->text, *verb = s->verb, *complaint;
    if (strcmp(verb, "if") == 0) {
        if (!servers_have(script_word(&text)))
            return;
        verb = script_word(&text);
    }
    bool awaits = strcmp(verb, "await") == 0;
    verb = awaits ? script_word(&text) : verb;
    for (patience p = {0}; (complaint = judge(s, output_of(verb, text)));) {
        if (!awaits)
            test_fail("%s", complaint);
        patience_spend(&p, complaint);
    }
}

bool steps_apply(const scenario *s)
{
    bool applies = true;
    for (size_t i = 0; i < s->step_count; i++)
        for (const char *text = s->steps[i].text; strcmp(s->steps[i].verb, "needs") == 0 && *text;)
            applies &= servers_have(script_word(&text));
    return applies;
}
