#include "config/selection.h"

#include <fnmatch.h>
#include <stdlib.h>

static bool name_matches(const char *letters, const char *configured, const char *name,
                         bool as_glob)
{
    if (!letters)
        return strcmp(configured, name) == 0 || (as_glob && fnmatch(configured, name, 0) == 0);
    char *folded[] = {tu_name_fold(configured, letters), tu_name_fold(name, letters)};
    bool matches =
        strcmp(folded[0], folded[1]) == 0 || (as_glob && fnmatch(folded[0], folded[1], 0) == 0);
    free(folded[0]);
    free(folded[1]);
    return matches;
}

static bool same_table(const config *c, const char *configured, const char *qualified)
{
    return name_matches(c->table_letters, configured, qualified, false);
}

bool config_same_column(const config *c, const char *configured, const char *column)
{
    return name_matches(c->column_letters, configured, column, false);
}

typedef struct index_entry {
    const char *name; /* folded */
    const table_config *options;
} index_entry;

/* Each catalog poll looks up every table of the source. Another thread may be reading an index, so
 * it is replaced whole and never freed. */
typedef struct table_index {
    const char *letters;
    index_entry *entries; /* by name */
    size_t count;
    bool excludes_columns;
} table_index;

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const index_entry *)a)->name, ((const index_entry *)b)->name);
}

void config_index_tables(config *c)
{
    table_index *index = tu_arena_alloc(c->arena, sizeof *index);
    *index = (table_index){c->table_letters,
                           tu_arena_alloc(c->arena, c->table_count * sizeof(index_entry)),
                           c->table_count};
    for (size_t i = 0; i < index->count; i++) {
        const table_config *t = &c->tables[i];
        char *folded = index->letters ? tu_name_fold(t->name, index->letters) : NULL;
        index->entries[i] = (index_entry){folded ? tu_arena_strdup(c->arena, folded) : t->name, t};
        index->excludes_columns |= t->exclude_columns != NULL;
        free(folded);
    }
    qsort(index->entries, index->count, sizeof(index_entry), compare_entries);
    c->table_index = index;
}

const table_config *config_table(const config *c, const char *qualified)
{
    const table_index *index = c->table_index;
    if (!index)
        return &c->other_tables;
    char *folded = index->letters ? tu_name_fold(qualified, index->letters) : NULL;
    const index_entry *found = bsearch(&(index_entry){folded ? folded : qualified}, index->entries,
                                       index->count, sizeof(index_entry), compare_entries);
    free(folded);
    return found ? found->options : &c->other_tables;
}

tu_status config_set_name_rules(config *c, const char *tables, const char *columns, tu_error *err)
{
    if (!tu_text_equal(tables, c->table_letters)) {
        c->table_letters = tu_arena_strdup(c->arena, tables);
        config_index_tables(c);
    }
    if (!tu_text_equal(columns, c->column_letters))
        c->column_letters = tu_arena_strdup(c->arena, columns);
    const table_index *index = c->table_index;
    for (size_t i = 1; index && i < index->count; i++) {
        const table_config *a = index->entries[i - 1].options, *b = index->entries[i].options;
        if (compare_entries(&index->entries[i - 1], &index->entries[i]) != 0)
            continue;
        tu_error_fill(err, TU_E_INVALID,
                      "\"tables\" has both %s and %s, which are the same table in the source",
                      (a < b ? a : b)->name, (a < b ? b : a)->name);
        return tu_error_hint(err, "Put their options under one name.");
    }
    return TU_OK;
}

static bool has_wildcard(const char *pattern)
{
    return strpbrk(pattern, "*?[") != NULL;
}

bool pattern_matches(const config *c, const char *pattern, const char *qualified)
{
    return name_matches(c->table_letters, pattern, qualified, true);
}

bool pattern_must_match(const char *pattern)
{
    return !has_wildcard(pattern) || strpbrk(pattern, "(){}+$%\\\"` ") ||
           (*pattern != '*' && !strchr(pattern, '.'));
}

bool patterns_match(const config *c, const tu_node *patterns, const char *qualified)
{
    for (size_t i = 0; patterns && i < patterns->count; i++)
        if (pattern_matches(c, patterns->items[i]->text, qualified))
            return true;
    return false;
}

bool patterns_name(const config *c, const tu_node *patterns, const char *qualified)
{
    for (size_t i = 0; patterns && i < patterns->count; i++) {
        const char *pattern = patterns->items[i]->text;
        if (has_wildcard(pattern) ? same_table(c, pattern, qualified)
                                  : pattern_matches(c, pattern, qualified))
            return true;
    }
    return false;
}

bool config_selects(const config *c, const char *qualified)
{
    return (!c->include || patterns_match(c, c->include, qualified)) &&
           !patterns_match(c, c->exclude, qualified);
}

static void add_patterns(pattern_use **uses, size_t *count, const char *option,
                         const tu_node *patterns, bool restricts)
{
    for (size_t i = 0; patterns && i < patterns->count; i++)
        TU_PUSH(*uses, *count,
                ((pattern_use){option, patterns->items[i], patterns->items[i]->text, restricts}));
}

pattern_use *config_patterns(const config *c, size_t *count)
{
    pattern_use *uses = NULL;
    *count = 0;
    add_patterns(&uses, count, "\"include\"", c->include, false);
    add_patterns(&uses, count, "\"exclude\"", c->exclude, true);
    for (size_t i = 0; i < c->transform_count; i++)
        add_patterns(&uses, count, "a transform's \"tables\"", c->transforms[i].tables, true);
    for (size_t i = 0; i < c->table_count; i++) {
        const table_config *t = &c->tables[i];
        TU_PUSH(uses, *count,
                ((pattern_use){"\"tables\"", t->node, t->name, t->exclude_columns != NULL}));
    }
    return uses;
}

bool config_has_restrictions(const config *c)
{
    const table_index *index = c->table_index;
    bool restricts = c->exclude || (index && index->excludes_columns);
    for (size_t i = 0; i < c->transform_count; i++)
        restricts |= c->transforms[i].tables != NULL;
    return restricts;
}

bool config_restricts(const config *c, const char *qualified)
{
    for (size_t i = 0; i < c->transform_count; i++)
        if (patterns_match(c, c->transforms[i].tables, qualified))
            return true;
    return patterns_match(c, c->exclude, qualified) || config_table(c, qualified)->exclude_columns;
}

bool options_exclude_column(const config *c, const table_config *options, const char *column)
{
    const tu_node *excluded = options->exclude_columns;
    for (size_t i = 0; excluded && i < excluded->count; i++)
        if (config_same_column(c, excluded->items[i]->text, column))
            return true;
    return false;
}

bool transform_applies(const config *c, size_t index, const table_config *options,
                       const char *qualified)
{
    const tu_node *tables = c->transforms[index].tables;
    const char *const *former = options ? options->former_names : NULL;
    for (; former && *former; former++)
        if (patterns_name(c, tables, *former))
            return true;
    return !tables || patterns_match(c, tables, qualified);
}

static const tu_node *join_lists(const tu_node *a, const tu_node *b, tu_arena *arena)
{
    if (!a || !b)
        return a ? a : b;
    tu_node *both = tu_arena_alloc(arena, sizeof *both);
    *both = *a;
    both->count = a->count + b->count;
    both->items = tu_arena_alloc(arena, both->count * sizeof(tu_node *));
    for (size_t i = 0; i < both->count; i++)
        both->items[i] = i < a->count ? a->items[i] : b->items[i - a->count];
    return both;
}

const table_config *config_table_inheriting(const config *c, const char *qualified,
                                            const char *const *former_names, tu_arena *arena)
{
    const table_config *own = config_table(c, qualified);
    table_config *options = tu_arena_alloc(arena, sizeof *options);
    *options = *own;
    options->former_names = former_names;
    for (size_t i = 0; former_names[i]; i++) {
        const table_config *former = config_table(c, former_names[i]);
        if (former != own)
            options->exclude_columns =
                join_lists(options->exclude_columns, former->exclude_columns, arena);
    }
    return options;
}

const char *config_lost_restriction(const config *c, const char *other, const table_config *options,
                                    const tu_schema *table)
{
    const table_config *of_other = config_table(c, other);
    if (patterns_match(c, c->exclude, other))
        return "\"exclude\"";
    for (size_t i = 0; i < table->column_count; i++)
        if (options_exclude_column(c, of_other, table->columns[i]->name) &&
            !options_exclude_column(c, options, table->columns[i]->name))
            return "\"exclude_columns\"";
    for (size_t i = 0; i < c->transform_count; i++)
        if (patterns_match(c, c->transforms[i].tables, other) &&
            !transform_applies(c, i, options, table->qualified))
            return "a transform's \"tables\"";
    return NULL;
}

const char *config_absent_exclusion(const config *c, const table_config *other,
                                    const tu_schema *table)
{
    for (size_t i = 0; other->exclude_columns && i < other->exclude_columns->count; i++) {
        const char *name = other->exclude_columns->items[i]->text;
        size_t column = 0;
        while (column < table->column_count &&
               !config_same_column(c, name, table->columns[column]->name))
            column++;
        if (column == table->column_count)
            return name;
    }
    return NULL;
}

bool config_exclusion_follows(const config *c, const char *former, const char *qualified)
{
    return patterns_name(c, c->exclude, former) && !patterns_name(c, c->include, qualified);
}
