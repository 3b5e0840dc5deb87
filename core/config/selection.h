/* Which settings apply to a table's name. A restriction is whatever keeps a table's data out of the
 * sink: `exclude`, `exclude_columns`, and a transform with `tables`. */
#ifndef CONFIG_SELECTION_H
#define CONFIG_SELECTION_H

#include "config/config.h"

/* Makes config_table find the entries of `tables`. */
void config_index_tables(config *c);
/* Sets the `letters` of tu_name_fold by which names are compared. TU_E_INVALID if two keys of
 * `tables` then mean the same table. */
tu_status config_set_name_rules(config *c, const char *tables, const char *columns, tu_error *err);
bool config_same_column(const config *c, const char *configured, const char *column);

bool pattern_matches(const config *c, const char *pattern, const char *qualified);
/* Whether it is a mistake that this pattern matches nothing: it has no wildcard, or it looks like a
 * name without a schema or like a regular expression. */
bool pattern_must_match(const char *pattern);
/* Both return false if `patterns` is NULL. patterns_name ignores wildcards: a pattern must name the
 * table literally. */
bool patterns_match(const config *c, const tu_node *patterns, const char *qualified);
bool patterns_name(const config *c, const tu_node *patterns, const char *qualified);

typedef struct pattern_use {
    const char *option; /* as a message names it */
    const tu_node *node;
    const char *text;
    bool restricts;
} pattern_use;

/* Every pattern and table name of the configuration. The caller frees the list. */
pattern_use *config_patterns(const config *c, size_t *count);

bool config_has_restrictions(const config *c);
bool config_restricts(const config *c, const char *qualified);
bool options_exclude_column(const config *c, const table_config *options, const char *column);
/* `options` are the table's, and may be NULL. */
bool transform_applies(const config *c, size_t index, const table_config *options,
                       const char *qualified);

/* The options of a table that also has the restrictions of its `former_names`: their excluded
 * columns, and the transforms that name them without a wildcard. That list ends with NULL, and must
 * last as long as the result. */
const table_config *config_table_inheriting(const config *c, const char *qualified,
                                            const char *const *former_names, tu_arena *arena);
/* The option that restricts the name `other`, and does not restrict this table; or NULL. */
const char *config_lost_restriction(const config *c, const char *other, const table_config *options,
                                    const tu_schema *table);
/* A column that `exclude_columns` names for `other`, and that this table lacks; or NULL. */
const char *config_absent_exclusion(const config *c, const table_config *other,
                                    const tu_schema *table);
/* Whether a table that is renamed from `former` to `qualified` clearly stays excluded. */
bool config_exclusion_follows(const config *c, const char *former, const char *qualified);

#endif
