-- name: traits
-- The leaves become rows of (slot, value), so that the server compiles the tests only once.
-- For each slot: the traits that all its values share, those that its values of any known kind
-- share, and how many do and do not look like numbers. Blanks do not crowd out other values.
SELECT slot,
       groupBitAnd(traits),
       groupBitAnd(if(bitAnd(traits, {known_bits:sql}) = 0, {all_bits:sql}, traits)),
       countIf(is_numeric),
       countIf(NOT is_numeric AND notEmpty(tidy))
FROM (SELECT slot, tidy, {is_numeric:sql} AS is_numeric,
             if(empty(tidy), toUInt64({untidy_bits:sql}),
                bitOr({traits:sql}, if(tidy = given, {tidy_bit:sql}, 0))) AS traits
      FROM (SELECT slot, assumeNotNull(value) AS given, ifNull({tidy:sql}, '') AS tidy
            FROM (SELECT slot, arrayJoin(list) AS value
                  FROM {relation:sql}
                  ARRAY JOIN [{slots:sql}] AS slot, arrayConcat({lists:sql}) AS list)
            WHERE isNotNull(value)
            LIMIT {values_per_leaf:sql} BY slot, empty(tidy)))
GROUP BY slot

-- name: unproven_points
-- A file and a value such as 1.234, where none of the file's cells proves that points group digits.
SELECT file, anyIf(pointed, unproven AND notEmpty(pointed)) AS value
FROM (SELECT _chgate_file AS file, anyIf(v, position(v, '.') > 0) AS pointed,
             min({fits_rival:sql}) AS unproven, max(match(v, '[.].*,')) AS has_both
      FROM {relation:sql}
      ARRAY JOIN [{cells:sql}] AS v, arrayEnumerate([{cells:sql}]) AS place
      WHERE {fits:sql}
      GROUP BY file, place)
GROUP BY file
HAVING notEmpty(value) AND {lacks_proof:sql}
LIMIT 1

-- name: outlier
SELECT _chgate_file, _chgate_row + 1
FROM (SELECT _chgate_file, _chgate_row
      FROM {relation:sql}
      WHERE NOT ifNull({is_numeric:sql}, 1)
      LIMIT {count:sql})
ORDER BY 1, 2
LIMIT 1
