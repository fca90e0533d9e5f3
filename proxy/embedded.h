/* proxy/embedded.h: the ClickHouse that runs when no upstream is given: libchdb, in a child process
 * that is restarted when it dies and that dies with us. It listens on loopback only. */
#ifndef PROXY_EMBEDDED_H
#define PROXY_EMBEDDED_H
#include "base/settings.h"

#include <sys/types.h>

/* The child is this program again, with this as its first argument. */
#define EMBEDDED_CHILD_FLAG "--embedded-child"

struct embedded {
    const char *http_url;
    const char *native_address;
    char **arguments;
    const char *log_path;
    int http_port;
    pid_t child; /* 0 between restarts. */
    double started;
};

/* These run on the main thread: the child is killed when the thread that forked it ends. */

/* Returns once the server accepts connections. */
MUST_CHECK enum status embedded_start(struct arena *arena, const struct settings *settings,
                                      struct embedded *embedded, struct error *err);
/* Call on SIGCHLD and once a second. */
void embedded_supervise(struct embedded *embedded);
void embedded_stop(struct embedded *embedded);

int embedded_child_main(int argc, char **argv);
#endif
