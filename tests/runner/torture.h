/* Random work and faults, and the checks after them. tests/README.md describes the method. */
#ifndef RUNNER_TORTURE_H
#define RUNNER_TORTURE_H

#include "runner/script.h"

#include <stdint.h>

typedef struct fault {
    const scenario *steps;
    long weight;
    bool ends_process, loses_position;
    long struck, missed;
} fault;

typedef struct torture {
    uint64_t seed;
    fault *faults;
    size_t fault_count;
    long struck, statements, refused, rounds, slot_checks;
    const char *violation; /* the first promise that was broken */
} torture;

/* Makes the tables and starts the pipeline. With `gentle`, no fault ends the process. */
torture torture_begin(const char **text, bool gentle);
/* Some faults, and then the comparison. False after a violation. */
bool torture_round(torture *t, long most_faults);
/* Prints the tally, and gives the verdict. */
const char *torture_end(torture *t);
/* The number in this variable, or else the next word of `text`. */
long torture_number(const char *variable, const char **text);

#endif
