#include "proxy/errand.h"

#include "base/error.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_ERRANDS_PER_LOOP 256

struct progress_mail {
    struct errand *errand;
    struct progress progress;
};

static enum status execute(struct errand *errand, struct arena *arena)
{
    return gateway_execute(errand->loop->proxy->gateway, arena, &errand->caller, errand->text,
                           &errand->reply, &errand->error);
}

struct errand *errand_new(struct loop *loop, const struct upstream *upstream, struct span text)
{
    struct arena *arena = arena_new();
    struct errand *errand = ARENA_NEW(arena, struct errand);
    errand->arena = arena;
    errand->loop = loop;
    errand->work = execute;
    errand->caller.upstream_url = upstream->url;
    errand->text = (struct span){arena_copy(arena, text.data, text.size), text.size};
    return errand;
}

static void deliver_progress(void *argument)
{
    struct progress_mail *mail = argument;
    if (mail->errand->owner)
        mail->errand->on_progress(mail->errand->owner, &mail->progress);
    free(mail);
}

static void post_progress(struct caller *caller, const struct progress *progress)
{
    struct progress_mail *mail = memory_alloc(sizeof *mail);
    *mail = (struct progress_mail){CONTAINER_OF(caller, struct errand, caller), *progress};
    loop_post(mail->errand->loop, deliver_progress, mail);
}

static void deliver_result(void *argument)
{
    struct errand *errand = argument;
    errand->loop->errands--;
    if (errand->owner)
        errand->on_done(errand->owner, errand);
    arena_free(errand->arena);
}

static void finish(struct errand *errand, enum status status)
{
    errand->status = status;
    if (errand->caller.upload)
        close(errand->caller.upload->fd);
    loop_post(errand->loop, deliver_result, errand);
}

static void *run(void *argument)
{
    struct errand *errand = argument;
    /* The loop's thread never touches the child, and both are freed only after finish. */
    finish(errand, errand->work(errand, arena_child(errand->arena)));
    return NULL;
}

void errand_start(struct errand *errand)
{
    pthread_t thread;
    if (errand->on_progress)
        errand->caller.on_progress = post_progress;
    if (errand->loop->errands++ < MAX_ERRANDS_PER_LOOP &&
        pthread_create(&thread, NULL, run, errand) == 0)
        pthread_detach(thread);
    else
        finish(errand, error_set(&errand->error, CH_TOO_MANY_SIMULTANEOUS_QUERIES,
                                 "Too many chgate statements at once. Use ASYNC for long ones"));
}

void errand_abandon(struct errand *errand)
{
    if (!errand)
        return;
    errand->owner = NULL;
    stop_request(&errand->caller.left);
}

void errand_cancel(struct errand *errand)
{
    atomic_store(&errand->caller.cancelled, true);
    stop_request(&errand->caller.left);
}
