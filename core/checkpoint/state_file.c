/* The state of a pipeline whose sink cannot keep it: one file with a JSON object of the records.
 * A small file is replaced at each commit. A large one gets a line `[{RECORDS}]` instead, until
 * those lines outweigh the object, so that a commit costs no more beside many tables. */
#include "checkpoint/internal.h"
#include "runtime/files.h"
#include "util/json.h"

#include <errno.h>
#include <stdlib.h>

enum { SMALL_FILE_BYTES = 64 << 10 };

static char *file_in(const char *folder)
{
    return tu_format("%s/state.json", folder);
}

/* NULL if the text is damaged. A last line that a crash has cut short was never committed. */
static json_t *parse_file(const char *text, size_t size)
{
    json_error_t place;
    json_t *records = json_loadb(text, size, JSON_DISABLE_EOF_CHECK, &place);
    const char *end = text + size, *line = records ? text + place.position : end;
    for (const char *next; (next = memchr(line, '\n', (size_t)(end - line))); line = next + 1) {
        if (line + strspn(line, " \t\r") == next)
            continue;
        json_t *added = json_loadb(line, (size_t)(next - line), 0, NULL);
        bool is_whole = json_object_update(records, json_array_get(added, 0)) == 0;
        json_decref(added);
        if (!is_whole && next + 1 < end) {
            json_decref(records);
            return NULL;
        }
    }
    return records;
}

tu_status state_file_load(state *s, const char *folder, tu_records *records, tu_error *err)
{
    char *path = file_in(folder);
    tu_buffer text = {0};
    tu_status st = TU_OK;
    lock_acquire(s->file_lock);
    json_decref(s->file);
    s->file = NULL;
    s->file_room = 0;
    if (fs_read(path, &text))
        s->file = parse_file(tu_buffer_text(&text), text.size);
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

static bool replace_file(state *s, const char *path)
{
    /* Removed records stay in memory only, where they outrank a slower thread's older copy. */
    json_t *kept = json_object(), *value;
    const char *key;
    json_object_foreach (s->file, key, value)
        if (json_get_text(value, "value"))
            json_object_set(kept, key, value);
    char *json = json_dumps(kept, JSON_INDENT(1));
    size_t size = json ? strlen(json) : 0;
    bool good = json && fs_replace(path, &(tu_buffer){json, size, 0});
    s->file_room = good && size > SMALL_FILE_BYTES ? size : 0;
    free(json);
    json_decref(kept);
    return good;
}

/* After a failure the file may end in half a line, so the caller must replace it. */
static bool append_to_file(state *s, const char *path, const json_t *changed)
{
    if (!s->file_room || !fs_exists(path))
        return false;
    char *json = json_dumps(changed, JSON_COMPACT);
    tu_buffer line = {0};
    tu_buffer_printf(&line, "\n[%s]\n", json ? json : "");
    bool good = json && line.size <= s->file_room && fs_append(path, &line);
    s->file_room = good ? s->file_room - line.size : 0;
    tu_buffer_free(&line);
    free(json);
    return good;
}

tu_status state_file_save(state *s, const char *folder, const state_commit *commit, tu_error *err)
{
    json_t *changed = json_object();
    char *path = file_in(folder);
    lock_acquire(s->file_lock);
    for (size_t i = 0; i < commit->count; i++) {
        const tu_record *record = &commit->records[i];
        if ((uint64_t)json_get_int(json_object_get(s->file, record->key), "sequence") >
            record->sequence)
            continue;
        json_t *entry = json_pack("{s:o,s:I}", "value", json_text(record->value), "sequence",
                                  (json_int_t)record->sequence);
        json_object_set(changed, record->key, entry);
        json_object_set_new(s->file, record->key, entry);
    }
    tu_status st = TU_OK;
    if (!append_to_file(s, path, changed) && !replace_file(s, path))
        st = tu_error_set(err, tu_write_status(errno), "cannot save the state in %s: %s", folder,
                          strerror(errno));
    lock_release(s->file_lock);
    json_decref(changed);
    free(path);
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
