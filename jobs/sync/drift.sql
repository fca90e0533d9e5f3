-- name: hides_rows
-- The engine's own count is taken before and after, since merges and inserts change it.
SELECT ifNull(least(before, after) > visible, 0) FROM (
    SELECT (
        SELECT max(total_rows) FROM system.tables
        WHERE database = {database:string} AND name = {name:string}
    ) AS before, (
        SELECT count() FROM {table:sql} SETTINGS apply_deleted_mask = 0, final = 0
    ) AS visible, (
        SELECT min(total_rows) FROM system.tables
        WHERE database = {database:string} AND name = {name:string}
    ) AS after
)
