/* Constants of PostgreSQL's binary formats, whose numbers are big-endian. */
#ifndef COMMON_PG_WIRE_H
#define COMMON_PG_WIRE_H

#include "common/bytes/cursor.h"

/* Microseconds from 1970 to 2000, where PostgreSQL's time starts. */
#define PG_EPOCH_MICROS INT64_C(946684800000000)
#define PG_EPOCH_DAYS 10957

/* Binary COPY has this in front of its first row. */
enum { PG_COPY_HEADER_BYTES = 19 };

#endif
