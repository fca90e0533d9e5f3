-- name: ledger_columns
-- kind is 'sealed' or an outcome, or for an entry 'file', 'gone', 'doubt' or 'group'.
`table` String, identity String, epoch Int64, detail String,
batch String, kind LowCardinality(String), origin String, path String, version String,
location String, shape String, `partition` String, grp Int64, doubt Int64, job String,
time DateTime MATERIALIZED now(),
file_id UInt64 ALIAS sipHash64(origin, path)

-- name: ledger_keys
-- Block numbers tell which seal came first. The deduplication window refuses a late one.
ORDER BY (kind, `table`, epoch)
SETTINGS enable_block_number_column = 1, replicated_deduplication_window = 10000,
    replicated_deduplication_window_seconds = 315360000
COMMENT 'What chgate has loaded into the tables of this database'

-- name: ledger_insert
INSERT INTO {ledger:sql} (`table`, identity, epoch, detail, batch, kind, origin, path, version,
    location, shape, `partition`, grp, doubt, job)
FORMAT RowBinary

-- name: ledger_batches
SELECT kind, batch, `table`, identity, job, epoch, detail, now() - time FROM {ledger:sql}
WHERE kind IN ('sealed', 'abandoned', 'torn', 'published')
    AND (`table` = {table:string} OR (identity = {identity:string} AND identity != ''))
    AND (epoch >= {from:sql} OR (job = {job:string} AND epoch > {job_epoch:sql}))
ORDER BY epoch, `table`, kind != 'sealed', _block_number

-- name: ledger_entries
SELECT batch, kind, origin, path, version, location, shape, `partition`, grp, doubt, job
FROM {ledger:sql}
WHERE kind IN ('file', 'gone', 'doubt', 'group') AND (`table`, epoch, batch) IN ({batches:sql})
