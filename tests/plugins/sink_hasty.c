/* The ClickHouse sink with its order broken on purpose, to show that the torture run notices.
 *
 * "hasty" saves a position only with the next commit, so the source is told too early. "backward",
 * which is built with ROWS_LAST, saves the position at once, and the rows of changes after it. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <trueup/trueup.h>

#ifndef ROWS_LAST
#define ROWS_LAST 0
#endif

typedef struct held_batch {
    const tu_target *target;
    tu_batch *batch;
} held_batch;

static const tu_sink_ops *real;
static _Thread_local held_batch *batches;
static _Thread_local size_t batch_count;
static _Thread_local tu_record late;

static tu_status write_later(void *handle, const tu_target *target, const tu_batch *batch,
                             tu_error *err)
{
    if (batch->ops[0] == TU_OP_COPY)
        return real->write(handle, target, batch, err);
    TU_PUSH(batches, batch_count, ((held_batch){target, tu_batch_new(batch->schema)}));
    tu_batch_append(batches[batch_count - 1].batch, batch, 0, batch->rows);
    return TU_OK;
}

static tu_status commit_records_first(void *handle, const tu_record *records, size_t count,
                                      tu_error *err)
{
    tu_status st = real->commit(handle, records, count, err);
    for (size_t i = 0; i < batch_count; i++) {
        st = st == TU_OK ? real->write(handle, batches[i].target, batches[i].batch, err) : st;
        tu_batch_free(batches[i].batch);
    }
    free(batches);
    batches = NULL;
    batch_count = 0;
    return st == TU_OK ? real->commit(handle, NULL, 0, err) : st;
}

/* Only a position that comes alone is held back, so that nothing else goes wrong. */
static tu_status commit_position_late(void *handle, const tu_record *records, size_t count,
                                      tu_error *err)
{
    static _Thread_local char key[64], value[4096];
    if (count != 1 || strcmp(records->key, "stream/main") != 0)
        return real->commit(handle, records, count, err);
    TU_TRY(real->commit(handle, &late, late.key != NULL, err));
    snprintf(key, sizeof key, "%s", records->key);
    snprintf(value, sizeof value, "%s", records->value);
    late = (tu_record){key, value, records->sequence};
    return TU_OK;
}

/* Only without writers do rows and their position come in one commit. */
static void traits_of_serial_sink(const void *config, tu_sink_traits *traits)
{
    real->traits(config, traits);
    traits->flags &= ~(uint32_t)TU_SINK_PARALLEL;
}

const tu_plugin *tu_plugin_describe(void)
{
    static tu_plugin plugin;
    static tu_sink_ops ops;
    void *object = dlopen(BUILD_DIR "/plugins/.libs/sink-clickhouse.so", RTLD_NOW | RTLD_LOCAL);
    const tu_plugin *(*describe)(void) = object ? dlsym(object, "tu_plugin_describe") : NULL;
    if (!describe)
        return NULL;
    plugin = *describe();
    real = plugin.ops;
    ops = *real;
    ops.write = ROWS_LAST ? write_later : real->write;
    ops.commit = ROWS_LAST ? commit_records_first : commit_position_late;
    ops.traits = ROWS_LAST ? traits_of_serial_sink : real->traits;
    ops.newest_record = NULL;
    ops.survey = NULL;
    plugin.name = ROWS_LAST ? "backward" : "hasty";
    plugin.ops = &ops;
    return &plugin;
}
