/* proxy/native/session.h: one native client and its own connection to the server. Private to the
 * native_* files.
 *
 *   RELAYING ── a statement of ours ──► ASKING the server about this connection ──► WORKING
 *      ▲                                                                               │
 *      └── forward the answer's SELECT in its place, or write an Exception ────────────┘
 */
#ifndef PROXY_NATIVE_SESSION_H
#define PROXY_NATIVE_SESSION_H
#include "proxy/native/codec.h"
#include "proxy/statement_task.h"
#include "proxy/upstream.h"

enum native_state {
    NATIVE_RELAYING,
    NATIVE_VOUCHING, /* A task tries the login first. */
    NATIVE_ASKING,
    NATIVE_WORKING,
    NATIVE_SKIPPING, /* The marker of a Query that the server never got. */
    NATIVE_CLOSING,
};

struct native_session {
    struct ticker ticker;
    struct loop *loop;
    struct channel client;
    struct upstream *upstream;
    struct upstream_link *link;
    struct flow up;
    struct flow down;
    struct native_codec codec;
    enum native_state state;
    double deadline; /* 0: none. */
    double last_moved;
    bool moved;     /* Since the last tick. */
    size_t pending; /* See proxy_count_pending. */
    bool is_remote;
    bool client_ended;
    char peer[INET6_ADDRSTRLEN];

    struct buffer login; /* "user=...&password=..." */
    struct buffer held;  /* A packet kept back: the server's last, or a Query of ours. */
    struct query_start query;
    struct statement_task *task;
    bool statement_task_started;
    bool cancelled;
    struct progress_sent progress;
};

/* session.c */
void native_session_advance(void *owner);
void native_session_connect(struct native_session *session);
/* Tells the client, unless err is NULL, and closes. */
void native_session_end(struct native_session *session, const struct error *err);

/* statement.c */
void native_login(struct native_session *session, const struct native_step *hello);
void native_statement_begin(struct native_session *session, const struct native_step *statement);
/* Each takes what it can of a flow's unparsed input, and says whether it took any. */
bool native_statement_read_client(struct native_session *session);
bool native_statement_read_server(struct native_session *session);
void native_statement_abandon(struct native_session *session);
#endif
