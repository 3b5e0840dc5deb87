/* What goes wrong with trueup's requests, as the test has ordered it. Any thread may call these. */
#ifndef FRONT_FAULTS_H
#define FRONT_FAULTS_H

#include <trueup/trueup.h>

typedef enum fault_kind {
    FAULT_NONE,
    FAULT_REFUSE, /* an exception, and nothing is run */
    FAULT_LATE,   /* the same, after status 200 */
    FAULT_PROXY,  /* a page that is not ClickHouse's */
    FAULT_CUT,    /* the connection is closed, and nothing is run */
    FAULT_LOSE,   /* it is run, and the connection is closed before the reply */
    FAULT_HOLD    /* it waits, and is run once the faults are cleared */
} fault_kind;

typedef struct fault {
    fault_kind kind;
    int code; /* ClickHouse's, or for a proxy the status */
} fault;

/* "KIND[:CODE] (TIMES|always) [TEXT]" for statements that hold TEXT, with their id at the end;
 * "full", for the disk; "clear"; or "count", which answers how many requests have met a fault since
 * the last "clear". */
bool faults_order(const char *order, tu_buffer *answer);
/* For FAULT_HOLD it returns only when the request is let go; faults_landed must follow. */
fault faults_meet(const char *sql);
void faults_landed(void);

#endif
