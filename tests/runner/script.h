/* Scenario files, read into steps. tests/README.md describes the language. */
#ifndef RUNNER_SCRIPT_H
#define RUNNER_SCRIPT_H

#include "support/test.h"

typedef struct step {
    unsigned line;
    const char *verb;
    const char *text;   /* the rest of its line, and the indented lines below it */
    const char *rows;   /* the lines after >, or NULL if there are none */
    const char **parts; /* the lines that start with ~ or !, with that sign */
    size_t part_count;
} step;

typedef struct scenario {
    const char *file, *name;
    step *steps;
    size_t step_count;
} scenario;

scenario *script_read(const char *file, size_t *count);
/* Takes the first word off `*text`. A word in 'quotes' may hold spaces. Empty at the end. */
const char *script_word(const char **text);

#endif
