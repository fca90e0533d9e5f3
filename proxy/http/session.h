/* proxy/http/session.h: one HTTP client's connection. Private to this folder.
 *
 *   HEAD ─► SNIFF ─┬─ not ours ──────────────────────────► RELAY ─► HEAD, or LINGER
 *                  └─ ours ─► WORK (a task's thread) ─┬─► RELAY, of the answer's SELECT
 *                                                        └─► REPLY, an error of our own
 *
 * Bodies are relayed with their framing, as they come. A side is read only when what it sent
 * before has been written, which is all the backpressure there is. */
#ifndef PROXY_HTTP_SESSION_H
#define PROXY_HTTP_SESSION_H
#include "proxy/http/head.h"
#include "proxy/statement_task.h"
#include "proxy/upstream.h"

#include <llhttp.h>

/* How long a client may neither send nor read in the middle of a request. */
#define STALL_SECONDS 300

enum http_state {
    SESSION_HEAD,
    SESSION_SNIFF,
    SESSION_WORK,
    SESSION_RELAY,
    SESSION_REPLY,
    SESSION_LINGER
};

enum step {
    STEP_AGAIN,
    STEP_WAIT,  /* Until the next event. */
    STEP_CLOSE, /* The session is over. */
};

struct response {
    llhttp_t parser;
    bool to_head_request;
    bool in_head;    /* The status line has been read. */
    bool is_interim; /* It is a 1xx. */
    bool in_body;
    bool started; /* A status line has been queued for the client. */
    bool complete;
    bool failed;
    bool ends_at_close;
    int keep_alive_seconds; /* The upstream's. 0 if its connection must not be used again. */
    /* For an answer of ours that the server renders. */
    int status_override;
    struct buffer extra_headers; /* They take the place of its summary. */
};

/* One request and its answer. An idle connection has none. */
struct exchange {
    llhttp_t parser;
    struct flow up;   /* From the client. */
    struct flow down; /* To the client. */
    size_t head_size;
    struct request_head head;
    const char *head_base;  /* Where the input was when head was parsed. */
    struct buffer own_head; /* The head's bytes, once the statement is ours. */
    struct buffer body;     /* Without framing, while collecting. */
    size_t sniffed_size;
    size_t pending; /* See proxy_count_pending. */
    bool collecting;
    bool request_complete;
    bool body_is_ours; /* What is left of the request is not for the upstream. */
    bool continue_sent;
    bool keep_alive;
    bool anything_sent;
    bool upstream_deaf; /* It stopped reading, but may still answer. */
    bool client_ended;

    double began;
    struct upstream *upstream;
    bool stays_with_upstream; /* It has a session there. */
    struct upstream_link *link;
    struct response response;

    struct statement_task *task;
    struct channel upload;
    int progress_lines;
    double next_progress;
};

struct http_session {
    struct ticker ticker;
    struct loop *loop;
    struct channel client;
    enum http_state state;
    double deadline; /* For the client's next move. */
    struct exchange *exchange;
    bool is_remote;
    char peer[INET6_ADDRSTRLEN];
};

static inline enum step step_of(enum io io)
{
    return io == IO_MOVED ? STEP_AGAIN : io == IO_BLOCKED ? STEP_WAIT : STEP_CLOSE;
}

/* session.c */
void http_session_advance(void *owner);
/* Answers with an error. status 0 takes the code's own. */
void http_session_fail(struct http_session *session, int status, const struct error *err);
/* The same for a malformed request, after which the connection closes. */
enum step http_session_refuse(struct http_session *session, int status, const char *problem);
/* Ends the exchange, and then the connection. */
enum step http_session_linger(struct http_session *session);

/* request.c */
void request_begin(struct exchange *exchange);
enum step request_step_head(struct http_session *session);
enum step request_step_sniff(struct http_session *session);
/* Frames more of the body. STEP_WAIT if there is none yet. */
enum step request_read_body(struct http_session *session);
void request_send_continue(struct http_session *session);

/* relay.c */
void relay_choose_upstream(struct http_session *session);
void relay_forward(struct http_session *session); /* Sends the request as it came. */
void relay_begin(struct http_session *session);   /* Sends what is in exchange->up. */
enum step relay_step(struct http_session *session);

/* response.c */
void response_begin(struct exchange *exchange);
/* Takes what it can of down's unparsed input. False if that is not HTTP. */
bool response_parse(struct exchange *exchange);
void response_write_error(struct exchange *exchange, int status, const struct error *err);
void response_write_own(struct exchange *exchange, int status, const char *headers,
                        struct span body);

/* own_paths.c: the paths under /chgate/. */
bool http_is_own_path(const struct request_head *head);
void http_own_begin(struct http_session *session);

/* statement.c */
/* A task for this request's caller, to be started. The session then waits for on_done. */
struct statement_task *http_task_new(struct http_session *session, struct span text,
                                     void (*on_done)(void *owner,
                                                     const struct statement_task *task));
void http_statement_begin(struct http_session *session, struct span text, bool is_upload);
enum step http_statement_step(struct http_session *session);
#endif
