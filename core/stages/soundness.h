/* What the engine requires of a plugin's batch, since a broken one would give wrong rows. */
#ifndef STAGES_SOUNDNESS_H
#define STAGES_SOUNDNESS_H

#include <trueup/batch.h>

/* Each gives TU_E_TABLE. */
tu_status columns_are_sound(const tu_schema *schema, tu_error *err);
tu_status vectors_are_sound(const tu_batch *batch, tu_error *err);

#endif
