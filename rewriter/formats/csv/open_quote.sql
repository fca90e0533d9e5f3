-- name: open_quote_scan
-- Doubled quotes aside, the file's last quote opens a cell if it starts one and text follows it.
-- If a separator or the line's end follows, it may as well close one, and the count decides.
SELECT _path, opened, last_filled >= opened
FROM (SELECT _path, maxIf(_row_number, quotes > 0) + 1 AS opened, sum(quotes) % 2 AS is_odd,
             argMaxIf(bare, _row_number, quotes > 0) AS last_quoted,
             maxIf(_row_number, is_filled) AS last_filled
      FROM (SELECT _path, _row_number, replaceAll(line, '""', '') AS bare,
                   countSubstrings(bare, '"') AS quotes,
                   notEmpty(trimBoth(line, ' \r')) AS is_filled
            FROM {lines:sql})
      GROUP BY _path)
WHERE match(last_quoted, {opens_text:string}) OR (is_odd AND match(last_quoted, {may_open:string}))
