/* A digest of the configuration that decides a table's values in the sink, beyond its columns and
 * their types. The state keeps it, so that a target never mixes rows from two configurations. */
#ifndef CONFIG_FINGERPRINT_H
#define CONFIG_FINGERPRINT_H

#include "config/config.h"

/* Never 0. It covers only the options that differ from their defaults, so it stays the same when a
 * release adds an option. */
uint64_t config_fingerprint(const config *c, const table_config *options, const char *qualified);

/* A digest of the transforms and their options, without their `tables`. */
uint64_t config_transforms_digest(const config *c);
/* A digest of everything that keeps data out of the sink. */
uint64_t config_restrictions_digest(const config *c);

#endif
