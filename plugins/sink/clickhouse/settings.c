#include "sink/clickhouse/settings.h"

#include <stdlib.h>

const setting transport_settings[] = {
    /* By default a table that differs from the block wraps numbers, drops columns and turns NULL
     * into a default, all silently. */
    {"input_format_native_allow_types_conversion", "0", SETTING_FOR_WRITES},
    {"input_format_skip_unknown_fields", "0", SETTING_FOR_WRITES},
    {"input_format_null_as_default", "0", SETTING_FOR_WRITES},
    {"data_type_default_nullable", "0", SETTING_FOR_WRITES},
    /* The reply must come after the write, on every shard. */
    {"async_insert", "0", SETTING_FOR_WRITES},
    {"insert_distributed_sync", "1", SETTING_FOR_WRITES},
    /* By default 25.8 lets each shard fill its own table from an INSERT SELECT, whatever the
       sharding key says. */
    {"parallel_distributed_insert_select", "0", SETTING_FOR_WRITES},
    /* A block that is sent again must be stored again: the first may have been discarded with its
     * quorum, or lost with its replica. */
    {"insert_deduplicate", "0", SETTING_OPTIONAL},
    {"deduplicate_insert", "disable", SETTING_OPTIONAL},
    /* An insert on a stalled node must end with that node's session in Keeper. */
    {"insert_keeper_max_retries", "0", SETTING_OPTIONAL},
    {"skip_unavailable_shards", "0", SETTING_FOR_READS},
    /* A statement with the id of one that runs must be refused, and not cancel that one. */
    {"replace_running_query", "0", SETTING_FOR_READS},
    /* A read must see all that was written, and all of the answer. */
    {"use_query_cache", "0", SETTING_FOR_READS},
    {"result_overflow_mode", "throw", SETTING_FOR_READS},
    {"read_overflow_mode", "throw", SETTING_FOR_READS},
    {"timeout_overflow_mode", "throw", SETTING_FOR_READS},
    {"set_overflow_mode", "throw", SETTING_FOR_READS},
    {"sort_overflow_mode", "throw", SETTING_FOR_READS},
    {"join_overflow_mode", "throw", SETTING_FOR_WRITES},
    {"limit", "0", SETTING_FOR_READS},
    {"offset", "0", SETTING_FOR_READS},
    /* Only a pipeline that writes looks for tombstones, which FINAL hides. */
    {"final", "0", SETTING_FOR_WRITES},
    {"describe_compact_output", "0", SETTING_FOR_READS},
    {"describe_include_subcolumns", "0", SETTING_FOR_READS},
    {"describe_include_virtual_columns", "0", SETTING_FOR_READS},
    {"print_pretty_type_names", "0", SETTING_OPTIONAL},
    /* Limits that would refuse the same statement again and again. */
    {"max_query_size", "16777216", SETTING_LIMIT},
    {"max_partitions_per_insert_block", "0", SETTING_LIMIT},
    {"max_table_size_to_drop", "0", SETTING_LIMIT},
    {"max_partition_size_to_drop", "0", SETTING_OPTIONAL},
    {NULL},
};

const char profile_query[] = "SELECT name, value, ifNull(min, ''), ifNull(max, ''), readonly "
                             "FROM system.settings FORMAT TabSeparated";

typedef struct profile_row {
    const char *name, *value;
    const char *min, *max; /* empty if there is no such bound */
    bool is_fixed;
} profile_row;

struct profile {
    char *text; /* the rows point into it */
    profile_row *rows;
    size_t count;
};

profile *profile_new(const char *answer)
{
    profile *p = tu_alloc(sizeof *p);
    char *rest = p->text = tu_strdup(answer);
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *cells[5];
        for (size_t i = 0; i < TU_COUNT(cells); i++)
            cells[i] = strsep(&line, "\t");
        if (!cells[4])
            continue;
        profile_row row = {cells[0], cells[1], cells[2], cells[3], *cells[4] != '0'};
        TU_PUSH(p->rows, p->count, row);
    }
    return p;
}

void profile_free(profile *p)
{
    if (!p)
        return;
    free(p->text);
    free(p->rows);
    free(p);
}

static const profile_row *find_row(const profile *p, const char *name)
{
    for (size_t i = 0; p && i < p->count; i++)
        if (strcmp(p->rows[i].name, name) == 0)
            return &p->rows[i];
    return NULL;
}

const char *profile_value(const profile *p, const char *name)
{
    const profile_row *row = find_row(p, name);
    return row ? row->value : NULL;
}

static bool row_allows(const profile_row *row, const char *value)
{
    double number = strtod(value, NULL);
    return strcmp(row->value, value) == 0 ||
           (!row->is_fixed && (!*row->min || number >= strtod(row->min, NULL)) &&
            (!*row->max || number <= strtod(row->max, NULL)));
}

bool profile_allows(const profile *p, const char *name, const char *value)
{
    const profile_row *row = find_row(p, name);
    return !p || (row && row_allows(row, value));
}

const char *profile_choose(const profile *p, const setting *s)
{
    const profile_row *row = find_row(p, s->name);
    if (!row)
        return p ? NULL : s->value;
    /* ClickHouse would let 0 pass for less than the maximum, which is not what that means. */
    bool is_above = s->need == SETTING_LIMIT && *row->max &&
                    (strcmp(s->value, "0") == 0 || strtod(s->value, NULL) > strtod(row->max, NULL));
    if (is_above && !row->is_fixed)
        return row->max;
    return row_allows(row, s->value) ? s->value : NULL;
}

static const char *value_in_effect(const profile *p, const setting *s)
{
    const char *chosen = profile_choose(p, s);
    return chosen ? chosen : profile_value(p, s->name);
}

size_t profile_longest_statement(const profile *p)
{
    const setting *s = transport_settings;
    while (strcmp(s->name, "max_query_size") != 0)
        s++;
    const char *value = value_in_effect(p, s);
    size_t bytes = value ? strtoull(value, NULL, 10) : 0;
    return bytes ? bytes : SIZE_MAX;
}

tu_status profile_check(const profile *p, setting_need need, tu_error *err)
{
    const char *readonly = profile_value(p, "readonly");
    if (need == SETTING_FOR_WRITES && readonly && strcmp(readonly, "0") != 0) {
        tu_error_fill(err, TU_E_FAILED,
                      "the ClickHouse user cannot write, because its profile has readonly = %s",
                      readonly);
        return tu_error_hint(err, "Such a user can run `verify` and `query`. To replicate, set "
                                  "\"user\" to one with readonly = 0.");
    }
    for (const setting *s = transport_settings; s->name; s++) {
        const profile_row *row = s->need == need ? find_row(p, s->name) : NULL;
        if (!row || row_allows(row, s->value))
            continue;
        tu_error_fill(err, TU_E_FAILED,
                      "the ClickHouse user's profile keeps the setting %s at %s, with which rows "
                      "could be %s",
                      s->name, row->value,
                      need == SETTING_FOR_READS ? "misread" : "lost or changed");
        return tu_error_hint(err, "Set it to %s for this user, or lift its constraint.", s->value);
    }
    return TU_OK;
}

void profile_report_limits(const profile *p, tu_report *report)
{
    for (const setting *s = transport_settings; s->name; s++) {
        const char *value = s->need == SETTING_LIMIT ? value_in_effect(p, s) : NULL;
        if (value && strcmp(value, "0") != 0 &&
            (strcmp(s->value, "0") == 0 || strtod(value, NULL) < strtod(s->value, NULL)))
            tu_report_add(report, TU_FINDING_WARNING,
                          "If that is not intended, lift the setting's constraint for this user.",
                          NULL,
                          "the ClickHouse user's profile limits %s to %s, and a table that needs "
                          "more will be parked",
                          s->name, value);
    }
}
