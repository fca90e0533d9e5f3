/* Moved. */
#include "jobs/runtime/sources.h"
