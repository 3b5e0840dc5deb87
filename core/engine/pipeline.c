/* The life of a pipeline: its locks, and the loop of sessions. */
#include "config/selection.h"
#include "engine/session.h"
#include "runtime/faults.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_DELAY_MS = 100,
    LONGEST_DELAY_MS = 5000,
    LOG_AGAIN_MS = 30000,
    /* For a run that ends by itself: before it has ever reached its servers, and after. */
    FIRST_CONTACT_MS = 5000,
    PATIENCE_MS = 60000
};

pipeline *pipeline_new(config *c)
{
    pipeline *p = tu_alloc(sizeof *p);
    p->config = c;
    p->lock_file = -1;
    p->lock = lock_new(RANK_ENGINE);
    p->sink_turn = lock_new(RANK_TURN);
    p->outputs_lock = lock_new(RANK_OUTPUTS);
    p->changed = condition_new();
    state_init(&p->state);
    p->counters = json_object();

    p->source_ops = c->source.plugin ? &c->source.plugin->source : NULL;
    p->sink_ops = c->sink.plugin ? &c->sink.plugin->sink : NULL;
    p->traits.size = sizeof p->traits;
    if (p->sink_ops)
        p->sink_ops->traits(c->sink.config, &p->traits);
    p->shared = p->source_ops && p->source_ops->shares && (p->traits.flags & TU_SINK_SHARES);
    for (size_t i = 0; i < c->transform_count; i++)
        p->shared &= !c->transforms[i].plugin || !c->transforms[i].plugin->transform.routes;
    if (p->shared && p->sink_ops) {
        p->stateless_ops = *p->sink_ops;
        p->stateless_ops.load_state = NULL;
        p->stateless_ops.newest_record = NULL;
        p->stateless_ops.drop_state = NULL;
        p->sink_ops = &p->stateless_ops;
    }
    p->traits.max_interval_ms = c->max_interval
                                    ? c->max_interval
                                    : TU_MAX(p->traits.max_interval_ms, p->traits.interval_ms);
    return p;
}

void pipeline_free(pipeline *p)
{
    handle_close(&p->source);
    handle_close(&p->sink);
    pipeline_unload(p);
    state_destroy(&p->state);
    lineage_free(&p->lineage);
    verified_clear(&p->verified);
    json_decref(p->counters);
    json_decref(p->journal.entries);
    tally_free(&p->tally);
    json_decref(p->resyncs);
    json_decref(p->own_tables);
    json_decref(p->durability.checkpoints);
    if (p->reloaded)
        config_free(p->reloaded);
    if (p->lock_file >= 0)
        folder_unlock(p->lock_file);
    lock_free(p->lock);
    lock_free(p->sink_turn);
    lock_free(p->outputs_lock);
    condition_free(p->changed);
    free(p);
}

void pipeline_lock(pipeline *p)
{
    lock_acquire(p->lock);
}

void pipeline_unlock(pipeline *p)
{
    lock_release(p->lock);
}

void pipeline_hold(pipeline *p)
{
    pipeline_lock(p);
    lock_acquire(p->state.lock);
}

void pipeline_release(pipeline *p)
{
    lock_release(p->state.lock);
    pipeline_unlock(p);
}

void pipeline_wake(pipeline *p)
{
    condition_broadcast(p->changed);
}

void pipeline_wait(pipeline *p, int64_t milliseconds)
{
    condition_wait(p->changed, p->lock, milliseconds);
}

tu_status pipeline_take_lock(pipeline *p, bool create, tu_error *err)
{
    const char *folder = p->config->state_dir;
    if (p->lock_file < 0)
        p->lock_file = folder_lock(folder, create);
    if (p->lock_file >= 0 || (!create && errno == ENOENT))
        return TU_OK;
    if (errno == EWOULDBLOCK) {
        tu_error_fill(err, TU_E_BUSY, "the pipeline \"%s\" is already running", p->config->name);
        return tu_error_hint(err, "Another trueup holds the lock in %s; stop it first%s.", folder,
                             p->shared ? ", or give this one a \"state_dir\" of its own" : "");
    }
    tu_error_fill(err, TU_E_FAILED, "cannot use the folder %s: %s", folder, strerror(errno));
    return tu_error_hint(err, "Run as the user who owns it, or set \"state_dir\".");
}

json_t *pipeline_home(const pipeline *p)
{
    char *text = folder_identity(p->config->state_dir);
    json_t *home = json_text(text);
    free(text);
    return home;
}

tu_status pipeline_open(pipeline *p, tu_error *err)
{
    TU_TRY(handle_open(p, &p->config->source, &p->stopping, &p->source, err));
    return handle_open(p, &p->config->sink, &p->stopping, &p->sink, err);
}

tu_status pipeline_learn_name_rules(pipeline *p, tu_error *err)
{
    char *tables = NULL, *columns = NULL;
    if (!p->source_ops->name_rules)
        return TU_OK;
    TU_TRY(p->source_ops->name_rules(p->source->self, &tables, &columns, err));
    tu_status st = config_set_name_rules(p->config, tables, columns, err);
    free(tables);
    free(columns);
    return st;
}

tu_status pipeline_claim(pipeline *p, char **identity, tu_error *err)
{
    char *name = NULL;
    tu_status st = p->source_ops->claim ? p->source_ops->claim(p->source->self, &name, err) : TU_OK;
    pipeline_lock(p);
    p->owns_source = st == TU_OK || (p->owns_source && st != TU_E_BUSY);
    p->has_claimed |= st == TU_OK;
    pipeline_unlock(p);
    if (identity)
        *identity = name;
    else
        free(name);
    return st;
}

void pipeline_fail(pipeline *p, const tu_error *err)
{
    pipeline_lock(p);
    if (p->failure.status == TU_OK && err->status != TU_E_CANCELLED)
        p->failure = *err;
    p->ending = true;
    pipeline_wake(p);
    pipeline_unlock(p);
}

void pipeline_stop(pipeline *p)
{
    if (atomic_exchange(&p->stopping, true))
        p->abandoned = true;
    pipeline_wake(p);
}

static int64_t patience(pipeline *p)
{
    if (p->config->retry_for)
        return p->config->retry_for;
    if (!p->until_caught_up && p->config->start != START_SNAPSHOT_ONLY)
        return INT64_MAX;
    return p->planned_once ? paced(PATIENCE_MS) : FIRST_CONTACT_MS;
}

bool retry_again(pipeline *p, retry *r, const atomic_bool *cancel, tu_error *err)
{
    int64_t now = tu_clock_ms();
    if (err->status != TU_E_RETRY && err->status != TU_E_SNAPSHOT_LOST)
        return false;
    /* Only a new session has a new snapshot. */
    if (err->status == TU_E_SNAPSHOT_LOST && cancel != &p->stopping)
        return false;
    r->since = r->since ? r->since : now;
    if (now - r->since >= patience(p)) {
        err->status = TU_E_FAILED;
        tu_error_prefix(err, "gave up after %d s", (int)((now - r->since) / 1000));
        return false;
    }
    pipeline_lock(p);
    bool is_news = p->trouble.status == TU_OK || strcmp(p->trouble.message, err->message) != 0;
    if (!*cancel && (is_news || now - r->logged_at >= LOG_AGAIN_MS)) {
        log_error(TU_LOG_WARNING, "will try again", err);
        r->logged_at = now;
    }
    p->trouble = *err;
    p->tally.retries += !*cancel;
    r->delay = r->delay ? TU_MIN(r->delay * 2, paced(LONGEST_DELAY_MS)) : FIRST_DELAY_MS;
    while (!*cancel && tu_clock_ms() < now + r->delay)
        pipeline_wait(p, TU_MIN(now + r->delay - tu_clock_ms(), FIRST_DELAY_MS));
    pipeline_unlock(p);
    r->tried_at = tu_clock_ms();
    if (*cancel)
        err->status = TU_E_CANCELLED;
    return !*cancel;
}

void retry_reset(pipeline *p, retry *r)
{
    if (!r->since)
        return;
    *r = (retry){0};
    pipeline_lock(p);
    p->trouble.status = TU_OK;
    pipeline_unlock(p);
}

char *pipeline_resync_command(const pipeline *p, const char *table_name)
{
    tu_buffer command = {0};
    tu_buffer_add_text(&command, "trueup resync ");
    add_shell_word(&command, p->config->file);
    tu_buffer_add_char(&command, ' ');
    add_shell_word(&command, table_name ? table_name : "--all");
    return tu_buffer_take(&command);
}

/* A wrong URL must not replace the targets with another database's rows, nor a new pipeline take
 * the log of an old one that has its name. */
bool pipeline_mends(pipeline *p, tu_status st)
{
    pipeline_lock(p);
    bool mends = st == TU_E_POSITION_LOST && p->config->on_position_lost == LOST_RESYNC &&
                 p->source_ops->begin_snapshot && !p->source_differs && !p->position_lost &&
                 (p->planned_once || !pipeline_is_new(p));
    pipeline_unlock(p);
    return mends;
}

void pipeline_advise(pipeline *p, tu_error *err)
{
    if (err->status != TU_E_POSITION_LOST || !p->source_ops->begin_snapshot)
        return;
    if (pipeline_mends(p, err->status)) {
        tu_error_advise(
            err, "Because of \"on_position_lost\", `trueup run` will re-snapshot every table.");
        return;
    }
    char *command = pipeline_resync_command(p, NULL), *earlier = tu_strdup(err->hint);
    tu_error_advise(err, "%s%sTo re-snapshot every table, run `%s`.", earlier, *earlier ? " " : "",
                    command);
    free(command);
    free(earlier);
}

tu_status pipeline_judge_parked(pipeline *p, tu_error *err)
{
    tu_buffer names = {0};
    tu_status st = TU_OK;
    pipeline_lock(p);
    for (size_t i = 0; i < p->table_count; i++)
        if (p->tables[i]->phase == TABLE_PARKED)
            tu_buffer_printf(&names, "%s%s", names.size ? ", " : "", p->tables[i]->name);
    pipeline_unlock(p);
    if (names.size) {
        tu_error_fill(err, TU_E_TABLE, "these tables are parked, and so not up to date: %s",
                      tu_buffer_text(&names));
        st = tu_error_hint(err, "`trueup status` shows the cause and the fix.");
    }
    tu_buffer_free(&names);
    return st;
}

/* A plan reads the state only once it has claimed the source. While the source is away, the status
 * shows what the sink holds all the same. */
static void load_for_status(pipeline *p)
{
    tu_error err = {0};
    if (handle_open(p, &p->config->sink, &p->stopping, &p->sink, &err) != TU_OK ||
        pipeline_load(p, &err) != TU_OK)
        log_error(TU_LOG_DEBUG, "cannot read the state for the status", &err);
}

static tu_status run_sessions(pipeline *p, tu_error *err)
{
    retry attempts = {0};
    tu_status st = TU_OK;
    for (bool done = false; !done && !p->stopping;) {
        int64_t began = tu_clock_ms();
        st = session_run(p, &done, err);
        if (st == TU_OK || (p->writer_done && tu_clock_ms() - began > paced(LONGEST_DELAY_MS)))
            attempts = (retry){0};
        /* After a cut connection, the source may take a while to see that the owner was us. */
        if (st == TU_E_BUSY && p->has_claimed)
            st = err->status = TU_E_RETRY;
        if (pipeline_mends(p, st)) {
            tu_error_advise(err, "Every table will get a new snapshot.");
            st = err->status = TU_E_RETRY;
            pipeline_lock(p);
            p->position_lost = true;
            pipeline_unlock(p);
        }
        if (st == TU_E_RETRY && !p->has_claimed && !p->loaded_once && !p->last_flush)
            load_for_status(p);
        if (st != TU_OK && !retry_again(p, &attempts, &p->stopping, err))
            return tu_error_status(err);
        done &= st == TU_OK;
    }
    return st;
}

/* A run that is to end by itself would wait for ever. */
static tu_status take_up_pause(pipeline *p, bool ends_by_itself, tu_error *err)
{
    pause_recall(p);
    pipeline_lock(p);
    bool paused = pipeline_is_paused(p), endless = p->paused_until == INT64_MAX;
    pipeline_unlock(p);
    if (endless && ends_by_itself) {
        tu_error_fill(err, TU_E_FAILED, "the pipeline is paused");
        return tu_error_hint(err,
                             "`trueup resume` ends the pause, even while the pipeline is stopped.");
    }
    if (paused)
        log_message(TU_LOG_WARNING,
                    "still paused; the source retains its log until `trueup resume`");
    return TU_OK;
}

tu_status pipeline_run(pipeline *p, tu_error *err)
{
    bool ends_by_itself = p->until_caught_up || p->config->start == START_SNAPSHOT_ONLY;
    bool watches =
        p->config->max_retained_log && p->source_ops->measure && config_follows_log(p->config);
    thread *watcher;
    if (take_up_pause(p, ends_by_itself, err) != TU_OK) {
        p->stopping = true;
        return tu_error_status(err);
    }
    journal_open(p);
    pipeline_lock(p);
    p->last_flush = ends_by_itself ? ++p->flushes_asked : 0;
    pipeline_unlock(p);
    if (watches)
        watcher = thread_start("retention", retention_main, p);
    tu_status st = run_sessions(p, err);
    bool stopped = atomic_exchange(&p->stopping, true);
    pipeline_wake(p);
    if (watches)
        thread_join(watcher);
    if (st != TU_OK && st != TU_E_CANCELLED && !(stopped && st == TU_E_RETRY)) {
        pipeline_advise(p, err);
        return st;
    }
    if (!p->last_flush)
        return TU_OK;
    if (p->flushes_done < p->last_flush)
        return tu_error_set(err, TU_E_FAILED, "stopped before it had caught up");
    return pipeline_judge_parked(p, err);
}
