/* simulate [--seed N] [--faults N] [--episode N]
 *
 * Runs episodes, each in a process of its own, until they have had so many faults. --episode runs
 * only that one, and prints all that happens in it. */
#include "sim/episode.h"
#include "sim/sim.h"
#include "util/log.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FAULTS_AN_EPISODE = 40 };

typedef struct outcome {
    pid_t process;
    uint64_t faults, trace;
    int64_t milliseconds;
} outcome;

static _Noreturn void run_episode(uint64_t seed, uint64_t number, bool verbose, outcome *result)
{
    log_set_level(verbose ? TU_LOG_DEBUG : TU_LOG_ERROR + 1);
    sim_seed(seed << 32 ^ number, verbose);
    episode_run(FAULTS_AN_EPISODE);
    result->faults = faults_so_far();
    result->trace = sim_trace_hash();
    result->milliseconds = tu_clock_ms();
    _exit(0);
}

/* False if the episode that has ended has failed. */
static bool await_episode(uint64_t seed, const outcome *outcomes, uint64_t last)
{
    int status;
    pid_t ended = wait(&status);
    if (status == 0)
        return true;
    while (outcomes[last].process != ended)
        last--;
    printf("episode %" PRIu64 " has failed; scripts/simulate --seed %" PRIu64 " --episode %" PRIu64
           " shows how\n",
           last, seed, last);
    return false;
}

static int simulate(uint64_t seed, uint64_t first, uint64_t end, bool verbose)
{
    outcome *outcomes = mmap(NULL, end * sizeof *outcomes, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    long running = 0, cores = sysconf(_SC_NPROCESSORS_ONLN);
    bool holds = outcomes != MAP_FAILED;
    uint64_t next = first, faults = 0;
    int64_t milliseconds = 0;
    while ((holds && next < end) || running) {
        if (!holds || next == end || running == cores) {
            holds &= await_episode(seed, outcomes, next - 1);
            running--;
            continue;
        }
        pid_t child = fork();
        if (child == 0)
            run_episode(seed, next, verbose, &outcomes[next]);
        holds = child > 0;
        running += holds;
        outcomes[next++].process = child;
    }
    if (!holds)
        return 1;
    sim_seed(seed, false);
    for (uint64_t i = first; i < end; i++) {
        faults += outcomes[i].faults;
        milliseconds += outcomes[i].milliseconds;
        sim_trace(outcomes[i].trace);
    }
    printf("seed %" PRIu64 ": %" PRIu64 " faults in %" PRIu64 " episodes and %.1f simulated hours; "
           "no invariant broken; trace %016" PRIx64 "\n",
           seed, faults, end - first, (double)milliseconds / 3600000, sim_trace_hash());
    return 0;
}

int main(int argc, char **argv)
{
    enum { SEED, FAULTS, EPISODE, OPTIONS };
    static const struct option options[] = {{"seed", required_argument, NULL, SEED},
                                            {"faults", required_argument, NULL, FAULTS},
                                            {"episode", required_argument, NULL, EPISODE},
                                            {0}};
    int64_t values[OPTIONS] = {[SEED] = 1, [FAULTS] = 100000, [EPISODE] = -1};
    bool is_understood = true;
    for (int option; is_understood && (option = getopt_long(argc, argv, "", options, NULL)) >= 0;) {
        char *rest = NULL;
        if (option < OPTIONS)
            values[option] = strtoll(optarg, &rest, 10);
        is_understood = rest && rest != optarg && !*rest && values[option] >= (option == FAULTS) &&
                        values[option] <= INT32_MAX;
    }
    if (!is_understood || optind < argc) {
        fprintf(stderr, "usage: scripts/simulate [--seed N] [--faults N] [--episode N]\n"
                        "Each N is a whole number below 2^31.\n");
        return 2;
    }
    uint64_t seed = (uint64_t)values[SEED];
    if (values[EPISODE] >= 0)
        return simulate(seed, (uint64_t)values[EPISODE], (uint64_t)values[EPISODE] + 1, true);
    return simulate(seed, 0, ((uint64_t)values[FAULTS] + FAULTS_AN_EPISODE - 1) / FAULTS_AN_EPISODE,
                    false);
}
