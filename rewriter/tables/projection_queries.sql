-- name: flawed_rows
-- The check is found in a subquery, since the server would expand an alias at each of its uses.
SELECT _chgate_file, _chgate_row + 1, _chgate_check,
       substring(multiIf({value:sql} 0, '', ''), 1, {shown:sql})
FROM (SELECT *, multiIf({which:sql} 0, -1, -1) AS _chgate_check FROM {relation:sql})
WHERE _chgate_check >= 0
LIMIT {limit:sql}
