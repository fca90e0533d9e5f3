/* Moved. */
#include "base/text.h"
#include "connectors/files.h"
#include "jobs/runtime/records.h"
