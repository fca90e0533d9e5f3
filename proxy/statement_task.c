#include "proxy/statement_task.h"

#include "base/error.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_TASKS_PER_LOOP 256

struct progress_mail {
    struct statement_task *task;
    struct progress progress;
};

static enum status execute(struct statement_task *task, struct arena *arena)
{
    return gateway_execute(task->loop->proxy->gateway, arena, &task->caller, task->text,
                           &task->reply, &task->error);
}

struct statement_task *statement_task_new(struct loop *loop, const struct upstream *upstream,
                                          struct span text)
{
    struct arena *arena = arena_new();
    struct statement_task *task = ARENA_NEW(arena, struct statement_task);
    task->arena = arena;
    task->loop = loop;
    task->work = execute;
    task->caller.upstream_url = upstream->url;
    task->text = (struct span){arena_copy(arena, text.data, text.size), text.size};
    return task;
}

static void deliver_progress(void *argument)
{
    struct progress_mail *mail = argument;
    if (mail->task->owner)
        mail->task->on_progress(mail->task->owner, &mail->progress);
    free(mail);
}

static void post_progress(struct caller *caller, const struct progress *progress)
{
    struct progress_mail *mail = memory_alloc(sizeof *mail);
    *mail = (struct progress_mail){CONTAINER_OF(caller, struct statement_task, caller), *progress};
    loop_post(mail->task->loop, deliver_progress, mail);
}

static void deliver_result(void *argument)
{
    struct statement_task *task = argument;
    task->loop->tasks--;
    if (task->owner)
        task->on_done(task->owner, task);
    arena_free(task->arena);
}

static void finish(struct statement_task *task, enum status status)
{
    task->status = status;
    if (task->caller.upload)
        close(task->caller.upload->fd);
    loop_post(task->loop, deliver_result, task);
}

static void *run(void *argument)
{
    struct statement_task *task = argument;
    /* The loop's thread never touches the child, and both are freed only after finish. */
    finish(task, task->work(task, arena_child(task->arena)));
    return NULL;
}

void statement_task_start(struct statement_task *task)
{
    pthread_t thread;
    if (task->on_progress)
        task->caller.on_progress = post_progress;
    if (task->loop->tasks++ < MAX_TASKS_PER_LOOP && pthread_create(&thread, NULL, run, task) == 0)
        pthread_detach(thread);
    else
        finish(task, error_set(&task->error, CH_TOO_MANY_SIMULTANEOUS_QUERIES,
                               "Too many chgate statements at once. Use ASYNC for long ones"));
}

void statement_task_abandon(struct statement_task *task)
{
    if (!task)
        return;
    task->owner = NULL;
    stop_request(&task->caller.left);
}

void statement_task_cancel(struct statement_task *task)
{
    atomic_store(&task->caller.cancelled, true);
    stop_request(&task->caller.left);
}
