#include "connectors/hdfs/tcp.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/url.h"

#include <curl/curl.h>
#include <poll.h>
#include <sys/socket.h>

#define CONNECT_SECONDS 10L
/* The timeout that Hive's own client gives a Metastore. */
#define SILENCE_SECONDS 600
#define POLL_MILLISECONDS 50

struct tcp {
    CURL *curl;
    curl_socket_t socket;
    const char *peer;
    const struct stop *stop;
    struct span unread;
    char received[64 * KIB];
};

bool tcp_has_port(const char *address)
{
    struct host_port parsed;
    return host_port_parse(address, &parsed) && parsed.port >= 0;
}

bool tcp_is_address(const char *address)
{
    struct host_port parsed;
    return host_port_parse(address, &parsed) && parsed.port != 0;
}

static enum status lost(const struct tcp *tcp, const char *reason, struct error *err)
{
    return error_transient(err, CH_NETWORK_ERROR, "%s: %s", tcp->peer, reason);
}

enum status tcp_open(struct arena *arena, const char *service, const char *address,
                     const struct stop *stop, struct tcp **tcp, struct error *err)
{
    CURL *curl = curl_easy_init();
    *tcp = ARENA_NEW(arena, struct tcp);
    (*tcp)->curl = curl;
    (*tcp)->peer = arena_printf(arena, "%s at %s", service, address);
    (*tcp)->stop = stop;
    arena_defer(arena, curl_easy_cleanup, curl);
    curl_easy_setopt(curl, CURLOPT_URL, arena_printf(arena, "http://%s", address));
    curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &(*tcp)->socket);
    return result == CURLE_OK ? ST_OK : lost(*tcp, curl_easy_strerror(result), err);
}

static enum status await(const struct tcp *tcp, short events, struct error *err)
{
    struct pollfd socket = {.fd = tcp->socket, .events = events};
    for (double end = clock_steady() + SILENCE_SECONDS; clock_steady() < end;) {
        if (stop_requested(tcp->stop))
            return error_stopped(err);
        if (poll(&socket, 1, POLL_MILLISECONDS) > 0)
            return ST_OK;
    }
    return lost(tcp, "it does not answer", err);
}

enum status tcp_send(struct tcp *tcp, struct span data, struct error *err)
{
    while (data.size) {
        size_t sent = 0;
        CURLcode result = curl_easy_send(tcp->curl, data.data, data.size, &sent);
        if (result == CURLE_AGAIN)
            TRY(await(tcp, POLLOUT, err));
        else if (result != CURLE_OK)
            return lost(tcp, curl_easy_strerror(result), err);
        data = span_after(data, sent);
    }
    return ST_OK;
}

void tcp_finish_sending(struct tcp *tcp)
{
    shutdown(tcp->socket, SHUT_WR);
}

static enum status refill(struct tcp *tcp, struct error *err)
{
    size_t size = 0;
    while (curl_easy_recv(tcp->curl, tcp->received, sizeof tcp->received, &size) == CURLE_AGAIN)
        TRY(await(tcp, POLLIN, err));
    tcp->unread = (struct span){tcp->received, size};
    return size ? ST_OK : lost(tcp, "it closed the connection", err);
}

enum status tcp_receive(struct tcp *tcp, void *data, size_t size, struct error *err)
{
    for (size_t filled = 0; filled < size;) {
        if (!tcp->unread.size)
            TRY(refill(tcp, err));
        size_t part = tcp->unread.size < size - filled ? tcp->unread.size : size - filled;
        memcpy((char *)data + filled, tcp->unread.data, part);
        tcp->unread = span_after(tcp->unread, part);
        filled += part;
    }
    return ST_OK;
}
