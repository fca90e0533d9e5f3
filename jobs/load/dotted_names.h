/* jobs/load/dotted_names.h: columns whose names the server would take for parts of another. */
#ifndef JOBS_LOAD_DOTTED_NAMES_H
#define JOBS_LOAD_DOTTED_NAMES_H
#include "jobs/load/load.h"

/* The columns of a new table: outputs, with undotted_name() for those that it could not store. */
MUST_CHECK enum status load_storable_names(struct load *load, struct fields outputs,
                                           struct fields *stored, struct error *err);
#endif
