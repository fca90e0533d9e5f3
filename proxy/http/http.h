/* proxy/http/http.h: ClickHouse's HTTP interface. */
#ifndef PROXY_HTTP_HTTP_H
#define PROXY_HTTP_HTTP_H
#include "proxy/listener.h"

serve_fn http_serve;
#endif
