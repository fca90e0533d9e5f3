/* base/workers.h: shares a list of blocking tasks among a few threads. */
#ifndef BASE_WORKERS_H
#define BASE_WORKERS_H
#include "base/base.h"

/* worker counts from 0, and does one task at a time. */
typedef enum status task_fn(void *context, size_t worker, size_t task, struct error *err);

/* Does tasks 0 to count - 1, on the caller's thread and up to workers - 1 others. A failure keeps
 * further tasks from starting, and is returned once all threads have ended. A permanent
 * failure wins over others. */
MUST_CHECK enum status workers_run(size_t workers, size_t count, task_fn *task, void *context,
                                   struct error *err);
#endif
