/* jobs/active.h: what scheduler.c and attempt.c share. Private. */
#ifndef JOBS_ACTIVE_H
#define JOBS_ACTIVE_H
#include "jobs/scheduler.h"

/* A job that has a thread. The scheduler's mutex guards all but stop. */
struct active_job {
    struct active_job *next;
    struct scheduler *scheduler;
    struct arena *arena;
    const char *id;
    bool takes_slot;
    const char *held_target;
    struct stop stop;
    double awaited;
    double caught_up;
};

/* Runs the job until it ends or is stopped, and cleans up after it. */
void attempt_until_settled(struct gateway *gateway, struct active_job *active);
#endif
