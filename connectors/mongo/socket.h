/* connectors/mongo/socket.h: libmongoc's connections, made to heed a stop. It has no way of its
 * own to end a wait, so a server that hangs would hold up PAUSE, CANCEL and shutdown. */
#ifndef CONNECTORS_MONGO_SOCKET_H
#define CONNECTORS_MONGO_SOCKET_H
#include "base/stop.h"

#include <mongoc/mongoc.h>

void socket_adopt_client(mongoc_client_t *client);
/* Makes this thread's socket waits end when stop is requested, until the next call. Accepts NULL.
 */
void socket_watch_stop(const struct stop *stop);
#endif
