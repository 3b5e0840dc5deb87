/* A pipeline's parts, and the steps by which a process comes to own it. */
#include "config/selection.h"
#include "pipeline/internal.h"
#include "runtime/files.h"

#include <errno.h>
#include <stdlib.h>

pipeline *pipeline_new(config *c)
{
    pipeline *p = tu_alloc(sizeof *p);
    p->lock_file = -1;
    p->cx = context_new(c);
    p->capture = capture_new(p->cx);
    p->catalog = catalog_new(p->cx, p->capture);
    p->side = sink_side_new(p->cx, p->capture, p->catalog);
    p->destination = destination_new(p->cx, p->capture, p->catalog, p->side);
    return p;
}

void pipeline_free(pipeline *p)
{
    handle_close(&p->source);
    handle_close(&p->sink);
    destination_free(p->destination);
    sink_side_free(p->side);
    catalog_free(p->catalog);
    capture_free(p->capture);
    context_free(p->cx);
    json_decref(p->resyncs);
    json_decref(p->own_tables);
    if (p->reloaded)
        config_free(p->reloaded);
    if (p->lock_file >= 0)
        folder_unlock(p->lock_file);
    free(p);
}

context *pipeline_context(const pipeline *p)
{
    return p->cx;
}

const config *pipeline_config(const pipeline *p)
{
    return p->cx->config;
}

capture *pipeline_capture(const pipeline *p)
{
    return p->capture;
}

catalog *pipeline_catalog(const pipeline *p)
{
    return p->catalog;
}

sink_side *pipeline_sink_side(const pipeline *p)
{
    return p->side;
}

destination *pipeline_destination(const pipeline *p)
{
    return p->destination;
}

handle *pipeline_source(const pipeline *p)
{
    return p->source;
}

handle *pipeline_sink(const pipeline *p)
{
    return p->sink;
}

table *table_at(const pipeline *p, size_t index)
{
    engine_lock(p->cx);
    table *t = catalog_table_at(p->catalog, index);
    engine_unlock(p->cx);
    return t;
}

stream *stream_at(const pipeline *p, size_t index)
{
    engine_lock(p->cx);
    stream *s = capture_stream_at(p->capture, index);
    engine_unlock(p->cx);
    return s;
}

tu_status pipeline_take_lock(pipeline *p, bool create, tu_error *err)
{
    const char *folder = p->cx->config->state_dir;
    if (p->lock_file < 0)
        p->lock_file = folder_lock(folder, create);
    if (p->lock_file >= 0 || (!create && errno == ENOENT))
        return TU_OK;
    if (errno == EWOULDBLOCK) {
        tu_error_fill(err, TU_E_BUSY, "the pipeline \"%s\" is already running",
                      p->cx->config->name);
        return tu_error_hint(err, "Another trueup holds the lock in %s; stop it first%s.", folder,
                             p->cx->is_shared ? ", or give this one a \"state_dir\" of its own"
                                              : "");
    }
    tu_error_fill(err, TU_E_FAILED, "cannot use the folder %s: %s", folder, strerror(errno));
    return tu_error_hint(err, "Run as the user who owns it, or set \"state_dir\".");
}

json_t *pipeline_home(const pipeline *p)
{
    char *text = folder_identity(p->cx->config->state_dir);
    json_t *home = json_text(text);
    free(text);
    return home;
}

tu_status pipeline_open(pipeline *p, tu_error *err)
{
    if (p->cx->source_ops)
        TU_TRY(handle_open(p->cx, &p->cx->config->source, &p->cx->stopping, &p->source, err));
    return handle_open(p->cx, &p->cx->config->sink, &p->cx->stopping, &p->sink, err);
}

tu_status pipeline_learn_name_rules(pipeline *p, tu_error *err)
{
    char *tables = NULL, *columns = NULL;
    if (!p->cx->source_ops->name_rules)
        return TU_OK;
    TU_TRY(p->cx->source_ops->name_rules(p->source->self, &tables, &columns, err));
    tu_status st = config_set_name_rules(p->cx->config, tables, columns, err);
    free(tables);
    free(columns);
    return st;
}

tu_status pipeline_claim(pipeline *p, char **identity, tu_error *err)
{
    const tu_source_ops *ops = p->cx->source_ops;
    char *name = NULL;
    tu_status st = ops->claim ? ops->claim(p->source->self, &name, err) : TU_OK;
    engine_lock(p->cx);
    if (st == TU_OK || st == TU_E_BUSY)
        run_dispatch(p->cx, st == TU_OK ? RUN_SOURCE_CLAIMED : RUN_SOURCE_TAKEN);
    engine_unlock(p->cx);
    if (identity)
        *identity = name;
    else
        free(name);
    return st;
}

tu_status pipeline_load(pipeline *p, tu_error *err)
{
    context *cx = p->cx;
    json_t *names, *records = NULL;
    tu_status st = streams_list(p->source, &names, err);
    if (st == TU_OK && p->sink)
        st = state_load(cx->state, cx->sink_ops, p->sink->self, cx->config->state_dir, err);
    if (st == TU_OK)
        st = state_get_all(cx->state, "stream/", &records, err);
    engine_lock(cx);
    if (st == TU_OK && (st = catalog_load(p->catalog, err)) == TU_OK)
        checkpoint_restore(p->destination, records);
    /* The source can be asked about its streams even while the sink is away. */
    if (st == TU_OK || !capture_stream_count(p->capture)) {
        capture_load(p->capture, names, records);
        sink_side_reset(p->side);
    }
    engine_unlock(cx);
    json_decref(records);
    json_decref(names);
    return st;
}
