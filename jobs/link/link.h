/* jobs/link/link.h: LINK TABLE. connectors/link.h says what a link consists of. */
#ifndef JOBS_LINK_LINK_H
#define JOBS_LINK_LINK_H
#include "connectors/link.h"
#include "jobs/runtime/job.h"

/* How a link to files may be made to read a value that does not fit. */
#define FILES_ADVICE "give schema"

MUST_CHECK enum status link_plan_files(struct job *job, struct link *link, struct error *err);
#endif
