#include "base/workers.h"

#include "base/arena.h"
#include "base/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct crew {
    task_fn *task;
    void *context;
    size_t count;
    atomic_size_t next;
};

struct worker {
    pthread_t thread;
    struct crew *crew;
    size_t number;
    enum status status;
    struct error err;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct crew *crew = worker->crew;
    for (size_t task; (task = crew->next++) < crew->count;) {
        worker->status = crew->task(crew->context, worker->number, task, &worker->err);
        if (worker->status != ST_OK)
            crew->next = crew->count;
    }
    return NULL;
}

enum status workers_run(size_t workers, size_t count, task_fn *task, void *context,
                        struct error *err)
{
    struct crew crew = {task, context, count, 0};
    struct worker *all = memory_alloc(workers * sizeof *all);
    size_t started = 1;
    for (size_t i = 0; i < workers; i++)
        all[i] = (struct worker){.crew = &crew, .number = i};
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
