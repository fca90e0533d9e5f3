#include "jobs/runtime/activity.h"

#include "base/clock.h"
#include "base/text.h"

struct activity *activity_new(struct arena *arena)
{
    struct activity *activity = ARENA_NEW(arena, struct activity);
    *activity =
        (struct activity){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return activity;
}

void activity_announce(struct activity *activity)
{
    activity->changes++;
    pthread_cond_broadcast(&activity->changed);
}

struct active_job *activity_find(struct activity *activity, const char *id)
{
    struct active_job *active = activity->active;
    while (active && !string_equal(active->id, id))
        active = active->next;
    return active;
}

static bool wait_until(struct activity *activity, double deadline)
{
    struct timespec until = clock_timespec(deadline);
    return pthread_cond_clockwait(&activity->changed, &activity->mutex, CLOCK_MONOTONIC, &until) ==
           0;
}

uint64_t activity_wait(struct activity *activity, uint64_t seen, double seconds)
{
    double deadline = clock_steady() + seconds;
    pthread_mutex_lock(&activity->mutex);
    while (activity->changes == seen && wait_until(activity, deadline))
        continue;
    seen = activity->changes;
    pthread_mutex_unlock(&activity->mutex);
    return seen;
}

bool activity_await(struct activity *activity, const char *id, double moment)
{
    pthread_mutex_lock(&activity->mutex);
    struct active_job *active = activity_find(activity, id);
    bool reached = active && active->caught_up >= moment;
    if (active && active->awaited < moment) {
        active->awaited = moment;
        activity_announce(activity);
    }
    pthread_mutex_unlock(&activity->mutex);
    return reached;
}

void activity_caught_up(struct activity *activity, struct active_job *active, double moment)
{
    pthread_mutex_lock(&activity->mutex);
    if (active->awaited > active->caught_up)
        activity_announce(activity);
    if (moment > active->caught_up)
        active->caught_up = moment;
    pthread_mutex_unlock(&activity->mutex);
}

bool activity_is_awaited(struct activity *activity, const struct active_job *active)
{
    pthread_mutex_lock(&activity->mutex);
    bool awaited = active->awaited > active->caught_up;
    pthread_mutex_unlock(&activity->mutex);
    return awaited;
}

void activity_idle(struct activity *activity, const struct active_job *active, double seconds)
{
    double deadline = clock_steady() + seconds;
    pthread_mutex_lock(&activity->mutex);
    while (!stop_requested(&active->stop) && active->awaited <= active->caught_up &&
           wait_until(activity, deadline))
        continue;
    pthread_mutex_unlock(&activity->mutex);
}

static bool is_held(struct activity *activity, const struct active_job *asking, const char *table)
{
    for (struct active_job *other = activity->active; other; other = other->next)
        if (other != asking && string_equal(other->held_target, table))
            return true;
    return false;
}

bool activity_hold_table(struct activity *activity, struct active_job *active, const char *table,
                         bool wait)
{
    pthread_mutex_lock(&activity->mutex);
    while (wait && !stop_requested(&active->stop) && is_held(activity, active, table))
        pthread_cond_wait(&activity->changed, &activity->mutex);
    bool holds = !stop_requested(&active->stop) && !is_held(activity, active, table);
    if (holds)
        active->held_target = table;
    pthread_mutex_unlock(&activity->mutex);
    return holds;
}

void activity_release_table(struct activity *activity, struct active_job *active)
{
    pthread_mutex_lock(&activity->mutex);
    if (active->held_target)
        activity_announce(activity);
    active->held_target = NULL;
    pthread_mutex_unlock(&activity->mutex);
}
