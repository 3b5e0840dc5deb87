/* Sends each row to the schema and table that its fields or its metadata name. */
#include "transform/route/template.h"

#include <pthread.h>
#include <stdlib.h>

enum { LONGEST_NAME = 1000 };

enum { SCOPE_SOURCE, SCOPE_TARGET };

typedef struct config {
    const char *schema, *table, *otherwise;
    int64_t max_targets;
    bool bare_names;
    int key_scope;
} config;

/* The state of routing one batch. */
typedef struct routing {
    const tu_host *host;
    const config *config;
    const tu_batch *batch;
    name_template space, name;
    tu_buffer target; /* the two names, each with its NUL */
    tu_map index;
    tu_batch **parts;
    size_t count;
    bool moves;  /* a row may replace one in another table */
    char *scope; /* if so: the key prefix of the state records that list those tables */
} routing;

#define AT(member) .offset = offsetof(config, member)

static const tu_option options[] = {
    {"table", TU_OPT_STRING, AT(table), .fallback = "{@table}",
     .help = "The table's name, with {FIELD} for a value and {@NAME} for metadata."},
    {"schema", TU_OPT_STRING, AT(schema),
     .help = "The table's schema, as a template too. Default: its current schema."},
    {"bare_names", TU_OPT_BOOL, AT(bare_names), .fallback = "false",
     .help = "Targets leave the schema out of their names, as they do for the default schema."},
    {"otherwise", TU_OPT_STRING, AT(otherwise),
     .help = "The table for rows that lack a value for the name. Default: such a row is an error."},
    {"max_targets", TU_OPT_INT, AT(max_targets), .fallback = "100", .min = 1,
     .help = "How many distinct tables rows may ever be routed to. One more is an error."},
    {"key_scope", TU_OPT_CHOICE, AT(key_scope), .fallback = "source",
     .choices = (const char *const[]){"source", "target", NULL},
     .help = "Where a record's key is unique. With source, a record that goes to another table is "
             "deleted from its earlier one. With target, two tables may have the same key."},
    {0},
};

static tu_status read_templates(routing *r, tu_arena *arena, const config *c,
                                const tu_schema *schema, tu_error *err)
{
    TU_TRY(template_read(arena, c->schema ? c->schema : "{@schema}", schema, &r->space, err));
    return template_read(arena, c->table, schema, &r->name, err);
}

static tu_status validate(const void *settings, tu_error *err)
{
    routing r = {0};
    tu_arena *arena = tu_arena_new();
    tu_status st = read_templates(&r, arena, settings, NULL, err);
    template_free(&r.space);
    template_free(&r.name);
    tu_arena_free(arena);
    return st;
}

static char *route_key(const config *c)
{
    return tu_name_qualify(c->schema ? c->schema : "", c->table);
}

/* The count is kept in the state, so that it holds for all handles, and across restarts. */
static tu_status count_target(const routing *r, const char *qualified, tu_error *err)
{
    static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;
    const tu_host *host = r->host;
    char *route = route_key(r->config);
    char *key = tu_format("%s/%s", route, qualified);
    pthread_mutex_lock(&counting);
    char *known = host->recall(host, key), *total = host->recall(host, route);
    long long count = total ? strtoll(total, NULL, 10) : 0;
    bool fits = known || count < r->config->max_targets;
    if (fits && !known) {
        char *next = tu_format("%lld", count + 1);
        host->remember(host, key, next);
        host->remember(host, route, next);
        free(next);
    }
    pthread_mutex_unlock(&counting);
    free(known);
    free(total);
    free(key);
    free(route);
    if (fits)
        return TU_OK;
    tu_error_fill(err, TU_E_TABLE, "with %.300s there would be more tables than \"max_targets\"",
                  qualified);
    return tu_error_hint(err, "Raise \"max_targets\", if the name is right.");
}

static tu_status add_part(routing *r, const char *space, const char *name, bool counts,
                          tu_error *err)
{
    const tu_schema *from = r->batch->schema;
    bool moves = strcmp(space, from->space) != 0;
    uint32_t flags = from->flags & ~(uint32_t)(moves ? TU_SCHEMA_HOME : 0);
    tu_schema *schema = tu_schema_new(space, name,
                                      flags | (r->config->bare_names ? TU_SCHEMA_HOME : 0U) |
                                          (r->moves ? TU_SCHEMA_MOVES : 0U));
    for (size_t i = 0; i < from->column_count; i++)
        tu_schema_add_copy(schema, from->columns[i]);
    for (size_t i = 0; i < from->key_count; i++)
        tu_schema_add_key(schema, from->key[i]);
    TU_PUSH(r->parts, r->count, tu_batch_new(schema));
    tu_status st = counts ? count_target(r, schema->qualified, err) : TU_OK;
    if (st == TU_OK && counts && r->scope) {
        char *key = tu_format("%s%s", r->scope, schema->qualified),
             *known = r->host->recall(r->host, key);
        if (!known)
            r->host->remember(r->host, key, "1");
        free(known);
        free(key);
    }
    tu_schema_unref(schema);
    return st;
}

/* Finds or adds the output batch for the names in `r->target`. */
static tu_status batch_for_target(routing *r, bool counts, tu_batch **part, tu_error *err)
{
    const char *space = tu_buffer_text(&r->target);
    int64_t *index = tu_map_put(&r->index, r->target.data, r->target.size);
    if (*index < 0) {
        *index = (int64_t)r->count;
        TU_TRY(add_part(r, space, space + strlen(space) + 1, counts, err));
    }
    *part = r->parts[*index];
    return TU_OK;
}

/* Records of two source tables share one key space, unless the templates keep the tables apart, as
 * {@table} does. The tables of a database never share one. */
static char *find_scope(const routing *r)
{
    tu_buffer fixed = {0};
    char *route = route_key(r->config);
    if (r->batch->schema->flags & TU_SCHEMA_DRIFTS) {
        template_add_fixed(&r->space, r->batch, &fixed);
        template_add_fixed(&r->name, r->batch, &fixed);
    } else {
        tu_buffer_add_text(&fixed, r->batch->schema->qualified);
    }
    char *scope =
        fixed.size ? tu_format("%s#%s/", route, tu_buffer_text(&fixed)) : tu_format("%s/", route);
    tu_buffer_free(&fixed);
    free(route);
    return scope;
}

static void add_empty_part(routing *r, const char *space, const char *name)
{
    tu_batch *unused;
    r->target.size = 0;
    tu_buffer_printf(&r->target, "%s%c%s", space, '\0', name);
    batch_for_target(r, false, &unused, &(tu_error){0});
}

/* The engine looks for a key's earlier row in each table that has an output batch, so every known
 * target gets one. */
static void add_known_targets(routing *r)
{
    tu_buffer names = {0};
    r->host->recall_keys(r->host, r->scope, &names);
    /* A database's table may have targets from before they were listed by scope. The engine skips
     * those of other tables. */
    if (!(r->batch->schema->flags & TU_SCHEMA_DRIFTS)) {
        char *route = route_key(r->config), *all = tu_format("%s/", route);
        r->host->recall_keys(r->host, all, &names);
        free(all);
        free(route);
    }
    for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
        tu_schema *known = tu_schema_for_name(names.data + at);
        add_empty_part(r, known->space, known->name);
        tu_schema_unref(known);
    }
    if (r->config->otherwise)
        add_empty_part(r, r->batch->schema->space, r->config->otherwise);
    tu_buffer_free(&names);
}

static bool is_fixed(const routing *r)
{
    return template_is_fixed(&r->space) && template_is_fixed(&r->name);
}

static tu_status find_part(routing *r, size_t row, tu_batch **part, tu_error *err)
{
    const config *c = r->config;
    tu_buffer *target = &r->target;
    target->size = 0;
    const char *lacking = template_fill(&r->space, r->batch, row, target);
    tu_buffer_add_char(target, '\0');
    lacking = lacking ? lacking : template_fill(&r->name, r->batch, row, target);
    bool is_lost = lacking || target->size > LONGEST_NAME;
    if (is_lost && !c->otherwise) {
        if (lacking)
            tu_error_fill(err, TU_E_TABLE,
                          "a row has no value in \"%s\" from which to build its table's name",
                          lacking);
        else
            tu_error_fill(err, TU_E_TABLE, "a name has more than %d bytes", LONGEST_NAME);
        return tu_error_hint(err, "Set \"otherwise\" to a table for such rows.");
    }
    if (is_lost) {
        target->size = 0;
        tu_buffer_printf(target, "%s%c%s", r->batch->schema->space, '\0', c->otherwise);
    }
    return batch_for_target(r, !is_lost && !is_fixed(r), part, err);
}

static tu_status route_rows(routing *r, tu_error *err)
{
    const tu_batch *batch = r->batch;
    tu_batch *part = NULL, *last = NULL;
    if (is_fixed(r)) {
        TU_TRY(find_part(r, 0, &part, err));
        tu_batch_append(part, batch, 0, batch->rows);
        return TU_OK;
    }
    if (r->moves &&
        (batch->rows ? batch->ops[0] != TU_OP_COPY : batch->schema->flags & TU_SCHEMA_MOVES))
        add_known_targets(r);
    for (size_t row = 0; row < batch->rows; row++, last = part) {
        /* A delete may have only its key. Sent to any one table, the engine applies it to all the
         * others. */
        if (r->moves && batch->ops[row] == TU_OP_DELETE) {
            if (r->count)
                tu_batch_append(r->parts[0], batch, row, 1);
            continue;
        }
        if (find_part(r, row, &part, err) != TU_OK)
            return fact_blame(batch, row, err);
        tu_batch_append(part, batch, row, 1);
        if (last && last != part && batch->ops[row - 1] == TU_OP_BEFORE) {
            last->ops[last->rows - 1] = TU_OP_DELETE;
            part->ops[part->rows - 1] = TU_OP_INSERT;
        }
    }
    return TU_OK;
}

static tu_status apply(void *handle, const tu_batch *batch, tu_transform_output *output,
                       tu_error *err)
{
    const tu_context *self = handle;
    routing r = {self->host, self->config, batch};
    tu_arena *arena = tu_arena_new();
    tu_status st = read_templates(&r, arena, r.config, batch->schema, err);
    const tu_schema *schema = batch->schema;
    r.moves =
        (schema->flags & TU_SCHEMA_MOVES) ||
        ((schema->flags & TU_SCHEMA_INSERTS_ONLY) && schema->key_count &&
         r.config->key_scope == SCOPE_SOURCE &&
         (template_can_split_key(&r.space, schema) || template_can_split_key(&r.name, schema)));
    r.scope = st == TU_OK && r.moves ? find_scope(&r) : NULL;
    if (st == TU_OK)
        st = route_rows(&r, err);
    for (size_t i = 0; i < r.count; i++) {
        if (st == TU_OK)
            output->emit(output, r.parts[i]);
        else
            tu_batch_free(r.parts[i]);
    }
    free(r.parts);
    free(r.scope);
    tu_map_free(&r.index);
    tu_buffer_free(&r.target);
    template_free(&r.space);
    template_free(&r.name);
    tu_arena_free(arena);
    return st;
}

const tu_plugin *tu_plugin_describe(void)
{
    static const tu_transform_ops ops = {
        .size = sizeof ops, .apply = apply, .routes = true, .flags = TU_TRANSFORM_PASSES_ABSENT};
    static const tu_plugin plugin = {
        TU_PLUGIN_HEADER,
        .kind = TU_PLUGIN_TRANSFORM,
        .name = "route",
        .version = PACKAGE_VERSION,
        .summary = "Chooses each row's table by its fields or its metadata",
        .ops = &ops,
        .options = options,
        .config_size = sizeof(config),
        .validate = validate,
    };
    return &plugin;
}
