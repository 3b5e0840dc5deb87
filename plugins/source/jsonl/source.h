#ifndef JSONL_SOURCE_H
#define JSONL_SOURCE_H

#include "common/fields/fields.h"
#include "common/sweep/sweep.h"

#include <sys/stat.h>

typedef struct source_config {
    const tu_node *paths, *key;
    const char *table, *dead_letters;
    int64_t interval, max_record_size, max_files;
    int on_replace, on_copy;
} source_config;

enum { REPLACE_STOP, REPLACE_READ };
enum { COPY_SKIP, COPY_READ };
enum { OPENINGS = 3 };

/* The records of a file up to some offset. */
typedef struct content {
    int64_t records;
    uint64_t digest;
    uint32_t openings[OPENINGS]; /* the digest as it was after a few of the first records */
} content;

/* How far a file has been read, and what identifies it. */
typedef struct file_state {
    char *path;
    int64_t offset, lines;
    uint32_t head, tail; /* hashes of the first line, and of what precedes the offset */
    uint32_t inode;      /* a hash of its inode number and creation time */
    int64_t gone_since;  /* seconds since 1970; 0 while it is there */
    bool is_rotated;     /* it is followed under a name that `path` does not match */
    content read;        /* empty in a checkpoint of release 1.0, until the file is scanned */
    bool is_copy;        /* records were skipped, because another file had delivered them */
    bool is_prefix;      /* all were skipped, but it has not reached the end of that file */
    int64_t changed_at;

    /* As the last listing showed it; none of this is saved. */
    int64_t size;
    bool is_listed;
    bool is_rewritten; /* with keys, so it is read again even if another file has its records */
    bool is_exhausted; /* everything readable has been read */
} file_state;

typedef struct file_list {
    file_state *items;
    size_t count;
} file_list;

/* A file, read line by line. */
typedef struct lines {
    int fd;
    int64_t at, size; /* of `bytes` in the file; where reading ends */
    size_t longest, unit;
    bool big_endian;
    tu_buffer bytes, converted;
    size_t taken;
} lines;

typedef struct line {
    tu_span text; /* in UTF-8; only its start, if it is too long */
    int64_t end;  /* the offset behind it */
    bool is_whole, is_too_long;
} line;

/* The records of one file that are yet to be emitted. */
typedef struct records {
    fields fields;
    int64_t *lines;
    size_t count;
    tu_buffer name, place;
    char fault[160];
    bool is_cut;   /* the fault is that it ends too early */
    bool is_utf16; /* the fault is the file's encoding */
} records;

typedef struct source {
    const tu_host *host;
    const source_config *config;
    bool is_once;
    file_list files;
    bool files_have_changed;
    int64_t reached;    /* the moment of the last complete sweep */
    int64_t sweeping;   /* that of the current sweep, or NO_MOMENT */
    bool is_incomplete; /* the current sweep has missed something, so it reaches no moment */
    int64_t swept_at;
    int64_t sweep_began; /* by tu_wall_micros */
    size_t next;         /* the index of the file that is being read */
    lines lines;
    records records;
    int dead_letters; /* -1 until there is one */
    bool has_new_dead_letters;
} source;

/* ---- offsets.c ---- */

void files_read(file_list *files, const char *text);
void files_print(const file_list *files, tu_buffer *out);
void files_free(file_list *files);
/* Computes `head` and `tail` for the current offset. */
void file_hash_ends(file_state *m, int fd);
/* Whether the file has the same first line, and whether it still has all that was read. */
bool file_has_head(const file_state *m, int fd);
bool file_fits(const file_state *m, int fd);
uint32_t file_inode(const struct statx *about);
/* Whether it is the same file that was listed, and still has all that was read. */
bool file_is_of(const file_state *m, int fd);

/* ---- content.c ---- */

/* A file that is read only to compare it with another. */
typedef struct scan {
    const source *source;
    const char *path;
    lines lines; /* the caller closes them, also after a failure */
    line line;
    bool has_line;
    file_state reached;
} scan;

void content_add(content *c, tu_span text);
/* False if the shorter one is known not to be the beginning of the other. */
bool content_begins_alike(const content *a, const content *b);
/* Whether the last record may have changed the result of content_begins_alike. */
bool content_is_at_opening(const content *c);
/* Starts at the offset of `from`, or for NULL at the file's start. */
tu_status scan_open(scan *sc, const source *s, const file_state *file, const file_state *from,
                    tu_error *err);
/* Finds the next line that is not blank. Only scan_take counts it. */
tu_status scan_peek(scan *sc, tu_error *err);
void scan_take(scan *sc);
/* Whether the file begins with those records. If so, the scan stops after them. */
tu_status scan_up_to(scan *sc, const content *known, bool *is_there, tu_error *err);
/* Sets the scanned file's offset to one that the scan has reached. */
void scan_move_offset(const scan *sc, const file_state *reached, file_state *m);

/* ---- copies.c ---- */

/* Before reading a file: moves its offset past the records that another file has delivered. */
tu_status copies_skip(source *s, tu_emitter *emitter, file_state *file, tu_error *err);
/* At the start of a sweep: the same for new files, before more is read from their originals. */
tu_status copies_find_new(source *s, tu_emitter *emitter, tu_error *err);
/* Whether one of the files is a copy of what was read of `known`, or its original. */
bool copies_include(const file_list *files, const file_state *known);

/* ---- listing.c ---- */

typedef struct listing {
    source *source;
    file_list found;
    tu_map inodes; /* already listed, so that a link does not list a file twice */
} listing;

/* Finds the files that `path` matches. */
tu_status listing_fill(listing *l, tu_error *err);
/* Adds the files of a folder that are not listed yet, whatever their names. */
tu_status listing_add_rest(listing *l, const char *folder, tu_error *err);
tu_status listing_refuse(const char *path, tu_error *err);
tu_status listing_check(void *handle, const tu_setup *setup, tu_report *report, tu_error *err);

/* ---- identify.c ---- */

/* Matches the existing files with the known ones. */
tu_status identify_files(source *s, tu_error *err);

/* ---- pipe.c: standard input, kept in a file until the sink has it ---- */

bool is_pipe(const source_config *c);
/* Reads what has arrived, waiting up to `wait_ms`, and updates the size of the single file. */
tu_status pipe_take(source *s, int wait_ms, tu_error *err);
int pipe_open(void);
bool pipe_has_ended(void);
void pipe_release(const char *position);

/* ---- lines.c ---- */

/* Takes ownership of the file descriptor. */
void lines_open(lines *l, int fd, int64_t offset, int64_t size, size_t longest);
/* 1 for a line, 0 at the end, and -1 with errno. */
int lines_next(lines *l, line *found);
void lines_close(lines *l);

/* ---- records.c ---- */

bool line_is_blank(tu_span text);
/* False for a malformed line; `fault` then says why. A blank line is skipped. */
bool records_add(records *r, const source_config *c, tu_span text, int64_t number);
size_t records_bytes(const records *r);
/* Gives them as a batch, or NULL if there are none, and forgets them. */
tu_batch *records_take(records *r, const source_config *c, const char *path);
void records_free(records *r);

/* ---- stream.c ---- */

tu_status stream_start(void *handle, const char *stream, const char *position,
                       const tu_setup *setup, tu_error *err);
tu_status stream_poll(void *handle, tu_emitter *emitter, const char *until, int wait_ms,
                      tu_error *err);
tu_status stream_acknowledge(void *handle, const char *position, tu_error *err);
void stream_stop(void *handle);

#endif
