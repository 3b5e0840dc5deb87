/* The topics that the options choose, their partitions and their tables. */
#include "source/kafka/source.h"

#include <regex.h>
#include <stdlib.h>

static int compile(regex_t *regex, const char *pattern)
{
    char *whole = tu_format("^(%s)$", pattern);
    int result = regcomp(regex, whole, REG_EXTENDED | REG_NOSUB);
    free(whole);
    return result;
}

tu_status topics_validate(const source_config *c, tu_error *err)
{
    regex_t regex;
    if (!(c->topics && c->topics->count) && !c->topic_pattern)
        return tu_error_set(err, TU_E_INVALID, "the source needs \"topics\" or \"topic_pattern\"");
    for (size_t i = 0; c->topics && i < c->topics->count; i++) {
        const char *name = c->topics->items[i]->text;
        if (*name &&
            !name[strspn(name,
                         "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")] &&
            !tu_text_equal(name, c->dead_letter_topic))
            continue;
        tu_error_fill(
            err, TU_E_INVALID,
            "\"topics\" has \"%s\", which is not a valid topic name, or is the dead letter topic",
            name);
        return tu_error_hint(err, "A regular expression goes under \"topic_pattern\".");
    }
    if (!c->topic_pattern)
        return TU_OK;
    if (compile(&regex, c->topic_pattern) != 0)
        return tu_error_set(err, TU_E_INVALID,
                            "\"topic_pattern\" is not an extended regular expression");
    regfree(&regex);
    return TU_OK;
}

static bool is_chosen(const source_config *c, const regex_t *regex, const char *name)
{
    for (size_t i = 0; c->topics && i < c->topics->count; i++)
        if (strcmp(c->topics->items[i]->text, name) == 0)
            return true;
    return c->topic_pattern && strncmp(name, "__", 2) != 0 &&
           strncmp(name, KAFKA_STATE_PREFIX, strlen(KAFKA_STATE_PREFIX)) != 0 &&
           !tu_text_equal(name, c->dead_letter_topic) && regexec(regex, name, 0, NULL, 0) == 0;
}

/* PREFIX.SCHEMA.TABLE is that table. Any other name is a table's, with _ for a dot. */
static tu_schema *table_for(const source_config *c, const char *name)
{
    char *copy = tu_strdup(name), *last = strrchr(copy, '.');
    char *middle = last && last[1] ? memrchr(copy, '.', (size_t)(last - copy)) : NULL;
    bool has_space = middle && !c->table;
    for (char *dot = copy; (dot = strchr(dot, '.')); dot++)
        *dot = has_space ? '\0' : '_';
    tu_schema *schema = tu_schema_new(
        has_space ? middle + 1 : "",
        c->table    ? c->table
        : has_space ? last + 1
                    : copy,
        TU_SCHEMA_DRIFTS |
            (has_space && strcmp(middle + 1, c->default_schema) == 0 ? TU_SCHEMA_HOME : 0U));
    free(copy);
    return schema;
}

static tu_status add_topic(source *s, const char *name, tu_error *err)
{
    topic *t = tu_alloc(sizeof *t);
    t->name = tu_strdup(name);
    t->rows.table = table_for(s->config, name);
    tu_map_set_text(&s->topic_index, name, s->topic_count);
    TU_PUSH(s->topics, s->topic_count, t);
    for (size_t i = 0; i + 1 < s->topic_count && !s->config->table; i++)
        if (strcmp(s->topics[i]->rows.table->qualified, t->rows.table->qualified) == 0) {
            tu_error_fill(err, TU_E_FAILED, "the topics %s and %s would both be the table %s",
                          s->topics[i]->name, name, t->rows.table->qualified);
            return tu_error_hint(err, "Read them in two pipelines, or merge them by \"table\".");
        }
    return TU_OK;
}

static tu_status note_topic(source *s, const rd_kafka_metadata_topic_t *found, bool *changed,
                            tu_error *err)
{
    if (tu_map_get_text(&s->topic_index, found->topic) < 0)
        TU_TRY(add_topic(s, found->topic, err));
    topic *t = s->topics[tu_map_get_text(&s->topic_index, found->topic)];
    *changed |= !t->exists || t->count < (size_t)found->partition_cnt;
    t->exists = true;
    while (t->count < (size_t)found->partition_cnt) {
        partition *p = tu_alloc(sizeof *p);
        *p = (partition){t, (int)t->count, false, NO_STATE, NO_STATE, NO_STATE};
        TU_PUSH(t->partitions, t->count, p);
    }
    return TU_OK;
}

static bool lists(const rd_kafka_metadata_t *all, const char *name)
{
    for (int i = 0; i < all->topic_cnt; i++)
        if (strcmp(all->topics[i].topic, name) == 0)
            return all->topics[i].err != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART &&
                   all->topics[i].err != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    return false;
}

tu_status topics_refresh(source *s, bool *changed, tu_error *err)
{
    const rd_kafka_metadata_t *all = NULL;
    regex_t regex;
    size_t found = 0;
    TU_TRY(source_connect(s, err));
    TU_TRY(s->config->topic_pattern ? kafka_metadata(&s->client, NULL, &all, err)
                                    : kafka_metadata_of(&s->client, s->config->topics, &all, err));
    compile(&regex, s->config->topic_pattern ? s->config->topic_pattern : "x");
    tu_status st = TU_OK;
    for (int i = 0; i < all->topic_cnt && st == TU_OK; i++)
        if (all->topics[i].partition_cnt && is_chosen(s->config, &regex, all->topics[i].topic)) {
            st = note_topic(s, &all->topics[i], changed, err);
            found++;
        }
    for (size_t i = 0; i < s->topic_count && found < s->topic_count; i++)
        if (s->topics[i]->exists && !lists(all, s->topics[i]->name)) {
            tu_log(s->host, TU_LOG_WARNING, "the topic %s is gone", s->topics[i]->name);
            s->topics[i]->exists = false;
            *changed = true;
        }
    regfree(&regex);
    rd_kafka_metadata_destroy(all);
    return st;
}

partition *partition_find(const source *s, tu_span name, int id)
{
    const int64_t *index = tu_map_find(&s->topic_index, name.data, name.size);
    return index && (size_t)id < s->topics[*index]->count ? s->topics[*index]->partitions[id]
                                                          : NULL;
}

rd_kafka_topic_partition_list_t *partitions_list(const source *s)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    for (size_t i = 0; i < s->topic_count; i++)
        if (s->topics[i]->exists)
            rd_kafka_topic_partition_list_add_range(list, s->topics[i]->name, 0,
                                                    (int32_t)s->topics[i]->count - 1);
    return list;
}

tu_status partitions_ends(source *s, rd_kafka_topic_partition_list_t **ends, tu_error *err)
{
    *ends = partitions_list(s);
    return kafka_find_offsets(&s->client, *ends, RD_KAFKA_OFFSET_END, err);
}
