/* The embedded engine can neither replicate nor run DDL on a cluster. So such a statement is read
 * by its real parser, and then run as its form for one plain node. */
#ifndef FRONT_CLUSTER_H
#define FRONT_CLUSTER_H

#include "front/engine.h"

/* Like engine_run, but refuses DDL that does not name the cluster "one" or does not replicate. */
bool cluster_run(const statement *s, tu_buffer *answer);

#endif
