/* Which files there are, and which of them are known. A file is known again by what was read of it,
 * together with its path, its inode, or its name in another folder. */
#include "source/jsonl/source.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* So long a file that has gone is remembered, in case its folder is only out of reach. */
enum { FORGET_SECONDS = 86400 };

typedef struct listing {
    source *source;
    mark_list found;
    tu_map inodes; /* of what has been met, so that a link leads to no file twice */
} listing;

static tu_status refuse(const char *path, tu_error *err)
{
    tu_error_fill(err, errno == EACCES ? TU_E_FAILED : TU_E_RETRY, "cannot read %s: %s", path,
                  strerror(errno));
    return tu_error_hint(err, "Check \"path\", and the rights of the user who runs trueup.");
}

static bool look_at(const char *path, struct statx *about)
{
    return statx(AT_FDCWD, path, 0, STATX_BASIC_STATS | STATX_BTIME, about) == 0;
}

static bool is_new(listing *l, const struct statx *about)
{
    const uint64_t key[] = {about->stx_dev_major, about->stx_dev_minor, about->stx_ino};
    return (*tu_map_put(&l->inodes, key, sizeof key))++ < 0;
}

static bool is_json(const char *name)
{
    const char *end = strrchr(name, '.');
    return end && (strcasecmp(end, ".jsonl") == 0 || strcasecmp(end, ".ndjson") == 0 ||
                   strcasecmp(end, ".json") == 0);
}

typedef enum how { NAMED, MATCHED, IN_FOLDER } how;

static tu_status add_path(listing *l, const char *path, how found, tu_error *err);

static tu_status add_folder(listing *l, const char *path, tu_error *err)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, versionsort);
    tu_status st = TU_OK;
    if (count < 0)
        return errno == ENOENT ? TU_OK : refuse(path, err);
    for (int i = 0; i < count; i++) {
        char *inner =
            tu_format("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", entries[i]->d_name);
        if (st == TU_OK && *entries[i]->d_name != '.' &&
            strcmp(entries[i]->d_name, "lost+found") != 0)
            st = add_path(l, inner, IN_FOLDER, err);
        free(inner);
        free(entries[i]);
    }
    free(entries);
    return st;
}

static tu_status add_path(listing *l, const char *path, how found, tu_error *err)
{
    struct statx about;
    if (!look_at(path, &about))
        return errno == ENOENT && found != NAMED ? TU_OK : refuse(path, err);
    if (S_ISDIR(about.stx_mode))
        return is_new(l, &about) ? add_folder(l, path, err) : TU_OK;
    if (!S_ISREG(about.stx_mode) && found == NAMED) {
        tu_error_fill(err, TU_E_FAILED, "%s is neither a file nor a folder", path);
        return tu_error_hint(err, "For a pipe, write `path: \"-\"` and make it standard input.");
    }
    if (!S_ISREG(about.stx_mode) || (found == IN_FOLDER && !is_json(path)) || !is_new(l, &about))
        return TU_OK;
    mark m = {.path = tu_strdup(path),
              .inode = mark_inode(&about),
              .size = (int64_t)about.stx_size,
              .changed_at = about.stx_mtime.tv_sec * 1000000 + about.stx_mtime.tv_nsec / 1000};
    TU_PUSH(l->found.items, l->found.count, m);
    return TU_OK;
}

static int is_trouble(const char *path, int cause)
{
    (void)path;
    return cause != ENOENT && cause != ENOTDIR;
}

static tu_status add_pattern(listing *l, const char *pattern, tu_error *err)
{
    glob_t matches;
    if (!strpbrk(pattern, "*?[{") || access(pattern, F_OK) == 0)
        return add_path(l, pattern, NAMED, err);
    int result = glob(pattern, GLOB_BRACE, is_trouble, &matches);
    tu_status st = result && result != GLOB_NOMATCH ? refuse(pattern, err) : TU_OK;
    for (size_t i = 0; !result && i < matches.gl_pathc && st == TU_OK; i++)
        st = add_path(l, matches.gl_pathv[i], MATCHED, err);
    globfree(&matches);
    return st;
}

static tu_status list(listing *l, tu_error *err)
{
    const source_config *c = l->source->config;
    const char *const own[] = {l->source->host->state_dir, c->dead_letters};
    struct statx about;
    tu_status st = TU_OK;
    for (size_t i = 0; i < TU_COUNT(own); i++)
        if (own[i] && look_at(own[i], &about))
            is_new(l, &about);
    for (size_t i = 0; i < c->paths->count && st == TU_OK; i++)
        st = add_pattern(l, c->paths->items[i]->text, err);
    tu_map_free(&l->inodes);
    if (st != TU_OK || l->found.count <= (size_t)c->max_files)
        return st;
    tu_error_fill(err, TU_E_FAILED, "\"path\" leads to %zu files, more than \"max_files\"",
                  l->found.count);
    return tu_error_hint(err, "Raise that, or move away those that have been read.");
}

/* The file goes on from the mark, which is used up. */
static void inherit(source *s, mark *file, mark *known)
{
    s->marks_have_changed |=
        known->gone_since || known->inode != file->inode || strcmp(known->path, file->path) != 0;
    file->offset = known->offset;
    file->lines = known->lines;
    file->head = known->head;
    file->tail = known->tail;
    file->is_listed = known->is_listed = true;
}

static tu_status test(const mark *file, const mark *known, bool (*holds)(const mark *, int),
                      bool *result, tu_error *err)
{
    int fd = open(file->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return refuse(file->path, err);
    *result = holds(known, fd);
    close(fd);
    return TU_OK;
}

static tu_status know_by_path(source *s, mark *file, mark *known, tu_error *err)
{
    bool is_same = known->size == file->size && known->changed_at == file->changed_at &&
                   known->inode == file->inode;
    file->is_spent = is_same && known->is_spent;
    if (!is_same)
        TU_TRY(test(file, known, mark_fits, &is_same, err));
    if (is_same && known->offset)
        inherit(s, file, known);
    return TU_OK;
}

static tu_status know_elsewhere(source *s, mark *file, const size_t *left, size_t count,
                                tu_error *err)
{
    for (size_t i = 0; i < count && !file->is_listed; i++) {
        mark *known = &s->marks.items[left[i]];
        bool fits = false;
        if (!known->is_listed && (known->inode == file->inode ||
                                  strcmp(basename(known->path), basename(file->path)) == 0))
            TU_TRY(test(file, known, mark_fits, &fits, err));
        if (fits)
            inherit(s, file, known);
    }
    return TU_OK;
}

/* Reading it again would double its records, unless they have a key. */
static tu_status judge_rewritten(source *s, const mark *file, const mark *known, tu_error *err)
{
    bool is_edited = false;
    if (!s->config->key && !known->gone_since)
        TU_TRY(test(file, known, mark_has_head, &is_edited, err));
    if (!is_edited) {
        tu_log(s->host, TU_LOG_INFO, "%s was replaced, and is read from its start", file->path);
        return TU_OK;
    }
    tu_error_fill(err, TU_E_FAILED, "%s was changed within the %lld bytes that have been read",
                  file->path, (long long)known->offset);
    return tu_error_hint(err, "Undo that, or remove the file; under a new name all of it is read.");
}

static tu_status match(source *s, mark_list *found, const tu_map *by_path, tu_error *err)
{
    size_t *left = tu_alloc(s->marks.count * sizeof *left), count = 0;
    tu_status st = TU_OK;
    for (size_t i = 0; i < found->count && st == TU_OK; i++) {
        int64_t known = tu_map_get_text(by_path, found->items[i].path);
        if (known >= 0)
            st = know_by_path(s, &found->items[i], &s->marks.items[known], err);
    }
    for (size_t i = 0; i < s->marks.count; i++)
        if (!s->marks.items[i].is_listed && s->marks.items[i].offset)
            left[count++] = i;
    for (size_t i = 0; i < found->count && st == TU_OK; i++)
        st = know_elsewhere(s, &found->items[i], left, count, err);
    for (size_t i = 0; i < found->count && st == TU_OK; i++) {
        int64_t index = tu_map_get_text(by_path, found->items[i].path);
        mark *known = index < 0 ? NULL : &s->marks.items[index];
        if (!known || !known->offset || known->is_listed || found->items[i].is_listed)
            continue;
        st = judge_rewritten(s, &found->items[i], known, err);
        known->is_listed = s->marks_have_changed = true;
    }
    free(left);
    return st;
}

static void keep_gone(source *s, mark_list *found)
{
    int64_t now = time(NULL);
    for (size_t i = 0; i < s->marks.count; i++) {
        mark m = s->marks.items[i];
        if (m.is_listed || !m.offset)
            continue;
        bool is_forgotten = m.gone_since && now - m.gone_since > FORGET_SECONDS;
        s->marks_have_changed |= is_forgotten || !m.gone_since;
        if (is_forgotten)
            continue;
        m.gone_since = m.gone_since ? m.gone_since : now;
        m.path = tu_strdup(m.path);
        m.size = -1;
        TU_PUSH(found->items, found->count, m);
    }
}

tu_status listing_take(source *s, tu_error *err)
{
    listing l = {.source = s};
    tu_map by_path = {0};
    /* Those that are there come first, and count. */
    for (size_t i = s->marks.count; i-- > 0;) {
        s->marks.items[i].is_listed = false;
        tu_map_set_text(&by_path, s->marks.items[i].path, i);
    }
    tu_status st = list(&l, err);
    if (st == TU_OK)
        st = match(s, &l.found, &by_path, err);
    tu_map_free(&by_path);
    keep_gone(s, &l.found);
    marks_free(&s->marks);
    s->marks = l.found;
    return st;
}

tu_status listing_check(void *handle, const tu_setup *setup, tu_report *report, tu_error *err)
{
    listing l = {.source = handle};
    (void)setup;
    if (is_pipe(l.source->config))
        return TU_OK;
    tu_status st = list(&l, err);
    for (size_t i = 0; i < l.found.count && st == TU_OK; i++)
        st = access(l.found.items[i].path, R_OK) == 0 ? TU_OK : refuse(l.found.items[i].path, err);
    if (st == TU_OK && l.found.count)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL,
                      "read %zu file%s; tables and columns are made as their records come",
                      l.found.count, l.found.count == 1 ? "" : "s");
    else if (st == TU_OK)
        tu_report_add(report, TU_FINDING_WARNING,
                      "In a folder, those that end in .jsonl, .ndjson or .json are read.", NULL,
                      "\"path\" leads to no file yet");
    marks_free(&l.found);
    return st;
}
