/* Moved. */
#include "jobs/runtime/members.h"
