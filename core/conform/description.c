/* Checks that a plugin's description and flags agree with the callbacks that it has. */
#include "conform/trial.h"

static void validate_options(const tu_option *options)
{
    for (const tu_option *o = options; o->name; o++) {
        if (!o->help || !*o->help)
            trial_fail("the option \"%s\" has no `help`", o->name);
        if (o->fallback && (o->flags & TU_OPT_REQUIRED))
            trial_fail("the option \"%s\" is required, but has a default", o->name);
        for (const tu_option *other = options; other < o; other++)
            if (strcmp(other->name, o->name) == 0 ||
                (other->offset < o->offset + option_room(o->type) &&
                 o->offset < other->offset + option_room(other->type)))
                trial_fail("the options \"%s\" and \"%s\" have the same name or the same offset",
                           other->name, o->name);
    }
}

static void need(bool has, const char *what, const char *wants)
{
    if (!has)
        trial_fail("%s needs %s", what, wants);
}

static void validate_sink(const trial *t)
{
    const tu_sink_ops *ops = &t->plugin->sink;
    tu_sink_traits traits = {.size = sizeof traits};
    trial_enter("traits", NULL);
    ops->traits(t->request->use->config, &traits);
    trial_leave(TU_OK, NULL);
    uint32_t flags = traits.flags;
    need(traits.interval_ms >= 0 && traits.table_interval_ms >= 0 && traits.max_interval_ms >= 0,
         "`traits`", "intervals that are not negative");
    need(ops->apply || (flags & TU_SINK_APPENDS), "a sink without TU_SINK_APPENDS", "`apply`");
    need(!(flags & TU_SINK_ATOMIC) || ops->load_state, "TU_SINK_ATOMIC", "`load_state`");
    need(!ops->load_state || ops->drop_state, "`load_state`", "`drop_state`");
    need(ops->load_state || !(ops->newest_record || ops->take_over),
         "a sink with `newest_record` or `take_over`", "`load_state`");
    need(!(flags & TU_SINK_ROW_IDENTITY) || t->plugin->reader.fetch, "TU_SINK_ROW_IDENTITY",
         "a reader with `fetch`");
    need(!(flags & TU_SINK_SHARES) || ((flags & TU_SINK_VERSIONED) && ops->inspect),
         "TU_SINK_SHARES", "TU_SINK_VERSIONED and `inspect`");
    need(!(flags & TU_SINK_LAST_VALUES) || (flags & TU_SINK_LAST_ROW), "TU_SINK_LAST_VALUES",
         "TU_SINK_LAST_ROW");
    need(!ops->freeze || (ops->thaw && (flags & TU_SINK_VERSIONED)), "`freeze`",
         "`thaw` and TU_SINK_VERSIONED");
}

static void validate_description(trial *t)
{
    const plugin *p = t->plugin;
    need(*p->about.summary && strcmp(p->about.version, "-") != 0, "`trueup plugins`",
         "its `version` and its `summary`");
    validate_options(p->about.options);
    validate_options(p->about.table_options);
    if (p->about.kind == TU_PLUGIN_SINK)
        validate_sink(t);
    if (p->about.kind == TU_PLUGIN_SOURCE)
        need(!p->source.begin_snapshot || p->source.tables, "`begin_snapshot`", "`tables`");
    if (p->about.kind == TU_PLUGIN_VERIFIER)
        need(!p->verifier.hold == !p->verifier.release, "each of `hold` and `release`",
             "the other");
}

const check description_check = {"describes itself", validate_description, NULL, true};
