/* What trueup refuses to replicate. docs/reliability.md lists the limits. */
#ifndef STAGES_LIMITS_H
#define STAGES_LIMITS_H

#include "config/config.h"

/* Both give TU_E_TABLE. */
tu_status limits_check_schema(const tu_schema *schema, tu_error *err);
tu_status limits_check_batch(const config *c, const tu_batch *batch, tu_error *err);

#endif
