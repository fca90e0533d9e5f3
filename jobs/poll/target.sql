-- name: null_key
SELECT 1 FROM {table:sql}
WHERE {all_null:sql} AND _deleted = 0
LIMIT 1

-- name: moved_key
SELECT toString(tuple({key:sql})) FROM {table:sql}
GROUP BY {key:sql} HAVING uniqUpTo(1)(toString(tuple({names:sql}))) > 1
LIMIT 1
