-- A missing side's window columns are null.
SELECT o.id, receipt, o.window_start, p.window_end, COALESCE(o.window_start, p.window_start) AS opened
FROM (SELECT * FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(placed), INTERVAL '10' SECONDS))) o
FULL JOIN (SELECT * FROM TABLE(TUMBLE(TABLE payments, DESCRIPTOR(settled), INTERVAL '10' SECONDS))) p
  ON o.id = p.id AND o.window_start = p.window_start AND o.window_end = p.window_end;
