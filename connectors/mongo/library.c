#include "connectors/mongo/library.h"

#include "base/base.h"

#include <malloc.h>
#include <mongoc/mongoc.h>
#include <pthread.h>

static void start_library(void)
{
    mongoc_log_set_handler(NULL, NULL); /* Its messages may quote a URI. */
    mongoc_init();
    /* libmongoc allocates for each reply. By default that memory would go back to the kernel each
     * time, and faulting it in again would take half of a copy's processor time. */
    mallopt(M_MMAP_THRESHOLD, (int)(4 * MIB));
    mallopt(M_TRIM_THRESHOLD, (int)(12 * MIB));
}

void mongo_start_library(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
}
