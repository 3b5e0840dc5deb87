#include "loader/loader.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

struct loader {
    pthread_mutex_t lock;
    tu_arena *arena;
    const char **folders;
    size_t folder_count;
    plugin **loaded;
    size_t loaded_count;
};

const char *plugin_kind_name(tu_plugin_kind kind)
{
    static const char *const names[] = {"", "source", "parser", "transform", "sink", "verifier"};
    return kind >= TU_PLUGIN_SOURCE && kind <= TU_PLUGIN_VERIFIER ? names[kind] : "unknown kind";
}

/* A program that runs from the build tree uses the plugins built beside it. */
static const char *default_folder(tu_arena *arena)
{
    char path[PATH_MAX] = "";
    char *slash = readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
    if (!slash || slash - path < 6 || strncmp(slash - 6, "/.libs", 6) != 0)
        return PLUGIN_DIR;
    return tu_arena_format(arena, "%.*s/plugins/.libs", (int)(slash - 6 - path), path);
}

loader *loader_new(const char *const *folders, size_t count)
{
    loader *l = tu_alloc(sizeof *l);
    pthread_mutex_init(&l->lock, NULL);
    l->arena = tu_arena_new();
    for (size_t i = 0; i < count; i++)
        TU_PUSH(l->folders, l->folder_count, tu_arena_strdup(l->arena, folders[i]));
    for (const char *at = getenv("TRUEUP_PLUGIN_PATH"); at && *at;) {
        size_t length = strcspn(at, ":");
        if (length)
            TU_PUSH(l->folders, l->folder_count, tu_arena_strndup(l->arena, at, length));
        at += length + (at[length] == ':');
    }
    TU_PUSH(l->folders, l->folder_count, default_folder(l->arena));
    return l;
}

/* The shared objects stay mapped: the libraries behind them may still run threads. */
void loader_free(loader *l)
{
    if (!l)
        return;
    pthread_mutex_destroy(&l->lock);
    tu_arena_free(l->arena);
    free(l->folders);
    free(l->loaded);
    free(l);
}

static void copy_sized(void *to, size_t size, const void *from)
{
    if (from)
        memcpy(to, from, TU_MIN(size, *(const size_t *)from));
}

static const tu_option *copy_options(tu_arena *arena, const tu_option *options, size_t stride)
{
    const char *from = (const char *)options;
    size_t count = 0;
    while (from && ((const tu_option *)(const void *)(from + count * stride))->name)
        count++;
    tu_option *copy = tu_arena_alloc(arena, (count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        memcpy(&copy[i], from + i * stride, TU_MIN(stride, sizeof *copy));
    return copy;
}

size_t option_room(tu_option_type type)
{
    switch (type) {
    case TU_OPT_BOOL:
        return sizeof(bool);
    case TU_OPT_CHOICE:
        return sizeof(int);
    case TU_OPT_INT:
    case TU_OPT_SIZE:
    case TU_OPT_DURATION:
        return sizeof(int64_t);
    default:
        return type >= TU_OPT_STRING && type <= TU_OPT_PATHS ? sizeof(void *) : 0;
    }
}

/* An option outside the configuration struct would make the parser write out of bounds. */
static tu_status validate_options(const char *path, const tu_option *options, size_t size,
                                  const char *size_name, tu_error *err)
{
    for (const tu_option *o = options; o->name; o++) {
        if (!option_room(o->type) || (o->type == TU_OPT_CHOICE && !o->choices))
            tu_error_fill(err, TU_E_INVALID, "the option \"%s\" of %s lacks its type or choices",
                          o->name, path);
        else if (o->offset > size || option_room(o->type) > size - o->offset)
            tu_error_fill(err, TU_E_INVALID, "the option \"%s\" of %s lies beyond its `%s`",
                          o->name, path, size_name);
        else
            continue;
        return tu_error_hint(err, "See trueup/option.h and trueup/plugin.h.");
    }
    return TU_OK;
}

static tu_status open_context(const tu_host *host, const void *config, void **handle, tu_error *err)
{
    tu_context *context = *handle = tu_alloc(sizeof *context);
    (void)err;
    *context = (tu_context){sizeof *context, host, config};
    return TU_OK;
}

static tu_status ignore_position(void *handle, const char *position, tu_error *err)
{
    (void)handle;
    (void)position;
    (void)err;
    return TU_OK;
}

static void do_nothing(void *handle)
{
    (void)handle;
}

void plugin_fill_in(plugin *p)
{
    if (!p->about.open) {
        p->about.open = open_context;
        p->about.close = free;
    }
    if (p->about.kind == TU_PLUGIN_SOURCE) {
        p->source.acknowledge = p->source.acknowledge ? p->source.acknowledge : ignore_position;
        p->source.stop = p->source.stop ? p->source.stop : do_nothing;
    }
    p->about.version = p->about.version ? p->about.version : "-";
    p->about.summary = p->about.summary ? p->about.summary : "";
}

static bool source_is_complete(const plugin *p)
{
    const tu_source_ops *s = &p->source;
    bool has_snapshots = s->begin_snapshot != NULL;
    return s->start && s->poll && s->locate && s->compare &&
           (!has_snapshots || (s->end_snapshot && s->split && p->reader.scan));
}

/* Copies the callbacks of the plugin's kind, and returns whether all required ones are there. */
static bool copy_ops(plugin *p)
{
    const void *ops = p->about.ops;
    switch (p->about.kind) {
    case TU_PLUGIN_SOURCE:
        copy_sized(&p->source, sizeof p->source, ops);
        copy_sized(&p->reader, sizeof p->reader, p->source.reader);
        return source_is_complete(p);
    case TU_PLUGIN_PARSER:
        copy_sized(&p->parser, sizeof p->parser, ops);
        return p->parser.parse;
    case TU_PLUGIN_TRANSFORM:
        copy_sized(&p->transform, sizeof p->transform, ops);
        return p->transform.apply;
    case TU_PLUGIN_SINK:
        copy_sized(&p->sink, sizeof p->sink, ops);
        copy_sized(&p->reader, sizeof p->reader, p->sink.reader);
        return p->sink.traits && p->sink.write && p->sink.commit &&
               (!p->sink.inspect || p->sink.apply);
    case TU_PLUGIN_VERIFIER:
        copy_sized(&p->verifier, sizeof p->verifier, ops);
        return p->verifier.verify;
    }
    return false;
}

static tu_status validate_description(const tu_plugin *about, const char *path, plugin_name wanted,
                                      tu_error *err)
{
    if (!about || !TU_HAS(tu_plugin, about, ops)) {
        tu_error_fill(err, TU_E_INVALID, "%s is not a trueup plugin", path);
        return tu_error_hint(err, "A plugin exports tu_plugin_describe, which gives a tu_plugin.");
    }
    if (about->abi_major != TU_ABI_MAJOR || about->abi_minor > TU_ABI_MINOR) {
        tu_error_fill(err, TU_E_INVALID, "%s was built for plugin API %u.%u; this trueup has %u.%u",
                      path, about->abi_major, about->abi_minor, TU_ABI_MAJOR, TU_ABI_MINOR);
        return tu_error_hint(err, about->abi_major < TU_ABI_MAJOR
                                      ? "Build the plugin again with this trueup's headers."
                                      : "Upgrade trueup, or build the plugin with its headers.");
    }
    if (about->kind != wanted.kind || !tu_text_equal(about->name, wanted.name)) {
        tu_error_fill(err, TU_E_INVALID, "%s holds the %s plugin \"%s\"", path,
                      plugin_kind_name(about->kind), about->name ? about->name : "");
        return tu_error_hint(err, "A plugin's file must be named KIND-NAME.so.");
    }
    return TU_OK;
}

static tu_status load(loader *l, const char *path, plugin_name wanted, const plugin **found,
                      tu_error *err)
{
    void *object = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!object) {
        tu_error_fill(err, TU_E_INVALID, "cannot load a plugin: %s", dlerror());
        return tu_error_hint(err, "It must be a shared object for this machine and this trueup, "
                                  "with its libraries installed.");
    }
    const tu_plugin *(*describe)(void) = dlsym(object, "tu_plugin_describe");
    const tu_plugin *about = describe ? describe() : NULL;
    TU_TRY(validate_description(about, path, wanted, err));

    plugin *p = tu_arena_alloc(l->arena, sizeof *p);
    copy_sized(&p->about, sizeof p->about, about);
    bool has_options = p->about.options || p->about.table_options;
    if (!copy_ops(p) || !p->about.open != !p->about.close ||
        (has_options && p->about.option_size < offsetof(tu_option, help))) {
        tu_error_fill(err, TU_E_INVALID, "%s lacks a member that every %s must have", path,
                      plugin_kind_name(wanted.kind));
        return tu_error_hint(err, "See trueup/%s.h.", plugin_kind_name(wanted.kind));
    }
    p->about.options = copy_options(l->arena, p->about.options, p->about.option_size);
    p->about.table_options = copy_options(l->arena, p->about.table_options, p->about.option_size);
    TU_TRY(validate_options(path, p->about.options, p->about.config_size, "config_size", err));
    TU_TRY(validate_options(path, p->about.table_options, p->about.table_config_size,
                            "table_config_size", err));
    plugin_fill_in(p);
    TU_PUSH(l->loaded, l->loaded_count, p);
    *found = p;
    return TU_OK;
}

static int by_kind_and_name(const void *left, const void *right)
{
    const plugin_name *a = left, *b = right;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->name, b->name);
}

static bool name_of_file(tu_arena *arena, const char *file, plugin_name *name)
{
    size_t length = strlen(file);
    for (name->kind = TU_PLUGIN_SOURCE; name->kind <= TU_PLUGIN_VERIFIER; name->kind++) {
        const char *kind = plugin_kind_name(name->kind);
        size_t skip = strlen(kind) + 1;
        if (length > skip + 3 && strncmp(file, kind, skip - 1) == 0 && file[skip - 1] == '-' &&
            strcmp(file + length - 3, ".so") == 0) {
            name->name = tu_arena_strndup(arena, file + skip, length - skip - 3);
            return true;
        }
    }
    return false;
}

static plugin_name *list(loader *l, size_t *count)
{
    plugin_name *names = NULL, name;
    *count = 0;
    for (size_t i = 0; i < l->folder_count; i++) {
        DIR *folder = opendir(l->folders[i]);
        if (!folder)
            continue;
        for (const struct dirent *entry; (entry = readdir(folder));) {
            bool wanted = name_of_file(l->arena, entry->d_name, &name);
            for (size_t j = 0; wanted && j < *count; j++)
                wanted = by_kind_and_name(&names[j], &name) != 0;
            if (wanted)
                TU_PUSH(names, *count, name);
        }
        closedir(folder);
    }
    if (names)
        qsort(names, *count, sizeof *names, by_kind_and_name);
    return names;
}

plugin_name *loader_list(loader *l, size_t *count)
{
    pthread_mutex_lock(&l->lock);
    plugin_name *names = list(l, count);
    pthread_mutex_unlock(&l->lock);
    return names;
}

static tu_status report_missing(loader *l, plugin_name wanted, tu_error *err)
{
    tu_buffer folders = {0}, others = {0};
    size_t count;
    plugin_name *names = list(l, &count);
    for (size_t i = 0; i < l->folder_count; i++)
        tu_buffer_printf(&folders, "%s%s", i ? ", " : "", l->folders[i]);
    for (size_t i = 0; i < count; i++)
        if (names[i].kind == wanted.kind)
            tu_buffer_printf(&others, "%s%s", others.size ? ", " : "", names[i].name);
    tu_error_fill(err, TU_E_INVALID, "there is no %s plugin \"%s\" in %s",
                  plugin_kind_name(wanted.kind), wanted.name, tu_buffer_text(&folders));
    tu_error_advise(err, "Install it, or add its folder to \"plugin_path\". Found there: %s.",
                    others.size ? tu_buffer_text(&others) : "none of this kind");
    free(names);
    tu_buffer_free(&folders);
    tu_buffer_free(&others);
    return TU_E_INVALID;
}

static tu_status get(loader *l, plugin_name wanted, const plugin **found, tu_error *err)
{
    for (size_t i = 0; i < l->loaded_count; i++) {
        *found = l->loaded[i];
        if ((*found)->about.kind == wanted.kind && strcmp((*found)->about.name, wanted.name) == 0)
            return TU_OK;
    }
    *found = NULL;
    for (size_t i = 0; i < l->folder_count && !strchr(wanted.name, '/'); i++) {
        const char *path = tu_arena_format(l->arena, "%s/%s-%s.so", l->folders[i],
                                           plugin_kind_name(wanted.kind), wanted.name);
        if (access(path, F_OK) == 0)
            return load(l, path, wanted, found, err);
    }
    return report_missing(l, wanted, err);
}

tu_status loader_get(loader *l, tu_plugin_kind kind, const char *name, const plugin **found,
                     tu_error *err)
{
    pthread_mutex_lock(&l->lock);
    tu_status st = get(l, (plugin_name){kind, name}, found, err);
    pthread_mutex_unlock(&l->lock);
    return st;
}
