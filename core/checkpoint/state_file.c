/* The state of a pipeline whose sink cannot keep it: one file, which is replaced as a whole. */
#include "checkpoint/internal.h"
#include "runtime/files.h"
#include "util/json.h"

#include <errno.h>
#include <stdlib.h>

static char *file_in(const char *folder)
{
    return tu_format("%s/state.json", folder);
}

tu_status state_file_load(state *s, const char *folder, tu_records *records, tu_error *err)
{
    char *path = file_in(folder);
    tu_buffer text = {0};
    tu_status st = TU_OK;
    lock_acquire(s->file_lock);
    json_decref(s->file);
    s->file = NULL;
    if (fs_read(path, &text))
        s->file = json_loadb(tu_buffer_text(&text), text.size, 0, NULL);
    else if (errno == ENOENT)
        s->file = json_object();
    else
        st = tu_error_set(err, TU_E_FAILED, "cannot read %s: %s", path, strerror(errno));
    if (st == TU_OK && !json_is_object(s->file)) {
        tu_error_fill(err, TU_E_FAILED, "%s is damaged", path);
        st = tu_error_hint(
            err, "Restore it from a backup, or run `trueup drop` and take a new snapshot.");
    }
    const char *key;
    json_t *value;
    json_object_foreach (s->file, key, value)
        records->add(records, &(tu_record){key, json_get_text(value, "value"),
                                           (uint64_t)json_get_int(value, "sequence")});
    lock_release(s->file_lock);
    tu_buffer_free(&text);
    free(path);
    return st;
}

static bool replace_file(const char *folder, const json_t *contents)
{
    char *path = file_in(folder), *json = json_dumps(contents, JSON_INDENT(1));
    bool good = json && fs_replace(path, &(tu_buffer){json, strlen(json), 0});
    free(json);
    free(path);
    return good;
}

tu_status state_file_save(state *s, const char *folder, const state_commit *commit, tu_error *err)
{
    lock_acquire(s->file_lock);
    for (size_t i = 0; i < commit->count; i++) {
        const tu_record *record = &commit->records[i];
        if ((uint64_t)json_get_int(json_object_get(s->file, record->key), "sequence") >
            record->sequence)
            continue;
        json_object_set_new(s->file, record->key,
                            json_pack("{s:o,s:I}", "value", json_text(record->value), "sequence",
                                      (json_int_t)record->sequence));
    }
    /* Removed records stay in memory only, where they outrank a slower thread's older copy. */
    json_t *kept = json_object(), *value;
    const char *key;
    json_object_foreach (s->file, key, value)
        if (json_get_text(value, "value"))
            json_object_set(kept, key, value);
    tu_status st = TU_OK;
    if (!replace_file(folder, kept))
        st = tu_error_set(err, tu_write_status(errno), "cannot save the state in %s: %s", folder,
                          strerror(errno));
    json_decref(kept);
    lock_release(s->file_lock);
    return st;
}

tu_status state_file_drop(const char *folder, bool really, tu_report *report, tu_error *err)
{
    char *path = file_in(folder);
    tu_status st = TU_OK;
    if (fs_exists(path)) {
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL, "remove the state file %s", path);
        if (really && !fs_remove(path))
            st = tu_error_set(err, TU_E_FAILED, "cannot remove %s: %s", path, strerror(errno));
    }
    free(path);
    return st;
}
