#include "jobs/control/caller.h"

int64_t progress_total_rows(const struct progress *progress)
{
    return progress->fraction > 0 ? (int64_t)((double)progress->rows / progress->fraction) : 0;
}
