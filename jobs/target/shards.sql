-- name: replicas
SELECT host_name, shard_num, is_local, internal_replication FROM system.clusters
WHERE cluster = {cluster:sql}
ORDER BY shard_num, replica_num

-- name: ports
-- Here each replica counts as a shard, in the order above.
SELECT _shard_num, port
FROM clusterAllReplicas({cluster:sql}, view(SELECT getServerPort({port:string}) AS port))
