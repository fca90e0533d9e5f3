-- name: partitions
-- Counts the rows as they are stored, which is what a move takes along.
SELECT _partition_id AS _chgate_id, count(), toUnixTimestamp(now())
FROM {table:sql}
GROUP BY _chgate_id ORDER BY _chgate_id
SETTINGS final = 0, apply_deleted_mask = 0
