#ifndef RUNNER_STEPS_H
#define RUNNER_STEPS_H

#include "runner/script.h"

/* Whether the two sides have all that the scenario's `needs` steps name. */
bool steps_apply(const scenario *s);
/* Takes the step, and holds its output against what it expects. */
void step_take(const step *s);
/* Takes the text of a `shuffle` step. */
const char *step_shuffle(const char *text);

#endif
