#include "engine/journal.h"

#include "engine/pipeline.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { KEPT = 200, MOST_LINES = 5 * KEPT };

const char *const journal_action_names[] = {"apply", "keep", "recopy", "park"};

static char *path_of(const pipeline *p)
{
    return tu_format("%s/schema-changes.jsonl", p->config->state_dir);
}

static void remember(journal *j, json_t *entry)
{
    json_array_append_new(j->entries, entry);
    if (json_array_size(j->entries) > KEPT)
        json_array_remove(j->entries, 0);
}

void journal_open(pipeline *p)
{
    journal j = {.entries = json_array()};
    tu_buffer text = {0};
    char *path = path_of(p);
    fs_read(path, &text);
    for (char *rest = (char *)tu_buffer_text(&text); rest && *rest; j.lines++) {
        json_t *entry = json_loads(strsep(&rest, "\n"), 0, NULL);
        if (json_is_object(entry))
            remember(&j, json_incref(entry));
        /* Nothing is appended to a line that a crash has cut. */
        if (!rest)
            j.lines = MOST_LINES;
        json_decref(entry);
    }
    pipeline_lock(p);
    p->journal = j;
    pipeline_unlock(p);
    tu_buffer_free(&text);
    free(path);
}

/* Appends the newest entry, or starts a file that has grown long anew. */
static void save(pipeline *p)
{
    journal *j = &p->journal;
    bool anew = j->lines >= MOST_LINES;
    size_t count = json_array_size(j->entries);
    tu_buffer text = {0};
    j->lines = anew ? count : j->lines + 1;
    for (size_t i = anew ? 0 : count - 1; i < count; i++)
        json_add_line(&text, json_array_get(j->entries, i));
    char *path = path_of(p);
    if (!(anew ? fs_replace : fs_append)(path, &text)) {
        log_message(TU_LOG_WARNING, "cannot record a schema change in %s: %s", path,
                    strerror(errno));
        j->lines = MOST_LINES;
    }
    tu_buffer_free(&text);
    free(path);
}

void journal_add(pipeline *p, const char *name, const char *change, journal_action action,
                 const char *reason)
{
    pipeline_lock(p);
    if (p->journal.entries) {
        json_t *entry = json_pack("{s:o,s:o,s:o,s:s}", "time", json_time(tu_wall_micros()), "table",
                                  json_text(name), "change", json_printable(change), "action",
                                  journal_action_names[action]);
        if (reason && strcmp(reason, change) != 0)
            json_object_set_new(entry, "reason", json_printable(reason));
        remember(&p->journal, entry);
        p->journal.counts[action]++;
        save(p);
    }
    pipeline_unlock(p);
}

void journal_add_outcome(pipeline *p, const table *t, const char *change, bool kept,
                         const char *reason)
{
    pipeline_lock(p);
    if (t->phase == TABLE_PARKED)
        journal_add(p, t->name, change, JOURNAL_PARK, t->parked_reason);
    else if (t->phase == TABLE_WAITING)
        journal_add(p, t->name, change, JOURNAL_RECOPY, reason);
    else
        journal_add(p, t->name, change, kept ? JOURNAL_KEEP : JOURNAL_APPLY, NULL);
    pipeline_unlock(p);
}

void journal_add_finding(pipeline *p, const char *name, const char *change, journal_action action)
{
    const char *last = NULL;
    pipeline_lock(p);
    for (size_t i = json_array_size(p->journal.entries); i-- > 0 && !last;) {
        const json_t *entry = json_array_get(p->journal.entries, i);
        if (tu_text_equal(json_get_text(entry, "table"), name))
            last = json_get_text(entry, "change");
    }
    if (!tu_text_equal(last, change))
        journal_add(p, name, change, action, NULL);
    pipeline_unlock(p);
}

json_t *journal_read(pipeline *p)
{
    json_t *list = json_array();
    pipeline_lock(p);
    for (size_t i = json_array_size(p->journal.entries); i-- > 0;)
        json_array_append_new(list, json_deep_copy(json_array_get(p->journal.entries, i)));
    pipeline_unlock(p);
    return list;
}
