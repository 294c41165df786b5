-- HOP takes its slide before its size.
WITH o AS (
  SELECT id AS order_id, window_start AS opened, window_end AS closed
  FROM HOP(TABLE orders, DESCRIPTOR(placed), INTERVAL '5' SECOND, INTERVAL '10' SECOND) WHERE shopper <> 'Bo'
), p AS (
  SELECT * FROM HOP(DATA => TABLE payments, TIMECOL => DESCRIPTOR(settled), SLIDE => INTERVAL '5' SECOND, SIZE => INTERVAL '10' SECOND)
)
SELECT o.*, p.receipt FROM o LEFT JOIN p ON order_id = id AND opened = window_start AND closed = window_end;
