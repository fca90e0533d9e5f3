/* jobs/sync/upgrade.h: reading the checkpoints of earlier releases. */
#ifndef JOBS_SYNC_UPGRADE_H
#define JOBS_SYNC_UPGRADE_H
#include "jobs/runtime/job.h"

#define SYNC_CHECKPOINT_VERSION 1

MUST_CHECK enum status sync_upgrade(struct job *job, int64_t from_version, struct error *err);
#endif
