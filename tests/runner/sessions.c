#include "runner/sessions.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "support/test.h"

enum { MOST_SESSIONS = 8 };

typedef struct session {
    const char *name, *sql;
    void *connection;
    pthread_t thread;
    bool working;
    atomic_bool repeat;
    atomic_long rounds;
    char *failure;
} session;

static session sessions[MOST_SESSIONS];
static const session_client *client;

void sessions_use(const session_client *chosen)
{
    client = chosen;
}

static session *session_named(const char *name)
{
    session *s = sessions;
    while (s->name && strcmp(s->name, name) != 0)
        if (++s == sessions + MOST_SESSIONS)
            test_fail("too many sessions");
    s->name = name;
    if (!s->connection)
        s->connection = client->connect(name);
    return s;
}

void *session_connection(const char *name)
{
    return session_named(name)->connection;
}

static void *work(void *argument)
{
    session *s = argument;
    do {
        s->failure = client->execute(s->connection, s->sql);
        s->rounds++;
    } while (s->repeat && !s->failure);
    return NULL;
}

void session_begin(const char *name, const char *sql, bool repeat)
{
    session *s = session_named(name);
    s->sql = sql;
    s->repeat = repeat;
    s->rounds = 0;
    s->working = pthread_create(&s->thread, NULL, work, s) == 0;
    for (patience p = {0}; repeat && !s->rounds;)
        patience_spend(&p, "the first round");
}

static const char *end_work(session *s)
{
    s->repeat = false;
    if (s->working)
        pthread_join(s->thread, NULL);
    const char *failure = s->failure ? textf("%s", s->failure) : NULL;
    free(s->failure);
    s->failure = NULL;
    s->working = false;
    return failure;
}

void session_join(const char *name)
{
    const char *failure = end_work(session_named(name));
    if (failure)
        test_fail("session %s: %s", name, failure);
}

/* Those that only hold locks go first, so that those that wait for them can end. */
void sessions_close(void)
{
    for (int working = 0; working <= 1; working++)
        for (session *s = sessions; s < sessions + MOST_SESSIONS; s++)
            if (s->working == working) {
                end_work(s);
                if (s->connection)
                    client->close(s->connection);
                s->connection = NULL;
                s->name = NULL;
            }
}
