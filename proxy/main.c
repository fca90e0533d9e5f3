/* Starts and stops everything. The main thread accepts connections and takes the signals. */
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/version.h"
#include "jobs/gateway.h"
#include "proxy/embedded.h"
#include "proxy/http.h"
#include "proxy/native.h"
#include "proxy/upstream.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAIN_SECONDS 30
#define MAX_LISTENERS 2

struct server {
    struct arena *arena;
    struct settings settings;
    struct proxy proxy;
    struct upstreams upstreams;
    struct embedded embedded;
    struct listener listeners[MAX_LISTENERS];
    size_t listener_count;
    struct loop *loops;
    size_t loop_count;
    int signals;
};

static int prepare_process(void)
{
    umask(077);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Buffers come and go with each request; malloc should not go to the kernel for them. */
    mallopt(M_MMAP_THRESHOLD, (int)MIB);
    mallopt(M_TRIM_THRESHOLD, (int)(4 * MIB));

    signal(SIGPIPE, SIG_IGN);
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGCHLD);
    sigprocmask(SIG_BLOCK, &handled, NULL); /* Before any thread starts, so that all inherit it. */
    return signalfd(-1, &handled, SFD_CLOEXEC);
}

static enum status listen_on(struct server *server, const char *address, serve_fn *serve,
                             struct error *err)
{
    if (!address)
        return ST_OK;
    TRY(listener_open(&server->listeners[server->listener_count], address, serve, err));
    server->listener_count++;
    return ST_OK;
}

static enum status start(struct server *server, struct error *err)
{
    struct settings *settings = &server->settings;
    server->proxy = (struct proxy){.settings = settings,
                                   .upstreams = &server->upstreams,
                                   .embedded = !settings->upstream_http};
    TRY(gateway_open(server->arena, settings, &server->proxy.gateway, err));
    if (server->proxy.embedded) {
        TRY(embedded_start(server->arena, settings, &server->embedded, err));
        settings->upstream_http = server->embedded.http_url;
        settings->upstream_native = server->embedded.native_address;
    }
    TRY(upstreams_resolve(server->arena, settings->upstream_http, settings->upstream_native,
                          &server->upstreams, err));
    TRY(listen_on(server, settings->listen_http, http_serve, err));
    if (settings->upstream_native)
        TRY(listen_on(server, settings->listen_native, native_serve, err));

    server->loops = ARENA_ARRAY(server->arena, struct loop, (size_t)settings->threads);
    for (; server->loop_count < (size_t)settings->threads; server->loop_count++)
        TRY(loop_start(&server->loops[server->loop_count], &server->proxy, err));
    gateway_start(server->proxy.gateway, settings->upstream_http);
    log_info("ready", "chgate %s listens on %s for %s ClickHouse at %s", CHGATE_VERSION,
             settings->listen_http ? settings->listen_http : "no HTTP port",
             server->proxy.embedded ? "the embedded" : "the", server->upstreams.http.name);
    return ST_OK;
}

static void serve_until_signal(struct server *server)
{
    struct pollfd watched[MAX_LISTENERS + 1] = {{.fd = server->signals, .events = POLLIN}};
    for (size_t i = 0; i < server->listener_count; i++)
        watched[i + 1] = (struct pollfd){.fd = server->listeners[i].fd, .events = POLLIN};
    for (;;) {
        int ready = poll(watched, server->listener_count + 1, 1000);
        struct signalfd_siginfo signal;
        bool signalled = ready > 0 && watched[0].revents &&
                         read(server->signals, &signal, sizeof signal) == sizeof signal;
        if (signalled && signal.ssi_signo != SIGCHLD)
            return;
        embedded_supervise(&server->embedded);
        for (size_t i = 0; ready > 0 && i < server->listener_count; i++)
            if (watched[i + 1].revents)
                listener_accept(&server->listeners[i], server->loops, server->loop_count);
    }
}

static void stop(struct server *server)
{
    for (size_t i = 0; i < server->listener_count; i++)
        close(server->listeners[i].fd);
    for (size_t i = 0; i < server->loop_count; i++)
        loop_begin_stop(&server->loops[i], DRAIN_SECONDS);
    if (server->proxy.gateway)
        gateway_stop(server->proxy.gateway);
    for (size_t i = 0; i < server->loop_count; i++)
        loop_join(&server->loops[i]);
    embedded_stop(&server->embedded);
}

static enum status run(struct server *server, int argc, char **argv, struct error *err)
{
    enum command command;
    if (settings_load(server->arena, argc, argv, &server->settings, &command, err) != ST_OK) {
        error_append(err, ". See chgate --help");
        return ST_FAILED;
    }
    if (command == COMMAND_HELP)
        settings_print_help(stdout);
    if (command == COMMAND_VERSION)
        puts("chgate " CHGATE_VERSION);
    if (command != COMMAND_SERVE)
        return ST_OK;

    server->signals = prepare_process();
    enum status st = start(server, err);
    if (st == ST_OK) {
        serve_until_signal(server);
        log_info("stopping", "Finishing requests; jobs resume at the next start");
    }
    stop(server);
    return st;
}

int main(int argc, char **argv)
{
    if (argc > 1 && string_equal(argv[1], EMBEDDED_CHILD_FLAG))
        return embedded_child_main(argc, argv);
    struct server server = {.arena = arena_new()};
    struct error err;
    enum status st = run(&server, argc, argv, &err);
    if (st != ST_OK)
        fprintf(stderr, "chgate: %s\n", err.message);
    arena_free(server.arena);
    return st == ST_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
