/* Processes of trueup, and the service manager that starts them again. */
#ifndef SIM_SERVICE_H
#define SIM_SERVICE_H

#include "pipeline/pipeline.h"
#include "sim/sim.h"

typedef struct instance {
    sim_process process;
    pipeline *pipeline; /* NULL before it takes commands, and after it has stopped to */
    const char *state_dir;
    int clients; /* commands that it is serving */
} instance;

/* Work for a thread of a process, as the control server would start it. */
typedef void (*command)(pipeline *p);

/* A thread of the world: starts the main instance whenever it is dead. */
void *service_main(void *unused);
/* The main instance, or NULL while it is dead. */
instance *service_instance(void);
/* A second one, with a state_dir of its own. Nobody starts it again. */
instance *service_start_rival(void);
/* Has the main instance run a command, and gives that instance; or NULL if it takes none now. */
instance *service_send(const char *name, command run);
/* Runs a command in a process of its own, as the command line does for a stopped pipeline. With
 * `locks`, the main instance cannot start until the command has ended. */
instance *service_run_command(const char *name, command run, bool locks);

#endif
