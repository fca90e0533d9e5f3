#include "proxy/embedded.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "proxy/address.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_SECONDS 120.0
#define STOP_SECONDS 10.0
#define SHORTEST_LIFE_SECONDS 1.0

/* clickhouse-local exits after its last query, so that one never ends. */
#define SERVE_QUERY                                       \
    "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; " \
    "SELECT sleepEachRow(0.2) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null"

static const char users_file[] =
    "<clickhouse>\n"
    "  <profiles><default><implicit_select>0</implicit_select></default></profiles>\n"
    "  <quotas><default/></quotas>\n"
    "  <users><default>\n"
    "    <password></password><networks><ip>127.0.0.1</ip></networks>\n"
    "    <profile>default</profile><quota>default</quota>\n"
    "    <access_management>1</access_management>\n"
    "    <named_collection_control>1</named_collection_control>\n"
    "  </default></users>\n"
    "</clickhouse>\n";

static enum status find_library(struct arena *arena, const struct settings *settings,
                                const char **library, struct error *err)
{
    char *program = realpath("/proc/self/exe", NULL);
    arena_defer(arena, free, program);
    const char *folder = program ? dirname(program) : ".";
    struct strings places = STRINGS(arena_printf(arena, "%s/libchdb.so", folder),
                                    arena_printf(arena, "%s/../lib/chgate/libchdb.so", folder));
    if (settings->embedded_library)
        places = (struct strings){(const char **)&settings->embedded_library, 1};
    EACH (place, places) {
        *library = *place;
        if (access(*place, R_OK) == 0)
            return ST_OK;
    }
    return error_set(err, CH_FILE_DOESNT_EXIST,
                     "There is no --upstream-http, and no embedded ClickHouse at %s. Either name "
                     "your server, or get libchdb.so: run `make engine` in the source tree, or "
                     "unpack it from `npm pack @chdb/lib-linux-x64-gnu@26.7.3-stable.1` and pass "
                     "--embedded-library FILE",
                     places.items[0]);
}

static union address loopback(int port)
{
    return (union address){.v4 = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}};
}

static void close_descriptor(void *fd)
{
    close(*(int *)fd);
}

/* The socket stays bound, without listening, so that nobody is given the port between restarts. */
static enum status reserve_port(struct arena *arena, int *port, struct error *err)
{
    union address address = loopback(0);
    socklen_t size = sizeof address.v4;
    int *fd = ARENA_NEW(arena, int);
    *fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    arena_defer(arena, close_descriptor, fd);
    if (*fd < 0 || setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(*fd, &address.any, size) != 0 || getsockname(*fd, &address.any, &size) != 0)
        return error_set(err, CH_NETWORK_ERROR, "Cannot find a free port: %s", strerror(errno));
    *port = ntohs(address.v4.sin_port);
    return ST_OK;
}

static enum status write_file(const char *path, const char *content, struct error *err)
{
    FILE *file = fopen(path, "we");
    bool written = file && fputs(content, file) >= 0;
    if ((file && fclose(file) != 0) || !written)
        return error_set(err, CH_SYSTEM_ERROR, "Cannot write %s: %s", path, strerror(errno));
    return ST_OK;
}

static void spawn(struct embedded *embedded)
{
    pid_t parent = getpid();
    embedded->started = clock_steady();
    embedded->child = fork();
    if (embedded->child < 0)
        embedded->child = 0;
    else if (embedded->child == 0) {
        sigset_t none;
        sigemptyset(&none);
        int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
        int output = open(embedded->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        /* In its own group, a Ctrl-C reaches only us, and we stop it in order. */
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && setpgid(0, 0) == 0 &&
            dup2(input, 0) == 0 && dup2(output, 1) == 1 && dup2(output, 2) == 2 &&
            sigprocmask(SIG_SETMASK, &none, NULL) == 0)
            execv("/proc/self/exe", embedded->arguments);
        _exit(127);
    }
}

static bool accepts_connections(int port)
{
    union address address = loopback(port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool connected = fd >= 0 && connect(fd, &address.any, sizeof address.v4) == 0;
    if (fd >= 0)
        close(fd);
    return connected;
}

static bool has_exited(struct embedded *embedded)
{
    if (embedded->child && waitpid(embedded->child, NULL, WNOHANG) != 0)
        embedded->child = 0;
    return !embedded->child;
}

/* The engine of a chgate that was just killed may hold the data folder for a moment more. */
static enum status await_start(struct embedded *embedded, struct error *err)
{
    double deadline = clock_steady() + START_SECONDS;
    for (int starts = 0; clock_steady() < deadline; clock_sleep(0.02)) {
        if (has_exited(embedded) && starts++ == 3)
            break;
        if (!embedded->child)
            spawn(embedded);
        if (accepts_connections(embedded->http_port))
            return ST_OK;
    }
    return error_set(err, CH_SYSTEM_ERROR, "The embedded ClickHouse did not start. See %s",
                     embedded->log_path);
}

enum status embedded_start(struct arena *arena, const struct settings *settings,
                           struct embedded *embedded, struct error *err)
{
    const char *library, *folder = arena_printf(arena, "%s/clickhouse", settings->state_dir);
    const char *config = arena_printf(arena, "%s/config.xml", folder);
    int native_port;
    TRY(find_library(arena, settings, &library, err));
    TRY(reserve_port(arena, &embedded->http_port, err));
    TRY(reserve_port(arena, &native_port, err));
    mkdir(folder, 0700);
    TRY(write_file(arena_printf(arena, "%s/users.xml", folder), users_file, err));
    TRY(write_file(config,
                   arena_printf(arena,
                                "<clickhouse>\n  <listen_host>127.0.0.1</listen_host>\n"
                                "  <http_port>%d</http_port>\n  <tcp_port>%d</tcp_port>\n"
                                "  <users_config>users.xml</users_config>\n</clickhouse>\n",
                                embedded->http_port, native_port),
                   err));

    const char *arguments[] = {"chgate-clickhouse",
                               EMBEDDED_CHILD_FLAG,
                               library,
                               arena_printf(arena, "--config-file=%s", config),
                               arena_printf(arena, "--path=%s/data", folder),
                               arena_printf(arena, "--query=%s", SERVE_QUERY),
                               NULL};
    embedded->arguments = memcpy(arena_alloc(arena, sizeof arguments), arguments, sizeof arguments);
    embedded->log_path = arena_printf(arena, "%s/log", folder);
    embedded->http_url = arena_printf(arena, "http://127.0.0.1:%d", embedded->http_port);
    embedded->native_address = arena_printf(arena, "127.0.0.1:%d", native_port);
    return await_start(embedded, err);
}

void embedded_supervise(struct embedded *embedded)
{
    if (!embedded->arguments || !has_exited(embedded) ||
        clock_steady() - embedded->started < SHORTEST_LIFE_SECONDS)
        return;
    log_warning("embedded", "ClickHouse ended; starting it again. See %s", embedded->log_path);
    spawn(embedded);
}

void embedded_stop(struct embedded *embedded)
{
    if (has_exited(embedded))
        return;
    kill(embedded->child, SIGTERM);
    for (double deadline = clock_steady() + STOP_SECONDS; !has_exited(embedded); clock_sleep(0.01))
        if (clock_steady() > deadline)
            kill(embedded->child, SIGKILL);
}

/* A query without keys must not borrow this host's. */
static void hide_cloud_identity(void)
{
    for (char **entry = environ; *entry;) {
        char name[256];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        bool is_removed = string_starts_with(name, "AWS_") && getenv(name) && unsetenv(name) == 0;
        entry = is_removed ? environ : entry + 1;
    }
    setenv("AWS_CONFIG_FILE", "/dev/null", 1);
    setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", 1);
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
}

int embedded_child_main(int argc, char **argv)
{
    void *(*run)(int, char **) = NULL;
    const char *(*error_of)(void *) = NULL;
    hide_cloud_identity();
    void *library = argc > 2 ? dlopen(argv[2], RTLD_NOW) : NULL;
    if (library) {
        *(void **)&run = dlsym(library, "chdb_query_cmdline");
        *(void **)&error_of = dlsym(library, "chdb_result_error");
    }
    if (!run || !error_of) {
        log_error("embedded", "Cannot load libchdb: %s", argc > 2 ? dlerror() : "no path");
        return EXIT_FAILURE;
    }
    void *result = run(argc - 2, argv + 2);
    const char *problem = result ? error_of(result) : NULL;
    log_error("embedded", "ClickHouse stopped: %s", problem ? problem : "no reason given");
    _exit(EXIT_FAILURE);
}
