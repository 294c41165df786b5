-- Windows can be joined directly, and shifted.
SELECT o.id, receipt, o.window_start, o.window_time
FROM TUMBLE(TABLE orders, DESCRIPTOR(placed), INTERVAL '10' SECOND, INTERVAL '-3' SECOND) o
JOIN TUMBLE(TABLE payments, DESCRIPTOR(settled), INTERVAL '10' SECOND, INTERVAL '-3' SECOND) p
  ON o.window_start = p.window_start AND o.window_end = p.window_end AND o.id = p.id;
