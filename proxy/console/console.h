/* proxy/console/console.h: the web page at /chgate/, which is built into the program. */
#ifndef PROXY_CONSOLE_CONSOLE_H
#define PROXY_CONSOLE_CONSOLE_H
#include "proxy/proxy.h"

struct web_page console_page(struct arena *arena);
#endif
