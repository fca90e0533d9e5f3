-- name: cluster_of_replicas
-- The smallest cluster that gives this server the most replicas. That of a Replicated database
-- runs no ON CLUSTER statement.
SELECT cluster
FROM (
    SELECT cluster, count() AS servers, anyIf(shard_num, is_local) AS own,
        countEqual(groupArray(shard_num), own) AS replicas
    FROM system.clusters
    WHERE database_replica_name = ''
    GROUP BY cluster
)
WHERE replicas > 1
ORDER BY replicas DESC, servers, cluster
LIMIT 1
