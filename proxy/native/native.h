/* proxy/native/native.h: ClickHouse's native protocol. */
#ifndef PROXY_NATIVE_NATIVE_H
#define PROXY_NATIVE_NATIVE_H
#include "proxy/listener.h"

serve_fn native_serve;
#endif
