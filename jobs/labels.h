/* Moved. */
#include "jobs/runtime/labels.h"
