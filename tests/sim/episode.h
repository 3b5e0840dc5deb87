#ifndef SIM_EPISODE_H
#define SIM_EPISODE_H

#include <stdint.h>

/* Builds a world from the seed that sim_seed was given, and takes it through at least so many
 * faults. A process can run only one episode. */
void episode_run(uint64_t faults);

#endif
