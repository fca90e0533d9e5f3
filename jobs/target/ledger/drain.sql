-- name: replicas_with_claim
-- Here each replica counts as a shard.
SELECT DISTINCT _shard_num FROM clusterAllReplicas({cluster:string}, {ledger:sql})
WHERE kind = 'sealed' AND `table` = {table:string} AND batch = {batch:string}

-- name: running_inserts
SELECT _shard_num, server, running
FROM clusterAllReplicas({cluster:string}, view(
    SELECT toString(serverUUID()) AS server,
        countIf(startsWith(concat(initial_query_id, '_'), {prefix:string})) AS running
    FROM system.processes
))

-- name: ledger_replicas
SELECT total_replicas FROM system.replicas
WHERE database = {database:string} AND `table` = {name:string}
