-- A sink names, types and formats the columns.
CREATE TABLE sink (
  order_id DECIMAL(12, 0), amount DECIMAL(10, 1), approximate DOUBLE, unused STRING, `at` TIMESTAMP(0)
) WITH (
  'connector' = 'filesystem', 'path' = 'out', 'format' = 'json',
  'json.timestamp-format.standard' = 'ISO-8601', 'json.encode.decimal-as-plain-number' = 'true'
);
INSERT INTO sink (`at`, order_id, amount, approximate)
SELECT p.settled, o.id, p.paid, o.total
FROM orders o JOIN payments p ON o.id = p.id AND p.settled BETWEEN o.placed AND o.placed + INTERVAL '1' MINUTE;
