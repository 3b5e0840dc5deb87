#include "run/internal.h"
#include "util/text.h"

#include <stdlib.h>

static void learn_plugins(context *cx)
{
    const config *c = cx->config;
    cx->source_ops = c->source.plugin ? &c->source.plugin->source : NULL;
    cx->sink_ops = c->sink.plugin ? &c->sink.plugin->sink : NULL;
    cx->traits.size = sizeof cx->traits;
    if (cx->sink_ops)
        cx->sink_ops->traits(c->sink.config, &cx->traits);
    cx->traits.max_interval_ms = c->max_interval
                                     ? c->max_interval
                                     : TU_MAX(cx->traits.max_interval_ms, cx->traits.interval_ms);
    cx->is_shared = cx->source_ops && cx->source_ops->shares && (cx->traits.flags & TU_SINK_SHARES);
    for (size_t i = 0; i < c->transform_count; i++)
        cx->is_shared &= !c->transforms[i].plugin || !c->transforms[i].plugin->transform.routes;
    if (!cx->is_shared || !cx->sink_ops)
        return;
    /* Each process of a shared pipeline keeps its own state, in state_dir. */
    cx->stateless_sink_ops = *cx->sink_ops;
    cx->stateless_sink_ops.load_state = NULL;
    cx->stateless_sink_ops.newest_record = NULL;
    cx->stateless_sink_ops.drop_state = NULL;
    cx->sink_ops = &cx->stateless_sink_ops;
}

context *context_new(config *c)
{
    context *cx = tu_alloc(sizeof *cx);
    cx->config = c;
    cx->state = state_new();
    cx->lock = lock_new(RANK_ENGINE);
    cx->changed = condition_new();
    cx->tally.counters = json_object();
    cx->run = tu_alloc(sizeof *cx->run);
    cx->journal = tu_alloc(sizeof *cx->journal);
    cx->journal->file_lock = lock_new(RANK_IO);
    learn_plugins(cx);
    return cx;
}

void context_free(context *cx)
{
    json_decref(cx->journal->entries);
    lock_free(cx->journal->file_lock);
    free(cx->journal);
    free(cx->run);
    tally_free(&cx->tally);
    condition_free(cx->changed);
    lock_free(cx->lock);
    state_free(cx->state);
    free(cx);
}

LOCK_RULE(no_thread_safety_analysis) void engine_lock(const context *cx)
{
    lock_acquire(cx->lock);
}

LOCK_RULE(no_thread_safety_analysis) void engine_unlock(const context *cx)
{
    lock_release(cx->lock);
}

void engine_wait(const context *cx, int64_t milliseconds)
{
    condition_wait(cx->changed, cx->lock, milliseconds);
}

void engine_wake(const context *cx)
{
    condition_broadcast(cx->changed);
}

bool context_selects(const context *cx, const char *qualified)
{
    engine_lock(cx);
    bool is_selected = config_selects(cx->config, qualified);
    engine_unlock(cx);
    return is_selected;
}

char *resync_command(const context *cx, const char *table_name)
{
    tu_buffer command = {0};
    tu_buffer_add_text(&command, "trueup resync ");
    add_shell_word(&command, cx->config->file);
    tu_buffer_add_char(&command, ' ');
    add_shell_word(&command, table_name ? table_name : "--all");
    return tu_buffer_take(&command);
}

/* memory_limit is shared out so: two epochs and the stages' copy of one take three eighths, and
 * the handles of the stream and the snapshot, each with a batch and its encoding, about a quarter.
 * The rest is slack for the allocator. */
size_t epoch_budget(const config *c)
{
    return (size_t)c->memory_limit / 8;
}

size_t handle_budget(const config *c)
{
    return TU_MIN((size_t)(c->memory_limit / 16 / (c->parallelism + 1)), (size_t)2 << 20);
}
