-- name: window_columns
-- A part is one write, and never changes. A row from the floor on is known by its hash. For those
-- under it, the sum of copies is how many have that tick.
part LowCardinality(String), is_old UInt8, hash FixedString(16), tick Int64 CODEC(Delta, ZSTD), copies Int64

-- name: window_counts
SELECT countIf(NOT is_old), countIf(is_old AND part = {id:string}), countIf(part = {base:string})
FROM {table:sql} WHERE part IN ({id:string}, {base:string})

-- name: old_ticks
SELECT tick, copies FROM {table:sql}
WHERE part IN ({id:string}, {base:string}) AND is_old AND tick >= {lowest:sql}

-- name: find_loaded
-- Of a row's copies, as many as the window has are loaded.
INSERT INTO {loaded:sql}
SELECT _chgate_path, _chgate_position
FROM (SELECT toString(_path) AS _chgate_path, assumeNotNull(_row_number) AS _chgate_position,
             {hash:sql} AS _chgate_hash
      FROM {fetched:sql}) AS fetched
ALL INNER JOIN (SELECT hash AS _chgate_hash, count() AS _chgate_copies
                FROM {table:sql} WHERE part = {id:string} AND NOT is_old GROUP BY hash) AS known
USING _chgate_hash
QUALIFY row_number() OVER (PARTITION BY _chgate_hash) <= _chgate_copies

-- name: bucket_sums
SELECT {bucket:sql} AS bucket, sum(copies), sum(copies * {checksum:sql}) FROM ({old:sql}) GROUP BY bucket

-- name: corrections
SELECT tick, sum(change) AS copies
FROM (SELECT assumeNotNull(tick) AS tick, assumeNotNull(copies) AS change FROM {counted:sql}
      UNION ALL SELECT tick, -copies FROM ({old:sql}) WHERE {bucket:sql} IN ({buckets:sql}))
GROUP BY tick HAVING sum(change) != 0

-- name: fetched_rows
SELECT if(_chgate_is_old, {old_part:string}, {id:string}), _chgate_is_old,
       if(_chgate_is_old, toFixedString('', 16), _chgate_hash), if(_chgate_is_old, assumeNotNull(_chgate_tick), 0), 1
FROM (SELECT {hash:sql} AS _chgate_hash, {ticks:sql} AS _chgate_tick,
             ifNull(_chgate_tick < {floor:sql}, 0) AS _chgate_is_old
      FROM {fetched:sql})

-- name: upgrade_window
INSERT INTO {table:sql} (part, hash, copies)
SELECT {id:string}, _chgate_hash, 1 FROM {earlier:sql} ARRAY JOIN range(_chgate_copies) AS copy

-- name: earlier_parts
-- A part's name starts with a time that grows. Another gateway may be writing a later one.
SELECT DISTINCT part FROM {table:sql}
WHERE part NOT IN ({id:string}, {base:string}) AND substring(part, 1, 13) <= substring({id:string}, 1, 13)
