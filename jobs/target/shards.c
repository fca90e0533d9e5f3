#include "jobs/target/shards.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/catalog.h"
#include "jobs/target/shards.sql.h"
#include "parser/quote.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/sql/template.h"
#include "rewriter/tables/clone.h"

struct replica {
    const char *host;
    const char *url; /* NULL if it is down. */
    int64_t shard;
    bool is_local;
    bool replicates_itself; /* internal_replication */
};

struct replicas {
    struct replica *items;
    size_t count;
};

struct clickhouse *client_of_node(struct arena *arena, struct clickhouse *ch, const char *url)
{
    if (!url)
        return ch;
    struct clickhouse *node = clickhouse_clone(arena, ch);
    node->url = url;
    node->server[0] = '\0';
    return node;
}

/* Each replica's HTTP address is its host as the cluster names it, and the port that it reports. */
static enum status list_replicas(struct clickhouse *ch, struct arena *arena, const char *name,
                                 struct replicas *replicas, struct error *err)
{
    const char *cluster =
        *name == '{'
            ? arena_printf(arena, "getMacro(%s)",
                           sql_string(arena, arena_copy(arena, name + 1, strlen(name) - 2)))
            : sql_string(arena, name);
    struct url_parts upstream;
    struct rows hosts, ports;
    url_split(arena, ch->url, &upstream);
    TRY(clickhouse_select(ch, arena, SQL_FILL(arena, REPLICAS_SQL, "cluster", cluster), 4, &hosts,
                          err));
    if (!hosts.count)
        return error_set(err, CH_BAD_ARGUMENTS, "Cannot list the servers of cluster %s", cluster);
    struct clickhouse_query query = {.sql =
                                         SQL_FILL(arena, PORTS_SQL, "cluster", cluster, "port",
                                                  arena_printf(arena, "%s_port", upstream.scheme)),
                                     .columns = 2,
                                     .settings = settings_of(arena, "skip_unavailable_shards=1")};
    TRY(clickhouse_collect(ch, arena, query, &ports, err));
    EACH (host, hosts) {
        const char **cell = host->items, *url = NULL;
        EACH (port, ports)
            if (integer_of(port->items[0]) == host - hosts.items + 1)
                url = arena_printf(arena, strchr(cell[0], ':') ? "%s://[%s]:%s" : "%s://%s:%s",
                                   upstream.scheme, cell[0], port->items[1]);
        PUSH(arena, *replicas,
             (struct replica){cell[0], url, integer_of(cell[1]), integer_of(cell[2]) != 0,
                              integer_of(cell[3]) != 0});
    }
    return ST_OK;
}

static enum status open_replica(struct clickhouse *ch, struct arena *arena,
                                const struct replica *replica, struct table_name name,
                                struct shard *shard, struct error *err)
{
    if (!replica->url) {
        error_fill(err, CH_NETWORK_ERROR, "%s of shard %lld does not answer, and %s needs it",
                   replica->host, (long long)replica->shard, plain_table(arena, name));
        return error_classify(err, ST_RETRY, ORIGIN_CLICKHOUSE, CAUSE_UNAVAILABLE);
    }
    *shard = (struct shard){.ch = client_of_node(arena, ch, replica->url)};
    TRY(catalog_table(shard->ch, arena, name, &shard->table, err));
    if (shard->table.exists)
        return ST_OK;
    return error_set(err, CH_ACCESS_DENIED,
                     "%s gets rows from this load, but it is missing on %s or you have no grant "
                     "on it",
                     plain_table(arena, name), replica->url);
}

static enum status add_shard(struct clickhouse *ch, struct arena *arena, struct replicas replicas,
                             struct table_name name, struct shards *shards, struct error *err)
{
    /* An insert prefers the server that runs it. */
    const struct replica *chosen = replicas.items;
    EACH (replica, replicas)
        if (replica->url && (!chosen->url || replica->is_local))
            chosen = replica;
    struct shard shard;
    TRY(open_replica(ch, arena, chosen, name, &shard, err));
    bool replicates = engine_of(shard.table.engine).replication != REPLICATION_NONE;
    if (replicas.count == 1 || (replicates && chosen->replicates_itself)) {
        PUSH(arena, *shards, shard);
        return ST_OK;
    }
    if (replicates && shard.table.database_replicates)
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "%s is in a Replicated database, so its cluster needs "
                         "internal_replication = true",
                         plain_table(arena, name));
    EACH (replica, replicas) {
        TRY(open_replica(ch, arena, replica, name, &shard, err));
        shard.is_shared = replica->replicates_itself;
        shard.is_copy = !shard.is_shared && replica != replicas.items;
        PUSH(arena, *shards, shard);
    }
    return ST_OK;
}

enum status shards_of(struct clickhouse *ch, struct arena *arena, const struct table *distributed,
                      struct shards *shards, struct error *err)
{
    struct strings arguments = engine_arguments(arena, distributed);
    struct replicas all = {0};
    *shards = (struct shards){0};
    if (arguments.count < 3)
        return error_set(err, CH_LOGICAL_ERROR, "Cannot read the engine %s",
                         distributed->engine_full);
    struct table_name local = {argument_text(arena, arguments.items[1]),
                               argument_text(arena, arguments.items[2])};
    TRY(list_replicas(ch, arena, argument_text(arena, arguments.items[0]), &all, err));
    for (size_t first = 0, next = 0; first < all.count; first = next) {
        for (; next < all.count && all.items[next].shard == all.items[first].shard; next++)
            if (all.items[next].url)
                PUSH(arena, shards->urls, all.items[next].url);
        TRY(add_shard(ch, arena, (struct replicas){all.items + first, next - first}, local, shards,
                      err));
    }
    return ST_OK;
}
