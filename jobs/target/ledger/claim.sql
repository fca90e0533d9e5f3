-- name: fence
-- The claim itself must show, since a ledger that was emptied or is hidden proves nothing.
NOT throwIf((
    SELECT countIf(epoch > {epoch:sql}) > 0 OR countIf(batch = {batch:string}) = 0
    FROM {ledger:sql}
    WHERE kind = 'sealed' AND `table` = {table:string} AND epoch >= {epoch:sql}
) != 0, {lost:string})
