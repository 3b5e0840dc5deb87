/* Lists the files that `path` matches. */
#include "source/jsonl/source.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

tu_status listing_refuse(const char *path, tu_error *err)
{
    tu_error_fill(err, errno == EACCES ? TU_E_FAILED : TU_E_RETRY, "cannot read %s: %s", path,
                  strerror(errno));
    return tu_error_hint(err, "Check \"path\", and the permissions of the user who runs trueup.");
}

static bool stat_path(const char *path, struct statx *about)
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

static void add_file(listing *l, const char *path, const struct statx *about)
{
    if (!is_new(l, about))
        return;
    file_state m = {.path = tu_strdup(path),
                    .inode = file_inode(about),
                    .size = (int64_t)about->stx_size,
                    .changed_at =
                        about->stx_mtime.tv_sec * 1000000 + about->stx_mtime.tv_nsec / 1000};
    TU_PUSH(l->found.items, l->found.count, m);
}

typedef enum how { NAMED, MATCHED, IN_FOLDER } how;

static tu_status add_path(listing *l, const char *path, how found, tu_error *err);

static tu_status add_folder(listing *l, const char *path, tu_error *err)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, versionsort);
    tu_status st = TU_OK;
    if (count < 0)
        return errno == ENOENT ? TU_OK : listing_refuse(path, err);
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
    if (!stat_path(path, &about))
        return errno == ENOENT && found != NAMED ? TU_OK : listing_refuse(path, err);
    if (S_ISDIR(about.stx_mode))
        return is_new(l, &about) ? add_folder(l, path, err) : TU_OK;
    if (!S_ISREG(about.stx_mode) && found == NAMED) {
        tu_error_fill(err, TU_E_FAILED, "%s is neither a file nor a folder", path);
        return tu_error_hint(err, "For a pipe, write `path: \"-\"` and make it standard input.");
    }
    if (S_ISREG(about.stx_mode) && (found != IN_FOLDER || is_json(path)))
        add_file(l, path, &about);
    return TU_OK;
}

static int is_failure(const char *path, int cause)
{
    (void)path;
    return cause != ENOENT && cause != ENOTDIR;
}

static tu_status add_pattern(listing *l, const char *pattern, tu_error *err)
{
    glob_t matches;
    if (!strpbrk(pattern, "*?[{") || access(pattern, F_OK) == 0)
        return add_path(l, pattern, NAMED, err);
    int result = glob(pattern, GLOB_BRACE, is_failure, &matches);
    tu_status st = result && result != GLOB_NOMATCH ? listing_refuse(pattern, err) : TU_OK;
    for (size_t i = 0; !result && i < matches.gl_pathc && st == TU_OK; i++)
        st = add_path(l, matches.gl_pathv[i], MATCHED, err);
    globfree(&matches);
    return st;
}

tu_status listing_fill(listing *l, tu_error *err)
{
    const source_config *c = l->source->config;
    const char *const own[] = {l->source->host->state_dir, c->dead_letters};
    struct statx about;
    tu_status st = TU_OK;
    for (size_t i = 0; i < TU_COUNT(own); i++)
        if (own[i] && stat_path(own[i], &about))
            is_new(l, &about);
    for (size_t i = 0; i < c->paths->count && st == TU_OK; i++)
        st = add_pattern(l, c->paths->items[i]->text, err);
    if (st != TU_OK || l->found.count <= (size_t)c->max_files)
        return st;
    tu_error_fill(err, TU_E_FAILED, "\"path\" matches %zu files, more than \"max_files\"",
                  l->found.count);
    return tu_error_hint(err, "Raise \"max_files\", or move away the files that have been read.");
}

/* An editor's backup file is not a rotated log. */
static bool is_backup(const char *name)
{
    const char *end = strrchr(name, '.');
    return name[strlen(name) - 1] == '~' ||
           (end && (strcmp(end, ".bak") == 0 || strcmp(end, ".orig") == 0));
}

tu_status listing_add_rest(listing *l, const char *folder, tu_error *err)
{
    DIR *entries = opendir(*folder ? folder : ".");
    struct statx about;
    if (!entries)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES ? TU_OK
                                                                      : listing_refuse(folder, err);
    for (const struct dirent *e; (e = readdir(entries));) {
        char *path = tu_format("%s%s", folder, e->d_name);
        if (*e->d_name != '.' && !is_backup(e->d_name) && stat_path(path, &about) &&
            S_ISREG(about.stx_mode))
            add_file(l, path, &about);
        free(path);
    }
    closedir(entries);
    return TU_OK;
}

tu_status listing_check(void *handle, const tu_setup *setup, tu_report *report, tu_error *err)
{
    listing l = {.source = handle};
    (void)setup;
    if (is_pipe(l.source->config))
        return TU_OK;
    tu_status st = listing_fill(&l, err);
    tu_map_free(&l.inodes);
    for (size_t i = 0; i < l.found.count && st == TU_OK; i++)
        st = access(l.found.items[i].path, R_OK) == 0 ? TU_OK
                                                      : listing_refuse(l.found.items[i].path, err);
    if (st == TU_OK && l.found.count)
        tu_report_add(report, TU_FINDING_PLAN, NULL, NULL,
                      "read %zu file%s; tables and columns are created as their records arrive",
                      l.found.count, l.found.count == 1 ? "" : "s");
    else if (st == TU_OK)
        tu_report_add(report, TU_FINDING_WARNING,
                      "In a folder, only files that end in .jsonl, .ndjson or .json are read.",
                      NULL, "\"path\" matches no file yet");
    files_free(&l.found);
    return st;
}
