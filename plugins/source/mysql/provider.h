/* Managed services, whose settings are not changed by SQL or in an option file. */
#ifndef MYSQL_PROVIDER_H
#define MYSQL_PROVIDER_H

#include "source/mysql/link.h"

typedef enum provider_id {
    PROVIDER_NONE,
    PROVIDER_AMAZON,
    PROVIDER_AZURE,
    PROVIDER_GOOGLE
} provider_id;

typedef struct provider {
    provider_id id;
    const char *settings;                 /* where settings are changed; follows "in" */
    const char *log_bin;                  /* how to turn it on */
    const char *host_part, *version_part; /* what identifies it; may be NULL */
} provider;

tu_status provider_find(my_link *l, const provider **found, tu_error *err);
/* Reports a binlog retention that is too short for a stopped pipeline. `user` is as GRANT takes
 * it. */
tu_status provider_check_retention(my_link *l, const provider *p, const char *user,
                                   tu_report *report, tu_error *err);

#endif
