/* proxy/loop.h: one event loop on one thread. A connection lives on one loop for life, so only
 * loop_post is safe from another thread. Nothing on a loop may block. */
#ifndef PROXY_LOOP_H
#define PROXY_LOOP_H
#include "base/buffer.h"
#include "proxy/counters.h"
#include "proxy/proxy.h"

#include <pthread.h>
#include <sys/queue.h>

/* A callback that the loop runs once a second. There are no other timers, so a request costs no
 * timer operations. The callback may remove its own entry and no other. */
struct ticker {
    LIST_ENTRY(ticker) link;
    void (*tick)(struct ticker *ticker);
};

enum loop_phase {
    LOOP_SERVING,
    LOOP_DRAINING, /* Finish the request at hand, then close. */
    LOOP_CLOSING,  /* Close now. */
};

/* Buffers of FIRST_READ_SIZE that requests have done with. malloc is slow at this size. */
#define FIRST_READ_SIZE (8 * KIB)
struct spare_buffers {
    char *items[256];
    size_t count;
};

struct loop {
    struct proxy *proxy;
    struct event_base *base;
    enum loop_phase phase;
    double now; /* clock_steady() at the last tick. */
    LIST_HEAD(, ticker) tickers;
    LIST_HEAD(, upstream_link) idle_links;
    void (*retire_idle_links)(struct loop *loop); /* Called at each tick. */
    size_t tasks;
    struct counters counters;
    struct spare_buffers spares;
    struct buffer scratch; /* For use within one callback. */

    pthread_t thread;
    struct event *timer;
    struct event *doorbell;
    pthread_mutex_t mail_mutex;
    STAILQ_HEAD(, mail) mail;
};

/* A deadline that is at least this far off, though the loop's clock may be a tick behind. */
static inline double loop_after(const struct loop *loop, double seconds)
{
    return loop->now + 1 + seconds;
}

#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

MUST_CHECK enum status loop_start(struct loop *loop, struct proxy *proxy,
                                  void (*retire_idle_links)(struct loop *loop), struct error *err);
/* Lets requests finish for up to that long, then closes the rest. */
void loop_begin_stop(struct loop *loop, double grace_seconds);
void loop_join(struct loop *loop);

/* Runs task(argument) on the loop's thread, in the order of posting. */
void loop_post(struct loop *loop, void (*task)(void *argument), void *argument);
#endif
