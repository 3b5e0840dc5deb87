/* The source under test, connected to whatever its configuration names. */
#ifndef CONFORM_SOURCE_H
#define CONFORM_SOURCE_H

#include "conform/trial.h"

typedef struct source_probe {
    tu_table_visitor public;
    trial *trial;
    handle *owner;
    const tu_source_ops *ops;
    tu_setup setup;
    lines listing;
} source_probe;

/* Claims the source, and has it prepare the first few tables that the configuration includes. */
source_probe source_prepare(trial *t, uint32_t flags);
/* Closes the source, and drops what the check has created in it. */
void source_finish(source_probe *s);

void stream_keeps_rules(trial *t);
void stream_resumes(trial *t);

#endif
