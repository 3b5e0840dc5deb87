/* The sections about what a running pipeline offers: `verify` and `control`. */
#ifndef CONFIG_SERVICE_H
#define CONFIG_SERVICE_H

#include "config/config.h"
#include "config/reading.h"

extern const tu_option verify_options[], control_options[];

/* Either node may be NULL. */
void read_verify(reading *r, const tu_node *node, verify_config *verify);
void read_control(reading *r, const tu_node *node, control_config *control);

#endif
