-- name: version_and_size
-- A select list over the headers of a GET. No other virtual column may go with _headers: 26.7 mixes
-- them up, and can crash.
coalesce(
    nullIf((mapApply((k, v) -> (lower(k), v), CAST(_headers, 'Map(String, String)')) AS headers)['etag'], ''),
    concat(toUInt64OrNull(headers['content-length']) AS size, ' bytes at ', nullIf(headers['last-modified'], '')),
    concat('unknown to ', {job:string})
), size
