-- name: quorum_replicas
SELECT zookeeper_name, zookeeper_path, total_replicas, active_replicas, mapKeys(replica_is_active)
FROM system.replicas
WHERE database = {database:string} AND table = {table:string}

-- name: quorum_entry
-- An entry that moves, replaces or drops a partition, or with which a replica that was lost
-- fetches what it missed.
match(value, '\n(REPLACE_RANGE|drop)\n|\nsource replica: \n')

-- name: quorum_last_entry
-- Some servers refuse a condition that follows the one on zookeeperName.
SELECT max(toInt64(substring(name, 5)) + 1)
FROM system.zookeeper
WHERE path = {log:string} AND {entry:sql} AND zookeeperName = {keeper:string}

-- name: quorum_readers
-- The queues of the replicas that have copied the log up to that entry.
SELECT concat(path, '/queue')
FROM system.zookeeper
WHERE name IN ('log_pointer', 'is_lost')
    AND path IN (SELECT concat({replicas:string}, arrayJoin(CAST({names:string}, 'Array(String)'))))
    AND zookeeperName = {keeper:string}
GROUP BY path
HAVING maxIf(toInt64OrZero(value), name = 'log_pointer') >= {pointer:sql}
    AND countIf(name = 'is_lost' AND value = '1') = 0

-- name: quorum_behind
SELECT uniqExact(path)
FROM system.zookeeper
WHERE path IN ({queues:sql}) AND {entry:sql} AND zookeeperName = {keeper:string}
