/* jobs/gateway.h: the one entry point that both protocols call.
 *
 *   text ─► parse ─► identify the caller ─► statement ─► answer rows ─► a SELECT to forward
 *                                              │
 *                                              └─► job row ─► scheduler ─► runner thread
 */
#ifndef JOBS_GATEWAY_H
#define JOBS_GATEWAY_H
#include "base/settings.h"
#include "base/text.h"
#include "connectors/files.h"

struct gateway;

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

    struct stop left;      /* The client is gone: stop waiting. A job runs on, */
    atomic_bool cancelled; /* unless this was set first. */
    /* Optional. Called on gateway_execute's thread, a few times a second while it waits. */
    void (*on_progress)(struct caller *caller, const struct progress *progress);
};

struct reply {
    struct span sql;         /* To forward in place of the client's query. */
    struct progress written; /* What the statement stored. */
};

/* Opens the state folder. It stays open until arena is freed. Borrows settings. */
MUST_CHECK enum status gateway_open(struct arena *arena, const struct settings *settings,
                                    struct gateway **out, struct error *err);
/* The servers that jobs may use; the first call also resumes the jobs. A job stays with the server
 * that took its statement, for as long as that is one of them. Borrows urls for good. */
void gateway_use_upstreams(struct gateway *gateway, const struct strings *urls);
/* Stops the jobs where they can resume, and waits for their threads. */
void gateway_stop(struct gateway *gateway);

/* Adds the jobs' Prometheus metrics. With a login, also those of each job that the user may see. */
MUST_CHECK enum status gateway_metrics(struct gateway *gateway, struct caller *caller,
                                       bool has_login, struct text *out, struct error *err);

/* What the job's rows are likely to come to; 0 if that is unknown. */
int64_t progress_total_rows(const struct progress *progress);

/* Runs a query that recognize() called ours. Blocks, so it belongs on a worker thread. An empty
 * text only tries the login. */
MUST_CHECK enum status gateway_execute(struct gateway *gateway, struct arena *arena,
                                       struct caller *caller, struct span text, struct reply *reply,
                                       struct error *err);
#endif
