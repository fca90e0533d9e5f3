/* connectors/mongo/feed.h: a database's changes in order, from a change stream or from the oplog.
 *
 * A position is a time and not a resume token. It means the same in both modes, can be set by
 * hand, and stays valid whichever collections are watched. */
#ifndef CONNECTORS_MONGO_FEED_H
#define CONNECTORS_MONGO_FEED_H
#include "connectors/mongo/collection.h"

enum event_kind {
    EVENT_INSERT,
    EVENT_UPDATE, /* Or a replacement. */
    EVENT_DELETE,
    EVENT_RESET, /* The collection was dropped, or another took or left its name. */
};

struct event {
    enum event_kind kind;
    bool needs_look_up; /* The event does not tell what the document has become. */
    uint64_t time;      /* A transaction's events share one. */
    struct span collection;
    struct span document; /* It has the _id, and for most inserts all the rest. */
};

struct events {
    struct event *items;
    size_t count;
};

struct feed {
    struct mongo *mongo;
    struct strings collections; /* None means all. */
    const char *oplog;          /* Its name in the database local; NULL for a change stream. */
    enum deployment deployment;
    uint64_t through; /* Every change up to this time has been read. */
    bool lost;        /* With a failure: what follows through is gone from the oplog. */

    struct cursor cursor;
    uint64_t start;   /* Of a change stream that has had no event yet. */
    uint64_t horizon; /* Where the oplog's cursor ends. */
};

/* Reads the options of the source. Closes when arena is freed. The caller sets through. */
NEVER_NULL struct feed *feed_new(struct arena *arena, const struct source *source,
                                 const struct stop *stop, struct strings collections);

/* The state of the server, with the time of its newest change. Fails if it keeps no changes. */
MUST_CHECK enum status feed_clock(struct feed *feed, struct server_state *state, struct error *err);

/* Adds up to about that many events, which live in arena, and the size of the replies to bytes.
 * Waits a few milliseconds at most for more. */
MUST_CHECK enum status feed_read(struct feed *feed, struct arena *arena, int64_t count,
                                 struct events *events, size_t *bytes, struct error *err);

/* The later of time and the first whole second from which all changes can still be read. */
MUST_CHECK enum status feed_earliest(struct feed *feed, uint64_t time, uint64_t *earliest,
                                     struct error *err);

/* The rest is for feed.c, change_stream.c and oplog.c. */
MUST_CHECK enum status change_stream_read(struct feed *feed, struct arena *arena, int64_t count,
                                          struct events *events, struct error *err);
MUST_CHECK enum status oplog_read(struct feed *feed, struct arena *arena, int64_t count,
                                  struct events *events, struct error *err);
/* The time of the oplog's first entry, or with a direction of -1 its last. 0 if it has none. */
MUST_CHECK enum status oplog_end(struct feed *feed, int direction, uint64_t *time,
                                 struct error *err);
MUST_CHECK enum status feed_report_lost(struct feed *feed, struct error *err);
#endif
