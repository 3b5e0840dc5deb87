/* The engine's view of its disk. Its writes never fail, but it asks for room before each part. */
#ifndef FRONT_DISK_H
#define FRONT_DISK_H

#include <stdbool.h>

void disk_fill(bool full);

#endif
