-- name: list_rejects
SELECT file, row_number, column_name, value, reason FROM reject
WHERE job IN (SELECT id FROM job WHERE id = ?1 OR parent = ?1)
ORDER BY file, row_number, rowid

-- name: add_event
WITH last AS (SELECT * FROM event WHERE job = ?1 ORDER BY number DESC LIMIT 1)
INSERT INTO event (number, job, time, table_name, level, event, detail)
SELECT coalesce((SELECT number FROM last), 0) + 1, id, julianday('now'), ?2, ?3, ?4, ?5 FROM job
WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM last WHERE table_name = ?2 AND event = ?4 AND detail = ?5)

-- name: trim_events
DELETE FROM event
WHERE job = ?1 AND number <= (SELECT max(number) FROM event WHERE job = ?1) - 1000

-- name: list_events
SELECT strftime('%Y-%m-%d %H:%M:%f', time), table_name, level, event, detail FROM (
    SELECT * FROM event
    WHERE job IN (SELECT id FROM job WHERE id = ?1 OR parent = ?1)
    ORDER BY time DESC, number DESC
    LIMIT 1000)
ORDER BY time, number

-- name: list_found_files
SELECT path, size, version, state FROM job_file
WHERE job IN (SELECT id FROM job WHERE id = ?1 OR parent = ?1)
    AND state NOT IN ('no bytes', 'passed over')
ORDER BY path
