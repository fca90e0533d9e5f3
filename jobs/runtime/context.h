/* jobs/runtime/context.h: what all jobs and statements of one gateway share. */
#ifndef JOBS_RUNTIME_CONTEXT_H
#define JOBS_RUNTIME_CONTEXT_H
#include "base/settings.h"
#include "jobs/store/store.h"
#include "jobs/store/vault.h"

struct job;

struct gateway {
    const struct settings *settings;
    const struct strings *_Atomic upstream_urls;
    struct store *store;
    struct vault vault;
    struct activity *activity;
    /* Sets job->runner. The list of runners is above this folder, since they all use it. */
    enum status (*choose_runner)(struct job *job, struct error *err);
};
#endif
