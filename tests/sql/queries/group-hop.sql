SELECT currency, window_start, SUM(total) AS spent
FROM TABLE(HOP(TABLE orders, DESCRIPTOR(placed), INTERVAL '5' SECOND, INTERVAL '10' SECOND))
GROUP BY currency, window_start, window_end;
