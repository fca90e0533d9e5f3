/* Moved. */
#include "jobs/runtime/activity.h"
#define scheduler activity
#define scheduler_await activity_await
#define scheduler_wait activity_wait
