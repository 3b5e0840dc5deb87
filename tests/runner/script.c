#include "runner/script.h"

/* All that were read. They last as long as the program. */
static scenario **scripts;
static size_t script_count;

const char *script_word(const char **text)
{
    const char *start = *text + strspn(*text, " \n");
    bool quoted = *start == '\'';
    size_t size = strcspn(start += quoted, quoted ? "'" : " \n");
    *text = start + size + (quoted && start[size]);
    *text += strspn(*text, " ");
    return textf("%.*s", (int)size, start);
}

static void add_line(scenario *s, const char *line, unsigned number)
{
    step *last = s->step_count ? &s->steps[s->step_count - 1] : NULL;
    if (!strchr(" >~!", *line)) {
        const char *verb = script_word(&line);
        TU_PUSH(s->steps, s->step_count, ((step){.line = number, .verb = verb, .text = line}));
    } else if (!last || (line[1] && line[1] != ' ')) {
        test_fail("%s:%u: this line belongs to no step", s->file, number);
    } else if (*line == ' ') {
        last->text = textf("%s%s%s", last->text, *last->text ? "\n" : "", line + 2);
    } else if (*line == '>') {
        last->rows = textf("%s%s\n", last->rows ? last->rows : "", line + (line[1] ? 2 : 1));
    } else {
        TU_PUSH(last->parts, last->part_count, line);
    }
}

scenario *script_read(const char *file, size_t *count)
{
    scenario *all = NULL;
    char *rest = file_read(file);
    *count = 0;
    for (unsigned number = 1; rest; number++) {
        const char *line = strsep(&rest, "\n");
        if (strncmp(line, "== ", 3) == 0)
            TU_PUSH(all, *count, ((scenario){.file = file, .name = line + 3}));
        else if (*line && *line != '#' && all)
            add_line(&all[*count - 1], line, number);
        else if (*line && *line != '#')
            test_fail("%s:%u: a step before the first scenario", file, number);
    }
    if (!all)
        test_fail("%s has no scenario", file);
    TU_PUSH(scripts, script_count, all);
    return all;
}
