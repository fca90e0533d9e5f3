-- name: digest
-- A select list over the table's columns.
ifNull({key:sql}, '') AS _chgate_key, {member:sql} AS _chgate_member,
{digest:sql} AS _chgate_digest, ifNull({expiry:sql}, 0) AS _chgate_expiry

-- name: create_digests
CREATE TABLE {digests:sql} (
    _chgate_key String, _chgate_member String, _chgate_digest UInt64 CODEC(NONE),
    _chgate_expiry Int64
) ENGINE = MergeTree ORDER BY tuple() SETTINGS min_parts_to_merge_at_once = 50

-- name: both_sides
(
    SELECT *, cityHash64(_chgate_key) % 4096 AS bucket
    FROM (
        SELECT *, 1 AS sourced FROM {digests:sql}
        UNION ALL SELECT {digest:sql}, 0 FROM {standing:sql}
    )
    WHERE _chgate_expiry > {expired:sql} AND _chgate_member IN ({members:sql})
)

-- name: sums
countIf(sourced) AS wanted, countIf(NOT sourced) AS stored,
wanted != stored OR sumIf(_chgate_digest, sourced) != sumIf(_chgate_digest, NOT sourced) AS differs

-- name: create_findings
CREATE TABLE {findings:sql} (confirmed Bool, member String, key String, surplus Int64, wanted UInt64)
ENGINE = MergeTree ORDER BY (confirmed, member, key)

-- name: find
INSERT INTO {findings:sql}
SELECT false, _chgate_member, _chgate_key, toInt64(stored) - wanted, wanted
FROM (
    SELECT _chgate_member, _chgate_key, {sums:sql} FROM {both:sql}
    WHERE bucket IN ({buckets:sql}) GROUP BY _chgate_member, _chgate_key
)
WHERE differs

-- name: unwritten
(member, key) NOT IN (
    SELECT {member:sql}, {key:sql} FROM {table:sql}
    WHERE _version > {after:sql} AND _version <= {through:sql}
)

-- name: confirm
INSERT INTO {findings:sql} SELECT true, member, key, surplus, wanted FROM {findings:sql}
WHERE NOT confirmed AND {unwritten:sql}

-- name: page
SELECT hex(key), surplus, wanted FROM {findings:sql}
WHERE confirmed AND member = {member:string} AND key {follows:sql} unhex({last:string})
ORDER BY key LIMIT 5000
