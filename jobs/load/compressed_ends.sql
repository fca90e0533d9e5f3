-- name: zstd_tail
-- The lines that reach into a file's tail or may start a frame, each with the offset after it.
SELECT {number:sql}, next, hex(line)
FROM (SELECT line, sum(length(line) + 1) OVER (ROWS UNBOUNDED PRECEDING) AS next FROM {from:sql})
WHERE next > {start:sql} OR position(line, '\x28\xB5\x2F\xFD') > 0
