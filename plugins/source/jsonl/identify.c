/* Recognizes known files. A file is recognized by what was read of it, together with its path, its
 * inode, its name in another folder, or its lying beside a file that has taken its path. */
#include "source/jsonl/source.h"

#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* How long a missing file is remembered, in case its folder is only unreachable, and how long a
 * rotated file may still grow. */
enum {
    FORGET_SECONDS = 86400,
    REMEMBERED_FILES = 1000, /* this many are remembered for longer, to recognize their copies */
    RECHECK_BYTES =
        64 << 20 /* a file that has grown between two runs is compared up to this size */
};

typedef struct search {
    source *source;
    tu_map by_path, taken; /* the known files; and the paths of the files that exist */
    size_t *left, count;   /* the known files that are not at their paths */
} search;

/* The file resumes from the offset of `known`, which is consumed. */
static void inherit(source *s, file_state *file, file_state *known)
{
    s->files_have_changed |=
        known->gone_since || known->inode != file->inode || strcmp(known->path, file->path) != 0;
    file->offset = known->offset;
    file->lines = known->lines;
    file->head = known->head;
    file->tail = known->tail;
    file->read = known->read;
    file->is_copy = known->is_copy;
    file->is_prefix = known->is_prefix;
    file->is_listed = known->is_listed = true;
}

static tu_status test(const file_state *file, const file_state *known,
                      bool (*holds)(const file_state *, int), bool *result, tu_error *err)
{
    int fd = open(file->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return listing_refuse(file->path, err);
    *result = holds(known, fd);
    close(fd);
    return TU_OK;
}

/* Whether checking its first line and its last bytes is enough, as for a log that has grown. */
static bool is_trusted(const file_state *file, const file_state *known)
{
    return known->inode == file->inode &&
           (known->changed_at == file->changed_at ||
            (file->size > known->offset && (known->size >= 0 || known->offset > RECHECK_BYTES)));
}

static tu_status learn_content(source *s, const file_state *file, file_state *known, tu_error *err)
{
    scan sc;
    tu_status st = scan_open(&sc, s, &(file_state){file->path, .size = known->offset}, NULL, err);
    while (st == TU_OK && (st = scan_peek(&sc, err)) == TU_OK && sc.has_line)
        scan_take(&sc);
    if (st == TU_OK)
        known->read = sc.reached.read;
    s->files_have_changed = true;
    lines_close(&sc.lines);
    return st;
}

/* Whether the file has all that was read. If it was saved differently, the offset is moved to
 * match. */
static tu_status test_fit(source *s, const file_state *file, file_state *known, bool *fits,
                          tu_error *err)
{
    scan sc;
    TU_TRY(test(file, known, file_fits, fits, err));
    if (!known->read.records)
        return *fits && known->offset ? learn_content(s, file, known, err) : TU_OK;
    if (*fits && is_trusted(file, known))
        return TU_OK;
    tu_status st = scan_open(&sc, s, file, NULL, err);
    if (st == TU_OK && (st = scan_up_to(&sc, &known->read, fits, err)) == TU_OK && *fits) {
        scan_move_offset(&sc, &sc.reached, known);
        s->files_have_changed = true;
    }
    lines_close(&sc.lines);
    return st;
}

static tu_status match_by_path(source *s, file_state *file, file_state *known, tu_error *err)
{
    bool is_same = known->size == file->size && known->changed_at == file->changed_at &&
                   known->inode == file->inode;
    file->is_exhausted = is_same && known->is_exhausted;
    if (!is_same)
        TU_TRY(test_fit(s, file, known, &is_same, err));
    if (is_same && known->offset)
        inherit(s, file, known);
    return TU_OK;
}

static int folder_size(const char *path)
{
    return (int)(basename(path) - path);
}

static bool may_be(const search *q, const file_state *file, const file_state *known)
{
    int folder = folder_size(known->path);
    if (strcmp(known->path, file->path) == 0)
        return known->is_rotated && (file->size > known->offset ||
                                     time(NULL) - file->changed_at / 1000000 < FORGET_SECONDS);
    return known->inode == file->inode ||
           strcmp(basename(known->path), basename(file->path)) == 0 ||
           (!known->gone_since && folder == folder_size(file->path) &&
            memcmp(known->path, file->path, (size_t)folder) == 0 &&
            tu_map_get_text(&q->taken, known->path) >= 0);
}

static tu_status match_elsewhere(const search *q, file_state *file, tu_error *err)
{
    for (size_t i = 0; i < q->count && !file->is_listed; i++) {
        file_state *known = &q->source->files.items[q->left[i]];
        bool fits = false;
        if (!known->is_listed && file->size >= known->offset && may_be(q, file, known))
            TU_TRY(test_fit(q->source, file, known, &fits, err));
        if (fits && strcmp(known->path, file->path) != 0)
            tu_log(q->source->host, TU_LOG_INFO, "%s is now %s", known->path, file->path);
        if (fits)
            inherit(q->source, file, known);
    }
    return TU_OK;
}

/* A rotated log may have unread lines, which come before the new file's. */
static tu_status follow_rotated(const search *q, listing *l, tu_error *err)
{
    file_list listed = l->found, all = {0};
    tu_map folders = {0};
    tu_status st = TU_OK;
    l->found = (file_list){0};
    for (size_t i = 0; i < q->count && st == TU_OK; i++) {
        const file_state *known = &q->source->files.items[q->left[i]];
        char *folder = tu_format("%.*s", folder_size(known->path), known->path);
        if (!known->is_listed && !known->gone_since &&
            (*tu_map_put(&folders, folder, strlen(folder) + 1))++ < 0)
            st = listing_add_rest(l, folder, err);
        free(folder);
    }
    for (size_t i = 0; i < l->found.count && st == TU_OK; i++) {
        file_state *file = &l->found.items[i];
        if (access(file->path, R_OK) == 0)
            st = match_elsewhere(q, file, err);
        if (!file->is_listed)
            continue;
        file->is_rotated = true;
        TU_PUSH(all.items, all.count, *file);
        file->path = NULL;
    }
    for (size_t i = 0; i < listed.count; i++)
        TU_PUSH(all.items, all.count, listed.items[i]);
    free(listed.items);
    files_free(&l->found);
    tu_map_free(&folders);
    l->found = all;
    return st;
}

/* Reading it again would duplicate its records, unless they have a key. */
static tu_status check_rewritten(source *s, const file_list *found, const file_state *file,
                                 const file_state *known, tu_error *err)
{
    bool is_edited = false, is_suspect = !s->config->key && !known->gone_since && !known->is_prefix;
    if (is_suspect)
        TU_TRY(test(file, known, file_has_head, &is_edited, err));
    bool is_truncated = !is_edited || (known->inode == file->inode && file->size < known->offset);
    /* It was rotated by copying, and the copy was seen before the truncation. */
    if (is_truncated && copies_include(found, known))
        is_suspect = false;
    if (!is_suspect || (!is_edited && s->config->on_replace == REPLACE_READ)) {
        tu_log(s->host, TU_LOG_INFO, "%s was replaced, and is read from its start", file->path);
        return TU_OK;
    }
    tu_error_fill(err, TU_E_FAILED, "%s was changed within the %lld bytes that have been read",
                  file->path, (long long)known->offset);
    return tu_error_hint(err, "Undo that, or remove the file; under a new name it is a new file.%s",
                         is_edited ? "" : " If its records are all new, set `on_replace: read`.");
}

static tu_status match_replaced(const search *q, const file_list *found, file_state *file,
                                tu_error *err)
{
    source *s = q->source;
    int64_t index = tu_map_get_text(&q->by_path, file->path);
    file_state *known = index < 0 ? NULL : &s->files.items[index];
    if (!known || !known->offset || known->is_listed || file->is_listed)
        return TU_OK;
    /* Only what is written next tells whether it is the same file. */
    if (!file->size && !known->gone_since) {
        inherit(s, file, known);
        return TU_OK;
    }
    known->is_listed = s->files_have_changed = true;
    file->is_rewritten = s->config->key;
    return check_rewritten(s, found, file, known, err);
}

static tu_status match(search *q, listing *l, tu_error *err)
{
    source *s = q->source;
    file_list *found = &l->found;
    for (size_t i = 0; i < found->count; i++) {
        int64_t known = tu_map_get_text(&q->by_path, found->items[i].path);
        tu_map_set_text(&q->taken, found->items[i].path, i);
        if (known >= 0)
            TU_TRY(match_by_path(s, &found->items[i], &s->files.items[known], err));
    }
    for (size_t i = 0; i < s->files.count; i++)
        if (!s->files.items[i].is_listed && s->files.items[i].offset)
            TU_PUSH(q->left, q->count, i);
    for (size_t i = 0; i < found->count; i++)
        TU_TRY(match_elsewhere(q, &found->items[i], err));
    TU_TRY(follow_rotated(q, l, err));
    for (size_t i = 0; i < found->count; i++)
        TU_TRY(match_replaced(q, found, &found->items[i], err));
    return TU_OK;
}

static void keep_gone(source *s, file_list *found)
{
    int64_t now = time(NULL);
    size_t present = found->count;
    size_t remembered = s->config->on_copy == COPY_READ ? 0 : REMEMBERED_FILES;
    for (size_t i = 0; i < s->files.count; i++) {
        file_state m = s->files.items[i];
        if (m.is_listed || !m.offset)
            continue;
        bool is_forgotten = m.gone_since && now - m.gone_since > FORGET_SECONDS &&
                            found->count - present >= remembered;
        s->files_have_changed |= is_forgotten || !m.gone_since;
        if (is_forgotten)
            continue;
        m.gone_since = m.gone_since ? m.gone_since : now;
        m.path = tu_strdup(m.path);
        m.size = -1;
        TU_PUSH(found->items, found->count, m);
    }
}

tu_status identify_files(source *s, tu_error *err)
{
    listing l = {.source = s};
    search q = {.source = s};
    /* Files that exist come first in the list, and take precedence. */
    for (size_t i = s->files.count; i-- > 0;) {
        s->files.items[i].is_listed = false;
        tu_map_set_text(&q.by_path, s->files.items[i].path, i);
    }
    tu_status st = listing_fill(&l, err);
    if (st == TU_OK)
        st = match(&q, &l, err);
    tu_map_free(&l.inodes);
    tu_map_free(&q.by_path);
    tu_map_free(&q.taken);
    free(q.left);
    keep_gone(s, &l.found);
    files_free(&s->files);
    s->files = l.found;
    return st;
}
