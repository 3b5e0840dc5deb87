/* Managed services, each of which has its own way to set the server up. */
#ifndef POSTGRES_PROVIDER_H
#define POSTGRES_PROVIDER_H

#include "source/postgres/source.h"

/* The roles whose members may create event triggers there, as SQL. */
#define PROVIDER_ADMINISTRATORS                                                                    \
    "'rds_superuser', 'cloudsqlsuperuser', 'azure_pg_admin', 'neon_superuser',"                    \
    " (SELECT setting FROM pg_settings WHERE name = 'supautils.privileged_role')"

typedef enum provider_id {
    PROVIDER_NONE,
    PROVIDER_RDS,
    PROVIDER_AURORA,
    PROVIDER_CLOUD_SQL,
    PROVIDER_AZURE,
    PROVIDER_NEON,
    PROVIDER_SUPABASE
} provider_id;

typedef struct provider {
    provider_id id;
    const char *condition;          /* a condition that holds on its servers */
    const char *wal_level_remedy;   /* NULL if ALTER SYSTEM works */
    const char *replication_role;   /* to be granted in place of the attribute */
    const char *replication_remedy; /* if no SQL gives the right */
} provider;

/* `*found` is static, and never NULL. */
tu_status provider_find(pg_link *link, const provider **found, tu_error *err);
/* TU_E_FAILED if the server is a standby that has no WAL to replay. */
tu_status provider_check_standby(pg_link *link, tu_error *err);
/* Warns of what the provider does to slots and event triggers. */
tu_status provider_warn(source *s, tu_report *report, tu_error *err);

#endif
