#ifndef SIM_DISK_H
#define SIM_DISK_H

#include "sim/sim.h"

/* Every write fails with ENOSPC until then. */
void disk_set_full(int64_t until);
/* A file's text, or NULL. No time passes. */
const char *disk_peek(const char *path);

#endif
