#include "connectors/clickhouse/server.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/routing.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"

#include <pthread.h>
#include <stdlib.h>

#define OLDEST_VERSION "25.8"
/* How long a version is cached. An upgrade needs a restart, which takes longer than this. */
#define VERSION_SECONDS 10.0

/* Never changed or freed, so clients use it without the lock. */
struct known_server {
    const char *url;
    const char *version;
    const char *absent; /* The listed settings that it lacks, between spaces. */
    struct features features;
};

struct upstream {
    const char *url;
    char version[32];
    double seen_at;
    struct {
        const struct known_server **items; /* One for each version that has answered there. */
        size_t count;
    } servers;
};

static struct {
    pthread_mutex_t lock;
    struct arena *arena;
    struct upstream *items;
    size_t count;
} upstreams = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Under the lock. */
static struct upstream *upstream_at(const char *url)
{
    EACH (upstream, upstreams)
        if (string_equal(upstream->url, url))
            return upstream;
    if (!upstreams.arena)
        upstreams.arena = arena_new();
    PUSH(upstreams.arena, upstreams, (struct upstream){.url = arena_strdup(upstreams.arena, url)});
    return &upstreams.items[upstreams.count - 1];
}

static bool is_at_least(const char *version, const char *least)
{
    return strverscmp(version, least) >= 0;
}

enum status server_seen(const char *url, const char *version, struct error *err)
{
    if (!is_at_least(version, OLDEST_VERSION))
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "chgate's statements need ClickHouse " OLDEST_VERSION
                         " or later, and this server is %s",
                         version);
    pthread_mutex_lock(&upstreams.lock);
    struct upstream *upstream = upstream_at(url);
    snprintf(upstream->version, sizeof upstream->version, "%s", version);
    upstream->seen_at = clock_steady();
    pthread_mutex_unlock(&upstreams.lock);
    return ST_OK;
}

/* *version is NULL unless it was seen a moment ago. The result is NULL unless that one is known. */
static const struct known_server *recall(struct arena *arena, const char *url, const char **version)
{
    const struct known_server *found = NULL;
    pthread_mutex_lock(&upstreams.lock);
    const struct upstream *upstream = upstream_at(url);
    bool is_recent = *upstream->version && clock_steady() - upstream->seen_at < VERSION_SECONDS;
    *version = is_recent ? arena_strdup(arena, upstream->version) : NULL;
    EACH (server, upstream->servers)
        if (string_equal((*server)->version, *version))
            found = *server;
    pthread_mutex_unlock(&upstreams.lock);
    return found;
}

static const struct known_server *remember(const struct known_server *learnt)
{
    pthread_mutex_lock(&upstreams.lock);
    struct upstream *upstream = upstream_at(learnt->url);
    const struct known_server *kept = NULL;
    EACH (server, upstream->servers) /* Another thread may have been quicker. */
        if (string_equal((*server)->version, learnt->version))
            kept = *server;
    if (!kept) {
        struct known_server *copy = ARENA_NEW(upstreams.arena, struct known_server);
        *copy =
            (struct known_server){upstream->url, arena_strdup(upstreams.arena, learnt->version),
                                  arena_strdup(upstreams.arena, learnt->absent), learnt->features};
        PUSH(upstreams.arena, upstream->servers, kept = copy);
    }
    pthread_mutex_unlock(&upstreams.lock);
    return kept;
}

static struct clickhouse plain_client(struct arena *arena, const struct clickhouse *ch)
{
    struct clickhouse plain = *ch;
    plain.settings = answer_settings(arena);
    plain.is_plain = true;
    return plain;
}

static enum status ask(struct clickhouse *ch, struct arena *arena, const char *sql,
                       const char **value, struct error *err)
{
    struct rows rows;
    TRY(routing_select(ch, arena, sql, 1, &rows, err));
    *value = rows.count ? rows.items[0].items[0] : NULL;
    return *value ? ST_OK
                  : error_transient(err, CH_NETWORK_ERROR, "ClickHouse gave no answer to %s", sql);
}

static enum status examine(struct arena *arena, struct clickhouse *plain,
                           struct known_server *server, struct error *err)
{
    const char *sql = arena_printf(arena,
                                   "SELECT arrayStringConcat(arrayFilter(listed -> NOT has(names, "
                                   "listed), [%s]), ' ') FROM (SELECT groupArray(name) AS names "
                                   "FROM system.settings)",
                                   sql_strings(arena, listed_settings(arena)));
    TRY(ask(plain, arena, sql, &server->absent, err));
    struct strings absent = string_split(arena, server->absent, ' ');
    EACH (name, absent) {
        struct setting_rule rule = setting_rule(*name);
        if (rule.reason && rule.need == SETTING_REQUIRED)
            return error_set(err, CH_NOT_IMPLEMENTED,
                             "ClickHouse %s lacks the setting %s, which chgate sets so that %s",
                             server->version, *name, rule.reason);
    }
    for (enum feature i = 0; i < FEATURE_COUNT; i++) {
        const char *answer = is_at_least(server->version, feature_since(i)) ? "1" : "0";
        if (feature_probe(i))
            TRY(ask(plain, arena, feature_probe(i), &answer, err));
        server->features.has[i] = string_equal(answer, "1");
    }
    return ST_OK;
}

static enum status find_server(struct arena *arena, const struct clickhouse *ch,
                               const struct known_server **found, struct error *err)
{
    struct known_server server = {.url = ch->url};
    if ((*found = recall(arena, ch->url, &server.version)))
        return ST_OK;
    struct clickhouse plain = plain_client(arena, ch);
    if (!server.version) {
        const char *seen;
        TRY(ask(&plain, arena, "SELECT version()", &server.version, err));
        TRY(server_seen(ch->url, server.version, err));
        if ((*found = recall(arena, ch->url, &seen)))
            return ST_OK;
    }
    TRY(examine(arena, &plain, &server, err));
    *found = remember(&server);
    return ST_OK;
}

enum status server_learn(struct clickhouse *ch, struct error *err)
{
    struct arena *arena = arena_new();
    const struct known_server *before = ch->known, *now;
    enum status st = find_server(arena, ch, &now, err);
    arena_free(arena);
    TRY(st);
    ch->known = now;
    if (!before || before == now || !string_equal(before->url, now->url))
        return ST_OK;
    error_fill(err, CH_NETWORK_ERROR, "ClickHouse has changed from version %s to %s",
               before->version, now->version);
    return error_classify(err, ST_RETRY, ORIGIN_CLICKHOUSE, CAUSE_UNAVAILABLE);
}

struct features server_features(const struct clickhouse *ch)
{
    return ch->known ? ch->known->features : (struct features){0};
}

bool server_has(const struct clickhouse *ch, enum feature feature)
{
    return server_features(ch).has[feature];
}

/* A constraint is a setting's name, whether it is constant, and its bounds, which may be empty. */
static bool is_forbidden(const struct clickhouse *ch, const struct option *setting)
{
    EACH (constraint, ch->constraints) {
        const char **cell = constraint->items;
        double value = strtod(setting->text ? setting->text : "", NULL);
        if (string_equal(cell[0], setting->name))
            return string_equal(cell[1], "1") || (*cell[2] && value < strtod(cell[2], NULL)) ||
                   (*cell[3] && value > strtod(cell[3], NULL));
    }
    return false;
}

static bool is_left_out(const struct clickhouse *ch, const struct option *setting)
{
    return (ch->known && string_in(setting->name, ch->known->absent)) ||
           (is_forbidden(ch, setting) && setting_rule(setting->name).need == SETTING_TUNES);
}

struct options server_fit(struct arena *arena, const struct clickhouse *ch, struct options settings)
{
    struct options fitted = {0};
    EACH (setting, settings)
        if (!is_left_out(ch, setting))
            PUSH(arena, fitted, *setting);
    return fitted;
}

bool server_learn_constraints(struct clickhouse *ch, struct options refused)
{
    struct clickhouse plain = plain_client(ch->arena, ch);
    struct error ignored;
    struct rows constraints;
    size_t sent = server_fit(ch->arena, ch, refused).count;
    if (routing_select(&plain, ch->arena,
                       "SELECT name, readonly, ifNull(min, ''), ifNull(max, '') FROM "
                       "system.settings WHERE readonly OR min IS NOT NULL OR max IS NOT NULL",
                       4, &constraints, &ignored) == ST_OK)
        ch->constraints = constraints;
    return server_fit(ch->arena, ch, refused).count < sent;
}
