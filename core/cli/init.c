/* `trueup init`: a first configuration, from URLs alone. */
#include "cli/cli.h"
#include "util/text.h"

#include <ctype.h>
#include <stdlib.h>

static bool handles_url(const tu_plugin *about, const char *url)
{
    if (!url)
        return about->folder_option != NULL;
    size_t length = strcspn(url, ":");
    for (const char *at = about->url_schemes; at && *at; at += strspn(at, " ")) {
        size_t size = strcspn(at, " ");
        if (size == length && strncasecmp(at, url, size) == 0 && strncmp(url + size, "://", 3) == 0)
            return true;
        at += size;
    }
    return false;
}

/* A NULL URL asks for a sink that needs no server. */
static tu_status find_plugin_for_url(loader *l, tu_plugin_kind kind, const char *url,
                                     const tu_plugin **chosen, tu_error *err)
{
    size_t count;
    plugin_name *names = loader_list(l, &count);
    tu_buffer schemes = {0};
    *chosen = NULL;
    for (size_t i = 0; i < count && !*chosen; i++) {
        const plugin *found;
        if (names[i].kind != kind || loader_get(l, kind, names[i].name, &found, err) != TU_OK)
            continue;
        if (found->about.url_schemes)
            tu_buffer_printf(&schemes, " %s", found->about.url_schemes);
        *chosen = handles_url(&found->about, url) ? &found->about : NULL;
    }
    tu_error_fill(err, TU_E_INVALID, "no %s plugin %s", plugin_kind_name(kind),
                  url ? "takes this URL" : "works without a URL");
    tu_error_advise(err, "Give SCHEME://USER@HOST/DATABASE. Installed schemes:%s.",
                    schemes.size ? tu_buffer_text(&schemes) : " none");
    tu_buffer_free(&schemes);
    free(names);
    return *chosen ? TU_OK : TU_E_INVALID;
}

/* The URL's database name, reduced to what is valid in a pipeline's name. */
static char *name_from(const char *url)
{
    tu_buffer rest = {0}, name = {0};
    free(url_take_password(url, &rest));
    const char *host = strstr(tu_buffer_text(&rest), "://");
    const char *at = host ? host + 3 + strcspn(host + 3, "/?") : "";
    for (at += *at == '/'; *at && *at != '?' && name.size < 48; at++)
        tu_buffer_add_char(&name, isalnum((uint8_t)*at) ? (char)tolower((uint8_t)*at) : '_');
    tu_buffer_add_text(&name, name.size ? "" : "main");
    tu_buffer_free(&rest);
    return tu_buffer_take(&name);
}

static void print_server(const char *url, const char *variable)
{
    tu_buffer rest = {0}, escaped = {0}, quoted = {0};
    char *password = url_take_password(url, &rest);
    for (const char *at = tu_buffer_text(&rest); *at; at++) {
        tu_buffer_add_text(&escaped, strncmp(at, "${", 2) == 0 ? "$" : "");
        tu_buffer_add_char(&escaped, *at);
    }
    tu_buffer_add_json(&quoted, tu_buffer_text(&escaped), escaped.size);
    printf("  url: %s\n  %spassword: ${%s}    # or password_file: PATH\n", tu_buffer_text(&quoted),
           password ? "" : "# ", variable);
    if (password)
        fprintf(stderr, "trueup: the password is not written into the file; export it as %s\n",
                variable);
    free(password);
    tu_buffer_free(&rest);
    tu_buffer_free(&escaped);
    tu_buffer_free(&quoted);
}

static void print_config(const call *c, const tu_plugin *source, const tu_plugin *sink)
{
    char *name = name_from(c->words[0]);
    printf("# Save as %s.yaml. Then: trueup check %s.yaml, and trueup run %s.yaml\n"
           "name: \"%s\"\n\nsource:\n  plugin: %s    # more options: trueup plugins %s\n",
           name, name, name, name, source->name, source->name);
    print_server(c->words[0], "SOURCE_PASSWORD");
    printf("\nsink:\n  plugin: %s    # more options: trueup plugins %s\n", sink->name, sink->name);
    if (c->count > 1)
        print_server(c->words[1], "SINK_PASSWORD");
    else
        printf("  %s: ./%s.data    # embedded; read it with trueup query\n", sink->folder_option,
               name);
    puts("\n# Every table is replicated unless you choose:\n# include: [\"public.*\"]\n# exclude: "
         "[\"public.tmp_*\"]\n# tables:\n#   public.orders: {target: ods_orders, exclude_columns: "
         "[internal_note]}");
    free(name);
}

int command_init(const call *c)
{
    loader *l = loader_new(NULL, 0);
    const tu_plugin *source, *sink;
    tu_error err = {0};
    tu_status st = find_plugin_for_url(l, TU_PLUGIN_SOURCE, c->words[0], &source, &err);
    if (st == TU_OK)
        st = find_plugin_for_url(l, TU_PLUGIN_SINK, c->count > 1 ? c->words[1] : NULL, &sink, &err);
    if (st == TU_OK)
        print_config(c, source, sink);
    loader_free(l);
    return cli_exit_status(st, &err);
}
