/* proxy/errand.h: runs one of our statements on a thread of its own, and reports to the loop. */
#ifndef PROXY_ERRAND_H
#define PROXY_ERRAND_H
#include "jobs/gateway.h"
#include "proxy/loop.h"
#include "proxy/network.h"

struct errand {
    /* Filled by the connection, from the errand's arena. */
    struct arena *arena;
    struct caller caller;
    struct span text;
    /* On the loop. The errand is freed when on_done returns. on_progress is optional. */
    void (*on_progress)(void *owner, const struct progress *progress);
    void (*on_done)(void *owner, const struct errand *errand);
    void *owner;
    /* Optional: other work than a statement. */
    enum status (*work)(struct errand *errand, struct arena *arena);

    enum status status;
    struct reply reply;
    struct error error;

    struct loop *loop;
};

NEVER_NULL struct errand *errand_new(struct loop *loop, const struct upstream *upstream,
                                     struct span text);
/* on_done always comes later, from the loop, even if no thread can be had. An upload's fd is
 * closed when the statement ends. */
void errand_start(struct errand *errand);
/* The connection is gone: no callback follows. Accepts NULL. */
void errand_abandon(struct errand *errand);
/* Also cancels the job that the statement started. on_done still follows. */
void errand_cancel(struct errand *errand);
#endif
