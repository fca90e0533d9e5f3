#include "jobs/scheduler/scheduler.h"

#include "base/log.h"
#include "base/text.h"
#include "jobs/runtime/records.h"
#include "jobs/scheduler/attempt.h"
#include "jobs/scheduler/crashes.h"

#include <pthread.h>
#include <stdlib.h>

struct hold {
    struct hold *next;
    char id[];
};

static struct hold **find_hold(struct activity *activity, const char *id)
{
    struct hold **link = &activity->holds;
    while (*link && !string_equal((*link)->id, id))
        link = &(*link)->next;
    return link;
}

static void start_due_jobs(struct gateway *gateway);

static void *job_thread(void *argument)
{
    struct active_job *active = argument;
    struct gateway *gateway = active->gateway;
    struct activity *activity = gateway->activity;
    pthread_setname_np(pthread_self(), active->id + strlen("job_")); /* For top and debuggers. */
    crashes_attribute_to(active->arena, active->id);
    attempt_until_settled(active);

    pthread_mutex_lock(&activity->mutex);
    struct active_job **link = &activity->active;
    while (*link != active)
        link = &(*link)->next;
    *link = active->next;
    arena_free(active->arena);
    start_due_jobs(gateway);
    activity_announce(activity);
    pthread_mutex_unlock(&activity->mutex);
    return NULL;
}

static void start_job(struct gateway *gateway, const char *id, bool takes_slot)
{
    struct activity *activity = gateway->activity;
    struct arena *arena = arena_new();
    struct active_job *active = ARENA_NEW(arena, struct active_job);
    *active = (struct active_job){.next = activity->active,
                                  .gateway = gateway,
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
    activity->active = active;
}

static void start_due_jobs(struct gateway *gateway)
{
    struct activity *activity = gateway->activity;
    if (activity->stopping)
        return;
    int64_t free_slots = gateway->settings->max_jobs;
    for (struct active_job *active = activity->active; active; active = active->next)
        free_slots -= active->takes_slot;

    struct arena *arena = arena_new();
    struct job_records records;
    struct error err;
    if (store_jobs_list(gateway->store, arena, (struct job_filter){.unsettled = true}, &records,
                        &err) != ST_OK)
        log_error("store", "%s", err.message);
    /* Jobs that were running before a restart get the slots ahead of the queued ones. */
    for (int queued = 0; queued <= 1; queued++)
        EACH (record, records) {
            bool is_due = job_is_in(record, JOBS_DUE);
            /* A table of a database job runs on its parent's slot. */
            bool takes_slot = is_due && !record->continuous && !record->parent;
            if ((record->state == JOB_QUEUED) != queued || !(is_due || record->needs_cleaning) ||
                (takes_slot && free_slots <= 0) || activity_find(activity, record->id) ||
                *find_hold(activity, record->id))
                continue;
            free_slots -= takes_slot;
            start_job(gateway, record->id, takes_slot);
        }
    arena_free(arena);
}

void scheduler_wake(struct gateway *gateway)
{
    struct activity *activity = gateway->activity;
    pthread_mutex_lock(&activity->mutex);
    start_due_jobs(gateway);
    activity_announce(activity);
    pthread_mutex_unlock(&activity->mutex);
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
    scheduler_wake(draft->gateway);
    return st;
}

void scheduler_stop(struct gateway *gateway)
{
    struct activity *activity = gateway->activity;
    pthread_mutex_lock(&activity->mutex);
    activity->stopping = true;
    for (struct active_job *active = activity->active; active; active = active->next)
        stop_request(&active->stop);
    activity_announce(activity);
    while (activity->active)
        pthread_cond_wait(&activity->changed, &activity->mutex);
    pthread_mutex_unlock(&activity->mutex);
}

void scheduler_hold(struct gateway *gateway, const char *id)
{
    struct activity *activity = gateway->activity;
    struct hold *hold = memory_alloc(sizeof *hold + strlen(id) + 1);
    memcpy(hold->id, id, strlen(id) + 1);
    pthread_mutex_lock(&activity->mutex);
    while (*find_hold(activity, id))
        pthread_cond_wait(&activity->changed, &activity->mutex);
    hold->next = activity->holds;
    activity->holds = hold;
    struct active_job *active = activity_find(activity, id);
    if (active)
        stop_request(&active->stop);
    activity_announce(activity);
    while (activity_find(activity, id))
        pthread_cond_wait(&activity->changed, &activity->mutex);
    pthread_mutex_unlock(&activity->mutex);
}

void scheduler_release(struct gateway *gateway, const char *id)
{
    struct activity *activity = gateway->activity;
    pthread_mutex_lock(&activity->mutex);
    struct hold **link = find_hold(activity, id), *hold = *link;
    if (hold)
        *link = hold->next;
    free(hold);
    pthread_mutex_unlock(&activity->mutex);
    scheduler_wake(gateway);
}
