#include "front/cluster.h"

#include <stdlib.h>

static bool cut(char *sql, const char *part)
{
    char *found = strstr(sql, part);
    if (found)
        memmove(found, found + strlen(part), strlen(found + strlen(part)) + 1);
    return found;
}

static bool is_ddl(const char *sql)
{
    static const char *const verbs[] = {"CREATE ", "ALTER ",    "DROP ",
                                        "RENAME ", "EXCHANGE ", "TRUNCATE "};
    for (size_t i = 0; i < TU_COUNT(verbs); i++)
        if (strncmp(sql, verbs[i], strlen(verbs[i])) == 0)
            return true;
    return false;
}

bool cluster_run(const statement *s, tu_buffer *answer)
{
    if (!is_ddl(s->sql))
        return engine_run(s, answer);
    char *explain = tu_format("EXPLAIN AST %s", s->sql), *plain = tu_strdup(s->sql);
    statement step = *s;
    step.sql = explain;
    bool good = engine_run(&step, answer);
    if (good) {
        answer->size = 0;
        cut(plain, "'/clickhouse/tables/{uuid}/all', '{shard}-{replica}', ");
        good = cut(plain, " ON CLUSTER `one`") &&
               (cut(plain, "Replicated") || !strstr(plain, "MergeTree"));
        if (!good)
            tu_buffer_add_text(answer, "Code: 36. DB::Exception: This would reach one node only.");
    }
    step.sql = plain;
    good = good && engine_run(&step, answer);
    free(explain);
    free(plain);
    return good;
}
