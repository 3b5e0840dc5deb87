/* Requests that create, describe and delete topics and groups. */
#include "common/kafka/client.h"

#include <stdlib.h>

typedef struct request {
    rd_kafka_queue_t *queue;
    rd_kafka_AdminOptions_t *options;
    tu_buffer *why;           /* gets the broker's reason; may be NULL */
    kafka_settings *settings; /* gets what the broker has described */
} request;

static request request_new(const kafka *k)
{
    request r = {rd_kafka_queue_new(k->rk),
                 rd_kafka_AdminOptions_new(k->rk, RD_KAFKA_ADMIN_OP_ANY)};
    rd_kafka_AdminOptions_set_request_timeout(r.options, (int)TU_MIN(k->server->timeout, 300000),
                                              NULL, 0);
    return r;
}

static rd_kafka_resp_err_t take_settings(rd_kafka_event_t *event, kafka_settings *settings)
{
    size_t count = 0;
    const rd_kafka_ConfigResource_t **resources =
        settings ? rd_kafka_DescribeConfigs_result_resources(event, &count)
                 : rd_kafka_AlterConfigs_result_resources(event, &count);
    if (!count || rd_kafka_ConfigResource_error(*resources) || !settings)
        return count ? rd_kafka_ConfigResource_error(*resources) : RD_KAFKA_RESP_ERR__BAD_MSG;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(*resources, &count);
    *settings = (kafka_settings){json_object(), json_object()};
    for (size_t i = 0; i < count; i++) {
        const char *name = rd_kafka_ConfigEntry_name(entries[i]);
        json_t *value = json_string(rd_kafka_ConfigEntry_value(entries[i]));
        if (rd_kafka_ConfigEntry_source(entries[i]) == RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG)
            json_object_set(settings->own, name, value);
        json_object_set_new(settings->all, name, value);
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* Returns the result for the request's single resource. */
static rd_kafka_resp_err_t request_end(kafka *k, request r)
{
    rd_kafka_event_t *event = NULL;
    while (!event && !k->host->cancelled(k->host))
        event = rd_kafka_queue_poll(r.queue, 100);
    rd_kafka_resp_err_t code = event ? rd_kafka_event_error(event) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    size_t count = 0;
    if (!code && rd_kafka_event_DeleteGroups_result(event)) {
        const rd_kafka_group_result_t **groups = rd_kafka_DeleteGroups_result_groups(event, &count);
        code = count ? rd_kafka_error_code(rd_kafka_group_result_error(*groups)) : code;
    } else if (!code && (r.settings || rd_kafka_event_AlterConfigs_result(event))) {
        code = take_settings(event, r.settings);
    } else if (!code) {
        const rd_kafka_topic_result_t **topics =
            rd_kafka_event_CreateTopics_result(event)
                ? rd_kafka_CreateTopics_result_topics(event, &count)
                : rd_kafka_DeleteTopics_result_topics(event, &count);
        code = count ? rd_kafka_topic_result_error(*topics) : code;
        if (code && r.why && rd_kafka_topic_result_error_string(*topics))
            tu_buffer_add_text(r.why, rd_kafka_topic_result_error_string(*topics));
    }
    rd_kafka_event_destroy(event);
    rd_kafka_AdminOptions_destroy(r.options);
    rd_kafka_queue_destroy(r.queue);
    return code;
}

rd_kafka_resp_err_t kafka_request_topic(kafka *k, const char *name, int partitions, int replicas,
                                        json_t *settings, tu_buffer *why)
{
    const char *setting;
    const json_t *value;
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(name, partitions, replicas, NULL, 0);
    if (!topic)
        return RD_KAFKA_RESP_ERR_INVALID_PARTITIONS;
    json_object_foreach (settings, setting, value)
        rd_kafka_NewTopic_set_config(topic, setting, json_string_value(value));
    request r = request_new(k);
    r.why = why;
    rd_kafka_CreateTopics(k->rk, &topic, 1, r.options, r.queue);
    rd_kafka_NewTopic_destroy(topic);
    return request_end(k, r);
}

rd_kafka_resp_err_t kafka_request_settings(kafka *k, const char *topic, json_t *settings)
{
    const char *setting;
    const json_t *value;
    rd_kafka_ConfigResource_t *resource =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    json_object_foreach (settings, setting, value)
        rd_kafka_ConfigResource_set_config(resource, setting, json_string_value(value));
    request r = request_new(k);
    rd_kafka_AlterConfigs(k->rk, &resource, 1, r.options, r.queue);
    rd_kafka_ConfigResource_destroy(resource);
    return request_end(k, r);
}

static rd_kafka_resp_err_t describe(kafka *k, rd_kafka_ResourceType_t type, const char *name,
                                    kafka_settings *settings)
{
    rd_kafka_ConfigResource_t *resource = rd_kafka_ConfigResource_new(type, name);
    request r = request_new(k);
    r.settings = settings;
    rd_kafka_DescribeConfigs(k->rk, &resource, 1, r.options, r.queue);
    rd_kafka_ConfigResource_destroy(resource);
    return request_end(k, r);
}

tu_status kafka_read_settings(kafka *k, rd_kafka_ResourceType_t type, const char *name,
                              kafka_settings *settings, tu_error *err)
{
    bool is_topic = type == RD_KAFKA_RESOURCE_TOPIC;
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    *settings = (kafka_settings){0};
    /* Not every broker knows of a new topic at once. */
    for (kafka_wait w = {0}; code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART && kafka_waits(k, &w);)
        code = describe(k, type, name, settings);
    /* Managed clusters refuse to describe their brokers, each in its own way. */
    if (!code || code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
        code == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE || !is_topic)
        return TU_OK;
    kafka_fail(k, code, "read its settings", err);
    return tu_error_wrap(err, "topic %s", name);
}

void kafka_settings_free(kafka_settings *settings)
{
    json_decref(settings->all);
    json_decref(settings->own);
}

tu_status kafka_cleanup_policy(kafka *k, const char *topic, char **policy, tu_error *err)
{
    kafka_settings settings;
    *policy = NULL;
    TU_TRY(kafka_read_settings(k, RD_KAFKA_RESOURCE_TOPIC, topic, &settings, err));
    *policy = tu_strdup(json_string_value(json_object_get(settings.all, "cleanup.policy")));
    kafka_settings_free(&settings);
    return TU_OK;
}

tu_status kafka_find_offsets(kafka *k, rd_kafka_topic_partition_list_t *list, int64_t which,
                             tu_error *err)
{
    rd_kafka_resp_err_t code =
        list->cnt ? RD_KAFKA_RESP_ERR__TIMED_OUT : RD_KAFKA_RESP_ERR_NO_ERROR;
    for (kafka_wait w = {0}; kafka_may_pass(code) && kafka_waits(k, &w);) {
        for (int i = 0; i < list->cnt; i++)
            list->elems[i].offset = which;
        code = rd_kafka_offsets_for_times(k->rk, list, w.slice_ms);
        for (int i = 0; i < list->cnt && !code; i++)
            code = list->elems[i].err || list->elems[i].offset >= 0
                       ? list->elems[i].err
                       : RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    }
    return code ? kafka_fail(k, code, "find the ends of the partitions", err) : TU_OK;
}

tu_status kafka_extents(kafka *k, const char *topic, kafka_extent **extents, int *count,
                        tu_error *err)
{
    TU_TRY(kafka_count_partitions(k, topic, count, err));
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(*count);
    rd_kafka_topic_partition_list_add_range(list, topic, 0, *count - 1);
    *extents = tu_alloc((size_t)*count * sizeof **extents);
    tu_status st = kafka_find_offsets(k, list, RD_KAFKA_OFFSET_BEGINNING, err);
    for (int i = 0; i < *count; i++)
        (*extents)[i].start = list->elems[i].offset;
    if (st == TU_OK)
        st = kafka_find_offsets(k, list, RD_KAFKA_OFFSET_END, err);
    for (int i = 0; i < *count; i++)
        (*extents)[i].end = list->elems[i].offset;
    rd_kafka_topic_partition_list_destroy(list);
    if (st != TU_OK) {
        free(*extents);
        *extents = NULL;
        *count = 0;
    }
    return st;
}

tu_status kafka_delete_topic(kafka *k, const char *name, tu_error *err)
{
    rd_kafka_DeleteTopic_t *topic = rd_kafka_DeleteTopic_new(name);
    request r = request_new(k);
    rd_kafka_DeleteTopics(k->rk, &topic, 1, r.options, r.queue);
    rd_kafka_DeleteTopic_destroy(topic);
    rd_kafka_resp_err_t code = request_end(k, r);
    if (code && code != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        return kafka_fail(k, code, "delete a topic", err);
    int partitions = 1;
    for (kafka_wait w = {0}; partitions && kafka_waits(k, &w);)
        TU_TRY(kafka_count_partitions(k, name, &partitions, err));
    return TU_OK;
}

tu_status kafka_delete_group(kafka *k, const char *name, tu_error *err)
{
    rd_kafka_DeleteGroup_t *group = rd_kafka_DeleteGroup_new(name);
    request r = request_new(k);
    rd_kafka_DeleteGroups(k->rk, &group, 1, r.options, r.queue);
    rd_kafka_DeleteGroup_destroy(group);
    rd_kafka_resp_err_t code = request_end(k, r);
    return code && code != RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND
               ? kafka_fail(k, code, "delete the consumer group", err)
               : TU_OK;
}
