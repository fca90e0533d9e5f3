/* connectors/connector.h: one outside system, as a const table of functions. A new source is one
 * folder and one entry in registry.c. All of it runs on worker threads and may block. */
#ifndef CONNECTORS_CONNECTOR_H
#define CONNECTORS_CONNECTOR_H
#include "base/stop.h"
#include "parser/ast.h"

struct file_source_ops;
struct settings;

/* Where a statement reads or writes, with a stored source's part filled in. */
struct source {
    const struct connector *connector;
    const char *stored_name; /* NULL if everything was given inline. */
    const char *location;
    struct options options;          /* The stored source's, under the statement's. */
    const struct settings *settings; /* The operator's configuration. */
    const char *user;                /* The ClickHouse user on whose behalf it is read. */
};

struct connector {
    const char *kind;
    const char *alias;
    const char *grant; /* ClickHouse's name for the privilege, such as "S3". NULL needs none. */

    /* Optional: checks the options of CREATE SOURCE. Opens no connection. */
    enum status (*check_stored)(struct arena *arena, struct options options, struct error *err);

    /* Checks the location and rewrites it in full. For a stored source it arrives relative, and
     * must not lead to another host or outside the source's prefix. Opens no connection. */
    enum status (*resolve)(struct arena *arena, struct source *source, struct error *err);

    /* Optional, for INTO DATABASE: the members of the database that the location names. A
     * member's location is the database's, a dot and its name, unless member_location says. */
    enum status (*list_tables)(struct arena *arena, const struct source *source,
                               const struct stop *stop, struct strings *names, struct error *err);
    const char *(*member_location)(struct arena *arena, const char *location, const char *name);

    /* NULL unless the source comes down to files that ClickHouse reads. */
    const struct file_source_ops *files;
};

const struct connector *connector_find(const char *kind); /* Ignores case. NULL if there is none. */
#endif
