/* Debezium chooses tables by regular expressions, and trueup by globs. */
#include "import/importer.h"

#include <ctype.h>
#include <stdlib.h>

enum { MAX_GLOBS = 256, LONGEST_GLOB = 512, MOST_REPEATS = 16, MAX_DEPTH = 8 };

typedef struct scan {
    importer *im;
    const char *at;
    glob_fidelity glob_fidelity;
} scan;

static texts only(scan *s, const char *glob)
{
    texts one = {0};
    texts_add(s->im, &one, glob);
    return one;
}

static texts give_up(scan *s)
{
    s->glob_fidelity = GLOBS_NONE;
    s->at = "";
    return (texts){0};
}

/* Each of `fronts` followed by each of `backs`. */
static texts join(scan *s, texts fronts, texts backs)
{
    texts all = {0};
    if (fronts.count * backs.count > MAX_GLOBS)
        return give_up(s);
    for (size_t i = 0; i < fronts.count * backs.count; i++) {
        const char *glob = tu_arena_format(s->im->arena, "%s%s", fronts.items[i / backs.count],
                                           backs.items[i % backs.count]);
        if (strlen(glob) > LONGEST_GLOB)
            return give_up(s);
        texts_add(s->im, &all, glob);
    }
    return all;
}

static texts either(scan *s, texts some, texts more)
{
    for (size_t i = 0; i < more.count; i++)
        texts_add(s->im, &some, more.items[i]);
    return some.count > MAX_GLOBS ? give_up(s) : some;
}

/* After the backslash, as it would stand between brackets. NULL if it is not known. */
static const char *escaped(scan *s)
{
    char c = *s->at;
    s->at += c != '\0';
    if (c == 'd' || c == 'w')
        return c == 'd' ? "0-9" : "A-Za-z0-9_";
    return ispunct((uint8_t)c) ? tu_arena_format(s->im->arena, "\\%c", c) : NULL;
}

static texts read_class(scan *s)
{
    tu_buffer glob = {0};
    const char *part = "";
    while (part && *s->at && !strchr("[]&", *s->at)) {
        if (*s->at++ != '\\')
            tu_buffer_add(&glob, s->at - 1, 1);
        else if ((part = escaped(s)))
            tu_buffer_add_text(&glob, part);
    }
    const char *inside = keep(s->im, &glob);
    if (!part || *s->at != ']' || !*inside || *inside == '!')
        return give_up(s);
    s->at++;
    return only(s, tu_arena_format(s->im->arena, "[%s]", inside));
}

static texts read_choice(scan *s, int depth);

static texts read_atom(scan *s, int depth)
{
    const char *start = s->at++;
    if (*start == '(') {
        s->at += strncmp(s->at, "?:", 2) == 0 ? 2 : 0;
        texts inside = depth < MAX_DEPTH ? read_choice(s, depth + 1) : give_up(s);
        if (*s->at != ')')
            return give_up(s);
        s->at++;
        return inside;
    }
    if (*start == '[')
        return read_class(s);
    if (*start == '\\') {
        const char *part = escaped(s);
        if (!part)
            return give_up(s);
        if (*part != '\\' || strchr("*?[\\", part[1]))
            return only(s, *part == '\\' ? part : tu_arena_format(s->im->arena, "[%s]", part));
        return only(s, part + 1);
    }
    if (*start == '.' && *s->at && strchr("*+?{", *s->at))
        return only(s, "?");
    if (strchr("*+?{", *start) || (*start == '$' && *s->at == '{'))
        return give_up(s);
    while (((uint8_t)*s->at & 0xC0) == 0x80)
        s->at++;
    return only(s, strchr("^$", *start)
                       ? ""
                       : tu_arena_strndup(s->im->arena, start, (size_t)(s->at - start)));
}

static texts repeat(scan *s, texts atom, long least, long most)
{
    texts all = {0}, run = only(s, "");
    if (least < 0 || most < least || most > MOST_REPEATS)
        return give_up(s);
    for (long count = 0; count <= most; count++) {
        all = count >= least ? either(s, all, run) : all;
        run = count < most ? join(s, run, atom) : run;
    }
    return all;
}

static texts read_repeated(scan *s, int depth)
{
    texts atom = read_atom(s, depth);
    char mark = *s->at;
    if (!mark || !strchr("*+?{", mark))
        return atom;
    s->at++;
    if (mark == '?')
        return repeat(s, atom, 0, 1);
    if (mark == '{') {
        char *end;
        long least = strtol(s->at, &end, 10),
             most = *end == ',' ? strtol(end + 1, &end, 10) : least;
        s->at = end + (*end == '}');
        return *end == '}' && most ? repeat(s, atom, least, most) : give_up(s);
    }
    s->at += *s->at == '?';
    if (atom.count != 1 || strcmp(atom.items[0], "?") != 0)
        s->glob_fidelity = TU_MAX(s->glob_fidelity, GLOBS_WIDER);
    return mark == '*' ? only(s, "*") : join(s, atom, only(s, "*"));
}

static texts read_choice(scan *s, int depth)
{
    texts all = {0};
    for (;; s->at++) {
        texts run = only(s, "");
        while (*s->at && *s->at != '|' && *s->at != ')')
            run = join(s, run, read_repeated(s, depth));
        all = either(s, all, run);
        if (*s->at != '|')
            return all;
    }
}

glob_fidelity globs_from_regex(importer *im, const char *regex, texts *globs)
{
    scan s = {im, strncmp(regex, "(?i)", 4) == 0 ? regex + 4 : regex, GLOBS_EXACT};
    texts found = strlen(regex) > 8 * LONGEST_GLOB ? give_up(&s) : read_choice(&s, 0);
    if (*s.at || s.glob_fidelity == GLOBS_NONE)
        return GLOBS_NONE;
    for (size_t i = 0; i < found.count; i++)
        if (*found.items[i])
            texts_add(im, globs, found.items[i]);
    return s.glob_fidelity;
}

bool is_glob(const char *text)
{
    return strpbrk(text, "*?[\\");
}

const char *glob_schema(importer *im, const char *glob)
{
    size_t size = strcspn(glob, ".");
    if (!glob[size] && *glob == '*')
        return "*";
    return tu_arena_strndup(im->arena, glob, size - (!glob[size] && size && glob[size - 1] == '*'));
}

const char *glob_table(const char *glob)
{
    const char *dot = strchr(glob, '.');
    return dot ? dot + 1 : *glob == '*' ? glob : "*";
}
