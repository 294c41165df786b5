-- Without the window columns, rows of different windows match.
SELECT o.id, o.window_start AS ordered, p.window_end AS paid_by
FROM (SELECT id, window_start FROM TUMBLE(TABLE orders, DESCRIPTOR(placed), INTERVAL '10' SECOND)) o
JOIN (SELECT id, window_end FROM TUMBLE(TABLE payments, DESCRIPTOR(settled), INTERVAL '4' SECOND)) p ON o.id = p.id;
