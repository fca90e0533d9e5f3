-- name: last_blocks
SELECT partition_id, max(max_block_number) FROM {target_parts:sql} AND active
GROUP BY partition_id

-- name: copied_parts
-- A copy has the same hash, and a new block number. A merge leaves its inputs listed for some
-- minutes, as inactive parts. The second cell says whether that is the whole partition.
SELECT name, sum(rows) OVER () >= (SELECT sum(rows) FROM {stage_parts:sql} AND active)
FROM {stage_parts:sql} AND rows > 0 AND hash_of_all_files IN (
    SELECT hash_of_all_files FROM {target_parts:sql} AND min_block_number > {last_block:sql}
)

-- name: present_rows
-- How many of the target's rows equal a staged one, and how many rows the user sees at all.
SELECT count(), (SELECT count() FROM {target:sql}) FROM {target:sql}
WHERE _partition_id = {partition:string} AND sipHash128(toString(tuple({columns:sql}))) IN (
    SELECT sipHash128(toString(tuple({columns:sql}))) FROM {stage:sql}
    WHERE _partition_id = {partition:string}
)
