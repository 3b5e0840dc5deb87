#include "run/internal.h"
#include "runtime/files.h"

#include <errno.h>
#include <stdlib.h>

enum { KEPT = 200, MOST_LINES = 5 * KEPT };

const char *const journal_action_names[] = {"apply", "keep", "recopy", "park"};

static char *path_of(const context *cx)
{
    return tu_format("%s/schema-changes.jsonl", cx->config->state_dir);
}

static void remember(json_t *entries, json_t *entry)
{
    json_array_append_new(entries, entry);
    if (json_array_size(entries) > KEPT)
        json_array_remove(entries, 0);
}

void journal_open(context *cx)
{
    struct journal *j = cx->journal;
    json_t *entries = json_array();
    tu_buffer text = {0};
    char *path = path_of(cx);
    fs_read(path, &text);
    for (char *rest = (char *)tu_buffer_text(&text); rest && *rest; j->lines++) {
        json_t *entry = json_loads(strsep(&rest, "\n"), 0, NULL);
        if (json_is_object(entry))
            remember(entries, json_incref(entry));
        /* Nothing is appended to a line that a crash has cut. */
        if (!rest)
            j->lines = MOST_LINES;
        json_decref(entry);
    }
    engine_lock(cx);
    j->entries = entries;
    engine_unlock(cx);
    tu_buffer_free(&text);
    free(path);
}

/* It appends, or starts a file that has grown long anew. */
void journal_save(context *cx)
{
    struct journal *j = cx->journal;
    tu_buffer text = {0};
    lock_acquire(j->file_lock);
    engine_lock(cx);
    size_t count = json_array_size(j->entries), fresh = TU_MIN(j->unsaved, count);
    bool starts_anew = fresh && j->lines + fresh > MOST_LINES;
    j->lines = starts_anew ? count : j->lines + fresh;
    for (size_t i = starts_anew ? 0 : count - fresh; i < count; i++)
        json_add_line(&text, json_array_get(j->entries, i));
    j->unsaved = 0;
    engine_unlock(cx);

    char *path = fresh ? path_of(cx) : NULL;
    if (fresh && !(starts_anew ? fs_replace : fs_append)(path, &text)) {
        log_message(TU_LOG_WARNING, "cannot record a schema change in %s: %s", path,
                    strerror(errno));
        j->lines = MOST_LINES;
    }
    lock_release(j->file_lock);
    tu_buffer_free(&text);
    free(path);
}

void journal_add(context *cx, const char *name, const char *change, journal_action action,
                 const char *reason)
{
    if (cx->journal->entries) {
        json_t *entry = json_pack("{s:o,s:o,s:o,s:s}", "time", json_time(tu_wall_micros()), "table",
                                  json_text(name), "change", json_printable(change), "action",
                                  journal_action_names[action]);
        if (reason && strcmp(reason, change) != 0)
            json_object_set_new(entry, "reason", json_printable(reason));
        remember(cx->journal->entries, entry);
        cx->journal->counts[action]++;
        cx->journal->unsaved++;
    }
}

void journal_add_finding(context *cx, const char *name, const char *change, journal_action action)
{
    const char *last = NULL;
    for (size_t i = json_array_size(cx->journal->entries); i-- > 0 && !last;) {
        const json_t *entry = json_array_get(cx->journal->entries, i);
        if (tu_text_equal(json_get_text(entry, "table"), name))
            last = json_get_text(entry, "change");
    }
    if (!tu_text_equal(last, change))
        journal_add(cx, name, change, action, NULL);
}

json_t *journal_read(const context *cx)
{
    json_t *list = json_array();
    for (size_t i = json_array_size(cx->journal->entries); i-- > 0;)
        json_array_append_new(list, json_deep_copy(json_array_get(cx->journal->entries, i)));
    return list;
}

uint64_t journal_count(const context *cx, journal_action action)
{
    return cx->journal->counts[action];
}
