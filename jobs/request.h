/* jobs/request.h: one statement being answered, and who sent it. */
#ifndef JOBS_REQUEST_H
#define JOBS_REQUEST_H
#include "jobs/gateway.h"
#include "jobs/store/vault.h"
#include "rewriter/sql/answer.h"

struct gateway {
    const struct settings *settings;
    const struct strings *_Atomic upstream_urls;
    struct store *store;
    struct vault vault;
    struct scheduler *scheduler;
};

struct request {
    struct gateway *gateway;
    struct arena *arena;
    struct caller *caller;

    /* What the server said of the caller. */
    const char *user;
    const char *database;
    bool read_only;
    struct login login;            /* Stands without the session. */
    struct clickhouse *clickhouse; /* With that login. */

    struct statement *statement;
    struct answer answer;
    struct progress written;
};

/* Has the server authenticate the caller, and fills in what it said. */
MUST_CHECK enum status request_identify(struct request *request, struct error *err);

/* Whether the caller has ACCESS MANAGEMENT, and so sees everybody's jobs and sources. */
MUST_CHECK enum status request_is_manager(struct request *request, bool *manager,
                                          struct error *err);

/* grant is written as in CHECK GRANT. user is only for the error. */
MUST_CHECK enum status require_grant(struct clickhouse *ch, struct arena *arena, const char *user,
                                     const char *grant, struct error *err);
/* Fails unless the client's user may use that kind of source. grant may be NULL. */
MUST_CHECK enum status require_source_grant(struct clickhouse *ch, struct arena *arena,
                                            const char *user, const char *grant, bool writes,
                                            struct error *err);

const char *login_to_text(struct arena *arena, struct login login);
struct login login_from_text(struct arena *arena, const char *text);
#endif
