#include "sim/sim.h"

#include <stdio.h>
#include <unistd.h>

static uint64_t generator, trace;
static bool is_verbose;

/* The finalizer of SplitMix64. */
static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

void sim_seed(uint64_t seed, bool verbose)
{
    generator = trace = mix(seed);
    is_verbose = verbose;
}

int sim_below(int count)
{
    generator += UINT64_C(0x9e3779b97f4a7c15);
    return (int)(mix(generator) % (uint64_t)count);
}

int sim_between(int least, int most)
{
    return least + sim_below(most - least + 1);
}

bool sim_one_in(int count)
{
    return sim_below(count) == 0;
}

void sim_trace(uint64_t number)
{
    trace = mix(trace ^ number) + 1;
}

uint64_t sim_trace_hash(void)
{
    return trace;
}

static void print(const char *label, const char *format, va_list arguments)
{
    const sim_process *process = sim_this_process();
    fprintf(stderr, "%10.3f %s", (double)tu_clock_ms() / 1000, label);
    if (process)
        fprintf(stderr, "[process %d] ", process->number);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void sim_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (is_verbose)
        print("", format, arguments);
    va_end(arguments);
}

_Noreturn void sim_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print("BROKEN: ", format, arguments);
    va_end(arguments);
    _exit(1);
}
