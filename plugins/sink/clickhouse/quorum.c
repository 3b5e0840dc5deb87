#include "sink/clickhouse/quorum.h"

#include "common/http/client.h"

#include <inttypes.h>
#include <stdlib.h>

enum { TOO_FEW_LIVE_REPLICAS = 285, UNKNOWN_STATUS_OF_INSERT = 319 };
/* A try costs little while Keeper knows that the replica is down, and a whole timeout before. */
enum { SKIP_AFTER_REFUSAL_MS = 1000, SKIP_AFTER_TIMEOUT_MS = 10000 };

static bool is_left_to_server(const profile *p, int replicas)
{
    const char *usual = profile_value(p, "insert_quorum");
    return !usual || strcmp(usual, "auto") == 0 || strtol(usual, NULL, 10) >= replicas ||
           tu_text_equal(profile_value(p, "cloud_mode"), "1");
}

void quorum_add(quorum *q, const profile *p, int64_t timeout_ms, tu_buffer *query)
{
    char replicas[16], timeout[24];
    q->is_asked = q->is_waived = false;
    if (q->replicas < 2 || is_left_to_server(p, q->replicas))
        return;
    snprintf(replicas, sizeof replicas, "%d", q->replicas);
    snprintf(timeout, sizeof timeout, "%" PRId64, timeout_ms);
    /* A quorum that is not parallel would refuse the concurrent inserts of the snapshot workers. */
    bool is_allowed = profile_allows(p, "insert_quorum", replicas) &&
                      profile_allows(p, "insert_quorum_timeout", timeout) &&
                      profile_allows(p, "insert_quorum_parallel", "1");
    q->is_asked = is_allowed && tu_clock_ms() >= q->skips_until;
    q->is_waived = !q->is_asked;
    if (!q->is_asked)
        return;
    http_add_parameter(query, "insert_quorum", replicas);
    http_add_parameter(query, "insert_quorum_timeout", timeout);
    http_add_parameter(query, "insert_quorum_parallel", "1");
}

bool quorum_is_missed(quorum *q, int code, const char *message)
{
    bool is_refused = code == TOO_FEW_LIVE_REPLICAS;
    if (!q->is_asked || (!is_refused && code != UNKNOWN_STATUS_OF_INSERT) ||
        !strcasestr(message, "quorum"))
        return false;
    q->skips_until = tu_clock_ms() + (is_refused ? SKIP_AFTER_REFUSAL_MS : SKIP_AFTER_TIMEOUT_MS);
    return true;
}

void quorum_report(const quorum *q, const tu_host *host)
{
    if (q->is_waived)
        host->under_replicated(host);
}
