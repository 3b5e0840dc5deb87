/* What ClickHouse's errors mean. A code that is not listed here is retried: each release adds some,
 * most are about load, disks and replicas, and a table that is parked needs a re-snapshot. */
#include "sink/clickhouse/transport.h"

#include <stdlib.h>

enum { LONGEST_MESSAGE = 700 };

typedef enum error_scope { ERROR_PASSES, ERROR_OF_TABLE, ERROR_OF_PIPELINE } error_scope;

typedef struct error_class {
    error_scope scope;
    const char *hint;
    short codes[24];    /* up to a 0 */
    const char *phrase; /* unless NULL, only a message that holds it is of this class */
} error_class;

static const error_class classes[] = {
    {ERROR_OF_PIPELINE, "Check \"user\" and \"password\".", {192, 193, 194, 195, 516, 720}},
    {ERROR_OF_PIPELINE,
     "Grant that to the ClickHouse user, and start trueup again. `trueup check` lists the grants "
     "that are missing.",
     {291, CH_ACCESS_DENIED}},
    {ERROR_OF_PIPELINE,
     "Allow that in the ClickHouse user's profile, and start trueup again.",
     {CH_READ_ONLY, 392, CH_SETTING_CONSTRAINT, 472}},
    {ERROR_OF_PIPELINE, "Check \"cluster\": system.clusters lists the available clusters.", {701}},
    {ERROR_OF_PIPELINE, "Add that to ClickHouse's configuration.", {139, 180, 199}},

    {ERROR_OF_TABLE,
     "Lift the constraint on max_table_size_to_drop in the ClickHouse user's profile.",
     {359}},
    {ERROR_OF_TABLE,
     "Give the table fewer partitions, or lift the constraint on max_partitions_per_insert_block "
     "in the ClickHouse user's profile.",
     {252},
     "Too many partitions for single INSERT block"},
    {ERROR_OF_TABLE,
     "Lift the constraint on max_query_size in the ClickHouse user's profile.",
     {62},
     "Max query size exceeded"},
    /* The table or one of its columns is missing, or exists already. */
    {ERROR_OF_TABLE, "", {7, 8, 10, 15, 16, 20, 44, 47, 57, 60, 81, 90, 122, 253, 352, 630, 705}},
    /* The table's definition, or a change of it, is refused. */
    {ERROR_OF_TABLE, "", {1,   36,  42,  43,  46,  48,  50,  56,  62,  80,
                          115, 127, 141, 174, 181, 344, 370, 386, 420, 450}},
    {ERROR_OF_TABLE, "", {34, 35, 169, 431, 432, 433, 455, 478, 479, 524, 549, 582, 583, 708, 724}},
    /* A row does not fit the table, or an expression of the table or of a view fails for a row. */
    {ERROR_OF_TABLE, "", {6, 26, 27, 38, 41, 53, 69, 70, 72, 117, 128, 131, 153, 190, 321, 349}},
    {ERROR_OF_TABLE, "", {376, 395, 407, 441, 467, 469, 675, 676, 691}},
    /* The table is too large or too wide for a limit on statements. */
    {ERROR_OF_TABLE, "", {158, 161, 167, 168, 191, 229, 307, 396, 565}},
};

static const error_class *classify(int code, const char *message)
{
    static const error_class unknown = {ERROR_PASSES, ""};
    for (const error_class *c = classes; c < classes + TU_COUNT(classes); c++)
        for (const short *each = c->codes; *each; each++)
            if (*each == code && (!c->phrase || strstr(message, c->phrase)))
                return c;
    return &unknown;
}

tu_status transport_fail(transport *t, const char *text, size_t size, tu_error *err)
{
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
    const error_class *found = classify(t->code, message);
    t->blames_table = found->scope == ERROR_OF_TABLE;
    tu_error_fill(err, found->scope == ERROR_PASSES ? TU_E_RETRY : TU_E_FAILED, "ClickHouse: %s",
                  message);
    free(message);
    return tu_error_hint(err, "%s", found->hint);
}

bool transport_blames_table(const transport *t)
{
    return t->code && t->blames_table;
}
