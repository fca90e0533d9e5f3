/* proxy/native/codec.h: keeps track of where packets start, without decoding column data. It takes
 * bytes and says what to do with them; it never sees a socket.
 *
 * While the client sends column data, the server sends only simple packets, and the other way
 * round. So the codec reads whichever side is simple:
 *
 *   EXACT ── the client sends a block ──► BLIND: its bytes pass unread, and the server's are read
 *     ▲                                     │
 *     ├──────── the server sends rows ──────┤
 *     └── Pong ── PROBING ◄── the server ends the query, and we send a Ping ──┘
 *
 * A Pong proves that the client's stream stopped between two packets. Only in EXACT can bytes be
 * taken for a statement, so inserted data never is. What the codec cannot follow is OPAQUE. */
#ifndef PROXY_NATIVE_CODEC_H
#define PROXY_NATIVE_CODEC_H
#include "proxy/native/screen.h"
#include "proxy/native/wire.h"

enum native_mode {
    NATIVE_HELLO,
    NATIVE_SERVER_HELLO,
    NATIVE_ADDENDUM,
    NATIVE_EXACT,
    NATIVE_LONG_TEXT, /* Within a query too long to be ours. */
    NATIVE_BLIND,
    NATIVE_PROBING,
    NATIVE_OPAQUE,
};

/* Starts zeroed. */
struct native_codec {
    enum native_mode mode;
    uint64_t revision;
    uint64_t text_left;
    bool compressed;
    bool watching;   /* The server's next byte starts a packet, and they are being read. */
    bool only_reads; /* The query is a SELECT: after its marker, the client sends no block. */
    bool saw_header;
    bool ended_early; /* The client may still be sending blocks for a query that is over. */
    bool has_queried;
    char last_from_server;
    struct screen screen; /* Used while OPAQUE. */
};

void native_codec_free(struct native_codec *codec);

enum native_action {
    NATIVE_WAIT, /* For more bytes. */
    NATIVE_PASS,
    NATIVE_LOGIN,     /* A Hello, to pass on once the login may go ahead. */
    NATIVE_STATEMENT, /* A Query of ours. After it, call native_expect_answer. */
    NATIVE_HOLD,      /* Keep it from the client, send a Ping, and stop reading the client. */
    NATIVE_RELEASE,   /* Drop it, and pass on what was held. */
    NATIVE_REFUSE,    /* Pass on what was held, or tell the problem, and close. */
};

struct native_step {
    enum native_action action;
    size_t size; /* Of the bytes at the front that it is about. */
    bool starts_query;
    const char *problem;
    struct span database, user, password;
    struct query_start query;
    struct span text;
};

/* Both may lower a revision in place. */
struct native_step native_from_client(struct native_codec *codec, char *data, size_t size);
struct native_step native_from_server(struct native_codec *codec, char *data, size_t size);

/* A Query has been sent to the server in place of a statement. */
void native_expect_answer(struct native_codec *codec);

/* Whether the last query has been answered. Rows are not read, so a pause in the middle of them
 * may, rarely, look like their end. */
bool native_seems_answered(const struct native_codec *codec);

/* Reads one packet of the answer to a query of our own, which is uncompressed. */
enum server_packet native_read_own_answer(const struct native_codec *codec,
                                          struct wire_cursor *cursor, struct span *value);
#endif
