/* proxy/native/screen.h: keeps chgate's statements, which may hold secrets, from reaching the
 * server's log over a connection whose packets the codec cannot follow. */
#ifndef PROXY_NATIVE_SCREEN_H
#define PROXY_NATIVE_SCREEN_H
#include "base/buffer.h"

/* Starts zeroed. */
struct screen {
    struct buffer sent; /* What the client has sent since the server last spoke. */
    bool is_cleared;    /* That holds no statement. */
};

/* False if these bytes of the client must not be forwarded. They may be split anywhere. */
bool screen_admits(struct screen *screen, struct span data);
/* Call when the server speaks, and at the end. */
void screen_reset(struct screen *screen);
#endif
