/* jobs/mongo/import.h: what VERIFY needs to know of an import. */
#ifndef JOBS_MONGO_IMPORT_H
#define JOBS_MONGO_IMPORT_H
#include "jobs/job.h"

/* In its checkpoint: sink_save(); and whether it left the table with all of the source and no more.
 */
#define IMPORT_SINK_KEY "sink"
#define IMPORT_WHOLE_KEY "whole"

extern const struct runner mongo_import_runner;
#endif
