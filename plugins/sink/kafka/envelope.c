/* The parts of a value other than its rows: the `source` block, the operation and the
 * timestamps. */
#include "sink/kafka/format.h"

#include "common/kafka/debezium.h"

#include <stdlib.h>

typedef enum fact {
    FACT_NOTHING,
    /* These are the same for all of a table's events. */
    FACT_NULL,
    FACT_ZERO,
    FACT_EMPTY,
    FACT_VERSION,
    FACT_CONNECTOR,
    FACT_PREFIX,
    FACT_DATABASE,
    FACT_SPACE,
    FACT_TABLE,
    /* These differ from event to event. */
    FACT_OP,
    FACT_DELETED,
    FACT_SNAPSHOT,
    FACT_SEQUENCE,
    FACT_TRANSACTION,
    FACT_LSN,
    FACT_POS,
    FACT_MADE_MS,
    FACT_MADE_US,
    FACT_MADE_NS,
    FACT_NOW_MS,
    FACT_NOW_US,
    FACT_NOW_NS
} fact;

typedef struct member {
    const char *name, *type;
    bool optional;
    fact fact;
    char only; /* the first letter of the one connector that has it */
} member;

static const member of_source[] = {
    {"version", "string", false, FACT_VERSION},
    {"connector", "string", false, FACT_CONNECTOR},
    {"name", "string", false, FACT_PREFIX},
    {"ts_ms", "int64", false, FACT_MADE_MS},
    {"snapshot", "string", true, FACT_SNAPSHOT},
    {"db", "string", false, FACT_DATABASE},
    {"sequence", "string", true, FACT_SEQUENCE, 'p'},
    {"sequence", "string", true, FACT_NULL, 'm'},
    {"ts_us", "int64", true, FACT_MADE_US},
    {"ts_ns", "int64", true, FACT_MADE_NS},
    {"schema", "string", false, FACT_SPACE, 'p'},
    {"table", "string", false, FACT_TABLE, 'p'},
    {"txId", "int64", true, FACT_TRANSACTION, 'p'},
    {"lsn", "int64", true, FACT_LSN, 'p'},
    {"xmin", "int64", true, FACT_NULL, 'p'},
    {"origin", "string", true, FACT_NULL, 'p'},
    {"origin_lsn", "int64", true, FACT_NULL, 'p'},
    {"table", "string", true, FACT_TABLE, 'm'},
    {"server_id", "int64", false, FACT_ZERO, 'm'},
    {"gtid", "string", true, FACT_NULL, 'm'},
    {"file", "string", false, FACT_EMPTY, 'm'},
    {"pos", "int64", false, FACT_POS, 'm'},
    {"row", "int32", false, FACT_ZERO, 'm'},
    {"thread", "int64", true, FACT_NULL, 'm'},
    {"query", "string", true, FACT_NULL, 'm'},
};

static const member of_envelope[] = {
    {"op", "string", false, FACT_OP},
    {"ts_ms", "int64", true, FACT_NOW_MS},
    {"ts_us", "int64", true, FACT_NOW_US},
    {"ts_ns", "int64", true, FACT_NOW_NS},
};

typedef struct script_step {
    tu_buffer bytes;
    fact fact;
} script_step;

typedef struct planning {
    const format *format;
    const table_location *where;
    const char *connector;
    script *script;
} planning;

/* Any other source is presented as PostgreSQL, so that consumers find the fields that they know. */
static const char *connector_for(const char *dialect)
{
    return tu_text_equal(dialect, "mysql") ? "mysql" : "postgresql";
}

static pen pen_of(const planning *pl)
{
    script *s = pl->script;
    if (!s->count || s->steps[s->count - 1].fact)
        TU_PUSH(s->steps, s->count, ((script_step){0}));
    return (pen){&s->steps[s->count - 1].bytes, pl->format->avro};
}

static const char *text_of(const planning *pl, fact f)
{
    const table_location *w = pl->where;
    switch (f) {
    case FACT_VERSION:
        return "trueup " PACKAGE_VERSION;
    case FACT_CONNECTOR:
        return pl->connector;
    case FACT_PREFIX:
        return pl->format->prefix;
    case FACT_DATABASE:
        return w->database ? w->database : w->table->space;
    case FACT_SPACE:
        return w->table->space;
    default:
        return f == FACT_TABLE ? w->table->name : "";
    }
}

static void plan_member(const planning *pl, json_t *fields, member m, bool is_first)
{
    pen p = pen_of(pl);
    bool is_snapshot = m.fact == FACT_SNAPSHOT;
    json_t *node = !is_snapshot
                       ? schema_node(m.type, m.optional, NULL, NULL)
                       : schema_node(m.type, true, DEBEZIUM "data.Enum",
                                     json_pack("{ss}", "allowed",
                                               "true,first,first_in_data_collection,"
                                               "last_in_data_collection,last,false,incremental"));
    if (is_snapshot)
        json_object_set_new(node, "default", json_string("false"));
    schema_add(fields, m.name, node);
    pen_mark(p, is_first ? "" : ",");
    if (!p.avro)
        pen_string(p, m.name, strlen(m.name));
    pen_mark(p, ":");
    if (m.optional)
        pen_option(p, m.fact != FACT_NULL, is_snapshot);
    if (m.fact >= FACT_OP)
        pl->script->steps[pl->script->count - 1].fact = m.fact;
    else if (m.fact == FACT_ZERO)
        pen_int(p, 0);
    else if (m.fact != FACT_NULL)
        pen_string(p, text_of(pl, m.fact), strlen(text_of(pl, m.fact)));
}

static bool belongs(const member *m, const char *connector)
{
    return !m->only || m->only == *connector;
}

static void plan_envelope(const planning *pl, json_t *fields)
{
    json_t *inner = json_array(), *block = json_array();
    char *name = tu_format(DEBEZIUM "connector.%s.Source", pl->connector);
    pen_mark(pen_of(pl), ",\"source\":{");
    for (size_t i = 0; i < TU_COUNT(of_source); i++)
        if (belongs(&of_source[i], pl->connector))
            plan_member(pl, inner, of_source[i], !i);
    schema_add(fields, "source", schema_struct(inner, false, name, 1));
    free(name);

    schema_add(block, "id", schema_node("string", false, NULL, NULL));
    schema_add(block, "total_order", schema_node("int64", false, NULL, NULL));
    schema_add(block, "data_collection_order", schema_node("int64", false, NULL, NULL));
    schema_add(fields, "transaction", schema_struct(block, true, "event.block", 1));
    pen_mark(pen_of(pl), "},\"transaction\":");
    pen_option(pen_of(pl), false, false);
    for (size_t i = 0; i < TU_COUNT(of_envelope); i++)
        plan_member(pl, fields, of_envelope[i], false);
}

/* For an entry of `add_fields`: op, table, source.ts_ms or any of them with :NAME. */
static const member *find_member(const char *entry, const char *connector)
{
    static const char inside[] = "source.";
    bool is_inside = strncmp(entry, inside, strlen(inside)) == 0;
    const char *name = entry + (is_inside ? strlen(inside) : 0);
    size_t size = strcspn(name, ":"), outer = TU_COUNT(of_envelope);
    for (size_t i = is_inside ? outer : 0; i < outer + TU_COUNT(of_source); i++) {
        const member *m = i < outer ? &of_envelope[i] : &of_source[i - outer];
        if (strlen(m->name) == size && memcmp(m->name, name, size) == 0 && belongs(m, connector))
            return m;
    }
    return NULL;
}

tu_status envelope_check(const format *fm, const char *dialect, tu_error *err)
{
    for (size_t i = 0; fm->add_fields && i < fm->add_fields->count; i++)
        if (!find_member(fm->add_fields->items[i]->text, connector_for(dialect))) {
            tu_error_fill(err, TU_E_INVALID,
                          "\"add_fields\" names \"%s\", which this source's events lack",
                          fm->add_fields->items[i]->text);
            return tu_error_hint(err,
                                 "Use op, ts_ms, or a field of the source block, such as table "
                                 "or source.ts_ms.");
        }
    return TU_OK;
}

static void plan_added(const planning *pl, json_t *fields, const char *entry)
{
    const member *known = find_member(entry, pl->connector);
    const char *colon = strchr(entry, ':');
    if (!known)
        return;
    char *name = tu_format("__%s", colon ? colon + 1 : entry);
    for (char *dot = name; !colon && (dot = strchr(dot, '.'));)
        *dot = '_';
    plan_member(pl, fields, (member){name, known->type, true, known->fact},
                !json_array_size(fields));
    free(name);
}

void envelope_plan(const format *fm, const table_location *w, json_t *fields, script *s)
{
    const planning pl = {fm, w, connector_for(w->dialect), s};
    if (!fm->unwrap)
        plan_envelope(&pl, fields);
    if (fm->unwrap && fm->rewrite_deletes)
        plan_member(&pl, fields, (member){"__deleted", "string", true, FACT_DELETED},
                    !json_array_size(fields));
    for (size_t i = 0; fm->unwrap && fm->add_fields && i < fm->add_fields->count; i++)
        plan_added(&pl, fields, fm->add_fields->items[i]->text);
    pen_mark(pen_of(&pl), fm->value_schemas ? "}}" : "}");
}

/* Writes `sequence`: the log offsets of the transaction and of the change, which sort in commit
 * order. */
static void put_sequence(pen p, const tu_origin *origin)
{
    size_t start = p.out->size;
    const char *quote = p.avro ? "\"" : "\\\"";
    pen text = {p.out, false};
    pen_raw(p, "\"[", 2);
    for (int i = 0; i < 2; i++) {
        pen_mark(text, quote);
        add_digits(p.out, i ? origin->change_offset : origin->log_offset, 1);
        pen_mark(text, quote);
        pen_mark(text, i ? "]" : ",");
    }
    /* Avro has the length in place of the quotes. It is below 64, so it takes one byte. */
    if (p.avro)
        p.out->data[start] = (char)(2 * (p.out->size - start - 1));
    pen_mark(p, "\"");
}

static void put_fact(pen p, fact f, const event *e)
{
    const tu_origin *origin = e->origin;
    bool holds = e->op == (f == FACT_DELETED ? 'd' : 'r');
    int64_t time = f < FACT_NOW_MS && origin->commit_time ? origin->commit_time : e->now;
    switch (f) {
    case FACT_OP:
        pen_string(p, &e->op, 1);
        break;
    case FACT_DELETED:
    case FACT_SNAPSHOT:
        pen_string(p, holds ? "true" : "false", holds ? 4 : 5);
        break;
    case FACT_SEQUENCE:
        put_sequence(p, origin);
        break;
    case FACT_TRANSACTION:
        pen_int(p, (int64_t)origin->transaction);
        break;
    case FACT_LSN:
    case FACT_POS:
        pen_int(p, (int64_t)(origin->change_offset ? origin->change_offset : origin->log_offset));
        break;
    default:
        pen_int(p, f == FACT_MADE_MS || f == FACT_NOW_MS   ? time / 1000
                   : f == FACT_MADE_US || f == FACT_NOW_US ? time
                                                           : (int64_t)((uint64_t)time * 1000));
    }
}

void script_run(const script *s, pen p, const event *e)
{
    for (const script_step *step = s->steps; step < s->steps + s->count; step++) {
        if (step->bytes.size)
            pen_raw(p, step->bytes.data, step->bytes.size);
        if (step->fact)
            put_fact(p, step->fact, e);
    }
}

void script_free(script *s)
{
    for (size_t i = 0; i < s->count; i++)
        tu_buffer_free(&s->steps[i].bytes);
    free(s->steps);
}
