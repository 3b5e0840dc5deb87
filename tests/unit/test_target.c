/* The planners and the layout cache that the sinks with tables share. */
#include "common/target/cache.h"
#include "common/target/plan.h"
#include "support/test.h"

#include <stdlib.h>

/* From words such as "1*id:int32": the column's id, * for a key column or ! for one that the sink
 * keeps, its name, and a type unless that is int32. NULL gives NULL. */
static tu_schema *schema_from(const char *words)
{
    if (!words)
        return NULL;
    tu_schema *schema = tu_schema_new("", "t", 0);
    for (char *rest = textf("%s", words), *word; (word = strsep(&rest, " ")) && *word;) {
        uint32_t id = (uint32_t)strtoul(word, &word, 0);
        char prefix = *word;
        word += strspn(word, "*!");
        const char *name = strsep(&word, ":");
        tu_type type;
        assert_int_equal(tu_type_parse(word ? word : "int32", &type, &(tu_error){0}), TU_OK);
        tu_schema_add(schema, name, NULL, id, type)->flags = prefix == '!' ? TU_COLUMN_KEPT : 0;
        if (prefix == '*')
            tu_schema_add_key(schema, schema->column_count - 1);
    }
    return schema;
}

static void change_free(const tu_change *change)
{
    tu_schema_unref(change->before);
    tu_schema_unref(change->after);
}

static const char *first_eight(tu_arena *arena, const char *name)
{
    return tu_arena_format(arena, "%.8s", name);
}

static const char *short_name(tu_arena *arena, const tu_schema *schema, size_t index)
{
    return first_eight(arena, schema->columns[index]->name);
}

static const char *null_flag(tu_arena *arena, const tu_schema *schema, size_t index)
{
    const tu_column *column = schema->columns[index];
    return column->type.array ? tu_arena_format(arena, "%s__null", column->name) : NULL;
}

/* A table is its columns' names, each between spaces. */
static bool has_column(const void *table, const char *name)
{
    return strstr(table, textf(" %s ", name));
}

static const target_dialect plain = {.has_column = has_column},
                            old_order = {.modifies_in_old_order = true},
                            cutting = {short_name, null_flag, first_eight, has_column};

static const char *print_steps(const tu_change *change, const column_step *steps)
{
    static const char *const verbs[] = {[STEP_KEEP] = "keep",
                                        [STEP_DROP] = "drop",
                                        [STEP_RENAME] = "rename",
                                        [STEP_MODIFY] = "modify",
                                        [STEP_ADD] = "add"};
    const char *text = "";
    for (const column_step *s = steps; s->kind; s++) {
        assert_true(!s->was || s->was == change->before->columns[s->old_index]);
        assert_true(!s->now || s->now == change->after->columns[s->new_index]);
        text = textf("%s%s%s %s>%s", text, *text ? ", " : "", verbs[s->kind],
                     s->was ? s->was->name : "", s->now ? s->now->name : "");
    }
    return text;
}

static void an_alter_is_planned_by_column_id(void **state)
{
    static const struct {
        const target_dialect *dialect;
        const char *before, *after, *steps;
    } cases[] = {
        {&plain, "", "", ""},
        {&plain, NULL, "1a 2b", "add >a, add >b"},
        {&plain, "1a 2b", "1a", "drop b>, modify a>a"},
        {&plain, "1a 2!b", "1a", "keep b>, modify a>a"},
        {&plain, "1a", "1b", "rename a>b, modify a>b"},
        {&plain, "1a", "2a", "drop a>, add >a"},
        {&plain, "1a 2b", "2a 1b", "rename a>b, rename b>a, modify b>a, modify a>b"},
        {&plain, "1a 2b", "3c 2b 1a", "add >c, modify b>b, modify a>a"},
        {&old_order, "1a 2b", "3c 2b 1a", "modify a>a, modify b>b, add >c"},
        {&old_order, "1a 2b 3c", "1x 3y",
         "rename a>x, modify a>x, drop b>, rename c>y, modify c>y"},
        {&cutting, "1long_name", "1long_named", "modify long_name>long_named"},
    };
    tu_arena *arena = tu_arena_new();
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        tu_change change = {.before = schema_from(cases[i].before),
                            .after = schema_from(cases[i].after)};
        assert_string_equal(print_steps(&change, alter_plan(cases[i].dialect, arena, &change)),
                            cases[i].steps);
        change_free(&change);
    }
    tu_arena_free(arena);
}

static void a_kept_name_is_free_in_the_table_and_the_schema(void **state)
{
    static const struct {
        const target_dialect *dialect;
        const char *table, *after, *name, *kept;
    } cases[] = {
        {&plain, " v ", "1v", "v", "v__kept"},
        {&plain, " v v__kept ", "1v", "v", "v__kept__kept"},
        {&plain, " v ", "1v 2v__kept", "v", "v__kept__kept"},
        {&cutting, " note ", "1note", "note", "note__ke"},
    };
    tu_arena *arena = tu_arena_new();
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        tu_change change = {.after = schema_from(cases[i].after)};
        assert_string_equal(
            alter_kept_name(cases[i].dialect, arena, &change, cases[i].table, cases[i].name),
            cases[i].kept);
        change_free(&change);
    }
    tu_arena_free(arena);
}

static void old_rows_are_joined_only_by_a_key_that_means_the_same(void **state)
{
    static const struct {
        const char *before, *after;
        uint32_t unseen;
        bool keeps_key, joins, last_is_unchanged;
    } cases[] = {
        {NULL, "1*id 2v", 0, true, true, true},
        {"1*id 2v", "2w 1*key", TU_UNSEEN_VALUES, true, true, true},
        {"1*id", "1*id:int64", 0, true, true, false},
        {"1*id:int64", "1*id", 0, true, false, false},
        {"1*id", "1*id:text", 0, true, false, false},
        {"1*id", "1*id", TU_UNSEEN_KEYS, true, false, true},
        {"1*id", "2*id", 0, false, false, false},
        {"1*a 2b", "1*a 2*b", 0, false, false, true},
        {"1*a 2*b", "1*a 2b", 0, false, false, true},
        {"1*a 2*b", "2*b 1*a", 0, false, false, true},
        {"1a", "1a", 0, true, false, true},
        {NULL, "1a 0xFFFFFF00*hash", 0, true, false, true},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        tu_change change = {.before = schema_from(cases[i].before),
                            .after = schema_from(cases[i].after),
                            .unseen = cases[i].unseen};
        const tu_column *last = change.after->columns[change.after->column_count - 1];
        if (shadow_keeps_key(&change) != cases[i].keeps_key ||
            shadow_joins_by_key(&change) != cases[i].joins ||
            !shadow_unchanged_column(&change, last) == cases[i].last_is_unchanged)
            test_fail("case %zu, to \"%s\"", i, cases[i].after);
        change_free(&change);
    }
}

static void a_column_is_sink_only_unless_the_source_fills_it(void **state)
{
    static const struct {
        const target_dialect *dialect;
        const char *schema, *name;
        uint32_t id; /* 0 for none */
    } cases[] = {
        {&plain, NULL, "a", 0},
        {&plain, "1a 2b", "b", 2},
        {&plain, "1a 2!b", "b", 0},
        {&plain, "1a:text[]", "a__null", 0},
        {&cutting, "1a:text[]", "a__null", 1},
        {&cutting, "1a", "a__null", 0},
        {&cutting, "1long_name", "long_nam", 1},
        {&cutting, "1long_name", "long_name", 0},
    };
    tu_arena *arena = tu_arena_new();
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        tu_schema *schema = schema_from(cases[i].schema);
        const tu_column *found =
            shadow_source_column(cases[i].dialect, arena, schema, cases[i].name);
        if ((found ? found->id : 0) != cases[i].id)
            test_fail("case %zu, \"%s\"", i, cases[i].name);
        tu_schema_unref(schema);
    }
    tu_arena_free(arena);
}

/* A layout here is the number of times that it was released. */
static void count_release(void *layout)
{
    ++*(int *)layout;
}

static void a_layout_is_found_only_for_its_table_and_binding(void **state)
{
    tu_schema *first = schema_from("1a"), *second = schema_from("1a");
    const tu_target targets[] = {{.name = "t", .stored = first},
                                 {.name = "t", .stored = first, .shadow = true},
                                 {.name = "t", .stored = first, .frozen = true},
                                 {.name = "u", .stored = first}};
    const tu_target rebound = {.name = "t", .stored = second};
    int layouts[TU_COUNT(targets)] = {0}, next = 0;
    layout_cache cache = {0};
    (void)state;
    for (size_t i = 0; i < TU_COUNT(targets); i++) {
        assert_null(layout_cache_find(&cache, &targets[i]));
        layout_cache_put(&cache, &targets[i], &layouts[i], count_release);
    }
    for (size_t i = 0; i < TU_COUNT(targets); i++)
        assert_ptr_equal(layout_cache_find(&cache, &targets[i]), &layouts[i]);

    assert_null(layout_cache_find(&cache, &rebound));
    layout_cache_put(&cache, &rebound, &next, count_release);
    assert_ptr_equal(layout_cache_find(&cache, &rebound), &next);
    assert_null(layout_cache_find(&cache, &targets[0]));
    assert_int_equal(layouts[0], 1);

    layout_cache_expire(&cache);
    assert_null(layout_cache_find(&cache, &rebound));
    assert_int_equal(next, 0);

    layout_cache_free(&cache);
    assert_int_equal(next, 1);
    for (size_t i = 0; i < TU_COUNT(targets); i++)
        assert_int_equal(layouts[i], 1);
    tu_schema_unref(first);
    tu_schema_unref(second);
}

static void a_table_may_gain_only_the_allowed_flags(void **state)
{
    static const struct {
        const char *actual;
        uint32_t actual_flags, bound_flags, extra_flags;
        bool matches;
    } cases[] = {
        {"1a", TU_COLUMN_UTF8, TU_COLUMN_UTF8, 0, true},
        {"1a:int64", 0, 0, 0, false},
        {"1a", TU_COLUMN_UTF8, 0, 0, false},
        {"1a", TU_COLUMN_UTF8, 0, TU_COLUMN_UTF8, true},
        {"1a", 0, TU_COLUMN_UTF8, TU_COLUMN_UTF8, false},
    };
    (void)state;
    for (size_t i = 0; i < TU_COUNT(cases); i++) {
        tu_schema *actual = schema_from(cases[i].actual), *bound = schema_from("1a");
        actual->columns[0]->flags = cases[i].actual_flags;
        bound->columns[0]->flags = cases[i].bound_flags;
        if (layout_matches(actual, bound, cases[i].extra_flags) != cases[i].matches)
            test_fail("case %zu", i);
        tu_schema_unref(actual);
        tu_schema_unref(bound);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_alter_is_planned_by_column_id),
        cmocka_unit_test(a_kept_name_is_free_in_the_table_and_the_schema),
        cmocka_unit_test(old_rows_are_joined_only_by_a_key_that_means_the_same),
        cmocka_unit_test(a_column_is_sink_only_unless_the_source_fills_it),
        cmocka_unit_test(a_layout_is_found_only_for_its_table_and_binding),
        cmocka_unit_test(a_table_may_gain_only_the_allowed_flags)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
