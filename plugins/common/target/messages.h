/* What every sink with tables reports in the same words and with the same status. A `target` is a
 * plain name; a `table` is already quoted as in SQL. */
#ifndef COMMON_TARGET_MESSAGES_H
#define COMMON_TARGET_MESSAGES_H

#include <trueup/plugin.h>

static inline tu_status error_table_missing(tu_error *err, const char *target)
{
    return tu_error_set(err, TU_E_RECOPY, "\"%s\" is gone from the sink", target);
}

static inline tu_status error_shadow_missing(tu_error *err, const char *target)
{
    tu_error_fill(err, TU_E_RECOPY,
                  "the shadow table for the re-snapshot of \"%s\" is gone from the sink", target);
    return TU_E_RECOPY;
}

static inline tu_status error_table_altered(tu_error *err, const char *table)
{
    return tu_error_set(err, TU_E_TABLE, "%s was altered or dropped in the sink", table);
}

static inline tu_status error_column_missing(tu_error *err, const char *table, const char *column,
                                             const char *type)
{
    tu_error_fill(err, TU_E_RECOPY, "%s in the sink has no column \"%s\"", table, column);
    return tu_error_hint(err, "Add it as %s, or list it under \"exclude_columns\".", type);
}

static inline tu_status error_rename_conflict(tu_error *err, const char *from, const char *to)
{
    tu_error_fill(err, TU_E_TABLE,
                  "\"%s\" cannot be renamed to \"%s\", which already exists in the sink", from, to);
    return tu_error_hint(err,
                         "Both tables are unchanged. Drop or rename \"%s\", let a re-snapshot "
                         "replace its rows, or choose another \"target\".",
                         to);
}

/* `columns` is a list of quoted names. */
static inline tu_status error_values_lost(tu_error *err, const char *target, const char *columns)
{
    tu_error_fill(err, TU_E_TABLE,
                  "a re-snapshot of \"%s\" would lose the values of %s, which the source lacks, "
                  "because there is no key to match the old rows to the new ones",
                  target, columns);
    return tu_error_hint(err, "Save those values elsewhere, and drop their columns in the sink.");
}

static inline void warn_column_moved(const tu_host *host, const char *target, const char *column,
                                     const char *kept_name)
{
    tu_log(host, TU_LOG_WARNING,
           "\"%s\" already has a column \"%s\" that trueup did not create, which is renamed to "
           "\"%s\" to make room for the source's column",
           target, column, kept_name);
}

static inline void report_shadow_drop(tu_report *report, const char *target)
{
    tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "drop the unfinished re-snapshot of \"%s\"",
                  target);
}

static inline void report_state_drop(tu_report *report, const char *table)
{
    tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "drop the state table %s", table);
}

#endif
