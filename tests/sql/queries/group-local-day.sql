SET 'table.local-time-zone' = 'Pacific/Auckland';
CREATE TABLE instants (millis BIGINT, ts AS TO_TIMESTAMP_LTZ(millis - 3000, 3), WATERMARK FOR ts AS ts - INTERVAL '1' MINUTE)
WITH ('connector' = 'filesystem', 'path' = 'payments.jsonl', 'format' = 'json');
SELECT window_start, COUNT(*) AS payments FROM TABLE(TUMBLE(TABLE instants, DESCRIPTOR(ts), INTERVAL '1' DAY))
GROUP BY window_start, window_end;
