/* connectors/hdfs/place.h: HDFS locations as arguments of the server's hdfs() function. Also for
 * Hive, which keeps its files there. */
#ifndef CONNECTORS_HDFS_PLACE_H
#define CONNECTORS_HDFS_PLACE_H
#include "connectors/files.h"

struct hdfs_place {
    const char *url;  /* Ends in '/'. A path follows it. */
    const char *user; /* NULL: the server's own. */
    const char *host; /* With its port, unless it is a nameservice. */
    const char *path; /* As the server's _path has it: no first slash, and no escapes. */
};

MUST_CHECK enum status hdfs_parse(struct arena *arena, const char *location,
                                  struct hdfs_place *place, struct error *err);

/* hdfs(...) or hdfsCluster(...) for a path, which may hold globs. */
const char *hdfs_function(struct arena *arena, const struct file_session *session,
                          const struct hdfs_place *place, const char *path,
                          const struct read_request *request);

/* A file_source_ops.read for any paths on the place's host. */
struct file_reader hdfs_reader(struct arena *arena, const struct file_session *session,
                               const struct hdfs_place *place, const struct read_request *request);

/* A query for (path, version, size) of what the pattern matches. */
const char *hdfs_listing_sql(struct arena *arena, const struct file_session *session,
                             const struct hdfs_place *place, const char *pattern);
#endif
