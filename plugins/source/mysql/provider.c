#include "source/mysql/provider.h"

#include <stdlib.h>

enum { HOUR_S = 3600, SHORT_RETENTION_S = 86400 };

#define RDS_SETTING "'binlog retention hours'"
#define RDS_CALL "CALL mysql.rds_set_configuration(" RDS_SETTING ", 72);"
#define AZURE_REMEDY "Set the server parameter binlog_expire_logs_seconds, for example to 259200."
#define RISK ", so a restart or a long snapshot can outlast the binlog that it needs"

static const provider providers[] = {
    {PROVIDER_NONE, "the server's option file",
     "Put log_bin into the server's option file, and restart it."},
    {PROVIDER_AMAZON, "the DB parameter group, or on Aurora the DB cluster parameter group",
     "Turn automated backups on. On Aurora, set binlog_format to ROW in the DB cluster parameter "
     "group, and reboot.",
     ".rds.amazonaws.com"},
    {PROVIDER_AZURE, "the server parameters", "Set log_bin in the server parameters.",
     ".mysql.database.azure.com", "-azure"},
    {PROVIDER_GOOGLE, "the instance's database flags",
     "Turn point-in-time recovery on for the instance.", NULL, "-google"},
};

static provider_id known_by_variable(const char *name, const char *value)
{
    if (strcmp(name, "aurora_version") == 0 ||
        (strcmp(name, "basedir") == 0 && strstr(value, "/rdsdbbin/")))
        return PROVIDER_AMAZON;
    if (strcmp(name, "azure_server_name") == 0)
        return PROVIDER_AZURE;
    for (const provider *p = providers; p < providers + TU_COUNT(providers); p++)
        if (p->version_part && strcmp(name, "version") == 0 && strstr(value, p->version_part))
            return p->id;
    return PROVIDER_NONE;
}

static provider_id known_by_host(const my_link *l)
{
    tu_arena *arena = tu_arena_new();
    provider_id id = PROVIDER_NONE;
    url_parts url;
    bool is_read = url_parse(arena, l->address->url, &url, &(tu_error){0}) == TU_OK;
    for (const provider *p = providers; is_read && p < providers + TU_COUNT(providers); p++)
        if (p->host_part && strcasestr(url.host, p->host_part))
            id = p->id;
    tu_arena_free(arena);
    return id;
}

tu_status provider_find(my_link *l, const provider **found, tu_error *err)
{
    provider_id id = known_by_host(l);
    TU_TRY(link_run(l, err,
                    "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('aurora_version', "
                    "'azure_server_name', 'basedir', 'version')"));
    while (id == PROVIDER_NONE && link_next(l))
        id = known_by_variable(link_text(l, 0), link_text(l, 1));
    *found = &providers[id];
    return TU_OK;
}

/* Amazon purges the binlog by a setting of its own, whose default is NULL. */
static tu_status check_amazon(my_link *l, const char *user, tu_report *report, tu_error *err)
{
    tu_status st =
        link_run(l, err, "SELECT value FROM mysql.rds_configuration WHERE name = " RDS_SETTING);
    if (st != TU_OK && st != TU_E_FAILED)
        return st;
    if (st == TU_E_FAILED || !link_next(l)) {
        char *grant = tu_format("GRANT SELECT ON mysql.rds_configuration TO %s;", user);
        tu_report_add(report, TU_FINDING_WARNING,
                      "If `CALL mysql.rds_show_configuration` shows NULL for it, run: " RDS_CALL,
                      l->code == ER_TABLEACCESS_DENIED_ERROR ? grant : NULL,
                      "the user cannot read " RDS_SETTING ", without which Amazon keeps no binlog");
        free(grant);
    } else if (!link_number(l, 0)) {
        tu_report_add(report, TU_FINDING_PROBLEM, "Run: " RDS_CALL, RDS_CALL,
                      RDS_SETTING
                      " is not set, and Amazon then purges the binlog as soon as it can" RISK);
    } else if (link_number(l, 0) < SHORT_RETENTION_S / HOUR_S) {
        tu_report_add(report, TU_FINDING_WARNING, "A longer stop would need a `resync`.", RDS_CALL,
                      RDS_SETTING " keeps the binlog for only %s hours", link_text(l, 0));
    }
    return TU_OK;
}

tu_status provider_check_retention(my_link *l, const provider *p, const char *user,
                                   tu_report *report, tu_error *err)
{
    if (p->id == PROVIDER_AMAZON)
        return check_amazon(l, user, report, err);
    /* MariaDB 10.5 lacks it. */
    TU_TRY(link_run(l, err, "SHOW GLOBAL VARIABLES LIKE 'binlog\\_expire\\_logs\\_seconds'"));
    link_next(l);
    if (p->id == PROVIDER_AZURE && !link_number(l, 1))
        tu_report_add(
            report, TU_FINDING_PROBLEM, AZURE_REMEDY, "-- Not by SQL: " AZURE_REMEDY,
            "binlog_expire_logs_seconds is 0, and Azure then purges the binlog as soon as "
            "it can" RISK);
    else if (link_number(l, 1) && link_number(l, 1) < SHORT_RETENTION_S)
        tu_report_add(report, TU_FINDING_WARNING, "A longer stop would need a `resync`.", NULL,
                      "binlog_expire_logs_seconds keeps the binlog for only %s seconds",
                      link_text(l, 1));
    return TU_OK;
}
