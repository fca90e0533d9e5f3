-- name: table_uuid
-- The embedded server's default database hides UUIDs, but its data paths hold them.
if(empty(uuid), extract(data_paths[1], '[0-9a-f-]{36}'), toString(uuid))

-- name: tables
-- A row for each view that reads a table, or one if none does.
SELECT database, name, {uuid:sql}, engine, engine_full, partition_key, sorting_key,
    create_table_query, as_select, comment, ifNull(toInt64(total_rows), -1),
    {database_engine:sql},
    view_database, view_name, ifNull(total_bytes = 0, 0)
FROM system.tables
LEFT ARRAY JOIN dependencies_database AS view_database, dependencies_table AS view_name
WHERE database IN ({databases:sql}) AND name IN ({names:sql})
ORDER BY view_database, view_name
