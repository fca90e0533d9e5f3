-- name: writes_each_replica
-- Whether a Distributed table over that cluster sends a row to several replicas of a shard.
SELECT countIf(replica_num > 1 AND NOT ifNull(internal_replication, 1)) > 0
    AND ({is_distributed:sql} OR uniqExact(shard_num) > 1)
FROM system.clusters WHERE cluster = {cluster:string}
