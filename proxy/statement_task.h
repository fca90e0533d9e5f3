/* proxy/statement_task.h: runs one of our statements on a thread of its own, and reports to the
 * loop. */
#ifndef PROXY_STATEMENT_TASK_H
#define PROXY_STATEMENT_TASK_H
#include "jobs/gateway.h"
#include "proxy/loop.h"
#include "proxy/network.h"

struct statement_task {
    /* Filled by the connection, from the task's arena. */
    struct arena *arena;
    struct caller caller;
    struct span text;
    /* On the loop. The task is freed when on_done returns. on_progress is optional. */
    void (*on_progress)(void *owner, const struct progress *progress);
    void (*on_done)(void *owner, const struct statement_task *task);
    void *owner;
    /* Optional: other work than a statement. */
    enum status (*work)(struct statement_task *task, struct arena *arena);

    enum status status;
    struct reply reply;
    struct error error;

    struct loop *loop;
};

NEVER_NULL struct statement_task *
statement_task_new(struct loop *loop, const struct upstream *upstream, struct span text);
/* on_done always comes later, from the loop, even if no thread can be had. An upload's fd is
 * closed when the statement ends. */
void statement_task_start(struct statement_task *task);
/* The connection is gone: no callback follows. Accepts NULL. */
void statement_task_abandon(struct statement_task *task);
/* Also cancels the job that the statement started. on_done still follows. */
void statement_task_cancel(struct statement_task *task);
#endif
