/* connectors/hdfs/namenode.h: makes folders, which ClickHouse cannot, by Hadoop's RPC protocol with
 * simple authentication. */
#ifndef CONNECTORS_HDFS_NAMENODE_H
#define CONNECTORS_HDFS_NAMENODE_H
#include "base/arena.h"
#include "base/stop.h"

/* address is host:port. Paths lack their first slash. Missing parents are made too. */
MUST_CHECK enum status namenode_make_folders(struct arena *arena, const char *address,
                                             const char *user, struct strings paths,
                                             const struct stop *stop, struct error *err);
#endif
