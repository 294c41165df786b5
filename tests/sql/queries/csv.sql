-- Flink's CSV has no header.
CREATE TABLE refunds (id BIGINT, amount DECIMAL(6, 2), reason STRING, granted TIMESTAMP(3))
WITH ('connector' = 'filesystem', 'path' = 'refunds.csv', 'format' = 'csv', 'csv.field-delimiter' = ';');
SELECT r.*, o.shopper FROM refunds r LEFT JOIN orders o ON r.id = o.id;
