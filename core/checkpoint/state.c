#include "checkpoint/internal.h"
#include "util/json.h"
#include "util/text.h"

#include <stdlib.h>

#define HEADER_KEY "pipeline"
#define VERSION_BLOCK (UINT64_C(1) << 32)
enum { SEQUENCE_BITS = 36 }; /* a sequence is the run's number, then a counter of this size */

state *state_new(void)
{
    state *s = tu_alloc(sizeof *s);
    *s = (state){
        .file_lock = lock_new(RANK_IO), .lock = lock_new(RANK_LEAF), .header = json_object()};
    return s;
}

static void clear(state *s)
{
    for (size_t i = 0; i < s->count; i++) {
        free(s->entries[i].key);
        free(s->entries[i].value);
    }
    free(s->entries);
    tu_map_free(&s->index);
    s->entries = NULL;
    s->count = s->dirty_count = s->newest_saved = 0;
    s->takes_over_at = 0;
    json_object_clear(s->header);
}

void state_free(state *s)
{
    clear(s);
    json_decref(s->header);
    json_decref(s->file);
    lock_free(s->lock);
    lock_free(s->file_lock);
    free(s);
}

static state_entry *entry_for(state *s, const char *key)
{
    int64_t *index = tu_map_put(&s->index, key, strlen(key));
    if (*index < 0) {
        *index = (int64_t)s->count;
        TU_PUSH(s->entries, s->count, ((state_entry){.key = tu_strdup(key)}));
    }
    return &s->entries[*index];
}

typedef struct loading {
    tu_records public;
    state *state;
} loading;

static void add_loaded(tu_records *records, const tu_record *record)
{
    state *s = ((loading *)records)->state;
    lock_acquire(s->lock);
    state_entry *entry = entry_for(s, record->key);
    if (record->sequence >= entry->sequence) {
        text_replace(&entry->value, record->value);
        entry->sequence = record->sequence;
    }
    s->newest_saved = TU_MAX(s->newest_saved, record->value ? record->sequence : 0);
    lock_release(s->lock);
}

static tu_status parse(const char *key, const char *value, json_t **json, tu_error *err)
{
    *json = json_loads(value, 0, NULL);
    if (json_is_object(*json))
        return TU_OK;
    json_decref(*json);
    tu_error_fill(err, TU_E_FAILED, "the state record \"%s\" is damaged", key);
    return tu_error_hint(
        err, "Restore the state from a backup, or run `trueup drop` and take a new snapshot.");
}

static tu_status read_header(state *s, tu_error *err)
{
    const char *text = entry_for(s, HEADER_KEY)->value;
    if (text) {
        json_t *header;
        TU_TRY(parse(HEADER_KEY, text, &header, err));
        json_object_update_new(s->header, header);
    }
    if (json_get_int(s->header, "format") > STATE_FORMAT) {
        tu_error_fill(err, TU_E_FAILED, "the state has format %d, and this trueup reads up to %d",
                      (int)json_get_int(s->header, "format"), STATE_FORMAT);
        return tu_error_hint(err, "Run the newer trueup that wrote it.");
    }
    /* What a run before the last has saved is a write that landed late. */
    for (state_entry *e = s->entries; s->is_renewed && e < s->entries + s->count; e++)
        if (e->sequence >> SEQUENCE_BITS < (uint64_t)json_get_int(s->header, "run"))
            text_replace(&e->value, NULL);
    s->saved_limit = (uint64_t)json_get_int(s->header, "version_limit");
    /* A write of this process may yet land in a sink that has forgotten its versions. */
    s->next_version = TU_MAX(s->next_version, TU_MAX(s->saved_limit, 1));
    return TU_OK;
}

tu_status state_load(state *s, const tu_sink_ops *ops, void *sink, const char *folder,
                     tu_error *err)
{
    loading l = {{sizeof(tu_records), add_loaded}, s};
    lock_acquire(s->lock);
    clear(s);
    s->is_renewed = ops->take_over;
    lock_release(s->lock);
    TU_TRY(ops->load_state ? ops->load_state(sink, &l.public, err)
                           : state_file_load(s, folder, &l.public, err));
    lock_acquire(s->lock);
    tu_status st = read_header(s, err);
    lock_release(s->lock);
    return st;
}

static void mark_dirty(state *s, state_entry *entry)
{
    entry->sequence = s->next_sequence++;
    s->dirty_count += !entry->dirty;
    entry->dirty = true;
}

static void put(state *s, const char *key, const char *value)
{
    state_entry *entry = entry_for(s, key);
    if (!tu_text_equal(entry->value, value)) {
        text_replace(&entry->value, value);
        mark_dirty(s, entry);
    }
}

static void set_header(state *s, const char *member, json_t *value)
{
    if (value)
        json_object_set_new(s->header, member, value);
    else
        json_object_del(s->header, member);
    char *text = json_dumps(s->header, JSON_COMPACT);
    put(s, HEADER_KEY, text);
    free(text);
}

void state_begin_run(state *s)
{
    lock_acquire(s->lock);
    uint64_t saved = (uint64_t)json_get_int(s->header, "run");
    uint64_t run = TU_MAX(saved, TU_MAX(s->next_sequence, s->newest_saved) >> SEQUENCE_BITS) + 1;
    /* After the sink was restored, two processes may take the same number. Their counters then
     * still lie far apart, so each tells the other's records from its own. */
    s->next_sequence =
        (run << SEQUENCE_BITS) + (uint64_t)tu_wall_micros() % (UINT64_C(1) << (SEQUENCE_BITS - 1));
    /* A late write of a process that was replaced may have hidden its successor's reservation. */
    if (run < INT64_MAX / VERSION_BLOCK / 2)
        s->next_version = TU_MAX(s->next_version, (run - 1) * VERSION_BLOCK);
    s->takes_over_at = s->is_renewed ? s->next_sequence : 0;
    for (state_entry *e = s->entries; s->is_renewed && e < s->entries + s->count; e++)
        if (e->value)
            mark_dirty(s, e);
    json_set_int(s->header, "format", STATE_FORMAT);
    set_header(s, "run", json_integer((json_int_t)run));
    lock_release(s->lock);
}

uint64_t state_takes_over_at(state *s)
{
    lock_acquire(s->lock);
    uint64_t sequence = s->takes_over_at;
    lock_release(s->lock);
    return sequence;
}

void state_note_taken_over(state *s)
{
    lock_acquire(s->lock);
    s->takes_over_at = 0;
    lock_release(s->lock);
}

char *state_get(state *s, const char *key)
{
    lock_acquire(s->lock);
    int64_t index = tu_map_get_text(&s->index, key);
    char *value = index < 0 ? NULL : tu_strdup(s->entries[index].value);
    lock_release(s->lock);
    return value;
}

uint64_t state_sequence(state *s, const char *prefix, const char *name)
{
    char *key = tu_format("%s%s", prefix, name);
    lock_acquire(s->lock);
    int64_t index = tu_map_get_text(&s->index, key);
    uint64_t sequence = index < 0 ? 0 : s->entries[index].sequence;
    lock_release(s->lock);
    free(key);
    return sequence;
}

tu_status state_get_all(state *s, const char *prefix, json_t **records, tu_error *err)
{
    tu_status st = TU_OK;
    size_t length = strlen(prefix);
    *records = json_object();
    lock_acquire(s->lock);
    for (size_t i = 0; i < s->count && st == TU_OK; i++) {
        const state_entry *entry = &s->entries[i];
        json_t *value;
        if (!entry->value || strncmp(entry->key, prefix, length) != 0)
            continue;
        st = parse(entry->key, entry->value, &value, err);
        if (st == TU_OK)
            json_object_set_new_nocheck(*records, entry->key + length, value);
    }
    lock_release(s->lock);
    return st;
}

void state_list_keys(state *s, const char *prefix, tu_buffer *keys)
{
    size_t length = strlen(prefix);
    lock_acquire(s->lock);
    for (const state_entry *e = s->entries; e && e < s->entries + s->count; e++)
        if (e->value && strncmp(e->key, prefix, length) == 0)
            tu_buffer_add(keys, e->key + length, strlen(e->key + length) + 1);
    lock_release(s->lock);
}

void state_remember(state *s, const char *key, const char *value)
{
    lock_acquire(s->lock);
    put(s, key, value);
    const state_entry *entry = entry_for(s, key);
    s->remembered = entry->dirty ? TU_MAX(s->remembered, entry->sequence) : s->remembered;
    lock_release(s->lock);
}

bool state_has_unsaved_memory(state *s)
{
    lock_acquire(s->lock);
    bool has = s->remembered && s->dirty_count;
    lock_release(s->lock);
    return has;
}

void state_put(state *s, const char *key, const char *value)
{
    lock_acquire(s->lock);
    put(s, key, value);
    lock_release(s->lock);
}

void state_put_json(state *s, const char *prefix, const char *name, json_t *value)
{
    char *key = tu_format("%s%s", prefix, name);
    char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;
    state_put(s, key, text);
    free(key);
    free(text);
    json_decref(value);
}

void state_renew(state *s, const char *prefix, const char *name)
{
    char *key = tu_format("%s%s", prefix, name);
    lock_acquire(s->lock);
    mark_dirty(s, entry_for(s, key));
    lock_release(s->lock);
    free(key);
}

bool state_is_dirty(state *s)
{
    lock_acquire(s->lock);
    bool dirty = s->dirty_count > 0;
    lock_release(s->lock);
    return dirty;
}

uint64_t state_newest_saved(state *s)
{
    lock_acquire(s->lock);
    uint64_t sequence = s->newest_saved;
    lock_release(s->lock);
    return sequence;
}

bool state_is_of_later_run(state *s, uint64_t sequence)
{
    lock_acquire(s->lock);
    bool later = s->next_sequence && sequence >= s->next_sequence;
    lock_release(s->lock);
    return later;
}

json_t *state_header_get(state *s, const char *member)
{
    lock_acquire(s->lock);
    json_t *value = json_deep_copy(json_object_get(s->header, member));
    lock_release(s->lock);
    return value;
}

bool state_header_flag(state *s, const char *member)
{
    lock_acquire(s->lock);
    bool set = json_get_bool(s->header, member);
    lock_release(s->lock);
    return set;
}

void state_header_set(state *s, const char *member, json_t *value)
{
    lock_acquire(s->lock);
    set_header(s, member, value);
    lock_release(s->lock);
}

static int by_sequence(const void *left, const void *right)
{
    const tu_record *a = left, *b = right;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

state_commit state_collect(state *s, const tu_record *more, size_t count)
{
    lock_acquire(s->lock);
    state_commit commit = {tu_alloc((s->dirty_count + count) * sizeof(tu_record)), 0};
    for (size_t i = 0; i < s->count && commit.count < s->dirty_count; i++) {
        const state_entry *entry = &s->entries[i];
        if (entry->dirty)
            commit.records[commit.count++] =
                (tu_record){tu_strdup(entry->key), tu_strdup(entry->value), entry->sequence};
    }
    qsort(commit.records, commit.count, sizeof(tu_record), by_sequence);
    for (size_t i = 0; i < count; i++)
        commit.records[commit.count++] =
            (tu_record){tu_strdup(more[i].key), tu_strdup(more[i].value), s->next_sequence++};
    lock_release(s->lock);
    return commit;
}

void state_end_commit(state *s, state_commit *commit, bool saved)
{
    lock_acquire(s->lock);
    for (size_t i = 0; i < commit->count; i++) {
        const tu_record *record = &commit->records[i];
        state_entry *entry = entry_for(s, record->key);
        if (saved && record->sequence >= entry->sequence) {
            text_replace(&entry->value, record->value);
            entry->sequence = record->sequence;
            s->dirty_count -= entry->dirty;
            entry->dirty = false;
        }
        if (saved && record->sequence == s->remembered)
            s->remembered = 0;
        if (saved && record->value)
            s->newest_saved = TU_MAX(s->newest_saved, record->sequence);
        free((char *)record->key);
        free((char *)record->value);
    }
    if (!entry_for(s, HEADER_KEY)->dirty)
        s->saved_limit = (uint64_t)json_get_int(s->header, "version_limit");
    lock_release(s->lock);
    free(commit->records);
    *commit = (state_commit){0};
}

bool state_take_versions(state *s, uint64_t count, uint64_t *first)
{
    lock_acquire(s->lock);
    bool reserved = s->next_version < s->saved_limit && count <= s->saved_limit - s->next_version;
    *first = s->next_version;
    s->next_version += reserved ? count : 0;
    lock_release(s->lock);
    return reserved;
}

tu_status state_reserve_versions(state *s, uint64_t count, tu_error *err)
{
    lock_acquire(s->lock);
    bool room = s->next_version < INT64_MAX - VERSION_BLOCK - count;
    uint64_t limit = s->next_version + count + VERSION_BLOCK;
    if (room)
        set_header(s, "version_limit", json_integer((json_int_t)limit));
    lock_release(s->lock);
    return room ? TU_OK : tu_error_set(err, TU_E_FAILED, "no row version below 2^63 is left");
}

void state_raise_versions(state *s, uint64_t above)
{
    lock_acquire(s->lock);
    s->next_version = TU_MAX(s->next_version, above + 1);
    lock_release(s->lock);
}
