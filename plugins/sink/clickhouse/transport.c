/* What both transports share: settings, and the meaning of errors. */
#include "sink/clickhouse/transport.h"

#include <stdlib.h>

enum { LONGEST_MESSAGE = 700 };

const setting transport_settings[] = {
    /* By default a table that differs from the block wraps numbers, drops columns and turns NULL
     * into a default, all without a word. */
    {"input_format_native_allow_types_conversion", "0"},
    {"input_format_skip_unknown_fields", "0"},
    {"input_format_null_as_default", "0"},
    /* The reply must come after the write, on every shard. */
    {"async_insert", "0"},
    {"insert_distributed_sync", "1"},
    {"skip_unavailable_shards", "0"},
    /* A read must see all that was written, and all of the answer. */
    {"use_query_cache", "0"},
    {"result_overflow_mode", "throw"},
    {"read_overflow_mode", "throw"},
    {"timeout_overflow_mode", "throw"},
    {"final", "0"},
    {"data_type_default_nullable", "0"},
    {"describe_compact_output", "0"},
    {"describe_include_subcolumns", "0"},
    {"describe_include_virtual_columns", "0"},
    {"print_pretty_type_names", "0"},
    /* Limits that would refuse the same statement again and again. */
    {"max_query_size", "16777216"},
    {"max_partitions_per_insert_block", "0"},
    {"max_table_size_to_drop", "0"},
    {NULL, NULL},
};

static bool is_among(int code, const int *codes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (codes[i] == code)
            return true;
    return false;
}

static bool is_login_failure(int code)
{
    static const int codes[] = {192, 193, 194, 195, 516};
    return is_among(code, codes, TU_COUNT(codes));
}

tu_status transport_fail(transport *t, const char *text, size_t size, tu_error *err)
{
    static const int passing[] = {
        3,   32,  33,  159, 209, 210, 279, 319, 1000,                /* a cut or slow connection */
        75,  173, 201, 202, 203, 241, 243, 252, 425,  439, 499, 745, /* load, memory, disk */
        216, 236, 394, 473, 667,                     /* another statement, or a restart */
        225, 242, 244, 285, 286, 289, 341, 517, 999, /* replicas and their Keeper */
    };
    const char *start = memmem(text, size, "Code: ", strlen("Code: "));
    size -= start ? (size_t)(start - text) : 0;
    char *message = tu_format("%.*s", (int)TU_MIN(size, LONGEST_MESSAGE), start ? start : text);
    t->code = start ? (int)strtol(message + strlen("Code: "), NULL, 10) : 0;

    /* What follows these is a row's values, or of no use to a reader. */
    static const char *const ends[] = {"Column values", " (version ", "\n", "\r"};
    for (size_t i = 0; i < TU_COUNT(ends); i++) {
        char *end = strstr(message, ends[i]);
        if (end)
            *end = '\0';
    }
    tu_error_fill(err, is_among(t->code, passing, TU_COUNT(passing)) ? TU_E_RETRY : TU_E_FAILED,
                  "ClickHouse: %s", message);
    free(message);
    return tu_error_hint(err, "%s",
                         is_login_failure(t->code) ? "Check \"user\" and \"password\"." : "");
}

bool transport_blames_table(const transport *t)
{
    enum { UNKNOWN_SETTING = 115, READ_ONLY = 164, SETTING_CONSTRAINT = 452 };
    static const int general[] = {0, UNKNOWN_SETTING, READ_ONLY, SETTING_CONSTRAINT};
    return !is_among(t->code, general, TU_COUNT(general)) && !is_login_failure(t->code);
}
