/* A file in /etc/trueup describes an instance of the service. Every command sees it as the service
 * does: with the variables of NAME.env, with its state in /var/lib/trueup, and as the owner of that
 * folder, so that root leaves no file there that the service cannot open. */
#ifndef DAEMON_INSTANCE_H
#define DAEMON_INSTANCE_H

#include "config/config.h"

typedef struct service_folders {
    const char *configs, *states;
} service_folders;

/* Like config_load, and identical to it for a file outside /etc/trueup. It changes the environment
 * and the user, so call it before any other thread starts. */
config *instance_load(const char *file, tu_report *report);
config *instance_load_from(const service_folders *folders, const char *file, tu_report *report);

#endif
