/* A job's thread: attempts with backoff, the final state, and cleaning up. */
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "jobs/active.h"
#include "jobs/labels.h"
#include "jobs/records.h"
#include "jobs/sources.h"

#include <math.h>

#define FIRST_DELAY_SECONDS 0.1
#define LONGEST_DELAY_SECONDS 5.0
/* A source that has never answered is more likely mistyped than away, and somebody is waiting. */
#define FIRST_CONTACT_SECONDS 2.0

enum step { STEP_RUN, STEP_CLEAN_FAILED, STEP_CLEAN_CANCELLED };

struct attempts {
    struct gateway *gateway;
    struct active_job *active;
    int failures;
    double patience; /* Seconds for which failures in a row are retried. */
    struct error err;
};

static enum status attempt(struct attempts *attempts, struct arena *arena, enum step step)
{
    struct job job;
    struct error *err = &attempts->err;
    TRY(record_load(attempts->gateway, arena, attempts->active->id, &job, err));
    job.active = attempts->active;
    job.stop = job.clickhouse->stop = &attempts->active->stop;
    job.failures = attempts->failures;
    enum status st = record_bind(&job, err);
    if (st == ST_OK && step == STEP_RUN)
        st = job.runner->run(&job, err);
    else if (st == ST_OK && job.runner->clean)
        st = job.runner->clean(&job, step == STEP_CLEAN_CANCELLED, err);
    if (st == ST_OK && step == STEP_RUN)
        st = labels_attach(&job, err);
    if (st == ST_OK)
        st = job_save(&job, err);
    job_release_target(&job);
    if (st != ST_OK)
        source_mask_error(arena, &job.source, err);

    attempts->failures = job.failures;
    attempts->patience = (double)attempts->gateway->settings->retry_seconds;
    if (step != STEP_RUN || statement_is_continuous(&job.statement))
        attempts->patience = INFINITY;
    else if (!json_object_size(job.checkpoint) && job.source.connector &&
             !string_starts_with(err->message, "ClickHouse at ") &&
             !string_equal(err->name, "ALL_CONNECTION_TRIES_FAILED"))
        attempts->patience = FIRST_CONTACT_SECONDS;
    return st;
}

static enum status attempt_with_backoff(struct attempts *attempts, enum step step)
{
    const char *id = attempts->active->id;
    struct error *err = &attempts->err;
    double failing_since = 0, delay = 0;
    for (attempts->failures = 0;; attempts->failures++) {
        struct arena *arena = arena_new();
        enum status st = attempt(attempts, arena, step);
        arena_free(arena);
        if (st != ST_OK && stop_requested(&attempts->active->stop))
            return ST_STOPPED;
        if (st != ST_RETRY)
            return st == ST_OK ? ST_OK : ST_FAILED;
        if (attempts->failures == 0) {
            failing_since = clock_steady();
            delay = FIRST_DELAY_SECONDS;
        }
        if (clock_steady() - failing_since >= attempts->patience) {
            error_append(err, ". Gave up after %d tries; RESUME JOB %s tries again",
                         attempts->failures + 1, id);
            return ST_FAILED;
        }
        log_warning("job", "%s: will retry: %s", id, err->message);
        record_show(attempts->gateway,
                    "UPDATE job SET phase = 'retrying', error = ?2 "
                    "WHERE id = ?1 AND state = 'running'",
                    STRINGS(id, err->message));
        TRY(stop_sleep(&attempts->active->stop, delay, err));
        delay = 2 * delay < LONGEST_DELAY_SECONDS ? 2 * delay : LONGEST_DELAY_SECONDS;
    }
}

/* Waits until the state can be written: otherwise the job would start over and over. */
static enum status set_state(struct attempts *attempts, const char *sql, struct strings values)
{
    struct error err;
    while (store_run(attempts->gateway->store, sql, values, &err) != ST_OK) {
        log_error("store", "%s", err.message);
        TRY(stop_sleep(&attempts->active->stop, 1, &err));
    }
    return ST_OK;
}

static enum status run_to_end(struct attempts *attempts, struct arena *arena, bool *failed)
{
    const char *id = attempts->active->id;
    TRY(set_state(attempts, "UPDATE job SET state = 'running' WHERE id = ?1", STRINGS(id)));
    log_info("job", "%s: running", id);
    enum status st = attempt_with_backoff(attempts, STEP_RUN);
    if (st == ST_STOPPED)
        return st;
    const char *now = arena_printf(arena, "%.3f", clock_wall());
    *failed = st != ST_OK;
    if (st == ST_OK) {
        log_info("job", "%s: done", id);
        return set_state(attempts,
                         "UPDATE job SET state = 'done', phase = '', progress = 1, ended = ?2 "
                         "WHERE id = ?1",
                         STRINGS(id, now));
    }
    const struct error *err = &attempts->err;
    log_error("job", "%s: failed: %s", id, err->message);
    return set_state(
        attempts,
        "UPDATE job SET state = 'failed', phase = 'cleaning up', needs_cleaning = 1, "
        "ended = ?2, error = ?3, error_code = ?4, error_name = ?5 WHERE id = ?1",
        STRINGS(id, now, err->message, string_of_integer(arena, err->code), err->name));
}

static enum status settle(struct attempts *attempts, struct arena *arena)
{
    const char *id = attempts->active->id;
    struct job_status status;
    TRY(record_status(attempts->gateway, arena, id, &status, &attempts->err));
    if (status.state && string_in(status.state, "queued running"))
        TRY(run_to_end(attempts, arena, &status.needs_cleaning));
    if (!status.needs_cleaning)
        return ST_OK;
    bool cancelled = string_equal(status.state, "cancelled");
    enum status st =
        attempt_with_backoff(attempts, cancelled ? STEP_CLEAN_CANCELLED : STEP_CLEAN_FAILED);
    if (st == ST_STOPPED)
        return st;
    if (st != ST_OK)
        log_error("job", "%s: could not clean up: %s", id, attempts->err.message);
    return set_state(attempts,
                     "UPDATE job SET needs_cleaning = 0, "
                     "phase = coalesce('could not clean up: ' || ?2, '') WHERE id = ?1",
                     STRINGS(id, st == ST_OK ? NULL : attempts->err.message));
}

void attempt_until_settled(struct gateway *gateway, struct active_job *active)
{
    struct attempts attempts = {.gateway = gateway, .active = active};
    struct arena *arena = arena_new();
    enum status st = settle(&attempts, arena);
    arena_free(arena);
    if (st == ST_OK || st == ST_STOPPED)
        return;
    log_error("job", "%s: %s", active->id, attempts.err.message);
    clock_sleep(1); /* The scheduler will start it again. */
}
