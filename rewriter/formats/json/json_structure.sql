-- name: row_pattern
-- Equal for rows with the same keys and nesting: split at the quotes, keep the keys, and drop the
-- digits. The row is $x.
cityHash64(arrayStringConcat(arrayMap(
    pieces -> arrayStringConcat(
        arrayMap((piece, next, i) -> if(i % 2 = 1, translate(piece, '123456789.-+0', ''),
                                        if(startsWith(trimLeft(next), ':'), piece, '')),
                 pieces, arrayPushBack(arrayPopFront(pieces), ''), arrayEnumerate(pieces)), '"'),
    [splitByChar('"', replaceAll(replaceAll(replaceAll($x, '\\\\', '\\/'), '\\"', '\\q'), '[]', '[ ]'))])))

-- name: skeletons
-- The regular expression blanks each value. It is slow, so it sees one row of each pattern.
SELECT replaceRegexpAll(toValidUTF8(json),
           '("(?:[^"\\\\]|\\\\.)*"\\s*:)|(")(?:[^"\\\\]|\\\\.)*(")|-?([0-9])[0-9.eE+-]*',
           '\\1\\2\\3\\4'),
       pattern
FROM (SELECT json, {pattern:sql} AS pattern FROM {relation:sql} LIMIT 1 BY pattern)
