/* jobs/load/null_structs.h: a Tuple cannot be NULL, so a NULL struct becomes one of NULLs. */
#ifndef JOBS_LOAD_NULL_STRUCTS_H
#define JOBS_LOAD_NULL_STRUCTS_H
#include "jobs/load/load.h"

/* Notes the columns in which one of the staged rows has such a struct. */
MUST_CHECK enum status load_note_null_structs(struct load *load, struct table_name staged,
                                              int64_t rows, struct error *err);
#endif
