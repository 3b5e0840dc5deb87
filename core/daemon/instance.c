#include "daemon/instance.h"

#include <ctype.h>
#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char permissions_hint[] =
    "For the service, give the file the group trueup and the mode 640. Run other commands as root.";

/* Whether `path` is directly inside `folder`, through whatever links. */
static bool is_in_folder(const char *path, const char *folder)
{
    char *copy = tu_strdup(path);
    struct stat a, b;
    bool same = stat(dirname(copy), &a) == 0 && stat(folder, &b) == 0 && a.st_dev == b.st_dev &&
                a.st_ino == b.st_ino;
    free(copy);
    return same;
}

static char *trim(char *text)
{
    char *end = text + strlen(text);
    while (end > text && isspace((uint8_t)end[-1]))
        *--end = '\0';
    return text + strspn(text, " \t");
}

/* Returns what is wrong with the line, or NULL. The message never quotes the line, which may hold a
 * secret. */
static const char *read_line(char *line)
{
    static const char prefix[] = "export ";
    if (strchr(line, '\r'))
        return "a line must end with a line feed";
    if (!*line || *line == '#')
        return NULL;
    char *value = line + (strncmp(line, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0);
    char *name = trim(strsep(&value, "=")), *at = name;
    while (isalnum((uint8_t)*at) || *at == '_')
        at++;
    if (!value || at == name || *at)
        return "this is not NAME=VALUE";
    value = trim(value);
    if (*value == '"' || *value == '\'') {
        char *last = value + strlen(value) - 1;
        if (last == value || *last != *value)
            return "a value that begins with a quote must end with it";
        *last = '\0';
        value++;
    } else if (strstr(value, " #") || strstr(value, "\t#")) {
        return "put a comment on a line of its own, or a value that holds \" #\" in quotes";
    }
    return setenv(name, value, 1) == 0 ? NULL : strerror(errno);
}

/* Returns the number of errors. */
static size_t read_variables(const char *path, tu_report *report)
{
    static const char bom[] = "\xEF\xBB\xBF";
    tu_buffer text = {0};
    size_t mistakes = 0, number = 0;
    if (!tu_buffer_add_file(&text, path) && errno != ENOENT) {
        tu_report_add(report, TU_FINDING_PROBLEM, errno == EACCES ? permissions_hint : NULL, NULL,
                      "%s: cannot read it: %s", path, strerror(errno));
        mistakes++;
    } else if (strlen(tu_buffer_text(&text)) != text.size) {
        tu_report_add(report, TU_FINDING_PROBLEM, "Save it as UTF-8.", NULL,
                      "%s: it contains a NUL byte", path);
        mistakes++;
    }
    char *all = tu_buffer_take(&text), *rest = mistakes ? NULL : all;
    if (rest && strncmp(rest, bom, strlen(bom)) == 0)
        rest += strlen(bom);
    while (rest) {
        const char *wrong = read_line(trim(strsep(&rest, "\n")));
        number++;
        if (wrong)
            tu_report_add(report, TU_FINDING_PROBLEM, NULL, NULL, "%s:%zu: %s", path, number,
                          wrong);
        mistakes += wrong != NULL;
    }
    free(all);
    return mistakes;
}

static bool become_owner_of(const char *folder)
{
    struct stat about;
    if (geteuid() != 0 || stat(folder, &about) != 0 || about.st_uid == 0)
        return true;
    const struct passwd *user = getpwuid(about.st_uid);
    gid_t group = user ? user->pw_gid : about.st_gid;
    return setenv("HOME", user ? user->pw_dir : folder, 1) == 0 &&
           (user ? initgroups(user->pw_name, group) : setgroups(0, NULL)) == 0 &&
           setgid(group) == 0 && setuid(about.st_uid) == 0;
}

static void warn_unless_readable(const char *path, tu_report *report)
{
    if (access(path, R_OK) != 0 && errno == EACCES)
        tu_report_add(report, TU_FINDING_WARNING, permissions_hint, NULL,
                      "%s: the service cannot read it", path);
}

/* `init` puts an embedded sink's data beside the file, where the service cannot write. */
static void check_data_folder(const service_folders *folders, config *c, tu_report *report)
{
    const tu_plugin *sink = &c->sink.plugin->about;
    for (const tu_option *o = sink->options; o->name; o++) {
        if (o->type != TU_OPT_PATH || !tu_text_equal(o->name, sink->folder_option))
            continue;
        const char *path;
        memcpy(&path, (const char *)c->sink.config + o->offset, sizeof path);
        if (!path || !is_in_folder(path, folders->configs))
            continue;
        tu_report_add(report, TU_FINDING_PROBLEM,
                      tu_arena_format(c->arena, "Write \"%s: %s/%s.data\".", o->name,
                                      folders->states, c->name),
                      NULL, "%s: the sink's data would lie in %s, where the service cannot write",
                      c->file, folders->configs);
        c->mistakes++;
        c->sink.plugin = NULL;
    }
}

static void use_service_state_dir(const service_folders *folders, config *c, const char *variables,
                                  tu_report *report)
{
    const char *usual = tu_arena_format(c->arena, "%s.state", c->name);
    if (is_in_folder(c->state_dir, folders->configs) &&
        strcmp(strrchr(c->state_dir, '/') + 1, usual) == 0)
        c->state_dir = tu_arena_format(c->arena, "%s/%s", folders->states, usual);
    if (!is_in_folder(c->state_dir, folders->states))
        return;
    if (!become_owner_of(folders->states)) {
        tu_report_add(report, TU_FINDING_PROBLEM, "Run the command as that user.", NULL,
                      "cannot become the owner of %s: %s", folders->states, strerror(errno));
        c->mistakes++;
    }
    warn_unless_readable(c->file, report);
    warn_unless_readable(variables, report);
}

config *instance_load_from(const service_folders *folders, const char *file, tu_report *report)
{
    if (!is_in_folder(file, folders->configs))
        return config_load(file, report);
    const char *dot = strrchr(file, '.');
    size_t stem = dot && !strchr(dot, '/') ? (size_t)(dot - file) : strlen(file);
    char *variables = tu_format("%.*s.env", (int)stem, file);
    size_t mistakes = read_variables(variables, report);
    config *c = config_load(file, report);
    c->mistakes += mistakes;
    if (c->name && c->sink.plugin)
        check_data_folder(folders, c, report);
    if (c->name && c->state_dir)
        use_service_state_dir(folders, c, variables, report);
    free(variables);
    return c;
}

/* These folders ignore the install prefix, as systemd's StateDirectory does. */
config *instance_load(const char *file, tu_report *report)
{
    return instance_load_from(&(service_folders){"/etc/trueup", "/var/lib/trueup"}, file, report);
}
