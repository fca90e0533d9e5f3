-- These are GoogleSQL.

-- name: summary
-- One cell, so that the answer is never paged: four numbers for each bucket that has rows.
SELECT IFNULL(STRING_AGG(CONCAT(CAST(bucket AS STRING), ' ', CAST(copies AS STRING), ' ',
                                CAST(checksum AS STRING), ' ', CAST(lowest AS STRING)), ' '), '')
FROM (SELECT {bucket:sql} AS bucket, COUNT(*) AS copies, SUM({checksum:sql}) AS checksum, MIN(tick) AS lowest
      FROM ({ticks:sql}) GROUP BY bucket)

-- name: tick_counts
SELECT tick, COUNT(*) AS copies FROM ({ticks:sql}) WHERE {bucket:sql} IN ({buckets:sql}) GROUP BY tick
