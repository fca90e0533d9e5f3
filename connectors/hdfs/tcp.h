/* connectors/hdfs/tcp.h: a blocking connection to a Hadoop service, for worker threads. A network
 * failure, or silence for too long, is ST_RETRY. */
#ifndef CONNECTORS_HDFS_TCP_H
#define CONNECTORS_HDFS_TCP_H
#include "base/arena.h"
#include "base/stop.h"

struct tcp;

/* Whether address is a host name or IP address, with or without a port, and nothing else. */
bool tcp_is_address(const char *address);
bool tcp_has_port(const char *address);

/* address is host:port, and service names it in errors. It closes when arena is freed. */
MUST_CHECK enum status tcp_open(struct arena *arena, const char *service, const char *address,
                                const struct stop *stop, struct tcp **tcp, struct error *err);
MUST_CHECK enum status tcp_send(struct tcp *tcp, struct span data, struct error *err);
void tcp_finish_sending(struct tcp *tcp);
/* Takes exactly size bytes. */
MUST_CHECK enum status tcp_receive(struct tcp *tcp, void *data, size_t size, struct error *err);
#endif
