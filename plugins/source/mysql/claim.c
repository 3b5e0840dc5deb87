/* Ensures that a pipeline has one owner. The server keeps nothing for it but a named lock. */
#include "source/mysql/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

static uint64_t hash_of(char *text)
{
    uint64_t hash = XXH3_64bits(text, strlen(text));
    free(text);
    return hash;
}

static uint64_t pipeline_hash(const source *s)
{
    return hash_of(tu_format("%s/%s", s->host->pipeline, s->rules.home));
}

/* Only one process at a time has a state folder. */
static uint64_t state_hash(const source *s)
{
    char machine[256] = "";
    struct stat folder = {0};
    gethostname(machine, sizeof machine - 1);
    stat(s->host->state_dir, &folder);
    return hash_of(tu_format("%s/%s/%ju/%s", s->host->pipeline, machine, (uintmax_t)folder.st_ino,
                             s->host->state_dir));
}

uint32_t source_server_id(const source *s)
{
    /* In the upper half of the range, which is rarely used for real servers. */
    return s->config->server_id ? (uint32_t)s->config->server_id
                                : (uint32_t)pipeline_hash(s) | 1U << 31;
}

/* A session that holds both locks is a dead connection of this state folder, which the server has
 * not noticed yet. */
static tu_status take_locks(source *s, tu_error *err)
{
    my_link *l = &s->control;
    uint64_t own = pipeline_hash(s), state = state_hash(s);
    TU_TRY(link_one(l, err,
                    "SELECT IS_USED_LOCK('trueup_%" PRIx64 "'), IS_USED_LOCK('trueup_%" PRIx64 "')",
                    own, state));
    uint64_t holder = link_number(l, 0);
    if (holder == mysql_thread_id(l->conn))
        return TU_OK;
    bool is_stale = holder && holder == link_number(l, 1);
    if (is_stale && link_run(l, err, "KILL %" PRIu64, holder) != TU_OK &&
        l->code != ER_NO_SUCH_THREAD)
        return tu_error_status(err);
    TU_TRY(link_one(
        l, err, "SELECT GET_LOCK('trueup_%" PRIx64 "', 1) AND GET_LOCK('trueup_%" PRIx64 "', 1)",
        state, own));
    if (link_number(l, 0))
        return TU_OK;
    tu_error_fill(err, is_stale ? TU_E_RETRY : TU_E_BUSY,
                  "pipeline \"%s\" is run by another process, on connection %" PRIu64,
                  s->host->pipeline, holder);
    return tu_error_hint(err, "Stop that process, or give this pipeline another name.");
}

tu_status source_connect(source *s, tu_error *err)
{
    TU_TRY(link_open(&s->control, err));
    tu_status st = names_learn(s, err);
    if (st == TU_OK && s->claims)
        st = take_locks(s, err);
    if (st != TU_OK)
        link_close(&s->control);
    return st;
}

tu_status source_is_claimed(void *handle, bool *claimed, tu_error *err)
{
    source *s = handle;
    TU_TRY(source_connect(s, err));
    TU_TRY(link_one(&s->control, err,
                    "SELECT COALESCE(IS_USED_LOCK('trueup_%" PRIx64 "') <> CONNECTION_ID(), 0)",
                    pipeline_hash(s)));
    *claimed = link_number(&s->control, 0);
    return TU_OK;
}

/* The identity is constant, because each position itself says on which servers it is valid. */
tu_status source_claim(void *handle, char **identity, tu_error *err)
{
    source *s = handle;
    s->claims = true;
    tu_status st = source_connect(s, err);
    s->claims = st == TU_OK;
    if (st == TU_OK)
        *identity = tu_strdup(s->control.server.is_mariadb ? "MariaDB" : "MySQL");
    return st;
}
