/* What an operator asks of a pipeline. Each is a `command` of service.h. */
#ifndef SIM_COMMANDS_H
#define SIM_COMMANDS_H

#include "sim/service.h"

/* What the last commands have answered. Whoever wants to know clears it first. */
typedef struct command_answers {
    bool has_flushed;  /* and no table is parked */
    bool has_verified; /* every table was compared, and equals the source now */
    int differences;   /* tables that the last verification found to differ, repaired or not */
} command_answers;

extern command_answers answers;

/* It asks for a re-snapshot of the tables that are parked, as their message advises. */
void command_flush(pipeline *p);
void command_status(pipeline *p);
void command_pause(pipeline *p);
void command_resume(pipeline *p);
void command_resync(pipeline *p);
void command_check(pipeline *p);
/* Both repair what they find. */
void command_verify(pipeline *p);
void command_verify_stopped(pipeline *p);
/* Changes one row of the sink behind the pipeline's back. False if there is none. */
bool spoil_row(void);

#endif
