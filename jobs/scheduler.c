#include "jobs/scheduler.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "jobs/active.h"
#include "jobs/records.h"
#include "parser/quote.h"

#include <pthread.h>
#include <stdlib.h>

#define DUE "state IN ('queued', 'running')"

struct hold {
    struct hold *next;
    char id[];
};

struct scheduler {
    struct gateway *gateway;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    uint64_t changes;
    struct active_job *active;
    struct hold *holds;
    bool stopping;
};

struct scheduler *scheduler_new(struct arena *arena, struct gateway *gateway)
{
    struct scheduler *scheduler = ARENA_NEW(arena, struct scheduler);
    *scheduler = (struct scheduler){.gateway = gateway,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER};
    return scheduler;
}

static void announce(struct scheduler *scheduler)
{
    scheduler->changes++;
    pthread_cond_broadcast(&scheduler->changed);
}

static bool wait_until(struct scheduler *scheduler, double deadline)
{
    struct timespec until = clock_timespec(deadline);
    return pthread_cond_clockwait(&scheduler->changed, &scheduler->mutex, CLOCK_MONOTONIC,
                                  &until) == 0;
}

static struct active_job *find_active(struct scheduler *scheduler, const char *id)
{
    struct active_job *active = scheduler->active;
    while (active && !string_equal(active->id, id))
        active = active->next;
    return active;
}

static struct hold **find_hold(struct scheduler *scheduler, const char *id)
{
    struct hold **link = &scheduler->holds;
    while (*link && !string_equal((*link)->id, id))
        link = &(*link)->next;
    return link;
}

static void start_due_jobs(struct scheduler *scheduler);

static void *job_thread(void *argument)
{
    struct active_job *active = argument;
    struct scheduler *scheduler = active->scheduler;
    attempt_until_settled(scheduler->gateway, active);

    pthread_mutex_lock(&scheduler->mutex);
    struct active_job **link = &scheduler->active;
    while (*link != active)
        link = &(*link)->next;
    *link = active->next;
    arena_free(active->arena);
    start_due_jobs(scheduler);
    announce(scheduler);
    pthread_mutex_unlock(&scheduler->mutex);
    return NULL;
}

static void start_job(struct scheduler *scheduler, const char *id, bool takes_slot)
{
    struct arena *arena = arena_new();
    struct active_job *active = ARENA_NEW(arena, struct active_job);
    *active = (struct active_job){.next = scheduler->active,
                                  .scheduler = scheduler,
                                  .arena = arena,
                                  .id = arena_strdup(arena, id),
                                  .takes_slot = takes_slot};
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, job_thread, active);
    if (failure) {
        log_error("job", "%s: cannot start a thread: %s", id, strerror(failure));
        arena_free(arena);
        return;
    }
    pthread_detach(thread);
    scheduler->active = active;
}

static void start_due_jobs(struct scheduler *scheduler)
{
    if (scheduler->stopping)
        return;
    int64_t free_slots = scheduler->gateway->settings->max_jobs;
    for (struct active_job *active = scheduler->active; active; active = active->next)
        free_slots -= active->takes_slot;

    /* A table of a database job runs on its parent's slot. */
    struct arena *arena = arena_new();
    struct rows due = {0};
    struct error err;
    if (store_select(scheduler->gateway->store, arena,
                     "SELECT id, NOT continuous AND parent IS NULL AND " DUE " FROM job "
                     "WHERE " DUE " OR needs_cleaning ORDER BY state = 'queued', number",
                     (struct strings){0}, &due, &err) != ST_OK)
        log_error("store", "%s", err.message);
    EACH (row, due) {
        const char *id = row->items[0];
        bool takes_slot = integer_of(row->items[1]);
        if ((takes_slot && free_slots <= 0) || find_active(scheduler, id) ||
            *find_hold(scheduler, id))
            continue;
        free_slots -= takes_slot;
        start_job(scheduler, id, takes_slot);
    }
    arena_free(arena);
}

void scheduler_poke(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->mutex);
    start_due_jobs(scheduler);
    announce(scheduler);
    pthread_mutex_unlock(&scheduler->mutex);
}

enum status scheduler_submit(struct job *draft, const char *parent, const char **id,
                             struct error *err)
{
    TRY(record_find_duplicate(draft, parent, id, err));
    if (*id)
        return ST_OK;
    if (draft->runner->prepare)
        TRY(draft->runner->prepare(draft, err));
    enum status st = record_add(draft, parent, id, err);
    if ((st != ST_OK || !string_equal(*id, draft->id)) && draft->runner->abandon)
        draft->runner->abandon(draft);
    scheduler_poke(draft->gateway->scheduler);
    return st;
}

void scheduler_stop(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->mutex);
    scheduler->stopping = true;
    for (struct active_job *active = scheduler->active; active; active = active->next)
        stop_request(&active->stop);
    announce(scheduler);
    while (scheduler->active)
        pthread_cond_wait(&scheduler->changed, &scheduler->mutex);
    pthread_mutex_unlock(&scheduler->mutex);
}

void scheduler_hold(struct scheduler *scheduler, const char *id)
{
    struct hold *hold = memory_alloc(sizeof *hold + strlen(id) + 1);
    memcpy(hold->id, id, strlen(id) + 1);
    pthread_mutex_lock(&scheduler->mutex);
    while (*find_hold(scheduler, id))
        pthread_cond_wait(&scheduler->changed, &scheduler->mutex);
    hold->next = scheduler->holds;
    scheduler->holds = hold;
    struct active_job *active = find_active(scheduler, id);
    if (active)
        stop_request(&active->stop);
    announce(scheduler);
    while (find_active(scheduler, id))
        pthread_cond_wait(&scheduler->changed, &scheduler->mutex);
    pthread_mutex_unlock(&scheduler->mutex);
}

void scheduler_release(struct scheduler *scheduler, const char *id)
{
    pthread_mutex_lock(&scheduler->mutex);
    struct hold **link = find_hold(scheduler, id), *hold = *link;
    if (hold)
        *link = hold->next;
    free(hold);
    pthread_mutex_unlock(&scheduler->mutex);
    scheduler_poke(scheduler);
}

uint64_t scheduler_wait(struct scheduler *scheduler, uint64_t seen, double seconds)
{
    double deadline = clock_steady() + seconds;
    pthread_mutex_lock(&scheduler->mutex);
    while (scheduler->changes == seen && wait_until(scheduler, deadline))
        continue;
    seen = scheduler->changes;
    pthread_mutex_unlock(&scheduler->mutex);
    return seen;
}

bool scheduler_await(struct scheduler *scheduler, const char *id, double moment)
{
    pthread_mutex_lock(&scheduler->mutex);
    struct active_job *active = find_active(scheduler, id);
    bool reached = active && active->caught_up >= moment;
    if (active && active->awaited < moment) {
        active->awaited = moment;
        announce(scheduler);
    }
    pthread_mutex_unlock(&scheduler->mutex);
    return reached;
}

void job_caught_up(const struct job *job, double moment)
{
    char as_of[32];
    snprintf(as_of, sizeof as_of, "%.3f", clock_wall() - (clock_steady() - moment));
    record_show(job->gateway, "UPDATE job SET current_as_of = ?2, error = '' WHERE id = ?1",
                STRINGS(job->id, as_of));
    struct active_job *active = job->active;
    pthread_mutex_lock(&active->scheduler->mutex);
    if (active->awaited > active->caught_up)
        announce(active->scheduler);
    if (moment > active->caught_up)
        active->caught_up = moment;
    pthread_mutex_unlock(&active->scheduler->mutex);
}

bool job_is_awaited(const struct job *job)
{
    struct active_job *active = job->active;
    pthread_mutex_lock(&active->scheduler->mutex);
    bool awaited = active->awaited > active->caught_up;
    pthread_mutex_unlock(&active->scheduler->mutex);
    return awaited;
}

enum status job_idle(const struct job *job, double seconds, struct error *err)
{
    struct active_job *active = job->active;
    double deadline = clock_steady() + seconds;
    pthread_mutex_lock(&active->scheduler->mutex);
    while (!stop_requested(job->stop) && active->awaited <= active->caught_up &&
           wait_until(active->scheduler, deadline))
        continue;
    pthread_mutex_unlock(&active->scheduler->mutex);
    return stop_requested(job->stop) ? error_stopped(err) : ST_OK;
}

static bool target_is_held(const struct active_job *asking, const char *target)
{
    for (struct active_job *other = asking->scheduler->active; other; other = other->next)
        if (other != asking && string_equal(other->held_target, target))
            return true;
    return false;
}

enum status job_hold_target(const struct job *job, struct error *err)
{
    struct active_job *active = job->active;
    struct scheduler *scheduler = active->scheduler;
    const char *target = plain_table(job->arena, job->statement.target);
    pthread_mutex_lock(&scheduler->mutex);
    if (target_is_held(active, target))
        job_phase(job, "waiting for another job on this table");
    while (!stop_requested(job->stop) && target_is_held(active, target))
        pthread_cond_wait(&scheduler->changed, &scheduler->mutex);
    bool stopped = stop_requested(job->stop);
    if (!stopped)
        active->held_target = target;
    pthread_mutex_unlock(&scheduler->mutex);
    return stopped ? error_stopped(err) : ST_OK;
}

void job_release_target(const struct job *job)
{
    pthread_mutex_lock(&job->active->scheduler->mutex);
    job->active->held_target = NULL;
    announce(job->active->scheduler);
    pthread_mutex_unlock(&job->active->scheduler->mutex);
}
