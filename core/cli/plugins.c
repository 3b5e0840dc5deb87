/* `trueup plugins`: the list, one plugin's options, and the reference page. */
#include "cli/cli.h"
#include "config/reading.h"

#include <stdlib.h>

static void print_options(const tu_option *options, bool markdown)
{
    if (markdown && options->name)
        puts("| Key | Value | Default | Meaning |\n|---|---|---|---|");
    for (const tu_option *o = options; o->name; o++) {
        tu_buffer type = {0};
        option_describe_type(&type, o);
        const char *fallback = o->fallback ? o->fallback : "";
        const char *required = o->flags & TU_OPT_REQUIRED ? "required" : "";
        if (markdown)
            printf("| `%s` | %s | %s%s | %s", o->name, tu_buffer_text(&type), required, fallback,
                   o->help ? o->help : "");
        else
            printf("  %s (%s%s%s%s%s)\n      %s", o->name, tu_buffer_text(&type),
                   *required ? "; " : "", required, *fallback ? "; default " : "", fallback,
                   o->help ? o->help : "");
        if (o->flags & TU_OPT_SECRET)
            printf(" `%s_file` reads it from a file.", o->name);
        puts(markdown ? " |" : "");
        tu_buffer_free(&type);
    }
}

static void print_plugin(const tu_plugin *about, bool markdown)
{
    const char *kind = plugin_kind_name(about->kind);
    if (markdown)
        printf("\n## %s `%s`\n\n%s.\n\n", kind, about->name, about->summary);
    else
        printf("%s %s %s: %s\n\n", kind, about->name, about->version, about->summary);
    print_options(about->options, markdown);
    if (about->table_options->name) {
        puts("\nIn each entry of `tables`:\n");
        print_options(about->table_options, markdown);
    }
}

static void print_core_reference(void)
{
    puts("# Option reference\n\n"
         "`trueup plugins --markdown` prints this page from the tables that the program reads.");
    for (const config_section *section = config_sections; section->title; section++) {
        printf("\n## %s\n\n", section->title);
        print_options(section->options, true);
    }
}

int command_plugins(const call *c)
{
    bool markdown = c->flags & FLAG_MARKDOWN;
    loader *l = loader_new(NULL, 0);
    size_t count, shown = 0;
    plugin_name *names = loader_list(l, &count);
    int result = EXIT_DONE;
    if (markdown && !c->count)
        print_core_reference();
    for (size_t i = 0; i < count; i++) {
        const plugin *found;
        tu_error err;
        if (c->count && strcmp(names[i].name, c->words[0]) != 0)
            continue;
        shown++;
        if (loader_get(l, names[i].kind, names[i].name, &found, &err) != TU_OK)
            result = cli_exit_status(TU_E_FAILED, &err);
        else if (c->count || markdown)
            print_plugin(&found->about, markdown);
        else
            printf("%-10s %-12s %-8s %s\n", plugin_kind_name(names[i].kind), names[i].name,
                   found->about.version, found->about.summary);
    }
    if (c->count && !shown) {
        fprintf(stderr, "trueup: there is no plugin \"%s\"; `trueup plugins` lists them\n",
                c->words[0]);
        result = EXIT_USAGE;
    }
    free(names);
    loader_free(l);
    return result;
}
