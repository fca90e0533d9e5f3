-- name: session_parameters
-- USE, SET ROLE and SET readonly live in the client's connection, so only it can be asked about
-- them. The answer is in the form of HTTP parameters.
SELECT materialize(concat(
    'database=', encodeURLComponent(currentDatabase()),
    '&readonly=', toString(getSetting('readonly')),
    arrayStringConcat(arrayMap(role -> concat('&role=', encodeURLComponent(role)), currentRoles()))
))
