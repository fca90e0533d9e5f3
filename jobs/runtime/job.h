/* jobs/runtime/job.h: what a runner sees of its job, and the table of functions that makes a
 * runner.
 *
 * A job is a row in the store. Each attempt to run it gets a fresh struct job, with the source
 * resolved anew and the checkpoint as last saved. So a runner that loses a server just returns
 * ST_RETRY: the next attempt is no different from a start after kill -9. */
#ifndef JOBS_RUNTIME_JOB_H
#define JOBS_RUNTIME_JOB_H
#include "base/json.h"
#include "connectors/connector.h"
#include "jobs/runtime/access.h"
#include "jobs/runtime/context.h"
#include "jobs/store/jobs.h"
#include "jobs/store/reports.h"
#include "rewriter/sql/answer.h"

/* A job that fills a database by itself keeps an object under this key of its checkpoint, with a
 * member for each table. Then the table's name finds the job, and the table has metrics. */
#define JOB_TABLES_KEY "tables"

/* SYNC OR REPLACE sets this key before explain and prepare. The job is to copy its source anew,
 * while readers keep the old rows. Explain runs while the sync that it replaces is still there. */
#define JOB_REPLACES_KEY "or_replace"

struct job {
    struct gateway *gateway;
    struct arena *arena; /* Lives for the attempt. */
    const struct runner *runner;
    const char *id;
    int64_t epoch; /* Higher each time the job gets a thread. */
    const char *owner;
    struct statement statement;    /* The target's database is filled in. */
    struct source source;          /* Holds all options. Empty for VERIFY. */
    struct clickhouse *clickhouse; /* As the owner, with SETTINGS and the pinned settings. */
    const struct stop *stop;       /* PAUSE, CANCEL, ALTER JOB or shutdown: return ST_STOPPED. */
    struct upload *upload;         /* Only for prepare and explain. */
    int failures;                  /* Attempts in a row that saved nothing. */
    struct active_job *active;     /* NULL on a statement's thread. */

    /* Kept by job_save. They belong to the runner's thread. */
    json_t *checkpoint;       /* An object, empty at first. It is not encrypted. */
    struct job_counts counts; /* What is safely done. */
    json_t *notes;
    json_t *behind; /* {table or "": {key: text}}. See job_leave_behind. */
    int64_t checkpoint_version;
    const char *content; /* A digest of the input, if prepare read one that the statement lacks. */
};

struct runner {
    /* Raise it when an older release could misread the checkpoint, which it then refuses. upgrade
     * rewrites one of a lower version before any other function sees it. Optional. */
    int64_t checkpoint_version;
    enum status (*upgrade)(struct job *job, int64_t from_version, struct error *err);

    bool can_replace; /* It honours JOB_REPLACES_KEY. */

    /* On the statement's thread, before the job exists; an error here leaves no job. It may fill
     * the checkpoint and notes, but not save or report. Optional. */
    enum status (*prepare)(struct job *job, struct error *err);
    /* Undoes prepare, if the job turns out to be a duplicate. Optional. */
    void (*abandon)(struct job *job);
    /* Like prepare, and instead of it. Changes nothing. Secrets are masked afterwards. */
    enum status (*explain)(struct job *job, struct strings *statements, struct error *err);

    /* On the job's thread. ST_OK means done; a sync returns only with a failure or ST_STOPPED. */
    enum status (*run)(struct job *job, struct error *err);
    /* After the job is cancelled or has failed: removes staging and ends its queries. Safe to
     * repeat, and RESUME may follow a failure. ST_RETRY is retried. Optional. */
    enum status (*clean)(struct job *job, bool cancelled, struct error *err);

    /* ALTER JOB other than SET, on the statement's thread while the job has no thread. Changes to
     * job->statement and the checkpoint are saved if it succeeds. Optional. */
    enum status (*alter)(struct job *job, const struct statement *change, struct error *err);
    /* RESUME JOB of a job that has left tables behind, called like alter. Optional. */
    void (*resume)(struct job *job);
    /* SHOW JOB ... TABLES, from what was saved. Optional. */
    enum status (*show_tables)(struct job *job, struct answer *answer, struct error *err);
    /* The answer to the job's own statement, if it is not the usual job row. Optional. */
    enum status (*show_result)(struct job *job, struct answer *answer, struct error *err);
};

static inline bool job_replaces(const struct job *job)
{
    return json_object_get(job->checkpoint, JOB_REPLACES_KEY);
}

static inline struct lease job_lease(const struct job *job)
{
    return (struct lease){job->id, job->epoch};
}

/* Writes checkpoint, counts and notes to disk, and with job_commit also what work changes in the
 * store, all or nothing. */
MUST_CHECK enum status job_save(struct job *job, struct error *err);
MUST_CHECK enum status job_commit(struct job *job, store_work_fn *work, void *context,
                                  struct error *err);

/* What SHOW JOBS says. These two may be called from any thread, a few times a second. */
void job_phase(const struct job *job, const char *phase);
/* live includes work that is not yet safe. progress runs from 0 to 1. */
void job_report(const struct job *job, struct job_counts live, double progress);

/* A remark for the notes column; a later one with the same key replaces it. */
void job_note(struct job *job, const char *key, const char *format, ...) PRINTF_LIKE(3, 4);
/* Adds to a remark of the form "<count> <what>". */
void job_count_note(struct job *job, const char *what, int64_t count);

/* In the next three, table is a member of a job on a database, or NULL for the job's own target. */

/* Adds a line to SHOW JOB ... EVENTS. name is a few fixed words, such as "column added". Secrets
 * are masked. Any thread. */
void job_event(const struct job *job, const char *table, enum event_level level, const char *name,
               const char *format, ...) PRINTF_LIKE(5, 6);

/* Says what the job goes on without, such as a file that it set aside, and how to fix that. The
 * job is degraded until job_clear_behind has the same key, or NULL for all of the table's keys.
 * Both add an event if they change something, and like notes they take effect with job_save. */
void job_leave_behind(struct job *job, const char *table, const char *key, const char *format, ...)
    PRINTF_LIKE(4, 5);
void job_clear_behind(struct job *job, const char *table, const char *key);

/* For SHOW JOB ... REJECTS. Call it inside job_commit. */
MUST_CHECK enum status job_reject(const struct job *job, const struct reject *reject,
                                  struct error *err);

/* For syncs. All that the source held at that clock_steady() moment is now visible. This ends
 * each WAIT JOB that began earlier, and lag_seconds counts from it. Any thread. */
void job_caught_up(const struct job *job, double moment);
/* Whether a WAIT JOB is waiting for job_caught_up. */
bool job_is_awaited(const struct job *job);
/* Sleeps that long, or until the job is awaited or stopped. */
MUST_CHECK enum status job_idle(const struct job *job, double seconds, struct error *err);

/* Waits until another job, a sync, has caught up to that moment. reached is false if it stopped. */
MUST_CHECK enum status job_await_sync(const struct job *job, const char *sync_id, double moment,
                                      bool *reached, struct error *err);

/* One job at a time may hold a table. It is let go at the end of the attempt, if not before. */
MUST_CHECK enum status job_hold_target(const struct job *job, struct error *err);
void job_release_target(const struct job *job);
#endif
