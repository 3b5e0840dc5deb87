#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/loader.h"
#include "support/test.h"

#define MISFIT "tests/plugins/.libs/misfit.so"

static void place(const char *file, const char *as)
{
    mkdir(scratch("plugins"), 0700);
    unlink(scratch(textf("plugins/%s", as)));
    assert_int_equal(symlink(file, scratch(textf("plugins/%s", as))), 0);
}

/* Gives the refusal, or "" and the plugin. */
static const char *load(tu_plugin_kind kind, const char *name, plugin *copy)
{
    loader *l = loader_new((const char *[]){scratch("plugins")}, 1);
    const plugin *found;
    tu_error err = {0};
    if (loader_get(l, kind, name, &found, &err) == TU_OK && copy)
        *copy = *found;
    loader_free(l);
    return err.status ? textf("%s %s", err.message, err.hint) : "";
}

static const char *load_as(const tu_plugin *description, tu_plugin_kind kind, plugin *copy)
{
    const tu_plugin **place_of_description =
        dlsym(dlopen(built(MISFIT), RTLD_NOW), "misfit_description");
    assert_non_null(place_of_description);
    *place_of_description = description;
    place(built(MISFIT), textf("%s-misfit.so", plugin_kind_name(kind)));
    return load(kind, "misfit", copy);
}

static void never_called(void)
{
    test_fail("the loader called a plugin");
}

/* A table of any kind, with every member set. */
typedef struct any_ops {
    size_t size;
    void (*members[40])(void);
} any_ops;

static tu_plugin sound(tu_plugin_kind kind, any_ops *ops)
{
    ops->size = sizeof *ops;
    for (size_t i = 0; i < TU_COUNT(ops->members); i++)
        ops->members[i] = never_called;
    if (kind == TU_PLUGIN_SOURCE)
        ((tu_source_ops *)ops)->reader = NULL, ((tu_source_ops *)ops)->begin_snapshot = NULL;
    if (kind == TU_PLUGIN_SOURCE)
        ((tu_source_ops *)ops)->follows_tables = false;
    if (kind == TU_PLUGIN_SINK)
        ((tu_sink_ops *)ops)->reader = NULL;
    return (tu_plugin){TU_PLUGIN_HEADER, .kind = kind,
                       .name = "misfit", .open = (__typeof__(((tu_plugin *)0)->open))never_called,
                       .close = free,    .ops = ops};
}

static void each_kind_loads_only_if_it_is_complete(void **state)
{
    (void)state;
    for (tu_plugin_kind kind = TU_PLUGIN_SOURCE; kind <= TU_PLUGIN_VERIFIER; kind++) {
        any_ops ops;
        tu_plugin about = sound(kind, &ops);
        assert_string_equal(load_as(&about, kind, NULL), "");
        ops.size = sizeof ops.size;
        expect_text(load_as(&about, kind, NULL),
                    textf("lacks a member that every %s must have", plugin_kind_name(kind)));
    }
}

static void nothing_is_read_beyond_an_older_plugins_size(void **state)
{
    any_ops ops;
    tu_plugin about = sound(TU_PLUGIN_SINK, &ops);
    plugin loaded = {0};
    (void)state;
    about.url_schemes = "beyond";
    about.size = offsetof(tu_plugin, options);
    ops.size = offsetof(tu_sink_ops, abort);
    assert_string_equal(load_as(&about, TU_PLUGIN_SINK, &loaded), "");
    assert_non_null(loaded.sink.commit);
    assert_null(loaded.sink.abort);
    assert_null(loaded.about.url_schemes);
}

static void open_and_close_are_left_out_together(void **state)
{
    any_ops ops;
    tu_plugin about = sound(TU_PLUGIN_TRANSFORM, &ops);
    plugin loaded = {0};
    tu_host host = {0};
    void *handle;
    tu_error err;
    (void)state;
    about.open = NULL;
    expect_text(load_as(&about, TU_PLUGIN_TRANSFORM, NULL), "lacks a member");
    about.close = NULL;
    assert_string_equal(load_as(&about, TU_PLUGIN_TRANSFORM, &loaded), "");
    if (!loaded.about.open || loaded.about.open(&host, &ops, &handle, &err) != TU_OK)
        test_fail("it cannot be opened");
    assert_ptr_equal(((tu_context *)handle)->host, &host);
    assert_ptr_equal(((tu_context *)handle)->config, &ops);
    loaded.about.close(handle);
}

static void another_api_is_refused(void **state)
{
    any_ops ops;
    tu_plugin about = sound(TU_PLUGIN_SINK, &ops);
    (void)state;
    about.abi_minor++;
    expect_text(load_as(&about, TU_PLUGIN_SINK, NULL), "Upgrade trueup");
    about.abi_minor = 0;
    about.abi_major++;
    expect_text(load_as(&about, TU_PLUGIN_SINK, NULL), "was built for plugin API 2.0");
    about.abi_major = 0;
    expect_text(load_as(&about, TU_PLUGIN_SINK, NULL), "Build the plugin again");
}

static void a_foreign_file_is_refused(void **state)
{
    any_ops ops;
    tu_plugin about = sound(TU_PLUGIN_PARSER, &ops);
    (void)state;
    expect_text(load_as(&about, TU_PLUGIN_SINK, NULL), "holds the parser plugin \"misfit\"");
    expect_text(load_as(NULL, TU_PLUGIN_SINK, NULL), "is not a trueup plugin");
    place(built(".libs/libtrueup.so"), "sink-library.so");
    expect_text(load(TU_PLUGIN_SINK, "library", NULL), "is not a trueup plugin");
    place(in_sources("LICENSE"), "sink-text.so");
    expect_text(load(TU_PLUGIN_SINK, "text", NULL), "It must be a shared object");
}

static void a_missing_plugin_names_the_folders_and_the_others(void **state)
{
    (void)state;
    place(built(MISFIT), "transform-other.so");
    const char *refusal = load(TU_PLUGIN_TRANSFORM, "absent", NULL);
    expect_text(refusal,
                textf("there is no transform plugin \"absent\" in %s", scratch("plugins")));
    expect_text(refusal, "other");
    expect_text(load(TU_PLUGIN_TRANSFORM, "../plugins/transform-other", NULL), "there is no");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_loads_only_if_it_is_complete),
        cmocka_unit_test(nothing_is_read_beyond_an_older_plugins_size),
        cmocka_unit_test(open_and_close_are_left_out_together),
        cmocka_unit_test(another_api_is_refused),
        cmocka_unit_test(a_foreign_file_is_refused),
        cmocka_unit_test(a_missing_plugin_names_the_folders_and_the_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
