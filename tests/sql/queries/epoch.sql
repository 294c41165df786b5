-- A watermark can be on a column of epoch milliseconds.
CREATE TABLE ticks (
  receipt INT, id INT, millis BIGINT, seen AS TO_TIMESTAMP_LTZ(millis, 3), WATERMARK FOR seen AS seen - INTERVAL '5' SECOND
) WITH ('connector' = 'filesystem', 'path' = 'payments.jsonl', 'format' = 'json');
SELECT a.receipt, b.receipt, b.seen
FROM ticks a JOIN ticks b ON a.id = b.id AND b.seen > a.seen AND b.seen <= a.seen + INTERVAL '1' DAY;
