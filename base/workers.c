#include "base/workers.h"

#include "base/arena.h"
#include "base/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct pool {
    task_fn *task;
    void *context;
    size_t count;
    atomic_size_t next;
};

struct worker {
    pthread_t thread;
    struct pool *pool;
    size_t number;
    enum status status;
    struct error err;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    for (size_t task; (task = pool->next++) < pool->count;) {
        worker->status = pool->task(pool->context, worker->number, task, &worker->err);
        if (worker->status != ST_OK)
            pool->next = pool->count;
    }
    return NULL;
}

enum status workers_run(size_t workers, size_t count, task_fn *task, void *context,
                        struct error *err)
{
    struct pool pool = {task, context, count, 0};
    struct worker *all = memory_alloc(workers * sizeof *all);
    size_t started = 1;
    for (size_t i = 0; i < workers; i++)
        all[i] = (struct worker){.pool = &pool, .number = i};
    while (started < workers && started < count &&
           pthread_create(&all[started].thread, NULL, work, &all[started]) == 0)
        started++;
    work(all);
    enum status st = ST_OK;
    for (size_t i = 0; i < started; i++) {
        if (i)
            pthread_join(all[i].thread, NULL);
        if (all[i].status != ST_OK && (st == ST_OK || all[i].status < st)) {
            st = all[i].status;
            *err = all[i].err;
        }
    }
    free(all);
    return st;
}
