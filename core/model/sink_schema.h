/* How a table appears in a sink, by the sink's traits. */
#ifndef MODEL_SINK_SCHEMA_H
#define MODEL_SINK_SCHEMA_H

#include <trueup/sink.h>

/* The name of the target for rows of `schema`. `chosen` is the one that the user has given, or
 * NULL. The caller frees the result. */
char *target_name_for(const tu_sink_traits *traits, const char *chosen, const tu_schema *schema);
/* The schema with the columns that the engine adds. NULL gives NULL. The caller unrefs it. */
tu_schema *schema_for_sink(uint32_t traits, const tu_schema *schema);
/* The columns of `wanted`, in the types that they have in the source's table. */
tu_schema *in_source_types(const tu_schema *source, const tu_schema *wanted);
/* Whether the sink records each change, and not only the last state of each row. */
bool sink_logs_changes(uint32_t traits);

#endif
