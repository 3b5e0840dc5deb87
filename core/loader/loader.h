/* Finds plugins, checks them, and keeps them loaded. Any thread may call these. */
#ifndef LOADER_LOADER_H
#define LOADER_LOADER_H

#include <trueup/trueup.h>

/* A plugin's tables, copied to this program's sizes, so that a member that the plugin is too old
 * to have reads as zero. */
typedef struct plugin {
    tu_plugin about;
    union {
        tu_source_ops source;
        tu_parser_ops parser;
        tu_transform_ops transform;
        tu_sink_ops sink;
        tu_verifier_ops verifier;
    };
    tu_reader_ops reader;
} plugin;

/* Fills in defaults for the optional callbacks that the engine calls unconditionally. */
void plugin_fill_in(plugin *p);

typedef struct loader loader;

/* Searches `folders` (a list; may be NULL), then TRUEUP_PLUGIN_PATH, then the installed folder. */
loader *loader_new(const char *const *folders, size_t count);
void loader_free(loader *l);

tu_status loader_get(loader *l, tu_plugin_kind kind, const char *name, const plugin **found,
                     tu_error *err);

typedef struct plugin_name {
    tu_plugin_kind kind;
    const char *name;
} plugin_name;

/* Every plugin file in the folders, sorted and not loaded. The caller frees the array. */
plugin_name *loader_list(loader *l, size_t *count);

/* The size of an option of this type in a configuration struct; 0 for an unknown type. */
size_t option_room(tu_option_type type);

const char *plugin_kind_name(tu_plugin_kind kind);

#endif
