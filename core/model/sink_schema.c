#include "model/sink_schema.h"

#include "stages/exact.h"
#include "stages/stages.h"

char *target_name_for(const tu_sink_traits *traits, const char *chosen, const tu_schema *schema)
{
    const char *home = traits->home_space;
    bool is_home = !*schema->space || (schema->flags & TU_SCHEMA_HOME);
    if (chosen)
        return home && !strchr(chosen, '.') ? tu_name_qualify(home, chosen) : tu_strdup(chosen);
    if (home)
        return tu_name_qualify(is_home ? home : schema->space, schema->name);
    return is_home ? tu_strdup(schema->name) : tu_format("%s_%s", schema->space, schema->name);
}

tu_schema *schema_for_sink(uint32_t traits, const tu_schema *schema)
{
    tu_schema *expanded = schema ? exact_expand(schema) : NULL;
    if (!schema || schema->key_count || !(traits & TU_SINK_ROW_IDENTITY))
        return expanded;
    tu_schema *extended = identity_schema(expanded);
    tu_schema_unref(expanded);
    return extended;
}

tu_schema *in_source_types(const tu_schema *source, const tu_schema *wanted)
{
    tu_schema *schema = tu_schema_new(source->space, source->name, source->flags);
    for (size_t i = 0; i < wanted->column_count; i++) {
        int index = tu_schema_find_id(source, wanted->columns[i]->id);
        if (index >= 0)
            tu_schema_add_copy(schema, source->columns[index]);
    }
    return schema;
}

bool sink_logs_changes(uint32_t traits)
{
    return (traits & (TU_SINK_APPENDS | TU_SINK_CHANGE_LOG)) ||
           !(traits & (TU_SINK_FILL | TU_SINK_LAST_ROW | TU_SINK_VERSIONED));
}
