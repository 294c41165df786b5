SELECT currency, window_start, window_end, COUNT(*) AS orders
FROM TABLE(SESSION(TABLE orders PARTITION BY currency, DESCRIPTOR(placed), INTERVAL '9' SECOND))
GROUP BY currency, window_start, window_end;
