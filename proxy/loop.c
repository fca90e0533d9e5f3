#include "proxy/loop.h"

#include "base/clock.h"
#include "base/error.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct mail {
    STAILQ_ENTRY(mail) link;
    void (*task)(void *argument);
    void *argument;
};

struct stopping {
    struct loop *loop;
    double grace_seconds;
};

void loop_post(struct loop *loop, void (*task)(void *argument), void *argument)
{
    struct mail *mail = memory_alloc(sizeof *mail);
    mail->task = task;
    mail->argument = argument;
    pthread_mutex_lock(&loop->mail_mutex);
    STAILQ_INSERT_TAIL(&loop->mail, mail, link);
    eventfd_write(event_get_fd(loop->doorbell), 1);
    pthread_mutex_unlock(&loop->mail_mutex);
}

static void on_doorbell(int fd, short events, void *context)
{
    (void)events;
    struct loop *loop = context;
    eventfd_t rings;
    eventfd_read(fd, &rings);
    pthread_mutex_lock(&loop->mail_mutex);
    struct mail *mail = STAILQ_FIRST(&loop->mail);
    STAILQ_INIT(&loop->mail);
    pthread_mutex_unlock(&loop->mail_mutex);
    for (struct mail *next; mail; mail = next) {
        next = STAILQ_NEXT(mail, link);
        mail->task(mail->argument);
        free(mail);
    }
}

static void on_timer(int fd, short events, void *context)
{
    (void)fd, (void)events;
    struct loop *loop = context;
    loop->now = clock_steady();
    for (struct ticker *ticker = LIST_FIRST(&loop->tickers), *next; ticker; ticker = next) {
        next = LIST_NEXT(ticker, link);
        ticker->tick(ticker);
    }
    loop->retire_idle_links(loop);
    if (loop->phase != LOOP_SERVING && LIST_EMPTY(&loop->tickers) && !loop->tasks)
        event_base_loopbreak(loop->base);
}

static void *run(void *loop)
{
    event_base_dispatch(((struct loop *)loop)->base);
    return NULL;
}

enum status loop_start(struct loop *loop, struct proxy *proxy,
                       void (*retire_idle_links)(struct loop *loop), struct error *err)
{
    *loop = (struct loop){.proxy = proxy,
                          .base = event_base_new(),
                          .now = clock_steady(),
                          .retire_idle_links = retire_idle_links,
                          .mail_mutex = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&loop->mail);
    int doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!loop->base || doorbell < 0 || !(event_base_get_features(loop->base) & EV_FEATURE_ET))
        return error_set(err, CH_SYSTEM_ERROR, "Cannot set up an edge-triggered event loop");
    loop->doorbell = event_new(loop->base, doorbell, EV_READ | EV_PERSIST, on_doorbell, loop);
    loop->timer = event_new(loop->base, -1, EV_PERSIST, on_timer, loop);
    event_add(loop->doorbell, NULL);
    event_add(loop->timer, &(struct timeval){.tv_sec = 1});
    if (pthread_create(&loop->thread, NULL, run, loop) != 0)
        return error_set(err, CH_SYSTEM_ERROR, "Cannot start a thread");
    return ST_OK;
}

static void on_grace_over(int fd, short events, void *loop)
{
    (void)fd, (void)events;
    ((struct loop *)loop)->phase = LOOP_CLOSING;
}

static void begin_draining(void *argument)
{
    struct stopping *stopping = argument;
    struct loop *loop = stopping->loop;
    loop->phase = LOOP_DRAINING;
    event_add(loop->timer, &(struct timeval){.tv_usec = 20000});
    event_base_once(loop->base, -1, EV_TIMEOUT, on_grace_over, loop,
                    &(struct timeval){.tv_sec = (time_t)stopping->grace_seconds});
    free(stopping);
}

void loop_begin_stop(struct loop *loop, double grace_seconds)
{
    struct stopping *stopping = memory_alloc(sizeof *stopping);
    *stopping = (struct stopping){loop, grace_seconds};
    loop_post(loop, begin_draining, stopping);
}

void loop_join(struct loop *loop)
{
    pthread_join(loop->thread, NULL);
    pthread_mutex_lock(&loop->mail_mutex); /* The last task's thread may still be inside. */
    pthread_mutex_unlock(&loop->mail_mutex);
    int doorbell = event_get_fd(loop->doorbell);
    event_free(loop->doorbell);
    close(doorbell);
    event_free(loop->timer);
    event_base_free(loop->base);
    buffer_free(&loop->scratch);
    while (loop->spares.count)
        free(loop->spares.items[--loop->spares.count]);
}
