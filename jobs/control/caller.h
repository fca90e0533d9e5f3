/* jobs/control/caller.h: who sent a statement, and how to reach them while it runs. */
#ifndef JOBS_CONTROL_CALLER_H
#define JOBS_CONTROL_CALLER_H
#include "connectors/files.h"

/* An expression that is 0, or throws. HTTP can name a job's roles, but not the lack of any, and
 * the job would get the default ones back. */
#define REFUSE_ROLE_NONE                                           \
    "throwIf(empty(currentRoles()) AND notEmpty(defaultRoles()), " \
    "'chgate cannot act for a session that has SET ROLE NONE')"
/* For when the query that asks about a caller has no row. */
#define NO_IDENTITY "The server did not say who you are. Is the setting 'offset' in force?"

struct progress {
    int64_t rows;
    int64_t bytes;
    double fraction; /* Of the whole job, from 0 to 1. */
    double elapsed_seconds;
};

struct caller {
    const char *upstream_url;
    struct login login;
    struct strings session; /* Parameters that give the login its database, roles and readonly. */
    bool read_only;         /* The request may change nothing, whatever the user may. */
    const char *query_id;   /* If given, KILL QUERY for it cancels the job. */
    struct upload *upload;
    struct options parameters; /* The values for {name:Type}. */

    struct stop left;      /* The client is gone: stop waiting for its job. */
    atomic_bool cancelled; /* Set before left, to cancel the job as well. */
    /* Optional. Called on gateway_execute's thread, a few times a second while it waits. */
    void (*on_progress)(struct caller *caller, const struct progress *progress);
};

/* Copies both. */
void caller_add_parameter(struct arena *arena, struct caller *caller, struct span name,
                          struct span value);

/* What the job's rows are likely to come to; 0 if that is unknown. */
int64_t progress_total_rows(const struct progress *progress);
#endif
