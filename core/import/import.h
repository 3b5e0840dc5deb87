/* Converts another connector's configuration to trueup's. README.md in this folder gives the
 * invariants. */
#ifndef IMPORT_IMPORT_H
#define IMPORT_IMPORT_H

#include <trueup/json.h>

typedef struct import_file {
    const char *name;
    tu_span contents;
} import_file;

/* Appends the configuration to `yaml`, and a report for the user to `report`. Together the files
 * must describe one connector. Returns TU_E_INVALID if they cannot be parsed, or the connector is
 * not known. */
tu_status import_convert(const import_file *files, size_t count, tu_buffer *yaml, tu_buffer *report,
                         tu_error *err);

#endif
