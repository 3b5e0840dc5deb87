#include "control/clients.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <trueup/base.h>

struct client {
    TAILQ_ENTRY(client) link;
    clients *all;
    int fd;
    bool is_waiting; /* it is in the list */
};

void clients_init(clients *all)
{
    *all = (clients){.lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&all->waiting);
}

static void end_wait(client *c)
{
    if (!c->is_waiting)
        return;
    TAILQ_REMOVE(&c->all->waiting, c, link);
    c->all->waiting_count--;
    c->is_waiting = false;
}

static void begin_wait(client *c)
{
    clients *all = c->all;
    if (all->waiting_count == MAX_WAITING) {
        client *oldest = TAILQ_FIRST(&all->waiting);
        shutdown(oldest->fd, SHUT_RDWR);
        end_wait(oldest);
    }
    TAILQ_INSERT_TAIL(&all->waiting, c, link);
    all->waiting_count++;
    c->is_waiting = true;
}

client *client_new(clients *all, int fd)
{
    client *c = tu_alloc(sizeof *c);
    *c = (client){.all = all, .fd = fd};
    pthread_mutex_lock(&all->lock);
    begin_wait(c);
    pthread_mutex_unlock(&all->lock);
    return c;
}

void client_free(client *c)
{
    pthread_mutex_lock(&c->all->lock);
    end_wait(c);
    pthread_mutex_unlock(&c->all->lock);
    free(c);
}

bool client_begin_work(client *c, bool is_probe)
{
    pthread_mutex_lock(&c->all->lock);
    bool has_room = is_probe || c->all->working_count < MAX_WORKING;
    if (has_room) {
        end_wait(c);
        c->all->working_count++;
    }
    pthread_mutex_unlock(&c->all->lock);
    return has_room;
}

void client_end_work(client *c)
{
    pthread_mutex_lock(&c->all->lock);
    c->all->working_count--;
    begin_wait(c);
    pthread_mutex_unlock(&c->all->lock);
}
