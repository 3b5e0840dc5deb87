/* The configuration file. No file is read and no plugin is loaded, whatever it names. */
#include "config/config.h"
#include "fuzz/fuzz.h"
#include "util/log.h"

#include <errno.h>

#define FILE_NAME "fuzz.yaml"

static fuzz_bytes contents;
static size_t problems;

bool __wrap_tu_buffer_add_file(tu_buffer *buffer, const char *path)
{
    errno = ENOENT;
    if (strcmp(path, FILE_NAME) == 0)
        tu_buffer_add(buffer, contents.data, contents.size);
    else if (strstr(path, "secret"))
        tu_buffer_add_text(buffer, "\xEF\xBB\xBFhidden\r\n");
    else
        return false;
    return true;
}

/* The real one keeps each secret for as long as the process lasts. */
void secret_add(const char *secret)
{
    REQUIRE(secret);
}

typedef struct settings {
    const char *url, *password, *path;
    int64_t count;
    const tu_node *map;
} settings;

#define AT(member) .offset = offsetof(settings, member)

static const tu_option options[] = {
    {"url", TU_OPT_URL, AT(url)},
    {"password", TU_OPT_STRING, TU_OPT_SECRET, AT(password)},
    {"path", TU_OPT_PATH, AT(path)},
    {"count", TU_OPT_INT, AT(count), .fallback = "1", .min = -5, .max = 5},
    {"map", TU_OPT_MAP, AT(map)},
    {0},
};

static tu_status validate(const void *given, tu_error *err)
{
    const settings *s = given;
    REQUIRE(s->count >= -5 && s->count <= 5 && (!s->path || *s->path == '/'));
    return s->url && s->path ? tu_error_set(err, TU_E_INVALID, "one of them is enough") : TU_OK;
}

/* The loader, with one plugin of each kind. */
loader *loader_new(const char *const *folders, size_t count)
{
    for (size_t i = 0; i < count; i++)
        REQUIRE(*folders[i] == '/');
    return NULL;
}

void loader_free(loader *l)
{
    (void)l;
}

const char *plugin_kind_name(tu_plugin_kind kind)
{
    return kind == TU_PLUGIN_SINK ? "sink" : "plugin";
}

tu_status loader_get(loader *l, tu_plugin_kind kind, const char *name, const plugin **found,
                     tu_error *err)
{
    static const plugin any = {{.options = options,
                                .config_size = sizeof(settings),
                                .validate = validate,
                                .table_options = options,
                                .table_config_size = sizeof(settings)}};
    (void)l;
    (void)kind;
    *found = &any;
    return strcmp(name, "any") == 0 ? TU_OK : tu_error_set(err, TU_E_INVALID, "there is none");
}

static void note(tu_report *report, tu_finding finding, const char *message, const char *remedy,
                 const char *sql)
{
    (void)report;
    (void)remedy;
    (void)sql;
    REQUIRE(strncmp(message, FILE_NAME ":", strlen(FILE_NAME ":")) == 0);
    problems += finding == TU_FINDING_PROBLEM;
}

/* The engine relies on all of this in a file without a mistake. */
static void require_whole(const config *c)
{
    REQUIRE(c->name && *c->name && !strchr(c->name, '/') && *c->state_dir == '/');
    REQUIRE(c->source.plugin && c->sink.plugin && c->memory_limit >= 16 << 20);
    REQUIRE(c->parallelism >= 1 && c->split_rows >= 1 && c->max_rate >= 0);
    REQUIRE((c->start == START_POSITION) == (c->start_position != NULL));
    REQUIRE(c->verify.minute >= -1 && c->verify.minute < 24 * 60);
    REQUIRE(!c->control.listen || c->control.is_loopback || c->control.token);
    for (size_t i = 0; i < c->table_count; i++)
        REQUIRE(config_table(c, c->tables[i].name) == &c->tables[i]);
    config_selects(c, "public.orders");
    fuzz_reached();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The variables are the same everywhere, and none of the user's can get into a log. */
    if (!contents.data)
        REQUIRE(clearenv() == 0 && setenv("SET", "a: ${b}", 1) == 0 && setenv("EMPTY", "", 1) == 0);
    contents = (fuzz_bytes){(const char *)data, size};
    problems = 0;
    config *c = config_load(FILE_NAME, &(tu_report){sizeof(tu_report), note});
    REQUIRE(c->mistakes == problems);
    if (!c->mistakes)
        require_whole(c);
    config_free(c);
    return 0;
}
