/* The Altinity ClickHouse sink connector, and its checksum tool. */
#include "import/importer.h"

#define EVERY_CHANGE "trueup replicates every change"

static const rule sink_rules[] = {
    {"clickhouse.server.user clickhouse.user", AS_TEXT, "sink/user"},
    {"clickhouse.server.pass clickhouse.server.password", AS_SECRET, "sink/password"},
    {"persist.raw.bytes", AS_CHOICE, "sink/binary_handling", "false true=bytes"},
    {"binary.handling.mode", AS_CHOICE, "sink/binary_handling", "bytes hex=hex base64=base64"},
    {"auto.create.tables.replicated", AS_CHOICE, "sink/replicated", "false true=true"},
    {"buffer.flush.time.ms", AS_MILLISECONDS, "batch/max_interval", .min = 1},
    {"clamp.out.of.range", AS_CHOICE, "on_unfit_value", "false true=clamp"},
    {"disable.drop.truncate", AS_CHOICE, "schema_changes/truncate", "false true=keep"},
    {"auto.create.tables", AS_CHOICE, "schema_changes/create_table", "true false=keep"},
    UNSUPPORTED("disable.ddl", "false", "\"schema_changes\" says what to do with each kind of DDL"),
    UNSUPPORTED("schema.evolution", "true",
                "trueup adds new columns, unless \"schema_changes\" says keep"),
    UNSUPPORTED("ignore_delete", "false",
                "trueup replicates deletes, and a repair removes such rows too"),
    UNSUPPORTED("skipped.operations", "none", EVERY_CHANGE),
    UNSUPPORTED(
        "clickhouse.datetime.timezone", "UTC Etc/UTC",
        "a column for times without a zone must be in UTC; `trueup check` names the others"),
    UNSUPPORTED("metrics.enable metrics.port", "false",
                "set \"listen\" under \"control\" for /metrics"),
    UNSUPPORTED("skip_replica_start", "false",
                "`trueup run` starts at once; `trueup pause` pauses it"),
    UNSUPPORTED("replica.status.view", "",
                "that view will no longer be updated; `trueup status` shows the lag"),
    UNSUPPORTED("store.kafka.metadata store.raw.data replication.history.enable", "false",
                "trueup fills only the source's columns, and those of the transform metadata"),
    UNSUPPORTED("decimal.handling.mode time.precision.mode interval.handling.mode",
                "precise adaptive*",
                "trueup writes each value in the type of its column; verify the tables first"),
    {"snowflake.id enable.snapshot.ddl thread.pool.size buffer.* batch.max.records "
     "sink.connector.max.queue.size single.threaded restart.event.loop* cli.port "
     "connection.pool.* bigint.unsigned.handling.mode",
     NEEDLESS},
    {0},
};

static const rule checksum_rules[] = {
    {"checksum.tier1_threshold checksum.tier1_max_rows checksum.medium_table_threshold", AS_NUMBER,
     "checksum/tier1_threshold"},
    {"checksum.tier2_threshold checksum.tier2_max_rows checksum.large_table_threshold", AS_NUMBER,
     "checksum/tier2_threshold"},
    {"checksum.threads", AS_NUMBER, "verify/parallelism", .min = 1, .max = 64},
    {"*auto_diff.max_divergent_rows", AS_NUMBER, "auto_diff/max_divergent_rows", .min = 1,
     .max = 100000},
    {"*auto_diff.num_chunks", AS_NUMBER, "auto_diff/num_chunks", .min = 2, .max = 1000},
    {"*auto_diff.max_depth", AS_NUMBER, "auto_diff/max_depth", .min = 1, .max = 60},
    {"*auto_diff.timeout_seconds", AS_NUMBER, "auto_diff/timeout_seconds", .min = 1,
     .max = 1000000},
    UNSUPPORTED("checksum.include_floating_point_columns checksum.include_json_columns", "true",
                "trueup compares every column that \"skip_columns\" does not name"),
    UNSUPPORTED("checksum.alert_count_delta_*", "0", "any difference fails a table"),
    UNSUPPORTED("*auto_diff.output_dir *auto_diff.output_format", "",
                "`trueup verify` prints its report, as JSON with --json"),
    UNSUPPORTED("*auto_diff.per_column_diff", "true",
                "`trueup verify --no-values` leaves the values out"),
    UNSUPPORTED("checksum.wal_replay_pause", "false", "it needs a standby, in pg_wal_pause_host"),
    UNSUPPORTED("checksum.skip_columns checksum.skip_table_columns", "",
                "list the columns under each table's name"),
    {"checksum.snapshot_mode checksum.chunk_size checksum.threads_per_table checksum.lsn_* "
     "checksum.exclude_ch_columns *auto_diff.per_row_threshold connector.offset_*",
     NEEDLESS},
    {0},
};

static const rule flush_rules[] = {
    {"checksum.flush_connector.flush_url checksum.flush_url", AS_URL, "checksum/flush_url"},
    {"checksum.flush_connector.resume_url checksum.resume_url", AS_URL, "checksum/resume_url"},
    {"checksum.flush_connector.timeout", AS_SECONDS, "checksum/url_timeout", .min = 1},
    {0},
};

/* The checksum tool's own connection settings, which are not needed once the connector's have been
 * imported. */
static const rule checksum_connection_rules[] = {
    {"checksum.flush_connector.* source.postgres.* clickhouse.host clickhouse.port "
     "clickhouse.database clickhouse.password clickhouse.secure",
     NEEDLESS},
    {0},
};

static const char *tool_schema(importer *im, const char *home)
{
    const char *schema = take(im, "source.postgres.schema");
    return schema ? schema : home ? home : "public";
}

static const char *qualified(importer *im, const char *schema, const char *table)
{
    return strchr(table, '.') ? table : tu_arena_format(im->arena, "%s.%s", schema, table);
}

static void read_skips(importer *im, const char *schema)
{
    static const char *const fronts[] = {"checksum.skip_columns.", "checksum.skip_table_columns."};
    texts tables = texts_split(im, take(im, "checksum.skip_tables"), ',');
    for (size_t i = 0; i < tables.count; i++)
        tables.items[i] = qualified(im, schema, tables.items[i]);
    result_set_list(im, "checksum/skip_tables", tables);
    for (size_t i = 0; i < TU_COUNT(fronts); i++)
        for (entry *e = im->entries; e < im->entries + im->count; e++) {
            if (e->status != ENTRY_PENDING || strncmp(e->key, fronts[i], strlen(fronts[i])) != 0)
                continue;
            e->status = ENTRY_IMPORTED;
            json_object_set_new(result_map(im, "checksum/skip_columns"),
                                qualified(im, schema, e->key + strlen(fronts[i])),
                                result_list(im, texts_split(im, e->value, ',')));
        }
}

static void read_standby(importer *im)
{
    const char *url = json_string_value(json_object_get(result_map(im, "source"), "url"));
    const char *sign = url ? strchr(url, '@') : NULL, *path = sign ? strchr(sign, '/') : NULL;
    if (!is_set(im, "checksum.wal_replay_pause", "true") || !path ||
        !peek(im, "checksum.pg_wal_pause_host") || strncmp(url, "postgres", 8) != 0)
        return;
    take(im, "checksum.wal_replay_pause");
    result_set(im, "verify/wal_pause", "true");
    result_set(im, "source/read_url",
               tu_arena_format(im->arena, "%.*s%s%s", (int)(sign + 1 - url), url,
                               url_host(im, take(im, "checksum.pg_wal_pause_host"),
                                        take(im, "checksum.pg_wal_pause_port source.postgres.port "
                                                 "database.port")),
                               path));
}

/* Moves the section of a verifier's options into the list. */
static void list_verifier(importer *im, json_t *list, const char *name)
{
    json_t *verifier = json_pack("{s:s}", "plugin", name);
    json_object_update(verifier, json_object_get(im->result, name));
    json_object_del(im->result, name);
    json_array_append_new(list, verifier);
}

static void read_verifiers(importer *im, const char *home)
{
    static const char diffs[] = "checksum.auto_diff.enabled auto_diff.enabled";
    bool flushes = !is_set(im, "checksum.flush_connector.enabled", "false");
    read_skips(im, tool_schema(im, home));
    read_standby(im);
    if (is_set(im, "checksum.flush_connector.enabled", "true")) {
        take(im, "checksum.flush_connector.enabled");
        result_set(im, "checksum/flush_url", "http://localhost:7008/flush");
        result_set(im, "checksum/resume_url", "http://localhost:7008/resume");
    }
    if (flushes)
        rules_apply(im, "", flush_rules);
    rules_apply(im, "", checksum_rules);
    rules_apply(im, "", checksum_connection_rules);
    bool has_diff = !is_set(im, diffs, "false");
    take(im, diffs);
    const json_t *checksum = json_object_get(im->result, "checksum");
    if (json_object_get(checksum, "tier1_threshold") ||
        json_object_get(checksum, "tier2_threshold"))
        add_task(im,
                 "large tables are compared in full; the thresholds count only with `tiers: true`");
    if (has_diff && !checksum && !json_object_get(im->result, "auto_diff"))
        return;
    json_t *list = json_array();
    list_verifier(im, list, "checksum");
    if (has_diff)
        list_verifier(im, list, "auto_diff");
    json_object_del(im->result, "auto_diff");
    json_object_set_new(im->result, "verifiers", list);
}

/* The template's text for a schema, or for the transform route if that is "{@schema}". */
static const char *fill_template(importer *im, const char *schema)
{
    const char *template = take(im, "clickhouse.common.schema.template");
    const char *open = template ? strstr(template, "{{") : NULL;
    const char *close = open ? strstr(open, "}}") : NULL;
    if (!close)
        return template ? template : tu_arena_format(im->arena, "__%s__", schema);
    return tu_arena_format(im->arena, "%.*s%s%s", (int)(open - template), template, schema,
                           close + 2);
}

/* The connector names ClickHouse's database after the source's. */
static const char *target_database(importer *im, const origin *from)
{
    const char *name = take(im, "clickhouse.server.database clickhouse.database");
    const char *prefix = take(im, "clickhouse.common.database.prefix");
    texts pairs = texts_split(im, take(im, "clickhouse.database.override.map"), ',');
    bool is_given = name;
    name = name ? name : from ? from->database : NULL;
    for (size_t i = 0; i < pairs.count; i++) {
        texts pair = texts_split(im, pairs.items[i], ':');
        if (pair.count == 2 &&
            (from ? strcmp(pair.items[0], from->database) == 0 : pairs.count == 1))
            name = pair.items[1];
        else
            mark_not_imported(im, "clickhouse.database.override.map",
                              "a pipeline fills one database, and uses only that entry");
    }
    if (from && is_given && !pairs.count && strcmp(name, from->database) != 0 &&
        peek(im, "clickhouse.server.database"))
        add_task(im,
                 "newer releases of the connector ignore clickhouse.server.database. If the "
                 "tables are in %s, make that the sink's \"database\"",
                 from->database);
    if (!name)
        return take_or_ask(im, "", "SINK_DATABASE", "the database of the connector's tables");
    bool has_suffix = is_set(im, "clickhouse.database.schema.suffix", "true");
    take(im, "clickhouse.database.schema.suffix");
    if (has_suffix) {
        mark_not_imported(
            im, "clickhouse.database.schema.suffix",
            "a pipeline fills one database; give each schema its own, with \"include\"");
        return take_or_ask(im, "", "SINK_DATABASE", "the database of the connector's tables");
    }
    return tu_arena_format(im->arena, "%s%s", prefix ? prefix : "", name);
}

static void add_route(importer *im, texts tables, bool prefixed)
{
    json_t *route = json_pack("{s:s, s:o, s:s}", "plugin", "route", "tables",
                              result_list(im, tables), "bare_names", "true");
    if (prefixed)
        json_object_set_new(route, "table",
                            result_text(im, tu_arena_format(im->arena, "%s{@table}",
                                                            fill_template(im, "{@schema}"))));
    json_object_set_new(im->result, "transforms", json_pack("[o]", route));
}

/* The connector leaves every schema out of its tables' names, and trueup only the home schema. */
static void name_targets(importer *im, const origin *from)
{
    bool prefixed = is_set(im, "clickhouse.table.schema.prefix", "true");
    texts routed = {0};
    take(im, "clickhouse.table.schema.prefix");
    for (size_t i = 0; i < from->include.count; i++) {
        const char *glob = from->include.items[i], *schema = glob_schema(im, glob);
        const char *dot = strchr(glob, '.');
        if (*glob == '$' || (!prefixed && tu_text_equal(schema, from->home)))
            continue;
        if (is_glob(glob) || !dot)
            texts_add(im, &routed, glob);
        else
            json_object_set_new(
                result_table(im, glob), "target",
                result_text(im,
                            tu_arena_format(im->arena, "%s%s",
                                            prefixed ? fill_template(im, schema) : "", dot + 1)));
    }
    if (prefixed && !from->include.count)
        texts_add(im, &routed, "*");
    if (routed.count)
        add_route(im, routed, prefixed);
    else if (from->is_postgres && !from->include.count)
        add_task(im, "under \"tables\", give each table outside of the schema public its bare name "
                     "as \"target\"");
}

static bool asks_for_tls(importer *im, const char *address, const char *port)
{
    static const char keys[] = "clickhouse.jdbc.params clickhouse.jdbc.settings";
    texts parameters = texts_split(im, take(im, keys), ',');
    bool tls = strncasecmp(address, "https:", 6) == 0 || tu_text_equal(port, "8443") ||
               tu_text_equal(port, "443") || strstr(address, "ssl=true");
    for (size_t i = 0; i < parameters.count; i++) {
        tls |= strcasecmp(parameters.items[i], "ssl=true") == 0;
        if (strcasecmp(parameters.items[i], "ssl=true") != 0)
            mark_not_imported(im, keys, "of JDBC's parameters, trueup knows only ssl=true");
    }
    return tls;
}

static void write_sink(importer *im, const char *address, const char *port, bool tls)
{
    result_set(im, "sink/plugin", "clickhouse");
    result_set(im, "sink/url",
               tu_arena_format(im->arena, "%s://%s", tls ? "https" : "http",
                               url_host(im, address,
                                        port  ? port
                                        : tls ? "8443"
                                              : "8123")));
    /* As the connector spells them. */
    result_set(im, "sink/binary_handling", "hex");
    result_set(im, "sink/pad_times", "true");
}

void altinity_sink(importer *im, const origin *from)
{
    static const char mark[] = "replacingmergetree.delete.column";
    const char *address =
        take_or_ask(im, "clickhouse.server.url", "SINK_HOST", "ClickHouse's host");
    const char *port = take(im, "clickhouse.server.port");
    write_sink(im, address, port, asks_for_tls(im, address, port));
    if (strchr(address, '@'))
        mark_not_imported(im, "clickhouse.server.url",
                          "its login is left out; set \"user\" and \"password\"");
    result_set(im, "sink/database", target_database(im, from));
    if (peek(im, "clickhouse.server.user"))
        rules_apply(im, "", (const rule[]){{"clickhouse.user", NEEDLESS}, {0}});
    rules_apply(im, "", sink_rules);
    if (is_set(im, "auto.create.tables.replicated", "true"))
        result_set(im, "sink/cluster", "{cluster}");
    if (is_set(im, mark, "sign") || is_set(im, mark, "_sign"))
        mark_not_imported(
            im, mark,
            "a table must have is_deleted in place of a sign; `trueup check` verifies that");
    else if (peek(im, mark))
        result_set(im, "sink/deleted_column", take(im, mark));
    if (from) {
        name_targets(im, from);
    } else {
        texts topics = texts_split(im, peek(im, "topics"), ',');
        for (size_t i = 0; i < topics.count; i++)
            if (strchr(topics.items[i], '.'))
                connect_target(im, topics.items[i], strrchr(topics.items[i], '.') + 1);
        if (peek(im, "topics.regex"))
            add_task(im, "under \"tables\", give each table outside of the schema public its bare "
                         "name as \"target\"");
    }
    connect_targets(im, "clickhouse.topic2table.map");
    read_verifiers(im, from ? from->home : NULL);
}

void altinity_audit(importer *im)
{
    static const rule rules[] = {
        {"source.postgres.password", AS_SECRET, "source/password"},
        {"clickhouse.user", AS_TEXT, "sink/user"},
        {"clickhouse.password", AS_SECRET, "sink/password"},
        UNSUPPORTED("source.postgres.pgpass_file clickhouse.config_file", "",
                    "use \"password_file\""),
        UNSUPPORTED("clickhouse.port", "9000 9440",
                    "trueup needs the port of HTTP, not of the native protocol"),
        {0},
    };
    static const char filter[] = "source.postgres.table_include_list";
    const char *schema = tool_schema(im, NULL), *regex = take(im, filter);
    origin from = {
        true,
        take_or_ask(im, "source.postgres.database", "SOURCE_DATABASE", "the source's database"),
        "public"};
    texts tables = {0}, choices = texts_split(im, regex ? regex : "^.*", '|');
    const char *user = take_or_ask(im, "source.postgres.user", "SOURCE_USER", "the source's user");
    result_set(im, "source/plugin", "postgres");
    result_set(im, "source/url",
               tu_arena_format(
                   im->arena, "postgresql://%s@%s/%s", url_part(im, user),
                   url_host(im, take(im, "source.postgres.host"), take(im, "source.postgres.port")),
                   url_part(im, from.database)));
    /* Unlike Debezium's, this expression may match any part of a name. */
    for (size_t i = 0; i < choices.count; i++) {
        const char *choice = choices.items[i];
        bool is_closed = strchr("$*", choice[strlen(choice) - 1]);
        if (globs_from_regex(im,
                             tu_arena_format(im->arena, "%s%s%s", *choice == '^' ? "" : ".*",
                                             choice, is_closed ? "" : ".*"),
                             &tables) != GLOBS_EXACT)
            mark_not_imported(im, filter, "no globs match exactly the same names");
    }
    if (!tables.count)
        texts_add(im, &tables, "*");
    for (size_t i = 0; i < tables.count; i++)
        texts_add(im, &from.include, tu_arena_format(im->arena, "%s.%s", schema, tables.items[i]));
    result_set_list(im, "include", from.include);
    write_sink(im, take_or_ask(im, "clickhouse.host", "SINK_HOST", "ClickHouse's host"), NULL,
               is_set(im, "clickhouse.secure", "true"));
    take(im, "clickhouse.secure");
    result_set(im, "sink/database", target_database(im, &from));
    rules_apply(im, "", rules);
    name_targets(im, &from);
    read_verifiers(im, schema);
    add_task(im, "this serves `trueup verify`. To take over, import the connector's file with it");
}
