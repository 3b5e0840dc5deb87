/* The pipeline's state: keyed records, kept in the sink or else in a file. docs/architecture.md
 * gives the format. Any thread may call these. */
#ifndef CHECKPOINT_STATE_H
#define CHECKPOINT_STATE_H

#include <jansson.h>
#include <trueup/sink.h>

enum { STATE_FORMAT = 1 };

typedef struct state state;

state *state_new(void);
void state_free(state *s);

/* Replaces the records with those of the sink, or of the file if `sink` is NULL. */
tu_status state_load(state *s, const tu_sink_ops *ops, void *sink, const char *folder,
                     tu_error *err);
/* Starts to write: this run's records will outrank those of every earlier one. */
void state_begin_run(state *s);

/* For a sink with `take_over`: this run's first sequence, until state_note_taken_over. Else 0. */
uint64_t state_takes_over_at(state *s);
void state_note_taken_over(state *s);

/* The caller frees the result, which is NULL for a missing record. */
char *state_get(state *s, const char *key);
/* Of the record whose key is `prefix` and `name`; 0 if there is none. */
uint64_t state_sequence(state *s, const char *prefix, const char *name);
/* The records whose keys start with `prefix`, by the rest of their keys. */
tu_status state_get_all(state *s, const char *prefix, json_t **records, tu_error *err);
/* Appends the rest of each such key, and a zero byte. */
void state_list_keys(state *s, const char *prefix, tu_buffer *keys);
/* A record that is put may be saved by any thread at any moment, so it must be true already.
 * NULL removes it. */
void state_put(state *s, const char *key, const char *value);
/* The same for a plugin's record, which must be saved before the rows of any later epoch. */
void state_remember(state *s, const char *key, const char *value);
bool state_has_unsaved_memory(state *s);
/* Takes `value` over. */
void state_put_json(state *s, const char *prefix, const char *name, json_t *value);
/* Has a record saved again as it is, so that an earlier write that lands late cannot change it. */
void state_renew(state *s, const char *prefix, const char *name);
bool state_is_dirty(state *s);
uint64_t state_newest_saved(state *s);
bool state_is_of_later_run(state *s, uint64_t sequence);

/* Members of the record "pipeline". The getter gives a reference; NULL removes. */
json_t *state_header_get(state *s, const char *member);
bool state_header_flag(state *s, const char *member);
void state_header_set(state *s, const char *member, json_t *value);

typedef struct state_commit {
    tu_record *records;
    size_t count;
} state_commit;

/* The unsaved records in the order in which they were put, and then `more`. The engine calls this
 * under its lock, so all that is put under that lock at once is saved together. */
state_commit state_collect(state *s, const tu_record *more, size_t count);
/* Notes the outcome of the commit, and frees it. */
void state_end_commit(state *s, state_commit *commit, bool saved);

/* Row versions. False if they lie beyond the reservation that has been saved. */
bool state_take_versions(state *s, uint64_t count, uint64_t *first);
/* Puts a reservation, which counts once it is saved. */
tu_status state_reserve_versions(state *s, uint64_t count, tu_error *err);
void state_raise_versions(state *s, uint64_t above);

/* For a sink that cannot keep the state. The caller holds no lock. */
tu_status state_file_save(state *s, const char *folder, const state_commit *commit, tu_error *err);
tu_status state_file_drop(const char *folder, bool really, tu_report *report, tu_error *err);

#endif
