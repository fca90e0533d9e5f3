-- name: folders
-- keys and encoded_keys end in a comma, or are empty. The '' stands in for no keys.
SELECT {encoded_keys:sql} count(), sum(_chgate_size)
FROM {table:sql}
GROUP BY {keys:sql} '' ORDER BY {keys:sql} '' LIMIT {limit:sql}

-- name: file_ranges
-- A file takes the rows that start within its share of the folder's bytes.
SELECT min(row) AS first, max(row), count()
FROM (SELECT _chgate_row AS row,
             sum(_chgate_size) OVER (ORDER BY _chgate_row ROWS UNBOUNDED PRECEDING) - _chgate_size AS before
      FROM {table:sql} WHERE {folder:sql})
GROUP BY intDiv(before, {file_size:sql}) ORDER BY first
