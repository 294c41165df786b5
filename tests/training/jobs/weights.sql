CREATE TABLE scans (van STRING, grams INT, `at` BIGINT, seen AS TO_TIMESTAMP_LTZ(`at`, 3), WATERMARK FOR seen AS seen - INTERVAL '2' SECOND)
WITH ('connector' = 'filesystem', 'path' = 'scans.csv', 'format' = 'csv');

SELECT UPPER(van) AS van, window_start, COUNT(*) AS parcels, SUM(grams) / 1000.0 AS kilos, MAX(grams) AS heaviest
FROM TABLE(TUMBLE(TABLE scans, DESCRIPTOR(seen), INTERVAL '1' MINUTE))
WHERE grams > 10
GROUP BY van, window_start, window_end;
