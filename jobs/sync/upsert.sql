-- name: moved_row
-- A key that now stands in two places, one of them by this version.
SELECT {shown:sql} FROM {table:sql} FINAL
WHERE _deleted = 0 AND {member:sql} AND {among:sql}
GROUP BY {key:sql} HAVING count() > 1 AND max(_version) = {version:sql}
LIMIT 1
SETTINGS do_not_merge_across_partitions_select_final = 1

-- name: overtaken
-- The copy's rows whose keys have a newer version.
_version = {version:sql} AND ({key:sql}) GLOBAL IN (
    SELECT {key:sql} FROM {table:sql} WHERE {member:sql} AND _version > {version:sql}
)
