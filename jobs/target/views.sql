-- name: user_views
SELECT database, name, as_select, create_table_query
FROM system.tables
WHERE engine IN ('View', 'MaterializedView')
    AND database NOT IN ('system', 'information_schema', 'INFORMATION_SCHEMA')
    AND NOT startsWith(name, '_chgate')
ORDER BY database, name
