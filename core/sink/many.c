/* Work on many targets at once, so that a start does not take several round trips for each. */
#include "runtime/thread.h"
#include "sink/internal.h"

#include <stdlib.h>

typedef struct order {
    target *target;
    uint64_t floor;
} order;

/* What the threads of targets_make_ahead share. The engine lock guards `next` and `failure`. */
typedef struct workshop {
    const handle *sink;
    order *orders;
    size_t count, next;
    tu_error failure;
} workshop;

static LOCKED order *list_targets(const context *cx, bool (*wanted)(const table *t),
                                  uint64_t first_version, size_t *count)
{
    order *orders = NULL;
    const table *t;
    for (size_t i = 0; (t = catalog_table_at(side_of(cx)->catalog, i)); i++)
        for (size_t j = 0; j < t->target_count && wanted(t); j++)
            if (t->targets[j]->is_predicted)
                TU_PUSH(orders, *count, ((order){t->targets[j], first_version + i}));
    return orders;
}

tu_status targets_survey(handle *sink, bool (*wanted)(const table *t), tu_error *err)
{
    const context *cx = sink->cx;
    size_t count = 0;
    if (!cx->sink_ops->survey || cx->is_shared)
        return TU_OK;
    engine_lock(cx);
    order *orders = list_targets(cx, wanted, 0, &count);
    const char **names = tu_alloc((count + 1) * sizeof *names);
    for (size_t i = 0; i < count; i++)
        names[i] = orders[i].target->name;
    engine_unlock(cx);
    tu_status st = count ? cx->sink_ops->survey(sink->self, names, err) : TU_E_UNABLE;
    sink->is_surveying |= st != TU_E_UNABLE;
    free(names);
    free(orders);
    return st == TU_E_UNABLE ? TU_OK : st;
}

void targets_end_survey(handle *sink)
{
    if (sink->is_surveying)
        sink->cx->sink_ops->survey(sink->self, (const char *[]){NULL}, &(tu_error){0});
    sink->is_surveying = false;
}

static const order *take_order(workshop *shop, tu_status st, const tu_error *err)
{
    engine_lock(shop->sink->cx);
    if (st != TU_OK && !is_table_fault(st) && shop->failure.status == TU_OK) {
        shop->failure = *err;
        shop->failure.status = st;
        shop->failure.subject = NULL;
    }
    bool goes_on = shop->failure.status == TU_OK && shop->next < shop->count;
    const order *next = goes_on ? &shop->orders[shop->next++] : NULL;
    engine_unlock(shop->sink->cx);
    return next;
}

static void make_targets(workshop *shop, handle *sink)
{
    tu_error err = {0};
    tu_status st = TU_OK;
    for (const order *next; (next = take_order(shop, st, &err));)
        st = target_make_ahead(sink, next->target, next->floor, &err);
}

/* Should it get no handle, the others do its share. */
static void *maker_main(void *argument)
{
    workshop *shop = argument;
    worker w = {.cx = shop->sink->cx, .cancel = shop->sink->cancel};
    if (worker_open_sink(&w, &w.sink, &(tu_error){0}) == TU_OK)
        make_targets(shop, w.sink);
    worker_close(&w);
    return NULL;
}

tu_status targets_make_ahead(handle *sink, bool (*wanted)(const table *t), uint64_t first_version,
                             tu_error *err)
{
    const context *cx = sink->cx;
    workshop shop = {sink};
    if (!sink->is_surveying)
        return TU_OK;
    targets_end_survey(sink);
    engine_lock(cx);
    shop.orders = list_targets(cx, wanted, first_version, &shop.count);
    engine_unlock(cx);
    size_t count = TU_MIN((size_t)cx->config->parallelism, shop.count);
    thread **makers = tu_alloc(count * sizeof(thread *));
    for (size_t i = 1; i < count; i++)
        makers[i] = thread_start("maker", maker_main, &shop);
    make_targets(&shop, sink);
    for (size_t i = 1; i < count; i++)
        thread_join(makers[i]);
    free(makers);
    free(shop.orders);
    if (shop.failure.status == TU_OK)
        return targets_survey(sink, wanted, err);
    *err = shop.failure;
    return err->status;
}
