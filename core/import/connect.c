/* Kafka Connect: the keys of any connector and of its worker, and the BigQuery sink connector. */
#include "import/importer.h"

#include <ctype.h>

#define ONLY_BY_NAME "BigQuery's tables get their partitions from \"partition_by\" under \"tables\""

/* Each key may also have the prefix ROLE. or ROLE.override. */
static const rule client_rules[] = {
    {"security.protocol", AS_CHOICE, "tls",
     "SSL=true SASL_SSL=true PLAINTEXT=false SASL_PLAINTEXT=false"},
    {"sasl.mechanism", AS_CHOICE, "sasl",
     "PLAIN SCRAM-SHA-256=scram-sha-256 SCRAM-SHA-512=scram-sha-512",
     "set librdkafka's keys for it under \"properties\""},
    UNSUPPORTED("ssl.keystore.* ssl.truststore.* ssl.key.password", "",
                "give the certificates in PEM, as \"ca_file\", \"cert_file\" and \"key_file\""),
};

static const rule registry_rules[] = {
    {"key.converter.schema.registry.url value.converter.schema.registry.url", AS_URL,
     "registry_url"},
    {"*.converter.basic.auth.credentials.source", NEEDLESS},
    {0},
};

static const rule consumer_rules[] = {
    {"topics", AS_LIST, "topics"},
    {"errors.deadletterqueue.topic.name", AS_TEXT, "dead_letter_topic"},
    UNSUPPORTED("errors.tolerance", "none",
                "trueup never skips a message, but can set it aside in a \"dead_letter_topic\""),
    UNSUPPORTED("value.converter", "*.JsonConverter *.AvroConverter", "trueup reads JSON and Avro"),
    UNSUPPORTED("key.converter", "*.JsonConverter *.AvroConverter *.StringConverter",
                "trueup reads JSON and Avro"),
    {"*.converter.schemas.enable errors.deadletterqueue.*", NEEDLESS},
    {0},
};

static const rule common_rules[] = {
    UNSUPPORTED("errors.tolerance", "none", "trueup never skips a change"),
    UNSUPPORTED("producer.* consumer.*", "",
                "if librdkafka has such a key, set it under \"properties\""),
    UNSUPPORTED(
        "transforms transforms.* predicates predicates.*", "",
        "trueup has the transforms route, flatten and metadata, and \"target\" under \"tables\""),
    {"tasks.max errors.log.* errors.retry.* errors.max.retries offset.* plugin.path "
     "plugin.discovery listeners rest.* group.id config.storage.* status.storage.* "
     "config.providers* providers* storage.* topic.creation.enable "
     /* What the REST API and Strimzi add. */
     "type tasks tasks.connector tasks.task apiVersion kind metadata.* spec.tasksMax",
     NEEDLESS},
    {0},
};

static const rule bigquery_rules[] = {
    {"project defaultProject", AS_TEXT, "project"},
    {"mergeIntervalMs", AS_MILLISECONDS, "flush_interval", .min = 10, .max = 86400000},
    UNSUPPORTED("timestampPartitionFieldName timePartitioningType partitionExpirationMs", "",
                ONLY_BY_NAME),
    UNSUPPORTED("bigQueryPartitionDecorator bigQueryMessageTimePartitioning", "false",
                ONLY_BY_NAME),
    UNSUPPORTED("clusteringPartitionFieldNames", "", "trueup clusters a table by its key"),
    UNSUPPORTED("kafkaDataFieldName kafkaKeyFieldName", "",
                "the source's \"add_columns\" gives a message's key, topic, partition and offset"),
    UNSUPPORTED("autoCreateTables allowNewBigQueryFields allowBigQueryRequiredFieldRelaxation "
                "autoUpdateSchemas sanitizeTopics sanitizeFieldNames",
                "true", "trueup always does that"),
    {"allBQFieldsNullable allowSchemaUnionization schemaRetriever schemaRegistryLocation "
     "mergeRecordsThreshold intermediateTableSuffix threadPoolSize queueSize bufferSize "
     "maxWriteSize tableWriteWait bigQueryRetry* max.retries enableRetries avroDataCacheSize "
     "enableBatchLoad batchLoadIntervalSec gcsBucketName gcsFolderName autoCreateBucket "
     "useStorageWriteApi enableBatchMode commitInterval convertDoubleSpecialValues",
     NEEDLESS},
    {0},
};

/* The keys under each of their prefixes: from the lowest precedence to the highest if `rising`. */
static const char *client_keys(importer *im, const char *role, const char *names, bool rising)
{
    texts list = texts_split(im, names, ' ');
    tu_buffer keys = {0};
    for (size_t i = 0; i < list.count; i++) {
        const char *name = list.items[i];
        const char *own = tu_arena_format(im->arena, "%s.override.%s", role, name);
        tu_buffer_printf(&keys, "%s %s.%s %s ", rising ? name : own, role, name,
                         rising ? own : name);
    }
    return keep(im, &keys);
}

/* The quoted value after NAME= in a JAAS configuration, or NULL. */
static const char *jaas_value(importer *im, const char *jaas, const char *name)
{
    for (const char *at = jaas; *at;) {
        size_t size = strcspn(at, " \t\r\n=\"'");
        const char *value = at + size + strspn(at + size, " \t\r\n=");
        size_t length = 0;
        bool quoted = *value == '"' || *value == '\'';
        while (quoted && value[length + 1] && value[length + 1] != *value)
            length += value[length + 1] == '\\' && value[length + 2] ? 2 : 1;
        if (quoted && size == strlen(name) && strncmp(at, name, size) == 0)
            return tu_arena_strndup(im->arena, value + 1, length);
        at = quoted ? value + length + 1 + (value[length + 1] != '\0') : value;
    }
    return NULL;
}

static void read_logins(importer *im, const char *section, const char *role)
{
    static const char info_keys[] =
        "value.converter.basic.auth.user.info value.converter.schema.registry.basic.auth.user.info "
        "key.converter.basic.auth.user.info";
    const char *jaas = take(im, client_keys(im, role, "sasl.jaas.config", false));
    const char *info = take(im, info_keys);
    if (jaas) {
        const char *user = jaas_value(im, jaas, "username"),
                   *secret = jaas_value(im, jaas, "password");
        result_set(im, tu_arena_format(im->arena, "%s/user", section),
                   user ? user : take_or_ask(im, "", "KAFKA_USER", "the user for SASL"));
        result_set_secret(im, tu_arena_format(im->arena, "%s/password", section),
                          secret ? secret : "", "sasl.jaas.config");
    }
    if (info) {
        texts parts = texts_split(im, info, ':');
        result_set(im, tu_arena_format(im->arena, "%s/registry_user", section),
                   parts.count > 1 ? parts.items[0]
                                   : take_or_ask(im, "", "REGISTRY_USER", "the registry's user"));
        result_set_secret(im, tu_arena_format(im->arena, "%s/registry_password", section),
                          parts.count == 2 ? parts.items[1] : "", "basic.auth.user.info");
    }
    if (tu_text_equal(info, peek(im, "key.converter.basic.auth.user.info")))
        take(im, "key.converter.basic.auth.user.info");
}

void connect_client(importer *im, const char *section, const char *role)
{
    const char *keys = tu_arena_format(im->arena,
                                       "%sschema.history.internal.kafka.bootstrap.servers "
                                       "database.history.kafka.bootstrap.servers",
                                       client_keys(im, role, "bootstrap.servers", false));
    texts brokers = texts_split(
        im, take_or_ask(im, keys, "KAFKA_BROKERS", "the worker's bootstrap.servers"), ',');
    tu_buffer url = {0};
    tu_buffer_add_text(&url, "kafka://");
    for (size_t i = 0; i < brokers.count; i++)
        tu_buffer_printf(&url, "%s%s", i ? "," : "", url_host(im, brokers.items[i], NULL));
    result_set(im, tu_arena_format(im->arena, "%s/url", section), keep(im, &url));
    if (!peek(im, client_keys(im, role, "security.protocol", false)))
        add_task(im,
                 "trueup uses TLS for brokers on other machines; set `tls: false` in \"%s\" if "
                 "they have none",
                 section);
    for (size_t i = 0; i < TU_COUNT(client_rules); i++) {
        rule named[2] = {client_rules[i]};
        named[0].keys = client_keys(im, role, named[0].keys, true);
        rules_apply(im, section, named);
    }
    rules_apply(im, section, registry_rules);
    read_logins(im, section, role);
}

const char *connect_transforms(importer *im)
{
    texts names = texts_split(im, take(im, "transforms"), ',');
    const char *unwrap = NULL;
    for (size_t i = 0; i < names.count; i++) {
        const char *key = tu_arena_format(im->arena, "transforms.%s.type", names.items[i]);
        if (!unwrap && is_set(im, key, "io.debezium.transforms.ExtractNewRecordState")) {
            take(im, key);
            unwrap = names.items[i];
        } else {
            mark_not_imported(im, "transforms",
                              "of these, trueup knows only ExtractNewRecordState");
        }
        if (peek(im, key) && strstr(peek(im, key), "Route"))
            add_task(
                im,
                "give each table the \"target\" that the transform %s gave it; else its rows go "
                "under another name, where no reader looks",
                names.items[i]);
    }
    return unwrap;
}

/* Converts Java's regular expression to a POSIX extended one. */
static void read_pattern(importer *im)
{
    const char *at = take(im, "topics.regex");
    tu_buffer pattern = {0};
    bool in_class = false, is_known = true;
    if (!at)
        return;
    for (; *at; at++) {
        bool is_shorthand = *at == '\\' && (at[1] == 'd' || at[1] == 'w');
        in_class = *at == '[' || (in_class && *at != ']');
        is_known &= strncmp(at, "(?", 2) != 0 || at[2] == ':';
        is_known &= *at != '\\' || is_shorthand || ispunct((uint8_t)at[1]);
        if (is_shorthand)
            tu_buffer_printf(&pattern, in_class ? "%s" : "[%s]",
                             at[1] == 'd' ? "0-9" : "A-Za-z0-9_");
        else
            tu_buffer_add(&pattern, at, *at == '\\' && at[1] ? 2 : 1);
        at += strncmp(at, "(?:", 3) == 0 ? 2 : *at == '\\' && at[1];
    }
    at = keep(im, &pattern);
    if (!is_known) {
        mark_not_imported(im, "topics.regex", "it has parts that POSIX's regular expressions lack");
        at = take_or_ask(im, "", "TOPIC_PATTERN", "an extended regular expression for the topics");
    }
    result_set(im, "source/topic_pattern", at);
}

void connect_source(importer *im)
{
    const char *name = peek(im, "name"), *group = take(im, "consumer.override.group.id");
    result_set(im, "source/plugin", "kafka");
    connect_client(im, "source", "consumer");
    rules_apply(im, "source", consumer_rules);
    read_pattern(im);
    if (!peek(im, "topics topics.regex"))
        result_set(im, "source/topics", take_or_ask(im, "", "TOPICS", "the topics to read"));
    if (!group && name)
        group = tu_arena_format(im->arena, "connect-%s", name);
    result_set(im, "source/group",
               group ? group
                     : take_or_ask(im, "", "KAFKA_GROUP", "connect- and the connector's name"));
    /* The source takes the row out of Debezium's envelope in any case. */
    connect_transforms(im);
}

/* The table's name as the Kafka source derives it: SCHEMA.TABLE for PREFIX.SCHEMA.TABLE, otherwise
 * the topic with _ for each dot. */
static const char *table_of_topic(importer *im, const char *topic)
{
    char *name = tu_arena_strdup(im->arena, topic), *last = strrchr(name, '.');
    const char *middle = last && last[1] ? memrchr(name, '.', (size_t)(last - name)) : NULL;
    if (last && !middle)
        *last = '_';
    return middle ? middle + 1 : name;
}

void connect_target(importer *im, const char *topic, const char *target)
{
    json_object_set_new(result_table(im, table_of_topic(im, topic)), "target",
                        result_text(im, target));
}

void connect_targets(importer *im, const char *key)
{
    texts pairs = texts_split(im, take(im, key), ',');
    for (size_t i = 0; i < pairs.count; i++) {
        texts pair = texts_split(im, pairs.items[i], ':');
        if (pair.count == 2)
            connect_target(im, pair.items[0], pair.items[1]);
        else
            mark_not_imported(im, key, "not all of it is a list of topic:table");
    }
}

static void read_credentials(importer *im)
{
    const char *file = take(im, "keyfile");
    bool is_file = !peek(im, "keySource") || is_set(im, "keySource", "FILE");
    bool is_ambient = is_set(im, "keySource", "APPLICATION_DEFAULT");
    take(im, "keySource");
    if (is_ambient) {
        add_task(im, "trueup finds Application Default Credentials in a file by itself. On Google "
                     "Cloud, set the sink's \"metadata_url\" to http://metadata.google.internal");
        return;
    }
    /* With keySource=JSON, and sometimes without, the value is the key itself and not a path. */
    if (!file || !is_file || strpbrk(file, "\"\n") || *file == '{') {
        add_task(im, "save a service account's key as service-account.json, beside the "
                     "configuration");
        file = "service-account.json";
    }
    result_set(im, "sink/credentials", file);
}

void connect_to_bigquery(importer *im)
{
    static const char datasets[] = "defaultDataset datasets";
    texts topics = texts_split(im, peek(im, "topics"), ',');
    bool upserts = is_set(im, "upsertEnabled", "true"),
         deletes = is_set(im, "deleteEnabled", "true");
    connect_source(im);
    result_set(im, "sink/plugin", "bigquery");
    /* The older key is a list of REGEX=DATASET. */
    const char *dataset = take_or_ask(im, datasets, "DATASET", "BigQuery's dataset");
    const char *sign = strrchr(dataset, '=');
    if (sign != strchr(dataset, '='))
        mark_not_imported(im, datasets, "a pipeline fills one dataset; this has the last");
    result_set(im, "sink/dataset", sign ? sign + 1 : dataset);
    read_credentials(im);
    take(im, "upsertEnabled");
    take(im, "deleteEnabled");
    if (!upserts && !deletes)
        result_set(im, "sink/mode", "append");
    else if (!deletes)
        result_set(im, "sink/deletes", "soft");
    else if (!upserts)
        mark_not_imported(im, "deleteEnabled",
                          "with deletes, trueup also replaces the row of a key");
    rules_apply(im, "sink", bigquery_rules);
    for (size_t i = 0; i < topics.count; i++) {
        char *table = tu_arena_strdup(im->arena, topics.items[i]);
        for (char *at = table; (at = strpbrk(at, ".-"));)
            *at = '_';
        if (strcmp(table, table_of_topic(im, topics.items[i])) != 0)
            connect_target(im, topics.items[i], table);
    }
    connect_targets(im, "topic2TableMap");
    if (peek(im, "topics.regex"))
        add_task(im, "under \"tables\", give each table the \"target\" that has its topic's name");
    add_task(im, "trueup writes a row's fields as columns, without Debezium's envelope. If the "
                 "tables have another form, choose a new \"dataset\" and take \"group\" out");
}

void connect_finish(importer *im)
{
    rules_apply(im, "", common_rules);
}
