-- name: view
CREATE OR REPLACE VIEW {view:sql}{on_cluster:sql} AS (
    SELECT {columns:sql} FROM {versions:sql} FINAL WHERE NOT {is_dead:sql}
    SETTINGS use_skip_indexes_if_final_exact_mode = 1
) COMMENT {comment:string}

-- name: tombstones
-- Each partition is read by itself, so that a key which stands in two gets a tombstone in each.
INSERT INTO {table:sql} ({columns:sql}, _version, _deleted)
SELECT {columns:sql}, {version:sql}, 1 FROM {table:sql} FINAL
WHERE _deleted = 0 AND {condition:sql}
SETTINGS do_not_merge_across_partitions_select_final = 1, parallel_distributed_insert_select = 0
