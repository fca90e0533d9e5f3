-- name: link_view
-- Some versions of the engine start each block with the last row of the block before.
SELECT {columns:sql}
FROM (SELECT * FROM (SELECT *, rowNumberInBlock() AS _chgate_place FROM {table:sql})
      QUALIFY NOT (_chgate_place = 0 AND ifNull(
          lagInFrame(toNullable(toString(_id))) OVER (ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) = toString(_id), 0))
) AS documents
