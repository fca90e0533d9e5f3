-- name: heads
-- Each file's first lines as text, and its first bytes. Arrow starts with its schema, so it gives more.
SELECT file, {text:sql},
       hex(substring(head, 1, if(startsWith(head, 'ARROW1') OR startsWith(head, '\xFF\xFF\xFF\xFF'),
                                 {head_bytes:sql}, {signature_bytes:sql})))
FROM (SELECT file, substring(arrayStringConcat(groupArray({lines:sql})(line), '\n'), 1, {head_bytes:sql}) AS head
      FROM (SELECT {file:sql} AS file, line FROM {from:sql} {limit:sql})
      GROUP BY file)

-- name: parquet_footers
-- Each file's schema as a hash, its rows, the columns that DESCRIBE misreports, and its leaves.
-- GROUP BY gathers the rows, which come one to a block.
SELECT file,
       hex(sipHash128(columns.path, columns.physical_type, columns.logical_type,
                      columns.max_definition_level, columns.max_repetition_level)),
       num_rows,
       toJSONString(mapFilter(
           (name, type) -> match(type, '^(Time[(]|Null$|INT96)'),
           mapFromArrays(columns.path,
                         arrayMap(c -> if(c.physical_type = 'INT96', 'INT96', c.logical_type), columns)))),
       length(columns)
FROM (SELECT {file:sql} AS file, any(columns) AS columns, any(num_rows) AS num_rows
      FROM {from:sql}
      GROUP BY file)
