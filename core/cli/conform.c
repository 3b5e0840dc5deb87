/* `trueup conform`: selects the plugins to check, and prints the results. */
#include "conform/conform.h"
#include "cli/cli.h"

#include <errno.h>
#include <stdlib.h>

enum { LISTEN_MS = 200 };

typedef struct plugin_selection {
    plugin_use *uses;
    size_t count;
    tu_arena *arena;
} plugin_selection;

static void print_lines(const char *prefix, char *text)
{
    for (const char *line; (line = strsep(&text, "\n"));)
        if (*line)
            cli_print_line(stdout, prefix, line);
}

static void print_result(void *self, const char *title, conform_result result, const char *reason,
                         char *printed)
{
    static const char *const labels[] = {"FAIL", "pass", "skip"};
    char *copy = tu_strdup(reason);
    ((size_t *)self)[result]++;
    printf("  %s  %s\n", labels[result], title);
    print_lines("          ", copy);
    print_lines("          | ", printed);
    free(copy);
}

static void add_configured(plugin_selection *ch, const config *c, tu_plugin_kind kind,
                           const char *name)
{
    const plugin_use *const lists[] = {[TU_PLUGIN_SOURCE] = &c->source,
                                       [TU_PLUGIN_TRANSFORM] = c->transforms,
                                       [TU_PLUGIN_SINK] = &c->sink,
                                       [TU_PLUGIN_VERIFIER] = c->verifiers};
    const size_t counts[] = {[TU_PLUGIN_SOURCE] = 1,
                             [TU_PLUGIN_TRANSFORM] = c->transform_count,
                             [TU_PLUGIN_SINK] = 1,
                             [TU_PLUGIN_VERIFIER] = c->verifier_count};
    for (size_t i = 0; i < counts[kind]; i++)
        if (!name || strcmp(lists[kind][i].name, name) == 0)
            TU_PUSH(ch->uses, ch->count, lists[kind][i]);
}

static tu_status add_with_defaults(plugin_selection *ch, const config *c, tu_plugin_kind kind,
                                   const char *name, tu_error *err)
{
    plugin_use use;
    TU_TRY(config_default_use(c, kind, name, ch->arena, &use, err));
    const tu_plugin *about = &use.plugin->about;
    bool needs_options = kind == TU_PLUGIN_SOURCE || kind == TU_PLUGIN_SINK;
    for (const tu_option *o = about->options; o->name; o++)
        needs_options |= (o->flags & TU_OPT_REQUIRED) != 0;
    if (needs_options || (about->validate && about->validate(use.config, err) != TU_OK)) {
        tu_error_fill(err, TU_E_INVALID, "%s does not use the %s \"%s\"", c->file,
                      plugin_kind_name(kind), name);
        return tu_error_hint(err, "Add it to the configuration, with its options.");
    }
    TU_PUSH(ch->uses, ch->count, use);
    return TU_OK;
}

/* `word` is KIND or KIND-NAME. */
static tu_status select_plugins(plugin_selection *ch, const config *c, const char *word,
                                tu_error *err)
{
    size_t length = strcspn(word, "-"), before = ch->count;
    const char *name = word[length] ? word + length + 1 : NULL;
    for (tu_plugin_kind kind = TU_PLUGIN_SOURCE; kind <= TU_PLUGIN_VERIFIER; kind++) {
        const char *kind_name = plugin_kind_name(kind);
        if (strlen(kind_name) != length || strncmp(word, kind_name, length) != 0)
            continue;
        add_configured(ch, c, kind, name);
        if (ch->count > before)
            return TU_OK;
        if (name)
            return add_with_defaults(ch, c, kind, name, err);
        tu_error_fill(err, TU_E_INVALID, "%s names no %s", c->file, kind_name);
        return tu_error_hint(err, "Say which one to check: %s-NAME.", kind_name);
    }
    tu_error_fill(err, TU_E_INVALID, "\"%s\" is not a kind of plugin, and does not begin with one",
                  word);
    return tu_error_hint(err,
                         "Write source, parser, transform, sink or verifier, or KIND-NAME, such "
                         "as sink-csv.");
}

static tu_status read_flags(const call *c, const plugin_selection *ch, conform_request *request,
                            tu_buffer *ddl, tu_error *err)
{
    const plugin *source = request->config->source.plugin;
    request->dialect = c->from ? c->from : source->source.dialect;
    if (c->time && tu_duration_parse(c->time, &request->listen_ms, err) != TU_OK)
        return tu_error_wrap(err, "--for");
    if (!c->ddl)
        return TU_OK;
    request->ddl = ddl;
    if (!tu_buffer_add_file(ddl, c->ddl))
        return tu_error_set(err, TU_E_INVALID, "cannot read %s: %s", c->ddl, strerror(errno));
    for (size_t i = 0; i < ch->count && !request->dialect; i++)
        if (ch->uses[i].plugin->about.kind == TU_PLUGIN_TRANSFORM) {
            tu_error_fill(err, TU_E_INVALID, "the source has no dialect in which to read %s",
                          c->ddl);
            return tu_error_hint(err, "Name one, such as --from postgres.");
        }
    return TU_OK;
}

int command_conform(const call *c)
{
    conform_request request = {pipeline_context(c->pipeline)->config, .only = c->only,
                               .listen_ms = LISTEN_MS};
    plugin_selection ch = {.arena = tu_arena_new()};
    size_t counts[CONFORM_RESULTS] = {0};
    tu_buffer ddl = {0};
    tu_error err = {0};
    tu_status st = TU_OK;
    for (size_t i = 0; i < c->count && st == TU_OK; i++)
        st = select_plugins(&ch, request.config, c->words[i], &err);
    if (st == TU_OK)
        st = read_flags(c, &ch, &request, &ddl, &err);
    for (size_t i = 0; i < ch.count && st == TU_OK; i++) {
        const tu_plugin *about = &ch.uses[i].plugin->about;
        request.use = &ch.uses[i];
        printf("%s %s %s\n", plugin_kind_name(about->kind), about->name, about->version);
        st = conform_run(&request, print_result, counts, &err);
        putchar('\n');
    }
    if (st == TU_OK)
        printf("%zu passed, %zu skipped, %zu failed.\n", counts[CONFORM_PASS], counts[CONFORM_SKIP],
               counts[CONFORM_FAIL]);
    tu_buffer_free(&ddl);
    tu_arena_free(ch.arena);
    free(ch.uses);
    return st == TU_OK && counts[CONFORM_FAIL] ? EXIT_DIFFERENT : cli_exit_status(st, &err);
}
