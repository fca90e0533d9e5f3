-- name: fence
NOT throwIf((
    SELECT count() FROM {ledger:sql}
    WHERE kind = 'sealed' AND `table` = {table:string} AND epoch > {epoch:sql}
) != 0, {lost:string})
